"""Validates the fake GitLab's JSON against the TypeScript declarations of npm's Gitbeaker.

The fake omits the fields that the bot does not read, and the declarations seldom say that a field
is nullable. So an absent field and null are always valid.
"""

from functools import cache
from pathlib import Path

import pytest
import tree_sitter_typescript
from tree_sitter import Language, Parser

_DECLARATIONS = Path(__file__).parents[1] / "node_modules/@gitbeaker/core/dist/index.d.ts"
_PRIMITIVES = {"string": str, "number": int, "boolean": bool}
# By route name. None marks a response that has no JSON body.
RESPONSE_TYPES = {
    "get_version": "MetadataSchema",
    "get_own_user": "ExpandedUserSchema",
    "get_user": "UserSchema",
    "list_users": "SimpleUserSchema",
    "get_token": "PersonalAccessTokenSchema",
    "get_repository": "ProjectSchema",
    "get_commit": "ExpandedCommitSchema",
    "list_commits": "CommitSchema",
    "compare": "RepositoryCompareSchema",
    "list_state_events": "StateEventSchema",
    "get_merge_request": "ExpandedMergeRequestSchema",
    **dict.fromkeys(("get_role", "list_members"), "MemberSchema"),
    **dict.fromkeys(("get_issue", "list_issues", "list_closed"), "IssueSchema"),
    **dict.fromkeys(("list_closing_requests", "list_related_requests"), "MergeRequestSchema"),
    **dict.fromkeys(("list_comments", "list_system_notes"), "IssueNoteSchema"),
    **dict.fromkeys(("get_comment", "create_comment", "edit_comment"), "IssueNoteSchema"),
    **dict.fromkeys(("list_reactions", "create_reaction"), "AwardEmojiSchema"),
    **dict.fromkeys(("list_hooks", "create_hook", "edit_hook"), "ProjectHookSchema"),
    **dict.fromkeys(("get_file", "delete_comment"), None),
}
_PAYLOAD_TYPES = {
    "push": "WebhookPushEventSchema",
    "issue": "WebhookIssueEventSchema",
    "work_item": "WebhookIssueEventSchema",
    "note": "WebhookIssueNoteEventSchema",
}
# Fields that Gitbeaker omits or declares otherwise than GitLab's source and documentation.
_EXEMPT_PATHS = {
    # lib/api/entities
    "IssueNoteSchema": {"confidential", "internal"},
    "IssueSchema": {"_links.closed_as_duplicate_of", "issue_type", "moved_to_id"},
    "ProjectHookSchema": {"signing_token_present"},
    "ProjectSchema": {"issues_access_level", "repository_access_level", "statistics"},
    "StateEventSchema": {"source_commit", "source_merge_request_id", "state"},
    # lib/gitlab/hook_data and lib/gitlab/data_builder
    "WebhookIssueEventSchema": {
        "object_kind",
        *(f"changes.{name}" for name in ("confidential", "description", "title")),
    },
    "WebhookIssueNoteEventSchema": {
        "event_type",
        "issue.confidential",
        "object_attributes.action",
    },
}


def validate_response(route_name, response):
    """Return a message for each field of `response` that is undeclared or has the wrong type."""
    type_name = RESPONSE_TYPES[route_name]
    items = response if isinstance(response, list) else [response]
    return [error for item in items if type_name for error in _validate_root(item, type_name)]


def validate_payload(payload):
    return _validate_root(payload, _PAYLOAD_TYPES[payload["object_kind"]])


def _validate_root(value, type_name):
    return [
        f"{type_name}{path} {problem}"
        for path, problem in _find_errors(value, _parse_interfaces()[type_name], "")
        if path.lstrip(".") not in _EXEMPT_PATHS.get(type_name, ())
    ]


def _find_errors(value, node, path):
    """Return (path, problem) for each part of `value` that does not match the type `node`."""
    if value is None:
        return []
    if node.type == "union_type":
        return min((_find_errors(value, item, path) for item in node.named_children), key=len)
    if node.type == "array_type" and isinstance(value, list):
        item_type = node.named_children[0]
        return [error for item in value for error in _find_errors(item, item_type, path)]
    if isinstance(value, dict) and (properties := _get_properties(node)):
        errors = [(f"{path}.{key}", "is not declared") for key in value.keys() - properties.keys()]
        for key in value.keys() & properties.keys():
            errors += _find_errors(value[key], properties[key], f"{path}.{key}")
        return errors
    declared = node.text.decode()
    if declared.startswith("Exclude<AccessLevel,"):  # A numeric enum.
        declared = "number"
    is_valid = type(value) is _PRIMITIVES.get(declared) or declared == repr(value)
    return [] if is_valid else [(path, f"is {value!r}, not {declared}")]


@cache
def _get_properties(node):
    """Return the type node of each property of the type `node`, inherited ones included."""
    if node.type == "type_identifier":
        interface = _parse_interfaces().get(node.text.decode())
        return _get_properties(interface) if interface else {}
    if node.type == "generic_type":
        name, arguments = node.named_children
        if name.text != b"MappedOmit":
            return {}
        base, keys = arguments.named_children
        omitted = keys.text.decode()
        return {
            key: item for key, item in _get_properties(base).items() if repr(key) not in omitted
        }
    if node.type in ("object_type", "interface_body"):
        signatures = (item for item in node.named_children if item.type == "property_signature")
        return {
            item.child_by_field_name("name").text.decode(): item.named_children[-1].named_children[
                0
            ]
            for item in signatures
        }
    if node.type in ("interface_declaration", "extends_type_clause"):
        parts = (
            node.named_children[1:] if node.type == "interface_declaration" else node.named_children
        )
        return {key: item for part in parts for key, item in _get_properties(part).items()}
    return {}


@cache
def _parse_interfaces():
    if not _DECLARATIONS.exists():
        pytest.fail("Run scripts/test, which installs @gitbeaker/core.", pytrace=False)
    parser = Parser(Language(tree_sitter_typescript.language_typescript()))
    return {
        node.child_by_field_name("name").text.decode(): node
        for node in parser.parse(_DECLARATIONS.read_bytes()).root_node.named_children
        if node.type == "interface_declaration"
    }
