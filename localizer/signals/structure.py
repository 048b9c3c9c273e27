"""Signals from a file's role, its size, and the scores of related files, since fixes cluster.

The role is a prior: tests, examples and documentation repeat a report's terms, but most fixes
change production code. So is the size: a larger file has more code that can fail.
"""

from collections.abc import Mapping

import numpy as np

from localizer.core.arrays import FloatArray, IntArray, argsort_descending
from localizer.index.file_kinds import PRODUCT_ROLES, FileRole
from localizer.signals.context import QueryContext
from localizer.signals.scores import SignalScores

type _Scores = Mapping[str, FloatArray]

_CO_CHANGE_FILE_COUNT = 5


def score_source_role(context: QueryContext) -> SignalScores:
    return SignalScores((context.snapshot.roles == FileRole.SOURCE).astype(float), lambda _: None)


def score_product_role(context: QueryContext) -> SignalScores:
    is_product = np.isin(context.snapshot.roles, PRODUCT_ROLES)
    return SignalScores(is_product.astype(float), lambda _: None)


def compute_log_length(context: QueryContext) -> FloatArray:
    return np.log1p(context.snapshot.content.lengths)


def count_functions(context: QueryContext) -> FloatArray:
    snapshot = context.snapshot
    return np.log1p(np.bincount(snapshot.file_indices, snapshot.is_function, context.file_count))


def pool_directory_rvsm(context: QueryContext, scores: _Scores, _: FloatArray) -> FloatArray:
    directories = context.snapshot.directory_ids
    return _sum_groups(directories, scores["rvsm"] ** 2) / np.bincount(directories)[directories]


def pool_directory_commits(context: QueryContext, scores: _Scores, _: FloatArray) -> FloatArray:
    return np.sqrt(_sum_groups(context.snapshot.directory_ids, scores["similar_commits"] ** 2))


def pool_directory_fixes(context: QueryContext, scores: _Scores, _: FloatArray) -> FloatArray:
    return np.sqrt(_sum_groups(context.snapshot.directory_ids, scores["similar_recent_fixes"] ** 2))


def pool_directory_changes(context: QueryContext, scores: _Scores, _: FloatArray) -> FloatArray:
    return np.log1p(_sum_groups(context.snapshot.directory_ids, scores["changes_quarter"]))


def pool_extension_changes(context: QueryContext, scores: _Scores, _: FloatArray) -> FloatArray:
    return _sum_groups(context.snapshot.extension_ids, scores["changes_years"])


def compute_co_change(context: QueryContext, _: _Scores, total: FloatArray) -> FloatArray:
    """Return how often each file changed with the top files of `total`, weighted by 1 / rank."""
    commits, top_files = context.history.commits, argsort_descending(total, _CO_CHANGE_FILE_COUNT)
    rates = (commits.by_file[top_files] @ commits.by_event).toarray()
    rates /= rates.max(axis=1, keepdims=True) + 2
    rates[np.arange(len(top_files)), top_files] = 0
    scores: FloatArray = 1 / np.arange(1, len(top_files) + 1) @ rates
    return scores


def _sum_groups(group_ids: IntArray, scores: FloatArray) -> FloatArray:
    """Return, for each file, the sum of `scores` over the files with the same group ID."""
    return np.bincount(group_ids, scores)[group_ids].astype(np.float64)
