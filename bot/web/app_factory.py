"""Flask setup shared by the service and the local app: headers, CSRF, filters and error pages."""

import hashlib
import re
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import humanize
from flask import Flask, Response, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError, CSRFProtect
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge, SecurityError

from bot.core import clock
from bot.core.markup import replace_unprintable
from bot.store.issues import MAX_REPORT_LENGTH

REPORT_TOO_LONG = f"The report is over {MAX_REPORT_LENGTH:,} characters. Trim its logs."
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_MAX_FORM_BYTES = 1 << 20  # The longest report, at 12 bytes per URL-encoded character.
_MAX_RELATIVE_DAYS = 30
_CODE_SPAN = re.compile(r"(?<!`)(`++) ?(.+?) ?(?<!`)\1(?!`)")


def create_base_app(
    secret_key: bytes,
    cookie_name: str,
    authenticate: Callable[[], ResponseReturnValue | None] = lambda: None,
) -> Flask:
    """Return an app without routes. `authenticate` runs before each request's CSRF check."""
    app = Flask(__name__)
    app.config.update(
        SECRET_KEY=secret_key,
        SESSION_COOKIE_NAME=cookie_name,
        SESSION_COOKIE_SAMESITE="Lax",  # With Strict, the OAuth callback would lack the cookie.
        MAX_CONTENT_LENGTH=_MAX_FORM_BYTES,
        MAX_FORM_MEMORY_SIZE=_MAX_FORM_BYTES,
        SEND_FILE_MAX_AGE_DEFAULT=timedelta(days=365),  # Asset URLs contain `asset_version`.
        WTF_CSRF_CHECK_DEFAULT=False,
        WTF_CSRF_TIME_LIMIT=None,  # A tab may stay open as long as its session lasts.
        WTF_CSRF_SSL_STRICT=False,  # It would compare the referrer with the proxy's upstream host.
    )
    app.url_map.strict_slashes = False  # Its redirects would name the proxy's upstream host.
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True, "undefined": StrictUndefined}
    app.jinja_env.filters.update(
        intcomma=humanize.intcomma,
        format_count=format_count,
        format_rate=lambda rate: "\N{EN DASH}" if rate is None else f"{rate:.0%}",
        format_time=format_time,
        replace_unprintable=replace_unprintable,
        split_code_spans=split_code_spans,
    )
    assets = b"".join(map(Path.read_bytes, sorted(Path(app.root_path, "static").iterdir())))
    app.jinja_env.globals["asset_version"] = hashlib.sha256(assets).hexdigest()[:10]
    app.before_request(authenticate)
    csrf = CSRFProtect(app)
    # A token expires with its session, but no other origin can make a browser send that header.
    app.before_request(lambda: None if is_same_origin() else csrf.protect(apply_exemptions=True))
    app.after_request(_add_security_headers)
    app.register_error_handler(HTTPException, _handle_http_error)
    return app


def render_page(name: str, status: int = 200, /, **context: Any) -> Response:
    html = render_template(f"{name}.html", **context)
    return Response(html.encode(errors="replace"), status, mimetype="text/html")  # Non-UTF-8 paths.


def render_error(status: int, heading: str, text: str, *, needs_sign_in: bool = False) -> Response:
    """Render an error page. It includes the submitted form if a retry can succeed."""
    can_retry = (needs_sign_in or status == 429 or status >= 500) and is_same_origin()
    form = request.form if can_retry and request.method == "POST" else None
    return render_page(
        "error", status, heading=heading, text=text, form=form, needs_sign_in=needs_sign_in
    )


def redirect_to(endpoint: str, **values: Any) -> ResponseReturnValue:
    return redirect(url_for(endpoint, **values), 303)


def is_same_origin() -> bool:
    """Check `Sec-Fetch-Site`: browsers send it to HTTPS and loopback, and scripts cannot set it."""
    return request.headers.get("Sec-Fetch-Site") == "same-origin"


def split_code_spans(text: str) -> Iterator[tuple[str, bool]]:
    """Yield the parts of Markdown `text` as (plain text, is a code span)."""
    for index, part in enumerate(_CODE_SPAN.split(text)):
        if part and index % 3 != 1:
            yield replace_unprintable(part), index % 3 == 2


def format_count(count: int, noun: str, plural: str = "") -> str:
    return f"{humanize.intcomma(count)} {noun if count == 1 else plural or f'{noun}s'}"


def format_time(time: datetime) -> str:
    age = clock.now() - time
    if abs(age.days) >= _MAX_RELATIVE_DAYS:
        return f"{time.day} {time:%b %Y}"
    return "just now" if 0 <= age.total_seconds() < 60 else humanize.naturaltime(age)


def _add_security_headers(response: Response) -> Response:
    response.headers.update(_SECURITY_HEADERS)
    if request.endpoint != "static":
        response.cache_control.no_store = True
    return response


def _handle_http_error(error: HTTPException) -> Response:
    if isinstance(error, SecurityError):  # Flask cannot build URLs for an untrusted host.
        return Response(error.description, 400, mimetype="text/plain")
    if isinstance(error, CSRFError):
        return render_error(400, "This form has expired", "Go back, reload the page and retry.")
    if isinstance(error, RequestEntityTooLarge):
        return render_error(413, "Request too large", REPORT_TOO_LONG)
    if error.code == 404:
        return render_error(404, "Not found", "The page does not exist, or you lack access to it.")
    return render_error(error.code or 500, error.name, error.description or "")
