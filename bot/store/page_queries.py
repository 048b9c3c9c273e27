"""Queries for the pages other than the review queue."""

from collections.abc import Iterable
from datetime import date, datetime

from sqlalchemy import Date, Integer, cast, func, select

from bot.store.closed_issues import HIT_COUNT_COLUMNS, is_in_track_record
from bot.store.database import Database
from bot.store.models import list_stored_model_ids
from bot.store.tables import (
    ClosedIssueRecord,
    LoginSession,
    RepositoryRecord,
    SkipRecord,
    Suggestion,
    TrainingRun,
    WebTask,
)
from localizer import HitCounts, is_confident

BIN_COUNT = 20  # Of equal width, for confidences from 0 to 1.
_CONFIDENCE_SCALE = 10_000  # A confidence has four decimals.
_BIN_WIDTH = _CONFIDENCE_SCALE // BIN_COUNT
_SCALED_CONFIDENCE = cast(func.round(Suggestion.confidence * _CONFIDENCE_SCALE), Integer)
_CONFIDENCE_BIN = (_SCALED_CONFIDENCE + _BIN_WIDTH - 1) // _BIN_WIDTH  # SQLite may lack `ceil`.


def count_fixed_issues(database: Database, repository: RepositoryRecord) -> int:
    has_fix = ClosedIssueRecord.fix_commit.is_not(None)
    return database.count_rows(ClosedIssueRecord, has_fix, repository=repository.key)


def load_daily_hit_counts(
    database: Database, repository: RepositoryRecord
) -> tuple[list[tuple[date, HitCounts]], int]:
    """Return the track record by date, and its number of answers to issues without a fix."""
    day = func.date(Suggestion.created_at, type_=Date).label("day")
    no_fix_count = func.count().filter(Suggestion.is_confident & Suggestion.fix_commit.is_(None))
    query = select(day, no_fix_count, *HIT_COUNT_COLUMNS).where(is_in_track_record(repository))
    rows = database.fetch_rows(query.group_by("day"))
    return sorted((row.day, HitCounts(*row[2:])) for row in rows), sum(row[1] for row in rows)


def load_threshold_hit_counts(
    database: Database, repository: RepositoryRecord, thresholds: Iterable[float]
) -> list[HitCounts]:
    """Return the track record at each of `thresholds`, which are multiples of 1 / `BIN_COUNT`."""
    hit_count = func.count().filter(Suggestion.is_hit.is_(True))
    query = select(_CONFIDENCE_BIN.label("bin"), func.count(), hit_count)
    rows = database.fetch_rows(query.where(is_in_track_record(repository)).group_by("bin"))
    return [
        HitCounts.sum(
            HitCounts(count, count, hits)
            if is_confident(upper_edge / BIN_COUNT, threshold)
            else HitCounts(count)
            for upper_edge, count, hits in rows
        )
        for threshold in thresholds
    ]


def list_training_runs(
    database: Database, repository: RepositoryRecord, before_id: int | None, limit: int
) -> list[TrainingRun]:
    query = select(TrainingRun).filter_by(repository=repository.key).order_by(TrainingRun.id.desc())
    bounds = [TrainingRun.id < before_id] if before_id else []
    return database.fetch_all(query.where(*bounds).limit(limit))


def list_stored_models(database: Database, repository: RepositoryRecord) -> list[TrainingRun]:
    query = select(TrainingRun).filter_by(repository=repository.key).order_by(TrainingRun.id.desc())
    model_ids = list_stored_model_ids(database, repository)
    return database.fetch_all(query.where(TrainingRun.id.in_(model_ids)))


def list_skip_records(
    database: Database,
    repository: RepositoryRecord,
    issue_number: int | None,
    before_id: int | None,
    limit: int,
) -> list[SkipRecord]:
    query = select(SkipRecord).filter_by(repository=repository.key, is_obsolete=False)
    if issue_number is not None:
        query = query.filter_by(issue_number=issue_number)
    bounds = [SkipRecord.id < before_id] if before_id else []
    return database.fetch_all(query.where(*bounds).order_by(SkipRecord.id.desc()).limit(limit))


def count_try_tasks(
    database: Database, repository: RepositoryRecord, since: datetime, **columns: int
) -> int:
    """Count the "Try it" tasks created after `since` that have the values in `columns`."""
    is_recent = WebTask.created_at > since
    return database.count_rows(WebTask, is_recent, repository=repository.key, kind="try", **columns)


def delete_login_sessions(database: Database, created_before: datetime) -> None:
    database.delete_where(LoginSession, LoginSession.created_at < created_before)
