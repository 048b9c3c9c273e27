"""No comment is lost or duplicated when the forge or the disk fails."""

from dataclasses import replace

import pytest
from flask import request
from sqlalchemy import delete

from bot.store.tables import CommentRevision, Pause, Suggestion
from bot.tasks.comment_format import MARKER
from localizer import Localizer
from tests.behaviour.conftest import OTHER_TITLE, TITLE, restrict_to_forge
from tests.support.fake_forge import make_error_responder
from tests.support.inline_bot import InlineBot
from tests.support.repos import SHOP, Repo


def test_repeated_and_reordered_deliveries(harness):
    issue = harness.forge.open_issue(harness.repository, "Hm")
    harness.forge.edit_issue(issue, title=TITLE)
    harness.forge.set_labels(issue, "security")
    harness.forge.set_labels(issue, "bug")
    harness.forge.post_comment(issue, "/localize")
    deliveries = harness.forge.take_deliveries()
    for _ in range(2):
        for delivery in reversed(deliveries):
            assert harness.bot.deliver_webhooks([delivery, delivery])[1] in (200, 202)
            harness.run_pending_jobs()
        harness.bot.queue._enqueued_ids.clear()  # As when finished jobs are pruned.
    assert "shop/text.py" in harness.get_visible_text(issue)
    assert harness.forge.calls.count("create_comment") == 1
    assert harness.forge.calls.count("edit_comment") == 0


@pytest.mark.parametrize("phase", ["before", "after"])
def test_every_request_may_fail_before_or_after_it_is_applied(harness, phase):
    routes = ["get_repository", "get_issue", "list_comments", "git", "create_comment"]
    routes += ["create_comment", "edit_comment", "edit_comment", "create_reaction", "get_role"]
    for route in [*routes, "list_reactions"]:
        getattr(harness.forge, phase)[route].append(make_error_responder(502))
    issue = harness.open_issue()
    harness.edit_issue(issue, title=OTHER_TITLE)
    harness.post_comment(issue, "Same here.", "member")
    command = harness.post_comment(issue, "/localize", "member")
    assert len(harness.list_bot_comments(issue)) == 2
    assert "[`Cart.total_price`]" in harness.get_visible_text(issue)
    assert len(command.reactions) == 1

    getattr(harness.forge, phase)["delete_comment"].append(make_error_responder(502))
    harness.set_labels(issue, "security")
    assert harness.list_bot_comments(issue) == []
    assert harness.bot.errors == []


def test_comment_with_a_lost_response_is_found_among_forged_markers(harness):
    issue = harness.forge.open_issue(harness.repository, TITLE)
    for author in ["reader"] * 100 + ["other[bot]"]:
        harness.forge.post_comment(issue, MARKER, author)
    harness.forge.outbox[1:] = []
    harness.forge.after["create_comment"].append(make_error_responder(502))
    harness.run_pending_jobs()
    [comment] = harness.list_bot_comments(issue)
    assert [row.comment_id for row in harness.list_rows(CommentRevision)] == [comment.id]


def test_request_applied_after_its_retry_leaves_no_duplicate(harness):
    issue, forge = harness.forge.open_issue(harness.repository, TITLE), harness.forge

    def apply_first_request():
        forge._add_comment(issue, request.json["body"], forge.bot_login, False)

    forge.before["create_comment"] += [make_error_responder(504), apply_first_request]
    harness.run_pending_jobs()
    assert forge.calls.count("delete_comment") == 1
    assert len(harness.list_bot_comments(issue)) == 1


def test_retries_after_a_rate_limit_and_replaces_an_expired_token(harness):
    harness.forge.before["create_comment"].append(harness.forge.make_rate_limit_responder(90))
    assert harness.list_bot_comments(harness.open_issue())
    assert 85 <= max(harness.bot.sleep_durations) <= 92
    harness.forge.expire_tokens()
    assert harness.list_bot_comments(harness.open_issue())


@restrict_to_forge("gitlab")
def test_command_is_answered_though_a_new_token_cannot_edit_the_old_note(harness, encoder):
    harness.forge.renew_token(harness.repository)
    harness.bot = InlineBot(harness.forge, encoder)
    issue = harness.open_issue()
    harness.forge.renew_token(harness.repository)
    harness.bot = InlineBot(harness.forge, encoder)
    harness.set_labels(issue, "bug")
    assert len(issue.comments) == 1
    harness.post_comment(issue, "/localize")
    assert "shop/text.py" in harness.get_visible_text(issue)
    assert harness.bot.errors == []


