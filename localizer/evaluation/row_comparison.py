"""Compares the reranker's rows with a fixed cut-off that shows as many rows on average."""

from collections.abc import Sequence

import numpy as np

from localizer.core.arrays import BoolArray, FloatArray
from localizer.ranking.policy import NO_PARENT
from localizer.training.outcomes import RowOutcome


def score_selections(outcomes: Sequence[RowOutcome]) -> tuple[dict[str, FloatArray], ...]:
    """Return each report's row counts and hits, for the cut-off and for the reranker."""
    priorities = list(map(_compute_priorities, outcomes))
    row_count = sum(len(outcome.selected) for outcome in outcomes)
    cutoff = np.sort(np.concatenate(priorities))[-row_count]
    by_cutoff = [values >= cutoff for values in priorities]
    by_reranker = [np.isin(np.arange(len(o.parents)), o.selected) for o in outcomes]
    return _score_rows(outcomes, by_cutoff), _score_rows(outcomes, by_reranker)


def _compute_priorities(outcome: RowOutcome) -> FloatArray:
    """As for the reranker, the first file is always shown, and a function only with its file."""
    priorities = outcome.log_probabilities.astype(np.float64)
    priorities[0] = np.inf
    limits = np.where(outcome.parents == NO_PARENT, np.inf, priorities[outcome.parents])
    return np.asarray(np.minimum(priorities, limits))


def _score_rows(
    outcomes: Sequence[RowOutcome], masks: Sequence[BoolArray]
) -> dict[str, FloatArray]:
    table = []
    for outcome, is_shown in zip(outcomes, masks, strict=True):
        kinds = np.stack([outcome.parents == NO_PARENT, outcome.parents != NO_PARENT]) & is_shown
        hits = (kinds & outcome.is_gold).any(axis=1)
        table.append([*kinds.sum(axis=1), *hits, hits.mean()])
    names = "Files", "Methods", "File hit", "Method hit", "Mean hit"
    return dict(zip(names, np.array(table, float).T, strict=True))
