"""The service's Flask app and its list of repositories."""

import hashlib
import logging
import secrets
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from flask import Flask, Response, g
from sqlalchemy.exc import SQLAlchemyError

from bot.context.bot import Bot
from bot.forges.errors import ForgeError
from bot.forges.interface import Access
from bot.queue.durable import DurableQueue
from bot.store.closed_issues import load_track_record
from bot.store.repositories import list_active_repositories
from bot.store.tables import RepositoryRecord

# Importing a view module registers its routes on `repository_routes`.
from bot.web import authentication, models, review, status, track_record, web_tasks  # noqa: F401
from bot.web.app_factory import create_base_app, render_error, render_page
from bot.web.request_context import Authorizer, WebContext, get_web_context, repository_routes
from bot.web.result_view import highlight_code

log = logging.getLogger(__name__)

_MAX_CONCURRENT_CHECKS = 8


def create_web_app(url: str, bot: Bot, queue: DurableQueue) -> Flask:
    """Return the pages, for the public address `url`."""
    providers = {host: p for host, forge in bot.forges.items() if (p := forge.oauth_provider)}
    # Equal in every receiver and across restarts. The key alone cannot create a login session.
    client_secrets = sorted(provider.client_secret for provider in providers.values())
    key = hashlib.sha256(f"cookies {client_secrets}".encode()).digest()
    root, is_secure = urlsplit(url).path, urlsplit(url).scheme == "https"
    # With `__Host-`, which needs the root path, no other host of the domain can set the cookie.
    cookie_name = (("__Secure-" if root else "__Host-") if is_secure else "") + "localizer"
    app = create_base_app(
        key if providers else secrets.token_bytes(), cookie_name, authentication.require_login
    )
    app.config.update(
        APPLICATION_ROOT=root or "/",
        SESSION_COOKIE_SECURE=is_secure,
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=authentication.SESSION_LIFETIME,
    )
    app.extensions["context"] = WebContext(url, bot, queue, Authorizer(bot), providers)
    authentication.register_oauth_clients(app, providers.values())
    app.register_blueprint(authentication.routes)
    app.register_blueprint(repository_routes)
    app.add_url_rule("/", "home", _show_repositories)
    app.register_error_handler(ForgeError, _handle_forge_error)
    app.register_error_handler(SQLAlchemyError, _handle_database_error)
    return app


def preload_templates(app: Flask) -> None:
    """Compile the templates and load Pygments, which would delay the first requests."""
    if app.extensions["context"].providers:
        for name in app.jinja_env.list_templates():
            app.jinja_env.get_template(name)
        highlight_code("a.py", "pass", ())


def _show_repositories() -> Response:
    context, login, errors = get_web_context(), g.login, []

    def get_access(repository: RepositoryRecord) -> Access:
        try:
            return context.authorizer.get_access(login, repository, is_listing=True)
        except ForgeError as error:
            errors.append(error)
            return Access.NONE

    database = context.bot.database
    repositories = [row for row in list_active_repositories(database) if row.host == login.host]
    repositories.sort(key=lambda row: row.name.casefold())
    with ThreadPoolExecutor(_MAX_CONCURRENT_CHECKS) as pool:
        access_levels = list(pool.map(get_access, repositories))
    if errors:
        log.warning("Cannot check access on the forge: %s", errors[0])
    rows = [
        (repository, access is Access.MAINTAINER, load_track_record(database, repository))
        for repository, access in zip(repositories, access_levels, strict=True)
        if access
    ]
    provider = context.providers[login.host]
    return render_page("home", rows=rows, provider=provider, is_partial=bool(errors))


def _handle_forge_error(error: Exception) -> Response:
    log.warning("Cannot check access on the forge: %s", error)
    text = "Your access cannot be checked. Run `localizer-bot doctor` for the cause."
    return render_error(503, "The forge is unavailable", text)


def _handle_database_error(error: Exception) -> Response:
    log.error("Cannot use the database: %s", getattr(error, "orig", error))
    return render_error(503, "The database is unavailable", "Check its disk and its server.")
