"""Ranking and calibration metrics. A ranking is given as the ranks of its gold items, from 1."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.stats import bootstrap

from localizer.core.arrays import BoolArray, FloatArray, IntArray

CUTOFFS = (1, 5, 10)
METRICS = (
    *(f"Top-{k}" for k in CUTOFFS),
    *(f"Acc@{k}" for k in CUTOFFS),
    "MAP",
    "MRR",
    "Recall@30",
)
_RESAMPLE_COUNT = 2000
_CALIBRATION_BIN_COUNT = 10


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


def compute_metrics(ranks: FloatArray) -> list[float]:
    """Return one report's `METRICS`. Top-k needs one gold item in the first k, and Acc@k all."""
    ranks = np.sort(ranks) if len(ranks) else np.array([np.inf])
    return [
        *(float(ranks[0] <= k) for k in CUTOFFS),
        *(float(ranks[-1] <= k) for k in CUTOFFS),
        float(np.mean(np.arange(1, len(ranks) + 1) / ranks)),
        float(1 / ranks[0]),
        float(np.mean(ranks <= 30)),  # The language model reads 30 functions.
    ]


def compute_metric_columns(rankings: Sequence[FloatArray]) -> dict[str, FloatArray]:
    table = np.array([compute_metrics(ranks) for ranks in rankings]).reshape(-1, len(METRICS))
    return dict(zip(METRICS, table.T, strict=True))


def estimate_mean(values: FloatArray) -> Estimate:
    """Bootstrap the mean of `values`. For a paired interval, pass the differences."""
    return estimate_statistic(lambda rows: float(values[rows].sum()) / len(values), len(values))


def estimate_statistic(statistic: Callable[[IntArray], float], row_count: int) -> Estimate:
    """Bootstrap `statistic`, which takes the indices of the resampled rows."""
    value = statistic(all_rows := np.arange(row_count))
    if row_count < 2:  # SciPy rejects a single observation.
        return Estimate(value, value, value)
    low, high = bootstrap(
        [all_rows],
        lambda rows: statistic(rows.astype(int)),
        n_resamples=_RESAMPLE_COUNT,
        vectorized=False,
        method="percentile",
        rng=0,
    ).confidence_interval
    return Estimate(value, float(low), float(high))


def compute_calibration_error(
    confidences: FloatArray, hits: BoolArray, weights: FloatArray | None = None
) -> float:
    """Return the expected calibration error over ten bins of equal width."""
    weights = np.ones(len(hits)) if weights is None else weights
    bins = np.minimum(confidences * _CALIBRATION_BIN_COUNT, _CALIBRATION_BIN_COUNT - 1).astype(int)
    return float(np.abs(np.bincount(bins, weights * (confidences - hits))).sum() / weights.sum())


def compute_brier_score(confidences: FloatArray, hits: BoolArray, weights: FloatArray) -> float:
    return float(weights @ (confidences - hits) ** 2 / weights.sum())


def compute_roc_auc(confidences: FloatArray, hits: BoolArray, weights: FloatArray) -> float:
    """Return the weighted probability that a hit has a higher confidence than a miss."""
    if hits.all() or not hits.any():
        return 0.5
    pair_scores = (np.sign(confidences[hits, None] - confidences[~hits]) + 1) / 2
    return float(np.average(pair_scores, weights=np.outer(weights[hits], weights[~hits])))
