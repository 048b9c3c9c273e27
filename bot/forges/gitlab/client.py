"""Sends requests to GitLab's API, validates the responses and classifies failures."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, Self

from gitlab import Gitlab
from pydantic import BaseModel, ValidationError
from requests import Response
from requests.exceptions import SSLError

from bot.core.settings import GitLabSettings
from bot.forges.errors import (
    ForgeError,
    GoneError,
    NoAccessError,
    RequestRejectedError,
    ServerError,
    TemporaryForgeError,
    retry_server_errors,
)
from bot.forges.gitlab.schemas import AccountSchema, GraphQLResponseSchema, VersionSchema

# Earlier versions could make an internal note public, or show it to the author.
MIN_VERSION = (16, 0)
MAX_PAGE_SIZE = 100
_TIMEOUT_SECONDS = 20
_RATE_LIMIT_PERIOD_SECONDS = 60
_RESERVED_RATE_LIMIT_FRACTION = 0.25


@dataclass
class ServerCache:
    """Values that the clients of all jobs share. A race only repeats a request."""

    bot_account: AccountSchema | None = None
    version: tuple[int, ...] = ()


class GitLabClient:
    """Not thread-safe. It sends requests only to `settings.web_url`."""

    def __init__(self, settings: GitLabSettings, cache: ServerCache | None = None) -> None:
        self.settings = settings
        self._cache = cache or ServerCache()
        self._gitlab = Gitlab(settings.web_url, settings.token, timeout=_TIMEOUT_SECONDS)
        # The hook raises before python-gitlab sleeps, retries or follows a redirect.
        self._gitlab.session.hooks["response"].append(self._check_response)
        self._last_headers: Mapping[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._gitlab.session.close()

    def send_request(
        self, method: str, path: str, body: dict[str, Any] | None = None, **query: Any
    ) -> Response:
        """Only a GET is retried after a 5xx."""
        send = partial(self._gitlab.http_request, method, path, query, body)
        try:
            return retry_server_errors(send) if method == "get" else send()
        except OSError as error:
            cause = type(error).__name__
            if isinstance(error, SSLError):
                cause += "; for a private CA, set REQUESTS_CA_BUNDLE"
            raise TemporaryForgeError(f"Cannot reach {self.settings.web_url} ({cause})") from None

    def fetch_item[T: BaseModel](self, schema: type[T], path: str, **query: Any) -> T:
        return _validate_item(schema, _parse_json(self.send_request("get", path, **query)))

    def write_item[T: BaseModel](self, schema: type[T], method: str, path: str, **body: Any) -> T:
        return _validate_item(schema, _parse_json(self.send_request(method, path, body)))

    def fetch_page[T: BaseModel](
        self, schema: type[T], path: str, **query: Any
    ) -> tuple[list[T], bool]:
        """Return (items, has next page). A short page is not necessarily the last."""
        response = self.send_request("get", path, **{"per_page": MAX_PAGE_SIZE, **query})
        if not isinstance(items := _parse_json(response), list):
            raise TemporaryForgeError("GitLab's response is not a list")
        has_next_page = "next" in response.links or bool(response.headers.get("X-Next-Page"))
        return [_validate_item(schema, item) for item in items], has_next_page

    def list_items[T: BaseModel](self, schema: type[T], path: str, **query: Any) -> Iterator[T]:
        """Yield the items of all pages by page number, because a `Link` may name another host."""
        for page_number in count(1):
            items, has_next_page = self.fetch_page(schema, path, page=page_number, **query)
            yield from items
            if not has_next_page:
                return

    def run_graphql(self, query: str) -> dict[str, Any]:
        """Return the response's `data`. A 5xx is retried, so `query` must not be a mutation."""
        url = f"{self.settings.web_url}/api/graphql"
        send = partial(self.write_item, GraphQLResponseSchema, "post", url, query=query)
        response = retry_server_errors(send)
        if response.data is None:
            raise ForgeError(f"GitLab rejected a GraphQL query ({str(response.errors)[:200]})")
        return response.data

    def get_bot_account(self) -> AccountSchema:
        self._cache.bot_account = self._cache.bot_account or self.fetch_item(AccountSchema, "/user")
        return self._cache.bot_account

    def fetch_version(self) -> tuple[int, ...]:
        self._cache.version = self.fetch_item(VersionSchema, "/version").major_minor
        return self._cache.version

    def is_version_at_least(self, version: tuple[int, ...]) -> bool:
        """A lower cached version is fetched again, because the server may have been upgraded."""
        return self._cache.version >= version or self.fetch_version() >= version

    def get_reserve_wait_seconds(self) -> float:
        """Return the time until the rate limit resets if less than 25% of it remains, else 0."""
        with suppress(KeyError, ValueError):
            reserve = int(self._last_headers["RateLimit-Limit"]) * _RESERVED_RATE_LIMIT_FRACTION
            if int(self._last_headers["RateLimit-Remaining"]) < reserve:
                return _get_wait_seconds(self._last_headers)
        return 0

    def _check_response(self, response: Response, **_: Any) -> None:
        self._last_headers = response.headers
        if (status := response.status_code) < 300:
            return
        fields = _parse_error_fields(response)
        detail = str(fields.get("message") or fields.get("error") or response.reason)
        detail = " ".join(detail.replace(self.settings.token, "[token]").split())[:200]
        path = response.request.path_url.partition("?")[0]
        message = f"GitLab returned {status} for {response.request.method} {path} ({detail})"
        if status == 429:
            raise TemporaryForgeError(message, _get_wait_seconds(response.headers))
        if status == 401:
            raise TemporaryForgeError(f"{message}: the token is invalid, revoked or expired")
        if status >= 500:
            raise ServerError(message)
        # A 404 without a JSON object comes from a proxy, so the resource may still exist.
        if status in (408, 409) or (status == 404 and not fields):
            raise TemporaryForgeError(message)
        if status == 404 and detail == "404 Project Not Found":
            raise NoAccessError(message)
        if status == 404 and detail.startswith("404") and "message" in fields:
            raise GoneError(message)
        raise RequestRejectedError(message, status)


def _get_wait_seconds(headers: Mapping[str, str]) -> float:
    with suppress(KeyError, ValueError):
        return max(1, int(headers["Retry-After"]))
    with suppress(KeyError, ValueError):
        return max(1, int(headers["RateLimit-Reset"]) - time.time())
    return _RATE_LIMIT_PERIOD_SECONDS


def _parse_error_fields(response: Response) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(fields := response.json(), dict):
            return fields
    return {}


def _parse_json(response: Response) -> Any:
    try:
        return response.json()
    except ValueError:
        raise TemporaryForgeError("GitLab's response is not JSON") from None


def _validate_item[T: BaseModel](schema: type[T], fields: Any) -> T:
    try:
        return schema.model_validate(fields)
    except ValidationError:  # Its message would contain parts of the response.
        raise TemporaryForgeError(f"GitLab's response does not match {schema.__name__}") from None
