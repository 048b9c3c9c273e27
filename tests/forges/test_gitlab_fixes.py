"""Reading GitLab's closed issues, with their resolutions and fixes."""

from datetime import UTC, datetime, timedelta

import pytest

from bot.forges.errors import TemporaryForgeError
from bot.forges.gitlab.history import closes_issue
from bot.forges.interface import ForgeFix
from tests.support.gitlab_case import serve_gitlab
from tests.support.gitlab_issues import serialize_issue

START = datetime(2023, 12, 31, tzinfo=UTC)
LATER = datetime(2024, 1, 2, tzinfo=UTC)
# Sources in state events; no sources; an issue closed before state events existed.
HISTORY_FORMATS = pytest.mark.parametrize(
    ("version", "extra"),
    [("19.2.0", {}), ("16.0.0", {}), ("19.2.0", {"predates_state_events": True})],
)


def read_closed_issues(gitlab, cursor=None):
    closed_issues = []
    while True:
        with gitlab.open_project() as project:
            issues, cursor = project.fetch_closed_issues(None, cursor)
        closed_issues += issues
        if not cursor:
            return closed_issues


@HISTORY_FORMATS
def test_fix_for_each_merge_method(shop, version, extra):
    start = shop.git("rev-parse", "HEAD")
    shop.git("mv", "shop/mail.py", "shop/post.py")
    squash = shop.commit({"shop/new.py": "new = 1\n"})
    shop.commit({"shop/cart.py": "cart = 1\n"})
    rebase = shop.commit({"shop/text.py": None})
    direct = shop.commit({"README.md": "Shop\n"}, "Fixes #3")
    shop.git("switch", "--create", "side", rebase)
    shop.commit({"shop/cart.py": "cart = 2\n"})
    shop.git("switch", "main")
    shop.git("merge", "--no-ff", "side", "-m", "Merge")
    merge = shop.git("rev-parse", "HEAD")
    merges = [(squash, "squash"), (rebase, "rebase", 2), (direct, "commit"), (merge, "merge")]
    with serve_gitlab(shop, version) as gitlab:
        gitlab.fake.time = LATER
        for arguments in merges:
            issue = gitlab.open_issue(
                created_at=START, extra=extra | {"mentioned_by": "open merge request"}
            )
            gitlab.fake.close_issue(issue, *arguments)
        assert [issue.fix for issue in reversed(read_closed_issues(gitlab))] == [
            ForgeFix(squash, start, ("shop/mail.py",), LATER),
            ForgeFix(rebase, squash, ("shop/cart.py", "shop/text.py"), LATER),
            ForgeFix(direct, rebase, ("README.md",), LATER),
            ForgeFix(merge, direct, ("shop/cart.py",), LATER),
        ]


@HISTORY_FORMATS
def test_resolutions_without_a_fix(shop, version, extra):
    with serve_gitlab(shop, version) as gitlab:
        fake = gitlab.fake
        fake.close_issue(gitlab.open_issue(extra=extra), reason="not_planned")
        for source in ("open merge request", "merge request", "commit"):
            fake.close_issue(
                gitlab.open_issue(extra=extra | {"mentioned_by": source}), reason="not_planned"
            )
        fake.close_issue(gitlab.open_issue(extra=extra))
        fake.close_issue(gitlab.open_issue(extra=extra), reason="duplicate")
        fake.transfer_issue(gitlab.open_issue(extra=extra), fake.add_repository("acme/other", shop))
        fake.close_issue(gitlab.open_issue(extra=extra), "a" * 40, "squash")
        fake.close_issue(gitlab.open_issue(confidential=True))
        gitlab.open_issue(extra=extra)
        resolutions = [issue.resolution for issue in reversed(read_closed_issues(gitlab))]
    assert resolutions == ["no change"] * 2 + ["unknown"] * 6


@HISTORY_FORMATS
def test_only_the_last_closing_counts_and_later_edits_are_detected(shop, version, extra):
    commit = shop.commit({"README.md": "Shop\n"}, "Closes #1")
    with serve_gitlab(shop, version) as gitlab:
        fake = gitlab.fake
        fake.time = START
        reopened, edited = gitlab.open_issue(extra=extra), gitlab.open_issue(extra=extra)
        fake.edit_issue(reopened, body="Early")
        fake.time = LATER
        fake.close_issue(reopened, commit, "commit")
        fake.close_issue(edited)
        fake.time += timedelta(days=1)
        fake.reopen_issue(reopened)
        fake.close_issue(reopened)
        fake.edit_issue(edited, body="It was in cart.py")
        issues = read_closed_issues(gitlab)
    assert [issue.is_edited_after_resolution for issue in issues] == [True, False]
    assert issues[1].fix is None


