"""Queries on the state of the service: worker heartbeats, and whether posting is paused."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import ColumnElement

from bot.store.database import Database
from bot.store.tables import Pause, RemovedRepository, RepositoryRecord, WorkerRecord

LIVE, BACKGROUND = "live", "background"  # The roles of a worker's two processes.
HEARTBEAT_TIMEOUT = timedelta(seconds=20)


def build_worker_id(home: str, slot: int | str, role: str) -> str:
    return f"{home}-{slot}-{role}"


def count_active_workers(database: Database, role: str = LIVE) -> int:
    return database.count_rows(WorkerRecord, ~_is_expired(database), role=role)


def has_active_workers(database: Database) -> bool:
    """Return whether a live process and a background process both have a current heartbeat."""
    return all(count_active_workers(database, role) for role in (LIVE, BACKGROUND))


def list_llm_destinations(database: Database) -> set[str]:
    workers = database.select_rows(WorkerRecord, ~_is_expired(database))
    return {worker.llm_destination for worker in workers if worker.llm_destination}


def list_expired_worker_ids(database: Database) -> set[str]:
    return {worker.id for worker in database.select_rows(WorkerRecord, _is_expired(database))}


def delete_worker_if_expired(database: Database, worker_id: str) -> None:
    database.delete_where(WorkerRecord, _is_expired(database), id=worker_id)


def expire_heartbeats(database: Database, **equalities: str) -> None:
    values = {"heartbeat_at": datetime.fromtimestamp(0, UTC)}
    database.update_where(WorkerRecord, values, **equalities)


def has_service_run(database: Database) -> bool:
    # Migration 0002 inserts a worker with an empty home.
    has_workers = database.count_rows(WorkerRecord, WorkerRecord.home != "") > 0
    return has_workers or any(map(database.count_rows, (RepositoryRecord, RemovedRepository)))


def set_paused(database: Database, is_paused: bool) -> None:
    if not is_paused:
        database.delete_where(Pause)
    elif not database.count_rows(Pause):
        database.save_row(Pause())


def _is_expired(database: Database) -> ColumnElement[bool]:
    return WorkerRecord.heartbeat_at < database.get_server_time() - HEARTBEAT_TIMEOUT
