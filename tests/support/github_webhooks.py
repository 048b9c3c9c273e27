"""The deliveries that the fake sends."""

import hashlib
import hmac
import json
import uuid

from tests.support.fake_forge import Delivery
from tests.support.github_app import SECRET
from tests.support.github_records import get_default_branch, get_installation_id

_ISSUE_ACTIONS = {
    "opened": "opened",
    "edited": "edited",
    "closed": "closed",
    "reopened": "reopened",
    "issue deleted": "deleted",
}


def sign_delivery(payload, event="issues", secret=SECRET):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    headers = {
        "Content-Type": "application/json",
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": str(uuid.uuid4()),
        "X-Hub-Signature-256": f"sha256={signature}",
    }
    return Delivery("/webhooks/github", headers, body)


class Webhooks:
    def _emit_event(self, event, subject, actor, before=None):
        if event in _ISSUE_ACTIONS:
            edits = {
                key: {"from": before[key] or ""}
                for key in ("title", "body")
                if key in (before or ())
            }
            changes = {"changes": edits} if event == "edited" else {}
            self._send_issue_event(subject, actor, _ISSUE_ACTIONS[event], **changes)
        elif event == "labelled":
            for name in sorted({*before["labels"]} ^ {*subject.labels}):
                action = "labeled" if name in subject.labels else "unlabeled"
                self._send_issue_event(subject, actor, action, label={"name": name})
        elif event == "transferred":
            moved_issue = subject.moved_to
            self._send_issue_event(
                subject, actor, "transferred", changes=self._serialize_location("new", moved_issue)
            )
            self._send_issue_event(
                moved_issue, actor, "opened", changes=self._serialize_location("old", subject)
            )
        elif event in ("commented", "comment deleted"):
            action = "created" if event == "commented" else "deleted"
            comment = self.serialize_comment(subject)
            self._send_issue_event(subject.issue, actor, action, "issue_comment", comment=comment)
        elif event == "pushed":
            self._send_repository_event(
                subject, actor, "push", ref=f"refs/heads/{get_default_branch(subject)}"
            )
        elif event == "renamed":
            changes = {"repository": {"name": {"from": subject.former_names[-1].split("/")[-1]}}}
            self._send_repository_event(
                subject, actor, "repository", action="renamed", changes=changes
            )
        elif event in ("installed", "uninstalled", "repository deleted"):
            # GitHub's spec says that an App gets no `repository` event for a deletion.
            self._send_selection_event(
                subject, actor, "added" if event == "installed" else "removed"
            )

    def _serialize_location(self, prefix, issue):
        return {
            f"{prefix}_issue": self.serialize_issue(issue),
            f"{prefix}_repository": self.serialize_repository(issue.repository),
        }

    def _send_issue_event(self, issue, actor, action, event="issues", **fields):
        fields |= {"action": action, "issue": self.serialize_issue(issue)}
        self._send_repository_event(issue.repository, actor, event, **fields)

    def _send_repository_event(self, subject, actor, event, **fields):
        installation = self.installations.get(get_installation_id(subject))
        if (
            installation
            and not installation.suspended_at
            and subject.installed
            and event in self.events
        ):
            fields |= {
                "installation": {"id": installation.id},
                "repository": self.serialize_repository(subject),
            }
            self._send(event, actor, **fields)

    def _send_selection_event(self, repository, actor, action):
        installation = self.installations.get(get_installation_id(repository))
        if installation and (repository.installed or action == "removed"):
            lists = {"repositories_added": [], "repositories_removed": []}
            lists[f"repositories_{action}"] = [{"id": repository.id, "full_name": repository.name}]
            self._send_installation_event(
                installation, action, "installation_repositories", actor, **lists
            )

    def _send_installation_event(
        self, installation, action, event="installation", actor="maintainer", **fields
    ):
        self._send(
            event,
            actor,
            action=action,
            installation=self.serialize_installation(installation),
            **fields,
        )

    def _send(self, event, actor, **payload):
        # Real payloads differ in their timestamps. The fake's clock may be frozen.
        avatar = f"https://example.com/avatar?v={next(self._serials)}"
        payload["sender"] = {**self.serialize_user(actor), "avatar_url": avatar}
        completed = self._spec.complete_payload(event, payload) if self.checks else payload
        self.outbox.append(sign_delivery(completed, event))
