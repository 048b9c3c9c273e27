"""The forge-independent records and protocols that the rest of the bot uses."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from typing import Any, Literal, NamedTuple, Protocol

from bot.forges.errors import ForgeError

MARKER_PREFIX = "<!-- localizer"  # Every comment of the bot starts with it.
MAX_FIX_FILES = 100

# Matched against a label's last scope, without separators: `resolution::Won't fix` is `wontfix`.
_DISMISSAL_LABEL = re.compile(
    r"wont(?:fix|do)|invalid|notabug|notplanned|bydesign|work(?:s|ing)as(?:intended|designed)"
    r"|declined|rejected|outofscope|question"
)

# "unknown": a duplicate, moved, fixed in another repository, or completed with no linked change.
type Resolution = Literal["fixed", "no change", "unknown"]


@dataclass(frozen=True)
class RepositoryRef:
    """Identifies a repository. It is stored in job arguments, so its field names are a format."""

    host: str
    id: int
    name: str  # The last known name. Only `id` is stable across renames.
    installation_id: int = 0  # GitHub only.

    @property
    def key(self) -> str:
        return f"{self.host}/{self.id}"

    def build_issue_ref(self, issue_id: int, number: int) -> IssueRef:
        return IssueRef(self.host, self.installation_id, self.id, self.name, issue_id, number)


@dataclass(frozen=True)
class IssueRef:
    """Identifies an issue. It is stored in job arguments, so it holds no issue text or token."""

    host: str
    installation_id: int
    repository_id: int
    repository_name: str
    issue_id: int
    number: int

    @property
    def repository(self) -> RepositoryRef:
        return RepositoryRef(
            self.host, self.repository_id, self.repository_name, self.installation_id
        )

    def __str__(self) -> str:
        return f"{self.repository_name}#{self.number}"


class ForgeRole(IntEnum):
    NON_MEMBER = 0  # Read access to a public repository is not membership.
    MEMBER = 1
    MAINTAINER = 2  # Can push.


class Access(IntEnum):
    """A signed-in user's permission level. Each level includes the lower ones."""

    NONE = 0
    READER = 1  # Can read both the code and non-confidential issues.
    CONFIDENTIAL_READER = 2  # Can also read confidential issues and internal notes.
    MAINTAINER = 3  # Can push.


@dataclass(frozen=True)
class User:
    id: int
    login: str
    is_bot: bool


DELETED_USER = User(0, "ghost", is_bot=False)


@dataclass(frozen=True)
class ForgeIssue:
    id: int
    number: int
    title: str
    body: str
    author: User
    labels: tuple[str, ...]
    type: str  # For example "Bug", "Feature" or "incident". Empty for an untyped issue.
    created_at: datetime
    is_open: bool
    is_locked: bool
    is_confidential: bool
    is_public: bool  # Non-members can read it.
    readers_have_code_access: bool  # Readers include those who receive its comments by email.


@dataclass(frozen=True)
class Comment:
    id: int
    author: User
    body: str
    created_at: datetime
    updated_at: datetime
    is_own: bool  # The bot is its author.
    is_internal: bool


@dataclass(frozen=True)
class Reaction:
    id: int
    user: User
    is_positive: bool
    created_at: datetime


@dataclass(frozen=True)
class ForgeFix:
    """A change that was merged into the issue's repository."""

    commit: str
    base: str  # The revision before the whole change: a commit id, optionally with `~N`.
    files: tuple[str, ...]  # Paths at `base`, so added files are excluded.
    merged_at: datetime


@dataclass(frozen=True)
class ForgeClosedIssue:
    number: int
    title: str
    body: str
    created_at: datetime
    closed_at: datetime  # The latest closing.
    resolution: Resolution
    fix: ForgeFix | None
    is_edited_after_resolution: bool  # If so, its text may leak the location of the fix.


class ClosedIssuePage(NamedTuple):
    issues: Sequence[ForgeClosedIssue]
    next_cursor: str | None  # Remains valid if it is stored and used later by another process.


@dataclass(frozen=True)
class Remote:
    url: str
    authorization: str = field(repr=False)


class InstalledRepository(NamedTuple):
    repository: RepositoryRef
    installed_at: datetime
    is_suspended: bool = False


class Diagnostic(NamedTuple):
    """One line of `localizer-bot doctor`. A warning or an error says how to fix the problem."""

    level: Literal["ok", "warning", "error"]
    message: str


@dataclass(frozen=True)
class OAuthProvider:
    """A forge's OAuth authorization-code flow. It is used only to authenticate users."""

    name: str
    label: str
    client_id: str
    client_secret: str = field(repr=False)
    authorize_url: str
    token_url: str
    user_url: str
    scope: str
    login_field: str  # The field of `user_url`'s response that holds the login.

    def parse_user(self, response: Any) -> User:
        """Return the user in the JSON `response` of `user_url`."""
        try:
            is_bot = response.get("type") == "Bot" or response.get("bot") is True
            return User(validate_id(response["id"]), str(response[self.login_field]), is_bot)
        except AttributeError, KeyError, ValueError:
            raise ForgeError(f"{self.label} did not identify the signed-in user") from None


