"""The fake GitHub reports violations of the published specs."""

import pytest
import requests
from jsonschema import ValidationError

from tests.support.fake_github import FakeGitHub


@pytest.fixture
def github():
    with FakeGitHub().serve() as github:
        yield github


def test_invalid_requests_and_responses_are_reported(github):
    github.before["create_comment"].append(lambda: ({"id": "not a number"}, 201))
    requests.post(
        f"{github.url}/api/v3/repos/acme/shop/issues/1/comments",
        json={"text": "the key should be `body`"},
        headers={"X-GitHub-Api-Version": "2022-11-28"},
        timeout=10,
    )
    request_violation, response_violation = github.violations
    assert "'body' is a required property" in request_violation
    assert "'not a number' is not of type 'integer'" in response_violation


def test_a_query_for_an_unknown_field_is_reported(github):
    token = github.create_action_token(github.add_repository("acme/shop", None))
    requests.post(
        f"{github.url}/api/graphql",
        json={"query": "{ colour }", "variables": {}},
        headers={"Authorization": f"Bearer {token}"},
        timeout=10,
    )
    [violation] = github.violations
    assert "Cannot query field 'colour'" in violation


def test_an_invalid_payload_is_not_sent(github):
    with pytest.raises(ValidationError, match="7 is not of type 'string'"):
        github.open_issue(github.add_repository("acme/shop", None), title=7)
