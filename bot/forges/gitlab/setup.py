"""Registers the bot's webhook on a GitLab project, and checks the setup for `doctor`."""

import re
import secrets
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from gitlab.const import AccessLevel

from bot.core.errors import StartupError
from bot.core.settings import GitLabSettings
from bot.forges.errors import ForgeError, NoAccessError, RequestRejectedError
from bot.forges.gitlab.client import MIN_VERSION, GitLabClient
from bot.forges.gitlab.permissions import fetch_project, find_planner_without_code_access
from bot.forges.gitlab.schemas import HookSchema, TokenSchema
from bot.forges.gitlab.webhook import SIGNING_TOKEN_PREFIX, HookSecret
from bot.forges.interface import Diagnostic, RepositoryRef, check_server_version

_EXPIRY_WARNING_DAYS = 30
_WEBHOOK_PATH = "/webhooks/gitlab"
_HOOK_TRIGGERS = (
    "issues_events",
    "confidential_issues_events",
    "note_events",
    "confidential_note_events",
    "push_events",
)
_ROLE_HINT = "Give the token's user the Reporter role in the project."
_SETTINGS_HINT = "Check LOCALIZER_GITLAB_URL, and that LOCALIZER_GITLAB_TOKEN has the scope `api`."
_ADMIN_TOKEN_HINT = "Set LOCALIZER_GITLAB_ADMIN_TOKEN to a Maintainer's token with the scope `api`."
_SETUP_HINT = "Run `localizer-bot setup gitlab {} --url https://HOST`."
_URL_HINT = (
    "Check --url. For a private address, an administrator must allow webhooks to the local "
    "network, in Admin > Settings > Network > Outbound requests."
)


def resolve_project(settings: GitLabSettings, path_or_id: str) -> RepositoryRef:
    """Raise `StartupError` unless the bot has at least the Reporter role in the project."""
    with GitLabClient(settings) as client:
        try:
            project, level = fetch_project(client, path_or_id.strip("/"))
        except NoAccessError as error:
            raise StartupError(f"{error}. Check the project's path. {_ROLE_HINT}") from None
        except ForgeError as error:
            is_redirect = isinstance(error, RequestRejectedError) and error.status < 400
            hint = "Use the current server URL and project path." if is_redirect else _SETTINGS_HINT
            raise StartupError(f"{error}. {hint}") from None
    if level < AccessLevel.REPORTER:
        raise StartupError(f"The bot's role in {path_or_id} is too low. {_ROLE_HINT}")
    return RepositoryRef(settings.host, project.id, project.path_with_namespace)


def register_hook(
    settings: GitLabSettings, path_or_id: str, public_url: str, *, admin_token: str | None = None
) -> tuple[RepositoryRef, HookSecret]:
    """Create or update the project's hook for the bot at `public_url`, with a new secret."""
    if not re.fullmatch(r"https?://[^\s@?#/][^\s@?#]*", public_url):
        raise StartupError("--url is invalid. Use https://HOST, without a user, query or fragment.")
    if admin_token and not re.fullmatch(r"[!-~]+", admin_token):
        raise StartupError("LOCALIZER_GITLAB_ADMIN_TOKEN has invalid characters. Copy it again.")
    repository = resolve_project(settings, path_or_id)
    with GitLabClient(replace(settings, token=admin_token or settings.token)) as client:
        try:
            secret = _upsert_hook(client, repository.id, public_url.rstrip("/") + _WEBHOOK_PATH)
        except ForgeError as error:
            is_invalid_url = isinstance(error, RequestRejectedError) and error.status in (400, 422)
            hint = _URL_HINT if is_invalid_url else _ADMIN_TOKEN_HINT
            raise StartupError(f"{error}. {hint}") from None
    return repository, secret


