"""Queries on issue threads: suggestions, comment revisions, commands and skip reasons."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import delete, func, select, update
from sqlalchemy.exc import IntegrityError

from bot.store.database import Database
from bot.store.repositories import bump_generation
from bot.store.tables import (
    ClosedIssueRecord,
    CommentRevision,
    DeferredIssue,
    Feedback,
    HandledCommand,
    PathList,
    RepositoryRecord,
    SkipRecord,
    Suggestion,
)

MAX_REPORT_LENGTH = 65_536
UNSCORED_VALUES = {"is_hit": None, "is_first": False, "fix_commit": None, "fix_files": None}


def list_issue_suggestions(
    database: Database, repository: RepositoryRecord, number: int
) -> list[Suggestion]:
    issue = _match_issue(repository, number)
    return database.select_rows(Suggestion, **issue, order_by=Suggestion.id)


def list_comment_revisions(
    database: Database, repository: RepositoryRecord, number: int
) -> list[CommentRevision]:
    issue = _match_issue(repository, number)
    return database.select_rows(CommentRevision, **issue, order_by=CommentRevision.id)


def replace_suggestion(database: Database, old: Suggestion, new: Suggestion) -> Suggestion:
    """Replace `old` with `new` under a new id, since an open page identifies files by rank."""
    new.created_at = old.created_at
    new = database.save_row(new)
    database.execute(
        update(CommentRevision).filter_by(suggestion_id=old.id).values(suggestion_id=new.id),
        delete(Suggestion).filter_by(id=old.id),
    )
    return new


def restrict_suggestions(database: Database, repository: RepositoryRecord, number: int) -> None:
    database.update_where(Suggestion, {"is_restricted": True}, **_match_issue(repository, number))


def set_issue_closed(
    database: Database, repository: RepositoryRecord, number: int, is_closed: bool
) -> None:
    outdated = _match_issue(repository, number) | {"is_closed": not is_closed}
    if database.count_rows(Suggestion, **outdated):  # Most calls need no write lock.
        database.update_where(Suggestion, {"is_closed": is_closed}, **outdated)


def mark_comment_deleted(database: Database, repository: RepositoryRecord, comment_id: int) -> None:
    """Mark only the comment's latest revision, which had replaced the earlier ones."""
    comment = {"repository": repository.key, "comment_id": comment_id}
    revision = database.find_row(CommentRevision, **comment, order_by=CommentRevision.id.desc())
    if revision and not revision.is_withdrawn:
        database.update_row(revision, is_deleted=True)


def delete_closed_issue(database: Database, repository: RepositoryRecord, number: int) -> bool:
    """Delete the issue's `ClosedIssueRecord` and scores. Return whether the record existed."""
    issue = _match_issue(repository, number)
    # Scores outlive a record that was deleted for its age.
    if database.count_rows(Suggestion, Suggestion.is_hit.is_not(None), **issue):
        database.update_where(Suggestion, UNSCORED_VALUES, **issue)
    if not database.count_rows(ClosedIssueRecord, **issue):
        return False
    bump_generation(database, repository, delete(ClosedIssueRecord).filter_by(**issue))
    return True


def record_skip(
    database: Database,
    repository: RepositoryRecord,
    number: int,
    reason: str,
    *,
    is_command: bool = False,
    only_if_first: bool = False,
) -> None:
    """Store `reason` unless it equals the current one, which every scan reports again."""
    issue = _match_issue(repository, number) | {"is_command": is_command}
    last = database.find_row(SkipRecord, **issue, is_obsolete=False, order_by=SkipRecord.id.desc())
    if last is None or (last.reason != reason and not only_if_first):
        if not is_command:
            mark_skips_obsolete(database, repository, number)
        database.save_row(SkipRecord(**issue, reason=reason))


def mark_skips_obsolete(database: Database, repository: RepositoryRecord, number: int) -> None:
    """The records of commands stay current, since a skipped command is never answered later."""
    issue = _match_issue(repository, number)
    database.update_where(SkipRecord, {"is_obsolete": True}, **issue, is_command=False)


def _match_issue(repository: RepositoryRecord, number: int) -> dict[str, Any]:
    return {"repository": repository.key, "issue_number": number}


@dataclass(frozen=True)
class ThreadStore:
    database: Database
    key: str  # Of the repository.

    def count_commands(self, since: datetime, *, is_refused: bool) -> Counter[int | None]:
        """Count the commands after `since` that count towards a limit, by user id."""
        query = select(HandledCommand.user_id).filter_by(repository=self.key, is_refused=is_refused)
        query = query.where(HandledCommand.user_id.is_not(None), HandledCommand.created_at > since)
        return Counter(self.database.fetch_all(query))

    def count_automatic_runs(self, since: datetime) -> Counter[int]:
        """Count the automatic suggestions after `since`, by the id of the issue's author."""
        query = select(Suggestion.author_id).filter_by(repository=self.key, is_automatic=True)
        return Counter(self.database.fetch_all(query.where(Suggestion.created_at > since)))

    def list_deferred_issues(self) -> list[DeferredIssue]:
        order = DeferredIssue.issue_number
        return self.database.select_rows(DeferredIssue, order_by=order, repository=self.key)

    def list_feedback(self, **suggestion_columns: object) -> list[Feedback]:
        """Return the feedback on the suggestions that match `suggestion_columns`, oldest first."""
        ids = select(Suggestion.id).filter_by(repository=self.key, **suggestion_columns)
        query = select(Feedback).where(Feedback.suggestion_id.in_(ids))
        return self.database.fetch_all(query.order_by(Feedback.created_at, Feedback.id))

    def list_recent_revisions(self, since: datetime, limit: int) -> list[CommentRevision]:
        """Return all revisions of the comments that have the newest `limit` after `since`."""
        query = select(CommentRevision).filter_by(repository=self.key)
        recent = query.where(CommentRevision.shown_at > since, ~CommentRevision.is_withdrawn)
        recent = recent.order_by(CommentRevision.id.desc()).limit(limit)
        comment_ids = recent.with_only_columns(CommentRevision.comment_id)
        query = query.where(CommentRevision.comment_id.in_(comment_ids))
        return self.database.fetch_all(query.order_by(CommentRevision.id))

    def list_issues_with_public_comments(self) -> list[tuple[int, int]]:
        """Return (id, number) pairs. The id is 0 if no revision has a suggestion."""
        number = CommentRevision.issue_number
        query = select(func.coalesce(func.max(Suggestion.issue_id), 0), number)
        query = query.where(CommentRevision.repository == self.key, ~CommentRevision.is_internal)
        query = query.outerjoin_from(CommentRevision, Suggestion)
        return self.database.fetch_rows(query.group_by(number))

    def list_issues_with_internal_answers(self) -> list[tuple[int, int]]:
        """Return (id, number) of each issue whose latest internal revision shows a suggestion."""
        number = CommentRevision.issue_number
        ids = select(func.max(CommentRevision.id)).filter_by(repository=self.key, is_internal=True)
        ids = ids.where(CommentRevision.comment_id.is_not(None)).group_by(number).correlate(None)
        query = select(Suggestion.issue_id, number).join_from(CommentRevision, Suggestion)
        query = query.where(CommentRevision.id.in_(ids), ~CommentRevision.is_withdrawn)
        return self.database.fetch_rows(query)

    def has_paths(self) -> bool:
        return bool(self.database.count_rows(PathList, repository=self.key))

    def save_paths(self, paths: list[str]) -> None:
        with suppress(IntegrityError):  # Another job inserted the row first.
            self.database.save_row(PathList(repository=self.key, paths=paths))
