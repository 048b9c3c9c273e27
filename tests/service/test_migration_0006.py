"""Revision 0006 fills in the values that older rows lack."""

from datetime import UTC, datetime

import pytest
from sqlalchemy import null, select, text

from bot.store.schema import migrate_database
from bot.store.tables import BacktestRecord, ClosedIssueRecord, RepositoryRecord, Suggestion
from bot.tasks.backtest import load_backtest
from bot.tasks.suggestions import deserialize_result

NOW = datetime(2026, 1, 1, tzinfo=UTC)
FILE = {"path": "a.py", "score": 1.0, "reasons": ["matches `\0`"]}
RESULT = {"commit": "c", "answered": True, "files": [FILE], "methods": [], "embeddings": "complete"}
REPORT = {"title": "Old", "body": "", "reported_at": NOW, "files": ["a.py"]}
LATER_COLUMNS = [
    ("repositories", "backtest_threshold", "FLOAT"),
    ("repositories", "llm_calibration", "JSON"),
]


def add_repository(database, key, **fields):
    identity = {"host": "host", "id": 1, "name": key, "installation_id": 0}
    database.save_row(RepositoryRecord(key=key, installed_at=NOW, **identity, **fields))


def add_suggestion(database, confidence, code):
    fields = {"issue_id": 1, "issue_number": 1, "author_id": 1, "report_digest": "", "text": ""}
    fields |= {"is_automatic": True, "is_confident": True, "confidence": confidence or 0}
    result = RESULT | {"confidence": confidence}
    database.save_row(Suggestion(repository="old", result=result, code=code, **fields, **REPORT))


def add_case(database, key, number, confidence, would_comment):
    issue = {"repository": key, "issue_number": number}
    database.save_row(ClosedIssueRecord(**issue, **REPORT, closed_at=NOW, edited_late=False))
    case = {"id": str(number), "commit": "c", "files": ["a.py"], "fix_commit": None, "fixed": []}
    case |= {"confidence": confidence, "would_comment": would_comment}
    case |= {"is_hit": False, "objection": ""}
    database.save_row(BacktestRecord(**issue, digest="", case=case))


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_old_rows_are_readable_without_defaults(dialect, tmp_path, request):
    url = f"sqlite:///{tmp_path}/bot.sqlite"
    if dialect == "postgresql":
        url = request.getfixturevalue("postgres").create_database()
    old = migrate_database(url, "0005")
    # Later columns are added temporarily, so that today's classes can write the old rows.
    for table, column, column_type in LATER_COLUMNS:
        old.execute(text(f"ALTER TABLE {table} ADD {column} {column_type}"))
    add_repository(old, "old")
    add_repository(old, "current", default_threshold=0.5)
    add_suggestion(old, None, null())
    add_suggestion(old, 0.9, {"1:a.py": "pass"})
    add_case(old, "old", 1, 0.81, True)
    add_case(old, "old", 2, 0.79, False)
    add_case(old, "current", 1, 0.6, False)
    assert old.count_rows(Suggestion, Suggestion.code.is_(None)) == 1
    for table, column, _ in LATER_COLUMNS:
        old.execute(text(f"ALTER TABLE {table} DROP COLUMN {column}"))
    old.close()

    database = migrate_database(url)
    rows = database.fetch_rows(select(Suggestion.result, Suggestion.code).order_by(Suggestion.id))
    assert [tuple(row) for row in rows] == [
        (RESULT | {"confidence": 0.0}, {}),
        (RESULT | {"confidence": 0.9}, {"1:a.py": "pass"}),
    ]
    assert deserialize_result(rows[0].result).confidence == 0
    # The shipped model made the cases, so a learned model's threshold does not apply to them.
    report = load_backtest(database, database.get_row(RepositoryRecord, "current"))
    assert (report.threshold, report.counts.answered) == (0.8, 0)
    report = load_backtest(database, database.get_row(RepositoryRecord, "old"))
    assert {case.id: case.would_comment for case in report.cases} == {"1": True, "2": False}
    database.close()
