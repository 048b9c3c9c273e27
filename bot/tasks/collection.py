"""Collects closed issues from the forge. The backfill is the first collection.

A cursor is stored JSON: `started` and `since` (times), `page`, `read` (a count) and `failed_at`.
"""

import logging
import time
from datetime import datetime, timedelta
from typing import Any, Literal

from bot.context.bot import RepositoryContext
from bot.core import clock
from bot.core.errors import TimeSliceExpired
from bot.forges.errors import ForgeError, TemporaryForgeError, suppress_permanent_errors
from bot.forges.interface import ForgeClosedIssue
from bot.store.issues import MAX_REPORT_LENGTH, delete_closed_issue, set_issue_closed
from bot.store.tables import ClosedIssueRecord

log = logging.getLogger(__name__)

_MAX_CLOSED_ISSUES = 2000
_PAGE_RETRY_PERIOD = timedelta(minutes=30)
_TIME_SLICE_SECONDS = 60
_OVERLAP = timedelta(minutes=5)  # A forge's listing can lag behind its clock.


def collect_closed_issues(context: RepositoryContext) -> None:
    """Store the issues that were closed or updated since the last call, then any skipped ones."""
    deadline = time.monotonic() + _TIME_SLICE_SECONDS
    with suppress_permanent_errors("read the closed issues"):  # Training can still use feedback.
        _read_new_pages(context, deadline)
    context.database.update_row(context.repository, collecting=None)
    if context.repository.skipped_page:
        _retry_skipped_page(context, deadline)


def _read_new_pages(context: RepositoryContext, deadline: float) -> None:
    """Skip a page that keeps failing, since it would block newer issues and the training."""
    database, repository = context.database, context.repository
    cursor: dict[str, Any] | None = repository.collecting
    if not cursor:
        since = repository.collected_until and (repository.collected_until - _OVERLAP).isoformat()
        cursor = {"started": clock.now().isoformat(), "since": since, "page": None, "read": 0}
        database.update_row(repository, collecting=cursor)
    started, skipped_page = datetime.fromisoformat(cursor["started"]), repository.skipped_page
    try:
        _read_pages(context, "collecting", deadline)
    except TemporaryForgeError as error:
        if error.wait_seconds:
            raise
        cursor = {"failed_at": clock.now().isoformat(), **(repository.collecting or {})}
        if clock.now() - datetime.fromisoformat(cursor["failed_at"]) < _PAGE_RETRY_PERIOD:
            database.update_row(repository, collecting=cursor)
            raise
        log.warning("%s: postponing a page of closed issues: %s", repository.name, error)
        context.closed_issues.trim_issues(_MAX_CLOSED_ISSUES)
        # With the earlier `since`, one cursor covers both ranges.
        skipped_page = cursor | {"since": (skipped_page or cursor)["since"]}
    database.update_row(repository, collected_until=started, skipped_page=skipped_page)


def _retry_skipped_page(context: RepositoryContext, deadline: float) -> None:
    database, repository = context.database, context.repository
    try:
        _read_pages(context, "skipped_page", deadline)
        database.update_row(repository, skipped_page=None)
    except ForgeError as error:
        if not isinstance(error, TemporaryForgeError):  # The cursor may have expired.
            first_page = {**(repository.skipped_page or {}), "page": None, "read": 0}
            database.update_row(repository, skipped_page=first_page)
        elif error.wait_seconds:
            raise
        log.warning("%s: a postponed page of closed issues failed: %s", repository.name, error)


def _read_pages(
    context: RepositoryContext, column: Literal["collecting", "skipped_page"], deadline: float
) -> None:
    """Read from the cursor in the repository's `column`, and save it there after each page."""
    cursor = getattr(context.repository, column)
    since = cursor["since"] and datetime.fromisoformat(cursor["since"])
    while True:
        issues, page = context.project.fetch_closed_issues(since, cursor["page"])
        for issue in issues:
            _store_closed_issue(context, issue)
        cursor = {**cursor, "page": page, "read": cursor["read"] + len(issues)}
        cursor.pop("failed_at", None)
        if page is None or cursor["read"] >= _MAX_CLOSED_ISSUES:
            break
        context.database.update_row(context.repository, **{column: cursor})
        if time.monotonic() > deadline:
            raise TimeSliceExpired
    if cursor["read"]:
        context.closed_issues.trim_issues(_MAX_CLOSED_ISSUES)


def _store_closed_issue(context: RepositoryContext, issue: ForgeClosedIssue) -> None:
    set_issue_closed(context.database, context.repository, issue.number, True)
    if issue.resolution == "unknown":
        delete_closed_issue(context.database, context.repository, issue.number)
        return
    row = ClosedIssueRecord(
        repository=context.key,
        issue_number=issue.number,
        title=issue.title,
        body=issue.body[:MAX_REPORT_LENGTH],
        reported_at=issue.created_at,
        closed_at=issue.fix.merged_at if issue.fix else issue.closed_at,
        edited_late=issue.is_edited_after_resolution,
        fix_commit=issue.fix and issue.fix.commit,
        base_commit=issue.fix and issue.fix.base,
        files=list(issue.fix.files) if issue.fix else [],
    )
    context.database.save_row(row)
