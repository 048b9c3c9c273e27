"""Implements the protocols of `interface.py` for GitHub, as an App or with an Action's token."""

import os
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import batched
from urllib.parse import quote

from bot.core.settings import GitHubSettings
from bot.forges.errors import ForgeError, GoneError, NoAccessError, TemporaryForgeError
from bot.forges.github.app import (
    GitHubApp,
    create_installation_token,
    list_installations,
    matches_repository,
)
from bot.forges.github.client import GitHubClient, Json, NotFoundError, format_timestamp, parse_user
from bot.forges.github.diagnostics import check_app
from bot.forges.github.history import ClosedIssueReader
from bot.forges.github.repository import GitHubRepositoryClient
from bot.forges.interface import (
    Access,
    ClosedIssuePage,
    Comment,
    Diagnostic,
    ForgeIssue,
    ForgeRole,
    InstalledRepository,
    OAuthProvider,
    Reaction,
    Remote,
    RepositoryRef,
    User,
)

_ISSUES_PER_QUERY = 100


class GitHub:
    def __init__(self, settings: GitHubSettings) -> None:
        self.host = settings.host
        self.oauth_provider = _create_oauth_provider(settings) if settings.client_id else None
        self._settings = settings
        self._app = GitHubApp(settings)

    def create_url_builder(self, name: str) -> GitHubUrlBuilder:
        return GitHubUrlBuilder(self._settings, name)

    @contextmanager
    def open_project(self, repository: RepositoryRef) -> Iterator[GitHubProject]:
        project = GitHubProject(self._app, repository)
        with closing(project.client):
            project.refresh_metadata()
            yield project

    def find_unreported_deletions(
        self, repository: RepositoryRef, issue_numbers: Mapping[int, int]
    ) -> set[int]:
        return set()  # The `issue_comment` event reports every deletion.

    def list_installed_repositories(
        self, known: Sequence[RepositoryRef]
    ) -> list[InstalledRepository]:
        if self._settings.token:
            return [InstalledRepository(ref, datetime.fromtimestamp(0, UTC)) for ref in known]
        installed: dict[int, InstalledRepository] = {}

        def add_repository(installation: Json, repository_id: int, name: str) -> None:
            installed[repository_id] = InstalledRepository(
                RepositoryRef(self.host, repository_id, name, installation["id"]),
                installed_at=datetime.fromisoformat(installation["created_at"]),
                is_suspended=bool(installation.get("suspended_at")),
            )

        with self._app.open_client() as client:
            installations = {item["id"]: item for item in list_installations(client)}
            suspended = [item for item in installations.values() if item.get("suspended_at")]
            for installation in installations.values():
                if installation not in suspended:
                    for metadata in self._list_repositories(client, installation["id"]):
                        add_repository(installation, metadata["id"], metadata["full_name"])

        for ref in [ref for ref in known if ref.id not in installed]:
            self._app.discard_token(ref)
            if owner := next((item for item in suspended if matches_repository(item, ref)), None):
                add_repository(owner, ref.id, ref.name)
                continue
            # Pagination can skip a repository, and an omitted one is purged, so fetch it by id.
            with suppress(NoAccessError), self.open_project(ref) as project:
                if not (owner := installations.get(project.auth.installation_id)):
                    raise TemporaryForgeError("The App's installations changed during listing")
                add_repository(owner, ref.id, project.name)
        return list(installed.values())

    def run_diagnostics(self, known: Sequence[RepositoryRef]) -> Iterator[Diagnostic]:
        with self._app.open_client() as client:
            yield from check_app(client)

    def _list_repositories(self, app_client: GitHubClient, installation_id: int) -> list[Json]:
        scope = {"permissions": {"metadata": "read"}}
        try:
            token = create_installation_token(app_client, installation_id, scope)
            with closing(GitHubClient(self._settings.api_url, token.auth)) as client:
                return list(client.list_items("/installation/repositories", "repositories"))
        except NotFoundError:  # The installation was deleted after it was listed.
            return []


