"""Access to SQLite or PostgreSQL. Each call is one transaction and returns detached rows.

`conditions` are SQLAlchemy expressions, and `equalities` map attribute names to required values.
"""

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from bot.store.tables import TableRow

type Condition = sa.ColumnExpressionArgument[bool]


class Database:
    """`before_save` is called by `save_row`, and can raise to prevent the write."""

    def __init__(self, url: str, before_save: Callable[[], None] = lambda: None) -> None:
        self.url, self._before_save = url, before_save
        self.is_sqlite = url.startswith("sqlite")
        self.engine = sa.create_engine(
            url,
            connect_args={"timeout": 30} if self.is_sqlite else {"connect_timeout": 10},
            pool_pre_ping=not self.is_sqlite,
            hide_parameters=True,  # Error messages would contain reports and webhook secrets.
        )
        self.name = self.engine.url.database or ""  # For SQLite, the file's path.
        configure = _configure_sqlite if self.is_sqlite else _configure_postgresql
        sa.event.listen(self.engine, "connect", configure)
        weakref.finalize(self, self.engine.dispose)

    def close(self) -> None:
        """Close the pooled connections. A later call opens new ones."""
        self.engine.dispose()

    @contextmanager
    def begin_transaction(self) -> Iterator[Session]:
        with Session(self.engine, expire_on_commit=False) as session, session.begin():
            yield session

    def execute(self, *statements: sa.Executable) -> None:
        with self.begin_transaction() as session:
            for statement in statements:
                session.execute(statement)

    def fetch_rows(self, query: sa.Executable) -> list[Any]:
        with self.begin_transaction() as session:
            return list(session.execute(query))

    def fetch_all[Value](self, query: sa.Select[Value]) -> list[Value]:
        with self.begin_transaction() as session:
            return list(session.scalars(query))

    def fetch_first[Value](self, query: sa.Select[Value]) -> Value | None:
        return next(iter(self.fetch_all(query.limit(1))), None)

    def get_row[Row: TableRow](self, table: type[Row], *primary_key: object) -> Row | None:
        with self.begin_transaction() as session:
            return session.get(table, primary_key)

    def select_rows[Row: TableRow](
        self,
        table: type[Row],
        *conditions: Condition,
        order_by: Any = None,
        limit: int | None = None,
        **equalities: object,
    ) -> list[Row]:
        query = sa.select(table).filter_by(**equalities).where(*conditions)
        return self.fetch_all(query.order_by(order_by).limit(limit))

    def find_row[Row: TableRow](
        self, table: type[Row], *conditions: Condition, **options: Any
    ) -> Row | None:
        """Return the first row of `select_rows` for the same arguments, or None."""
        return next(iter(self.select_rows(table, *conditions, limit=1, **options)), None)

    def count_rows(self, table: type[TableRow], *conditions: Condition, **equalities: Any) -> int:
        query = sa.select(sa.func.count()).select_from(table).filter_by(**equalities)
        return self.fetch_all(query.where(*conditions))[0]

    def get_server_time(self) -> datetime:
        """Return the database server's time, which is the same for all hosts."""
        [time] = self.fetch_all(sa.select(sa.func.now()))
        return time.replace(tzinfo=time.tzinfo or UTC)

    def save_row[Row: TableRow](self, row: Row) -> Row:
        """Insert `row`, or replace the row with the same primary key."""
        self._before_save()
        with self.begin_transaction() as session:
            return session.merge(row)

    def update_row(self, row: TableRow, **values: Any) -> None:
        """Write only the attributes in `values`, since other jobs may be updating the rest."""
        self.update_where(type(row), values, *_match_primary_key(row))
        for name, value in values.items():
            setattr(row, name, value)

    def update_where(
        self,
        table: type[TableRow],
        values: Mapping[str, Any],
        *conditions: Condition,
        **equalities: object,
    ) -> None:
        self.execute(sa.update(table).filter_by(**equalities).where(*conditions).values(**values))

    def delete_rows(self, rows: Iterable[TableRow]) -> None:
        self.execute(*(sa.delete(type(row)).where(*_match_primary_key(row)) for row in rows))

    def delete_where(
        self, table: type[TableRow], *conditions: Condition, **equalities: object
    ) -> None:
        self.execute(sa.delete(table).filter_by(**equalities).where(*conditions))

    def truncate_wal(self) -> None:
        """Empty SQLite's write-ahead log, which would otherwise retain deleted text."""
        if self.is_sqlite:
            with self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")


def _match_primary_key(row: TableRow) -> list[Condition]:
    state = sa.inspect(row)
    pairs = zip(state.mapper.primary_key, state.identity or (), strict=True)
    return [column == value for column, value in pairs]


def _configure_sqlite(connection: Any, record: object) -> None:
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA secure_delete=ON")


def _configure_postgresql(connection: Any, record: object) -> None:
    # A worker that is suspended or disconnected must not keep its locks.
    connection.execute("SET idle_in_transaction_session_timeout = '60s'")
    connection.execute("SET TIME ZONE 'UTC'")  # Plots group by day.
    connection.execute("SET jit = off")  # Compiling a page's query takes longer than running it.
    connection.commit()
