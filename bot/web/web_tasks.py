"""Views that enqueue a task for a worker, and the page that polls for its result."""

import secrets
import time
from typing import Any

from flask import Response, abort, flash, request
from flask.typing import ResponseReturnValue

from bot.core import clock
from bot.queue import catalog
from bot.rules.commands import parse_paths
from bot.store.page_queries import count_try_tasks
from bot.store.tables import WebTask
from bot.store.workers import count_active_workers
from bot.tasks.eligibility import LIMIT_WINDOW
from bot.web.app_factory import REPORT_TOO_LONG, redirect_to, render_page
from bot.web.request_context import allow_readers, get_viewer, repository_routes
from bot.web.result_view import ResultView, parse_report_form, render_try_page
from bot.web.review import (
    MAX_PATH_LENGTH,
    SUGGESTION_ROUTE,
    get_filters,
    get_suggestion_or_404,
    redirect_to_file,
)

_POLL_TIMEOUT_SECONDS, _POLL_INTERVAL_SECONDS = 2.0, 0.02
_DIGEST_LENGTH = 64


@repository_routes.get("/try")
def show_try_form() -> Response:
    return render_try_page(get_viewer().repository.ref_names, {})


@repository_routes.post("/try")
@allow_readers
def submit_report() -> ResponseReturnValue:
    """Enqueue a report. It shares the comments' queue, so the limits of `/localize` apply."""
    viewer = get_viewer()
    repository, limits = viewer.repository, viewer.context.bot.limits
    if not (report := parse_report_form()):
        return render_try_page(repository.ref_names, {"refusal": REPORT_TOO_LONG}, 413)
    window = viewer.database, repository, clock.now() - LIMIT_WINDOW
    if not viewer.is_maintainer and (
        count_try_tasks(*window, user_id=viewer.login.user_id) >= limits.commands_per_user
        or count_try_tasks(*window) >= limits.runs_per_repository
    ):
        error = "The hourly limit of reports is reached. Maintainers have no limit."
        return render_try_page(repository.ref_names, {"refusal": error}, 429)
    return _enqueue_task("try", **report)


@repository_routes.post(f"{SUGGESTION_ROUTE}/files")
def add_file(suggestion_id: int) -> ResponseReturnValue:
    raw_path = request.form["path"].strip()[:MAX_PATH_LENGTH]
    # As in a command, it may be quoted or a URL. Here an unquoted path may also contain spaces.
    path = paths[0] if len(paths := parse_paths(raw_path)) == 1 else raw_path
    suggestion = get_suggestion_or_404(suggestion_id)
    return _enqueue_task("add", suggestion=suggestion.id, path=path, input=raw_path)


@repository_routes.post(f"{SUGGESTION_ROUTE}/post")
def post_suggestion(suggestion_id: int) -> ResponseReturnValue:
    """Enqueue the comment. Without the `digest` of its preview, the task returns a preview."""
    digest = request.form.get("digest", "")[:_DIGEST_LENGTH]
    return _enqueue_task("post", suggestion=get_suggestion_or_404(suggestion_id).id, digest=digest)


@repository_routes.get("/errands/<task_id>")
def show_task_result(task_id: str) -> ResponseReturnValue:
    viewer, deadline = get_viewer(), time.monotonic() + _POLL_TIMEOUT_SECONDS
    while not (task := _get_task_or_404(task_id)).answer and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
    if not (outcome := task.answer):
        return render_page("waiting", has_worker=bool(count_active_workers(viewer.database)))
    if task.kind == "try":
        return render_try_page(viewer.repository.ref_names, outcome, form=task.request)
    suggestion = get_suggestion_or_404(task.request["suggestion"])
    if preview := outcome.get("preview"):
        return render_page(
            "preview",
            suggestion=suggestion,
            preview=preview,
            view=ResultView.from_fields(preview | {"code": {}, "threshold": None}),
            has_changed=bool(task.request.get("digest")),
            filters=get_filters(),
        )
    flash(outcome.get("done") or outcome["refusal"], "message" if "done" in outcome else "error")
    if "refusal" in outcome and (invalid_path := task.request.get("input")):
        values = {"suggestion_id": suggestion.id, "path": invalid_path, "_anchor": "path"}
        return redirect_to(".show_suggestion", **values, **get_filters())
    return redirect_to_file(suggestion, outcome.get("path"))


def _enqueue_task(kind: str, **arguments: Any) -> ResponseReturnValue:
    viewer, task_id = get_viewer(), secrets.token_hex(12)
    owner = {"repository": viewer.repository.key, "user_id": viewer.login.user_id}
    viewer.database.save_row(WebTask(id=task_id, **owner, kind=kind, request=arguments))
    viewer.context.queue.enqueue(catalog.create_web_task_job(viewer.repository.key, task_id))
    return redirect_to(".show_task_result", task_id=task_id, **get_filters())


def _get_task_or_404(task_id: str) -> WebTask:
    viewer = get_viewer()
    task = viewer.database.get_row(WebTask, task_id)
    owner = viewer.repository.key, viewer.login.user_id
    return task if task and (task.repository, task.user_id) == owner else abort(404)