def test_permanent_error_is_not_retried(harness):
    harness.forge.before["create_comment"].append(make_error_responder(403, "Forbidden"))
    assert harness.list_bot_comments(harness.open_issue()) == []
    [error] = harness.bot.errors
    assert "403" in error


def test_force_push_and_a_new_default_branch(harness):
    harness.open_issue()
    harness.shop.git("switch", "--orphan", "main-2")
    harness.shop.git("branch", "-D", "main")
    head = harness.shop.commit({"store/slugs.py": SHOP["shop/text.py"]})
    assert f"/blob/{head}/store/slugs.py" in harness.get_visible_text(harness.open_issue())


def test_renamed_repository_is_followed_even_if_its_old_name_is_taken(harness, tmp_path):
    issue = harness.forge.open_issue(harness.repository, TITLE)
    harness.forge.rename_repository(harness.repository, "acme/store")
    other = harness.forge.add_repository("acme/shop", Repo(tmp_path / "other"))
    unrelated_issue = harness.forge._new_issue(other, TITLE, "", "reporter")
    harness.run_pending_jobs()
    assert "/acme/store/" in harness.get_visible_text(issue)
    assert harness.list_bot_comments(unrelated_issue) == []
    assert harness.repository_row.name == "acme/store"


@restrict_to_forge("github")
def test_transferred_repository_keeps_its_suggestions(harness):
    issue = harness.open_issue()
    harness.forge.transfer_repository(harness.repository, harness.forge.add_installation("buyer"))
    harness.bot.deliver_webhooks()
    harness.bot.run_jobs()
    assert harness.list_rows(Suggestion)
    harness.edit_issue(issue, title=OTHER_TITLE)
    assert "/buyer/shop/" in harness.get_visible_text(issue)


def test_comment_of_a_transferred_issue_is_updated_for_the_new_repository(harness, tmp_path):
    (store := Repo(tmp_path / "store")).commit({"store/slugs.py": SHOP["shop/text.py"]})
    target = harness.bot.install_repository("acme/store", store)
    moved = harness.forge.transfer_issue(harness.open_issue(), target)
    harness.run_pending_jobs()
    assert "store/slugs.py" in harness.get_visible_text(moved)
    assert "shop/text.py" not in harness.get_visible_text(moved)
    assert [row.repository for row in harness.list_rows(Suggestion)] == [
        harness.bot.get_repository_row(target).key
    ]


def test_job_for_a_deleted_issue_or_repository_is_skipped(harness):
    harness.forge.delete_issue(harness.forge.open_issue(harness.repository, TITLE))
    harness.run_pending_jobs()
    harness.forge.open_issue(harness.repository, TITLE)
    harness.forge.delete_repository(harness.repository)
    harness.run_pending_jobs()
    assert "create_comment" not in harness.forge.calls
    assert not any(harness.bot.sleep_durations)


def test_comment_deleted_during_its_update_stays_deleted_until_a_command(harness):
    issue = harness.open_issue()
    harness.forge.before["edit_comment"].append(issue.comments.clear)
    harness.edit_issue(issue, title=OTHER_TITLE)
    assert harness.list_bot_comments(issue) == []
    harness.post_comment(issue, "/localize")
    assert "shop/cart.py" in harness.get_visible_text(issue)


@pytest.mark.parametrize(
    "pattern", ["**/index-1.sqlite", "clone.git/HEAD", "clone.git/objects/??/*"]
)
@restrict_to_forge("github")
def test_corrupt_cache_is_rebuilt(harness, pattern):
    harness.open_issue()
    [directory] = harness.bot.bot.caches.measure_sizes()
    corrupt_files = list(directory.glob(pattern))
    for file in corrupt_files:
        file.unlink()
        file.write_bytes(b"garbage" * 100)
    assert corrupt_files
    assert "1. [`shop/cart.py`]" in harness.get_visible_text(harness.open_issue(OTHER_TITLE))