class GitHubUrlBuilder:
    def __init__(self, settings: GitHubSettings, name: str) -> None:
        self._settings, self.name = settings, name

    def build_commit_url(self, commit: str) -> str:
        return self._build_url(f"/commit/{commit}")

    def build_file_url(self, commit: str, path: str, lines: tuple[int, int] | None = None) -> str:
        anchor = f"#L{lines[0]}-L{lines[1]}" if lines else ""
        return self._build_url(f"/blob/{commit}/{quote(os.fsencode(path))}{anchor}")

    def build_issue_url(self, number: int) -> str:
        if self._settings.host == "github.com":
            return self._build_url(f"/issues/{number}", "https://redirect.github.com")
        # Other servers have no redirect host. Browsers remove the `.` segment, but with it the URL
        # does not match the pattern of an issue reference.
        return self._build_url(f"/issues/./{number}")

    def _build_url(self, suffix: str, base_url: str = "") -> str:
        return f"{base_url or self._settings.web_url}/{quote(self.name)}{suffix}"


class GitHubProject(GitHubRepositoryClient, GitHubUrlBuilder):
    is_code_restricted = False  # Every role that can read issues can read the code.

    def __init__(self, app: GitHubApp, ref: RepositoryRef) -> None:
        GitHubRepositoryClient.__init__(self, app, ref)
        GitHubUrlBuilder.__init__(self, app.settings, ref.name)
        self._closed_issue_reader = ClosedIssueReader(self)

    @property
    def bot_login(self) -> str:
        return self._app.login

    def get_remote(self) -> Remote:
        credentials = b64encode(f"x-access-token:{self.auth.token}".encode()).decode()
        return Remote(self._build_url(".git", self._settings.git_url), f"Basic {credentials}")

    def fetch_config_file(self, name: str) -> tuple[str, bytes] | None:
        path = f".github/{name}"
        if (file := self.fetch_optional(f"/contents/{path}")) is None:
            return None
        if not isinstance(file, dict) or file.get("encoding") != "base64":
            raise ForgeError(f"{path} is not a regular file of at most 1 MB")
        return path, b64decode(file["content"])

    def fetch_role(self, user: User) -> ForgeRole:
        """Query the collaborators API, because `author_association` is not a permission."""
        path = f"/collaborators/{quote(user.login, safe='')}"
        grant = self.fetch_optional(f"{path}/permission") if user.id else None
        # Compare ids, because another account can take a released login.
        if not grant or (grant["user"] or {}).get("id") != user.id or grant["permission"] == "none":
            return ForgeRole.NON_MEMBER
        if {grant["permission"], grant.get("role_name")} & {"admin", "maintain", "write"}:
            return ForgeRole.MAINTAINER
        if self.is_private or grant.get("role_name") == "triage":
            return ForgeRole.MEMBER
        try:  # Every user has `read` on a public repository, so check for a collaborator.
            is_collaborator = self.fetch_optional(path) is not None
        except TemporaryForgeError:
            raise
        except ForgeError:  # GitHub may deny this request to a token without push access.
            is_collaborator = False
        return ForgeRole.MEMBER if is_collaborator else ForgeRole.NON_MEMBER

    def fetch_access(self, user: User) -> Access:
        if not (user.id and self.has_issues):
            return Access.NONE
        if role := self.fetch_role(user):
            return Access.MAINTAINER if role is ForgeRole.MAINTAINER else Access.CONFIDENTIAL_READER
        return Access.READER if self.is_public else Access.NONE

    def internal_readers_have_code_access(self) -> bool:
        return True

    def fetch_issue(self, number: int) -> ForgeIssue:
        issue = self.send_request("GET", f"/issues/{number}")
        if issue.get("pull_request"):
            raise GoneError(f"{self.name}#{number} is a pull request")
        return self._parse_issue(issue)

    def list_updated_issues(self, since: datetime) -> Iterator[ForgeIssue]:
        # In descending order, an update during pagination repeats an issue and skips no other.
        issues = self.list_items(
            "/issues", state="all", since=format_timestamp(since), sort="updated", direction="desc"
        )
        return (self._parse_issue(issue) for issue in issues if not issue.get("pull_request"))

    def fetch_closed_issues(self, since: datetime | None, cursor: str | None) -> ClosedIssuePage:
        return self._closed_issue_reader.read_page(since, cursor)

    def select_citable_issues(self, numbers: Collection[int]) -> set[int]:
        citable = set()
        for batch in batched(sorted(numbers), _ISSUES_PER_QUERY, strict=False):
            fields = " ".join(f"n{n}: issue(number: {n}) {{ repository {{ id }} }}" for n in batch)
            selection = f"node(id: $id) {{ ... on Repository {{ {fields} }} }}"
            node, _ = self.run_graphql(f"query Citable($id: ID!) {{ {selection} }}")
            expected = {"repository": {"id": self.node_id}}
            citable |= {number for number in batch if node[f"n{number}"] == expected}
        return citable

    def list_comments(self, number: int) -> list[Comment]:
        comments = self.list_items(f"/issues/{number}/comments")
        return [self._parse_comment(comment) for comment in comments]

    def fetch_comment(self, number: int, comment_id: int) -> Comment:
        return self._parse_comment(self.send_request("GET", f"/issues/comments/{comment_id}"))

    def select_unedited_comments(self, comments: Sequence[Comment]) -> list[Comment]:
        return [comment for comment in comments if comment.updated_at == comment.created_at]

    def list_reactions(self, number: int, comment_id: int) -> list[Reaction]:
        return [
            Reaction(
                id=reaction["id"],
                user=parse_user(reaction["user"]),
                is_positive=reaction["content"] == "+1",
                created_at=datetime.fromisoformat(reaction["created_at"]),
            )
            for reaction in self.list_items(f"/issues/comments/{comment_id}/reactions")
            if reaction["content"] in ("+1", "-1")
        ]

    def create_comment(self, number: int, text: str, *, internal: bool) -> Comment:
        if internal:
            raise ForgeError("GitHub has no internal comments")
        comment = self.send_request("POST", f"/issues/{number}/comments", {"body": text})
        return self._parse_comment(comment, is_own=True)

    def edit_comment(self, number: int, comment_id: int, text: str) -> Comment:
        path = f"/issues/comments/{comment_id}"
        return self._parse_comment(self.send_request("PATCH", path, {"body": text}))

    def delete_comment(self, number: int, comment_id: int) -> None:
        with suppress(GoneError):
            self.send_request("DELETE", f"/issues/comments/{comment_id}")

    def acknowledge_comment(self, number: int, comment_id: int) -> None:
        self.send_request("POST", f"/issues/comments/{comment_id}/reactions", {"content": "eyes"})

    def _parse_issue(self, issue: Json) -> ForgeIssue:
        labels = (label if isinstance(label, str) else label["name"] for label in issue["labels"])
        return ForgeIssue(
            id=issue["id"],
            number=issue["number"],
            title=issue["title"],
            body=issue.get("body") or "",
            author=parse_user(issue["user"]),
            labels=tuple(labels),
            type=(issue.get("type") or {}).get("name", ""),
            created_at=datetime.fromisoformat(issue["created_at"]),
            is_open=issue["state"] == "open",
            is_locked=issue["locked"],
            is_confidential=False,
            is_public=self.is_public,
            readers_have_code_access=True,
        )

    def _parse_comment(self, comment: Json, *, is_own: bool = False) -> Comment:
        """`is_own` skips the author check, which can send a request."""
        return Comment(
            id=comment["id"],
            author=parse_user(comment["user"]),
            body=comment.get("body") or "",
            created_at=datetime.fromisoformat(comment["created_at"]),
            updated_at=datetime.fromisoformat(comment["updated_at"]),
            is_own=is_own or self._app.is_author_of(comment),
            is_internal=False,
        )


def _create_oauth_provider(settings: GitHubSettings) -> OAuthProvider:
    return OAuthProvider(
        name="github",
        label="GitHub",
        client_id=settings.client_id,
        client_secret=settings.client_secret,
        authorize_url=f"{settings.web_url}/login/oauth/authorize",
        token_url=f"{settings.web_url}/login/oauth/access_token",
        user_url=f"{settings.api_url}/user",
        scope="",  # An App has permissions instead of scopes.
        login_field="login",
    )
