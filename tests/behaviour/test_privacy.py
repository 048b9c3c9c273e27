"""Who can read code names in comments, and which data is deleted."""

import base64

import pytest

from bot.queue import catalog
from bot.store.tables import ClosedIssueRecord, Pause, RepositoryRecord, Suggestion
from tests.behaviour.conftest import OTHER_TITLE, TITLE, VAGUE_TITLE, restrict_to_forge
from tests.support.fake_forge import make_error_responder
from tests.support.repos import SHOP, Repo

BODY = "The slug of a product named Hello World! ends with a hyphen, which breaks permalinks."


def create_fixed_issue(harness, title=TITLE, body=BODY):
    issue = harness.open_issue(title, body)
    text = f"{SHOP['shop/text.py']}strip = {issue.number}\n"
    harness.forge.close_issue(issue, harness.shop.commit({"shop/text.py": text}))
    harness.run_nightly_jobs()
    return issue


def read_all_bytes(home):
    return b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())


@restrict_to_forge("gitlab")
def test_notes_are_internal_wherever_a_reader_cannot_read_the_code(harness):
    private = harness.bot.install_repository("acme/private", harness.shop, public=False)
    restricted = {"repository_access_level": "private"}
    members_only = harness.bot.install_repository(
        "acme/members-only", harness.shop, extra=restricted
    )
    for issue in (
        harness.open_issue(repository=private),
        harness.open_issue(repository=members_only),
        harness.open_issue(extra={"service_desk": "customer@example.com"}),
    ):
        harness.post_comment(issue, "Any news?")
        harness.post_comment(issue, "/localize mian", "maintainer")
        assert [note.internal for note in harness.list_bot_comments(issue)] == [True, True]


@restrict_to_forge("gitlab")
def test_public_note_is_deleted_when_the_code_is_restricted(harness):
    issue = harness.open_issue()
    harness.repository.extra["repository_access_level"] = "private"
    harness.set_labels(issue, "bug")
    assert [note.internal for note in harness.list_bot_comments(issue)] == [True]


@restrict_to_forge("gitlab")
def test_scan_deletes_old_public_notes_once_the_code_is_restricted(harness):
    issue = harness.open_issue()
    harness.post_comment(issue, "Any news?")
    harness.post_comment(issue, "/localize")
    harness.advance_clock(days=3)
    harness.run_maintenance()
    assert len(harness.list_bot_comments(issue)) == 2
    harness.repository.extra["repository_access_level"] = "private"
    harness.database.save_row(Pause())
    harness.run_maintenance()
    assert harness.list_bot_comments(issue) == []


@restrict_to_forge("github")
def test_only_a_maintainer_restores_a_comment_after_a_security_label(harness):
    issue = harness.open_issue()
    harness.forge.before["git"].append(lambda: vars(issue).update(labels=("security",)))
    harness.post_comment(issue, "/localize")  # The label arrives during this run.
    assert "edit_comment" not in harness.forge.calls
    harness.set_labels(issue, "security", "bug")
    for author in ("reporter", "member"):
        harness.post_comment(issue, "/localize", author)
        assert harness.list_bot_comments(issue) == []
    harness.post_comment(issue, "/localize", "maintainer")
    harness.set_labels(issue, "security")
    assert "shop/text.py" in harness.get_visible_text(issue)


@restrict_to_forge("gitlab")
def test_public_note_uses_only_public_text(harness):
    issue = harness.open_issue(VAGUE_TITLE)
    harness.post_comment(issue, "It is `Cart.total_price`.", "maintainer", internal=True)
    harness.post_comment(issue, "/localize")
    harness.post_comment(issue, "/localize", "maintainer", internal=True)
    public, internal = harness.list_bot_comments(issue)
    assert (public.internal, internal.internal) == (False, True)
    assert "cart" not in public.body
    assert "1. [`shop/cart.py`]" in internal.body


def test_only_a_similar_fixed_issue_is_cited(harness):
    old = create_fixed_issue(harness)
    assert f"Possibly related, and fixed: [issue {old.number}](" in harness.get_visible_text(
        harness.open_issue(TITLE, BODY)
    )
    assert "related" not in harness.get_visible_text(harness.open_issue(OTHER_TITLE))


