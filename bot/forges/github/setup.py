"""Registers the GitHub App with the manifest flow, and stores its credentials."""

import hmac
import json
import os
import secrets
import shlex
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any
from urllib.parse import quote

from flask import Flask, abort, render_template_string, request
from werkzeug.serving import WSGIRequestHandler, make_server

from bot.core.errors import StartupError
from bot.core.settings import GitHubSettings, is_secure_url, validate_url
from bot.forges.errors import ForgeError
from bot.forges.github.app import MANIFEST, WEBHOOK_PATH
from bot.forges.github.client import GitHubClient, Json
from bot.forges.interface import build_callback_url

_TIMEOUT_SECONDS = 3600.0  # GitHub's limit for the whole flow.
_LOOPBACK = "127.0.0.1"
_RECOVERY_HINT = "In the App's settings on GitHub, generate a private key and set a webhook secret."
_FORM_TEMPLATE = """<!doctype html>
<title>Register Localizer</title>
<form method="post" action="{{ action }}">
<input type="hidden" name="manifest" value="{{ manifest }}">
<p>GitHub will show the App, and let you rename it, before it creates it.</p>
<button>Continue to GitHub</button>
</form>
"""


class _SilentRequestHandler(WSGIRequestHandler):
    def log(self, type: str, message: str, *args: Any) -> None:
        """Log nothing: a request line contains the code that is exchanged for the private key."""


def register_app(
    settings: GitHubSettings,
    public_url: str,
    *,
    organization: str | None,
    name: str | None,
    port: int,
    output_directory: Path,
    print_message: Callable[[str], None],
) -> None:
    """Create an App whose webhook is at `public_url`. Only the URLs of `settings` are used."""
    url = validate_url("--url", public_url).removesuffix(WEBHOOK_PATH)
    key_path, env_path = output_directory / "github-app.pem", output_directory / "localizer.env"
    _require_creatable(key_path, env_path)
    owner_path = f"/organizations/{quote(organization, safe='')}" if organization else ""
    form_url = f"{settings.web_url}{owner_path}/settings/apps/new"
    code = _wait_for_code(form_url, _build_manifest(url, name), port, print_message)
    try:
        with closing(GitHubClient(settings.api_url, None)) as client:
            app = client.send_request("POST", f"/app-manifests/{quote(code, safe='')}/conversions")
        _write_private_file(key_path, app["pem"])
        _write_private_file(env_path, _format_env_file(settings, app, key_path, url))
    except (ForgeError, OSError) as error:
        message = f"The App exists, but its credentials were not stored: {error}. {_RECOVERY_HINT}"
        raise StartupError(message) from None
    print_message(f"Wrote the App's key to {key_path}, and the bot's settings to {env_path}.")
    if not app["webhook_secret"]:
        print_message(f"The App has no webhook secret. Set one in its settings and in {env_path}.")
    if not is_secure_url(url):
        print_message(f"Sign-in is not configured, because {url} is neither https nor loopback.")
    elif not organization:
        print_message("To let other users sign in, see `Signing in` in docs/github.md.")
    print_message(f"Start the bot, then install the App at {app['html_url']}/installations/new")


def _build_manifest(url: str, name: str | None) -> Json:
    manifest = MANIFEST | {
        "name": name or MANIFEST["name"],
        "url": url,
        "hook_attributes": MANIFEST["hook_attributes"] | {"url": url + WEBHOOK_PATH},
        "callback_urls": [build_callback_url(url, "github")],
    }
    if not is_secure_url(url):
        del manifest["callback_urls"]
    return manifest


def _wait_for_code(
    form_url: str, manifest: Json, port: int, print_message: Callable[[str], None]
) -> str:
    """Serve a local page that posts `manifest` to `form_url`, and return the callback's code."""
    secret_path, state = f"/{secrets.token_urlsafe()}", secrets.token_urlsafe()
    codes: SimpleQueue[str] = SimpleQueue()
    app = Flask(__name__, static_folder=None)

    @app.get(secret_path)
    def render_form() -> str:
        text = json.dumps(manifest | {"redirect_url": f"{page_url}/created"})
        action = f"{form_url}?state={state}"
        return render_template_string(_FORM_TEMPLATE, action=action, manifest=text)

    @app.get(f"{secret_path}/created")
    def receive_code() -> str:
        if not hmac.compare_digest(request.args.get("state", "").encode(), state.encode()):
            abort(403)
        codes.put(request.args["code"])
        return "GitHub has created the App. See the terminal for the next step."

    try:  # Bind here, because Werkzeug exits the process if the port is in use.
        listener = socket.create_server((_LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise StartupError(f"Cannot listen on port {port} ({error}). Choose another.") from None
    with listener:
        page_url = f"http://{_LOOPBACK}:{listener.getsockname()[1]}{secret_path}"
        handler = _SilentRequestHandler
        server = make_server(
            _LOOPBACK, port, app, threaded=True, request_handler=handler, fd=listener.fileno()
        )
    thread = threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True)
    thread.start()
    try:
        print_message(f"Open {page_url} in a browser on this machine, or forward that port.")
        return codes.get(timeout=_TIMEOUT_SECONDS)
    except Empty:
        raise StartupError("No App was registered within an hour. Run this again.") from None
    finally:
        server.shutdown()
        thread.join()


def _require_creatable(*paths: Path) -> None:
    """Check `paths` before registration, because GitHub returns the private key only once."""
    for path in paths:
        if os.path.lexists(path):
            raise StartupError(f"{path} exists. Move it, or choose another directory.")
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            message = f"Cannot write in {path.parent} ({error.strerror}). Choose another directory."
            raise StartupError(message) from None


def _format_env_file(settings: GitHubSettings, app: Json, key_path: Path, url: str) -> str:
    values = {
        "GITHUB_APP_ID": app["id"],
        "GITHUB_PRIVATE_KEY": key_path.resolve(),
        "GITHUB_WEBHOOK_SECRET": app["webhook_secret"] or "",
        "GITHUB_URL": settings.web_url,
        "GITHUB_API_URL": settings.api_url,
        "GITHUB_GIT_URL": settings.git_url,
    }
    if is_secure_url(url):
        values["GITHUB_CLIENT_ID"] = app["client_id"]
        values["GITHUB_CLIENT_SECRET"] = app["client_secret"]
        values["URL"] = url
    return "".join(f"LOCALIZER_{key}={shlex.quote(str(value))}\n" for key, value in values.items())


def _write_private_file(path: Path, text: str) -> None:
    with open(path, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
        file.write(text)
