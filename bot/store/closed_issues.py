"""Queries on closed issues: their records, backtest cases and suggestion scores."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, Text, cast, delete, exists, func, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import aliased

from bot.store.database import Database
from bot.store.issues import UNSCORED_VALUES
from bot.store.repositories import bump_generation
from bot.store.tables import BacktestRecord, ClosedIssueRecord, RepositoryRecord, Suggestion
from localizer import HitCounts, is_hit

_NUMBER = ClosedIssueRecord.issue_number

_IS_SAME_ISSUE = (ClosedIssueRecord.repository == Suggestion.repository) & (
    ClosedIssueRecord.issue_number == Suggestion.issue_number
)
_PREDATES_RESOLUTION = Suggestion.created_at <= ClosedIssueRecord.closed_at
HIT_COUNT_COLUMNS = (  # The fields of `HitCounts`.
    func.count(),
    func.count().filter(Suggestion.is_confident),
    func.count().filter(Suggestion.is_confident & Suggestion.is_hit),
)


def count_closed_issues(database: Database, key: str) -> int:
    return database.count_rows(ClosedIssueRecord, repository=key)


def count_by_late_edit(database: Database, key: str, edited_late: bool) -> int:
    return database.count_rows(ClosedIssueRecord, repository=key, edited_late=edited_late)


@dataclass(frozen=True)
class ClosedIssueStore:
    database: Database
    repository: RepositoryRecord

    def list_issues(self) -> list[ClosedIssueRecord]:
        return self.database.fetch_all(self._select_issues().order_by(_NUMBER))

    def list_fixed_issues(self) -> list[ClosedIssueRecord]:
        query = self._select_issues().where(ClosedIssueRecord.fix_commit.is_not(None))
        return self.database.fetch_all(query.order_by(_NUMBER))

    def list_newest_issues(self, count: int) -> list[ClosedIssueRecord]:
        """Return the last `count` closed issues that were not edited after their resolution."""
        query = self._select_issues().where(_NUMBER.in_(self._select_newest(count)))
        return self.database.fetch_all(query.order_by(_NUMBER))

    def trim_issues(self, count: int) -> None:
        """Keep the last `count` closed issues, and make the workers reload them."""
        newest = self._select_issues().order_by(ClosedIssueRecord.closed_at.desc()).limit(count)
        statement = delete(ClosedIssueRecord).filter_by(repository=self.repository.key)
        is_old = _NUMBER.not_in(newest.with_only_columns(_NUMBER))
        bump_generation(self.database, self.repository, statement.where(is_old))

    def list_cases(self, count: int) -> list[tuple[str, datetime, dict[str, Any] | None]]:
        """Return (title, reported_at, case) for the replayed ones of the last `count` issues."""
        query = self._select_issues().where(_NUMBER.in_(self._select_newest(count)))
        columns = ClosedIssueRecord.title, ClosedIssueRecord.reported_at, BacktestRecord.case
        return self.database.fetch_rows(query.join(BacktestRecord).with_only_columns(*columns))

    def trim_cases(self, count: int) -> dict[int, str]:
        """Keep the cases of the last `count` issues, and return their digests by issue number."""
        key = self.repository.key
        is_old = BacktestRecord.issue_number.not_in(self._select_newest(count))
        self.database.delete_where(BacktestRecord, is_old, repository=key)
        query = select(BacktestRecord.issue_number, BacktestRecord.digest).filter_by(repository=key)
        return dict(self.database.fetch_rows(query))

    def save_case(self, number: int, digest: str, case: dict[str, Any] | None) -> None:
        key = {"repository": self.repository.key, "issue_number": number}
        with suppress(IntegrityError):  # The issue was reopened or deleted during the replay.
            self.database.save_row(BacktestRecord(**key, digest=digest, case=case))

    def _select_issues(self) -> Select[ClosedIssueRecord]:
        return select(ClosedIssueRecord).filter_by(repository=self.repository.key)

    def _select_newest(self, count: int) -> Select[int]:
        query = select(_NUMBER).filter_by(repository=self.repository.key, edited_late=False)
        query = query.order_by(ClosedIssueRecord.closed_at.desc(), _NUMBER.desc())
        return query.limit(count).correlate(None)


def map_paths_to_head(suggestion: Suggestion) -> dict[str, str | None]:
    """Map each shown path of `suggestion` to its path at that day's head, or None if deleted."""
    paths = [file["path"] for file in suggestion.result["files"]]
    head_paths = head["files"] if (head := suggestion.result.get("head")) else paths
    return {old: new for old, new in zip(paths, head_paths, strict=True) if old in suggestion.files}


def score_suggestions(database: Database, repository: RepositoryRecord) -> None:
    """Score each suggestion whose issue has a new or changed resolution.

    An issue that was closed with no change has no correct file.
    """
    other = aliased(Suggestion)
    is_first = ~exists().where(
        other.repository == Suggestion.repository,
        other.issue_number == Suggestion.issue_number,
        other.id < Suggestion.id,
    )
    # PostgreSQL has no equality operator for JSON.
    is_changed = Suggestion.fix_commit.is_distinct_from(ClosedIssueRecord.fix_commit) | (
        cast(Suggestion.fix_files, Text).is_distinct_from(cast(ClosedIssueRecord.files, Text))
    )
    is_scored = Suggestion.is_hit.is_not(None)
    query = (
        select(Suggestion, is_first, ClosedIssueRecord.fix_commit, ClosedIssueRecord.files)
        .where(Suggestion.repository == repository.key, ~is_scored | is_changed)
        .join(ClosedIssueRecord, _IS_SAME_ISSUE & _PREDATES_RESOLUTION)
    )
    # A fix that is linked late may have been merged before the suggestion was made.
    postdates_fix = exists().where(_IS_SAME_ISSUE, ~_PREDATES_RESOLUTION)
    reset = update(Suggestion).filter_by(repository=repository.key).where(is_scored, postdates_fix)
    database.execute(reset.values(UNSCORED_VALUES))
    with database.begin_transaction() as session:
        for row, is_earliest, fix_commit, fix_files in session.execute(query).all():
            row.is_first, row.fix_commit, row.fix_files = is_earliest, fix_commit, fix_files
            head_paths = filter(None, map_paths_to_head(row).values())
            row.is_hit = is_hit([*row.files, *head_paths], fix_files)


def is_in_track_record(repository: RepositoryRecord) -> ColumnElement[bool]:
    """Match each closed issue's first suggestion. A later one may have read about the fix."""
    return (Suggestion.repository == repository.key) & Suggestion.is_first


def load_track_record(database: Database, repository: RepositoryRecord) -> HitCounts:
    query = select(*HIT_COUNT_COLUMNS).where(is_in_track_record(repository))
    return HitCounts(*database.fetch_rows(query)[0])


def count_unscored_issues(database: Database, repository: RepositoryRecord) -> dict[str, int]:
    """Count the closed issues that are not in the track record, by reason."""
    is_scored = exists().where(_IS_SAME_ISSUE, Suggestion.is_first)
    is_unscored = (ClosedIssueRecord.repository == repository.key) & ~is_scored
    has_suggestion = exists().where(_IS_SAME_ISSUE, _PREDATES_RESOLUTION)
    return {
        "with no suggestion before the fix or the closing": database.count_rows(
            ClosedIssueRecord, is_unscored, ~has_suggestion
        ),
        "not scored yet": database.count_rows(ClosedIssueRecord, is_unscored, has_suggestion),
    }