@pytest.mark.parametrize("trigger", ["event", "citation", "nightly"])
def test_hidden_issue_is_removed_from_examples_and_similar_reports(harness, trigger):
    old = create_fixed_issue(harness)
    hide = harness.forge.make_confidential if harness.forge.name == "gitlab" else None
    (hide or harness.forge.delete_issue)(old)
    if trigger != "event":
        harness.forge.take_deliveries()
    if trigger == "event":
        harness.run_pending_jobs()
    elif trigger == "nightly":
        harness.run_nightly_jobs()
    else:
        assert "related" not in harness.get_visible_text(
            harness.open_issue(TITLE, f"{BODY} Again.")
        )
    assert harness.load_examples() == []
    assert BODY not in [row.body for row in harness.list_rows(Suggestion)]


@restrict_to_forge("gitlab")
def test_confidential_issue_is_answered_and_its_text_never_stored(harness, home):
    issue = harness.open_issue(TITLE, "Zebras allow SQL injection.", confidential=True)
    assert "shop/text.py" in harness.get_visible_text(issue)
    harness.forge.close_issue(issue, harness.shop.commit({"shop/text.py": "fixed = 1\n"}))
    harness.run_nightly_jobs()
    assert b"Zebras" not in read_all_bytes(home)


def test_repositories_are_isolated(harness, tmp_path):
    copy = Repo(tmp_path / "twin")
    copy.commit(SHOP, "Start the shop")
    other = harness.bot.install_repository("rival/shop", copy)
    before = harness.get_visible_text(harness.open_issue(TITLE, BODY, repository=other))
    create_fixed_issue(harness)
    after = harness.get_visible_text(harness.open_issue(TITLE, BODY, repository=other))
    assert "related" not in after
    assert after.splitlines()[2:] == before.splitlines()[2:]


def test_markup_in_a_path_is_escaped(harness):
    name = "x` @all #1 `\n/close\n--upload-pack=slugify.py"
    harness.shop.commit({name: "def slugify(value):\n    return 'trailing hyphen'\n"})
    issue = harness.open_issue()
    assert "@all" in harness.get_visible_text(issue)
    assert not [
        line for line in harness.get_visible_text(issue).splitlines() if line.startswith("/")
    ]
    assert issue.closed_at is None


def test_tokens_are_in_no_file_log_or_job(harness, home, caplog):
    harness.forge.before["git"].append(make_error_responder(503))
    harness.forge.before["create_comment"].append(make_error_responder(500))
    harness.forge.open_issue(harness.repository, TITLE)
    harness.bot.deliver_webhooks()
    jobs = repr(harness.bot.queue.pending_jobs)
    harness.run_nightly_jobs()
    output = read_all_bytes(home) + caplog.text.encode() + jobs.encode()
    assert b"retrying in" in output
    for token in getattr(harness.forge, "tokens", None) or [harness.forge.token]:
        assert token.encode() not in output
        for user in ("x-access-token", "oauth2"):
            assert base64.b64encode(f"{user}:{token}".encode()) not in output
    assert "slugify" not in jobs


@restrict_to_forge("github")
def test_uninstalling_deletes_all_data(harness, home):
    create_fixed_issue(harness, body="Zebras.")
    assert b"Zebras" in read_all_bytes(home)
    harness.forge.uninstall_repository(harness.repository)
    harness.bot.deliver_webhooks()
    harness.bot.run_jobs()
    assert harness.list_rows(RepositoryRecord) == harness.list_rows(ClosedIssueRecord) == []
    assert list((home / "bot" / "repositories").iterdir()) == []
    assert b"Zebras" not in read_all_bytes(home)


def test_missing_repository_is_deleted_after_a_week(harness):
    harness.open_issue()
    harness.repository.deleted = True
    harness.run_maintenance()
    harness.repository.deleted = False  # The cause was a wrong setting.
    harness.advance_clock(days=8)
    harness.run_maintenance()
    assert harness.list_rows(Suggestion)

    harness.repository.deleted = True
    harness.run_maintenance()
    harness.advance_clock(days=8)
    harness.run_maintenance()
    assert harness.list_rows(RepositoryRecord) == harness.list_rows(Suggestion) == []
    assert harness.bot.bot.caches.measure_sizes() == {}


@restrict_to_forge("github")
def test_suspended_installation_keeps_its_data_and_runs_no_jobs(harness):
    harness.open_issue()
    harness.forge.suspend()
    harness.bot.deliver_webhooks()
    harness.bot.run_jobs()
    harness.forge.calls.clear()
    harness.bot.run_job(catalog.create_nightly_job(harness.forge.time.date()))
    assert harness.forge.calls == []
    assert harness.list_rows(Suggestion)
