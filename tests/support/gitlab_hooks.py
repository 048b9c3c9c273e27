"""The fake GitLab's project hooks, and what they send."""

import hmac
import json
import secrets
import time
from base64 import b64decode, b64encode
from dataclasses import replace
from urllib.parse import urlsplit
from uuid import uuid4

from flask import request

from tests.support.fake_forge import Delivery, abort_with_error
from tests.support.gitlab_http import PROJECT, Routes, paginate
from tests.support.gitlab_issues import get_author
from tests.support.gitlab_projects import serialize_project
from tests.support.gitlab_spec import validate_payload

routes = Routes()
_HEADERS = {
    "issues_events": "Issue Hook",
    "confidential_issues_events": "Confidential Issue Hook",
    "note_events": "Note Hook",
    "confidential_note_events": "Confidential Note Hook",
    "push_events": "Push Hook",
}
_ISSUE_ACTIONS = {
    **dict.fromkeys(("edited", "labelled", "made confidential"), "update"),
    **{"opened": "open", "closed": "close", "transferred": "close", "reopened": "reopen"},
}
_NOTE_ACTIONS = {"commented": "create", "comment edited": "update"}


def create_initial_hook(fake):
    hook = {"id": next(fake._ids), "url": "https://bot.invalid/webhooks/gitlab"}
    hook |= dict.fromkeys(_HEADERS, True)
    if fake.is_at_least(19, 0):
        return {**hook, "signing_token": f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"}
    return {**hook, "token": secrets.token_hex()}


@routes.add(f"{PROJECT}/hooks")
def list_hooks(fake, project):
    return paginate(
        fake,
        fake.require_project(project, 40).extra["hooks"],
        lambda hook: _serialize_hook(fake, hook),
    )


@routes.add(f"{PROJECT}/hooks", "POST")
def create_hook(fake, project):
    hooks = fake.require_project(project, 40).extra["hooks"]
    hooks.append({"id": next(fake._ids), "push_events": True, **_read_hook_fields(fake)})
    return _serialize_hook(fake, hooks[-1]), 201


@routes.add(f"{PROJECT}/hooks/<int:number>", "PUT")
def edit_hook(fake, project, number):
    (hook,) = [
        hook for hook in fake.require_project(project, 40).extra["hooks"] if hook["id"] == number
    ]
    hook.update(_read_hook_fields(fake))
    return _serialize_hook(fake, hook)


def _read_hook_fields(fake):
    if urlsplit(request.json["url"]).hostname == "localhost":
        abort_with_error(422, "Invalid url given")
    unknown = () if fake.is_at_least(19, 0) else ("signing_token",)
    return {name: value for name, value in request.json.items() if name not in unknown}


def _serialize_hook(fake, hook):
    public_fields = {name: value for name, value in hook.items() if not name.endswith("token")}
    if fake.is_at_least(19, 0):
        public_fields["signing_token_present"] = "signing_token" in hook
    return {"alert_status": "executable", **dict.fromkeys(_HEADERS, False), **public_fields}


def build_deliveries(fake, event, subject, actor, before=()):
    if event == "pushed":
        ref = f"refs/heads/{serialize_project(subject)['default_branch']}"
        fields = {"object_kind": "push", "ref": ref, "project_id": subject.id}
        return _build_hook_deliveries(fake, subject, "push_events", fields)
    user = {"user": fake.serialize_account(actor)}
    if action := _ISSUE_ACTIONS.get(event):
        previous = _serialize_issue(fake, replace(subject, **dict(before)))
        changes = {
            name: {"previous": previous[name], "current": value}
            for name, value in _serialize_issue(fake, subject).items()
            if value != previous[name]
        }
        fields = {
            "object_kind": "work_item" if subject.type in ("task", "incident") else "issue",
            "object_attributes": {**_serialize_issue(fake, subject), "action": action},
            "changes": changes,
        }
        trigger = "confidential_" * subject.confidential + "issues_events"
        deliveries = _build_hook_deliveries(fake, subject.repository, trigger, fields | user)
        if event == "transferred":
            deliveries += build_deliveries(fake, "opened", subject.moved_to, actor)
        return deliveries
    if action := _NOTE_ACTIONS.get(event):
        return _build_note_deliveries(fake, subject, action, user)
    return []


def _build_note_deliveries(fake, comment, action, user):
    note = {"id": comment.id, "note": comment.body, "noteable_type": "Issue", "system": False}
    if fake.is_at_least(16, 11):
        note["action"] = action
    elif action != "create":
        return []
    issue = comment.issue
    kind = "confidential_" * (comment.internal or issue.confidential) + "note"
    fields = {"object_kind": "note", "event_type": kind, "issue": _serialize_issue(fake, issue)}
    fields["object_attributes"] = note
    return _build_hook_deliveries(fake, issue.repository, f"{kind}_events", fields | user)


def _serialize_issue(fake, issue):
    return {
        "id": issue.id,
        "iid": issue.number,
        "title": issue.title,
        "description": issue.body,
        "author_id": fake.user_ids[get_author(issue)],
        "confidential": issue.confidential,
        "labels": [{"title": label} for label in issue.labels],
        "updated_at": f"{issue.updated_at:%Y-%m-%d %H:%M:%S} UTC",
    }


def _build_hook_deliveries(fake, repository, trigger, fields):
    payload = {**fields, "project": serialize_project(repository)}
    if fake.checks:
        fake.violations += validate_payload(payload)
    body = json.dumps(payload).encode()
    return [
        Delivery(urlsplit(hook["url"]).path, build_headers(fake, hook, body, trigger), body)
        for hook in repository.extra["hooks"]
        if hook.get(trigger) and hook.get("alert_status", "executable") == "executable"
    ]


def build_headers(fake, hook, body, trigger="issues_events", age=0):
    delivery, timestamp = str(uuid4()), str(int(time.time() - age))
    headers = {"Content-Type": "application/json", "X-Gitlab-Event": _HEADERS[trigger]}
    if fake.is_at_least(17, 4):
        headers["Idempotency-Key"] = delivery
    if fake.is_at_least(19, 0):
        headers |= {"webhook-id": delivery, "webhook-timestamp": timestamp}
    if "token" in hook:
        headers["X-Gitlab-Token"] = hook["token"]
    if "signing_token" in hook:
        key = b64decode(hook["signing_token"].removeprefix("whsec_"))
        signature = hmac.digest(key, f"{delivery}.{timestamp}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{b64encode(signature).decode()}"
    return headers
