"""Backup and restore. A backup is a SQLite file, whichever database it was made from."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from alembic.util import CommandError
from sqlalchemy import (
    Boolean,
    Column,
    DateTime,
    Float,
    Integer,
    LargeBinary,
    Table,
    inspect,
    literal,
    select,
    table,
)
from sqlalchemy.exc import DBAPIError

from bot.core.errors import StartupError
from bot.core.settings import build_sqlite_url
from bot.store.database import Database
from bot.store.schema import migrate_database
from bot.store.tables import TableRow, WorkerRecord
from bot.store.transfer import (
    JOB_SCHEMA,
    JOB_TABLES,
    DatabaseSource,
    RowSource,
    read_revision,
    replace_rows,
)
from bot.store.workers import count_active_workers, expire_heartbeats

STANDARD_INPUT = Path("-")

ARCHIVE_SIGNATURE = b"PGDMP"

_COPY_START = re.compile(rb"COPY (\S+)\.(\w+) \((.*)\) FROM stdin;\n")
_COPY_END = b"\\.\n"
_SETVAL = re.compile(rb"SELECT pg_catalog\.setval\('\S+\.(\w+)_id_seq\d*', (\d+), true\);\n")
_NULL = r"\N"
_ESCAPE = re.compile(r"\\(.)")  # COPY TO writes no octal or hexadecimal escapes.
_CONTROL_CHARACTERS = dict(zip("bfnrtv", "\b\f\n\r\t\v", strict=True))
_PARSERS: dict[type, Callable[[str], object]] = {
    Boolean: lambda text: text == "t",
    Integer: int,
    Float: float,
    DateTime: lambda text: datetime.fromisoformat(text).astimezone(UTC),
    LargeBinary: lambda text: bytes.fromhex(text.removeprefix(r"\x")),
}


@contextmanager
def explain_errors(action: str, hint: str) -> Iterator[None]:
    """Raise file, database and format errors as `StartupError`."""
    try:
        yield
    except (OSError, DBAPIError, ValueError) as error:
        cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
        first_line = str(cause).partition("\n")[0]  # The other lines can quote a row.
        raise StartupError(f"Cannot {action} ({first_line}). {hint}") from error


def contains_data(database: Database) -> bool:
    """Return whether any table has a row, except `workers`, which a migration populates."""
    if database.is_sqlite and not Path(database.name).exists():
        return False
    names = TableRow.metadata.tables.keys() & inspect(database.engine).get_table_names()
    names -= {WorkerRecord.__tablename__}
    return any(database.fetch_first(select(literal(1)).select_from(table(name))) for name in names)


def has_remote_workers(database: Database) -> bool:
    """Return whether a PostgreSQL `database`, at any revision, has an active worker."""
    if database.is_sqlite or not inspect(database.engine).has_table(WorkerRecord.__tablename__):
        return False
    return count_active_workers(database) > 0


def write_backup(database: Database, path: Path) -> None:
    """Write a consistent snapshot of `database`, at its current revision, to `path`."""
    if database.is_sqlite:
        _write_snapshot(database, path)
        return
    with _create_temporary_database(path.parent) as copy, database.engine.connect() as connection:
        connection.execution_options(isolation_level="REPEATABLE READ")
        # The connection is idle while the copy is created and written.
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        _import_rows(DatabaseSource(connection), copy)
        _write_snapshot(copy, path)


@contextmanager
def stage_backup(path: Path, work_directory: Path) -> Iterator[Database]:
    """Yield a validated copy of the backup at `path`, migrated to the current revision."""
    with _create_temporary_database(work_directory) as copy:
        with explain_errors(f"read the backup {path}", "Nothing was changed."):
            _load_backup(path, copy)
            _migrate_copy(copy, "head")
            for declared_table in TableRow.metadata.sorted_tables:
                copy.fetch_rows(declared_table.select().limit(0))
            # Expired heartbeats let the next worker recover the jobs that were running.
            expire_heartbeats(copy)
        yield copy


def restore_backup(staged: Database, database: Database) -> None:
    """Atomically replace the content of `database` with that of `staged`."""
    if database.is_sqlite:
        database.close()
        _write_snapshot(staged, Path(database.name))
        return
    migrate_database(database.url).close()
    with staged.engine.connect() as source, database.engine.begin() as target:
        replace_rows(DatabaseSource(source), target, {*TableRow.metadata.tables, *JOB_TABLES})


def _load_backup(path: Path, copy: Database) -> None:
    copy_path = Path(copy.name)
    with (
        nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as source,
        copy_path.open("wb") as target,
    ):
        target.write(signature := source.read(len(ARCHIVE_SIGNATURE)))
        shutil.copyfileobj(source, target)
    if signature == ARCHIVE_SIGNATURE:
        _import_rows(ArchiveSource(copy_path.rename(copy_path.with_name("archive"))), copy)
        return
    # In the database file of a bot that was killed, the last writes are in the write-ahead log.
    if (wal_path := Path(f"{path}-wal")).exists():
        shutil.copyfile(wal_path, f"{copy_path}-wal")
    _check_integrity(copy)
    with copy.engine.connect() as connection:
        _require_revision(read_revision(connection))


def _import_rows(source: RowSource, copy: Database) -> None:
    _migrate_copy(copy, _require_revision(source.revision))
    with copy.engine.begin() as connection:
        replace_rows(source, connection, source.table_names)


def _require_revision(revision: str | None) -> str:
    if not revision:
        raise ValueError("it has no Localizer tables")
    return revision


def _migrate_copy(copy: Database, revision: str) -> None:
    try:
        migrate_database(copy.url, revision).close()
    except StartupError as error:  # Its message names the temporary file.
        if isinstance(error.__cause__, CommandError):
            raise ValueError("it is from a newer release of Localizer") from error
        raise error.__cause__ or error from None


def _check_integrity(database: Database) -> None:
    with database.engine.connect() as connection:
        if (result := connection.exec_driver_sql("PRAGMA integrity_check").scalar()) != "ok":
            raise ValueError(f"it is corrupt: {' '.join(str(result).splitlines()[:2])}")


def _write_snapshot(database: Database, path: Path) -> None:
    """Atomically replace `path` with a copy of the SQLite `database`, with mode 600."""
    with _create_temporary_database(path.parent) as snapshot:
        (snapshot_path := Path(snapshot.name)).touch(mode=0o600)
        with database.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (snapshot.name,))
        _check_integrity(snapshot)
        snapshot.close()
        with snapshot_path.open("rb") as stream:
            os.fsync(stream.fileno())
        for suffix in ("-wal", "-shm", "-journal"):  # SQLite would apply them to the new file.
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        snapshot_path.replace(path)


@contextmanager
def _create_temporary_database(parent_directory: Path) -> Iterator[Database]:
    with (
        TemporaryDirectory(dir=parent_directory, prefix=".localizer-") as directory,
        closing(Database(build_sqlite_url(Path(directory, "copy")))) as database,
    ):
        yield database


class ArchiveSource:
    """`pg_restore` converts the archive to a script, which is parsed and never executed."""

    def __init__(self, archive: Path) -> None:
        self._script = _convert_to_script(archive)
        self._blocks: dict[str, tuple[list[str], int]] = {}  # Column names and file offset.
        self._last_ids: dict[str, int] = {}
        self._index_script()
        self.table_names = self._blocks.keys()
        versions = self._read_fields("alembic_version") if "alembic_version" in self._blocks else ()
        self.revision = next((row["version_num"] for row in versions), None)

    def read_rows(self, target_table: Table) -> Iterator[Mapping[str, Any]]:
        columns = target_table.c
        for row in self._read_fields(target_table.name):
            yield {name: _parse_field(row[name], columns[name]) for name in row if name in columns}

    def read_last_id(self, table_name: str) -> int:
        return self._last_ids.get(table_name, 0)

    def _index_script(self) -> None:
        with self._script.open("rb") as stream:
            for line in stream:
                if match := _SETVAL.fullmatch(line):
                    self._last_ids[match[1].decode()] = int(match[2])
                elif match := _COPY_START.fullmatch(line):
                    schema, table_name, columns = (group.decode() for group in match.groups())
                    if schema != JOB_SCHEMA or table_name in JOB_TABLES:
                        column_names = columns.replace('"', "").split(", ")
                        self._blocks[table_name] = column_names, stream.tell()
                    for _ in takewhile(_COPY_END.__ne__, stream):
                        pass  # A row's text must not be read as a statement.

    def _read_fields(self, table_name: str) -> Iterator[dict[str, str]]:
        column_names, offset = self._blocks[table_name]
        with self._script.open("rb") as stream:
            stream.seek(offset)
            for line in takewhile(_COPY_END.__ne__, stream):
                yield dict(zip(column_names, line[:-1].decode().split("\t"), strict=True))


def _convert_to_script(archive: Path) -> Path:
    if not shutil.which("pg_restore"):
        raise StartupError(
            "pg_restore was not found, and the file is a pg_dump archive. "
            "Install PostgreSQL's client programs."
        )
    script = archive.with_suffix(".sql")
    command = ["pg_restore", "--data-only", "--file", str(script), str(archive)]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if process.returncode:
        raise ValueError(process.stderr.strip())
    return script


def _parse_field(field: str, column: Column[Any]) -> object:
    if field == _NULL:
        return None
    text = _ESCAPE.sub(lambda match: _CONTROL_CHARACTERS.get(match[1], match[1]), field)
    parsers = (parse for kind, parse in _PARSERS.items() if isinstance(column.type, kind))
    return next(parsers, str)(text)
