"""Implements the protocols of `interface.py` for a GitLab server, with one access token."""

import re
from base64 import b64encode
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import batched
from typing import Any
from urllib.parse import quote

from gitlab.const import AccessLevel

from bot.core.settings import GitLabSettings
from bot.forges.errors import ForgeError, GoneError, NoAccessError, suppress_permanent_errors
from bot.forges.gitlab import permissions
from bot.forges.gitlab.client import MAX_PAGE_SIZE, MIN_VERSION, GitLabClient, ServerCache
from bot.forges.gitlab.history import (
    IssueCursor,
    fetch_closed_issue_page,
    fetch_issue_page,
    list_system_notes,
)
from bot.forges.gitlab.schemas import (
    AccountSchema,
    AwardEmojiSchema,
    IssueSchema,
    NoteSchema,
    convert_account,
)
from bot.forges.gitlab.setup import check_server
from bot.forges.interface import (
    MARKER_PREFIX,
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

_NOTES_PER_QUERY = 50  # GitLab limits a query's complexity to 250, and each note costs 3.
# GitLab parses a URL as a cross-reference only if its query is entirely lowercase.
_NO_REFERENCE_QUERY = "?from=Localizer"
_THUMBS_EMOJI = re.compile(r"thumbs(up|down)(?:_tone\d)?")
# It also matches after leading whitespace, because GitLab may strip a note before parsing it.
_BEFORE_LEADING_SLASH = re.compile(r"(^|\A[\s\0]+)(?=/)", re.MULTILINE)


class GitLab:
    def __init__(self, settings: GitLabSettings) -> None:
        self.host = settings.host
        self.oauth_provider = _create_oauth_provider(settings) if settings.client_id else None
        self._settings = settings
        self._cache = ServerCache()

    def create_url_builder(self, name: str) -> GitLabUrlBuilder:
        return GitLabUrlBuilder(self._settings.web_url, name)

    @contextmanager
    def open_project(self, repository: RepositoryRef) -> Iterator[GitLabProject]:
        with GitLabClient(self._settings, self._cache) as client:
            yield GitLabProject(client, repository.id)

    def find_unreported_deletions(
        self, repository: RepositoryRef, issue_numbers: Mapping[int, int]
    ) -> set[int]:
        deleted_ids = set()
        with GitLabClient(self._settings, self._cache) as client:
            notes = _query_note_editors(client, issue_numbers)
            # GraphQL also returns null on errors, so REST confirms each deletion.
            for note_id in (key for key in notes if notes[key] is None):
                issue_path = f"/projects/{repository.id}/issues/{issue_numbers[note_id]}"
                try:
                    client.fetch_item(NoteSchema, f"{issue_path}/notes/{note_id}")
                except GoneError:
                    deleted_ids.add(note_id)
        return deleted_ids

    def list_installed_repositories(
        self, known: Sequence[RepositoryRef]
    ) -> list[InstalledRepository]:
        installed = []
        with GitLabClient(self._settings, self._cache) as client:
            for project_id in [ref.id for ref in known if ref.host == self.host]:
                with suppress(NoAccessError):
                    project, _ = permissions.fetch_project(client, project_id)
                    ref = RepositoryRef(self.host, project.id, project.path_with_namespace)
                    installed.append(InstalledRepository(ref, datetime.now(UTC)))
        return installed

    def run_diagnostics(self, known: Sequence[RepositoryRef]) -> Iterator[Diagnostic]:
        with GitLabClient(self._settings) as client:  # No cache: every check sends its request.
            yield from check_server(client, [ref for ref in known if ref.host == self.host])


class GitLabUrlBuilder:
    def __init__(self, web_url: str, name: str) -> None:
        self._web_url, self.name = web_url, name

    def build_commit_url(self, commit: str) -> str:
        return self._build_url(f"/-/commit/{commit}{_NO_REFERENCE_QUERY}")

    def build_file_url(self, commit: str, path: str, lines: tuple[int, int] | None = None) -> str:
        anchor = f"#L{lines[0]}-{lines[1]}" if lines else ""
        return self._build_url(f"/-/blob/{commit}/{quote(path, errors='surrogateescape')}{anchor}")

    def build_issue_url(self, number: int) -> str:
        return self._build_url(f"/-/issues/{number}{_NO_REFERENCE_QUERY}")

    def _build_url(self, suffix: str) -> str:
        return f"{self._web_url}/{quote(self.name)}{suffix}"


class GitLabProject(GitLabUrlBuilder):
    def __init__(self, client: GitLabClient, project_id: int) -> None:
        self._client = client
        self._load_project(project_id)
        super().__init__(client.settings.web_url, self.name)
        self._bot = client.get_bot_account()
        self.bot_login = self._bot.username

    def _load_project(self, project_id: int) -> None:
        self._project, self._bot_level = permissions.fetch_project(self._client, project_id)
        self.name = self._project.path_with_namespace
        self.is_archived = self._project.archived
        self.is_public = self._project.has_public_issues
        self.is_code_restricted = not self._project.has_public_code
        self.size = self._project.size

    def get_remote(self) -> Remote:
        credentials = b64encode(f"oauth2:{self._client.settings.token}".encode()).decode()
        return Remote(self._build_url(".git"), f"Basic {credentials}")

    def fetch_config_file(self, name: str) -> tuple[str, bytes] | None:
        if branch := self._project.default_branch:
            file_path = f".gitlab/{name}"
            path = f"{self._project.api_path}/repository/files/{quote(file_path, safe='')}/raw"
            with suppress(GoneError):
                # An unqualified name resolves to a tag first, and more users can push tags.
                response = self._client.send_request("get", path, ref=f"refs/heads/{branch}")
                return file_path, response.content
        return None

    def fetch_role(self, user: User) -> ForgeRole:
        level = user.id and permissions.fetch_access_level(self._client, self._project, user.id)
        if level >= AccessLevel.DEVELOPER:
            return ForgeRole.MAINTAINER
        return ForgeRole.MEMBER if level >= AccessLevel.GUEST else ForgeRole.NON_MEMBER

    def fetch_access(self, user: User) -> Access:
        return permissions.fetch_user_access(self._client, self._project, user)

    def internal_readers_have_code_access(self) -> bool:
        return self._planner_without_code_access is None

    @cached_property
    def _planner_without_code_access(self) -> User | None:
        return permissions.find_planner_without_code_access(self._client, self._project)

    def fetch_issue(self, number: int) -> ForgeIssue:
        self._load_project(self._project.id)  # Its visibility can change during a job.
        path = f"{self._project.api_path}/issues/{number}"
        return self._convert_issue(self._client.fetch_item(IssueSchema, path))

    def list_updated_issues(self, since: datetime) -> Iterator[ForgeIssue]:
        cursor, has_next_page = IssueCursor(), True
        while has_next_page:
            issues, has_next_page = fetch_issue_page(
                self._client, self._project, cursor, since, MAX_PAGE_SIZE
            )
            for issue in issues:
                cursor = cursor.advance_past(issue)
                with suppress(GoneError):
                    yield self._convert_issue(issue)

    def fetch_closed_issues(self, since: datetime | None, cursor: str | None) -> ClosedIssuePage:
        return fetch_closed_issue_page(self._client, self._project, since, cursor)

    def select_citable_issues(self, numbers: Collection[int]) -> set[int]:
        path = f"{self._project.api_path}/issues"
        return {
            issue.iid
            for batch in batched(sorted(numbers), MAX_PAGE_SIZE, strict=False)
            for issue in self._client.list_items(IssueSchema, path, **{"iids[]": list(batch)})
            if not (issue.confidential or issue.moved_to_id)
        }

    def list_comments(self, number: int) -> list[Comment]:
        path = self._build_notes_path(number)
        notes = self._client.list_items(
            NoteSchema, path, sort="asc", activity_filter="only_comments"
        )
        return [self._convert_note(note) for note in notes if not note.system]

    def fetch_comment(self, number: int, comment_id: int) -> Comment:
        path = self._build_notes_path(number, comment_id)
        return self._convert_note(self._client.fetch_item(NoteSchema, path))

    def select_unedited_comments(self, comments: Sequence[Comment]) -> list[Comment]:
        """A reaction also changes `updated_at`. Only GraphQL distinguishes it from an edit."""
        unconfirmed_ids = {item.id for item in comments if item.updated_at != item.created_at}
        with suppress_permanent_errors("check notes for edits"):
            # `lastEditedAt` is unusable: for an unedited note, it falls back to `updated_at`.
            notes = _query_note_editors(self._client, unconfirmed_ids)
            unconfirmed_ids -= {key for key in notes if notes[key] == {"lastEditedBy": None}}
        return [comment for comment in comments if comment.id not in unconfirmed_ids]

    def list_reactions(self, number: int, comment_id: int) -> list[Reaction]:
        path = self._build_notes_path(number, comment_id, "award_emoji")
        return [
            Reaction(
                id=award.id,
                user=convert_account(award.user, self._bot.id),
                is_positive=match[1] == "up",
                created_at=award.created_at,
            )
            for award in self._client.list_items(AwardEmojiSchema, path)
            if (match := _THUMBS_EMOJI.fullmatch(award.name))
        ]

    def create_comment(self, number: int, text: str, *, internal: bool) -> Comment:
        # In these two cases GitLab would not reject the note, but publish and email it.
        if internal and self._bot_level < AccessLevel.REPORTER:
            raise ForgeError("An internal note requires the Reporter role, which the bot lacks")
        if internal and not self._client.is_version_at_least(MIN_VERSION):
            raise ForgeError(f"An internal note requires GitLab {MIN_VERSION[0]} or later")
        path, body = self._build_notes_path(number), escape_quick_actions(text)
        note = self._client.write_item(NoteSchema, "post", path, body=body, internal=internal)
        if internal and not note.internal:
            self.delete_comment(number, note.id)
            raise ForgeError("GitLab made an internal note public, so the bot deleted it")
        return self._convert_note(note)

    def edit_comment(self, number: int, comment_id: int, text: str) -> Comment:
        path, body = self._build_notes_path(number, comment_id), escape_quick_actions(text)
        return self._convert_note(self._client.write_item(NoteSchema, "put", path, body=body))

    def delete_comment(self, number: int, comment_id: int) -> None:
        with suppress(GoneError):
            self._client.send_request("delete", self._build_notes_path(number, comment_id))

    def acknowledge_comment(self, number: int, comment_id: int) -> None:
        path = self._build_notes_path(number, comment_id, "award_emoji")
        try:
            self._client.send_request("post", path, {"name": "eyes"})
        except GoneError as error:  # GitLab also returns 404 for a duplicate or forbidden award.
            if not any(
                award.name == "eyes" and award.user and award.user.id == self._bot.id
                for award in self._client.list_items(AwardEmojiSchema, path)
            ):
                raise ForgeError(str(error)) from None

    def _convert_issue(self, issue: IssueSchema) -> ForgeIssue:
        if issue.moved_to_id:
            raise GoneError(f"{self.name}#{issue.iid} was moved")
        system_notes = list_system_notes(self._client, self._project, issue.iid)
        has_code_access = permissions.readers_have_code_access(self._project, issue, system_notes)
        return ForgeIssue(
            id=issue.id,
            number=issue.iid,
            title=issue.title,
            body=issue.description or "",
            author=convert_account(issue.author, self._bot.id),
            labels=issue.labels,
            type="" if issue.issue_type == "issue" else issue.issue_type or "",
            created_at=issue.created_at,
            is_open=issue.state != "closed",
            is_locked=bool(issue.discussion_locked),
            is_confidential=issue.confidential,
            is_public=self.is_public and not issue.confidential,
            readers_have_code_access=has_code_access,
        )

    def _build_notes_path(self, number: int, *segments: int | str) -> str:
        return "/".join([f"{self._project.api_path}/issues/{number}/notes", *map(str, segments)])

    def _convert_note(self, note: NoteSchema) -> Comment:
        author = convert_account(note.author, self._bot.id)
        return Comment(
            id=note.id,
            author=author,
            body=note.body,
            created_at=note.created_at,
            updated_at=note.updated_at,
            is_own=author.id == self._bot.id or self._is_by_previous_token(note),
            is_internal=bool(note.internal),
        )

    def _is_by_previous_token(self, note: NoteSchema) -> bool:
        """Any user can copy the marker and the name, but only a maintainer can add a bot member."""
        author, prefix = note.author, self._bot.token_user_prefix
        if not (author and prefix and author.token_user_prefix == prefix):
            return False
        with suppress(GoneError):
            return (
                note.body.startswith(MARKER_PREFIX)
                and self._client.fetch_item(AccountSchema, f"/users/{author.id}").bot
                and permissions.fetch_access_level(self._client, self._project, author.id)
                >= AccessLevel.REPORTER
            )
        return False


def _query_note_editors(client: GitLabClient, note_ids: Iterable[int]) -> dict[int, Any]:
    """Return each note's `lastEditedBy` field, or None if GraphQL does not find the note."""
    notes: dict[int, Any] = {}
    for batch in batched(sorted(note_ids), _NOTES_PER_QUERY, strict=False):
        fields = " ".join(
            f'n{note_id}: note(id: "gid://gitlab/Note/{note_id}") {{ lastEditedBy {{ id }} }}'
            for note_id in batch
        )
        data = client.run_graphql(f"{{ {fields} }}")
        notes |= {note_id: data.get(f"n{note_id}") for note_id in batch}
    return notes


def escape_quick_actions(text: str) -> str:
    """Escape each slash that starts a line, so that no quick action runs with the bot's role.

    GitLab deletes carriage returns first. Markdown renders an escaped slash as a slash.
    """
    return _BEFORE_LEADING_SLASH.sub(r"\1\\", text.replace("\r", ""))


def _create_oauth_provider(settings: GitLabSettings) -> OAuthProvider:
    return OAuthProvider(
        name="gitlab",
        label="GitLab",
        client_id=settings.client_id,
        client_secret=settings.client_secret,
        authorize_url=f"{settings.web_url}/oauth/authorize",
        token_url=f"{settings.web_url}/oauth/token",
        user_url=f"{settings.web_url}/api/v4/user",
        scope="read_user",
        login_field="username",
    )
