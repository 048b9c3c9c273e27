"""The fake GitLab's notes, with their quick actions, mentions and awards."""

import re
from html import escape
from urllib.parse import unquote

from flask import request

from tests.support.fake_forge import Comment, abort_with_error
from tests.support.gitlab_http import ISSUE, Routes, format_timestamp, paginate
from tests.support.gitlab_issues import find_issue

routes = Routes()
NOTE = f"{ISSUE}/notes/<int:note>"
_AWARDS = {"up": "thumbsup", "down": "thumbsdown"}
# Stricter than GitLab, which ignores code blocks, quotes and HTML.
_QUICK_ACTION = re.compile(
    r"^/(close|lock|confidential|label|move|assign|title)(?: .*)?$\n?", re.IGNORECASE | re.MULTILINE
)
_ISSUE_LINK = r"(?:/-)?/issues/(\d+)(?:/[a-z0-9_=-]*)*(?:\?[a-z0-9_=&-]+)?(?:#[a-z0-9_-]+)?"


@routes.add(f"{ISSUE}/notes")
def list_comments(fake, project, number):
    issue = find_issue(fake, project, number)
    activity_filter = request.args.get("activity_filter")
    notes = [] if activity_filter == "only_activity" else [(item, False) for item in issue.comments]
    if activity_filter != "only_comments":
        for index, (body, time) in enumerate(_generate_system_notes(issue), 1):
            notes.append((Comment(index, issue, "maintainer", body, time, time), True))
    is_descending = request.args.get("sort", "desc") == "desc"
    notes.sort(key=lambda pair: (pair[0].created_at, pair[0].id), reverse=is_descending)
    return paginate(
        fake, notes, lambda pair: _is_readable(fake, pair[0]) and _serialize_note(fake, *pair)
    )


@routes.add(f"{ISSUE}/notes/filtered")
def list_system_notes(fake, project, number):
    return list_comments(fake, project, number)


@routes.add(f"{ISSUE}/notes", "POST")
def create_comment(fake, project, number):
    issue, caller = find_issue(fake, project, number), fake.get_caller()
    level = fake.get_level(issue.repository, caller)
    if issue.repository.archived or (issue.locked and not level):
        abort_with_error(403, "403 Forbidden")
    if not (body := _process_body(fake, issue)):
        return {"commands_changes": {}}, 202
    # GitLab silently ignores the flag if the caller's role is too low.
    internal = bool(request.json.get("internal")) and level >= 15
    return _serialize_note(fake, fake.post_comment(issue, body, caller, internal)), 201


@routes.add(NOTE)
def get_comment(fake, project, number, note):
    return _serialize_note(fake, _find_note(fake, project, number, note))


@routes.add(NOTE, "PUT")
def edit_comment(fake, project, number, note):
    comment = _find_editable_note(fake, project, number, note)
    fake.edit_comment_as(comment, _process_body(fake, comment.issue), fake.get_caller())
    return _serialize_note(fake, comment)


@routes.add(NOTE, "DELETE")
def delete_comment(fake, project, number, note):
    fake.delete_comment_as(_find_editable_note(fake, project, number, note), fake.get_caller())
    return "", 204


@routes.add(f"{NOTE}/award_emoji")
def list_reactions(fake, project, number, note):
    reactions = _find_note(fake, project, number, note).reactions
    return paginate(fake, reactions, lambda reaction: _serialize_award(fake, reaction))


@routes.add(f"{NOTE}/award_emoji", "POST")
def create_reaction(fake, project, number, note):
    comment, name = _find_note(fake, project, number, note), request.json["name"]
    if comment.issue.repository.archived:
        abort_with_error(404, "404 Award Emoji Not Found")
    if any((item.author, item.name) == (fake.get_caller(), name) for item in comment.reactions):
        abort_with_error(404, "404 Award Emoji Name has already been taken Not Found")
    return _serialize_award(fake, fake.add_reaction(comment, name, fake.get_caller())), 201


def _process_body(fake, issue):
    """Run the note's quick actions, record its cross-references, and return the remaining text."""
    body = request.json["body"].replace("\r", "").strip()
    if not 0 < len(body) <= 1_000_000:
        abort_with_error(400, "400 Bad request - Note is empty or too long")
    for command in map(str.lower, _QUICK_ACTION.findall(body)):
        fake.violations.append(f"A note ran /{command}")
        effects = {"close": {"closed_at": fake.now()}, "lock": {"locked": True}}
        vars(issue).update({**effects, "confidential": {"confidential": True}}.get(command, {}))
    pattern = re.escape(f"{fake.web_url}/{issue.repository.name}") + _ISSUE_LINK
    for target in re.findall(r"https?://[^\s)]+", body):
        if match := re.fullmatch(pattern, unquote(target)):
            fake.violations.append(f"A note created a cross-reference in #{match[1]}")
    return _QUICK_ACTION.sub("", body).rstrip()


def describe_edit(fake, issue, previous):
    """Yield the system notes for an edit. `previous` has the old values of the changed fields."""
    if "title" in previous:
        template = "changed title from **{{-{}-}}** to **{{+{}+}}**"
        titles = previous["title"], issue.title
        if fake.is_at_least(18, 0):
            code = '<code class="idiff">{}</code>'
            template, titles = f"<p>changed title from {code} to {code}</p>", map(escape, titles)
        yield template.format(*titles), fake.now()
    if "body" in previous:
        yield "changed the description", fake.now()


def _generate_system_notes(issue):
    """Yield (body, time) for each system note of `issue`."""
    for address in issue.extra.get("participants", ()):
        yield f"added {address}", issue.created_at
    if issue.extra.get("mentioned_by") == "commit":
        yield f"mentioned in commit {'d' * 40}", issue.created_at
    elif "mentioned_by" in issue.extra:
        yield "mentioned in merge request !1", issue.created_at
    yield from issue.extra.get("system_notes", ())
    if (reopened_at := issue.extra.get("reopened_at")) and issue.extra.get("predates_state_events"):
        yield "reopened", reopened_at
    if issue.closed_at and issue.reason == "duplicate":
        yield "marked this issue as a duplicate of #1", issue.closed_at
    if (change := issue.change) and issue.extra.get("predates_state_events"):
        source = (
            f"commit {change.commit}" if change.merge_method == "commit" else "merge request !2"
        )
        yield f"closed via {source}", issue.closed_at


def _is_readable(fake, comment):
    return not comment.internal or fake.get_level(comment.issue.repository, fake.get_caller()) >= 15


def _find_note(fake, project, number, note):
    for comment in find_issue(fake, project, number).comments:
        if comment.id == note and _is_readable(fake, comment):
            return comment
    return abort_with_error(404, "404 Not found")


def _find_editable_note(fake, project, number, note):
    comment, caller = _find_note(fake, project, number, note), fake.get_caller()
    repository = comment.issue.repository
    if repository.archived or (
        comment.author != caller and fake.get_level(repository, caller) < 40
    ):
        abort_with_error(403, "403 Forbidden")
    return comment


def _serialize_note(fake, comment, system=False):
    return {
        "id": comment.id,
        "body": comment.body,
        "author": fake.serialize_account(comment.author),
        "created_at": format_timestamp(comment.created_at),
        "updated_at": format_timestamp(comment.updated_at),
        "system": system,
        **dict.fromkeys(("confidential", "internal"), comment.internal),
    }


def _serialize_award(fake, reaction):
    return {
        "id": reaction.id,
        "name": _AWARDS.get(reaction.name, reaction.name),
        "user": fake.serialize_account(reaction.author),
        "created_at": format_timestamp(reaction.created_at),
    }
