"""Authenticating and parsing GitHub's webhook deliveries."""

import json
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from requests.structures import CaseInsensitiveDict

from bot.core.settings import GitHubSettings
from bot.forges.events import (
    AccessChanged,
    CommandReceived,
    DefaultBranchPushed,
    IssueChanged,
    MalformedPayloadError,
    UnauthenticatedError,
)
from bot.forges.github.webhook import parse_delivery, parse_event
from tests.support.fake_github import FakeGitHub
from tests.support.github_app import SECRET
from tests.support.github_case import GitHubCase
from tests.support.github_records import INSTALLATION_ID
from tests.support.github_webhooks import sign_delivery

SETTINGS = GitHubSettings("https://github.com", "", "", webhook_secret=SECRET)


def parse(delivery, settings=SETTINGS):
    return parse_delivery(CaseInsensitiveDict(delivery.headers), delivery.body, settings)


@cache
def get_payload_bodies():
    """Return one payload body for each event name."""
    github = FakeGitHub(checks=False)
    shop = github.add_repository("acme/shop", None)
    github.post_comment(github.open_issue(shop, "Broken"), "/localize")
    github.notify_push(shop)
    github.rename_repository(shop, "acme/store")
    github.delete_installation()
    return {item.headers["X-GitHub-Event"]: item.body for item in github.outbox}


def build_payload(event, **changes):
    return json.loads(get_payload_bodies()[event]) | changes


class TestFakeDeliveries(GitHubCase):
    def take_events(self):
        deliveries = self.github.take_deliveries()
        return [event for item in deliveries for event in parse(item, self.github.get_settings())]

    def test_issue_lifecycle_events(self):
        other = self.github.add_repository("acme/other", None)
        self.take_events()
        issue = self.github.open_issue(self.shop, "Broken")
        self.github.edit_issue(issue, body="Very")
        self.github.set_labels(issue, "bug")
        self.github.set_labels(issue)
        self.github.close_issue(issue)
        self.github.reopen_issue(issue)
        moved = self.github.transfer_issue(issue, other)
        self.github.delete_issue(moved)
        events = self.take_events()
        assert [item.action for item in events] == ["opened", "edited", *["changed"] * 7]
        assert events[0].issue == self.ref.build_issue_ref(issue.id, issue.number)
        assert events[-2].issue == self.github.get_repository_ref(other).build_issue_ref(
            moved.id, moved.number
        )
        assert len({item.delivery_id for item in events}) == len(events)

    def test_only_a_users_new_issue_comment_is_a_command(self):
        issue = self.github.open_issue(self.shop, "Broken")
        pull_request = self.github.open_issue(self.shop, "Fix", extra={"pull_request": True})
        self.take_events()
        command = self.github.post_comment(issue, "@bot Localize please")
        self.github.post_comment(issue, "The localizer is wrong")
        self.github.post_comment(issue, "/localize", "other[bot]")
        self.github.post_comment(pull_request, "/localize")
        self.github.delete_comment_as(command)
        assert self.take_events() == [
            CommandReceived(self.ref.build_issue_ref(issue.id, 1), command.id)
        ]

    def test_access_change_events(self):
        self.github.notify_push(self.shop)
        self.github.rename_repository(self.shop, "acme/store")
        self.github.suspend()
        self.github.suspend(undo=True)
        self.github.add_installation("globex")
        self.github.delete_repository(self.shop)
        self.github.delete_installation()
        events = self.take_events()
        assert events.pop(1) == DefaultBranchPushed(self.ref)
        assert [(item.removed_repository_ids, item.removed_installation_id) for item in events] == [
            *[((), 0)] * 5,
            ((self.shop.id,), 0),
            ((), INSTALLATION_ID),
        ]


