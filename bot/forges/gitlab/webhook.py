"""Authenticates and parses GitLab's webhook deliveries. The receiver imports only this module."""

import hashlib
import hmac
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

from bot.forges import events
from bot.forges.events import Event, MalformedPayloadError, UnauthenticatedError
from bot.forges.interface import MARKER_PREFIX, IssueRef, RepositoryRef, validate_id

SIGNING_TOKEN_PREFIX = "whsec_"


@dataclass(frozen=True)
class HookSecret:
    """A hook's signing token (GitLab 19.0 and later), or the SHA-256 of its secret token."""

    token_digest: str = field(default="", repr=False)
    signing_token: str = field(default="", repr=False)

    @classmethod
    def from_token(cls, token: str) -> Self:
        if token.startswith(SIGNING_TOKEN_PREFIX):
            return cls(signing_token=token)
        return cls(token_digest=_hash_token(token))

    def verify_delivery(self, headers: Mapping[str, str], body: bytes) -> bool:
        """With a signing token, require a valid signature whose timestamp is within 5 minutes."""
        if not self.signing_token:
            token = headers.get("X-Gitlab-Token", "")
            return bool(token) and hmac.compare_digest(_hash_token(token), self.token_digest)
        try:
            Webhook(self.signing_token).verify(body, dict(headers), json_parse=False)
        except WebhookVerificationError, EmptyWebhookSecretError, ValueError:
            return False  # `ValueError`: the token is not base64, or a header is not encodable.
        return True


def parse_delivery(
    headers: Mapping[str, str],
    body: bytes,
    host: str,
    find_secret: Callable[[int], HookSecret | None],
) -> list[Event]:
    """Authenticate `body` with `find_secret(project_id)`, and return its events."""
    if not (headers.get("webhook-signature") or headers.get("X-Gitlab-Token")):
        raise UnauthenticatedError("The delivery has neither a signature nor a token")
    try:
        payload = json.loads(body)
        project_id = _get_project_id(payload)
    except events.PARSE_ERRORS:
        raise UnauthenticatedError("The delivery has no project id") from None
    secret = find_secret(project_id)
    if not (secret and secret.verify_delivery(headers, body)):
        raise UnauthenticatedError("The delivery does not match its project's secret")
    delivery_id = headers.get("webhook-id") or headers.get("Idempotency-Key") or ""
    if not re.fullmatch(r"[!-~]{1,100}", delivery_id):  # Before 17.4 there is neither header.
        delivery_id = hashlib.sha256(body).hexdigest()  # `body` includes the action and the time.
    try:
        return _parse_payload(payload, host, delivery_id)
    except events.PARSE_ERRORS:
        return []  # GitLab disables a hook after repeated error responses.


def parse_event(body: bytes, host: str, delivery_id: str) -> list[Event]:
    """Parse a trusted payload, without authentication."""
    try:
        return _parse_payload(json.loads(body), host, delivery_id)
    except events.PARSE_ERRORS:
        raise MalformedPayloadError("The payload is not a GitLab project hook event") from None


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="surrogatepass")).hexdigest()


def _get_project_id(payload: Any) -> int:
    return validate_id(payload["project"].get("id") or payload["project_id"])


def _parse_payload(payload: Any, host: str, delivery_id: str) -> list[Event]:
    project, kind = payload["project"], payload["object_kind"]
    name = project["path_with_namespace"]
    if not re.fullmatch(r"[\w.+/-]{1,1000}", name):
        raise ValueError("Invalid path_with_namespace")
    repository = RepositoryRef(host, _get_project_id(payload), name)
    if kind == "push" and payload["ref"] == f"refs/heads/{project['default_branch']}":
        return [events.DefaultBranchPushed(repository)]
    if kind in ("issue", "work_item"):
        issue = _parse_issue_ref(repository, payload["object_attributes"])
        return [events.IssueChanged(issue, _parse_action(payload), delivery_id)]
    if kind == "note" and _is_command(note := payload["object_attributes"]):
        issue = _parse_issue_ref(repository, payload.get("issue") or payload["work_item"])
        return [events.CommandReceived(issue, validate_id(note["id"]))]
    return []


def _parse_issue_ref(repository: RepositoryRef, issue: Any) -> IssueRef:
    return repository.build_issue_ref(validate_id(issue["id"]), validate_id(issue["iid"]))


def _parse_action(payload: Any) -> Literal["opened", "edited", "changed"]:
    action, changes = payload["object_attributes"].get("action"), payload.get("changes") or {}
    if action == "open":
        return "opened"
    is_edit = action == "update" and ("title" in changes or "description" in changes)
    return "edited" if is_edit else "changed"


def _is_command(note: Any) -> bool:
    return (
        note["noteable_type"] in ("Issue", "WorkItem")
        and note.get("action", "create") == "create"  # Before 16.11, only new notes are sent.
        and not note.get("system")
        and not note["note"].startswith(MARKER_PREFIX)
        and bool(events.COMMAND_PATTERN.search(note["note"]))
    )
