"""Sends requests about one repository, and detects its renaming, transfer or removal."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from github import Auth

from bot.forges.errors import ForgeError, GoneError, NoAccessError, TemporaryForgeError
from bot.forges.github.app import GitHubApp
from bot.forges.github.client import (
    BadCredentialsError,
    GitHubClient,
    Json,
    NotFoundError,
    classify_error,
)
from bot.forges.interface import RepositoryRef

type GraphQLResult = tuple[Json, list[list[Any]]]  # The repository node, and the paths of errors.


class _RefreshingAuth(Auth.Auth):
    """Gets the token from `app` before each request, because a job can outlive a token."""

    token_type = "Bearer"

    def __init__(self, app: GitHubApp, ref: RepositoryRef) -> None:
        self._app, self._ref = app, ref
        self.installation_id = 0  # Of the most recent token.

    @property
    def token(self) -> str:
        auth, self.installation_id, _ = self._app.get_token(self._ref)
        return auth.token


class GitHubRepositoryClient:
    """Paths are relative to `/repos/OWNER/NAME`. Call `refresh_metadata` before other methods."""

    def __init__(self, app: GitHubApp, ref: RepositoryRef) -> None:
        self._app, self._ref = app, ref
        self.auth = _RefreshingAuth(app, ref)
        self.client = GitHubClient(app.settings.api_url, self.auth)

    def refresh_metadata(self) -> None:
        """Fetch the repository by id, because another repository can reuse its former name."""
        path = f"/repositories/{self._ref.id}"
        try:
            metadata = self.client.send_request("GET", path)
        except BadCredentialsError, NotFoundError:
            # The cached token may be revoked, or belong to the previous owner's installation.
            self._app.discard_token(self._ref)
            try:
                metadata = self.client.send_request("GET", path)
            except NotFoundError as error:
                raise NoAccessError(f"{self._ref.name} is not accessible: {error}") from None
        self.id: int = metadata["id"]
        self.node_id: str = metadata["node_id"]
        self.name: str = metadata["full_name"]
        self.size: int | None = metadata["size"] * 1024
        self.is_archived: bool = metadata["archived"]
        self.is_private: bool = metadata["private"]  # Also true for an internal repository.
        self.has_issues: bool = metadata.get("has_issues", True)  # If not, all issues are hidden.
        self.is_public = self.has_issues and not self.is_private

    def send_request(self, method: str, path: str, body: Json | None = None, **query: Any) -> Any:
        with self._translate_errors():
            return self.client.send_request(method, f"/repos/{self.name}{path}", body, **query)

    def list_items(self, path: str, **query: Any) -> Iterator[Json]:
        with self._translate_errors():
            yield from self.client.list_items(f"/repos/{self.name}{path}", **query)

    def fetch_optional(self, path: str) -> Any:
        """GET `path`. On a 404, return None without another request to determine the cause."""
        with self._translate_errors():
            try:
                return self.client.send_request("GET", f"/repos/{self.name}{path}") or {}
            except NotFoundError as error:
                if error.status != 404:
                    raise
                return None

    def run_graphql(self, query: str, *, retry: bool = True, **variables: Any) -> GraphQLResult:
        """Run `query` with `$id` set to this repository. NOT_FOUND and FORBIDDEN do not raise."""
        variables["id"] = self.node_id
        with self._translate_errors():
            response = self.client.run_graphql(query, variables, retry=retry)
        errors = response.get("errors") or []
        fatal_errors = [e for e in errors if e.get("type") not in ("NOT_FOUND", "FORBIDDEN")]
        if not fatal_errors and (node := (response.get("data") or {}).get("node")):
            return node, [error.get("path", []) for error in errors]
        detail = "; ".join(error.get("message", "") for error in fatal_errors or errors)
        if not fatal_errors:
            self.refresh_metadata()
            raise ForgeError(f"GitHub denied access to the issues ({detail})")
        is_invalid = all("locations" in error and "type" not in error for error in fatal_errors)
        if is_invalid and "data" not in response:
            raise ForgeError(f"GitHub rejected a query ({detail}); run `localizer-bot doctor`")
        raise classify_error(200, self.client.last_headers, detail)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Distinguish a missing resource from a renamed, transferred or removed repository."""
        name, installation_id = self.name, self.auth.installation_id
        try:
            yield
        except BadCredentialsError:
            self._app.discard_token(self._ref)
            raise
        except NotFoundError as error:
            self._raise_if_moved(name, installation_id)
            raise GoneError(str(error)) from None
        except ForgeError as error:
            # After a token loses access to a public repository, only its writes fail.
            if "not accessible by integration" in str(error):
                self._app.discard_token(self._ref)
                self._raise_if_moved(name, installation_id)
            raise

    def _raise_if_moved(self, name: str, installation_id: int) -> None:
        self.refresh_metadata()
        if (self.name, self.auth.installation_id) != (name, installation_id):
            raise TemporaryForgeError(f"{name} was renamed or transferred during the job")
