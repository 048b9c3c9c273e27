"""The fake GitLab against Gitbeaker, an independent client with type declarations."""

import json
import subprocess
from pathlib import Path

from tests.support.gitlab_case import serve_gitlab
from tests.support.gitlab_spec import RESPONSE_TYPES, validate_response

SCRIPT = Path(__file__).parents[1] / "support/gitbeaker.mjs"


def test_an_independent_client_can_call_every_route(shop):
    commit = shop.commit({"shop/cart.py": "fixed"})
    with serve_gitlab(shop) as gitlab:
        fake = gitlab.fake
        fake.merge([gitlab.open_issue() for _ in range(3)], commit)
        options = {
            "host": fake.web_url,
            "token": fake.admin_token,
            "projectId": gitlab.repository.id,
            "projectPath": gitlab.repository.name,
            "userId": fake.user_ids["maintainer"],
            "commit": commit,
        }
        output = subprocess.check_output(["node", SCRIPT, json.dumps(options)], timeout=120)
    assert set(fake.calls) == RESPONSE_TYPES.keys()
    assert json.loads(output) == {
        "issues": [3, 2, 1],
        "notes": [["Second", True]],
        "paths": ["shop/cart.py"],
    }


def test_undeclared_fields_and_wrong_types_are_reported():
    note = {"id": "7", "noteable_type": "Ticket", "author": {"id": 1, "login": "ann"}}
    assert sorted(validate_response("list_comments", [note])) == [
        "IssueNoteSchema.author.login is not declared",
        "IssueNoteSchema.id is '7', not number",
        "IssueNoteSchema.noteable_type is 'Ticket', not 'Issue'",
    ]


def test_the_fake_validates_its_payloads_and_responses(repo):
    with serve_gitlab(repo) as gitlab, gitlab.open_project() as project:
        gitlab.open_issue(confidential=0)
        project.fetch_issue(1)
        assert gitlab.fake.violations == [
            "WebhookIssueEventSchema.object_attributes.confidential is 0, not boolean",
            "IssueSchema.confidential is 0, not boolean",
        ]
        gitlab.fake.violations.clear()
