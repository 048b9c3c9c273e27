"""`backup` and `restore`, within and between SQLite and PostgreSQL."""

import io
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path
from unittest.mock import patch

import pytest
from filelock import FileLock
from sqlalchemy import JSON, MetaData, Text, cast, null, select, text

from bot.cli.main import main
from bot.core.settings import read_settings
from bot.queue import catalog
from bot.queue.durable import DurableQueue
from bot.store.database import Database
from bot.store.jobs import get_jobs_table
from bot.store.schema import migrate_database
from bot.store.tables import (
    Pause,
    RemovedRepository,
    RepositoryRecord,
    Suggestion,
    TableRow,
    TrainingRun,
    WorkerRecord,
)
from bot.store.workers import count_active_workers

TEXT = "Tab\t, CRLF\r\n\\.\nCOPY public.pauses (id) FROM stdin;\n\\N \\n \b\f\v 'é' \u2028 🐛"
TIMESTAMP = datetime(2026, 3, 4, 23, 6, 7, 890, UTC)
SAMPLE_VALUES = {str: TEXT, int: 7, bool: True, float: 0.1 + 0.2, bytes: bytes(range(256))}
JSON_VALUE = {"confidence": 0.5, "text": f"{TEXT}\0\udcff"}


def open_database(url):
    return closing(Database(url))


class Installation:
    """A home directory and its database."""

    def __init__(self, home, postgres_url, capsys):
        self.home, self.postgres_url, self._capsys = home, postgres_url, capsys
        self._environment = {"LOCALIZER_HOME": str(home), "LOCALIZER_DATABASE_URL": postgres_url}
        with patch.dict(os.environ, self._environment):
            self.url = read_settings(require_forge=False).database_url
        self.sqlite_path = home / "bot" / "bot.sqlite"

    def run_command(self, *arguments, status=0):
        with patch.dict(os.environ, self._environment):
            actual_status = main(list(map(str, arguments)))
        output = "".join(self._capsys.readouterr())
        assert actual_status == status, output
        return output

    def populate_tables(self, revision="head"):
        """Insert a row into every table, with a value in every column."""
        database, metadata = migrate_database(self.url, revision), MetaData()
        metadata.reflect(database.engine, only=lambda name, _: name in TableRow.metadata.tables)
        for table in metadata.sorted_tables:
            values = {column.name: get_sample_value(column) for column in table.c}
            database.execute(table.delete(), table.insert().values(values))
        database.close()
        DurableQueue(self.url).enqueue(catalog.create_catch_up_job("stored"))
        return self

    def execute(self, *statements):
        with open_database(self.url) as database:
            database.execute(*statements)

    def insert_and_delete_rows(self):
        """Return the generated id of each row, by table."""
        row_ids = {}
        with open_database(self.url) as database, database.engine.begin() as connection:
            for table in (model.__table__ for model in (Pause, Suggestion, TrainingRun)):
                values = {c.name: get_sample_value(c) for c in table.c if c.name != "id"}
                [row_ids[table]] = connection.execute(table.insert(), values).inserted_primary_key
                connection.execute(table.delete().filter_by(id=row_ids[table]))
        return row_ids

    def read_tables(self):
        """Return all rows, with JSON as text. A restore expires the heartbeats."""
        with open_database(self.url) as database:
            rows = {"jobs": database.fetch_rows(get_jobs_table(database).select())}
            for name, table in TableRow.metadata.tables.items():
                columns = [cast(c, Text) if isinstance(c.type, JSON) else c for c in table.c]
                query = select(*(c for c in columns if c is not WorkerRecord.__table__.c.seen_at))
                rows[name] = database.fetch_rows(query.order_by(*table.primary_key))
        return rows


def get_sample_value(column):
    if column.type.python_type is date:
        return date(2024, 2, 29)
    if isinstance(column.type, JSON):
        return JSON_VALUE
    column_type = getattr(column.type, "impl", column.type)
    return (SAMPLE_VALUES | {datetime: TIMESTAMP})[column_type.python_type]


@pytest.fixture
def create_installation(tmp_path_factory, request, capsys, monkeypatch):
    monkeypatch.setattr("bot.cli.main.configure_logging", lambda **_: None)

    def create_for_dialect(dialect="sqlite"):
        url = (
            request.getfixturevalue("postgres").create_database() if dialect == "postgresql" else ""
        )
        return Installation(tmp_path_factory.mktemp("home"), url, capsys)

    return create_for_dialect


