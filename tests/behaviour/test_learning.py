"""The backfill and the nightly job."""

from datetime import datetime, timedelta

import pytest
from flask import request

from bot.store.closed_issues import load_track_record, score_suggestions
from bot.store.models import pin_model, roll_back_model
from bot.store.tables import ClosedIssueRecord, Suggestion, TrainingRun
from bot.tasks import collection
from localizer import Bundle
from localizer.training.examples import has_label
from tests.behaviour.conftest import TITLE, VAGUE_TITLE, restrict_to_forge
from tests.support.fake_forge import make_error_responder
from tests.support.tracker import create_training_project


def load_examples(harness):
    return {int(issue.id): issue for issue in harness.load_examples()}


def fix_issue(harness, issue, path, **options):
    harness.forge.close_issue(
        issue, harness.shop.commit({path: f"fixed = {issue.number}\n"}), **options
    )


@pytest.mark.checked
def test_suggestions_are_scored_against_real_fixes(harness):
    harness.commit_config("files: 1")
    hit, miss, unchanged = harness.open_issue(), harness.open_issue(), harness.open_issue()
    skipped, duplicate, still_open = (
        harness.open_issue(VAGUE_TITLE),
        harness.open_issue(),
        harness.open_issue(),
    )
    base = harness.shop.git("rev-parse", "HEAD")
    fix_issue(harness, hit, "shop/text.py")
    fix_issue(harness, miss, "shop/mail.py", merge_method="commit")
    fix_issue(harness, skipped, "shop/cart.py")
    harness.forge.close_issue(unchanged, reason="not_planned")
    harness.forge.close_issue(duplicate, reason="duplicate")
    harness.run_nightly_jobs()

    hits = {row.issue_number: row.is_hit for row in harness.list_rows(Suggestion)}
    issues = hit, miss, unchanged, skipped, duplicate, still_open
    assert [hits[issue.number] for issue in issues] == [True, False, False, False, None, None]
    assert load_track_record(harness.database, harness.repository_row) == (4, 3, 1)
    examples = load_examples(harness)
    assert examples.keys() == {issue.number for issue in issues[:4]}
    assert examples[hit.number].files == ("shop/text.py",)
    assert harness.shop.git("rev-parse", examples[hit.number].base_commit) == base
    assert (examples[unchanged.number].files, examples[unchanged.number].fix_commit) == ((), None)

    harness.forge.reopen_issue(unchanged)
    harness.run_pending_jobs()
    assert load_track_record(harness.database, harness.repository_row) == (3, 2, 1)
    assert unchanged.number not in load_examples(harness)


def test_scores_follow_a_changed_resolution(harness):
    harness.bot.bot.is_backtest_enabled = False
    harness.commit_config("files: 1")
    dismissed, completed = harness.open_issue(), harness.open_issue()

    def run_and_load_counts():
        harness.run_nightly_jobs()
        return load_track_record(harness.database, harness.repository_row)

    harness.forge.close_issue(dismissed, reason="not_planned")
    harness.forge.close_issue(completed)
    assert run_and_load_counts() == (1, 1, 0)
    for issue in (dismissed, completed):
        fix_issue(harness, issue, "shop/text.py")
    assert run_and_load_counts() == (2, 2, 2)
    fix_issue(harness, completed, "shop/cart.py")
    harness.forge.close_issue(dismissed, reason="duplicate")
    assert run_and_load_counts() == (1, 1, 0)


@restrict_to_forge("github")
def test_suggestion_made_after_a_fix_that_is_linked_late_is_unscored(harness):
    issue = harness.open_issue()
    harness.forge.close_issue(issue, reason="not_planned")
    harness.run_nightly_jobs()
    database, repository = harness.database, harness.repository_row
    assert load_track_record(database, repository) == (1, 1, 0)
    [closed_issue] = harness.list_rows(ClosedIssueRecord)
    database.update_row(
        closed_issue, fix_commit="f" * 40, closed_at=issue.created_at - timedelta(days=1)
    )
    score_suggestions(database, repository)
    assert load_track_record(database, repository) == (0, 0, 0)


@restrict_to_forge("github")
def test_both_reactions_on_a_short_answer_train_the_gate(harness, monkeypatch):
    monkeypatch.setattr("localizer.training.learner.MIN_HELD_OUT", -1000)
    monkeypatch.setattr("localizer.training.learner.split_examples", lambda *_: ([], []))
    is_labelled = {}

    def record_label(example):
        is_labelled[example.issue.id] = has_label(example)

    monkeypatch.setattr("localizer.training.learner.has_label", record_label)
    harness.commit_config("files: 1")
    for reaction in ("up", "down"):
        harness.forge.add_reaction(harness.list_bot_comments(harness.open_issue())[0], reaction)
    harness.run_nightly_jobs()
    assert is_labelled == {"1": True, "2": True}


def test_text_from_after_the_fix_is_excluded_from_scores_and_examples(harness):
    late, edited = harness.open_issue(VAGUE_TITLE), harness.open_issue()
    fix_issue(harness, late, "shop/text.py")
    fix_issue(harness, edited, "shop/cart.py")
    harness.advance_clock(hours=1)
    harness.post_comment(late, "/localize it was `slugify`")
    harness.edit_issue(edited, body="Fixed in shop/cart.py.")
    harness.run_nightly_jobs()
    requested = [row for row in harness.list_rows(Suggestion) if not row.is_automatic]
    assert [row.is_hit for row in requested] == [None]
    assert load_examples(harness).keys() == {late.number}