class UrlBuilder(Protocol):
    def build_commit_url(self, commit: str) -> str: ...

    def build_file_url(self, commit: str, path: str, lines: tuple[int, int] | None = None) -> str:
        """Return the URL of `path` at `commit`. `lines` is an inclusive range to highlight."""

    def build_issue_url(self, number: int) -> str:
        """Return a URL that creates no cross-reference or notification when it is posted."""


class ForgeProject(UrlBuilder, Protocol):
    """One repository, for one job in one thread. It never sleeps on a limit or retries a write."""

    name: str  # It is updated, as are URLs, if a rename is detected during the job.
    is_archived: bool
    is_public: bool  # Non-members can read its non-confidential issues. The code may be private.
    is_code_restricted: bool  # Its settings allow a user to read the issues but not the code.
    size: int | None  # In bytes, if the forge reports it.

    @property
    def bot_login(self) -> str: ...

    def get_remote(self) -> Remote: ...

    def fetch_config_file(self, name: str) -> tuple[str, bytes] | None:
        """Return (path, content) of `name` in `.github/` or `.gitlab/` on the default branch."""

    def fetch_role(self, user: User) -> ForgeRole: ...

    def fetch_access(self, user: User) -> Access:
        """Return the highest level of `user` that the bot's credentials can confirm."""

    def internal_readers_have_code_access(self) -> bool:
        """Return whether every user who can read internal comments can read the code."""

    def fetch_issue(self, number: int) -> ForgeIssue:
        """Raise `GoneError` if issue `number` was deleted or moved, or is a pull request."""

    def list_updated_issues(self, since: datetime) -> Iterator[ForgeIssue]:
        """Yield the open and closed issues that were updated at or after `since`."""

    def fetch_closed_issues(self, since: datetime | None, cursor: str | None) -> ClosedIssuePage:
        """Return a page of non-confidential closed issues updated after `since`, newest first.

        Raise `TemporaryForgeError` if the remaining rate limit is reserved for answers.
        """

    def select_citable_issues(self, numbers: Collection[int]) -> set[int]:
        """Return the `numbers` that are still non-confidential issues of this repository."""

    def list_comments(self, number: int) -> list[Comment]:
        """Return the comments of issue `number`, oldest first, without system notes."""

    def fetch_comment(self, number: int, comment_id: int) -> Comment:
        """Return one comment of issue `number`. Raise `GoneError` if it was deleted."""

    def select_unedited_comments(self, comments: Sequence[Comment]) -> list[Comment]:
        """Return the `comments` that are confirmed never to have been edited."""

    def list_reactions(self, number: int, comment_id: int) -> list[Reaction]:
        """Return only thumbs-up and thumbs-down reactions: others are not feedback."""

    def create_comment(self, number: int, text: str, *, internal: bool) -> Comment: ...

    def edit_comment(self, number: int, comment_id: int, text: str) -> Comment: ...

    def delete_comment(self, number: int, comment_id: int) -> None:
        """Delete the comment if it still exists."""

    def acknowledge_comment(self, number: int, comment_id: int) -> None:
        """Add the `eyes` reaction. This is idempotent."""


class Forge(Protocol):
    """One server. Thread-safe. Every failure is a `ForgeError` whose message holds no token."""

    host: str
    oauth_provider: OAuthProvider | None

    def create_url_builder(self, name: str) -> UrlBuilder:
        """Return a URL builder for the repository `name`, without sending a request."""

    def open_project(self, repository: RepositoryRef) -> AbstractContextManager[ForgeProject]:
        """Look up `repository` by id. Each method, not the context manager, raises its errors."""

    def find_unreported_deletions(
        self, repository: RepositoryRef, issue_numbers: Mapping[int, int]
    ) -> set[int]:
        """Return the comment ids (keys of `issue_numbers`) that were deleted without a webhook."""

    def list_installed_repositories(
        self, known: Sequence[RepositoryRef]
    ) -> list[InstalledRepository]:
        """Return every accessible repository under its current name. Never return a partial list.

        A forge without installations checks only the `known` repositories.
        """

    def run_diagnostics(self, known: Sequence[RepositoryRef]) -> Iterator[Diagnostic]:
        """Check the server version, the credentials, the permissions and the webhooks."""


def validate_id(value: Any) -> int:
    if type(value) is not int or not 0 < value < 1 << 63:
        raise ValueError("An id must be a positive 64-bit integer")
    return value


def build_callback_url(bot_url: str, forge_name: str) -> str:
    return f"{bot_url}/sign-in/{forge_name}/callback"


def has_dismissal_label(labels: Iterable[str]) -> bool:
    """Return whether one of `labels` marks an issue as needing no code change."""
    names = (re.split(r"[:/]", label.casefold())[-1] for label in labels)
    return any(_DISMISSAL_LABEL.fullmatch(re.sub(r"[^a-z]", "", name)) for name in names)


def check_server_version(
    product: str, version: tuple[int, ...], min_version: tuple[int, ...], consequence: str
) -> Diagnostic:
    """Return a warning that states `consequence` if `version` is below `min_version`."""
    current, minimum = (".".join(map(str, parts)) for parts in (version, min_version))
    if version >= min_version:
        return Diagnostic("ok", f"{product} {current} is supported.")
    message = f"{product} {current} is not supported: {consequence}. Upgrade to {minimum} or later."
    return Diagnostic("warning", message)
