"""The fake GitLab's issues, and the changes that closed them."""

from datetime import datetime

from flask import request

from tests.support.fake_forge import abort_with_error
from tests.support.gitlab_http import ISSUE, PROJECT, Routes, format_timestamp, paginate
from tests.support.repos import git

routes = Routes()
_IID_OFFSET = 500  # A merge request's number is not its id.


def find_issue(fake, project, number):
    issue = fake.require_project(project).issues.get(number)
    return issue if issue and _is_readable(fake, issue) else abort_with_error(404, "404 Not found")


def _is_readable(fake, issue):
    is_hidden = issue.confidential and fake.get_level(issue.repository, fake.get_caller()) < 15
    return not (issue.deleted or is_hidden)


def get_author(issue):
    return "support-bot" if "service_desk" in issue.extra else issue.author


def serialize_issue(fake, issue):
    closed_at = issue.closed_at or (issue.moved_to and issue.updated_at)
    is_duplicate = issue.closed_at and issue.reason == "duplicate"
    return {
        "id": issue.id,
        "iid": issue.number,
        "project_id": issue.repository.id,
        "title": issue.title,
        "description": issue.body,
        "author": fake.serialize_account(get_author(issue)),
        # GitLab's REST API has no reason for closing, so maintainers use a label.
        "labels": [*issue.labels, *["wontfix"] * (issue.reason == "not_planned")],
        "issue_type": issue.type or "issue",
        "state": "closed" if closed_at else "opened",
        "created_at": format_timestamp(issue.created_at),
        "updated_at": format_timestamp(issue.updated_at),
        "closed_at": format_timestamp(closed_at),
        "discussion_locked": issue.locked or None,
        "confidential": issue.confidential,
        "user_notes_count": len(issue.comments),
        "service_desk_reply_to": issue.extra.get("service_desk"),
        "moved_to_id": issue.moved_to and issue.moved_to.id,
        "_links": {"closed_as_duplicate_of": "https://payload.invalid" if is_duplicate else None},
    }


@routes.add(ISSUE)
def get_issue(fake, project, number):
    return serialize_issue(fake, find_issue(fake, project, number))


@routes.add(f"{PROJECT}/issues")
def list_issues(fake, project):
    issues_by_number = fake.require_project(project).issues
    numbers = set(request.args.getlist("iids[]", int) or issues_by_number)
    issues = [
        issues_by_number[n]
        for n in numbers
        if n in issues_by_number and _matches_filters(fake, issues_by_number[n])
    ]
    order = request.args.get("order_by", "created_at")
    is_descending = request.args.get("sort", "desc") == "desc"
    issues.sort(key=lambda issue: (getattr(issue, order), issue.id), reverse=is_descending)
    return paginate(fake, issues, lambda issue: serialize_issue(fake, issue))


@routes.add(f"{PROJECT}/issues/filtered")
def list_closed(fake, project):
    return list_issues(fake, project)


def _matches_filters(fake, issue):
    arguments, time = request.args, issue.updated_at
    state = "closed" if issue.closed_at or issue.moved_to else "opened"
    confidential = str(issue.confidential).lower()
    return (
        _is_readable(fake, issue)
        and arguments.get("state", "all") in ("all", state)
        and arguments.get("confidential", confidential) == confidential
        and arguments.get("updated_after", time, datetime.fromisoformat) <= time
        and arguments.get("updated_before", time, datetime.fromisoformat) >= time
    )


@routes.add(f"{ISSUE}/resource_state_events")
def list_state_events(fake, project, number):
    issue = find_issue(fake, project, number)
    change = issue.change
    times = {"reopened": issue.extra.get("reopened_at"), "closed": issue.closed_at}
    events = [
        {"id": index, "state": state, "created_at": format_timestamp(time)}
        for index, (state, time) in enumerate(times.items(), 1)
        if time and not issue.extra.get("predates_state_events")
    ]
    for event in events if fake.is_at_least(19, 0) else ():
        merge_method = change and event["state"] == "closed" and change.merge_method
        event["source_commit"] = change.commit if merge_method == "commit" else None
        event["source_merge_request_id"] = (
            change.id if merge_method and merge_method != "commit" else None
        )
    return paginate(fake, events)


@routes.add(f"{ISSUE}/closed_by")
def list_closing_requests(fake, project, number):
    return paginate(fake, _list_closing_requests(find_issue(fake, project, number)))


@routes.add(f"{ISSUE}/related_merge_requests")
def list_related_requests(fake, project, number):
    issue = find_issue(fake, project, number)
    is_mentioned = issue.extra.get("mentioned_by") == "merge request"
    return paginate(
        fake, _list_closing_requests(issue) + [_build_unrelated_request("merged")] * is_mentioned
    )


@routes.add(f"{PROJECT}/merge_requests/<int:number>")
def get_merge_request(fake, project, number):
    repository = fake.require_project(project)
    for issue in repository.issues.values():
        if (change := issue.change) and change.id - _IID_OFFSET == number:
            commit_count = change.commit_count if change.merge_method == "rebase" else 1
            base = git(repository.directory, "rev-parse", f"{change.commit}~{commit_count}")
            return {**_serialize_merged_request(change), "diff_refs": {"base_sha": base}}
    return abort_with_error(404, "404 Not found")


def _list_closing_requests(issue):
    """Include an open request that would close `issue`, and those merged before a reopening."""
    has_open_request = issue.extra.get("mentioned_by") == "open merge request"
    changes = filter(None, [*issue.extra.get("earlier_changes", ()), issue.change])
    merged = [
        _serialize_merged_request(change) for change in changes if change.merge_method != "commit"
    ]
    return [_build_unrelated_request("opened")] * has_open_request + merged


def _build_unrelated_request(state):
    return {"id": 2, "iid": 1, "state": state, "sha": "e" * 40, "merged_at": None}


def _serialize_merged_request(change):
    return {
        "id": change.id,
        "iid": change.id - _IID_OFFSET,
        "state": "merged",
        "merged_at": format_timestamp(change.merged_at),
        "sha": change.commit if change.merge_method == "rebase" else "f" * 40,
        "merge_commit_sha": change.commit if change.merge_method == "merge" else None,
        "squash_commit_sha": change.commit if change.merge_method == "squash" else None,
    }
