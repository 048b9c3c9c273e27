"""Queries that find and delete stored issue text, and expired rows."""

from datetime import timedelta
from typing import Any

from sqlalchemy import case, delete, false, literal, select, union, update

from bot.core import clock
from bot.store.database import Database
from bot.store.llm import NO_ISSUE
from bot.store.repositories import bump_generation
from bot.store.tables import (
    BacktestRecord,
    ClosedIssueRecord,
    CommentRevision,
    DeferredIssue,
    LlmReply,
    RepositoryRecord,
    SkipRecord,
    Suggestion,
    WebTask,
)

_HAS_TEXT = Suggestion.title != ""


def delete_expired_rows(database: Database) -> None:
    database.delete_where(WebTask, WebTask.created_at < clock.now() - timedelta(days=1))
    database.delete_where(SkipRecord, SkipRecord.created_at < clock.now() - timedelta(days=90))
    is_trial = LlmReply.issue_number == NO_ISSUE  # It expires with its `WebTask`.
    database.delete_where(LlmReply, is_trial, LlmReply.created_at < clock.now() - timedelta(days=1))
    database.delete_where(LlmReply, LlmReply.created_at < clock.now() - timedelta(days=90))


def delete_issue_rows(database: Database, key: str, number: int) -> None:
    tables = CommentRevision, Suggestion, DeferredIssue
    database.execute(*(delete(t).filter_by(repository=key, issue_number=number) for t in tables))
    database.truncate_wal()


def find_issues_with_text(database: Database, key: str) -> set[int]:
    closed = select(ClosedIssueRecord.issue_number).filter_by(repository=key)
    suggested = select(Suggestion.issue_number).filter_by(repository=key).where(_HAS_TEXT)
    return {number for (number,) in database.fetch_rows(union(closed, suggested))}


def list_unverified_issues(database: Database, key: str, limit: int) -> list[int]:
    """Return the newest `limit` issue numbers of suggestions whose `is_outdated` is unknown."""
    query = select(Suggestion.issue_number).filter_by(repository=key, is_outdated=None).distinct()
    return database.fetch_all(query.order_by(Suggestion.issue_number.desc()).limit(limit))


def redact_suggestions(
    database: Database, key: str, number: int, title: str, body: str, digest: str | None
) -> bool:
    """Replace outdated text with `title` and `body`. Return whether any row had some.

    `digest` is that of the current report, or None if it is unknown.
    """
    # Revision 0001 stored neither a digest nor the text, so its rows never count as edited.
    is_edited = Suggestion.report_digest.not_in(("", digest)) if digest else false()
    has_old_text = _HAS_TEXT & ((Suggestion.title != title) | (Suggestion.body != body))
    is_stale = (is_edited & Suggestion.is_outdated.is_not(True)) | has_old_text
    query = select(Suggestion.id, Suggestion.result, is_stale.label("is_stale"))
    query = query.filter_by(repository=key, issue_number=number)
    rows = database.fetch_rows(query.where(is_stale | Suggestion.is_outdated.is_(None)))
    statements = []
    for row in rows:
        values: dict[str, Any] = {"is_outdated": is_edited}
        if row.is_stale:
            values |= {"text": "", "result": _remove_reasons(row.result)}
            for column, text in ((Suggestion.title, title), (Suggestion.body, body)):
                values[column.key] = case((_HAS_TEXT, literal(text, column.type)), else_="")
        statements.append(update(Suggestion).filter_by(id=row.id).values(values))
    database.execute(*statements)
    return any(row.is_stale for row in rows)


def redact_closed_issue(
    database: Database, repository: RepositoryRecord, number: int, title: str, body: str
) -> bool:
    """Replace outdated text with `title` and `body`, and delete its case. Return whether it did."""
    key = {"repository": repository.key, "issue_number": number}
    is_stale = (ClosedIssueRecord.title != title) | (ClosedIssueRecord.body != body)
    if not database.count_rows(ClosedIssueRecord, is_stale, **key):
        return False
    edit = update(ClosedIssueRecord).filter_by(**key).values(title=title, body=body)
    changes = edit.values(edited_late=True), delete(BacktestRecord).filter_by(**key)
    bump_generation(database, repository, *changes)
    return True


def _remove_reasons(result: dict[str, Any]) -> dict[str, Any]:
    """Return `result` without its reasons, which quote paths and names from the report."""
    keys = result.keys() & {"files", "methods", "suspect_commits"}
    lists = {key: [item | {"reasons": []} for item in result[key]] for key in keys}
    return result | lists | {"commit_reason": ""}
