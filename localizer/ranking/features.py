"""The feature columns of the rankers and the reranker. Models store names and order."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax

from localizer.core.arrays import FloatArray, IntArray, factorize
from localizer.ranking.candidates import Candidates, FunctionCandidates, Matrix
from localizer.ranking.trees import BASE_MARGIN, Features, broadcast_columns, stack_columns
from localizer.signals.registry import FILE_WEIGHTS, METHOD_WEIGHTS

# The shipped trees do not read these, so they also learn from issues that were not embedded. Linear
# weights add them. Each is 0 for such an issue.
EMBEDDING_COLUMNS = frozenset(
    ("semantic", "is_embedded", "semantic_rank", "semantic_if_complete", "embedded_if_complete")
)

_FILE_SUM_SCALE, _RANK_SCALE = 0.85, 0.3
_METHOD_SUM_SCALE, _FILE_SCORE_SCALE = 1.5, 0.6
_RANK_COLUMNS = (
    *("bm25_content", "bm25_content_title", "bm25_function", "bm25_path", "rvsm"),
    *("commit_profile", "fix_profile", "changes_quarter", "last_change"),
)
_RAW_COLUMNS = (
    *("most_similar_fix", "name_in_title", "name_in_report", "title_covered"),
    *("name_match", "name_match_title", "cosine_title"),
)
_MAX_COLUMNS = (
    *("stack_frames", "named_symbol", "named_path", "message", "most_similar_fix", "rvsm"),
    "name_match_title",
)
_MIN_FUNCTION_MASS = 0.003  # Smooths the ratio for files that have few scored functions, or none.
_ROW_FILE_COLUMNS = (
    *("sum_share", "is_source", "length", "changes_quarter", "bm25_content", "bm25_path"),
    *("named_symbol", "named_path", "stack_frames", "title_covered_raw", "name_in_title_raw"),
    *("best_named_symbol", "best_rvsm", "terms", "function_mass", "best_function"),
)
_ROW_FUNCTION_COLUMNS = ("sum", "lines", "share_of_file", "name_in_title", "named_symbol")
_ROW_SCORE_COLUMN_COUNT = 7  # The kind, rank and scores that `stack_row_features` appends.
ROW_FEATURE_COUNT = len(_ROW_FILE_COLUMNS) + len(_ROW_FUNCTION_COLUMNS) + _ROW_SCORE_COLUMN_COUNT


def compute_file_features(candidates: Candidates, excluded: Collection[str] = ()) -> Features:
    """The signals in `excluded` are set to 0, for an ablation."""
    signals = {n: v.astype(np.float32) * (n not in excluded) for n, v in candidates.signals.items()}
    maxima = {name: score * (name not in excluded) for name, score in candidates.max_scores.items()}
    total = _sum_lexical_signals(signals, FILE_WEIGHTS)
    probabilities, log_ranks = softmax(2 * total), _compute_log_ranks(total)
    uses = np.log1p(candidates.uses, dtype=np.float32) * ("uses" not in excluded)
    name_ids = factorize([path.rpartition("/")[2] for path in candidates.paths])

    base_margin = _FILE_SUM_SCALE * (total - total.max()) + _RANK_SCALE * log_ranks
    columns: dict[str, ArrayLike] = {BASE_MARGIN: base_margin, **signals}
    columns |= {f"{name}_rank": _compute_log_ranks(signals[name]) for name in _RANK_COLUMNS}
    columns |= {f"{name}_raw": signals[name] * maxima[name] for name in _RAW_COLUMNS}
    columns |= {f"best_{name}": maxima[name] for name in _MAX_COLUMNS}
    for name in ("bm25_path", "changes_quarter", "bm25_content"):
        columns[f"{name}_among_namesakes"] = _subtract_group_max(signals[name], name_ids)
    columns |= {
        "sum": total,
        "sum_rank": log_ranks,
        "sum_share": probabilities,
        "used_by_leaders": probabilities @ uses,
        "uses_leaders": uses @ probabilities,
        "used_by_named": signals["named_symbol"] @ uses,
        "uses_named": uses @ signals["named_symbol"],
        "namesakes": np.bincount(name_ids)[name_ids],
        "users": (uses > 0).mean(axis=0),
        "used": (uses > 0).mean(axis=1),
        "terms": candidates.statistics["terms"],
    }
    return broadcast_columns(columns, len(total))


def compute_method_features(
    functions: FunctionCandidates, candidates: Candidates, order: IntArray, file_scores: FloatArray
) -> Features:
    """`order` ranks `candidates`, and `file_scores` are their scores from the shortlist."""
    signals = {name: values.astype(np.float32) for name, values in functions.signals.items()}
    # If a constructor has its class's name, a report nearly always means the class.
    for name in ("name_mentioned", "name_in_title", "name_in_report"):
        signals[name] *= 1 - signals["is_constructor"]
    files, probabilities = functions.file_indices, softmax(file_scores)
    total = _sum_lexical_signals(signals, METHOD_WEIGHTS)
    is_complete = candidates.statistics["is_fully_embedded"]
    log_odds = np.log(probabilities[files] / probabilities.max() + 1e-9)
    margin = _METHOD_SUM_SCALE * total + _FILE_SCORE_SCALE * log_odds
    same_file = files[1:] == files[:-1]
    weights = np.exp(_METHOD_SUM_SCALE * total + signals["lines"] / 2)

    columns: dict[str, ArrayLike] = {BASE_MARGIN: margin - margin.max(), **signals}
    for name in ("bm25", "bm25_title", "lines", "named_symbol"):
        columns[f"{name}_within_file"] = _subtract_group_max(signals[name], files)
    columns |= {
        "sum": total,
        "sum_within_file": _subtract_group_max(total, files),
        "share_of_file": weights / np.bincount(files, weights)[files],
        "start_rank": _compute_log_ranks(margin.astype(np.float32)),
        "neighbours": np.maximum(np.r_[0, total[:-1] * same_file], np.r_[total[1:] * same_file, 0]),
        "file_score": log_odds,
        "file_share": probabilities[files],
        "file_rank": -order.argsort()[files],
        "functions_in_file": np.bincount(files)[files],
        "is_source": candidates.signals["is_source"][files],
        "terms": candidates.statistics["terms"],
        "frames": candidates.statistics["own_frames"],
        "semantic_rank": signals["is_embedded"] * np.exp(_compute_log_ranks(signals["semantic"])),
        "semantic_if_complete": signals["semantic"] * is_complete,
        "embedded_if_complete": signals["is_embedded"] * is_complete,
    }
    return broadcast_columns(columns, len(files))


def compute_rescoring_features(
    features: Features, scores: FloatArray, function_files: IntArray, function_scores: FloatArray
) -> Features:
    """Describe each file by its shortlist `scores` and its functions' log probabilities."""
    log_probabilities, probabilities = log_softmax(scores), np.exp(function_scores)
    mass = np.bincount(function_files, probabilities, len(scores)) + _MIN_FUNCTION_MASS
    best = np.zeros(len(scores))
    np.maximum.at(best, function_files, probabilities)
    smoothed = np.exp(log_probabilities) + _MIN_FUNCTION_MASS
    columns: dict[str, ArrayLike] = {
        BASE_MARGIN: log_probabilities,
        "function_mass": np.log(mass / smoothed),
        "best_function": np.log((best + _MIN_FUNCTION_MASS) / smoothed),
        "has_functions": best > 0,
        "semantic": features["semantic"],
    }
    return broadcast_columns(columns, len(scores))


