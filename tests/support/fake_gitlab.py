"""A GitLab on loopback, under a sub-path, whose JSON is validated by `gitlab_spec`.

`Repository.roles` also takes "guest", which is the same as "member", and "planner".
`Repository.extra` takes:
    repository_access_level, issues_access_level: "private" (members only) or "disabled".
    visibility: "internal", which overrides `public`.
    levels: logins to exact access levels, over `roles`. The bot is a Reporter (20).
    invited: true if the bot's role comes from an invited group, which `permissions` omits.
`Issue.extra` takes:
    service_desk: the address of the user who opened it by email; `support-bot` is then its author.
    participants: addresses added with `/add_email`.
    mentioned_by: "commit", "merge request" or "open merge request".
    system_notes: the body and the time of each further system note.
    predates_state_events: true if its state changes are system notes, as before GitLab 13.2.

Guests cannot read the code unless it is `public`, so the bot's notes are then internal.
A member can comment on a locked issue. A rename, a deletion and the bot's removal send nothing,
and the hook remains active after the removal. A signed delivery has the real time, and expires
after five minutes. `version` controls signing (19.0), sources in state events (assumed: 19.0),
delivery ids (17.4) and the `action` of note events (16.11).
"""

from datetime import timedelta
from hashlib import sha256

from flask import abort, make_response, request

from bot.core.settings import GitLabSettings
from bot.forges.interface import RepositoryRef
from tests.support import (
    gitlab_graphql,
    gitlab_hooks,
    gitlab_issues,
    gitlab_notes,
    gitlab_projects,
    gitlab_spec,
)
from tests.support.fake_forge import Change, FakeForge, abort_with_error, make_error_responder
from tests.support.git_http import serve_git_request
from tests.support.gitlab_http import API, SUB_PATH, split_routes
from tests.support.gitlab_oauth import SignInRoutes

_LEVELS = {"guest": 10, "member": 10, "planner": 15, "reader": 20, "maintainer": 30}


