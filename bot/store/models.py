"""Queries on a repository's trained models. A model id of None means the shipped model."""

from datetime import datetime

from sqlalchemy import select, update

from bot.core.errors import StartupError
from bot.store.database import Database
from bot.store.repositories import bump_generation
from bot.store.tables import RepositoryRecord, TrainingRun
lazy from localizer import Lesson

_MAX_STORED_MODELS = 5


def load_active_bundle(database: Database, repository: RepositoryRecord) -> bytes | None:
    query = select(TrainingRun.bundle).filter_by(repository=repository.key, id=repository.model_id)
    return database.fetch_first(query)


def find_latest_training_run(database: Database, key: str) -> TrainingRun | None:
    return database.find_row(TrainingRun, repository=key, order_by=TrainingRun.id.desc())


def find_last_test_date(database: Database, key: str) -> datetime | None:
    """Return when a run last had held-out fixes to compare two models on."""
    query = select(TrainingRun.created_at).filter_by(repository=key)
    query = query.where(TrainingRun.tested_on > 0).order_by(TrainingRun.id.desc())
    return database.fetch_first(query)


def list_stored_model_ids(database: Database, repository: RepositoryRecord) -> list[int]:
    """Return the ids of the runs that still have their bundle, newest first."""
    query = select(TrainingRun.id).filter_by(repository=repository.key)
    query = query.where(TrainingRun.bundle.is_not(None)).order_by(TrainingRun.id.desc())
    return database.fetch_all(query)


def record_training_run(database: Database, repository: RepositoryRecord, lesson: Lesson) -> int:
    """Store `lesson` and return its id. If promoted, activate it and delete the oldest bundles."""
    # Without the examples: an issue's text is stored only once, so that it can be deleted.
    bundle = lesson.bundle.with_examples("").to_bytes() if lesson.promoted else None
    run = database.save_row(
        TrainingRun(
            repository=repository.key,
            promoted=lesson.promoted,
            reason=lesson.reason,
            trained_on=lesson.trained_on,
            tested_on=lesson.tested_on,
            bundle=bundle,
            scores=dict(lesson.scores),
        )
    )
    if lesson.promoted:
        # A rollback may have pinned another model during the training.
        statement = update(RepositoryRecord).filter_by(key=repository.key, is_pinned=False)
        bump_generation(database, repository, statement.values(model_id=run.id))
        active = select(RepositoryRecord.model_id).filter_by(key=repository.key).scalar_subquery()
        old_ids = list_stored_model_ids(database, repository)[_MAX_STORED_MODELS:]
        is_unused = TrainingRun.id.in_(old_ids) & (TrainingRun.id != active)
        database.update_where(TrainingRun, {"bundle": None}, is_unused)
    return run.id


def replace_model(
    database: Database, repository: RepositoryRecord, old_id: int | None, new_id: int | None
) -> None:
    """Activate `new_id` if `old_id` is still active. A pin stays, and then applies to `new_id`."""
    statement = update(RepositoryRecord).filter_by(key=repository.key, model_id=old_id)
    bump_generation(database, repository, statement.values(model_id=new_id))


def roll_back_model(database: Database, repository: RepositoryRecord) -> int | None:
    """Pin the newest stored model that is older than the active one, and return its id."""
    if repository.model_id is None and repository.is_pinned:
        raise StartupError(f"{repository.name} is already pinned to the shipped model.")
    stored_ids = list_stored_model_ids(database, repository)
    older_ids = (model_id for model_id in stored_ids if model_id < (repository.model_id or 0))
    pin_model(database, repository, previous_id := next(older_ids, None))
    return previous_id


def pin_model(database: Database, repository: RepositoryRecord, model_id: int | None) -> None:
    statement = update(RepositoryRecord).filter_by(key=repository.key)
    bump_generation(database, repository, statement.values(model_id=model_id, is_pinned=True))


def unpin_model(database: Database, repository: RepositoryRecord) -> None:
    """The model stays active until a training run promotes another."""
    database.update_row(repository, is_pinned=False)