@pytest.fixture
def backup_path(tmp_path):
    return tmp_path / "localizer.backup"


def test_data_survives_a_move_to_postgresql_and_back(create_installation, backup_path):
    source = create_installation().populate_tables()
    source.execute(
        RepositoryRecord.__table__.update().values(collecting=null(), ref_names=JSON.NULL)
    )
    expected = source.read_tables()
    assert all(expected.values())
    deleted_ids = source.insert_and_delete_rows()
    for dialect in ("sqlite", "postgresql", "sqlite"):
        source.run_command("backup", backup_path, "--force")
        assert backup_path.stat().st_mode & 0o777 == 0o600
        assert [path.name for path in backup_path.parent.iterdir()] == [backup_path.name]
        source = create_installation(dialect)
        assert "Restored 1 repository into" in source.run_command("restore", backup_path)
        assert source.read_tables() == expected
        previous_ids, deleted_ids = deleted_ids, source.insert_and_delete_rows()
        for table, row_id in deleted_ids.items():
            never_reuses_ids = table.dialect_options["sqlite"]["autoincrement"]
            assert row_id > (previous_ids[table] if never_reuses_ids else SAMPLE_VALUES[int])


def test_an_older_revision_is_backed_up_unchanged_and_migrated_on_restore(
    create_installation, backup_path
):
    source, target = (
        create_installation("postgresql").populate_tables("0002"),
        create_installation(),
    )
    source.run_command("backup", backup_path)
    with open_database(source.url) as database:
        assert database.fetch_rows(text("SELECT * FROM alembic_version")) == [("0002",)]
    target.run_command("restore", backup_path)
    migrate_database(source.url).close()
    assert target.read_tables() == source.read_tables()


def test_a_pg_dump_archive_is_restored(create_installation, backup_path, monkeypatch):
    source, target = (
        create_installation("postgresql").populate_tables("0003"),
        create_installation(),
    )
    command = ["pg_dump", "--format", "custom", source.postgres_url]
    archive = subprocess.check_output(command)
    backup_path.write_bytes(archive[:-200])
    assert "pg_restore: error" in target.run_command("restore", backup_path, status=1)
    with patch.dict(os.environ, PATH=str(backup_path.parent)):
        assert "pg_restore was not found" in target.run_command("restore", backup_path, status=1)

    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(archive)))
    target.run_command("restore", "-")
    migrate_database(source.url).close()
    assert target.read_tables() == source.read_tables()


def test_a_sqlite_backup_of_the_first_release_is_restored(create_installation, backup_path):
    with closing(sqlite3.connect(":memory:")) as old, closing(sqlite3.connect(backup_path)) as copy:
        old.executescript(Path(__file__).with_name("first_release.sql").read_text())
        old.backup(copy)
    content, target = backup_path.read_bytes(), create_installation("postgresql")
    target.run_command("restore", backup_path)
    assert backup_path.read_bytes() == content
    tables = target.read_tables()
    assert len(tables[Suggestion.__tablename__]) == 3
    assert {"DELAYED", "PENDING", "ENQUEUED"} <= {job.status for job in tables["jobs"]}


def test_writes_in_the_write_ahead_log_are_included(create_installation, backup_path):
    source = create_installation().populate_tables()
    with open_database(source.url) as database:
        database.save_row(RemovedRepository(key="recent", name="acme/recent"))
        source.run_command("backup", backup_path)
        for path in (backup_path, source.sqlite_path):
            (target := create_installation()).run_command("restore", path)
            assert target.read_tables() == source.read_tables()


