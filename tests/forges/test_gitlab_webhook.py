"""Authenticating and parsing GitLab's webhook deliveries."""

import json
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from requests.structures import CaseInsensitiveDict

from bot.forges.events import (
    CommandReceived,
    DefaultBranchPushed,
    Event,
    MalformedPayloadError,
    UnauthenticatedError,
)
from bot.forges.gitlab.webhook import HookSecret, parse_delivery, parse_event
from bot.forges.interface import RepositoryRef
from tests.support.fake_gitlab import FakeGitLab
from tests.support.gitlab_hooks import build_headers

HOST = "git.example"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


class HookCase:
    """A fake GitLab with one signed delivery. It runs no server."""

    def __init__(self, version="19.2.0"):
        self.fake = FakeGitLab(version=version)
        self.repository = self.fake.add_repository("acme/web/shop", "missing-directory")
        self.token = self.fake.get_hook_token(self.repository)
        self.issue = self.fake.open_issue(self.repository, "The total is wrong")
        ((_, self.headers, self.body),) = self.fake.take_deliveries()

    def parse(self, headers, body):
        secrets = {self.repository.id: HookSecret.from_token(self.token)}
        return parse_delivery(CaseInsensitiveDict(headers), body, HOST, secrets.get)

    def take_events(self):
        return [
            item for _, *delivery in self.fake.take_deliveries() for item in self.parse(*delivery)
        ]

    def sign_body(self, body, **options):
        return build_headers(self.fake, self.repository.extra["hooks"][0], body, **options)


@pytest.mark.parametrize("version", ["19.2.0", "17.4.0", "16.0.0"])
def test_event_parsing(version):
    case = HookCase(version)
    fake, issue = case.fake, case.issue
    assert case.parse(case.headers, case.body) == case.parse(case.headers, case.body)
    fake.open_issue(case.repository, "A task", type="task", confidential=True)
    fake.edit_issue(issue, body="More")
    fake.set_labels(issue, "bug")
    fake.make_confidential(issue)
    fake.close_issue(issue)
    events = case.take_events()
    assert [event.action for event in events] == ["opened", "edited"] + ["changed"] * 3
    assert len({event.delivery_id for event in events}) == len(events)
    for text in ("Thanks, localizer", "<!-- localizer -->\nTry /localize", "delocalize"):
        fake.post_comment(issue, text)
    command = fake.post_comment(issue, "@bot LOCALIZE v2", internal=True)
    fake._emit_event("comment edited", command, "reporter")
    repository = RepositoryRef(HOST, case.repository.id, "acme/web/shop")
    assert case.take_events() == [
        CommandReceived(repository.build_issue_ref(issue.id, 1), command.id)
    ]


def test_only_default_branch_pushes_and_user_notes_on_issues_are_events():
    project = {"id": 7, "path_with_namespace": "a/b", "default_branch": "trunk"}
    note = {"id": 3, "note": "/localize", "noteable_type": "Issue"}

    def parse_payload(kind, **fields):
        payload = {"object_kind": kind, "project": project, "issue": {"id": 9, "iid": 1}, **fields}
        return parse_event(json.dumps(payload).encode(), HOST, "replay")

    assert parse_payload("push", ref="refs/heads/trunk") == [
        DefaultBranchPushed(RepositoryRef(HOST, 7, "a/b"))
    ]
    assert parse_payload("push", ref="refs/heads/main") == parse_payload("emoji") == []
    assert parse_payload("note", object_attributes=note)
    assert not parse_payload("note", object_attributes={**note, "system": True})
    assert not parse_payload("note", object_attributes={**note, "noteable_type": "MergeRequest"})
    with pytest.raises(MalformedPayloadError):
        parse_payload("issue")


def test_a_signature_must_be_recent_and_cannot_be_replaced_by_a_token():
    case = HookCase()
    headers, body = case.headers, case.body
    rotated = f"v1,AAAA {headers['webhook-signature']}"
    assert case.parse({**headers, "webhook-signature": rotated}, body)
    for invalid_headers in (
        case.sign_body(body, age=400),
        case.sign_body(body, age=-400),
        {**headers, "webhook-id": "another"},
        {**headers, "webhook-timestamp": "9" * 400},
        {**headers, "webhook-timestamp": "nan"},
        {**headers, "webhook-signature": "v1"},
        {**headers, "webhook-signature": "v1,é\udcff"},
        {"X-Gitlab-Token": case.token},
    ):
        with pytest.raises(UnauthenticatedError):
            case.parse(invalid_headers, body)


@pytest.mark.parametrize("version", ["19.2.0", "17.4.0"])
def test_a_secret_authenticates_only_its_own_project(version):
    case = HookCase(version)
    other = case.fake.add_repository("acme/other", "missing-directory")
    other_headers = build_headers(case.fake, other.extra["hooks"][0], case.body)
    with pytest.raises(UnauthenticatedError):
        case.parse(other_headers, case.body)
    for body in (b"", b"[" * 100_000, b"\xff", b'{"project": {"id": 1}}', b'{"project": 1}'):
        with pytest.raises(UnauthenticatedError):
            case.parse(case.sign_body(body), body)


def test_an_empty_or_invalid_secret_rejects_deliveries_and_repr_hides_secrets():
    case = HookCase()
    headers = build_headers(case.fake, {"token": "", "signing_token": "whsec_"}, case.body)
    for secret in (
        HookSecret(),
        HookSecret.from_token(""),
        HookSecret.from_token("whsec_"),
        HookSecret.from_token("whsec_A"),
        HookSecret.from_token("whsec_é"),
    ):
        assert not secret.verify_delivery(headers, case.body)
    assert repr(HookSecret("digest", case.token)) == "HookSecret()"


@given(st.data())
def test_a_changed_byte_or_header_is_rejected(data):
    case = HookCase()
    headers, body = dict(case.headers), bytearray(case.body)
    name = data.draw(st.sampled_from(["", "webhook-id", "webhook-timestamp", "webhook-signature"]))
    if name:
        headers[name] = data.draw(st.text(st.characters()))
    else:
        body[data.draw(st.integers(0, 200))] ^= data.draw(st.integers(1, 255))
    with pytest.raises(UnauthenticatedError):
        case.parse(headers, bytes(body))


@given(st.booleans(), st.data(), JSON)
def test_unexpected_content_in_an_authenticated_delivery_never_raises(is_note, data, value):
    case = HookCase()
    case.fake.post_comment(case.issue, "/localize")
    payload = json.loads(case.fake.outbox[0].body if is_note else case.body)
    locations = [(payload, key) for key in payload if key != "project"]
    for part in [part for part in payload.values() if isinstance(part, dict)]:
        locations += [(part, key) for key in part if (part, key) != (payload["project"], "id")]
    part, key = locations[data.draw(st.integers(0, len(locations) - 1))]
    part[key] = value
    body = json.dumps(payload).encode()
    events = case.parse(case.sign_body(body), body)
    assert all(isinstance(event, Event) for event in events)
    with suppress(MalformedPayloadError):
        assert len(parse_event(body, HOST, "replay")) == len(events)


def test_the_receiver_does_not_load_python_gitlab():
    code = "import sys, bot.forges.gitlab.webhook; print('gitlab' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
