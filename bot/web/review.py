"""The Review pages: the queue, a single suggestion, and verdicts."""

import heapq
from contextlib import suppress
from dataclasses import replace
from typing import Any

from flask import Response, abort, flash, jsonify, request, url_for
from flask.typing import ResponseReturnValue

from bot.core.markup import format_code_span, replace_unprintable
from bot.forges.errors import GoneError
from bot.store import review_queue
from bot.store.review_queue import POSTING_STATUSES, WITHHELD, ReviewQueue
from bot.store.tables import ClosedIssueRecord, PathList, Suggestion
from bot.store.verdicts import Verdicts, load_verdicts, record_verdict
from bot.web.app_factory import redirect_to, render_page
from bot.web.request_context import MAX_ID, Viewer, get_id_argument, get_viewer, repository_routes
from bot.web.result_view import ResultView
from bot.web.suggestion_status import load_statuses

SUGGESTION_ROUTE = f"/suggestions/<int(max={MAX_ID}):suggestion_id>"
MAX_PATH_LENGTH = 500
_MAX_SEARCH_LENGTH = 200
_MAX_COMPLETIONS = 12
_PAGE_SIZE = 25
_VERDICTS = {"confirm": True, "reject": False, "undo": None}
_FILTER_CHOICES = {
    "state": ("reviewed", "right", "wrong", "all"),
    "posting": [status.lower() for status in POSTING_STATUSES],
}


@repository_routes.get("/")
def show_queue() -> Response:
    viewer, queue = get_viewer(), _open_queue()
    before, after = get_id_argument("before"), get_id_argument("after")
    if suggestion_id := get_id_argument("at"):
        before, after = _find_page_start(queue, suggestion_id), None
    limit = _PAGE_SIZE + 1
    ids = queue.list_newer_ids(after, limit) if after else queue.list_older_ids(before, limit)
    ids, has_more = sorted(ids[:_PAGE_SIZE], reverse=True), len(ids) > _PAGE_SIZE
    rows = review_queue.load_suggestion_summaries(viewer.database, ids)
    purged = viewer.purge_restricted_issues({row.issue_number for row in rows if row.title})
    statuses = load_statuses(viewer, [row for row in rows if row.issue_number not in purged])
    unfiltered = replace(queue, state="all", posting="", search="")
    return render_page(
        "queue",
        # `load_statuses` may have found deleted comments, which changes their posting status.
        statuses=[status for status in statuses if queue.posting in ("", status.posting.lower())],
        filters=get_filters(),
        choices=_FILTER_CHOICES,
        ids=ids,
        has_newer=has_more if after else bool(before),
        has_older=has_more or bool(after),
        has_suggestions=bool(ids or unfiltered.list_older_ids(None, 1)),
    )


@repository_routes.get(SUGGESTION_ROUTE)
def show_suggestion(suggestion_id: int) -> Response:
    viewer, queue, suggestion = get_viewer(), _open_queue(), get_suggestion_or_404(suggestion_id)
    if suggestion.title and not viewer.can_read_confidential:
        viewer.refresh_issue(suggestion.issue_number)
        suggestion = get_suggestion_or_404(suggestion_id)
    [status] = load_statuses(viewer, [suggestion]) or abort(404)
    is_explained = status.posting == WITHHELD and viewer.can_read_confidential
    return render_page(
        "suggestion",
        status=status,
        skip_reason=is_explained and review_queue.find_skip_reason(viewer.database, suggestion),
        report=_load_report(viewer, suggestion),
        view=ResultView.from_fields(vars(suggestion)),
        fix=_load_fix(viewer, suggestion),
        file_ids=_get_file_ids(suggestion, status.verdicts),
        invalid_path=request.args.get("path", "")[:MAX_PATH_LENGTH],
        filters=get_filters(),
        newer_ids=queue.list_newer_ids(suggestion_id, 1),
        older_ids=queue.list_older_ids(suggestion_id, 1),
    )


@repository_routes.post(f"{SUGGESTION_ROUTE}/verdict")
def submit_verdict(suggestion_id: int) -> ResponseReturnValue:
    viewer, filters, suggestion = get_viewer(), get_filters(), get_suggestion_or_404(suggestion_id)
    verdict = request.form["verdict"]
    paths = {file_id: path for path, file_id in _load_file_ids(suggestion).items()}
    path = paths.get(request.form.get("file", 0, type=int))
    if verdict not in _VERDICTS or ("file" in request.form and not path):
        abort(400, "Unknown `verdict` or `file`. Reload the page.")
    approves = _VERDICTS[verdict]
    record_verdict(viewer.database, suggestion, viewer.login.user_id, path, approves=approves)
    subject = f"the suggestion for #{suggestion.issue_number}"
    if verdict == "undo":
        subject = format_code_span(path[-MAX_PATH_LENGTH:]) if path else subject
        flash(f"Undid the verdict on {subject}.")
    if path or verdict == "undo":
        return redirect_to_file(suggestion, path)
    # The category of this message is the URL of its Undo button.
    undo_url = url_for(".submit_verdict", suggestion_id=suggestion_id, **filters)
    flash(f"{verdict.capitalize()}ed {subject}.", undo_url)
    if older_ids := _open_queue().list_older_ids(suggestion_id, 1):
        return redirect_to(".show_suggestion", suggestion_id=older_ids[0], **filters)
    return redirect_to(".show_queue", at=suggestion_id, **filters)