def test_an_invalid_backup_changes_nothing(create_installation, backup_path):
    installation = create_installation().populate_tables()
    installation.run_command("backup", backup_path)
    expected, content = installation.read_tables(), backup_path.read_bytes()

    def assert_rejected(cause, path=backup_path):
        output = installation.run_command("restore", path, "--force", status=1)
        assert cause in output
        assert f"Cannot read the backup {path} (" in output
        assert output.count("\n") == 1

    assert_rejected("No such file", backup_path.with_name("missing"))
    assert_rejected("Is a directory", backup_path.parent)
    for invalid_content, cause in (
        (b"", "no Localizer tables"),
        (b"-- PostgreSQL database dump\n" * 50, "not a database"),
        (content[: len(content) // 2], "malformed"),
        (content.replace(b"catch_up:stored", b"catch_up:edited", 1), "corrupt"),
    ):
        backup_path.write_bytes(invalid_content)
        assert_rejected(cause)
    for statement, cause in (
        ("UPDATE alembic_version SET version_num = '9999'", "newer release"),
        ("DROP TABLE feedback", "no such table: feedback"),
    ):
        backup_path.write_bytes(content)
        with closing(sqlite3.connect(backup_path)) as connection, connection:
            connection.execute(statement)
        assert_rejected(cause)
    assert installation.read_tables() == expected
    assert not list(installation.home.rglob(".localizer-*"))


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_restore_requires_force_and_a_stopped_bot(create_installation, backup_path, dialect):
    installation = create_installation(dialect).populate_tables()
    worker_table = WorkerRecord.__table__
    installation.execute(worker_table.update().values(role="live", seen_at=datetime.now(UTC)))
    installation.run_command("backup", backup_path)
    expected = installation.read_tables()
    installation.execute(
        RemovedRepository.__table__.insert().values(key="later", name="acme/later")
    )
    modified = installation.read_tables()

    if dialect == "postgresql":
        output = installation.run_command("restore", backup_path, "--force", status=1)
        assert "A worker has used the database" in output
        installation.execute(worker_table.update().values(seen_at=TIMESTAMP))
    for lock_name in ("server.lock", "slot-2.lock"):
        with FileLock(installation.home / "bot" / lock_name):
            output = installation.run_command("restore", backup_path, "--force", status=1)
        assert "Stop the bot" in output
    assert "--force" in installation.run_command("restore", backup_path, status=1)
    assert installation.read_tables() == modified

    installation.run_command("restore", backup_path, "--force")
    assert installation.read_tables() == expected
    with open_database(installation.url) as database:
        assert count_active_workers(database) == 0

    if dialect == "postgresql":  # A failure after the old rows are deleted is rolled back.
        with closing(sqlite3.connect(backup_path)) as connection, connection:
            connection.execute("UPDATE trainings SET trained_on = ?", [2**40])
        output = installation.run_command("restore", backup_path, "--force", status=1)
        assert "out of range" in output
        assert installation.read_tables() == expected


def test_a_corrupt_sqlite_database_is_replaced(create_installation, backup_path):
    source, target = create_installation().populate_tables(), create_installation()
    source.run_command("backup", backup_path)
    target.sqlite_path.write_bytes(b"corrupt" * 1000)
    with open_database(source.url) as database:
        database.delete_rows([database.save_row(Pause())])
        shutil.copyfile(f"{source.sqlite_path}-wal", f"{target.sqlite_path}-wal")
    target.run_command("restore", backup_path, "--force")
    assert not Path(f"{target.sqlite_path}-wal").exists()
    assert target.read_tables() == source.read_tables()
    target.sqlite_path.write_bytes(b"corrupt" * 1000)
    assert "--force" in target.run_command("restore", backup_path, status=1)


def test_backup_rejects_an_empty_database_and_unusable_paths(create_installation, backup_path):
    installation = create_installation()
    assert "holds no data" in installation.run_command("backup", backup_path, status=1)
    assert not backup_path.exists()
    assert not installation.sqlite_path.exists()

    installation.populate_tables()
    backup_path.write_text("earlier")
    assert "--force" in installation.run_command("backup", backup_path, status=1)
    assert backup_path.read_text() == "earlier"
    for path, cause in (
        (installation.sqlite_path, "the database itself"),
        (backup_path.parent, "not a regular file"),
        (backup_path.parent / "missing" / "backup", "No such file"),
    ):
        assert cause in installation.run_command("backup", path, "--force", status=1)


def test_root_does_not_restore_into_the_home_of_another_user(create_installation, monkeypatch):
    installation = create_installation()
    if os.geteuid() == 0:
        os.chown(installation.home / "bot", 65534, -1)
    monkeypatch.setattr("os.geteuid", lambda: 0)
    assert "as the service's user" in installation.run_command("restore", "backup", status=1)
