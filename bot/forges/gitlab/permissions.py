"""Determines what the bot and other users can read in a GitLab project."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from gitlab.const import AccessLevel

from bot.forges.errors import GoneError, NoAccessError, RequestRejectedError
from bot.forges.gitlab.client import GitLabClient
from bot.forges.gitlab.schemas import (
    AccountSchema,
    IssueSchema,
    MemberSchema,
    MembershipSchema,
    NoteSchema,
    ProjectSchema,
)
from bot.forges.interface import Access, User

_PLANNER_ROLE_VERSION = (17, 7)
_PLANNER_CODE_ACCESS_VERSION = (18, 7)
# The REST API shows an external participant only in a system note. The note's text is localized,
# and the address may be masked with asterisks.
_EMAIL_ADDRESS = re.compile(r"\S@[^\s@.]+\.\S")


def fetch_project(client: GitLabClient, path_or_id: str | int) -> tuple[ProjectSchema, int]:
    """Return (project, bot's access level). A non-member gets `NoAccessError`, even if public."""
    path = f"/projects/{quote(str(path_or_id), safe='')}"
    project = client.fetch_item(ProjectSchema, path, statistics="true")
    level = max((grant.access_level for grant in project.permissions.values() if grant), default=0)
    if level < AccessLevel.REPORTER:  # `permissions` can omit a role from an invited group.
        level = max(level, fetch_access_level(client, project, client.get_bot_account().id))
    if level < AccessLevel.GUEST:
        raise NoAccessError(f"The bot is not a member of {project.path_with_namespace}")
    return project, level


def fetch_access_level(client: GitLabClient, project: ProjectSchema, user_id: int) -> int:
    path = f"{project.api_path}/members/all/{user_id}"
    try:
        return client.fetch_item(MembershipSchema, path).effective_level
    except GoneError:
        return AccessLevel.NO_ACCESS


def fetch_user_access(client: GitLabClient, project: ProjectSchema, user: User) -> Access:
    feature_levels = {project.repository_access_level, project.issues_access_level}
    if not (user.id and feature_levels <= {"enabled", "private"}):
        return Access.NONE
    level = fetch_access_level(client, project, user.id)
    if level >= AccessLevel.REPORTER or (
        level >= AccessLevel.PLANNER and client.is_version_at_least(_PLANNER_CODE_ACCESS_VERSION)
    ):
        return Access.MAINTAINER if level >= AccessLevel.DEVELOPER else Access.CONFIDENTIAL_READER
    # A lower role grants members-only features only in a project that is visible without a role.
    lacks_membership = "private" in feature_levels and level < AccessLevel.GUEST
    if lacks_membership or not _is_visible_without_role(client, project, user):
        return Access.NONE
    return Access.CONFIDENTIAL_READER if level >= AccessLevel.PLANNER else Access.READER


def find_planner_without_code_access(client: GitLabClient, project: ProjectSchema) -> User | None:
    """Return a member who can read internal notes but not the code, if there is one.

    From 17.7 to 18.6, a Planner can read the code only of a project that is visible without a role.
    """
    if (
        project.visibility == "public"
        or client.is_version_at_least(_PLANNER_CODE_ACCESS_VERSION)
        or not client.is_version_at_least(_PLANNER_ROLE_VERSION)
    ):
        return None
    for member in client.list_items(MemberSchema, f"{project.api_path}/members/all"):
        user = User(member.id, member.username, is_bot=False)
        is_planner = member.effective_level == AccessLevel.PLANNER
        if is_planner and not _is_visible_without_role(client, project, user):
            return user
    return None


def readers_have_code_access(
    project: ProjectSchema, issue: IssueSchema, system_notes: Iterable[NoteSchema]
) -> bool:
    """Return whether all readers of `issue` can read the code. `system_notes` is read lazily.

    Guests of a private project and external Guests of an internal one cannot read its code, and
    one can be added later. An email recipient may be outside the network of a "public" project.
    """
    return (
        project.has_public_code
        and not issue.service_desk_reply_to
        and not (issue.author and issue.author.is_service_desk)
        and not any(_EMAIL_ADDRESS.search(note.body) for note in system_notes)
    )


def _is_visible_without_role(client: GitLabClient, project: ProjectSchema, user: User) -> bool:
    try:
        if project.visibility == "internal":
            # With a negated check, access is denied if the server ignores the `external` filter.
            return _is_active(client, user) and not _is_active(client, user, external="true")
        return project.visibility == "public" and _is_active(client, user)
    except RequestRejectedError:
        return False


def _is_active(client: GitLabClient, user: User, **filters: str) -> bool:
    """Search `/users`: `/users/ID` has a low rate limit, and shows `external` only to admins."""
    accounts, _ = client.fetch_page(AccountSchema, "/users", username=user.login, **filters)
    return any(account.id == user.id and account.state == "active" for account in accounts)