@repository_routes.get("/paths")
def complete_path() -> Response:
    """Return the head's paths that contain `q`, those whose file name starts with it first."""
    text = request.args.get("q", "").strip().casefold()
    stored = get_viewer().database.get_row(PathList, get_viewer().repository.key)
    matches = (path for path in (stored.paths if stored else ()) if text in path.casefold())

    def get_sort_key(path: str) -> tuple[bool, int]:
        return not path.rpartition("/")[2].casefold().startswith(text), len(path)

    return jsonify(heapq.nsmallest(_MAX_COMPLETIONS, matches, key=get_sort_key))


def get_filters() -> dict[str, Any]:
    """Return the request's valid `state`, `posting` and `q` parameters, which links preserve."""
    arguments = request.args.to_dict()
    filters = {k: arguments[k] for k, valid in _FILTER_CHOICES.items() if arguments.get(k) in valid}
    search = replace_unprintable(" ".join(arguments.get("q", "")[:_MAX_SEARCH_LENGTH].split()))
    return filters | ({"q": search} if search else {})


def get_suggestion_or_404(suggestion_id: int) -> Suggestion:
    return _open_queue().find_suggestion(suggestion_id) or abort(404)


def redirect_to_file(suggestion: Suggestion, path: str | None) -> ResponseReturnValue:
    """Redirect to `suggestion` with `path` selected. If the page lacks it, no file is selected."""
    anchor = path and f"file-{_load_file_ids(suggestion).get(path, 0)}"
    values = {"suggestion_id": suggestion.id, "_anchor": anchor}
    return redirect_to(".show_suggestion", **values, **get_filters())


def _open_queue() -> ReviewQueue:
    viewer, filters = get_viewer(), get_filters()
    reader_id = None if viewer.can_read_confidential else viewer.login.user_id
    state, posting, search = (filters.get(name, "") for name in ("state", "posting", "q"))
    return ReviewQueue(viewer.database, viewer.repository.key, reader_id, state, posting, search)


def _find_page_start(queue: ReviewQueue, suggestion_id: int) -> int | None:
    """Return the `before` of the page that has `suggestion_id`, or had it until its verdict."""
    newer_ids = queue.list_newer_ids(suggestion_id, None)[::-1]
    has_remaining_rows = bool(queue.list_older_ids(min(suggestion_id + 1, MAX_ID), 1))
    index = len(newer_ids) if has_remaining_rows else len(newer_ids) - 1
    start = index - index % _PAGE_SIZE
    return newer_ids[start - 1] if start > 0 else None


def _load_file_ids(suggestion: Suggestion) -> dict[str, int]:
    verdicts = load_verdicts(get_viewer().database, [suggestion.id])
    return _get_file_ids(suggestion, verdicts[suggestion.id])


def _get_file_ids(suggestion: Suggestion, verdicts: Verdicts) -> dict[str, int]:
    """Map paths, which forms can corrupt, to their rank or, if added, their negated verdict id."""
    ranked_files = suggestion.result["files"] if suggestion.files else ()
    added_ids = {path: -verdict.id for path, verdict in verdicts.items() if path}
    return added_ids | {file["path"]: rank for rank, file in enumerate(ranked_files, 1)}


def _load_report(viewer: Viewer, suggestion: Suggestion) -> tuple[str, str]:
    """Return (title, body). A confidential issue's text is not stored, and is fetched each time."""
    if suggestion.title:
        return suggestion.title, suggestion.body
    with suppress(GoneError), viewer.context.authorizer.open_project(viewer.repository) as project:
        issue = project.fetch_issue(suggestion.issue_number)
        return issue.title, issue.body
    return "", ""


def _load_fix(viewer: Viewer, suggestion: Suggestion) -> tuple[str | None, list[str]] | None:
    """Return (commit, paths): (None, []) if the issue was closed without a change, None if open."""
    if suggestion.fix_files is not None:
        return suggestion.fix_commit, suggestion.fix_files
    row = viewer.database.get_row(ClosedIssueRecord, suggestion.repository, suggestion.issue_number)
    return (row.fix_commit, row.files) if row else None
