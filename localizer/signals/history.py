"""Signals from earlier commits and fixes. An event that changed more files has less weight."""

from datetime import UTC, datetime
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from localizer.core.arrays import FloatArray, argsort_descending
from localizer.core.text import format_code_span
from localizer.git.log import MAX_TIMESTAMP
from localizer.index.history import ChangeMatrix
from localizer.index.postings import Query
from localizer.signals.context import QueryContext
from localizer.signals.scores import SignalScores

_NEIGHBOR_COUNT = 30
_MIN_CITED_COSINE = 0.3
_SECONDS_PER_MONTH = 30.44 * 86_400
_BM25_K1, _BM25_B = 0.5, 0.5


def score_similar_fixes(context: QueryContext) -> SignalScores:
    return _score_neighbors(context, "fix", context.fix_similarity)


def score_similar_commits(context: QueryContext) -> SignalScores:
    return _score_neighbors(context, "commit", context.commit_match.scores)


def score_title_commits(context: QueryContext) -> SignalScores:
    commits, title = context.history.commits, context.queries.title
    return _score_neighbors(context, "commit", commits.postings.compute_bm25(title).scores)


def score_fix_recency(context: QueryContext) -> SignalScores:
    fixes = context.history.fixes
    months = np.maximum(context.history.now - fixes.times, 0) // _SECONDS_PER_MONTH

    def get_reason(file: int) -> str:
        rows = fixes.get_file_events(file)
        latest = rows[fixes.times[rows].argmax()]
        date = datetime.fromtimestamp(min(int(fixes.times[latest]), MAX_TIMESTAMP), UTC)
        return f"last fixed on {date:%Y-%m-%d}"

    return SignalScores(fixes.compute_file_maxima(1 / (months + 1)), get_reason)


def score_fix_count(context: QueryContext) -> SignalScores:
    counts = context.history.fixes.by_file.sum(axis=1)
    return SignalScores(
        np.log1p(counts),  # Raw counts are so skewed that all but one would normalize to about 0.
        lambda file: f"changed by {counts[file]:.0f} earlier fix{'es' if counts[file] > 1 else ''}",
    )


def compute_title_fix_votes(context: QueryContext) -> FloatArray:
    fixes, title = context.history.fixes, context.queries.title
    return _score_neighbors(context, "fix", fixes.postings.compute_cosine(title).scores).scores


def compute_recent_fix_votes(context: QueryContext) -> FloatArray:
    return np.sqrt(_sum_decayed(context, context.history.fixes, 365, context.fix_similarity))


def compute_recent_commit_votes(context: QueryContext) -> FloatArray:
    return np.sqrt(_sum_decayed(context, context.history.commits, 60, context.commit_match.scores))


def compute_max_fix_similarity(context: QueryContext) -> FloatArray:
    return context.history.fixes.compute_file_maxima(context.fix_similarity)


def compute_fix_profile(context: QueryContext, title_only: bool = False) -> FloatArray:
    return _compute_profile_bm25(context.history.fixes, context.get_query(title_only))


def compute_commit_profile(context: QueryContext, title_only: bool = False) -> FloatArray:
    return _compute_profile_bm25(context.history.commits, context.get_query(title_only))


def compute_change_recency(context: QueryContext) -> FloatArray:
    commits = context.history.commits
    return commits.compute_file_maxima(context.history.compute_decay_weights(commits, 180))


def count_commits(context: QueryContext, half_life_days: int) -> FloatArray:
    return np.log1p(_sum_decayed(context, context.history.commits, half_life_days))


def count_fixes(context: QueryContext, half_life_days: int) -> FloatArray:
    return np.log1p(_sum_decayed(context, context.history.fixes, half_life_days))


def _sum_decayed(
    context: QueryContext,
    events: ChangeMatrix,
    half_life_days: int,
    similarity: FloatArray | float = 1.0,
) -> FloatArray:
    """Sum the squared `similarity` of each file's events, with exponential decay by age."""
    decay = context.history.compute_decay_weights(events, half_life_days)
    sums: FloatArray = events.by_file @ (similarity**2 * decay * events.weights)
    return sums


def _score_neighbors(
    context: QueryContext, noun: Literal["fix", "commit"], similarity: FloatArray
) -> SignalScores:
    """Let each of the `_NEIGHBOR_COUNT` most similar events vote for the files that it changed."""
    events = context.history.fixes if noun == "fix" else context.history.commits
    nearest = argsort_descending(similarity, _NEIGHBOR_COUNT)
    votes = np.zeros(len(similarity))
    votes[nearest] = similarity[nearest] ** 2 * events.weights[nearest]

    def get_reason(file: int) -> str | None:
        rows = events.get_file_events(file)
        row = rows[votes[rows].argmax()]
        cosines = context.fix_similarity if noun == "fix" else context.commit_similarity
        commit = events.commits[row]
        if cosines[row] < _MIN_CITED_COSINE or not (subject := context.read_subject(commit)):
            return None
        return f"changed by the similar {noun} {commit[:7]}, {format_code_span(subject)}"

    return SignalScores(np.sqrt(events.by_file @ votes), get_reason)


def _compute_profile_bm25(events: ChangeMatrix, query: Query) -> FloatArray:
    """Return BM25 of `query`, where a file's document is the text of all of its `events`."""
    term_indices, rows = events.postings.find_entries(query.terms)
    if not len(rows):
        return np.zeros(events.file_count)
    frequency = np.bincount(term_indices, minlength=len(query.terms))
    entries = events.weights[rows], rows, np.r_[0, frequency.cumsum()]
    counts = csr_array(entries, (len(query.terms), len(events.commits))) @ events.by_event
    relative_lengths = events.file_weights / events.file_weights[events.file_weights > 0].mean()
    length_penalty = _BM25_K1 * (1 - _BM25_B + _BM25_B * relative_lengths)
    idf = np.log((len(events.commits) + 1) / (frequency + 0.5))
    term_scores = counts.data / (counts.data + length_penalty[counts.indices])
    term_scores *= (query.weights * idf).repeat(np.diff(counts.indptr))
    return np.bincount(counts.indices, term_scores, events.file_count).astype(np.float64)