def test_fix_takes_precedence_over_a_verdict(harness):
    issue = harness.open_issue()
    harness.forge.add_reaction(harness.list_bot_comments(issue)[0], "up")
    harness.run_nightly_jobs()
    assert "shop/text.py" in load_examples(harness)[issue.number].approved
    fix_issue(harness, issue, "shop/cart.py")
    harness.run_nightly_jobs()
    example = load_examples(harness)[issue.number]
    assert (example.files, example.approved) == (("shop/cart.py",), ())


def test_backfill_resumes_after_a_rate_limit_then_runs_incrementally(harness, monkeypatch):
    monkeypatch.setattr(collection, "_TIME_SLICE_SECONDS", 0)
    monkeypatch.setattr("localizer.Localizer.learn", lambda *_, **__: pytest.fail("It is pinned."))
    roll_back_model(harness.database, harness.repository_row)
    harness.bot.run_jobs()
    for _ in range(30):
        harness.forge.close_issue(
            harness.forge.open_issue(harness.repository, TITLE), reason="not_planned"
        )
        harness.advance_clock(minutes=10)
    harness.forge.take_deliveries()
    harness.forge.before["list_closed"] += [
        lambda: None,
        harness.forge.make_rate_limit_responder(600),
    ]
    harness.forge.calls.clear()
    harness.run_nightly_jobs()
    page_count = harness.forge.calls.count("list_closed") - 1
    assert len(harness.list_rows(ClosedIssueRecord)) == 30
    assert max(harness.bot.sleep_durations) > 500

    harness.forge.calls.clear()
    harness.run_nightly_jobs()
    assert harness.forge.calls.count("list_closed") == 1 < page_count

    harness.database.update_row(harness.repository_row, collected_until=None)
    harness.forge.calls.clear()
    harness.run_nightly_jobs()
    assert harness.forge.calls.count("list_closed") == page_count  # No page was read twice above.


def test_unreadable_closed_issues_do_not_block_training(harness, monkeypatch):
    monkeypatch.setattr("bot.queue.runner._MAX_OTHER_ATTEMPTS", 2)
    harness.forge.add_reaction(harness.list_bot_comments(harness.open_issue())[0], "up")
    harness.forge.before["list_closed"] += [make_error_responder(403, "Forbidden")] * 2
    harness.run_nightly_jobs()
    assert harness.list_rows(TrainingRun)
    assert load_examples(harness)


@restrict_to_forge("gitlab")
def test_failing_page_blocks_no_newer_issue_and_is_read_once_it_works(harness, monkeypatch):
    monkeypatch.setattr("bot.queue.runner._MAX_OTHER_ATTEMPTS", 1)
    monkeypatch.setattr("bot.forges.gitlab.history._PAGE_SIZE", 1)
    harness.bot.bot.is_backtest_enabled = False
    pin_model(harness.database, harness.repository_row, None)
    harness.bot.run_jobs()

    def close_issue():
        harness.advance_clock(hours=1)
        harness.forge.close_issue(
            harness.forge.open_issue(harness.repository, TITLE), reason="not_planned"
        )
        harness.forge.take_deliveries()

    def fail_later_pages():
        harness.forge.before["list_closed"].append(fail_later_pages)
        cursor = request.args.get("updated_before")
        return (
            make_error_responder(500)()
            if cursor and datetime.fromisoformat(cursor) < cutoff
            else None
        )

    for _ in range(3):
        close_issue()
    cutoff = harness.forge.time + timedelta(minutes=1)
    harness.forge.before["list_closed"].append(fail_later_pages)
    for _ in range(4):
        harness.run_nightly_jobs()
    close_issue()
    harness.run_nightly_jobs()
    assert load_examples(harness).keys() == {3, 4}
    harness.forge.before.clear()
    harness.run_nightly_jobs()
    assert load_examples(harness).keys() == {1, 2, 3, 4}
    assert harness.repository_row.skipped_page is None


@restrict_to_forge("gitlab")
def test_better_model_is_promoted_used_and_can_be_rolled_back(harness, tmp_path):
    project, rows = create_training_project(tmp_path / "tracked")
    project.git("reset", "--hard")
    harness.bot.bot.is_backtest_enabled = False
    today, forge = harness.forge.time, harness.forge
    repository = harness.repository = harness.bot.install_repository("acme/tracked", project)
    for row in rows:
        forge.time = datetime.fromisoformat(row["created_at"])
        issue = forge.open_issue(repository, row["title"], row["body"])
        forge.time += timedelta(hours=12)
        forge.close_issue(issue, row["fix_commit"])
    forge.time = today
    forge.take_deliveries()
    project.commit({".gitlab/localizer.yml": "threshold: 0\nfiles: 1"})

    def get_shown_files():
        harness.open_issue("`show_balf` gives half the price")
        return harness.list_rows(Suggestion)[-1].files

    shipped_files = get_shown_files()
    harness.bot.run_jobs()
    [training] = [row for row in harness.list_rows(TrainingRun) if row.promoted]
    assert get_shown_files() == ["prices/balf.yaml"]
    engines = harness.bot.bot.engines
    assert Bundle.from_bytes(engines.load_bundle(harness.repository_row).to_bytes()).examples == ""

    harness.run_nightly_jobs()  # There are no new examples.
    assert harness.database.count_rows(TrainingRun, repository=training.repository) == 1

    assert roll_back_model(harness.database, harness.repository_row) is None
    project.commit({"README": "More\n"})
    harness.run_nightly_jobs()
    assert harness.repository_row.model_id is None
    assert shipped_files == ["views/balf.py"]
    assert engines.load_bundle(harness.repository_row).load_model(None) is None