@pytest.mark.parametrize("signature", [None, "", "sha256=", "sha256=" + "0" * 64, "é\udcff"])
def test_the_signature_is_checked_before_parsing(signature):
    headers = {"X-GitHub-Event": "issues"}
    if signature is not None:
        headers["X-Hub-Signature-256"] = signature
    with pytest.raises(UnauthenticatedError):
        parse_delivery(headers, b"not JSON", SETTINGS)


def test_an_empty_secret_rejects_every_delivery():
    with pytest.raises(UnauthenticatedError):
        parse(
            sign_delivery(build_payload("issues"), secret=""), replace(SETTINGS, webhook_secret="")
        )


def test_changing_unsigned_headers_creates_no_new_event():
    assert parse(sign_delivery(build_payload("issues"))) == parse(
        sign_delivery(build_payload("issues"))
    )
    for event in ("repository", "installation"):
        with pytest.raises(MalformedPayloadError):
            parse(sign_delivery(build_payload("issues", action="deleted"), event))


@pytest.mark.parametrize(
    ("event", "changes", "expected_types"),
    [
        ("issues", {"action": "labeled", "sender": {"type": "Bot"}}, [IssueChanged]),
        ("issues", {"action": "assigned"}, []),
        ("push", {"ref": "refs/tags/main"}, []),
        ("push", {"ref": "refs/heads/other"}, []),
        ("push", {"deleted": True}, []),
        (
            "repository",
            {"action": "edited", "changes": {"default_branch": {}}},
            [DefaultBranchPushed],
        ),
        ("repository", {"action": "edited", "changes": {"topics": {}}}, []),
        ("repository", {"action": "privatized"}, [AccessChanged]),
    ],
)
def test_event_filtering(event, changes, expected_types):
    assert [
        type(item) for item in parse(sign_delivery(build_payload(event, **changes), event))
    ] == expected_types


def test_events_that_the_fake_does_not_send():
    [deleted] = parse(sign_delivery(build_payload("repository", action="deleted"), "repository"))
    assert deleted.removed_repository_ids == (build_payload("repository")["repository"]["id"],)
    [renamed] = parse(sign_delivery({"installation": {"id": 1}}, "installation_target"))
    assert renamed == AccessChanged("github.com", renamed.delivery_id)
    assert parse(sign_delivery({"zen": "Hello"}, "ping")) == parse(sign_delivery({}, "star")) == []


def test_only_an_action_may_lack_an_installation():
    without_installation = sign_delivery(
        {key: value for key, value in build_payload("issues").items() if key != "installation"}
    )
    [event] = parse_event("issues", without_installation.body, "github.com", "run 1")
    assert (event.issue.installation_id, event.delivery_id) == (0, "run 1")
    with pytest.raises(MalformedPayloadError, match="on the App"):
        parse(without_installation)


@pytest.mark.parametrize("body", [b"", b"\xff", b"[" * 100_000, b"payload=%7B%7D"], ids=len)
def test_a_non_json_body_is_malformed(body):
    with pytest.raises(MalformedPayloadError):
        parse(sign_delivery(body))


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=9)
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.just("id"), SCALARS)


@settings(max_examples=300)
@given(st.data())
def test_a_corrupt_payload_raises_only_the_documented_errors(data):
    names = st.sampled_from(sorted(get_payload_bodies()))
    parent = root = {"payload": build_payload(event := data.draw(names))}
    key = "payload"
    while isinstance(parent[key], dict) and parent[key] and data.draw(st.integers(0, 3)):
        parent, key = parent[key], data.draw(st.sampled_from(sorted(parent[key])))
    parent[key] = data.draw(VALUES)
    secret = data.draw(st.sampled_from([SECRET] * 9 + ["another"]))
    with suppress(MalformedPayloadError, UnauthenticatedError):
        events = parse(sign_delivery(root["payload"], data.draw(st.just(event) | names), secret))
        assert secret == SECRET
        assert len({*events}) <= 1  # Hashable, so they hold no list or dict from the payload.


def test_the_receiver_does_not_load_pygithub():
    script = "import sys, bot.forges.github.webhook; print('github' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"False"
