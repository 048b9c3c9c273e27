"""`backup` and `restore`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bot.core.errors import StartupError
from bot.core.settings import read_settings
from bot.store import backup
from bot.store.backup import explain_errors
from bot.store.database import Database
from bot.store.schema import POSTGRESQL_HINT
from bot.store.tables import RepositoryRecord
from bot.store.workers import HEARTBEAT_TIMEOUT


def back_up_database(path: Path, *, overwrite: bool) -> None:
    with closing(Database(read_settings(require_forge=False).database_url)) as database:
        hint = "Check LOCALIZER_HOME." if database.is_sqlite else POSTGRESQL_HINT
        with explain_errors(f"read the database {database.name}", hint):
            if not backup.contains_data(database):
                raise StartupError(
                    f"The database {database.name} holds no data. "
                    "Set LOCALIZER_HOME or LOCALIZER_DATABASE_URL to the service's value."
                )
        with explain_errors(f"back up {database.name} to {path}", "No backup was written."):
            _check_output_path(path, database, overwrite=overwrite)
            backup.write_backup(database, path)
    print(f"Backed up {database.name} to {path}.")


def restore_database(path: Path, *, overwrite: bool) -> None:
    settings = read_settings(require_forge=False)
    if os.geteuid() == 0 != settings.directory.stat().st_uid:
        raise StartupError(
            f"{settings.directory} belongs to another user, who could not open files that root "
            "creates there. Run this command as the service's user."
        )
    with (
        closing(Database(settings.database_url)) as database,
        explain_errors(f"restore into {database.name}", "Nothing was restored."),
        _lock_home(settings.directory),
        backup.stage_backup(path, settings.directory) as staged,
    ):
        _check_target(database, overwrite=overwrite)
        backup.restore_backup(staged, database)
        repository_count = staged.count_rows(RepositoryRecord)
    noun = "repository" if repository_count == 1 else "repositories"
    print(f"Restored {repository_count} {noun} into {database.name}.")


def _check_output_path(path: Path, database: Database, *, overwrite: bool) -> None:
    if path == backup.STANDARD_INPUT or (path.exists() and not path.is_file()):
        raise StartupError(f"{path} is not a regular file. Specify the path of the backup file.")
    if not path.exists():
        return
    if database.is_sqlite and path.samefile(database.name):
        raise StartupError(f"{path} is the database itself. Specify another path.")
    if not overwrite:
        raise StartupError(f"{path} exists. Specify another path, or --force to replace it.")


def _check_target(database: Database, *, overwrite: bool) -> None:
    hint = "Use --force to replace it." if database.is_sqlite else POSTGRESQL_HINT
    with explain_errors(f"read the database {database.name}", hint):
        if backup.has_remote_workers(database):  # They hold no lock in this home.
            raise StartupError(
                f"A worker has used the database {database.name} in the last "
                f"{HEARTBEAT_TIMEOUT.seconds} s. Stop the bot and all its workers."
            )
        if not overwrite and backup.contains_data(database):
            raise StartupError(f"{database.name} holds data. Use --force to replace it.")


@contextmanager
def _lock_home(directory: Path) -> Iterator[None]:
    """Acquire the locks that the receiver and the workers in `directory` hold while they run."""
    with ExitStack() as stack:
        try:
            for path in {directory / "server.lock", *directory.glob("slot-*.lock")}:
                stack.enter_context(FileLock(path, timeout=0))
        except Timeout:
            raise StartupError(
                f"Another localizer-bot is using {directory}. Stop the bot and all its workers."
            ) from None
        yield
