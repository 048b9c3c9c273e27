"""The on-disk index of a repository: SQLite tables of content-keyed rows.

Rows are written atomically and never updated, so builds may overlap or be interrupted.
"""

import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from localizer.core.storage import create_corruption_error, create_storage_error

# To change a row format, rename its table: that keeps the other tables, notably the embeddings.
_FILE_NAME = "index-1.sqlite"
_MIN_KEYS_FOR_MMAP = 1000
# Here SQLITE_ERROR means a missing table or column. An error without a code means invalid UTF-8.
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_PRIMARY_CODE_MASK = 0xFF


@contextmanager
def translate_decode_errors(subject: str) -> Iterator[None]:
    """Report errors as corruption. The block must only decode the stored row of `subject`."""
    try:
        yield
    except (ValueError, TypeError, IndexError) as error:
        raise create_corruption_error(f"invalid row for {subject}") from error


class IndexTable:
    def __init__(self, directory: Path, name: str, columns: Mapping[str, type]) -> None:
        self._path, self._name, self._types = directory / _FILE_NAME, name, tuple(columns.values())
        schema = ", ".join(["key PRIMARY KEY", *columns])
        with _open_transaction(self._path) as connection:
            connection.execute(f"CREATE TABLE IF NOT EXISTS {name} ({schema})")

    def get_rows(self, keys: Collection[str | int]) -> dict[Any, tuple[Any, ...]]:
        """Return the row of each of `keys` that has one."""
        query = f"SELECT * FROM {self._name} WHERE key IN (SELECT value FROM json_each(?))"
        rows = {row[0]: row[1:] for row in self._select_rows(query, keys)}
        for column_type, column in zip(self._types, zip(*rows.values(), strict=True), strict=False):
            if set(map(type, column)) != {column_type}:
                raise create_corruption_error(f"invalid row in {self._name}", self._path)
        return rows

    def find_missing_keys(self, keys: Collection[str | int]) -> list[Any]:
        """Return those of `keys` that have no row, in order."""
        query = f"SELECT value FROM json_each(?) WHERE value NOT IN (SELECT key FROM {self._name})"
        return [key for (key,) in self._select_rows(query, keys)]

    def insert_rows(self, rows: Mapping[Any, Sequence[object]]) -> None:
        statement = f"INSERT OR IGNORE INTO {self._name} VALUES (?{',?' * len(self._types)})"
        with _open_transaction(self._path) as connection:
            connection.executemany(statement, ((key, *row) for key, row in rows.items()))

    def _select_rows(self, query: str, keys: Collection[object]) -> list[tuple[Any, ...]]:
        with _open_transaction(self._path) as connection:
            if len(keys) >= _MIN_KEYS_FOR_MMAP:
                connection.execute(f"PRAGMA mmap_size = {1 << 30}")
            return connection.execute(query, [json.dumps(list(keys))]).fetchall()


def has_rows(directory: Path, table_prefix: str) -> bool:
    """Return whether any table whose name starts with `table_prefix` has a row."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB ?"
    with _open_transaction(directory / _FILE_NAME) as connection:
        names = connection.execute(query, [f"{table_prefix}*"]).fetchall()
        return any(connection.execute(f'SELECT 1 FROM "{n}" LIMIT 1').fetchone() for (n,) in names)


@contextmanager
def _open_transaction(path: Path) -> Iterator[sqlite3.Connection]:
    # A connection per call costs microseconds, and lets threads share a table.
    try:
        with closing(sqlite3.connect(path, timeout=600)) as connection, connection:
            yield connection
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & _PRIMARY_CODE_MASK
        if code in _CORRUPTION_CODES or not path.parent.is_dir() or path.is_dir():
            cause = str(error).split(" with text")[0]
            raise create_corruption_error(cause, path) from error
        raise create_storage_error(error, path) from error
