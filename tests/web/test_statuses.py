"""Each status that a page shows agrees with the forge, the verdicts and the other pages."""

import re
from datetime import UTC, datetime

import pytest
from sqlalchemy import update

from bot.queue.durable import JobFailure, JobState
from bot.store.tables import ClosedIssueRecord, JobProgress
from tests.behaviour.conftest import OTHER_TITLE, TITLE, restrict_to_forge
from tests.support.web_client import extract_text


def find_badges(html):
    return re.findall(r'<span class="badge[ "][^>]*>([^<]+)', html)


def get_badges(client, web, **query):
    """Return the badges of each row of the queue."""
    return list(map(find_badges, client.get(web.root, **query).text.split("<li id=")[1:]))


def can_post(client, url):
    return "Post to the issue" in client.get_text(url)


@restrict_to_forge("github")
def test_review_badge_prefers_the_overall_verdict_to_file_verdicts(web, harness):
    harness.commit_config("mode: shadow\nfiles: 2")
    url, maintainer = web.get_url(harness.open_issue()), web.create_client("maintainer")

    def submit_verdict(verdict, **file):
        maintainer.post(f"{url}/verdict", verdict=verdict, **file)
        [badges] = get_badges(maintainer, web, state="all")
        assert find_badges(maintainer.get(url).text)[: len(badges)] == badges
        return badges[0], can_post(maintainer, url)

    assert submit_verdict("reject", file=2) == ("Partly rejected", True)
    assert submit_verdict("reject", file=1) == ("Rejected", False)
    assert submit_verdict("confirm", file=1) == ("Confirmed", True)
    assert submit_verdict("confirm", file=3) == ("Confirmed", True)
    assert submit_verdict("undo", file=1) == ("File added", True)
    assert submit_verdict("reject") == ("Rejected", True)
    assert submit_verdict("confirm", file=1) == ("Rejected", True)


def test_deleted_comment_can_be_reposted_and_withdrawn_one_has_a_reason(web, harness):
    issue, maintainer = harness.open_issue(), web.create_client("maintainer")
    url = web.get_url(issue)
    assert (get_badges(maintainer, web), can_post(maintainer, url)) == ([["Posted"]], False)
    harness.forge.delete_comment_as(harness.list_bot_comments(issue)[0])
    harness.run_pending_jobs()
    assert get_badges(maintainer, web, posting="posted") == []
    assert (get_badges(maintainer, web), can_post(maintainer, url)) == ([["Deleted"]], True)

    web.post_suggestion(maintainer, url)
    assert len(harness.list_bot_comments(issue)) == 1
    assert get_badges(maintainer, web, posting="posted") == [["Posted"]]
    harness.set_labels(issue, "question")
    assert get_badges(maintainer, web, posting="posted") == []
    assert get_badges(maintainer, web, posting="withdrawn") == [["Withdrawn"]]
    for path in (web.root, url):
        assert "Withdrawn, as it is marked 'question'" in maintainer.get_text(path)
    assert "as it is marked 'question'" in extract_text(web.run_task(maintainer, f"{url}/post"))


def test_an_issue_has_one_row_to_review_until_it_is_closed(web, harness):
    issue, maintainer = harness.open_issue(), web.create_client("maintainer")
    outdated = web.get_url(issue)
    harness.edit_issue(issue, body="It also happens with `strip`.")
    assert get_badges(maintainer, web) == [["Posted"]]
    assert get_badges(maintainer, web, state="all") == [["Posted"], ["Outdated", "Replaced"]]
    assert not can_post(maintainer, outdated)
    harness.forge.close_issue(issue)
    harness.run_pending_jobs()
    assert get_badges(maintainer, web) == []
    assert get_badges(maintainer, web, state="all")[0] == ["Closed", "Posted"]
    harness.forge.reopen_issue(issue)
    harness.run_pending_jobs()
    assert get_badges(maintainer, web) == [["Posted"]]


@restrict_to_forge("github")
def test_the_status_lookup_has_only_the_current_reason(web, harness):
    harness.commit_config("mode: shadwo")
    issue, maintainer = harness.open_issue(), web.create_client("maintainer")

    def find_reasons():
        text = maintainer.get_text(f"{web.root}/status", issue=issue.number)
        return re.findall(r"#\d+ (Answered|No comment, as [\w ]+)", text)

    assert find_reasons() == ["No comment, as the configuration is broken"]
    harness.commit_config("mode: shadow")
    harness.set_labels(issue, "bug")
    assert find_reasons() == ["No comment, as the mode is shadow"]
    harness.commit_config("mode: auto")
    harness.set_labels(issue, "bug", "shop")
    assert find_reasons() == ["Answered"]
    assert "No comment" not in maintainer.get_text(f"{web.root}/status")


@restrict_to_forge("github")
def test_try_page_skips_vulnerability_reports_only_in_public_repositories(web, harness):
    private = harness.bot.install_repository("acme/secret", harness.shop, public=False)
    maintainer = web.create_client("maintainer")
    title = f"Remote code execution vulnerability: {TITLE}"
    public_text, private_text = (
        extract_text(web.run_task(maintainer, f"{root}/try", title=title))
        for root in (web.root, web.get_root(private))
    )
    assert "Would stay silent It would not comment, as it reads as a vulnerability" in public_text
    assert "Would comment" in private_text


@restrict_to_forge("github")
def test_backtest_follows_the_threshold_and_totals_list_their_exclusions(web, harness):
    harness.advance_clock(minutes=1)
    issues = [harness.open_issue(), harness.open_issue(OTHER_TITLE)]
    harness.commit_config("mode: on-demand")
    issues.append(harness.open_issue())
    for issue in issues:
        harness.forge.close_issue(issue, reason="not_planned")
    harness.run_nightly_jobs()
    harness.database.execute(
        update(ClosedIssueRecord).filter_by(issue_number=2).values(edited_late=True)
    )
    maintainer = web.create_client("maintainer")
    assert "3 closed issues on record, 0 with a fix" in maintainer.get_text(f"{web.root}/status")
    prefix = "Of 3 closed issues on record, this excludes 1"
    assert f"{prefix} with no suggestion" in maintainer.get_text(f"{web.root}/record")
    assert f"{prefix} edited after" in maintainer.get_text(f"{web.root}/backtest")

    for option, threshold, comment_count in (("threshold: 1", 1, 0), ("files: 5", 0.74, 2)):
        harness.commit_config(option)
        harness.forge.notify_push(harness.repository)
        harness.bot.deliver_webhooks()
        harness.bot.run_jobs("background")
        text = maintainer.get_text(f"{web.root}/backtest")
        assert f"now {threshold} " in text
        assert f"would have commented on {comment_count} " in text
        assert text.count("✗ No fix") == comment_count


@restrict_to_forge("github")
@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (JobState(is_running=True), "Replaying: 1 of 2"),
        (JobState(), "Stopped just now"),
        (JobState(failure=JobFailure("", None, "No space", datetime.now(UTC), None)), "Failed"),
    ],
)
def test_an_unfinished_training_has_the_state_of_its_job(web, harness, job, expected):
    progress = {"task": "Replaying", "done": 1, "total": 2, "updated_at": harness.forge.time}
    key = harness.repository_row.key
    harness.database.save_row(
        JobProgress(repository=key, kind="training", state="waiting", **progress)
    )
    web.job_states["learn"] = job
    for login in ("maintainer", "non-member"):
        text = web.create_client(login).get_text(f"{web.root}/status")
        assert f"Training {expected}" in text
        assert ("No space" in text) == (expected == "Failed" and login == "maintainer")
