"""Queries for the review queue: visibility, filters, search and posting status."""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, Text, case, cast, exists, func, or_, select
from sqlalchemy.orm import aliased, defer, undefer

from bot.store.database import Database
from bot.store.tables import CommentRevision, Feedback, SkipRecord, Suggestion

POSTED, WITHHELD = "Posted", "Withheld"
POSTING_STATUSES = (POSTED, WITHHELD, "Replaced", "Deleted", "Withdrawn")

_MAX_SEARCH_TERMS = 6
_ROWS_PER_FETCH = 200
_MAX_SKIP_RECORD_DELAY = timedelta(minutes=1)  # After its suggestion.
_SEARCH_TERM = re.compile(r'["“”„«]([^"“”»]*)["“”»]?|(\S+)')
_ISSUE_NUMBER = re.compile(r"#?([0-9]{1,9})")

_later_suggestion, _later_revision = aliased(Suggestion), aliased(CommentRevision)
_LAST_REVISION = (
    select(CommentRevision)
    .where(CommentRevision.suggestion_id == Suggestion.id, CommentRevision.comment_id.is_not(None))
    .order_by(CommentRevision.id.desc())
    .limit(1)
)
_IS_REPLACED = exists().where(
    _later_revision.repository == CommentRevision.repository,
    _later_revision.issue_number == CommentRevision.issue_number,
    _later_revision.is_internal == CommentRevision.is_internal,
    _later_revision.comment_id.is_not(None),
    _later_revision.id > CommentRevision.id,
)
_IS_SUPERSEDED = exists().where(
    _later_suggestion.repository == Suggestion.repository,
    _later_suggestion.issue_number == Suggestion.issue_number,
    _later_suggestion.id > Suggestion.id,
)
_REVISION_STATUS = case(
    (CommentRevision.is_withdrawn, "Withdrawn"),
    (_IS_REPLACED, "Replaced"),  # Before "Deleted": a withdrawal also deletes earlier comments.
    (CommentRevision.is_deleted, "Deleted"),
    else_=POSTED,
)
_LAST_STATUS, _LAST_COMMENT_ID, _WITHDRAWAL_REASON = (
    _LAST_REVISION.with_only_columns(column).scalar_subquery()
    for column in (_REVISION_STATUS, CommentRevision.comment_id, CommentRevision.withdrawal_reason)
)
_POSTING_STATUS = func.coalesce(_LAST_STATUS, WITHHELD)
_HAS_VERDICT = exists().where(Feedback.suggestion_id == Suggestion.id)
_STATE_CONDITIONS: dict[str, list[ColumnElement[bool]]] = {
    "": [Suggestion.is_hit.is_(None), ~Suggestion.is_closed, ~_HAS_VERDICT, ~_IS_SUPERSEDED],
    "reviewed": [_HAS_VERDICT],
    "right": [Suggestion.is_hit.is_(True)],
    "wrong": [Suggestion.is_hit.is_(False)],
    "all": [],
}


@dataclass(frozen=True)
class ReviewQueue:
    """The suggestions of one repository that a user may read, and a filter on them."""

    database: Database
    repository_key: str
    reader_id: int | None  # The user's id, or None if they may read confidential issues.
    state: str  # A key of `_STATE_CONDITIONS`.
    posting: str  # A posting status in lower case, or "" for any.
    search: str

    def find_suggestion(self, suggestion_id: int) -> Suggestion | None:
        """Return the suggestion if the user may read it, whether or not it matches the filter."""
        query = select(Suggestion).filter_by(id=suggestion_id).where(self._is_readable)
        return self.database.fetch_first(query.options(undefer(Suggestion.code)))

    def list_older_ids(self, before: int | None, limit: int) -> list[int]:
        bounds = [Suggestion.id < before] if before else []
        return self._list_ids(bounds, Suggestion.id.desc(), limit)

    def list_newer_ids(self, after: int, limit: int | None) -> list[int]:
        return self._list_ids([Suggestion.id > after], Suggestion.id.asc(), limit)

    @property
    def _is_readable(self) -> ColumnElement[bool]:
        is_in_repository = Suggestion.repository == self.repository_key
        if self.reader_id is None:
            return is_in_repository
        # A confidential issue has no stored title, and its author may read it.
        is_public_or_own = (Suggestion.title != "") | (Suggestion.author_id == self.reader_id)
        return is_in_repository & ~Suggestion.is_restricted & is_public_or_own

    def _list_ids(
        self, bounds: list[ColumnElement[bool]], order: ColumnElement[int], limit: int | None
    ) -> list[int]:
        terms = parse_search_terms(self.search)
        conditions = [*bounds, *map(_build_prefilter, terms), *_STATE_CONDITIONS[self.state]]
        if self.posting:
            conditions.append(_POSTING_STATUS.in_([self.posting.capitalize()]))
        query = select(Suggestion.id).where(self._is_readable, *conditions).order_by(order)
        if not terms:
            return self.database.fetch_all(query.limit(limit))
        # SQL folds only ASCII letters, and would also match the JSON syntax around the paths.
        columns = Suggestion.issue_number, Suggestion.title, Suggestion.files
        candidates = query.add_columns(*columns).execution_options(yield_per=_ROWS_PER_FETCH)
        with self.database.begin_transaction() as session, session.execute(candidates) as rows:
            return list(islice((row.id for row in rows if _matches_terms(row, terms)), limit))


