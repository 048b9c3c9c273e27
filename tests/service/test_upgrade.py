"""The migrations, and an upgrade from the first release with jobs pending."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, delete, func, select, text

from bot.core.errors import StartupError
from bot.core.settings import read_settings
from bot.queue.durable import DurableQueue
from bot.store.database import Database
from bot.store.schema import migrate_database
from bot.store.tables import (
    CommentRevision,
    Feedback,
    RepositoryRecord,
    SkipRecord,
    Suggestion,
    TableRow,
    TrainingRun,
)
from bot.tasks.comment_format import MARKER
from bot.web.app import create_web_app
from tests.service.forked_worker import fork_worker
from tests.service.helpers import TITLE, list_visible_comments
from tests.support.inline_bot import InlineBot
from tests.support.service import Service
from tests.support.web_client import WebClient

URL = "https://localizer.example"
OLD_ANSWER = f"{MARKER}\n**Where to look first**: `shop/text.py`"


@pytest.fixture(params=["sqlite", "postgresql"])
def dialect(request, monkeypatch):
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").create_database()
        monkeypatch.setenv("LOCALIZER_DATABASE_URL", url)
    return request.param


@contextmanager
def open_at_revision(revision):
    """Yield a connection to a database at `revision`, and its reflected tables."""
    config, metadata = Config(), MetaData()
    config.set_main_option("script_location", "bot.store:migrations")
    with closing(Database(get_database_url())) as database, database.engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, revision)
        metadata.reflect(connection)
        yield connection, metadata


def get_database_url():
    return read_settings(require_forge=False).database_url


def insert_row(connection, metadata, table_name, /, **values):
    """Insert `values`, with empty values in the other required columns."""
    table = metadata.tables[table_name]
    required = (c for c in table.c if not (c.nullable or c.primary_key))
    zero_values = {datetime: datetime.now(UTC), object: [], dict: []}
    types = {column.name: column.type.python_type for column in required}
    defaults = {name: zero_values[t] if t in zero_values else t() for name, t in types.items()}
    connection.execute(table.insert().values(defaults | values))


def test_concurrent_migrations_create_the_declared_tables(dialect):
    script = "from bot.store import schema; print(flush=True); schema.migrate_database(input())"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(get_database_url(), file=process.stdin, flush=True)
    assert [process.communicate() and process.returncode for process in processes] == [0, 0]

    tables = TableRow.metadata.tables
    options = {"include_name": lambda name, kind, _: kind != "table" or name in tables}
    database = migrate_database(get_database_url())
    with database.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts=options)
        missing_names = [item.name for _, item in compare_metadata(context, TableRow.metadata)]
        assert missing_names == ([] if dialect == "sqlite" else ["suggestions_in_brief"])


def test_a_database_from_a_newer_release_is_rejected():
    migrate_database(get_database_url()).execute(
        text("UPDATE alembic_version SET version_num = '9999'")
    )
    with pytest.raises(StartupError, match="newer release"):
        migrate_database(get_database_url())


def test_revision_0001_keeps_every_value_and_finishes_every_job(forges, shop, tmp_path):
    github = forges[0]
    service = Service(tmp_path, github)
    repository = github.add_repository("acme/shop", shop)
    titles = [TITLE, "Zzyzx qwfp", TITLE, TITLE, TITLE]
    issues = [github.open_issue(repository, title) for title in titles]
    posted, _, delayed, pending, enqueued = issues
    for issue, issue_id in zip(issues, (1001, 1003, 1004, 1005, 1007), strict=True):
        issue.id = issue_id
    github.post_comment(posted, OLD_ANSWER, github.bot_login).id = 1002
    github.post_comment(pending, OLD_ANSWER, github.bot_login)  # The response was lost.

    dump = Path(__file__).with_name("first_release.sql").read_text()
    host = github.get_settings().host
    (service.home / "bot").mkdir(parents=True)
    with closing(sqlite3.connect(service.home / "bot" / "bot.sqlite")) as old, old:
        old.executescript(dump.replace("git.example", host))
        old.execute("UPDATE workflow_status SET delay_until_epoch_ms = 0 WHERE status = 'DELAYED'")
        old_rows = old.execute("SELECT * FROM suggestions ORDER BY issue_number").fetchall()

    database = service.bot.database
    comment_ids = {
        s.suggestion_id: s.comment_id for s in database.fetch_all(select(CommentRevision))
    }
    assert [
        (s.repository, s.issue_id, s.issue_number, s.result, comment_ids.get(s.id), s.created_at)
        for s in database.fetch_all(select(Suggestion).order_by(Suggestion.issue_number))
    ] == [
        (f"{host}/{key}", *issue, json.loads(result), comment, parse_time(created))
        for _, key, *issue, result, comment, created in old_rows
    ]
    assert len(old_rows) == 3

    pending_ids = service.list_job_ids("DELAYED", "PENDING", "ENQUEUED")
    assert len(pending_ids) == 3
    # Simulate a dump from today: issues older than `installed_at` need the job's `is_new`.
    database.update_row(
        service.get_repository_record(github, repository), installed_at=datetime.now(UTC)
    )
    with fork_worker(service, "live"):
        assert service.wait_for_outcome(delayed).startswith("posted")
        assert service.wait_for_outcome(enqueued).startswith("posted")
        assert service.wait_for_outcome(pending).startswith("updated")
    assert [len(list_visible_comments(github, issue)) for issue in issues] == [1, 0, 1, 1, 1]


def test_revision_0002_keeps_every_row_and_the_pages_show_them(dialect, forges):
    github = forges[0]
    host = github.get_settings().host
    repository = github.add_repository(f"acme/{dialect}", None)
    github.take_deliveries()
    owner = {"repository": f"{host}/{repository.id}"}
    file = {"path": "a.py", "score": 1.0, "reasons": ["matches `\0\udcff`"]}
    result = {"commit": "c" * 40, "answered": True, "files": [file], "methods": []}
    result["embeddings"] = "on-demand"
    with open_at_revision("0002") as (connection, old):
        add_row = partial(insert_row, connection, old)
        add_row(
            "repositories", key=owner["repository"], host=host, id=repository.id, name="acme/old"
        )
        add_row("endings", **owner, issue_number=1, fix_commit="f" * 40, files=["a.py"])
        for number, issue, is_hit, confidence in (
            (1, 1, True, 0.9),
            (2, 1, False, 0.5),
            (3, 2, None, None),
        ):
            values = {
                "result": result | {"confidence": confidence},
                "files": ["a.py"],
                "title": "Old",
            }
            values |= {"is_hit": is_hit, "is_sure": True, "asked_ref": "" if issue == 2 else None}
            add_row("suggestions", id=number, **owner, issue_number=issue, **values)
        add_row("showings", **owner, issue_number=2, suggestion_id=3, is_internal=True)
        add_row("feedback", suggestion_id=1, comment_id=7, approves=True, path="a.py")
        old_rows = {
            name: connection.execute(table.select()).all() for name, table in old.tables.items()
        }

    bot = InlineBot(github, **github.register_oauth_client(URL))
    del old_rows["alembic_version"]
    old_rows["suggestions"][2].result["confidence"] = 0.0  # Revision 0006 replaces null.
    assert {
        name: bot.database.fetch_rows(old.tables[name].select()) for name in old_rows
    } == old_rows
    rows = sorted(bot.list_rows(Suggestion), key=lambda row: row.id)
    assert [(s.confidence, s.is_first, s.fix_files, s.is_restricted) for s in rows] == [
        (0.9, True, ["a.py"], False),
        (0.5, False, ["a.py"], False),
        (0, False, None, True),
    ]

    root = f"/github/{repository.id}"
    client = WebClient(create_web_app(URL, bot.bot, DurableQueue(get_database_url())), URL)
    client.sign_in(github, "maintainer")
    assert "right on 1 of 1 answer" in client.get_text(f"{root}/record")
    assert client.get_text(root, state="all", q="old a.py").count("Old") == 3
    assert "The real fix" in client.get_text(f"{root}/suggestions/1")
    for name in ("suggestions/3", "backtest", "models", "status"):
        assert client.get(f"{root}/{name}").status_code == 200
    assert client.post(f"{root}/suggestions/3/verdict", verdict="reject").status_code == 303
    assert client.get(f"{root}/errands/%00").status_code == 404


def test_revision_0003_keeps_every_row_and_stops_reusing_ids(dialect):
    owner = {"repository": "host/1"}
    with open_at_revision("0003") as (connection, old):
        add_row = partial(insert_row, connection, old)
        add_row("repositories", key="host/1", hook_signing_token="secret", model_id=1)
        for number in (1, 2):
            values = {"title": "Old", "result": {"a": "\0"}, "code": {}}
            add_row("suggestions", **owner, issue_number=number, **values)
            add_row("showings", **owner, issue_number=number, suggestion_id=number, comment_id=7)
            add_row("feedback", suggestion_id=number, approves=True, path="a.py")
            add_row("trainings", **owner, bundle=b"\0model")
            add_row("endings", **owner, issue_number=number, fix_commit="f" * 40, files=["a.py"])
            add_row("replays", **owner, issue_number=number, case={"id": number})
            add_row("commands", **owner, comment_id=number, user_id=5)
        shown_at = datetime.now(UTC)
        add_row("showings", **owner, issue_number=3, is_withdrawn=True, shown_at=shown_at)
        connection.execute(old.tables["showings"].update().values(shown_at=shown_at))
        for number, reason, hours in ((1, "answered", -1), (3, "labelled", 1), (3, "closed", 2)):
            created_at = shown_at + timedelta(hours=hours)
            add_row("silences", **owner, issue_number=number, reason=reason, created_at=created_at)
        tables = [table for name, table in old.tables.items() if name != "alembic_version"]
        queries = [table.select().order_by(*table.primary_key) for table in tables]
        expected = [connection.execute(query).all() for query in queries]
        connection.execute(old.tables["repositories"].update().values(collected_until=func.now()))

    database = migrate_database(get_database_url())
    assert list(map(database.fetch_rows, queries)) == expected
    assert database.get_row(RepositoryRecord, "host/1").collected_until is None
    assert database.fetch_all(select(Suggestion.is_outdated)) == [None, None]
    assert database.fetch_all(select(SkipRecord.reason).filter_by(is_obsolete=False)) == ["closed"]
    reasons = select(CommentRevision.withdrawal_reason).order_by(CommentRevision.id)
    assert database.fetch_all(reasons) == [None, None, "labelled"]

    database.execute(delete(Suggestion).filter_by(id=2), delete(TrainingRun).filter_by(id=2))
    assert (database.count_rows(CommentRevision), database.count_rows(Feedback)) == (2, 1)
    with database.engine.begin() as connection:
        add_row = partial(insert_row, connection, old)
        add_row("suggestions", **owner)
        add_row("feedback", suggestion_id=1)
        add_row("trainings", **owner)
    for table in (Suggestion, Feedback, TrainingRun):
        assert database.fetch_all(select(table.id).order_by(table.id)) == [1, 3]
    database.execute(delete(RepositoryRecord))
    assert not any(map(database.count_rows, (Suggestion, CommentRevision, Feedback, TrainingRun)))


def parse_time(stored):
    return datetime.fromisoformat(stored).replace(tzinfo=UTC)
