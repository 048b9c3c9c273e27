"""A signed-in user's access level. In the tables, each letter is the initial of an `Access`."""

import pytest

from bot.forges.errors import TemporaryForgeError
from bot.forges.interface import Access, User
from tests.support.fake_forge import make_error_responder
from tests.support.github_case import GitHubCase
from tests.support.gitlab_case import serve_gitlab


def make_user(fake, login):
    return User(fake.user_ids[login], login, is_bot=False)


def fetch_access_initials(project, users):
    return "".join(project.fetch_access(item).name[0] for item in users)


class TestGitHub(GitHubCase):
    checks = False

    def test_access_levels(self):
        users = [make_user(self.github, item) for item in ("ann", "reader", "member", "maintainer")]
        users += [User(1, "maintainer", False), User(0, "ghost", False)]  # 1 released that login.
        table = [
            (True, True, "RCCMRN"),
            (False, True, "NCCMNN"),  # An internal repository is `private` too.
            (True, False, "NNNNNN"),
        ]
        for self.shop.public, self.shop.extra["has_issues"], expected in table:
            with self.forge.open_project(self.ref) as project:
                assert fetch_access_initials(project, users) == expected
                assert project.is_public == (expected[0] == "R")

    def test_an_unconfirmed_collaborator_is_a_reader(self, project):
        self.github.before["is_collaborator"].append(
            make_error_responder(403, "Must have push access")
        )
        assert project.fetch_access(make_user(self.github, "reader")) is Access.READER

    def test_building_a_url_sends_no_request(self):
        url = self.forge.create_url_builder("acme/a b").build_commit_url("c0")
        assert (url, self.github.calls) == (f"{self.github.url}/acme/a%20b/commit/c0", [])


class TestGitLab:
    LEVELS = (0, 5, 10, 15, 20, 30)  # None, Minimal Access, Guest, Planner, Reporter, Developer.

    @pytest.fixture(autouse=True)
    def start_fake(self, tmp_path):
        with serve_gitlab(tmp_path) as self.gitlab:
            self.fake, self.extra = self.gitlab.fake, self.gitlab.repository.extra
            self.extra["levels"] = {f"level-{level}": level for level in self.LEVELS}
            self.users = [make_user(self.fake, login) for login in self.extra["levels"]]
            yield

    @pytest.mark.parametrize(
        ("visibility", "code", "issues", "state", "version", "expected", "is_public"),
        [
            ("public", "enabled", "enabled", None, "18.6.1", "RRRCCM", True),
            ("public", "enabled", "enabled", "external", "18.6.1", "RRRCCM", True),
            ("public", "private", "enabled", None, "18.6.1", "NNRCCM", True),
            ("public", "enabled", "private", None, "18.6.1", "NNRCCM", False),
            ("public", "disabled", "enabled", None, "18.7.0", "NNNNNN", True),
            ("public", "enabled", "disabled", None, "18.7.0", "NNNNNN", False),
            ("public", "", "enabled", None, "18.7.0", "NNNNNN", True),
            ("public", "enabled", "enabled", "blocked", "18.7.0", "NNNNNN", True),
            ("public", "enabled", "enabled", "deactivated", "18.7.0", "NNNNNN", True),
            ("internal", "enabled", "enabled", None, "18.6.1", "RRRCCM", True),
            ("internal", "private", "private", None, "18.6.1", "NNRCCM", False),
            ("internal", "enabled", "enabled", "external", "18.6.1", "NNNNCM", True),
            ("internal", "enabled", "enabled", "external", "18.7.0", "NNNCCM", True),
            ("private", "enabled", "enabled", None, "18.6.1-ee", "NNNNCM", False),
            ("private", "private", "private", None, "18.10.0-pre", "NNNCCM", False),
        ],
    )
    def test_access_levels(self, visibility, code, issues, state, version, expected, is_public):
        self.fake.version = version
        self.extra.update(
            visibility=visibility, repository_access_level=code, issues_access_level=issues
        )
        if state:
            getattr(self.fake, state).update(self.extra["levels"])
        with self.gitlab.open_project() as project:
            assert (fetch_access_initials(project, self.users), project.is_public) == (
                expected,
                is_public,
            )

    @pytest.mark.parametrize(
        ("visibility", "state", "version", "expected"),
        [
            ("private", None, "17.7.0", False),
            ("private", None, "18.6.1-ee", False),
            ("private", None, "18.7.0", True),
            ("private", "blocked", "18.6.1", True),
            ("internal", None, "18.6.1", True),
            ("internal", "external", "18.6.1", False),
            ("public", "external", "18.6.1", True),
        ],
    )
    def test_planners_without_code_access_are_detected(self, visibility, state, version, expected):
        self.fake.version, self.extra["visibility"] = version, visibility
        self.extra["levels"] |= {f"guest-{index}": 10 for index in range(100)}  # The first page.
        if state:
            getattr(self.fake, state).add("level-15")
        with self.gitlab.open_project() as project:
            assert project.internal_readers_have_code_access() == expected
        diagnostics = [
            item.message for item in self.gitlab.create_forge().run_diagnostics([self.gitlab.ref])
        ]
        assert any("Planner level-15" in text for text in diagnostics) != expected

    def test_unconfirmed_access_is_denied(self):
        self.extra["visibility"] = "internal"
        ann, responses = make_user(self.fake, "ann"), self.fake.before["list_users"]
        with self.gitlab.open_project() as project:
            assert project.fetch_access(ann) is Access.READER
            assert project.fetch_access(User(1, "ann", False)) is Access.NONE
            responses += [
                lambda: [self.fake.serialize_account("ann")]
            ] * 2  # The filter is ignored.
            assert project.fetch_access(ann) is Access.NONE
            responses += [lambda: None, make_error_responder(403, "403 Forbidden")]
            assert project.fetch_access(ann) is Access.NONE
            responses.append(make_error_responder(429))
            with pytest.raises(TemporaryForgeError):
                project.fetch_access(ann)

    def test_building_a_url_sends_no_request(self):
        url = self.gitlab.create_forge().create_url_builder("a/b/c").build_issue_url(7)
        assert (url, self.fake.calls) == (
            f"{self.fake.web_url}/a/b/c/-/issues/7?from=Localizer",
            [],
        )
