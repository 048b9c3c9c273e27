"""Queries on the language model's cached replies, its usage and its scored answers."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import IntegrityError

from bot.core import clock
from bot.store.closed_issues import is_in_track_record
from bot.store.database import Database
from bot.store.tables import LlmReply, LlmUsageRecord, RepositoryRecord, Suggestion
from localizer import LlmUsage

NO_ISSUE = 0  # The issue number of a report from the "Try it" page.
_MAX_SCORED_ANSWERS = 1000


@dataclass(frozen=True)
class IssueLlmStore:
    """An `LlmStore` whose replies belong to one version of one issue. Usage is the whole bot's."""

    database: Database
    repository_key: str
    issue_number: int
    report_digest: str

    def load_reply(self, key: str) -> str | None:
        row = self.database.get_row(LlmReply, self.repository_key, self.issue_number, key)
        return row.reply if row else None

    def save_reply(self, key: str, reply: str) -> None:
        issue = {"repository": self.repository_key, "issue_number": self.issue_number}
        row = LlmReply(**issue, key=key, report_digest=self.report_digest, reply=reply)
        with suppress(IntegrityError):  # The repository was removed, or another job saved it.
            self.database.save_row(row)

    def add_usage(self, outcome: str, usage: LlmUsage) -> int:
        insert = (sqlite.insert if self.database.is_sqlite else postgresql.insert)(LlmUsageRecord)
        sums = {name: getattr(LlmUsageRecord, name) + n for name, n in usage._asdict().items()}
        statement = insert.values(day=clock.now().date(), outcome=outcome, **usage._asdict())
        self.database.execute(
            statement.on_conflict_do_update(index_elements=["day", "outcome"], set_=sums)
        )
        return count_tokens_today(self.database)


def count_tokens_today(database: Database) -> int:
    tokens = func.sum(LlmUsageRecord.prompt_tokens + LlmUsageRecord.reply_tokens)
    query = select(tokens).where(LlmUsageRecord.day == clock.now().date())
    return int(database.fetch_first(query) or 0)


def load_usage_by_outcome(database: Database) -> dict[str, LlmUsage]:
    """Return the totals of all days, without the tokens that running calls have reserved."""
    sums = [func.sum(getattr(LlmUsageRecord, name)) for name in LlmUsage._fields]
    query = select(LlmUsageRecord.outcome, *sums).where(LlmUsageRecord.calls > 0)
    rows = database.fetch_rows(query.group_by(LlmUsageRecord.outcome))
    return {outcome: LlmUsage(*totals) for outcome, *totals in rows}


def delete_outdated_replies(database: Database, key: str, number: int, digest: str | None) -> bool:
    """Delete the issue's replies, except those for `digest`. Return whether there were any."""
    is_outdated = LlmReply.report_digest != (digest or "")
    issue = {"repository": key, "issue_number": number}
    if count := database.count_rows(LlmReply, is_outdated, **issue):  # Needs no write lock.
        database.delete_where(LlmReply, is_outdated, **issue)
    return bool(count)


def list_scored_assessments(
    database: Database, repository: RepositoryRecord, model: str
) -> list[tuple[dict[str, Any], bool]]:
    """Return (assessment, is a hit) for the track record's newest answers by `model`, in order."""
    assessment = Suggestion.result["llm"]
    query = select(assessment, Suggestion.is_hit).where(
        is_in_track_record(repository), assessment["model"].as_string() == model
    )
    rows = database.fetch_rows(query.order_by(Suggestion.id.desc()).limit(_MAX_SCORED_ANSWERS))
    return rows[::-1]
