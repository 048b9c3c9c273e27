"""Authenticates and parses GitHub's webhook deliveries. The receiver imports only this module."""

import hashlib
import hmac
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bot.core.settings import GitHubSettings
from bot.forges import events
from bot.forges.events import Event, MalformedPayloadError, UnauthenticatedError
from bot.forges.interface import MARKER_PREFIX, IssueRef, RepositoryRef, validate_id

_FULL_NAME = re.compile(r"[\w-]{1,100}/(?!\.\.?$)[\w.-]{1,100}", re.ASCII)
_ISSUE_ACTIONS = (
    *("labeled", "unlabeled", "typed", "untyped", "locked", "unlocked"),
    *("opened", "closed", "reopened", "transferred", "deleted"),
)


def parse_delivery(
    headers: Mapping[str, str], body: bytes, settings: GitHubSettings
) -> list[Event]:
    """Verify the signature of `body` with `settings.webhook_secret`, and return its events."""
    secret = settings.webhook_secret.encode(errors="surrogateescape")
    expected = f"sha256={hmac.new(secret, body, hashlib.sha256).hexdigest()}"
    signature = headers.get("X-Hub-Signature-256", "").encode(errors="replace")
    if not (secret and hmac.compare_digest(expected.encode(), signature)):
        raise UnauthenticatedError("The signature is missing or does not match the webhook secret.")
    # `X-GitHub-Delivery` is not signed, so a replayed delivery could change it.
    delivery_id = hashlib.sha256(body).hexdigest()[:32]
    event_name = headers.get("X-GitHub-Event", "")
    return parse_event(event_name, body, settings.host, delivery_id, is_app=True)


def parse_event(
    event_name: str, body: bytes, host: str, delivery_id: str, *, is_app: bool = False
) -> list[Event]:
    """Parse a trusted payload, such as an Action's. With `is_app`, require an installation."""
    if not (parse := getattr(_PayloadParser, f"parse_{event_name}", None)):
        return []
    try:
        return list(parse(_PayloadParser(json.loads(body), host, delivery_id, is_app)))
    except events.PARSE_ERRORS as error:
        # The messages of other errors can contain parts of the payload.
        reason = f"no {error}" if isinstance(error, KeyError) else type(error).__name__
        hint = " Set this URL on the App, not on a repository webhook." if is_app else ""
        raise MalformedPayloadError(f"Not GitHub's {event_name} event ({reason}).{hint}") from None


@dataclass(frozen=True)
class _PayloadParser:
    """Has a method `parse_NAME` for each event name that the bot handles."""

    payload: Any
    host: str
    delivery_id: str
    is_app: bool

    def parse_issues(self) -> list[Event]:
        action = self.payload["action"]
        is_transfer = "old_issue" in (self.payload.get("changes") or {})
        if action in ("opened", "edited") and not is_transfer:
            return [events.IssueChanged(self._get_issue(), action, self.delivery_id)]
        if action in _ISSUE_ACTIONS:
            return [events.IssueChanged(self._get_issue(), "changed", self.delivery_id)]
        return []

    def parse_issue_comment(self) -> list[Event]:
        action = self.payload["action"]
        is_on_pull_request = self.payload["issue"].get("pull_request") is not None
        if action not in ("created", "deleted") or is_on_pull_request:
            return []
        comment = self.payload["comment"]
        has_marker = comment["body"].startswith(MARKER_PREFIX)
        if action == "deleted" and has_marker:
            return [events.IssueChanged(self._get_issue(), "changed", self.delivery_id)]
        # With a personal access token, the sender of the bot's own comment has the type User.
        if action == "deleted" or has_marker or self.payload["sender"]["type"] == "Bot":
            return []
        if not events.COMMAND_PATTERN.search(comment["body"]):
            return []
        return [events.CommandReceived(self._get_issue(), validate_id(comment["id"]))]

    def parse_push(self) -> list[Event]:
        default_ref = "refs/heads/" + self.payload["repository"]["default_branch"]
        if self.payload["ref"] != default_ref or self.payload.get("deleted"):
            return []
        return [events.DefaultBranchPushed(self._get_repository())]

    def parse_repository(self) -> list[Event]:
        action, repository = self.payload["action"], self._get_repository()
        # The event name is not signed, so an issue's deletion could be replayed under this name.
        if "issue" in self.payload:
            raise ValueError
        if action == "edited":
            is_branch_changed = "default_branch" in self.payload["changes"]
            return [events.DefaultBranchPushed(repository)] if is_branch_changed else []
        removed_ids = (repository.id,) if action == "deleted" else ()
        return [events.AccessChanged(self.host, self.delivery_id, removed_ids)]

    def parse_installation(self) -> list[Event]:
        validate_id(self.payload["installation"]["app_id"])  # Other `deleted` events lack it.
        removed_id = self._get_installation_id() if self.payload["action"] == "deleted" else 0
        return [
            events.AccessChanged(self.host, self.delivery_id, removed_installation_id=removed_id)
        ]

    def parse_installation_repositories(self) -> list[Event]:
        self._get_installation_id()
        removed_ids = (validate_id(item["id"]) for item in self.payload["repositories_removed"])
        return [events.AccessChanged(self.host, self.delivery_id, tuple(removed_ids))]

    def parse_installation_target(self) -> list[Event]:
        self._get_installation_id()
        return [events.AccessChanged(self.host, self.delivery_id)]

    def _get_installation_id(self) -> int:
        if not self.is_app and self.payload.get("installation") is None:
            return 0
        return validate_id(self.payload["installation"]["id"])

    def _get_repository(self) -> RepositoryRef:
        name, repository_id = (self.payload["repository"][key] for key in ("full_name", "id"))
        if not _FULL_NAME.fullmatch(name):
            raise ValueError
        installation_id = self._get_installation_id()
        return RepositoryRef(self.host, validate_id(repository_id), name, installation_id)

    def _get_issue(self) -> IssueRef:
        issue_id, number = (validate_id(self.payload["issue"][key]) for key in ("id", "number"))
        return self._get_repository().build_issue_ref(issue_id, number)
