"""OAuth sign-in, which only identifies the user. `authorization` checks their access."""

import hashlib
import logging
import secrets
from collections.abc import Iterable
from datetime import timedelta

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.flask_client import OAuth
from flask import Blueprint, Flask, abort, current_app, flash, g, redirect, request, session
from flask.typing import ResponseReturnValue
from requests import RequestException

from bot.core import clock
from bot.forges.errors import ForgeError
from bot.forges.interface import OAuthProvider, build_callback_url
from bot.store.page_queries import delete_login_sessions
from bot.store.tables import LoginSession
from bot.web.app_factory import is_same_origin, redirect_to, render_error, render_page
from bot.web.request_context import get_web_context

log = logging.getLogger(__name__)

SESSION_LIFETIME = timedelta(days=7)
_TIMEOUT_SECONDS = 15
_MAX_NEXT_URL_LENGTH = 1000  # It must fit into the cookie.

routes = Blueprint("authentication", __name__)


def register_oauth_clients(app: Flask, providers: Iterable[OAuthProvider]) -> None:
    oauth = app.extensions["oauth"] = OAuth(app)
    for provider in providers:
        oauth.register(
            provider.name,
            client_id=provider.client_id,
            client_secret=provider.client_secret,
            authorize_url=provider.authorize_url,
            access_token_url=provider.token_url,
            client_kwargs={
                "scope": provider.scope or None,
                "code_challenge_method": "S256",
                "token_endpoint_auth_method": "client_secret_post",
                "default_timeout": _TIMEOUT_SECONDS,
            },
        )


def require_login() -> ResponseReturnValue | None:
    """Set `g.login`. Without a valid session, return the response that replaces the view's."""
    if request.endpoint in (None, "static"):
        return None
    context, token = get_web_context(), session.get("login")
    login = context.bot.database.get_row(LoginSession, _hash_token(token)) if token else None
    is_current = login and clock.now() < login.created_at + SESSION_LIFETIME
    if login and is_current and login.host in context.providers:
        g.login = login
    elif request.endpoint == "authentication.sign_out":  # Another tab has already signed out.
        return redirect_to(".show_sign_in")
    elif request.blueprint != routes.name:
        if request.method == "POST" and is_same_origin():
            text = "Nothing was changed. Your input is kept while you sign in."
            return render_error(403, "Your sign-in has expired", text, needs_sign_in=True)
        if request.method == "GET" and len(request.full_path) < _MAX_NEXT_URL_LENGTH:
            session["next_url"] = request.script_root + request.full_path.removesuffix("?")
        return redirect_to("authentication.show_sign_in")
    return None


@routes.get("/sign-in")
def show_sign_in() -> ResponseReturnValue:
    if "login" in g:
        return redirect_to("home")
    context = get_web_context()
    return render_page("sign_in", providers=context.providers.values(), url=context.url)


@routes.get("/sign-in/<name>")
def start_sign_in(name: str) -> ResponseReturnValue:
    client = current_app.extensions["oauth"].create_client(name) or abort(404)
    callback_url = build_callback_url(get_web_context().url, name)
    response: ResponseReturnValue = client.authorize_redirect(callback_url)
    return response


@routes.get("/sign-in/<name>/callback")
def finish_sign_in(name: str) -> ResponseReturnValue:
    context = get_web_context()
    client = current_app.extensions["oauth"].create_client(name) or abort(404)
    host, provider = next(item for item in context.providers.items() if item[1].name == name)
    try:
        response = client.get(provider.user_url, token=client.authorize_access_token())
        response.raise_for_status()
        user = provider.parse_user(response.json())
    except (AuthlibBaseError, RequestException, ForgeError) as error:
        log.warning("Sign-in with %s failed: %.300r", provider.label, error)
        flash(f"Sign-in with {provider.label} failed. The bot's log has the cause.", "error")
        return redirect_to(".show_sign_in")
    next_url, token = session.get("next_url"), secrets.token_urlsafe()
    _end_session()
    delete_login_sessions(context.bot.database, created_before=clock.now() - SESSION_LIFETIME)
    context.bot.database.save_row(
        LoginSession(digest=_hash_token(token), host=host, user_id=user.id, user_login=user.login)
    )
    session["login"], session.permanent = token, True
    return redirect(next_url) if next_url else redirect_to("home")


@routes.post("/sign-out")
def sign_out() -> ResponseReturnValue:
    _end_session()
    return redirect_to(".show_sign_in")


def _end_session() -> None:
    """Clear the cookie and delete the session's row, which invalidates copies of the cookie."""
    if "login" in g:
        get_web_context().bot.database.delete_rows([g.login])
    session.clear()


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
