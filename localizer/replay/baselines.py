"""BM25 and BugLocator baselines, on the index's files and terms and the unprocessed report."""

from collections import Counter

import numpy as np

from localizer.core.arrays import FloatArray
from localizer.core.terms import pack_text
from localizer.index.file_kinds import FileRole
from localizer.index.postings import Query
from localizer.signals.context import QueryContext
from localizer.signals.lexical import compute_length_factors

METHOD_BASELINE = "BM25 over functions"
_ALPHA = 0.2  # BugLocator's weight of similar fixes (Zhou, Zhang and Lo, 2012).


def score_file_baselines(context: QueryContext, text: str) -> dict[str, FloatArray]:
    content, fixes, query = context.snapshot.content, context.history.fixes, _build_query(text)
    log_query = Query(query.terms, 1 + np.log(query.weights))
    bm25 = content.compute_bm25(query).scores
    rvsm = content.compute_cosine(log_query).scores * compute_length_factors(content.lengths)
    similar = fixes.by_file @ (fixes.postings.compute_cosine(log_query).scores / fixes.sizes)
    bug_locator = (1 - _ALPHA) * _normalize_scores(rvsm) + _ALPHA * _normalize_scores(similar)
    is_source = context.snapshot.roles == FileRole.SOURCE
    return {
        "BM25": bm25,
        "BM25, source files only": np.where(is_source, bm25, -1),
        "BugLocator": np.where(is_source, bug_locator, -1),
    }


def score_method_baseline(context: QueryContext, text: str) -> FloatArray:
    scores = context.snapshot.functions.compute_bm25(_build_query(text)).scores
    return np.where(context.snapshot.is_function, scores, -1)


def _build_query(text: str) -> Query:
    return Query.from_weights(Counter(np.frombuffer(pack_text(text), "<u4").tolist()))


def _normalize_scores(scores: FloatArray) -> FloatArray:
    scaled: FloatArray = (scores - scores.min()) / (np.ptp(scores) or 1)
    return scaled
