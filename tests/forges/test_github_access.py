"""GitHub tokens and installations, and renamed or transferred repositories."""

import base64
import logging
import time
from dataclasses import replace

import pytest

from bot.forges.errors import ForgeError, NoAccessError, TemporaryForgeError
from bot.forges.github.forge import GitHub
from tests.support.fake_forge import make_error_responder
from tests.support.github_case import GitHubCase
from tests.support.github_records import INSTALLATION_ID, MANIFEST
from tests.support.repos import git


class TestTokens(GitHubCase):
    def fetch_name(self, **changes):
        with self.forge.open_project(replace(self.ref, **changes)) as project:
            return project.name

    def test_a_scoped_token_is_reused_across_jobs(self):
        assert [self.fetch_name(), self.fetch_name()] == ["acme/shop"] * 2
        assert self.github.calls == ["create_token", "get_repository", "get_repository"]
        [token] = self.github.tokens.values()
        assert token == (INSTALLATION_ID, [self.shop.id], MANIFEST["default_permissions"])

    def test_a_token_is_replaced_after_30_minutes(self, project, monkeypatch):
        remote, now = project.get_remote(), time.time
        header = f"http.extraHeader=Authorization: {remote.authorization}"
        assert "refs/heads/main" in git(self.git_repository, "-c", header, "ls-remote", remote.url)
        clock = type("Clock", (), {"time": lambda: now() + 31 * 60})
        monkeypatch.setattr("bot.forges.github.app.time", clock)
        credentials = base64.b64decode(project.get_remote().authorization.split()[1]).decode()
        assert credentials == f"x-access-token:{list(self.github.tokens)[1]}"

    def test_a_revoked_token_is_replaced_and_never_logged(self, project, caplog):
        caplog.set_level(logging.DEBUG, "github")
        caplog.set_level(logging.DEBUG)
        issue = self.github.open_issue(self.shop, "Broken")
        self.github.expire_tokens()
        with pytest.raises(TemporaryForgeError, match="401") as raised:
            project.fetch_issue(issue.number)
        assert project.fetch_issue(issue.number).id == issue.id
        self.github.expire_tokens()
        assert self.fetch_name() == "acme/shop"
        assert "/repositories/" in caplog.text
        assert "ghs_" not in caplog.text + str(raised.value)

    def test_a_repository_is_resolved_by_id_when_its_name_is_reused(self):
        self.github.rename_repository(self.shop, "acme/store")
        self.github.add_repository("acme/shop", self.git_repository)
        assert self.fetch_name() == "acme/store"

    @pytest.mark.parametrize("installation_id", [INSTALLATION_ID, 0, 999])
    def test_a_transfer_is_followed(self, installation_id):
        self.fetch_name()
        self.github.transfer_repository(self.shop, self.github.add_installation("globex"))
        assert self.fetch_name(installation_id=installation_id) == "globex/shop"

    def test_a_write_with_the_previous_owners_token_is_a_temporary_error(self, project):
        issue = self.github.open_issue(self.shop, "Broken")
        self.github.transfer_repository(self.shop, self.github.add_installation("globex"))
        rejection = make_error_responder(403, "Resource not accessible by integration")
        self.github.before["create_comment"].append(rejection)
        with pytest.raises(TemporaryForgeError, match="transferred"):
            project.create_comment(issue.number, "Here", internal=False)
        assert (
            project.create_comment(issue.number, "Here", internal=False).id == issue.comments[0].id
        )

    def test_uninstallation_raises_no_access_error(self, project):
        issue = self.github.open_issue(self.shop, "Broken")
        self.github.uninstall_repository(self.shop)
        with pytest.raises(NoAccessError):
            project.fetch_issue(issue.number)
        self.github.delete_installation()
        with pytest.raises(NoAccessError):
            self.fetch_name()

    def test_suspension_and_a_missing_permission_do_not_raise_no_access_error(self):
        del self.github.installations[INSTALLATION_ID].permissions["contents"]
        with pytest.raises(ForgeError, match="permissions") as missing_permission:
            self.fetch_name()
        self.github.suspend()
        with pytest.raises(ForgeError, match="suspended") as suspended:
            self.fetch_name(installation_id=0)
        assert missing_permission.type is suspended.type is ForgeError

    def test_a_wrong_app_id_does_not_raise_no_access_error(self):
        for route in ("create_token", "list_installations"):
            self.github.before[route] += [make_error_responder(404, "Integration not found")] * 2
        with pytest.raises(ForgeError, match="check the App ID") as raised:
            self.fetch_name()
        assert raised.type is ForgeError

    def test_an_action_token_needs_no_app_requests(self):
        token = self.github.create_action_token(self.shop)
        forge = GitHub(replace(self.github.get_settings(), app_id="", private_key="", token=token))
        issue = self.github.open_issue(self.shop, "Broken")
        with forge.open_project(self.ref) as project:
            project.create_comment(issue.number, "Here", internal=False)
            [comment] = project.list_comments(issue.number)
        assert comment.is_own and comment.author.login == "github-actions[bot]"
        assert [item.repository for item in forge.list_installed_repositories([self.ref])] == [
            self.ref
        ]
        assert not {"create_token", "get_app"} & {*self.github.calls}

    @pytest.mark.parametrize("login", ["github-actions[bot]", "triage-app[bot]", "machine-user"])
    def test_an_action_identifies_the_account_of_any_token(self, login):
        token = self.github.create_action_token(self.shop, login)
        forge = GitHub(replace(self.github.get_settings(), app_id="", private_key="", token=token))
        issue = self.github.open_issue(self.shop, "Broken")
        for author in (login, "github-actions[bot]", "other-app[bot]", "reporter"):
            self.github.post_comment(issue, "<!-- localizer -->", author)
        self.github.before["get_viewer"].append(self.github.make_rate_limit_responder(300))
        with forge.open_project(self.ref) as project:
            with pytest.raises(TemporaryForgeError):
                project.list_comments(issue.number)
            comments = project.list_comments(issue.number)
            assert project.bot_login == login
        assert [comment.is_own for comment in comments] == [True, True, False, False]
        assert self.github.calls.count("get_viewer") == 2


class TestInstalledRepositories(GitHubCase):
    def test_current_names_and_installation_dates_are_returned(self):
        globex = self.github.add_installation("globex")
        removed = self.github.add_repository("acme/removed", None, installed=False)
        self.github.transfer_repository(self.shop, globex)
        installed = self.forge.list_installed_repositories(
            [self.ref, self.github.get_repository_ref(removed)]
        )
        assert installed == [(self.github.get_repository_ref(self.shop), globex.created_at, False)]

    def test_a_suspended_installation_lists_only_known_repositories(self):
        self.github.add_repository("acme/unknown", None)
        self.github.suspend()
        [installed] = self.forge.list_installed_repositories([replace(self.ref, installation_id=0)])
        assert (installed.repository, installed.is_suspended) == (self.ref, True)

    def test_a_repository_skipped_by_pagination_is_fetched_by_id(self):
        empty = {"total_count": 0, "repositories": []}
        self.github.before["list_repositories"].append(lambda: empty)
        [installed] = self.forge.list_installed_repositories([self.ref])
        assert installed.repository == self.ref

    @pytest.mark.parametrize("route", ["list_installations", "create_token", "list_repositories"])
    def test_a_failure_raises_instead_of_returning_a_partial_list(self, route):
        self.github.before[route] += [make_error_responder(502)] * (
            1 if route == "create_token" else 3
        )
        with pytest.raises(TemporaryForgeError):
            self.forge.list_installed_repositories([self.ref])
