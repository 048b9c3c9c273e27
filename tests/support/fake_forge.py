"""The base of both fake forges: their state, user actions and fault injection.

A subclass serves the state through its forge's API, and implements `_emit_event` with its webhooks.
"""

import random
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from typing import Any, NamedTuple

from flask import Flask, abort, jsonify, request

from tests.support.fake_oauth import OAuth
from tests.support.git_http import serve_app


class Delivery(NamedTuple):
    path: str
    headers: dict
    body: bytes


@dataclass(eq=False)
class Repository:
    id: int
    name: str
    directory: Any
    public: bool = True
    archived: bool = False
    installed: bool = True
    deleted: bool = False
    size: int = 1000
    former_names: list = field(default_factory=list)
    roles: dict = field(default_factory=dict)  # Login to "member", "reader" or "maintainer".
    issues: dict = field(default_factory=dict)  # By number.
    numbers: Any = field(default_factory=lambda: count(1))
    extra: dict = field(default_factory=dict)  # Forge-specific fields.


@dataclass(eq=False)
class Issue:
    id: int
    number: int
    repository: Repository
    title: str
    body: str | None
    author: str
    created_at: datetime
    updated_at: datetime
    labels: tuple = ()
    type: str | None = None
    locked: bool = False
    confidential: bool = False
    edited_at: datetime | None = None
    closed_at: datetime | None = None
    reason: str = "completed"  # Or "not_planned" or "duplicate".
    change: Change | None = None  # The change that closed it.
    deleted: bool = False
    moved_to: Issue | None = None
    comments: list = field(default_factory=list)
    extra: dict = field(default_factory=dict)


@dataclass(eq=False)
class Comment:
    id: int
    issue: Issue
    author: str
    body: str
    created_at: datetime
    updated_at: datetime
    internal: bool = False
    reactions: list = field(default_factory=list)


class Reaction(NamedTuple):
    id: int
    author: str
    name: str  # "up", "down", "eyes" or "heart".
    created_at: datetime


class Change(NamedTuple):
    id: int
    commit: str  # The last merged commit.
    merge_method: str  # "merge", "squash", "rebase", or "commit" for one without a pull request.
    commit_count: int
    merged_at: datetime


