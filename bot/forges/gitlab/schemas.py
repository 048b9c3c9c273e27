"""The fields that the bot reads from GitLab's responses. Those with defaults may be absent."""

import re
from datetime import date
from typing import Any

from pydantic import AliasPath, AwareDatetime, BaseModel, Field

from bot.forges.interface import DELETED_USER, User

_TOKEN_USERNAME = re.compile(r"((?:project|group)_\d+_bot)(?:\d*|_\w+)")
_BOT_USERNAME = re.compile(r"service_account_.+|.+[-_.]bot\d*|gitlabduo\d*", re.IGNORECASE)
_SERVICE_DESK_USERNAME = re.compile(r"support-bot(?:\d*|_.+)")
_GHOST_USERNAME = re.compile(r"ghost\d*")


class AccountSchema(BaseModel):
    id: int
    username: str
    name: str = ""
    state: str = ""
    bot: bool = False  # Only in `/user` and `/users/ID`, not in an `author`.

    @property
    def is_service_desk(self) -> bool:
        """Whether this is the account that posts on behalf of users who send email."""
        return bool(_SERVICE_DESK_USERNAME.fullmatch(self.username))

    @property
    def token_user_prefix(self) -> str | None:
        """The username prefix that all access tokens of one project or group share."""
        match = _TOKEN_USERNAME.fullmatch(self.username)
        return match[1] if match else None


def convert_account(account: AccountSchema | None, bot_id: int) -> User:
    """Detect bots by `bot_id` and by username, because an author has no `bot` field."""
    if not account or (
        _GHOST_USERNAME.fullmatch(account.username) and account.name.startswith("Ghost")
    ):
        return DELETED_USER
    has_bot_name = bool(account.token_user_prefix or _BOT_USERNAME.fullmatch(account.username))
    is_bot = (account.id == bot_id or has_bot_name) and not account.is_service_desk
    return User(account.id, account.username, is_bot)


class MembershipSchema(BaseModel):
    access_level: int
    state: str = "active"
    membership_state: str = "active"

    @property
    def effective_level(self) -> int:
        return self.access_level if self.state == self.membership_state == "active" else 0


class MemberSchema(MembershipSchema):
    id: int
    username: str


class ProjectSchema(BaseModel):
    id: int
    path_with_namespace: str
    default_branch: str | None = None
    archived: bool = False
    visibility: str = ""
    issues_access_level: str = ""
    repository_access_level: str = ""
    size: int | None = Field(None, validation_alias=AliasPath("statistics", "repository_size"))
    permissions: dict[str, MembershipSchema | None] = {}

    @property
    def api_path(self) -> str:
        return f"/projects/{self.id}"

    @property
    def has_public_code(self) -> bool:
        return self.visibility == "public" and self.repository_access_level == "enabled"

    @property
    def has_public_issues(self) -> bool:
        return not {self.visibility, self.issues_access_level} & {"private", "disabled"}


class IssueSchema(BaseModel):
    id: int
    iid: int
    title: str
    description: str | None = None
    author: AccountSchema | None = None
    labels: tuple[str, ...] = ()
    issue_type: str | None = None
    state: str
    created_at: AwareDatetime
    updated_at: AwareDatetime
    closed_at: AwareDatetime | None = None
    discussion_locked: bool | None = None
    confidential: bool
    service_desk_reply_to: str | None = None
    moved_to_id: int | None = None
    duplicate_of: str | None = Field(
        None, validation_alias=AliasPath("_links", "closed_as_duplicate_of")
    )


class NoteSchema(BaseModel):
    id: int
    body: str
    author: AccountSchema | None = None
    created_at: AwareDatetime
    updated_at: AwareDatetime
    system: bool = False
    internal: bool | None = None


class AwardEmojiSchema(BaseModel):
    id: int
    name: str
    user: AccountSchema | None = None
    created_at: AwareDatetime


class StateEventSchema(BaseModel):
    id: int
    state: str
    created_at: AwareDatetime
    source_commit: str | None = None
    source_merge_request_id: int | None = None


class MergeRequestSchema(BaseModel):
    id: int
    iid: int
    state: str
    sha: str | None = None
    merge_commit_sha: str | None = None
    squash_commit_sha: str | None = None
    merged_at: AwareDatetime | None = None
    base_sha: str | None = Field(None, validation_alias=AliasPath("diff_refs", "base_sha"))


class CommitSchema(BaseModel):
    id: str
    message: str = ""
    parent_ids: list[str] = []


class DiffSchema(BaseModel):
    old_path: str
    new_file: bool


class ComparisonSchema(BaseModel):
    diffs: list[DiffSchema]


class HookSchema(BaseModel, extra="allow"):
    id: int
    url: str
    alert_status: str = "executable"
    signing_token_present: bool = False


class GraphQLResponseSchema(BaseModel):
    data: dict[str, Any] | None = None
    errors: list[Any] = []


class TokenSchema(BaseModel):
    scopes: list[str]
    expires_at: date | None = None


class VersionSchema(BaseModel):
    version: str = Field(pattern=r"^\d+\.\d+(\.|-|$)")

    @property
    def major_minor(self) -> tuple[int, ...]:
        return tuple(map(int, self.version.partition("-")[0].split(".")[:2]))
