"""GitLab requests, pagination and error classification."""

from datetime import UTC, datetime

import pytest
from flask import Response, redirect

from bot.forges.errors import ForgeError, GoneError, NoAccessError, TemporaryForgeError
from bot.forges.gitlab.forge import GitLab
from bot.forges.interface import RepositoryRef
from tests.support.fake_forge import make_error_responder
from tests.support.fake_gitlab import FakeGitLab
from tests.support.gitlab_case import serve_gitlab
from tests.support.repos import git


@pytest.fixture
def gitlab(repo):
    with serve_gitlab(repo) as gitlab:
        yield gitlab


def test_git_and_config_file_under_a_sub_path(gitlab, repo, tmp_path):
    with gitlab.open_project() as project:
        assert project.fetch_config_file("localizer.yml") is None
        commit = repo.commit({".gitlab/localizer.yml": "mode: shadow\n"})
        repo.commit({".gitlab/localizer.yml": "mode: auto\n"})
        repo.git("tag", "main")
        repo.git("reset", "--hard", commit)
        assert project.fetch_config_file("localizer.yml") == (
            ".gitlab/localizer.yml",
            b"mode: shadow\n",
        )
        remote, url = project.get_remote(), project.build_file_url(commit, "a b/(c)#.py", (3, 9))
    assert url == f"{gitlab.fake.web_url}/acme/web/shop/-/blob/{commit}/a%20b/%28c%29%23.py#L3-9"
    header = f"http.extraHeader=Authorization: {remote.authorization}"
    assert git(tmp_path, "-c", header, "ls-remote", remote.url, "HEAD").startswith(commit)


def test_an_answer_needs_six_requests(gitlab):
    gitlab.open_issue()
    forge = gitlab.create_forge()
    for _ in range(2):
        gitlab.fake.calls.clear()
        with forge.open_project(gitlab.ref) as project:
            project.fetch_issue(1)
            project.list_comments(1)
            project.create_comment(1, "Here", internal=True)
    assert len(gitlab.fake.calls) == 6


@pytest.mark.parametrize(
    ("responder", "expected_wait"),
    [
        (make_error_responder(502), 0),
        (make_error_responder(429, Retry_After="7"), 7),
        (make_error_responder(429), 60),
        (make_error_responder(401), 0),
    ],
)
def test_a_failed_write_is_not_retried(gitlab, responder, expected_wait):
    issue = gitlab.open_issue()
    gitlab.fake.after["create_comment"].append(responder)
    with gitlab.open_project() as project, pytest.raises(TemporaryForgeError) as raised:
        project.create_comment(1, "Here", internal=False)
    assert (raised.value.wait_seconds, len(issue.comments)) == (expected_wait, 1)


def test_links_and_redirects_to_another_server_are_not_followed(gitlab):
    for _ in range(230):
        gitlab.open_issue()
    with FakeGitLab().serve() as other, gitlab.open_project() as project:
        gitlab.fake.link_url = other.url
        for _ in range(101):
            gitlab.fake.post_comment(gitlab.repository.issues[1], "More")
        assert len(project.list_comments(1)) == 101
        assert project.select_citable_issues(range(100, 400)) == set(range(100, 231))
        gitlab.fake.before["get_issue"].append(
            lambda: redirect(f"{other.web_url}/api/v4/user", 307)
        )
        with pytest.raises(ForgeError, match="307"):
            project.fetch_issue(1)
        assert not other.calls


def test_pagination_handles_more_than_a_page_of_equal_timestamps(repo):
    with serve_gitlab(repo, public=False) as gitlab, gitlab.open_project() as project:
        gitlab.fake.time = datetime(2026, 1, 1, tzinfo=UTC)
        numbers = [gitlab.open_issue().number for _ in range(205)]
        assert [item.number for item in project.list_updated_issues(gitlab.fake.time)] == numbers[
            ::-1
        ]


def test_moved_and_confidential_issues_are_not_citable(gitlab, repo):
    moved, _, _ = gitlab.open_issue(), gitlab.open_issue(confidential=True), gitlab.open_issue()
    gitlab.fake.transfer_issue(moved, gitlab.fake.add_repository("acme/other", repo))
    with gitlab.open_project() as project:
        assert project.select_citable_issues([1, 2, 3, 4]) == {3}
        assert project.select_citable_issues([]) == set()
        with pytest.raises(GoneError):
            project.fetch_issue(1)


def test_only_projects_with_the_bot_as_a_member_are_installed(gitlab, repo):
    fake, host = gitlab.fake, gitlab.create_forge().host
    others = [
        fake.add_repository("a/invited", repo, extra={"invited": True}),
        fake.add_repository("a/public", repo, installed=False),
        fake.add_repository("a/private", repo, installed=False, public=False),
        fake.add_repository("a/deleted", repo, deleted=True),
    ]
    known = [gitlab.ref, *(RepositoryRef(host, item.id, item.name) for item in others)]
    known.append(RepositoryRef("github.com", gitlab.repository.id, "a/elsewhere"))
    fake.rename_repository(gitlab.repository, "acme/store")
    names = [
        item.repository.name for item in gitlab.create_forge().list_installed_repositories(known)
    ]
    assert names == ["acme/store", "a/invited"]
    with pytest.raises(NoAccessError), gitlab.create_forge().open_project(known[2]):
        pass


@pytest.mark.parametrize(
    "responder",
    [
        make_error_responder(401, "401 Unauthorized"),
        make_error_responder(403, "403 Forbidden"),
        make_error_responder(503, "No route for glpat-of-the-bot"),
        make_error_responder(404, "no Route matched"),
        lambda: ({"error": "404 Not Found"}, 404),
        lambda: Response("<h1>Not here</h1>", 404),
        lambda: Response("<h1>Sign in</h1>"),
        lambda: {"id": "glpat-of-the-bot"},
    ],
)
def test_a_failure_is_never_classified_as_a_deletion(gitlab, responder):
    gitlab.fake.before["get_repository"] += [responder] * 3
    with pytest.raises(ForgeError) as raised:
        gitlab.create_forge().list_installed_repositories([gitlab.ref])
    assert not isinstance(raised.value, NoAccessError | GoneError)
    assert gitlab.fake.token not in str(raised.value)


def test_a_missing_ca_file_is_a_forge_error(gitlab, monkeypatch, tmp_path):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "none.pem"))
    settings = gitlab.fake.get_settings()
    forge = GitLab(type(settings)(settings.web_url.replace("http", "https"), settings.token))
    with pytest.raises(TemporaryForgeError, match="Cannot reach"):
        forge.list_installed_repositories([gitlab.ref])
