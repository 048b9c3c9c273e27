"""Queries on the repositories that the bot serves."""

from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from uuid import uuid4

from sqlalchemy import Executable, func, or_, update
from sqlalchemy.exc import IntegrityError

from bot.core import clock
from bot.core.errors import StartupError
from bot.forges.gitlab.webhook import HookSecret
from bot.forges.interface import RepositoryRef
from bot.store.database import Database
from bot.store.tables import RemovedRepository, RepositoryRecord


def upsert_repository(
    database: Database, ref: RepositoryRef, installed_at: datetime
) -> RepositoryRecord | None:
    """Insert or update the record of `ref`. Return None if an operator has removed it."""
    if database.get_row(RemovedRepository, ref.key):
        return None
    if not (record := database.get_row(RepositoryRecord, ref.key)):
        # A concurrent job may insert it first.
        with suppress(IntegrityError), database.begin_transaction() as session:
            session.add(build_repository_record(ref, installed_at))
        return database.get_row(RepositoryRecord, ref.key)
    if (record.name, record.missing_since) != (ref.name, None):
        database.update_row(record, name=ref.name, missing_since=None)
    return record


def build_repository_record(ref: RepositoryRef, installed_at: datetime) -> RepositoryRecord:
    installed_at = installed_at.replace(microsecond=0)  # GitHub's timestamps have whole seconds.
    fields = asdict(ref) | {"installed_at": installed_at, "generation": uuid4().hex}
    return RepositoryRecord(key=ref.key, **fields)


def list_active_repositories(database: Database) -> list[RepositoryRecord]:
    return database.select_rows(RepositoryRecord, is_suspended=False, missing_since=None)


def list_host_repositories(database: Database, host: str) -> list[RepositoryRecord]:
    return database.select_rows(RepositoryRecord, host=host, order_by=RepositoryRecord.name)


def find_repository(database: Database, name: str) -> RepositoryRecord:
    """Return the one repository that matches `name`: NAME, HOST/NAME, a URL or a key."""
    normalized = name.strip().partition("://")[2] or name.strip()
    normalized = normalized.strip("/").removesuffix(".git").lower()
    table = RepositoryRecord
    forms = table.name, table.host + "/" + table.name, table.key
    matches = database.select_rows(table, or_(*(func.lower(form) == normalized for form in forms)))
    if len(matches) > 1:
        keys = " or ".join(record.key for record in matches)
        raise StartupError(f"Several repositories are named {name!r}. Specify {keys}.")
    if not matches:
        raise StartupError(f"No repository is named {name!r}. `localizer-bot doctor` lists them.")
    return matches[0]


def bump_generation(database: Database, repository: RepositoryRecord, *changes: Executable) -> None:
    """Apply `changes` to the model or the closed issues, and invalidate the cached engines."""
    repository.generation = uuid4().hex
    statement = update(RepositoryRecord).filter_by(key=repository.key)
    database.execute(*changes, statement.values(generation=repository.generation))


def reset_installation_times(database: Database) -> None:
    database.update_where(RepositoryRecord, {"installed_at": clock.now()})


def delete_repository(database: Database, repository: RepositoryRecord) -> None:
    database.delete_where(RepositoryRecord, key=repository.key)
    database.truncate_wal()


def list_removed_repositories(database: Database, name: str) -> list[RemovedRepository]:
    has_name = func.lower(RemovedRepository.name) == name.lower()
    return database.select_rows(RemovedRepository, has_name)


def store_hook_secret(
    database: Database, ref: RepositoryRef, secret: HookSecret
) -> RepositoryRecord:
    """Add the GitLab project `ref`, even if it was removed, with its webhook's `secret`."""
    database.delete_where(RemovedRepository, key=ref.key)
    if not (repository := upsert_repository(database, ref, clock.now())):
        raise StartupError(f"{ref.name} was removed concurrently. Run this command again.")
    database.update_row(
        repository, hook_token_digest=secret.token_digest, hook_signing_token=secret.signing_token
    )
    return repository


def load_hook_secret(database: Database, host: str, project_id: int) -> HookSecret | None:
    record = database.get_row(RepositoryRecord, f"{host}/{project_id}")
    return HookSecret(record.hook_token_digest, record.hook_signing_token) if record else None
