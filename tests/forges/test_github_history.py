"""Reading GitHub's closed issues, with their resolutions and fixes."""

from datetime import UTC, datetime, timedelta

import pytest
from flask import request

from bot.forges.errors import ForgeError, NoAccessError, TemporaryForgeError
from tests.support.fake_forge import Change, make_error_responder
from tests.support.github_case import GitHubCase

NOON, HOUR = datetime(2025, 1, 1, 12, tzinfo=UTC), timedelta(hours=1)


def read_all_pages(project):
    issues, cursor = [], None
    while True:
        page, cursor = project.fetch_closed_issues(None, cursor)
        issues += page
        if not cursor:
            return issues


class HistoryCase(GitHubCase):
    def add_closed_issue(self, commit=None, labels=(), extra=None, **options):
        self.github.time = self.github.time or NOON
        issue = self.github.open_issue(self.shop, "Broken", labels=labels, extra=extra or {})
        self.github.close_issue(issue, commit, **options)
        return issue

    def read_first_page(self, project):
        return sorted(project.fetch_closed_issues(None, None).issues, key=lambda item: item.number)


class TestWithSchemaValidation(HistoryCase):
    def test_fix_for_each_merge_method(self, project):
        start = self.git_repository.git("rev-parse", "HEAD")
        self.git_repository.git("switch", "-c", "fix")
        first = self.git_repository.commit({"shop/cart.py": "fixed", "shop/new.py": "new"})
        self.git_repository.git("mv", "shop/mail.py", "shop/post.py")
        second = self.git_repository.commit({"README.md": None})
        self.git_repository.git("switch", "main")
        self.git_repository.git("merge", "--no-ff", "fix")
        self.add_closed_issue(first, merge_method="squash", commit_count=3)
        self.add_closed_issue(second, merge_method="rebase", commit_count=2)
        self.add_closed_issue(second, merge_method="commit")
        self.add_closed_issue(
            self.git_repository.git("rev-parse", "HEAD"), merge_method="merge", commit_count=2
        )
        fixes = [item.fix for item in self.read_first_page(project)]
        all_paths = ("README.md", "shop/cart.py", "shop/mail.py")
        assert [(self.git_repository.git("rev-parse", fix.base), fix.files) for fix in fixes] == [
            (start, ("shop/cart.py",)),
            (start, all_paths),
            (first, ("README.md", "shop/mail.py")),
            (start, all_paths),
        ]
        assert {fix.merged_at for fix in fixes} == {NOON}

    def test_resolutions(self, project):
        commit = self.git_repository.commit({"shop/cart.py": "fixed"})
        linked = [Change(1, commit, "squash", 1, NOON - 2 * HOUR)]
        other = self.github.add_repository("acme/other", self.git_repository)
        cases = [
            ("unknown", {}),
            ("no change", {"labels": ("Resolution: Won't fix",)}),
            ("unknown", {"labels": ("invalid-input",)}),
            ("no change", {"reason": "not_planned", "extra": {"mentions": ["merged"]}}),
            ("no change", {"labels": ("question",), "extra": {"mentions": ["open"]}}),
            ("unknown", {"labels": ("question",), "extra": {"mentions": ["merged"]}}),
            ("unknown", {"labels": ("question",), "extra": {"mentions": ["commit"]}}),
            ("unknown", {"reason": "duplicate"}),
            ("unknown", {"reason": "not_planned", "extra": {"mentions": ["duplicate"]}}),
            ("unknown", {"labels": ("Duplicate",)}),
            ("unknown", {"commit": commit, "extra": {"fixed_in": other}}),
            ("fixed", {"extra": {"linked": linked}}),
            ("unknown", {"extra": {"linked": linked, "reopened_at": NOON - HOUR}}),
        ]
        for _, options in cases:
            self.add_closed_issue(**options)
        issues = self.read_first_page(project)
        assert [item.resolution for item in issues] == [resolution for resolution, _ in cases]
        assert all((item.resolution == "fixed") == bool(item.fix) for item in issues)

    def test_an_issue_that_times_out_alone_is_read_with_fewer_fields(self, project):
        commit = self.git_repository.commit({"shop/cart.py": "fixed"})
        for costs in ({}, {"CROSS_REFERENCED_EVENT": 101}, {"CLOSED_EVENT": 101}, {}):
            self.add_closed_issue(commit, extra={"costs": costs})
        issues = read_all_pages(project)
        assert [item.resolution for item in issues] == ["fixed", "unknown", "fixed", "fixed"]
        assert {item.fix.files for item in issues if item.fix} == {("shop/cart.py",)}

    def test_only_existing_issues_are_citable(self, project):
        existing, deleted, moved = (self.github.open_issue(self.shop, "Broken") for _ in range(3))
        self.github.open_issue(self.shop, "Fix", extra={"pull_request": True})
        self.github.delete_issue(deleted)
        self.github.transfer_issue(moved, self.github.add_repository("acme/other", None))
        assert project.select_citable_issues(range(1, 6)) == {existing.number}