def _upsert_hook(client: GitLabClient, project_id: int, url: str) -> HookSecret:
    method, path = "post", f"/projects/{project_id}/hooks"
    hooks = client.list_items(HookSchema, path)
    if existing_hook := next((hook for hook in hooks if hook.url == url), None):
        method, path = "put", f"{path}/{existing_hook.id}"
    # Send both tokens. Signing can depend on a feature flag, so only the response confirms it.
    token = secrets.token_hex(32)
    signing_token = SIGNING_TOKEN_PREFIX + b64encode(secrets.token_bytes(32)).decode()
    fields = {"url": url, "token": token, "signing_token": signing_token}
    triggers = dict.fromkeys(_HOOK_TRIGGERS, True)
    hook = client.write_item(HookSchema, method, path, **fields, **triggers)
    return HookSecret.from_token(signing_token if hook.signing_token_present else token)


def check_server(client: GitLabClient, projects: Sequence[RepositoryRef]) -> Iterator[Diagnostic]:
    try:
        username = client.get_bot_account().username
        yield Diagnostic("ok", f"{client.settings.host} authenticates the bot as {username}.")
        consequence = "the bot posts no internal notes, and learning from closed issues may fail"
        yield check_server_version("GitLab", client.fetch_version(), MIN_VERSION, consequence)
    except ForgeError as error:
        yield Diagnostic("error", f"{error}. {_SETTINGS_HINT}")
        return
    yield from _check_token(client)
    for project in projects:
        try:
            yield from _check_project(client, project.id)
        except ForgeError as error:
            hint = _ROLE_HINT if isinstance(error, NoAccessError) else "Try again later."
            yield Diagnostic("error", f"{project.name}: {error}. {hint}")


def _check_token(client: GitLabClient) -> Iterator[Diagnostic]:
    try:
        token = client.fetch_item(TokenSchema, "/personal_access_tokens/self")
    except ForgeError as error:
        yield Diagnostic("warning", f"{error}. Check the token's scope and expiry in GitLab.")
        return
    if "api" not in token.scopes:
        yield Diagnostic("error", "The GitLab token lacks the scope `api`. Create one that has it.")
    expiry = f"The GitLab token expires on {token.expires_at}."
    if not token.expires_at:
        yield Diagnostic("ok", "The GitLab token never expires.")
    elif (token.expires_at - datetime.now(UTC).date()).days > _EXPIRY_WARNING_DAYS:
        yield Diagnostic("ok", expiry)
    else:
        yield Diagnostic("warning", f"{expiry} Rotate it, and update LOCALIZER_GITLAB_TOKEN.")


def _check_project(client: GitLabClient, project_id: int) -> Iterator[Diagnostic]:
    project, level = fetch_project(client, project_id)
    name = project.path_with_namespace
    if level < AccessLevel.REPORTER:
        yield Diagnostic("error", f"{name}: the bot's role is too low. {_ROLE_HINT}")
    elif level < AccessLevel.MAINTAINER:
        yield Diagnostic("ok", f"{name}: the bot has access. Only a Maintainer can check the hook.")
    else:
        hooks = client.list_items(HookSchema, f"{project.api_path}/hooks")
        results = [_check_hook(name, hook) for hook in hooks if hook.url.endswith(_WEBHOOK_PATH)]
        message = f"{name} has no hook for the bot. {_SETUP_HINT.format(name)}"
        yield from results or [Diagnostic("error", message)]
    if planner := find_planner_without_code_access(client, project):
        yield Diagnostic(
            "warning",
            f"{name}: the bot posts no suggestions, because the Planner {planner.login} can read "
            "internal notes but not the code. Give each Planner the Guest or Reporter role, or "
            "upgrade GitLab to 18.7 or later.",
        )


def _check_hook(project_name: str, hook: HookSchema) -> Diagnostic:
    if hook.alert_status != "executable":
        return Diagnostic(
            "error" if hook.alert_status == "disabled" else "warning",
            f"{project_name}: GitLab has disabled the hook after failures. "
            "Start the bot, then send a test from Settings > Webhooks.",
        )
    if missing := ", ".join(name for name in _HOOK_TRIGGERS if not getattr(hook, name, False)):
        hint = _SETUP_HINT.format(project_name)
        return Diagnostic("warning", f"{project_name}: the hook lacks {missing}. {hint}")
    return Diagnostic("ok", f"{project_name}: the bot has access, and the hook is enabled.")
