"""The fake's GraphQL. `Issue.extra` takes:

linked: changes whose pull requests are linked to the issue.
fixed_in: another repository that contains its change.
mentions: a list of "merged", "open", "commit" and "duplicate".
reopened_at, retitled_at: the times of those events.
costs: the cost of querying each type of timeline item. A query whose cost exceeds `_MAX_COST`
    gets the response of the fake's `timeout_responder`.
"""

import re
from functools import cache, partial

from flask import g, request
from graphql import GraphQLError, execute_sync, parse, validate

from tests.support.github_executor import run_without_schema
from tests.support.github_records import format_timestamp, is_existing, list_changed_files
from tests.support.repos import git

_MENTIONS = {
    "merged": ("CrossReferencedEvent", {"__typename": "PullRequest", "merged": True}),
    "open": ("CrossReferencedEvent", {"__typename": "PullRequest", "merged": False}),
    "commit": ("ReferencedEvent", None),
    "duplicate": ("MarkedAsDuplicateEvent", None),
}
_MAX_COST = 100
_parse = cache(parse)


class GraphQLRoutes:
    def list_closed(self):
        self._require_token()
        query, variables = request.json["query"], request.json["variables"]
        if unknown := [name for name in self.unknown_fields if name in query]:
            return {"errors": [_build_unknown_field_error(name) for name in unknown]}
        viewer = {"login": self.bot_login, "databaseId": self.user_ids[self.bot_login]}
        root = {"node": self._resolve_node, "viewer": viewer}
        g.cost = 0
        response = self._execute(query, root, variables)
        return self.timeout_responder() if g.cost > _MAX_COST else response

    def _execute(self, query, root, variables):
        if not self.checks:
            return _build_response(*run_without_schema(_parse(query), root, variables))
        schema = self._spec.load_graphql_schema()
        self.violations += _validate_query(schema, query)
        data, errors = execute_sync(schema, _parse(query), root, variable_values=variables)
        self.violations += [str(item) for item in errors or () if item.message != "NOT_FOUND"]
        return _build_response(data, [item.path for item in errors or ()])

    def _resolve_node(self, _, id):
        repository = self.repositories.get(int(id.removeprefix("R_")))
        if not self._can_access(repository):
            raise GraphQLError("NOT_FOUND")
        self._require_access(repository, "issues")
        self._require_access(repository, "pull_requests")
        return {
            "__typename": "Repository",
            "issues": partial(self._resolve_issues, repository),
            "issue": partial(_resolve_issue, repository),
        }

    def _resolve_issues(self, repository, _, first, filterBy, orderBy, after=None):
        assert (filterBy["states"], orderBy["direction"]) == (["CLOSED"], "DESC")
        issues = [
            issue
            for issue in self._list_issues_since(repository, filterBy.get("since"))
            if issue.closed_at and _is_issue(issue) and (not after or _build_cursor(issue) < after)
        ]
        page = issues[:first]
        end = _build_cursor(page[-1]) if page else None
        return {
            "nodes": [_serialize_issue(issue) for issue in page],
            "pageInfo": {"hasNextPage": len(issues) > first, "endCursor": end},
        }


@cache
def _validate_query(schema, query):
    return [str(error) for error in validate(schema, _parse(query))]


def _build_unknown_field_error(name):
    message = f"Field '{name}' doesn't exist on type 'Issue'"
    return {"message": message, "locations": [{"line": 1, "column": 1}]}


def _build_response(data, missing_paths):
    errors = [
        {"type": "NOT_FOUND", "path": path, "message": "Not resolved"} for path in missing_paths
    ]
    return {"data": data, **({"errors": errors} if errors else {})}


def _build_cursor(issue):
    return f"{format_timestamp(issue.updated_at)} {issue.id:012}"


def _is_issue(issue):
    return issue and is_existing(issue) and not issue.extra.get("pull_request")


def _resolve_issue(repository, _, number):
    if not _is_issue(repository.issues.get(number)):
        raise GraphQLError("NOT_FOUND")
    return {"repository": {"id": f"R_{repository.id}"}}


def _serialize_issue(issue):
    fix_repository, reason = issue.extra.get("fixed_in", issue.repository), issue.reason.upper()
    closer = issue.change and _serialize_change(fix_repository, issue.change)
    events = [
        *(
            {"__typename": kind, "createdAt": format_timestamp(issue.extra[key])}
            for key, kind in [
                ("reopened_at", "ReopenedEvent"),
                ("retitled_at", "RenamedTitleEvent"),
            ]
            if key in issue.extra
        ),
        *(
            {"__typename": kind, "source": source}
            for kind, source in map(_MENTIONS.get, issue.extra.get("mentions", ()))
        ),
        {"__typename": "ClosedEvent", "closer": closer},
    ]

    def list_timeline_items(_, last, itemTypes):
        g.cost += sum(issue.extra.get("costs", {}).get(kind, 0) for kind in itemTypes)
        return {"nodes": [item for item in events if _get_item_type(item) in itemTypes][-last:]}

    return {
        "__typename": "Issue",
        "databaseId": issue.id,
        "fullDatabaseId": str(issue.id),
        "number": issue.number,
        "title": issue.title,
        "body": issue.body or "",
        "createdAt": format_timestamp(issue.created_at),
        "updatedAt": format_timestamp(issue.updated_at),
        "closedAt": format_timestamp(issue.closed_at),
        "lastEditedAt": format_timestamp(issue.edited_at),
        "labels": {"nodes": [{"name": name} for name in issue.labels]},
        "stateReason": reason,
        "timelineItems": list_timeline_items,
        "closedByPullRequestsReferences": {
            "nodes": [
                _serialize_change(fix_repository, change)
                for change in issue.extra.get("linked", ())
            ]
        },
    }


def _get_item_type(event):
    return re.sub(r"\B([A-Z])", r"_\1", event["__typename"]).upper()


def _serialize_change(repository, change):
    output = git(repository.directory, "show", "-s", "--format=%aI%n%P%n%s.", change.commit)
    date, parents, subject = output.split("\n")
    commit = {
        "__typename": "Commit",
        "oid": change.commit,
        "authoredDate": date,
        "messageHeadline": subject[:-1],
        "repository": {"databaseId": repository.id},
        "parents": {"nodes": [{"oid": oid} for oid in parents.split()[:1]]},
    }
    if change.merge_method == "commit":
        return commit
    last = (
        commit
        if change.merge_method == "rebase"
        else {**commit, "authoredDate": "2001-01-01T00:00:00Z"}
    )
    files = [
        {
            "path": file["filename"],
            "changeType": file["status"].replace("removed", "deleted").upper(),
        }
        for file in (list_changed_files(repository, change)[:100] if parents else ())
    ]
    return {
        "__typename": "PullRequest",
        "number": change.id,
        "mergedAt": format_timestamp(change.merged_at),
        "repository": commit["repository"],
        "mergeCommit": commit,
        "commits": {"totalCount": change.commit_count, "nodes": [{"commit": last}]},
        "files": {"nodes": files},
    }
