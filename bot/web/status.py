"""The Status page, and the job statuses that other pages also show."""

from datetime import datetime
from functools import cache, partial
from typing import Literal, NamedTuple

from flask import Response, flash, request
from flask.typing import ResponseReturnValue
from humanize import intcomma

from bot.queue.durable import JobFailure, JobState
from bot.store.closed_issues import count_closed_issues
from bot.store.issues import list_issue_suggestions
from bot.store.jobs import ProgressKind
from bot.store.llm import count_tokens_today
from bot.store.page_queries import count_fixed_issues, list_skip_records
from bot.store.review_queue import POSTED
from bot.store.tables import JobProgress
from bot.store.workers import count_active_workers, list_llm_destinations
from bot.web.app_factory import redirect_to, render_page
from bot.web.request_context import MAX_ID, Viewer, get_id_argument, get_viewer, repository_routes
from bot.web.suggestion_status import load_statuses

_PAGE_SIZE = 20

_JOB_NAMES = {"index": "fetch_head", "embedding": "embed_commit"}  # Other kinds run in "learn".


@repository_routes.get("/status")
def show_status() -> Response:
    viewer, before = get_viewer(), get_id_argument("before")
    database, repository = viewer.database, viewer.repository
    issue_query = request.args.get("issue", "").strip()
    failures, skips, statuses = [], [], []
    if viewer.can_read_confidential:  # Causes can name confidential issues and vulnerabilities.
        number = _parse_issue_number(issue_query) if issue_query else None
        failures = viewer.context.queue.list_failures(repository.key)
        skips = list_skip_records(database, repository, number, before, _PAGE_SIZE + 1)
        if number:
            statuses = load_statuses(viewer, list_issue_suggestions(database, repository, number))
    llm_settings, destinations = viewer.context.bot.llm_settings, list_llm_destinations(database)
    return render_page(
        "status",
        llm_destinations=sorted(
            destinations.union([llm_settings.destination] if llm_settings else [])
        ),
        llm_settings=llm_settings,
        llm_reads_confidential=viewer.context.bot.llm_reads_confidential,
        llm_tokens_today=count_tokens_today(database),
        has_worker=bool(count_active_workers(database)),
        is_paused=viewer.context.bot.is_paused,
        jobs=load_job_statuses(viewer, "index", "embedding", "backfill", "backtest", "training"),
        closed_count=count_closed_issues(database, repository.key),
        fixed_count=count_fixed_issues(database, repository),
        failures=failures,
        issue_query=issue_query,
        posted=next((s.suggestion for s in reversed(statuses) if s.posting == POSTED), None),
        skips=skips[:_PAGE_SIZE],
        before=before,
        has_older=len(skips) > _PAGE_SIZE,
    )


@repository_routes.post("/status/retry")
def retry_job() -> ResponseReturnValue:
    viewer, job_id = get_viewer(), request.form["job"].replace("\0", "")
    is_queued = viewer.context.queue.retry_job(viewer.repository.key, job_id)
    flash("Queued the job again." if is_queued else "That job was already retried.")
    return redirect_to(".show_status")


def _parse_issue_number(text: str) -> int:
    """Return 0, which no issue has, if `text` is not a valid number."""
    digits = text.removeprefix("#")[:20]
    return int(digits) if digits.isdecimal() and int(digits) <= MAX_ID else 0


class JobStatus(NamedTuple):
    label: str
    is_active: bool = False
    done: int = 0
    total: int = 0
    ended_at: datetime | None = None
    failure: JobFailure | None = None


def load_job_statuses(
    viewer: Viewer, *kinds: ProgressKind | Literal["backfill"]
) -> dict[str, JobStatus]:
    """Return the status of each of `kinds`, and of "backfill" only while one is unfinished."""
    key, statuses = viewer.repository.key, dict[str, JobStatus]()
    get_job_state = cache(partial(viewer.context.queue.get_job_state, key))
    for kind in kinds:
        if kind != "backfill":
            progress = viewer.database.get_row(JobProgress, key, kind)
        elif cursor := viewer.repository.collecting:
            task = f"Reading closed issues: {intcomma(cursor['read'])} so far"
            progress = JobProgress(task=task, done=0, total=0, state="waiting")
        else:
            continue
        job = get_job_state(_JOB_NAMES.get(kind, "learn"))
        if kind != "training" and (not progress or progress.state == "done"):
            # The backtest is only one step of its job, and a push enqueues jobs that may be no-ops.
            job = JobState(failure=None if kind == "backtest" else job.failure)
        if job.failure and not viewer.can_read_confidential:  # It can name a confidential issue.
            job = job._replace(failure=job.failure._replace(cause=""))
        statuses[kind] = _derive_status(progress, job)
    return statuses


def build_running_status(task: str, done: int, total: int) -> JobStatus:
    count = f": {intcomma(done)} of {intcomma(total)}" if total > 1 else ""
    return JobStatus(f"{task or 'Preparing'}{count}", is_active=True, done=done, total=total)


def _derive_status(progress: JobProgress | None, job: JobState) -> JobStatus:
    unfinished = progress if progress and progress.state != "done" else None
    if job.is_running or job.is_queued:
        if unfinished and (job.is_running or unfinished.total > 1):
            return build_running_status(unfinished.task, unfinished.done, unfinished.total)
        return JobStatus("Preparing" if job.is_running else "Queued", is_active=True)
    if job.failure:
        return JobStatus("Failed", failure=job.failure)
    if not progress:
        return JobStatus("No run on record")
    return JobStatus("Stopped" if unfinished else "Finished", ended_at=progress.updated_at)
