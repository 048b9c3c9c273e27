"""A GitHub Enterprise Server whose traffic is validated against GitHub's published specs."""

import re
import time
from importlib import import_module
from itertools import count
from urllib.parse import urlencode

from flask import current_app, g, jsonify, request

from bot.core.settings import GitHubSettings
from bot.forges.interface import RepositoryRef
from tests.support.fake_forge import FakeForge, make_error_responder
from tests.support.github_app import SECRET, AppRoutes, Token, get_app_key_pem
from tests.support.github_graphql import GraphQLRoutes
from tests.support.github_oauth import SignInRoutes
from tests.support.github_records import (
    APP_ID,
    INSTALLATION_ID,
    MANIFEST,
    SLUG,
    Installation,
    Serializers,
    get_installation_id,
)
from tests.support.github_rest import RepositoryRoutes
from tests.support.github_webhooks import Webhooks, sign_delivery

__all__ = [
    "APP_ID",
    "INSTALLATION_ID",
    "MANIFEST",
    "SECRET",
    "FakeGitHub",
    "get_app_key_pem",
    "sign_delivery",
]

_REPO = "/repos/{owner}/{repo}"
_ISSUE, _COMMENT = _REPO + "/issues/{issue_number}", _REPO + "/issues/comments/{comment_id}"
_REST = {
    "get_app": ("GET", "/app"),
    "get_hook": ("GET", "/app/hook/config"),
    "list_deliveries": ("GET", "/app/hook/deliveries"),
    "list_installations": ("GET", "/app/installations"),
    "create_token": ("POST", "/app/installations/{installation_id}/access_tokens"),
    "convert_manifest": ("POST", "/app-manifests/{code}/conversions"),
    "list_repositories": ("GET", "/installation/repositories"),
    "get_own_user": ("GET", "/user"),
    "get_repository": ("GET", "/repositories/{id}"),
    "get_file": ("GET", _REPO + "/contents/{path}"),
    "is_collaborator": ("GET", _REPO + "/collaborators/{username}"),
    "get_role": ("GET", _REPO + "/collaborators/{username}/permission"),
    "get_commit": ("GET", _REPO + "/commits/{ref}"),
    "list_pull_files": ("GET", _REPO + "/pulls/{pull_number}/files"),
    "list_issues": ("GET", _REPO + "/issues"),
    "get_issue": ("GET", _ISSUE),
    "list_comments": ("GET", _ISSUE + "/comments"),
    "create_comment": ("POST", _ISSUE + "/comments"),
    "get_comment": ("GET", _COMMENT),
    "edit_comment": ("PATCH", _COMMENT),
    "delete_comment": ("DELETE", _COMMENT),
    "list_reactions": ("GET", _COMMENT + "/reactions"),
    "create_reaction": ("POST", _COMMENT + "/reactions"),
}
# All operations share one URL. Each has its own route name, so that a test can fail just one.
_GRAPHQL = {"Closed": "list_closed", "Citable": "list_citable", "Viewer": "get_viewer"}


