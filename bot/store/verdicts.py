"""Loads the verdicts on suggestions, and stores those from the web pages."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import delete, select
from sqlalchemy.orm import raiseload

from bot.core import clock
from bot.store.database import Database
from bot.store.tables import Feedback, Suggestion

type Verdicts = dict[str | None, Feedback]  # The latest by path; None for all files.


def load_verdicts(database: Database, suggestion_ids: Sequence[int]) -> dict[int, Verdicts]:
    query = select(Feedback).where(Feedback.suggestion_id.in_(suggestion_ids))
    query = query.options(raiseload("*")).order_by(Feedback.created_at, Feedback.id)
    verdicts: dict[int, Verdicts] = defaultdict(dict)
    for verdict in database.fetch_all(query):
        verdicts[verdict.suggestion_id][verdict.path] = verdict
    return verdicts


def list_rejected_files(suggestion: Suggestion, verdicts: Verdicts) -> list[str]:
    """A file without its own verdict inherits the verdict on the whole suggestion."""
    return [
        path
        for path in suggestion.files
        if (verdict := verdicts.get(path, verdicts.get(None))) and not verdict.approves
    ]


def record_verdict(
    database: Database,
    suggestion: Suggestion,
    user_id: int,
    path: str | None,
    *,
    approves: bool | None,
) -> None:
    """Replace the web verdict on `path` (None for all files). `approves=None` only deletes it."""
    key = {"suggestion_id": suggestion.id, "comment_id": None, "path": path}
    with database.begin_transaction() as session:
        session.execute(delete(Feedback).filter_by(**key))
        if approves is not None:
            verdict = {"user_id": user_id, "approves": approves, "created_at": clock.now()}
            session.add(Feedback(**key, **verdict))
