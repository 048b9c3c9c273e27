"""GitHub-specific behaviour of issues, comments, roles and failures."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from flask import Flask

from bot.forges.errors import ForgeError, GoneError, TemporaryForgeError
from bot.forges.github.forge import GitHub
from bot.forges.interface import ForgeRole, User
from tests.support.fake_forge import make_error_responder
from tests.support.git_http import serve_app
from tests.support.github_case import GitHubCase

PAST_DATE = datetime(2020, 1, 1, tzinfo=UTC)


class TestSpecConformance(GitHubCase):
    def test_comment_lifecycle(self, project):
        issue = self.github.open_issue(self.shop, "Broken", labels=("bug",), type="Bug")
        fetched = project.fetch_issue(issue.number)
        assert (fetched.body, fetched.labels, fetched.type, fetched.is_public) == (
            "",
            ("bug",),
            "Bug",
            True,
        )
        posted = project.create_comment(issue.number, "Here", internal=False)
        assert project.edit_comment(issue.number, posted.id, "There").body == "There"
        for name in ("up", "heart", "down"):
            self.github.add_reaction(issue.comments[0], name)
        for _ in range(2):
            project.acknowledge_comment(issue.number, posted.id)
        assert [item.name for item in issue.comments[0].reactions].count("eyes") == 1
        assert [item.is_positive for item in project.list_reactions(1, posted.id)] == [True, False]
        for _ in range(2):
            project.delete_comment(issue.number, posted.id)
        assert project.list_comments(issue.number) == []

    def test_pull_requests_are_not_issues(self, project):
        issue = self.github.open_issue(self.shop, "Broken")
        pull_request = self.github.open_issue(self.shop, "Fix", extra={"pull_request": True})
        assert [item.id for item in project.list_updated_issues(PAST_DATE)] == [issue.id]
        with pytest.raises(GoneError):
            project.fetch_issue(pull_request.number)

    def test_config_file_is_read_from_the_default_branch(self, project):
        assert project.fetch_config_file("localizer.yml") is None
        assert self.github.calls[2:] == ["get_file"]
        self.git_repository.commit({".github/localizer.yml": "mode: shadow\n"})
        assert project.fetch_config_file("localizer.yml") == (
            ".github/localizer.yml",
            b"mode: shadow\n",
        )
        self.git_repository.commit({".github/localizer.yml": "#" * (2 << 20)})
        with pytest.raises(ForgeError, match="1 MB"):
            project.fetch_config_file("localizer.yml")

    @pytest.mark.parametrize("public", [True, False])
    def test_role_mapping(self, public):
        self.shop.public = public
        roles = dict.fromkeys(["admin", "maintain", "write"], ForgeRole.MAINTAINER)
        roles |= dict.fromkeys(["triage", "read"], ForgeRole.MEMBER)
        self.shop.roles = {name: name for name in roles}
        with self.forge.open_project(self.ref) as project:
            for login, role in {**roles, "outsider": ForgeRole.NON_MEMBER}.items():
                assert project.fetch_role(User(self.github.user_ids[login], login, False)) is role
            assert project.fetch_role(User(1, "admin", False)) is ForgeRole.NON_MEMBER


class TestFailures(GitHubCase):
    checks = False

    @pytest.fixture
    def issue(self, start_fake):
        return self.github.open_issue(self.shop, "Broken")

    def test_an_answer_needs_six_requests(self, issue):
        with self.forge.open_project(self.ref) as project:
            project.fetch_config_file("localizer.yml")
            project.fetch_issue(issue.number)
            project.list_comments(issue.number)
            project.create_comment(issue.number, "Here", internal=False)
        assert len(self.github.calls) == 6

    def test_own_comments_are_identified_by_author_after_an_app_rename(self, project, issue):
        assert project.bot_login == self.github.bot_login
        self.github.slug = "renamed"
        for author in ("localizer-test", "other[bot]", "renamed[bot]", "ghost"):
            self.github.post_comment(issue, "Here", author)
        comments = project.list_comments(issue.number)
        assert [item.is_own for item in comments] == [False, False, True, False]
        assert comments[-1].author.id == 0
        assert self.github.calls.count("get_app") == 1

    def test_a_write_does_not_follow_a_moved_issue(self, project, issue):
        moved = self.github.transfer_issue(issue, self.github.add_repository("acme/other", None))
        with pytest.raises(GoneError):
            project.create_comment(issue.number, "Here", internal=False)
        assert self.github.calls.count("create_comment") == 1
        assert moved.comments == []

    def test_a_rename_during_a_job_is_a_temporary_error(self, project, issue):
        self.github.rename_repository(self.shop, "acme/store")
        with pytest.raises(TemporaryForgeError, match="renamed"):
            project.fetch_config_file("localizer.yml")
        assert project.fetch_issue(issue.number).id == issue.id

    def test_links_and_redirects_to_another_server_are_not_followed(self, project, issue):
        received_requests, other = [], Flask(__name__)
        other.before_request(lambda: received_requests.append(1))
        for number in range(101):
            self.github.post_comment(issue, f"Me too, {number}")
        assert len(project.list_comments(issue.number)) == 101
        with serve_app(other) as url:
            link = {"Link": f'<{url}/api/v3/next?page=2&per_page=100>; rel="next"'}
            self.github.before["list_comments"].append(lambda: ([], 200, link))
            assert [item.body for item in project.list_comments(issue.number)] == ["Me too, 100"]
            for status in (301, 302, 307, 308):
                self.github.before["get_issue"].append(
                    make_error_responder(status, Location=f"{url}/api/v3")
                )
                with pytest.raises(GoneError):
                    project.fetch_issue(issue.number)
        assert received_requests == []

    def test_a_failed_write_is_not_retried_and_reports_its_wait_time(self, project, issue):
        for responder, expected_wait in [
            (make_error_responder(502), 0),
            (lambda: "<html>A proxy's page</html>", 0),
            (make_error_responder(429, Retry_After="7"), 7),
            (make_error_responder(403, "You have exceeded a secondary rate limit."), 60),
            (self.github.make_rate_limit_responder(900), 900),
        ]:
            self.github.before["create_comment"].append(responder)
            with pytest.raises(TemporaryForgeError) as raised:
                project.create_comment(issue.number, "Here", internal=False)
            assert raised.value.wait_seconds == pytest.approx(expected_wait, abs=2)
        assert issue.comments == []

    def test_rejected_writes_are_permanent_errors(self, project, issue):
        def is_rejected_permanently(reason, text="Here", internal=False):
            with pytest.raises(ForgeError, match=reason) as raised:
                project.create_comment(issue.number, text, internal=internal)
            return raised.type is ForgeError

        assert is_rejected_permanently("internal", internal=True)
        assert is_rejected_permanently("422", "x" * 65537)
        issue.locked = True
        assert is_rejected_permanently("locked")
        self.shop.archived = True
        assert is_rejected_permanently("archived")

    def test_an_unreachable_server_is_a_temporary_error(self):
        with serve_app(Flask(__name__)) as url:
            forge = GitHub(replace(self.github.get_settings(), api_url=url))
        with pytest.raises(TemporaryForgeError, match="Cannot reach"):
            forge.list_installed_repositories([])

    def test_an_unconfirmed_collaborator_is_a_non_member(self, project):
        self.shop.roles["reader"] = "read"
        self.github.before["is_collaborator"].append(
            make_error_responder(403, "Must have push access")
        )
        assert (
            project.fetch_role(User(self.github.user_ids["reader"], "reader", False))
            is ForgeRole.NON_MEMBER
        )

    def test_url_formats(self, project):
        shop = f"{self.github.url}/acme/shop"
        assert project.build_file_url("c0", "a b/(é)#", (1, 2)) == (
            f"{shop}/blob/c0/a%20b/%28%C3%A9%29%23#L1-L2"
        )
        assert project.build_issue_url(7) == f"{shop}/issues/./7"
        public = GitHub(replace(self.github.get_settings(), web_url="https://github.com"))
        with public.open_project(self.ref) as project:
            assert project.build_issue_url(7) == "https://redirect.github.com/acme/shop/issues/7"