def stack_row_features(
    file_features: Features,
    file_scores: FloatArray,
    files: IntArray,
    function_features: Features,
    functions: IntArray,
    row_scores: FloatArray,
) -> Matrix:
    """Return the reranker's input: a row for each of `files`. The last are also `functions`."""
    is_function = np.arange(len(files)) >= len(files) - len(functions)
    function_columns = np.zeros((len(files), len(_ROW_FUNCTION_COLUMNS)), np.float32)
    if len(functions):
        all_rows = stack_columns(function_features, _ROW_FUNCTION_COLUMNS)
        function_columns[is_function] = all_rows[functions]
    ranks = np.log1p(np.r_[np.arange(len(files) - len(functions)), np.arange(len(functions))])
    best_scores = [np.exp(row_scores[mask]).max(initial=0) for mask in (~is_function, is_function)]
    columns = [is_function, row_scores, np.exp(row_scores), ranks, file_scores[files]]
    file_columns = stack_columns(file_features, _ROW_FILE_COLUMNS)[files]
    table: list[ArrayLike] = [
        file_columns,
        function_columns,
        *columns,
        np.tile(best_scores, (len(files), 1)),
    ]
    return np.column_stack(table).astype(np.float32)


def _sum_lexical_signals(signals: Features, weights: Mapping[str, float]) -> Matrix:
    names = [name for name in weights if name in signals and name not in EMBEDDING_COLUMNS]
    total: Matrix = np.sum([weights[name] * signals[name] for name in names], axis=0)
    return total


def _subtract_group_max(values: Matrix, group_ids: IntArray) -> Matrix:
    maxima = np.zeros(group_ids.max() + 1, np.float32)
    np.maximum.at(maxima, group_ids, values)
    return values - maxima[group_ids]


def _compute_log_ranks(values: Matrix) -> Matrix:
    """Return -log(rank), where the maximum has rank 1. Equal values have the same rank."""
    ranks: Matrix = -np.log(len(values) - np.sort(values).searchsorted(values), dtype=np.float32)
    return ranks
