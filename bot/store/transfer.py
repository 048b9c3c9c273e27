"""Copies rows between two databases at the same Alembic revision, in either dialect."""

from collections.abc import Collection, Iterator, Mapping
from itertools import batched
from typing import Any, Protocol

import sqlalchemy as sa
from alembic.migration import MigrationContext
from sqlalchemy import Connection, Table, func, inspect, select
from sqlalchemy.types import UserDefinedType

# The DBOS tables that hold jobs. Workers write its other tables again at startup.
JOB_TABLES = ("workflow_status", "workflow_input", "workflow_output", "operation_outputs")
JOB_SCHEMA = "dbos"  # On PostgreSQL only.

_BATCH_SIZE = 100  # A row can hold a model of several megabytes.
_SQLITE_SEQUENCE = sa.table("sqlite_sequence", sa.column("name"), sa.column("seq"))


class RowSource(Protocol):
    @property
    def revision(self) -> str | None: ...

    @property
    def table_names(self) -> Collection[str]: ...

    def read_rows(self, target_table: Table) -> Iterator[Mapping[str, Any]]:
        """Yield the rows of the table with the same name as `target_table`."""

    def read_last_id(self, table_name: str) -> int:
        """Return the last value of the table's id sequence, or 0 if it has none."""


class DatabaseSource:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._tables = connection, reflect_tables(connection)
        self.revision = read_revision(connection)
        self.table_names = self._tables.keys()

    def read_rows(self, target_table: Table) -> Iterator[Mapping[str, Any]]:
        query = self._tables[target_table.name].select().execution_options(yield_per=_BATCH_SIZE)
        return map(dict, self._connection.execute(query).mappings())

    def read_last_id(self, table_name: str) -> int:
        return _read_last_id(self._connection, self._tables[table_name])


class _JsonText(UserDefinedType[str]):
    """JSON that is not parsed, since both JSON null and SQL NULL would be parsed as None."""

    cache_ok = True

    def column_expression(self, expression: sa.ColumnElement[str]) -> sa.ColumnElement[str]:
        return sa.cast(expression, sa.Text)


def read_revision(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def reflect_tables(connection: Connection) -> dict[str, Table]:
    """Return the tables by name, each after the tables that its foreign keys refer to."""
    metadata = sa.MetaData()

    @sa.event.listens_for(metadata, "column_reflect")
    def replace_json_type(inspector: object, owner: Table, definition: dict[str, Any]) -> None:
        if isinstance(definition["type"], sa.JSON):
            definition["type"] = _JsonText()

    metadata.reflect(connection)
    if connection.dialect.name == "postgresql":
        metadata.reflect(connection, schema=JOB_SCHEMA, only=lambda name, _: name in JOB_TABLES)
    return {reflected.name: reflected for reflected in metadata.sorted_tables}


def replace_rows(source: RowSource, connection: Connection, table_names: Collection[str]) -> None:
    """Replace the rows of the tables in `table_names` with those of `source`."""
    tables = [table for table in reflect_tables(connection).values() if table.name in table_names]
    for target_table in reversed(tables):
        connection.execute(target_table.delete())
    for target_table in tables:
        for batch in batched(source.read_rows(target_table), _BATCH_SIZE, strict=False):
            # DBOS has obsolete columns that exist in only one dialect.
            rows = [{name: row[name] for name in row if name in target_table.c} for row in batch]
            connection.execute(target_table.insert(), rows)
    for target_table in tables:
        _advance_sequence(connection, target_table, source.read_last_id(target_table.name))


def _read_last_id(connection: Connection, source_table: Table) -> int:
    if (id_column := source_table.autoincrement_column) is None:
        return 0
    if connection.dialect.name == "postgresql":
        sequence = func.pg_get_serial_sequence(source_table.fullname, id_column.name)
        return connection.scalar(select(func.pg_sequence_last_value(sequence))) or 0
    if not inspect(connection).has_table(_SQLITE_SEQUENCE.name):
        return 0
    query = select(_SQLITE_SEQUENCE.c.seq).filter_by(name=source_table.name)
    return connection.scalar(query) or 0


def _advance_sequence(connection: Connection, target_table: Table, last_id: int) -> None:
    """Make new rows get ids above `last_id` and above every id in `target_table`."""
    if (id_column := target_table.autoincrement_column) is None:
        return
    max_id = connection.scalar(select(func.max(id_column))) or 0
    # A rollback does not undo `setval`, so a sequence must never be lowered.
    if not (last_id := max(last_id, max_id, _read_last_id(connection, target_table))):
        return
    if connection.dialect.name == "postgresql":
        sequence = func.pg_get_serial_sequence(target_table.fullname, id_column.name)
        connection.execute(select(func.setval(sequence, last_id)))
    elif inspect(connection).has_table(_SQLITE_SEQUENCE.name):
        connection.execute(_SQLITE_SEQUENCE.delete().filter_by(name=target_table.name))
        connection.execute(_SQLITE_SEQUENCE.insert().values(name=target_table.name, seq=last_id))