class FakeForge(OAuth):
    """A login that ends in `bot]` belongs to a bot. These route names are the same in both fakes:

    git, get_repository, get_issue, list_issues, list_closed, list_comments, create_comment,
    edit_comment, delete_comment, create_reaction, list_reactions and get_role.
    """

    name: str
    bot_login: str

    def __init__(self, checks=True):
        super().__init__()
        self.checks = checks  # Validate against the published API specs, which is slow.
        self.url = None
        self.time = None  # If set, `now` returns it.
        self.repositories = {}  # By id.
        self.outbox = []
        self.violations = []
        # By route name: queued functions that may replace a response, before or after its view.
        self.before, self.after = defaultdict(list), defaultdict(list)
        self.git_hooks = {}  # By repository name: a function to call before each git request.
        self.calls = []
        self.failure_rate = 0  # Half of the failures occur after the view has run.
        self._random = random.Random(0)
        self._ids = count(1000)
        self.user_ids = defaultdict(self._ids.__next__)

    @contextmanager
    def serve(self):
        app = Flask(__name__)
        app.before_request(self._before_request)
        app.after_request(self._after_request)
        self._register_routes(app)
        with serve_app(app) as self.url:
            yield self

    def get_environment(self):
        """Return the environment variables that point the bot at this server."""
        raise NotImplementedError

    def expire_tokens(self):
        """Make the next request with each existing token fail with 401."""
        raise NotImplementedError

    def make_rate_limit_responder(self, seconds):
        """Return a function for `before` that reports a rate limit that resets in `seconds`."""
        raise NotImplementedError

    def _register_routes(self, app):
        raise NotImplementedError

    def _emit_event(self, event, subject, actor, **details):
        """Append to `outbox` the deliveries, if any, that this forge sends for `event`."""
        raise NotImplementedError

    def _check_request(self):
        pass

    def _check_response(self, response):
        pass

    def now(self):
        return self.time or datetime.now(UTC).replace(microsecond=0)

    def take_deliveries(self):
        deliveries, self.outbox = self.outbox, []
        return deliveries

    def get_bot_comments(self, issue):
        return [comment for comment in issue.comments if comment.author == self.bot_login]

    def add_repository(self, name, directory, **fields):
        repository = Repository(next(self._ids), name, directory, **fields)
        repository.roles |= {role: role for role in ("maintainer", "reader", "member")}
        self.repositories[repository.id] = repository
        self._emit_event("installed", repository, "maintainer")
        return repository

    def rename_repository(self, repository, name):
        repository.former_names.append(repository.name)
        repository.name = name
        self._emit_event("renamed", repository, "maintainer")

    def uninstall_repository(self, repository):
        repository.installed = False
        self._emit_event("uninstalled", repository, "maintainer")

    def delete_repository(self, repository):
        repository.deleted = True
        self._emit_event("repository deleted", repository, "maintainer")

    def notify_push(self, repository):
        """Emit a push event for the commits in `repository.directory`."""
        self._emit_event("pushed", repository, "maintainer")

    def open_issue(self, repository, title, body=None, author="reporter", **fields):
        issue = self._new_issue(repository, title, body, author, **fields)
        self._emit_event("opened", issue, author)
        return issue

    def edit_issue(self, issue, **text):
        self._update_issue(issue, "edited", issue.author, edited_at=self.now(), **text)

    def set_labels(self, issue, *labels):
        self._update_issue(issue, "labelled", "maintainer", labels=labels)

    def make_confidential(self, issue):
        self._update_issue(issue, "made confidential", "maintainer", confidential=True)

    def close_issue(
        self, issue, commit=None, merge_method="squash", commit_count=1, reason="completed"
    ):
        change = commit and Change(next(self._ids), commit, merge_method, commit_count, self.now())
        self._update_issue(
            issue, "closed", "maintainer", closed_at=self.now(), change=change, reason=reason
        )

    def reopen_issue(self, issue):
        self._update_issue(issue, "reopened", "maintainer", closed_at=None, change=None)

    def delete_issue(self, issue):
        self._update_issue(issue, "issue deleted", "maintainer", deleted=True)

    def transfer_issue(self, issue, repository):
        """Return the new issue in `repository`, which has copies of the comments."""
        moved_issue = self._new_issue(
            repository, issue.title, issue.body, issue.author, created_at=issue.created_at
        )
        for comment in issue.comments:
            self._add_comment(moved_issue, comment.body, comment.author, comment.internal)
        self._update_issue(issue, "transferred", "maintainer", moved_to=moved_issue)
        return moved_issue

    def post_comment(self, issue, body, author="reporter", internal=False):
        comment = self._add_comment(issue, body, author, internal)
        self._emit_event("commented", comment, author)
        return comment

    def delete_comment_as(self, comment, actor="maintainer"):
        comment.issue.comments.remove(comment)
        self._emit_event("comment deleted", comment, actor)

    def add_reaction(self, comment, name, author="maintainer"):
        comment.reactions.append(Reaction(next(self._ids), author, name, self.now()))
        return comment.reactions[-1]

    def _new_issue(self, repository, title, body, author, **fields):
        fields = {"created_at": self.now(), "updated_at": self.now(), **fields}
        number = next(repository.numbers)
        issue = Issue(next(self._ids), number, repository, title, body, author, **fields)
        repository.issues[number] = issue
        return issue

    def _add_comment(self, issue, body, author, internal):
        issue.updated_at = now = self.now()
        comment = Comment(next(self._ids), issue, author, body, now, now, internal)
        issue.comments.append(comment)
        return comment

    def _update_issue(self, issue, event, actor, **fields):
        before = {name: getattr(issue, name) for name in fields}
        vars(issue).update(fields, updated_at=self.now())
        self._emit_event(event, issue, actor, before=before)

    def _before_request(self):
        self.calls.append(request.endpoint)
        if self.checks:
            self._check_request()
        for name, hook in list(self.git_hooks.items()):
            if f"/{name}.git/" in request.path:
                hook()
        if self.before[request.endpoint]:
            return self.before[request.endpoint].pop(0)()
        return self._sample_failure()

    def _after_request(self, response):
        if self.checks:
            self._check_response(response)
        if self.after[request.endpoint]:
            return self.after[request.endpoint].pop(0)() or response
        return self._sample_failure() or response

    def _sample_failure(self):
        if self._random.random() < self.failure_rate / 2:
            return make_error_responder(self._random.choice([500, 502, 503]))()
        return None


def make_error_responder(status, message="Server Error", **headers):
    def respond():
        response = jsonify(message=message)
        response.status_code = status
        response.headers.update({name.replace("_", "-"): value for name, value in headers.items()})
        return response

    return respond


def abort_with_error(status, message):
    abort(make_error_responder(status, message)())
