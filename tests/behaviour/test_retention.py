"""Text that is edited out, made confidential or deleted is removed from caches and the database."""

import zlib
from contextlib import suppress

import pytest
from sqlalchemy import update

from bot.store.models import pin_model
from bot.store.tables import BacktestRecord, Suggestion
from tests.behaviour.conftest import TITLE, restrict_to_forge
from tests.support.repos import SHOP

MARKER = "hunter2zebra"
BODY = f"My password is {MARKER}. It fails in /home/{MARKER}/shop/text.py"


def find_files(home, text):
    """Return the files under `home` that contain `text`, also in compressed form."""
    matches = []
    for file in filter(lambda path: path.is_file(), home.rglob("*")):
        content = file.read_bytes()
        with suppress(zlib.error):
            content = zlib.decompress(content)
        if text.encode() in content:
            matches.append(file)
    return matches


def fix_issue(harness, issue):
    change = {"shop/text.py": f"{SHOP['shop/text.py']}strip = {issue.number}\n"}
    harness.advance_clock(hours=1)
    harness.forge.close_issue(
        issue, harness.shop.commit(change, date=harness.forge.time.isoformat())
    )


@pytest.mark.parametrize(
    ("change", "has_webhook"),
    [("edit", True), ("edit", False), ("delete", False), ("confidential", True)],
)
@restrict_to_forge("gitlab")
def test_withdrawn_text_is_deleted_from_every_copy(harness, home, monkeypatch, change, has_webhook):
    # One fix is then enough for examples to be cached.
    monkeypatch.setattr("localizer.training.learner.MIN_HELD_OUT", -1000)
    fixed, confirmed = harness.open_issue(TITLE, BODY), harness.open_issue(TITLE, BODY)
    unchanged = harness.open_issue(TITLE, "Unaffected")
    harness.post_comment(confirmed, "/localize confirm shop/text.py", "maintainer")
    fix_issue(harness, fixed)
    fix_issue(harness, unchanged)
    harness.run_nightly_jobs()
    directories = [file.parent.name for file in find_files(home, MARKER)]
    assert directories.count("examples") == 2
    assert "bot" in directories
    assert len(harness.list_rows(BacktestRecord)) == 2
    pin_model(harness.database, harness.repository_row, None)

    for issue in (fixed, confirmed):
        if change == "edit":
            harness.forge.edit_issue(issue, body="It was in shop/text.py")
        elif change == "delete":
            harness.forge.delete_issue(issue)
        else:
            harness.forge.make_confidential(issue)
    if has_webhook:
        harness.run_pending_jobs()
        harness.bot.run_jobs()
    else:
        harness.forge.take_deliveries()
        (harness.run_maintenance if change == "edit" else harness.run_nightly_jobs)()
    assert find_files(home, MARKER) == []
    assert [row.issue_number for row in harness.list_rows(BacktestRecord)] == [unchanged.number]
    assert "examples" in [file.parent.name for file in find_files(home, "Unaffected")]
    examples = harness.load_examples()
    expected = [confirmed, unchanged] if change == "edit" else [unchanged]
    assert [int(example.id) for example in examples] == [issue.number for issue in expected]


@restrict_to_forge("github")
def test_deletion_event_removes_the_text_from_the_database_files(harness, home):
    issue = harness.open_issue(TITLE, BODY)
    assert find_files(home, MARKER)
    harness.forge.delete_issue(issue)
    harness.run_pending_jobs()
    assert find_files(home, MARKER) == []


@restrict_to_forge("github")
def test_migrated_suggestions_are_compared_with_the_forge_once(harness, home):
    edited, _ = harness.open_issue(TITLE, BODY), harness.open_issue()
    edited.body = "Edited before the upgrade."
    harness.database.execute(update(Suggestion).values(is_outdated=None))
    harness.run_nightly_jobs()
    assert find_files(home, MARKER) == []
    assert sorted((row.is_outdated, bool(row.text)) for row in harness.list_rows(Suggestion)) == [
        (False, True),
        (True, False),
    ]
    harness.forge.calls.clear()
    harness.run_nightly_jobs()
    assert "get_issue" not in harness.forge.calls


@restrict_to_forge("github")
def test_comment_quotes_only_names_from_the_code(harness):
    """A comment that is no longer updated therefore cannot keep text that is withdrawn later."""
    trace = (
        f'Traceback (most recent call last):\n  File "/{MARKER}/shop/text.py", line 2, in slugify'
    )
    issue = harness.open_issue(f"{TITLE} {MARKER}", f"{BODY}\n{trace}\nValueError: {MARKER}")
    names = f"`{MARKER}.Cart.total_price`, `slugify_{MARKER}`, `{MARKER}.shop.mail`, --{MARKER}"
    harness.post_comment(issue, f"/localize\nSee {names} and https://{MARKER}.example/shop/cart.py")
    suggestions = harness.list_rows(Suggestion)
    assert len(suggestions) == 2
    assert all("shop/text.py" in row.text and MARKER not in str(row.result) for row in suggestions)
    assert MARKER not in harness.get_visible_text(issue)
