"""NumPy type aliases and helpers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
UIntArray = NDArray[np.uint64]


def argsort_descending(scores: FloatArray, limit: int | None = None) -> IntArray:
    """Return the indices of the `limit` highest `scores`. The sort is stable, so ranks repeat."""
    if not limit or limit >= len(scores):
        return np.argsort(-scores, kind="stable")[:limit]
    # Partitioning is slow on many equal scores, and most signals leave most items at zero.
    positive = scores[scores > 0]
    min_score = np.partition(positive if len(positive) >= limit else scores, -limit)[-limit]
    candidates = np.flatnonzero(scores >= min_score)
    return candidates[argsort_descending(scores[candidates])[:limit]]


def factorize(keys: Sequence[str]) -> IntArray:
    """Return an id for each of `keys`: equal keys share one, numbered from 0 in order."""
    id_by_key = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    return np.fromiter(map(id_by_key.__getitem__, keys), np.int64, len(keys))