class FakeGitHub(
    AppRoutes, SignInRoutes, RepositoryRoutes, GraphQLRoutes, Webhooks, Serializers, FakeForge
):
    """Every repository is in one installation, unless its `extra` names an `installation`.

    Its `extra` may also disable `has_issues`. `pull_request` in an issue's `extra` makes it one.
    """

    name = "github"

    def __init__(self, checks=True):
        super().__init__(checks)
        self._spec = import_module("tests.support.github_spec") if checks else None
        self.slug, self.bot_login = SLUG, f"{SLUG}[bot]"
        self.permissions = MANIFEST["default_permissions"].copy()
        self.events = MANIFEST["default_events"].copy()
        self.installations = {INSTALLATION_ID: Installation(INSTALLATION_ID, "acme")}
        self.hook = {"url": MANIFEST["hook_attributes"]["url"], "secret": "********"}
        self.attempts = []  # Delivery attempts, newest first.
        self.registrations = []
        self.tokens = {}  # All issued tokens, including expired ones.
        self.remaining = {"core": 5000, "graphql": 5000}  # Requests do not decrement it.
        self.unknown_fields = []  # Names that GraphQL rejects.
        self.version = "3.20.1"
        self.timeout_responder = make_error_responder(
            502, "We couldn't respond to your request in time."
        )
        self._expired, self._codes, self._serials = set(), set(), count()

    def get_environment(self):
        return {
            "LOCALIZER_GITHUB_URL": self.url,
            "LOCALIZER_GITHUB_APP_ID": str(APP_ID),
            "LOCALIZER_GITHUB_PRIVATE_KEY": get_app_key_pem(),
            "LOCALIZER_GITHUB_WEBHOOK_SECRET": SECRET,
        }

    def get_settings(self):
        urls = self.url, f"{self.url}/api/v3", self.url
        return GitHubSettings(*urls, str(APP_ID), get_app_key_pem(), SECRET)

    def get_repository_ref(self, repository):
        host = self.url.removeprefix("http://")
        return RepositoryRef(host, repository.id, repository.name, get_installation_id(repository))

    def create_action_token(self, repository, login="github-actions[bot]"):
        """Return a token for the Action's `token` input. `login` becomes the bot's login."""
        self.bot_login = login
        return self._issue_token(Token(None, [repository.id], self.permissions))

    def expire_tokens(self):
        self._expired.update(self.tokens)

    def make_rate_limit_responder(self, seconds):
        def respond():
            message = "API rate limit exceeded for installation"
            response = make_error_responder(403, message)()
            if request.path == "/api/graphql":
                response = jsonify(errors=[{"type": "RATE_LIMITED", "message": message}])
            response.headers.update(_build_rate_limit_headers(0, seconds))
            return response

        return respond

    def add_installation(self, account):
        installation = Installation(next(self._ids), account, self.now())
        self.installations[installation.id] = installation
        self._send_installation_event(installation, "created")
        return installation

    def suspend(self, installation_id=INSTALLATION_ID, *, undo=False):
        self.installations[installation_id].suspended_at = None if undo else self.now()
        self._send_installation_event(self.installations[installation_id], "un" * undo + "suspend")

    def delete_installation(self, installation_id=INSTALLATION_ID):
        self._send_installation_event(self.installations.pop(installation_id), "deleted")

    def transfer_repository(self, repository, installation):
        self._emit_event("uninstalled", repository, "maintainer")
        repository.former_names.append(repository.name)
        repository.name = f"{installation.account}/{repository.name.split('/')[1]}"
        repository.extra["installation"] = installation.id
        self._emit_event("installed", repository, "maintainer")

    def _register_routes(self, app):
        for name, (method, path) in _REST.items():
            rule = re.sub(r"{(\w*(?:id|number))}", r"<int:\1>", path).replace("{path", "{path:path")
            rule = "/api/v3" + rule.replace("{", "<").replace("}", ">")
            app.add_url_rule(rule, name, self._serve_rest, methods=[method])
        for name in _GRAPHQL.values():
            app.add_url_rule("/api/graphql", name, self.list_closed, methods=["POST"])
        app.route("/<owner>/<repo>.git/<path:rest>", methods=["GET", "POST"])(self.git)
        app.get("/login/oauth/authorize")(self.authorize)
        app.post("/login/oauth/access_token")(self.exchange_code)
        for owner in ("", "/organizations/<organization>"):
            app.post(f"{owner}/settings/apps/new")(self.create_app)

    def _serve_rest(self, **arguments):
        response = getattr(self, request.endpoint)(**arguments)
        values, status = response if isinstance(response, tuple) else (response, 200)
        if values is None:
            return "", status
        method, path = _REST[request.endpoint]
        body = self._spec.complete_response(path, method, status, values) if self.checks else values
        return jsonify(body), status, g.get("links", {})

    def _paginate(self, items):
        items, page = list(items), request.args.get("page", 1, int)
        size = min(request.args.get("per_page", 30, int), 100)
        if page * size < len(items):
            query = urlencode({**request.args, "page": page + 1})
            g.links = {"Link": f'<{request.base_url}?{query}>; rel="next"'}
        return items[(page - 1) * size : page * size]

    def _before_request(self):
        for operation, name in _GRAPHQL.items() if request.endpoint == "list_closed" else ():
            if f"query {operation}" in request.json["query"]:
                [request.url_rule] = current_app.url_map.iter_rules(name)
        return super()._before_request()

    def _after_request(self, response):
        for name, value in _build_rate_limit_headers(
            self.remaining[_get_rate_limit_resource()], 600
        ).items():
            response.headers.setdefault(name, value)
        response.headers["X-GitHub-Enterprise-Version"] = self.version
        return super()._after_request(response)

    def _check_request(self):
        if request.endpoint in _REST:
            self.violations += self._spec.validate_rest(_REST[request.endpoint][1], request)
            is_versioned = request.headers.get("X-GitHub-Api-Version") == "2022-11-28"
            if not is_versioned and request.endpoint != "get_own_user":  # The same in all versions.
                self.violations.append(f"{request.path}: no API version")
        elif not request.endpoint:
            self.violations.append(f"{request.method} {request.path}: no such route")

    def _check_response(self, response):
        # The spec omits the errors that any route can return.
        if request.endpoint in _REST and response.status_code < 300:
            self.violations += self._spec.validate_rest(
                _REST[request.endpoint][1], request, response
            )


def _get_rate_limit_resource():
    return "graphql" if request.path == "/api/graphql" else "core"


def _build_rate_limit_headers(remaining, seconds):
    reset = int(time.time() + seconds)
    values = {
        "limit": 5000,
        "remaining": remaining,
        "reset": reset,
        "resource": _get_rate_limit_resource(),
    }
    return {f"X-RateLimit-{name}": str(value) for name, value in values.items()}
