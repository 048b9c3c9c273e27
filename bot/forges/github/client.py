"""Sends requests to GitHub's API and classifies their failures.

It uses PyGithub's requester and raw JSON, because PyGithub's objects send implicit requests.
"""

import json
import logging
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import requests
from github import Auth, Github
from requests.utils import parse_header_links
from urllib3 import Retry

from bot.forges.errors import (
    ForgeError,
    RequestRejectedError,
    ServerError,
    TemporaryForgeError,
    retry_server_errors,
)
from bot.forges.interface import DELETED_USER, User

type Json = dict[str, Any]

# PyGithub follows a 301 with the same method, so a write would reach a moved issue. This raises
# before PyGithub sees the 301. It also disables PyGithub's retries, which repeat POSTs and sleep.
_NO_RETRY = Retry(total=0, status_forcelist=[301], allowed_methods=None)
_RESERVED_RATE_LIMIT_FRACTION = 0.2
_SECONDARY_LIMIT_WAIT_SECONDS = 60

# At DEBUG level it logs response bodies, which contain tokens and the App's private key.
logging.getLogger("github.Requester").disabled = True


class NotFoundError(RequestRejectedError):
    """The resource is missing, hidden or redirected. The caller determines which resource."""


class BadCredentialsError(TemporaryForgeError):
    """A 401. It is temporary because the next attempt replaces a revoked token."""


class GitHubClient:
    """Not thread-safe. It accepts paths, never URLs, so tokens are sent only to `api_url`."""

    def __init__(self, api_url: str, auth: Auth.Auth | None) -> None:
        self._requester = Github(
            auth=auth,
            base_url=api_url,
            api_version="2022-11-28",
            user_agent="Localizer",
            retry=_NO_RETRY,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester
        self.last_headers: dict[str, str] = {}
        self._headers_by_rate_limit: dict[str, dict[str, str]] = {}

    def close(self) -> None:
        self._requester.close()

    def send_request(self, method: str, path: str, body: Json | None = None, **query: Any) -> Any:
        """Return the response's JSON. Only a GET is retried after a 5xx."""
        send = partial(self._send_once, method, path, body, query)
        return retry_server_errors(send) if method == "GET" else send()

    def run_graphql(self, query: str, variables: Json, *, retry: bool = True) -> Any:
        """With `retry`, repeat `query` after a 5xx, so it must not be a mutation."""
        body = {"query": query, "variables": variables}
        send = partial(self._send_once, "POST", self._requester.graphql_url, body, {})
        return retry_server_errors(send) if retry else send()

    def list_items(self, path: str, key: str | None = None, **query: Any) -> Iterator[Json]:
        """Yield the items (under `key`) of all pages. Only the query of a `next` link is used."""
        query["per_page"] = 100
        while query:
            page = self.send_request("GET", path, **query)
            links = parse_header_links(self.last_headers.get("link", ""))
            next_url = next((link["url"] for link in links if link.get("rel") == "next"), "")
            query = dict(parse_qsl(urlsplit(next_url).query))
            yield from page[key] if key else page

    def check_rate_limit_reserve(self) -> None:
        """Raise `TemporaryForgeError` if less than 20% of any rate limit remains."""
        for headers in self._headers_by_rate_limit.values():
            reserve = _RESERVED_RATE_LIMIT_FRACTION * float(headers.get("x-ratelimit-limit", 0))
            if float(headers["x-ratelimit-remaining"]) < reserve:
                message = "GitHub's remaining rate limit is reserved for answers"
                raise TemporaryForgeError(message, _get_seconds_until_reset(headers))

    def _send_once(self, method: str, path: str, body: Json | None, query: Json) -> Any:
        try:
            status, headers, text = self._requester.requestJson(method, path, query, input=body)
        except requests.exceptions.RetryError:
            raise classify_error(301, {}, "Moved Permanently") from None
        except requests.RequestException as error:  # Its message can contain a header's value.
            raise TemporaryForgeError(f"Cannot reach GitHub ({type(error).__name__})") from None
        self.last_headers = headers
        if "x-ratelimit-remaining" in headers:
            self._headers_by_rate_limit[headers.get("x-ratelimit-resource", "")] = headers
        try:
            data = json.loads(text)
        except ValueError:
            data = None
        if status == 204 or (status in (200, 201) and data is not None):
            return data
        detail = data.get("message", "") if isinstance(data, dict) else "not JSON"
        raise classify_error(status, headers, str(detail))


def classify_error(status: int, headers: Mapping[str, str], detail: str) -> ForgeError:
    """Return the exception for a failed response whose error message is `detail`."""
    message = f"GitHub returned {status} ({detail[:300] or 'no message'})"
    if status in (200, 403, 429):  # GraphQL reports rate limits with status 200.
        if (retry_after := headers.get("retry-after", "")).isdecimal():
            return TemporaryForgeError(message, int(retry_after))
        if headers.get("x-ratelimit-remaining") == "0":
            return TemporaryForgeError(message, _get_seconds_until_reset(headers))
        if status == 429 or "rate limit" in detail.lower() or "abuse" in detail.lower():
            return TemporaryForgeError(message, _SECONDARY_LIMIT_WAIT_SECONDS)
    if status == 401:
        return BadCredentialsError(f"{message}; if this persists, run `localizer-bot doctor`")
    if status in (404, 410) or 300 <= status < 400:
        return NotFoundError(message, status)
    if status >= 500:
        return ServerError(message)
    is_permanent = status >= 400 and status != 408
    return ForgeError(message) if is_permanent else TemporaryForgeError(message)


def format_timestamp(timestamp: datetime) -> str:
    return timestamp.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_user(user: Json | None) -> User:
    if not user or user["login"] == "ghost":  # GitHub's placeholder for deleted accounts.
        return DELETED_USER
    return User(user["id"], user["login"], is_bot=user["type"] == "Bot")


def _get_seconds_until_reset(headers: Mapping[str, str]) -> float:
    reset_time = headers.get("x-ratelimit-reset", "")
    if not reset_time.isdecimal():
        return _SECONDARY_LIMIT_WAIT_SECONDS
    return max(int(reset_time) - time.time(), 0) + 1
