"""The progress of long-running jobs, and counts of jobs and of their results."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Literal

from sqlalchemy import String, TableClause, column, func, select, table
from sqlalchemy.exc import SQLAlchemyError

from bot.core import clock
from bot.store import tables
from bot.store.database import Database
from bot.store.tables import JobProgress
from localizer import Progress

ProgressKind = Literal["index", "embedding", "backtest", "training"]
_WRITE_INTERVAL_SECONDS = 1


def get_jobs_table(database: Database) -> TableClause:
    """Return DBOS's job table. Its API would load every row to count them."""
    columns = [column(name, String) for name in ("workflow_uuid", "name", "status", "queue_name")]
    return table("workflow_status", *columns, schema=None if database.is_sqlite else "dbos")


def count_jobs_by_status(database: Database) -> list[tuple[str, str, int]]:
    """Return (job name, status, count) rows."""
    jobs = get_jobs_table(database).c
    query = select(jobs.name, jobs.status, func.count()).group_by(jobs.name, jobs.status)
    return database.fetch_rows(query)


def compute_totals(database: Database) -> Iterator[tuple[str, str, int]]:
    """Yield the metric name, description and value of each total over all repositories."""
    count_rows = database.count_rows
    yield "repositories", "Repositories served", count_rows(tables.RepositoryRecord)
    yield "paused", "Above 0 while posting is paused", count_rows(tables.Pause)
    yield "suggestions", "Suggestions, posted or not", count_rows(tables.Suggestion)
    count_confident = partial(count_rows, tables.Suggestion, is_confident=True)
    yield "sure_suggestions", "Suggestions that passed the gate", count_confident()
    yield "right_suggestions", "Of those, with a fixed file", count_confident(is_hit=True)
    yield "wrong_suggestions", "Of those, with no fixed file", count_confident(is_hit=False)
    is_posted = tables.CommentRevision.comment_id.is_not(None)
    yield "comments_written", "Posts and edits", count_rows(tables.CommentRevision, is_posted)
    yield "verdicts", "Maintainers' verdicts", count_rows(tables.Feedback)
    yield "trainings", "Training runs", count_rows(tables.TrainingRun)
    yield "promotions", "Models promoted", count_rows(tables.TrainingRun, promoted=True)


@contextmanager
def track_progress(database: Database, key: str, kind: ProgressKind) -> Iterator[Progress]:
    """Yield a progress callback. The final state is "done", or "waiting" after an exception."""
    row = JobProgress(repository=key, kind=kind, task="", done=0, total=0)
    next_write_time = 0.0

    def write_state(state: str) -> None:
        nonlocal next_write_time
        row.state, row.updated_at = state, clock.now()
        next_write_time = time.monotonic() + _WRITE_INTERVAL_SECONDS
        with suppress(SQLAlchemyError), database.begin_transaction() as session:  # Best effort.
            session.merge(row)

    def report_progress(task: str, done: int, total: int) -> None:
        is_new_task = task != row.task
        row.task, row.done, row.total = task, done, total
        if is_new_task or time.monotonic() > next_write_time:
            write_state("running")

    write_state("running")
    state = "waiting"
    try:
        yield report_progress
        state = "done"
    finally:
        write_state(state)