def test_missing_suggestion_row_causes_no_duplicate_comment(harness):
    issue = harness.open_issue()
    harness.database.execute(delete(Suggestion))
    harness.set_labels(issue, "bug")
    harness.edit_issue(issue, title=OTHER_TITLE)
    [comment] = harness.list_bot_comments(issue)
    assert "1. [`shop/cart.py`]" in comment.body


def test_maintenance_processes_the_events_missed_during_downtime(harness):
    answered = harness.open_issue()
    too_old = harness.forge.open_issue(harness.repository, TITLE)
    harness.advance_clock(days=3)
    new = harness.forge.open_issue(harness.repository, TITLE)
    requested = harness.forge.open_issue(harness.repository, TITLE, labels=("question",))
    harness.forge.post_comment(requested, "/localize")
    harness.forge.set_labels(answered, "security")
    harness.forge.take_deliveries()
    for _ in range(2):
        harness.run_maintenance()
        assert harness.count_bot_comments((answered, too_old, new, requested)) == [0, 0, 1, 1]
    assert "edit_comment" not in harness.forge.calls


def test_pause_defers_all_posting(harness):
    old = harness.open_issue()
    harness.database.save_row(Pause())
    harness.forge.calls.clear()
    new, command = harness.open_issue(), harness.post_comment(old, "/localize")
    harness.edit_issue(old, title=OTHER_TITLE)
    harness.run_maintenance()
    assert not {"create_comment", "edit_comment", "create_reaction"} & set(harness.forge.calls)
    harness.database.execute(delete(Pause))
    harness.run_maintenance()
    assert harness.list_bot_comments(new)
    assert command.reactions
    assert "[`Cart.total_price`]" in harness.get_visible_text(old)


def test_push_indexes_and_embeds_the_new_head(harness):
    harness.bot.run_jobs()
    head = harness.shop.commit({"shop/more.py": "def more():\n    return 1\n"})
    harness.forge.notify_push(harness.repository)
    harness.bot.deliver_webhooks()
    harness.bot.run_jobs()
    harness.open_issue()
    [result] = [row.result for row in harness.list_rows(Suggestion)]
    assert (result["commit"], result["embeddings"]) == (head, "complete")


@restrict_to_forge("github")
def test_recent_releases_are_indexed_on_installation(harness, monkeypatch):
    tagged = {}
    for day, name in enumerate(("v1.0.0", "v1.0.1", "v1.1.0"), 2):
        tagged[name] = harness.shop.commit({"version.py": name}, date=f"2024-01-0{day}T00:00:00Z")
        harness.shop.git("tag", name)
    indexed, index = [], Localizer.index
    monkeypatch.setattr(
        Localizer,
        "index",
        lambda self, ref=None, **options: indexed.append(ref) or index(self, ref, **options),
    )
    harness.bot.run_jobs()
    assert [name for name, commit in tagged.items() if commit in indexed] == ["v1.0.1", "v1.1.0"]


@restrict_to_forge("github")
def test_caches_stay_within_the_size_limit_and_an_evicted_one_is_rebuilt(harness):
    caches = harness.bot.bot.caches
    others = [harness.bot.install_repository(f"acme/{name}", harness.shop) for name in ("b", "c")]
    harness.bot.run_jobs()
    caches._max_bytes = 2.5 * max(caches.measure_sizes().values())
    for repository in others:
        harness.open_issue(repository=repository)
    key = harness.repository_row.key
    with caches.open_cache(key):
        assert caches.clean_up(lambda _: False) is False  # The cache is locked.
    harness.bot.install_repository("acme/d", harness.shop)
    harness.bot.run_jobs()
    for repository in others:
        harness.open_issue(repository=repository)
    harness.bot.run_jobs()
    assert len(caches.measure_sizes()) == 2
    assert not caches.has_cache(key)
    assert harness.list_bot_comments(harness.open_issue())


def test_clone_stops_at_the_size_limit_if_the_forge_underreports(harness):
    harness.bot.bot.limits = replace(harness.bot.bot.limits, repository_bytes=1024)
    assert harness.list_bot_comments(harness.open_issue()) == []
    harness.forge.calls.clear()
    assert harness.list_bot_comments(harness.open_issue()) == []
    assert "git" not in harness.forge.calls
    assert ["over the limit" in error for error in harness.bot.errors] == [True, True]
