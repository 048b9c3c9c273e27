"""Automatic comments."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bot.store.tables import DeferredIssue, Suggestion, TrainingRun
from tests.behaviour.conftest import OTHER_TITLE, TITLE, VAGUE_TITLE, restrict_to_forge
from tests.support.repos import SHOP


@pytest.mark.checked
def test_posts_one_comment_with_permalinks_and_updates_it_on_edit(harness):
    issue = harness.open_issue(TITLE, "cc @everyone, see #1\n/close")
    [comment], head = harness.list_bot_comments(issue), harness.shop.git("rev-parse", "HEAD")
    assert "1. [`shop/text.py`](" in comment.body
    assert f"/blob/{head}/shop/text.py#L4-" in comment.body
    assert "@everyone" not in comment.body
    assert not comment.internal

    harness.edit_issue(issue, title=OTHER_TITLE)
    assert harness.list_bot_comments(issue) == [comment]
    assert "1. [`shop/cart.py`](" in comment.body
    harness.edit_issue(issue, title=VAGUE_TITLE, body="")
    assert "no file to suggest" in harness.get_visible_text(issue)
    harness.set_labels(issue, "security")
    assert harness.list_bot_comments(issue) == []


def test_skips_a_low_confidence_issue_until_an_edit_adds_detail(harness):
    issue = harness.open_issue(VAGUE_TITLE)
    harness.set_labels(issue, "bug")
    assert harness.list_bot_comments(issue) == []
    assert len(harness.list_rows(Suggestion)) == 1
    harness.edit_issue(issue, body=TITLE)
    assert "shop/text.py" in harness.get_visible_text(issue)


def test_ranks_the_reported_version_and_maps_it_to_the_head(harness):
    harness.shop.git("tag", "v1.2.0")
    old = harness.shop.git("rev-parse", "HEAD")
    head = harness.shop.commit({"shop/text.py": None, "shop/slugs.py": "\n" + SHOP["shop/text.py"]})
    answer = harness.get_visible_text(harness.open_issue(TITLE, "shop 1.2.0, Python 3.11"))
    assert "(the report names version `1.2.0`, tagged `v1.2.0`)" in answer
    assert f"/blob/{old}/shop/text.py) ([now `shop/slugs.py`]" in answer
    assert f"/blob/{head}/shop/slugs.py#L5-" in answer


def test_skips_ineligible_issues(harness, caplog):
    now = harness.forge.time
    harness.advance_clock(days=3)
    cases = {
        "it is closed": {"closed_at": now},
        "it is locked": {"locked": True},
        "a bot opened it": {"author": "renovate[bot]"},
        "it is marked 'question'": {"labels": ("question",)},
        "it is marked 'kind/feature'": {"labels": ("kind/feature",)},
        "it is marked 'security'": {"labels": ("security",)},
        "it is older than 48 hours": {"created_at": harness.forge.time - timedelta(hours=49)},
        "it reads as a vulnerability": {"body": "This allows remote code execution."},
    }
    for reason, fields in cases.items():
        issue = harness.open_issue(TITLE, **fields)
        harness.set_labels(issue, *issue.labels, "bug")
        assert harness.list_bot_comments(issue) == []
        assert f"#{issue.number}: skipped, as {reason}" in caplog.text
    assert harness.list_bot_comments(harness.open_issue())


@restrict_to_forge("github")
def test_issue_type_can_block_a_comment(harness):
    assert harness.list_bot_comments(harness.open_issue(type="Feature")) == []
    assert harness.list_bot_comments(harness.open_issue(type="Bug"))


def test_skips_an_issue_from_before_the_installation(harness, caplog):
    issue = harness.forge.open_issue(
        harness.repository, TITLE, created_at=harness.forge.time - timedelta(hours=1)
    )
    harness.forge.take_deliveries()
    harness.set_labels(issue, "bug")
    assert "older than the installation" in caplog.text
    assert harness.list_bot_comments(issue) == []


def test_label_changes_create_and_delete_the_comment(harness):
    harness.commit_config("require_labels: bug\nskip_labels: [upstream]")
    issue = harness.open_issue()
    assert harness.list_bot_comments(issue) == []
    harness.set_labels(issue, "bug")
    assert "shop/text.py" in harness.get_visible_text(issue)
    harness.set_labels(issue, "bug", "upstream")
    assert harness.list_bot_comments(issue) == []
    harness.set_labels(issue, "Bug")
    assert "shop/text.py" in harness.get_visible_text(issue)


def test_edit_that_reveals_a_vulnerability_removes_the_comment(harness):
    issue = harness.open_issue()
    harness.edit_issue(issue, body="It turns out that an attacker can use this for SQL injection.")
    assert harness.list_bot_comments(issue) == []


def test_refetches_the_issue_before_posting(harness):
    for change in ({"closed_at": harness.forge.time}, {"labels": ("security",)}):
        issue = harness.forge.open_issue(harness.repository, TITLE)
        harness.forge.before["git"].append(lambda i=issue, c=change: vars(i).update(c))
        harness.run_pending_jobs()
        assert harness.list_bot_comments(issue) == []


@pytest.mark.parametrize("action", ["asks", "confirms", "approves", "deletes"])
def test_maintainer_action_stops_updates(harness, action):
    issue = harness.open_issue()
    [comment] = harness.list_bot_comments(issue)
    {
        "asks": lambda: harness.post_comment(issue, "/localize", "maintainer"),
        "confirms": lambda: harness.post_comment(
            issue, "/localize confirm shop/text.py", "maintainer"
        ),
        "approves": lambda: harness.forge.add_reaction(comment, "up"),
        "deletes": lambda: harness.forge.delete_comment_as(comment),
    }[action]()
    before = [(c.id, c.body) for c in harness.list_bot_comments(issue)]
    harness.edit_issue(issue, title=OTHER_TITLE)
    harness.set_labels(issue, "bug")
    assert [(c.id, c.body) for c in harness.list_bot_comments(issue)] == before
    assert len(before) == (action != "deletes")


def test_author_feedback_does_not_stop_updates(harness):
    issue = harness.open_issue()
    harness.post_comment(issue, "/localize")
    harness.post_comment(issue, "/localize confirm shop/text.py")
    harness.forge.add_reaction(harness.list_bot_comments(issue)[0], "up", "reporter")
    harness.edit_issue(issue, title=OTHER_TITLE)
    assert "[`Cart.total_price`]" in harness.get_visible_text(issue)


def test_edits_are_debounced(harness, monkeypatch):
    monkeypatch.setattr("bot.queue.catalog._EDIT_DEBOUNCE_SECONDS", 10**9)
    issue = harness.open_issue()
    for number in range(5):
        harness.forge.edit_issue(issue, title=f"{OTHER_TITLE} ({number})")
    harness.bot.deliver_webhooks()
    [job] = [job for job in harness.bot.queue.pending_jobs if job.name == "answer_issue"]
    assert job.delay > 0
    harness.run_pending_jobs()
    assert sorted(row.is_outdated for row in harness.list_rows(Suggestion)) == [False, True]


def test_runs_over_the_author_or_repository_limit_are_deferred(harness):
    bot = harness.bot.bot
    bot.limits = replace(bot.limits, runs_per_author=2, runs_per_repository=3)
    issues = [harness.open_issue(author=author) for author in ("ann", "ann", "ann", "bob", "cy")]
    assert harness.count_bot_comments(issues) == [1, 1, 0, 1, 0]
    issues += [harness.open_issue(author="ann") for _ in range(2)]
    for expected in ([1, 1, 0, 1, 0, 0, 0], [1, 1, 1, 1, 1, 1, 0], [1] * 7):
        harness.run_maintenance()
        assert harness.count_bot_comments(issues) == expected
        harness.advance_clock(minutes=10)
        harness.run_maintenance()  # No later scan lists these issues as updated.
        harness.advance_clock(hours=1)
    assert harness.list_rows(DeferredIssue) == []


def test_on_demand_and_shadow_modes(harness):
    harness.commit_config("mode: on-demand")
    issue = harness.open_issue()
    assert (harness.list_bot_comments(issue), harness.list_rows(Suggestion)) == ([], [])
    harness.post_comment(issue, "/localize")
    assert "shop/text.py" in harness.get_visible_text(issue)

    harness.commit_config("mode: shadow")
    issue = harness.open_issue()
    command = harness.post_comment(issue, "/localize")
    assert (harness.list_bot_comments(issue), command.reactions) == ([], [])
    assert harness.list_rows(Suggestion)[-1].issue_number == issue.number


def test_config_may_have_the_yaml_extension(harness):
    harness.shop.commit({f".{harness.forge.name}/localizer.yaml": "mode: shadow"})
    assert harness.list_bot_comments(harness.open_issue()) == []


def test_files_ignore_paths_and_threshold_options(harness):
    harness.commit_config("files: 2\nignore_paths: [shop/text.py]\nthreshold: 0")
    answer = harness.get_visible_text(harness.open_issue())
    assert "shop/text.py" not in answer
    assert "\n2. " in answer
    assert "\n3. " not in answer
    harness.commit_config("threshold: 1")
    assert harness.list_bot_comments(harness.open_issue()) == []


def test_invalid_config_blocks_automatic_comments_and_is_reported(harness, caplog):
    harness.commit_config("skip_label: [wontfix]")
    issue = harness.open_issue()
    assert harness.list_bot_comments(issue) == []
    assert "Did you mean `skip_labels`?" in caplog.text
    harness.post_comment(issue, "/localize")
    assert "`skip_label` is no option. Did you mean `skip_labels`?" in harness.get_visible_text(
        issue
    )
    assert "shop/" not in harness.get_visible_text(issue)


@restrict_to_forge("github")
def test_invalid_config_blocks_suggestions_and_only_security_labels_apply(harness):
    harness.commit_config("require_labels: [question]")
    issue, other = (harness.open_issue(labels=("question",)) for _ in range(2))
    harness.commit_config("require_labels: [question]\nignore_paths: [shop/text.py, ./docs]")
    harness.post_comment(issue, "/localize")
    assert "`./docs`" in harness.get_visible_text(issue)
    assert "shop/" not in harness.get_visible_text(issue)
    assert len(harness.list_rows(Suggestion)) == 2
    harness.set_labels(other, "question", "bug")
    assert "shop/text.py" in harness.get_visible_text(other)
    harness.set_labels(other, "security")
    assert harness.list_bot_comments(other) == []

    harness.forge.close_issue(other, reason="not_planned")
    harness.run_nightly_jobs()
    assert harness.list_rows(TrainingRun)
    harness.commit_config("ignore_paths: [shop/text.py, /docs]")
    harness.post_comment(issue, "/localize")
    assert "\n1. " in harness.get_visible_text(issue)
    assert "`./docs`" not in harness.get_visible_text(issue)