class FakeGitLab(SignInRoutes, FakeForge):
    name = "gitlab"
    bot_login = "localizer-bot"
    admin_token = "glpat-of-the-owner"

    def __init__(self, checks=True, version="19.2.0"):
        super().__init__(checks)
        self.version = version
        self.token = "glpat-of-the-bot"
        self.token_fields = {"scopes": ["api"], "expires_at": None}
        self.bots = set()  # Logins of access tokens' users.
        self.blocked, self.deactivated, self.external = set(), set(), set()  # Logins.
        self.remaining = None  # If set, each request decrements it, of a limit of 2,000.
        self.link_url = None  # If set, the base URL of Link headers.
        self.note_editors = {}  # Note ids to logins.
        self._expired = False

    @property
    def web_url(self):
        return self.url + SUB_PATH

    def get_settings(self):
        return GitLabSettings(self.web_url, self.token)

    def get_repository_ref(self, repository):
        return RepositoryRef(self.get_settings().host, repository.id, repository.name)

    def get_environment(self):
        return {"LOCALIZER_GITLAB_URL": self.web_url, "LOCALIZER_GITLAB_TOKEN": self.token}

    def expire_tokens(self):
        self._expired = True

    def make_rate_limit_responder(self, seconds):
        return make_error_responder(
            429, "Retry later", Retry_After=str(seconds), RateLimit_Remaining="0"
        )

    def get_hook_token(self, repository):
        hook = repository.extra["hooks"][-1]
        return hook.get("signing_token") or hook["token"]

    def renew_token(self, repository):
        """Issue a project access token, with a new user. The previous user remains a member."""
        repository.extra.setdefault("levels", {})[self.bot_login] = 20
        self.bot_login = f"project_{repository.id}_bot_{next(self._ids):032x}"
        self.bots.add(self.bot_login)
        self.token = f"glpat-{next(self._ids)}"

    def edit_comment_as(self, comment, body, actor="maintainer"):
        if body != comment.body:
            self.note_editors[comment.id] = actor
        comment.body = body
        comment.updated_at = comment.issue.updated_at = self.now()
        self._emit_event("comment edited", comment, actor)

    def add_reaction(self, comment, name, author="maintainer"):
        comment.updated_at = self.now()  # AwardEmoji#expire_cache
        return super().add_reaction(comment, name, author)

    def merge(self, issues, commit):
        """Merge one request that closes `issues`, and advance the clock to the last closing.

        From 18.4, PostMergeService adds a delay of five minutes at every fifth issue.
        """
        change = Change(next(self._ids), commit, "squash", 1, self.now())
        for count, issue in enumerate(issues, 1):
            delay_minutes = count // 5 * 5 if self.is_at_least(18, 4) else 0
            self.time = change.merged_at + timedelta(minutes=delay_minutes)
            self._update_issue(issue, "closed", "maintainer", closed_at=self.time, change=change)

    def is_at_least(self, *version):
        return tuple(map(int, self.version.split(".")[:2])) >= version

    def is_bot(self, login):
        return login in self.bots or login.endswith("bot]")

    def serialize_account(self, login):
        """Serialize `login` as an `author`, in which only the username identifies a bot."""
        name = login
        if login.endswith("bot]"):
            name = f"service_account_{sha256(login.encode()).hexdigest()[:32]}"
        display_name = "Ghost User" if login == "ghost" else login
        state = "deactivated" if login in self.deactivated else "active"
        state = "blocked" if login in self.blocked else state
        return {"id": self.user_ids[login], "username": name, "name": display_name, "state": state}

    def find_login(self, user_id):
        user_ids = list(self.user_ids.items())
        return next((login for login, number in user_ids if number == user_id), None)

    def get_level(self, repository, login):
        if login == self.bot_login and not repository.installed:
            return 0
        default_level = {self.bot_login: 20, "owner": 50}.get(login, 0)
        default_level = _LEVELS.get(repository.roles.get(login), default_level)
        return repository.extra.get("levels", {}).get(login, default_level)

    def get_visibility(self, repository):
        return repository.extra.get("visibility", "public" if repository.public else "private")

    def get_caller(self):
        if login := self._find_token_user():
            return (
                login
                if request.endpoint == "get_own_user"
                else abort_with_error(403, "insufficient_scope")
            )
        basic = request.authorization
        token = request.headers.get("Private-Token") or (basic and basic.password)
        if not (login := {self.token: self.bot_login, self.admin_token: "owner"}.get(token)):
            abort_with_error(401, "401 Unauthorized")
        return login

    def require_project(self, project_id, min_level=0):
        """Return the repository, if the caller can see it and has at least `min_level`."""
        repository = self.repositories.get(project_id)
        if not repository or repository.deleted:
            abort_with_error(404, "404 Project Not Found")
        caller_level = self.get_level(repository, self.get_caller())
        if not caller_level and self.get_visibility(repository) == "private":
            abort_with_error(404, "404 Project Not Found")
        if caller_level < min_level:
            abort_with_error(403, "403 Forbidden")
        return repository

    def find_repository(self, name):
        for repository in self.repositories.values():
            if repository.name == name and not repository.deleted:
                return repository
        return next(
            (item for item in self.repositories.values() if name in item.former_names), None
        )

    def call_view(self, view, **arguments):
        """Validate here, so that responses that a test injects are exempt."""
        response = make_response(view(self, **arguments))
        if self.checks and request.path.startswith(API) and response.status_code in (200, 201):
            self.violations += gitlab_spec.validate_response(request.endpoint, response.json)
        return response

    def _register_routes(self, app):
        app.wsgi_app = split_routes(app.wsgi_app)
        app.before_request(self._authenticate)
        app.after_request(self._decrement_rate_limit)
        app.register_error_handler(404, lambda _: ({"error": "404 Not Found"}, 404))
        git_rule = f"{SUB_PATH}/<path:name>.git/<path:rest>"
        app.add_url_rule(git_rule, "git", self._serve_git, methods=["GET", "POST"])
        app.get(f"{SUB_PATH}/oauth/authorize")(self.authorize)
        app.post(f"{SUB_PATH}/oauth/token")(self.exchange_code)
        for module in (gitlab_projects, gitlab_issues, gitlab_notes, gitlab_hooks):
            module.routes.serve(app, API, self)
        gitlab_graphql.routes.serve(app, SUB_PATH, self)

    def _authenticate(self):
        if request.endpoint in ("authorize", "exchange_code"):
            return
        if self._expired:
            self._expired = False
            abort_with_error(401, "401 Unauthorized")
        self.get_caller()

    def _decrement_rate_limit(self, response):
        if self.remaining is not None:
            self.remaining -= 1
            response.headers["RateLimit-Limit"] = 2000
            response.headers["RateLimit-Remaining"] = self.remaining
        return response

    def _serve_git(self, name, rest):
        repository = self.require_project((self.find_repository(name) or abort(404)).id)
        return serve_git_request(request, repository.directory, rest)

    def _check_request(self):
        if self.token in request.url or self.admin_token in request.url:
            self.violations.append(f"A token is in the URL of {request.endpoint}")

    def _emit_event(self, event, subject, actor, **details):
        if event == "installed":
            subject.extra = {"hooks": [gitlab_hooks.create_initial_hook(self)], **subject.extra}
        elif event == "reopened":
            changes = [*subject.extra.get("earlier_changes", ()), details["before"]["change"]]
            subject.extra = {**subject.extra, "reopened_at": self.now(), "earlier_changes": changes}
        elif event == "edited":
            notes = gitlab_notes.describe_edit(self, subject, details["before"])
            notes = [*subject.extra.get("system_notes", ()), *notes]
            subject.extra = {**subject.extra, "system_notes": notes}
        self.outbox += gitlab_hooks.build_deliveries(self, event, subject, actor, **details)
