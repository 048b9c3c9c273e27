"""The GitHub App's manifest, identity and installation tokens."""

import time
from collections.abc import Iterator
from contextlib import closing
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, NamedTuple

import jwt
import yaml
from github import Auth

from bot.core.settings import GitHubSettings
from bot.forges.errors import ForgeError, NoAccessError, TemporaryForgeError
from bot.forges.github.client import GitHubClient, Json, NotFoundError, classify_error, parse_user
from bot.forges.interface import RepositoryRef

# This package's `app.yml` is a symlink to the repository's, so that the wheel includes it.
MANIFEST: Json = yaml.safe_load(files(__package__).joinpath("app.yml").read_bytes())
PERMISSIONS = MANIFEST["default_permissions"]
WEBHOOK_PATH = "/webhooks/github"
_TOKEN_CACHE_SECONDS = 30 * 60  # A token is valid for an hour, so a clone has at least 30 minutes.
_ACTIONS_LOGIN = "github-actions[bot]"
_VIEWER_QUERY = "query Viewer { viewer { login databaseId } }"


class InstallationToken(NamedTuple):
    auth: Auth.Token
    installation_id: int
    created_at: float


class GitHubApp:
    """The bot's credentials: an App's key or, in an Action, `settings.token`.

    Threads share an instance without a lock. A race only creates a redundant token.
    """

    def __init__(self, settings: GitHubSettings) -> None:
        self.settings = settings
        self._tokens: dict[int, InstallationToken] = {}  # By repository id.

    @cached_property
    def login(self) -> str:
        if self.settings.token:
            return str(self._token_account["login"])
        with self.open_client() as client:
            return f"{client.send_request('GET', '/app')['slug']}[bot]"

    def is_author_of(self, comment: Json) -> bool:
        author = parse_user(comment["user"])
        if self.settings.token:
            # The default token's comments must remain removable after `token` is changed.
            is_by_default_token = author.login == _ACTIONS_LOGIN
            return is_by_default_token or author.id == self._token_account["databaseId"]
        # The App's id is stable across renames. A user's login cannot contain brackets.
        app_id = str((comment.get("performed_via_github_app") or {}).get("id"))
        return author.is_bot and (app_id == self.settings.app_id or author.login == self.login)

    def open_client(self) -> closing[GitHubClient]:
        """Return a client that authenticates as the App, with a JWT."""
        auth = Auth.AppAuth(self.settings.app_id, lambda: _load_key(self.settings.private_key))
        return closing(GitHubClient(self.settings.api_url, auth))

    def get_token(self, repository: RepositoryRef) -> InstallationToken:
        """Return a cached or new token that is scoped to `repository`."""
        if self.settings.token:
            return InstallationToken(Auth.Token(self.settings.token), 0, 0)
        token = self._tokens.get(repository.id)
        if not token or time.time() - token.created_at > _TOKEN_CACHE_SECONDS:
            token = self._tokens[repository.id] = self._create_token(repository)
        return token

    def discard_token(self, repository: RepositoryRef) -> None:
        self._tokens.pop(repository.id, None)

    @cached_property
    def _token_account(self) -> Any:
        """Query `viewer`, because REST's `/user` rejects installation tokens."""
        auth = Auth.Token(self.settings.token)
        with closing(GitHubClient(self.settings.api_url, auth)) as client:
            response = client.run_graphql(_VIEWER_QUERY, {})
        if not (account := (response.get("data") or {}).get("viewer")):
            detail = f"no account for the token: {response.get('errors')}"
            raise classify_error(200, client.last_headers, detail)
        return account

    def _create_token(self, repository: RepositoryRef) -> InstallationToken:
        scope = {"repository_ids": [repository.id], "permissions": PERMISSIONS}
        final_error: ForgeError = NoAccessError(f"The App is not installed on {repository.name}")
        with self.open_client() as client:
            for installation_id, is_likely in _list_candidate_installations(client, repository):
                try:
                    return create_installation_token(client, installation_id, scope)
                except TemporaryForgeError:
                    raise
                except NotFoundError:
                    continue
                except ForgeError as error:
                    # `NoAccessError` purges data. A suspension or a missing permission must not.
                    if is_likely and "not accessible to" not in str(error):
                        final_error = error
        raise final_error


def create_installation_token(
    client: GitHubClient, installation_id: int, scope: Json
) -> InstallationToken:
    path = f"/app/installations/{installation_id}/access_tokens"
    token = client.send_request("POST", path, scope)["token"]
    return InstallationToken(Auth.Token(token), installation_id, time.time())


def list_installations(client: GitHubClient) -> list[Json]:
    try:
        return list(client.list_items("/app/installations"))
    except NotFoundError as error:  # A wrong setting must not be treated as a removed repository.
        raise ForgeError(f"{error}; check the App ID and GitHub's URL") from None


def get_account_name(installation: Json) -> str:
    return str((installation["account"] or {}).get("login", installation["id"]))


def matches_repository(installation: Json, repository: RepositoryRef) -> bool:
    """Return whether `installation` has the last known owner or installation id of `repository`."""
    is_owner = get_account_name(installation).lower() == repository.name.partition("/")[0].lower()
    return is_owner or installation["id"] == repository.installation_id


@cache
def _load_key(pem: str) -> Any:
    """Parse `pem` only once, because validating the key takes 50 ms."""
    return jwt.Key.load(pem, "RS256")


def _list_candidate_installations(
    client: GitHubClient, repository: RepositoryRef
) -> Iterator[tuple[int, bool]]:
    """Yield (installation id, is likely), likely first. After a transfer, any may have access."""
    if repository.installation_id:
        yield repository.installation_id, True
    candidates = [
        (installation["id"], matches_repository(installation, repository))
        for installation in list_installations(client)
        if installation["id"] != repository.installation_id
    ]
    yield from sorted(candidates, key=lambda candidate: not candidate[1])
