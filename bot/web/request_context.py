"""Per-request state, and the access check that precedes every page of a repository."""

import threading
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, cast

from cachetools import LRUCache, TTLCache
from flask import Blueprint, abort, current_app, g, request
from werkzeug.exceptions import TooManyRequests

from bot.context.bot import Bot
from bot.core import clock
from bot.forges.errors import NoAccessError
from bot.forges.interface import Access, ForgeProject, OAuthProvider, UrlBuilder, User
from bot.queue.durable import DurableQueue
from bot.store.database import Database
from bot.store.tables import LoginSession, RepositoryRecord
from bot.tasks.retention import delete_issue_text, sync_issue

MAX_ID = 2**31 - 1
repository_routes = Blueprint("repository", __name__, url_prefix="/<forge>/<int:repository_id>")
_reader_views: set[Callable[..., Any]] = set()

_ACCESS_TTL = timedelta(minutes=1)
_UNLISTED_TTL = timedelta(hours=1)  # For `Access.NONE`, in the list of repositories.
_CACHE_SIZE = 20_000
# Anyone with an account may sign in, and must not exhaust the rate limit that comments need.
_BASE_HOURLY_QUOTA, _QUOTA_PER_REPOSITORY = 300, 5


class Authorizer:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._cache: LRUCache[tuple[str, str], tuple[Access, datetime]] = LRUCache(_CACHE_SIZE)
        self._request_counts: TTLCache[tuple[str, int], list[int]] = TTLCache(_CACHE_SIZE, 3600)
        self._lock = threading.Lock()

    def get_access(
        self,
        login: LoginSession,
        repository: RepositoryRecord,
        *,
        refresh: bool = False,
        is_listing: bool = False,
    ) -> Access:
        """Return the user's access level, from the cache unless `refresh` is set."""
        with self._lock:
            access, checked_at = self._cache.get(
                key := (login.digest, repository.key), (Access.NONE, None)
            )
        ttl = _UNLISTED_TTL if is_listing and not access else _ACCESS_TTL
        if checked_at and not refresh and clock.now() < checked_at + ttl:
            return access
        if access < Access.CONFIDENTIAL_READER:
            self._check_quota(login)
        try:
            with self.open_project(repository) as project:
                access = project.fetch_access(User(login.user_id, login.user_login, is_bot=False))
        except NoAccessError:
            access = Access.NONE
        with self._lock:
            self._cache[key] = access, clock.now()
        if access < Access.CONFIDENTIAL_READER:
            self._get_counter(login)[0] += 1
        return access

    def open_project(self, repository: RepositoryRecord) -> AbstractContextManager[ForgeProject]:
        return self._bot.get_forge(repository.host).open_project(repository.ref)

    def consume_quota(self, login: LoginSession) -> None:
        """Count one forge request. Raise `TooManyRequests` if the user's quota is exhausted."""
        self._check_quota(login)
        self._get_counter(login)[0] += 1

    def _check_quota(self, login: LoginSession) -> None:
        extra_quota = _QUOTA_PER_REPOSITORY * self._bot.database.count_rows(RepositoryRecord)
        if self._get_counter(login)[0] >= _BASE_HOURLY_QUOTA + extra_quota:
            raise TooManyRequests("Your hourly quota of page views is exhausted. Retry in an hour.")

    def _get_counter(self, login: LoginSession) -> list[int]:
        """Return a mutable counter, since assigning to a cache entry would reset its TTL."""
        with self._lock:
            return self._request_counts.setdefault((login.host, login.user_id), [0])


@dataclass(frozen=True)
class WebContext:
    url: str
    bot: Bot
    queue: DurableQueue
    authorizer: Authorizer
    providers: dict[str, OAuthProvider]  # By host, for the forges that have sign-in configured.


@dataclass(frozen=True)
class Viewer:
    """A signed-in user and the repository of the current request."""

    context: WebContext
    database: Database
    login: LoginSession
    repository: RepositoryRecord
    urls: UrlBuilder
    can_read_confidential: bool
    is_maintainer: bool

    def purge_restricted_issues(self, numbers: Collection[int]) -> set[int]:
        """Delete the text of the issues that became confidential or were deleted; return them.

        A webhook can be missed, so the forge is queried before a reader sees stored text.
        """
        if self.can_read_confidential or not numbers:
            return set()
        self.context.authorizer.consume_quota(self.login)
        with self.context.authorizer.open_project(self.repository) as project:
            restricted_numbers = set(numbers) - project.select_citable_issues(numbers)
        for number in restricted_numbers:
            delete_issue_text(self.context.bot, self.repository, number)
        return restricted_numbers

    def refresh_issue(self, number: int) -> None:
        """Delete stored text that was removed from issue `number` without a webhook."""
        self.context.authorizer.consume_quota(self.login)
        with self.context.authorizer.open_project(self.repository) as project:
            sync_issue(self.context.bot, self.repository, project, number)


def get_web_context() -> WebContext:
    return cast(WebContext, current_app.extensions["context"])


def get_viewer() -> Viewer:
    return cast(Viewer, g.viewer)


def allow_readers[View: Callable[..., Any]](view: View) -> View:
    """Mark a POST view that changes nothing. All other POST views require a maintainer."""
    _reader_views.add(view)
    return view


def get_id_argument(name: str) -> int | None:
    """Return the query parameter `name` if it is an integer from 1 to `MAX_ID`."""
    number = request.args.get(name, type=int)
    return number if number and 0 < number <= MAX_ID else None


@repository_routes.url_value_preprocessor
def _pop_prefix_values(endpoint: str | None, values: dict[str, Any] | None) -> None:
    g.prefix_values = {name: (values or {}).pop(name) for name in ("forge", "repository_id")}


@repository_routes.url_defaults
def _add_prefix_values(endpoint: str, values: dict[str, Any]) -> None:
    values.update(g.get("prefix_values", {}) | values)


@repository_routes.before_request
def _authorize_request() -> None:
    """Set `g.viewer`. Without read access the status is 404, to hide that the repository exists."""
    context, login = get_web_context(), g.login
    key = f"{login.host}/{g.prefix_values['repository_id']}"
    repository = context.bot.database.get_row(RepositoryRecord, key)
    if not repository or context.providers[login.host].name != g.prefix_values["forge"]:
        abort(404)
    is_write = request.method not in ("GET", "HEAD", "OPTIONS")
    access = context.authorizer.get_access(login, repository, refresh=is_write) or abort(404)
    urls = context.bot.get_forge(login.host).create_url_builder(repository.name)
    permissions = access >= Access.CONFIDENTIAL_READER, access >= Access.MAINTAINER
    g.viewer = Viewer(context, context.bot.database, login, repository, urls, *permissions)
    view = current_app.view_functions[request.endpoint or ""]
    if is_write and access < Access.MAINTAINER and view not in _reader_views:
        abort(403, "Changes require push access to this repository.")