def load_suggestion_summaries(database: Database, ids: Sequence[int]) -> list[Suggestion]:
    """Return the suggestions without their `body` and `result`, newest first."""
    query = select(Suggestion).where(Suggestion.id.in_(ids)).order_by(Suggestion.id.desc())
    return database.fetch_all(query.options(defer(Suggestion.body), defer(Suggestion.result)))


def load_posted_comments(database: Database, ids: Sequence[int]) -> dict[int, int]:
    """Map the id of each comment that shows one of the suggestions to its issue number."""
    query = select(_LAST_COMMENT_ID, Suggestion.issue_number).where(_POSTING_STATUS == POSTED)
    return dict(database.fetch_rows(query.where(Suggestion.id.in_(ids))))


def load_posting_states(database: Database, ids: Sequence[int]) -> dict[int, Any]:
    """Map suggestion ids to (posting status, withdrawal reason, is superseded)."""
    query = select(Suggestion.id, _POSTING_STATUS, _WITHDRAWAL_REASON, _IS_SUPERSEDED)
    return {row.id: row[1:] for row in database.fetch_rows(query.where(Suggestion.id.in_(ids)))}


def find_skip_reason(database: Database, suggestion: Suggestion) -> str | None:
    query = select(SkipRecord.reason).filter_by(
        repository=suggestion.repository, issue_number=suggestion.issue_number, is_command=False
    )
    query = query.where(SkipRecord.created_at < suggestion.created_at + _MAX_SKIP_RECORD_DELAY)
    return database.fetch_first(query.order_by(SkipRecord.id.desc()))


def parse_search_terms(search: str) -> list[str]:
    """Split `search` at whitespace. A quoted phrase is one term, and may lack its closing quote."""
    pairs = _SEARCH_TERM.findall(unicodedata.normalize("NFC", search))
    return [term for phrase, word in pairs if (term := phrase.strip() or word)][:_MAX_SEARCH_TERMS]


def _build_prefilter(term: str) -> ColumnElement[bool]:
    """Return a condition that holds for every match of `term`: its longest ASCII run occurs."""
    ascii_run = max(re.findall(r"[!-~]*", term), key=len)
    return or_(
        Suggestion.title.icontains(ascii_run, autoescape=True),
        cast(Suggestion.files, Text).icontains(json.dumps(ascii_run)[1:-1], autoescape=True),
        Suggestion.issue_number == _parse_issue_number(term),
    )


def _matches_terms(row: Any, terms: list[str]) -> bool:
    text = "\n".join([" ".join(row.title.split()), *row.files])
    text = unicodedata.normalize("NFC", text).casefold()
    return all(
        row.issue_number == (number := _parse_issue_number(term))
        or (not (number and term.startswith("#")) and term.casefold() in text)
        for term in terms
    )


def _parse_issue_number(term: str) -> int:
    """Return 0, which no issue has, if `term` is not a number."""
    return int(match[1]) if (match := _ISSUE_NUMBER.fullmatch(term)) else 0