@pytest.mark.parametrize("version", ["18.4.0", "19.2.0"])
def test_a_merge_request_fixes_issues_that_it_closes_with_a_delay(shop, version):
    base, commit = shop.git("rev-parse", "HEAD"), shop.commit({"README.md": "Shop\n"})
    with serve_gitlab(shop, version) as gitlab:
        gitlab.fake.time = LATER
        gitlab.fake.merge([gitlab.open_issue(created_at=START) for _ in range(15)], commit)
        issues = read_closed_issues(gitlab)
    assert issues[0].closed_at == LATER + timedelta(minutes=15)
    assert [issue.fix for issue in issues] == [ForgeFix(commit, base, ("README.md",), LATER)] * 15


@HISTORY_FORMATS
def test_a_merge_request_merged_before_a_reopening_is_not_the_fix(shop, version, extra):
    with serve_gitlab(shop, version) as gitlab:
        gitlab.fake.time = START
        issue = gitlab.open_issue(extra=extra)
        gitlab.fake.merge([issue], shop.commit({"README.md": "Shop\n"}))
        gitlab.fake.time += timedelta(minutes=1)
        gitlab.fake.reopen_issue(issue)
        gitlab.fake.close_issue(issue)
        assert [(item.resolution, item.fix) for item in read_closed_issues(gitlab)] == [
            ("unknown", None)
        ]


def test_a_quoted_title_is_not_parsed_as_a_closing_commit(shop):
    commit = shop.commit({"README.md": "Shop\n"})
    with serve_gitlab(shop, "16.0.0") as gitlab:
        issue = gitlab.open_issue()
        gitlab.fake.edit_issue(issue, title=f"Wrongly closed via commit {commit}")
        gitlab.fake.close_issue(issue, reason="not_planned")
        assert [item.fix for item in read_closed_issues(gitlab)] == [None]


def test_confidentiality_is_checked_again_after_the_filter(shop):
    with serve_gitlab(shop) as gitlab:
        gitlab.fake.close_issue(gitlab.open_issue())

        def respond_with_confidential_issue():
            fields = serialize_issue(gitlab.fake, gitlab.repository.issues[1])
            return [{**fields, "confidential": True}]

        gitlab.fake.before["list_closed"].append(respond_with_confidential_issue)
        assert read_closed_issues(gitlab) == []


def test_a_cursor_skips_no_issue_after_updates(shop):
    with serve_gitlab(shop) as gitlab:
        for step in range(23):
            gitlab.fake.time = START + timedelta(microseconds=300 * step)
            gitlab.fake.close_issue(gitlab.open_issue())
        with gitlab.open_project() as project:
            first, cursor = project.fetch_closed_issues(None, None)
        gitlab.fake.time = LATER
        for issue in first[:5]:
            gitlab.fake.reopen_issue(gitlab.repository.issues[issue.number])
        assert [issue.number for issue in [*first, *read_closed_issues(gitlab, cursor)]] == list(
            range(23, 0, -1)
        )


def test_a_quarter_of_the_rate_limit_is_reserved(shop):
    with serve_gitlab(shop) as gitlab, gitlab.open_project() as project:
        gitlab.fake.time = START  # Otherwise the comment can move issue 1 before the cursor.
        for _ in range(5):
            gitlab.fake.close_issue(gitlab.open_issue(), reason="not_planned")
        gitlab.fake.remaining = 505
        first, cursor = project.fetch_closed_issues(None, None)
        with pytest.raises(TemporaryForgeError) as raised:
            project.fetch_closed_issues(None, cursor)
        assert (len(first), raised.value.wait_seconds) == (2, 60)
        assert project.create_comment(1, "Here", internal=False).is_own
        gitlab.fake.remaining = 2000
        assert [issue.number for issue in read_closed_issues(gitlab, cursor)] == [3, 2, 1]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Fix #12", True),
        ("Round it\n\nCLOSES: issue #12.", True),
        ("Resolves #3, #4 and #12", True),
        ("Implementing shop#12", True),
        ("fixed https://git.example/sub/acme/shop/-/issues/12", True),
        ("Fixes #123", False),
        ("Fixes other/shop#12", False),
        ("Fixes #3, see #12", False),
        ("Add a prefix #12", False),
    ],
)
def test_closing_keywords(message, expected):
    assert closes_issue(message, "acme/shop", 12) == expected
