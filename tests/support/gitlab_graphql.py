"""The part of GitLab's GraphQL API that reports a note's editor."""

from flask import request
from graphql import build_schema, graphql_sync

from tests.support.gitlab_http import Routes

routes = Routes()
_SCHEMA = build_schema("""
    scalar NoteID
    type UserCore { id: ID! }
    type Note { lastEditedBy: UserCore }
    type Query { note(id: NoteID!): Note }
""")
_MAX_QUERY_SIZE = 10_000


@routes.add("/api/graphql", "POST")
def run_graphql(fake):
    query = request.json["query"]
    if len(query) > _MAX_QUERY_SIZE:
        return {"errors": [{"message": "Query too large"}]}, 422
    notes = {
        f"gid://gitlab/Note/{comment.id}": _serialize_note(fake, comment)
        for repository in fake.repositories.values()
        for issue in repository.issues.values()
        for comment in issue.comments
    }
    result = graphql_sync(_SCHEMA, query, {"note": lambda _, id: notes.get(id)})
    fake.violations += map(str, result.errors or ())
    return result.formatted


def _serialize_note(fake, comment):
    editor = fake.note_editors.get(comment.id)
    return {"lastEditedBy": editor and {"id": f"gid://gitlab/User/{fake.user_ids[editor]}"}}