class TestWithoutSchemaValidation(TestWithSchemaValidation):
    checks = False

    def test_edits_after_the_resolution_are_detected(self, project):
        self.add_closed_issue().edited_at = NOON - HOUR
        self.add_closed_issue().edited_at = NOON + HOUR
        self.add_closed_issue(extra={"retitled_at": NOON + HOUR})
        fix = Change(1, self.git_repository.commit({"README.md": ""}), "squash", 1, NOON - 2 * HOUR)
        self.add_closed_issue(extra={"linked": [fix]}).edited_at = NOON - HOUR
        assert [item.is_edited_after_resolution for item in self.read_first_page(project)] == [
            False,
            True,
            True,
            True,
        ]

    def test_a_cursor_remains_valid_after_updates(self, project):
        issues = []
        for hours in range(30):
            self.github.time = NOON + hours * HOUR
            issues.insert(0, self.add_closed_issue())
        first = project.fetch_closed_issues(NOON + HOUR, None)
        self.github.reopen_issue(issues[0])
        second = project.fetch_closed_issues(NOON + HOUR, first.next_cursor)
        numbers = [item.number for item in [*first.issues, *second.issues]]
        assert numbers == [issue.number for issue in issues[:-1]]
        assert second.next_cursor is None
        assert project.select_citable_issues(range(1, 250)) == set(range(1, 31))

    @pytest.mark.parametrize(
        "timeout_responder",
        [
            make_error_responder(502),
            make_error_responder(504),
            lambda: {"data": None, "errors": [{"message": "Something went wrong"}]},
            lambda: {"errors": [{"type": "RESOURCE_LIMITS_EXCEEDED", "locations": []}]},
        ],
    )
    def test_the_page_size_is_reduced_after_a_timeout(self, project, timeout_responder):
        failed_sizes = []

        def record_failure():
            failed_sizes.append(request.json["variables"]["first"])
            return timeout_responder()

        self.github.timeout_responder = record_failure
        for _ in range(30):
            self.add_closed_issue(reason="not_planned", extra={"costs": {"CLOSED_EVENT": 10}})
        assert [item.number for item in read_all_pages(project)] == list(range(30, 0, -1))
        assert failed_sizes == [25]

    def test_an_outage_skips_no_issue(self, project):
        self.add_closed_issue(self.git_repository.commit({"README.md": ""}))
        self.github.before["list_closed"] += [make_error_responder(503)] * 4
        with pytest.raises(TemporaryForgeError):
            self.read_first_page(project)
        assert [item.resolution for item in self.read_first_page(project)] == ["fixed"]

    def test_an_unknown_field_is_a_permanent_error(self, project):
        self.github.unknown_fields = ["closedByPullRequestsReferences"]
        with pytest.raises(ForgeError, match=r"closedByPullRequestsReferences.*doctor") as raised:
            self.read_first_page(project)
        assert not isinstance(raised.value, TemporaryForgeError)
        assert self.github.calls.count("list_closed") == 1

    def test_graphql_errors_with_status_200(self, project):
        timeout = {"data": None, "errors": [{"message": "Something went wrong"}]}
        self.github.before["list_closed"] += [
            *[lambda: timeout] * 4,
            self.github.make_rate_limit_responder(300),
        ]
        for expected_wait in (0, 300):
            with pytest.raises(TemporaryForgeError) as raised:
                self.read_first_page(project)
            assert raised.value.wait_seconds == pytest.approx(expected_wait, abs=2)
        self.github.uninstall_repository(self.shop)
        with pytest.raises(NoAccessError):
            project.select_citable_issues([1])

    def test_inaccessible_data_gives_an_unknown_resolution(self, project):
        self.add_closed_issue(labels=("wontfix",))
        self.add_closed_issue(self.git_repository.commit({"README.md": ""}), merge_method="commit")
        error = {"type": "FORBIDDEN", "path": ["node", "issues", "nodes", 1, "states"]}
        respond_with_error = lambda: self.github.list_closed() | {"errors": [error]}  # noqa: E731
        self.github.before["list_closed"].append(respond_with_error)
        self.github.before["get_commit"].append(make_error_responder(422, "No commit found"))
        assert [item.resolution for item in self.read_first_page(project)] == ["unknown", "unknown"]

    @pytest.mark.parametrize("limit", ["core", "graphql"])
    def test_a_backfill_reserves_part_of_the_rate_limit(self, limit):
        issue = self.add_closed_issue()
        self.github.remaining[limit] = 999
        with self.forge.open_project(self.ref) as project:
            with pytest.raises(TemporaryForgeError, match="reserved for answers") as raised:
                self.read_first_page(project)
            assert project.select_citable_issues([issue.number]) == {issue.number}
        assert raised.value.wait_seconds == pytest.approx(600, abs=2)
