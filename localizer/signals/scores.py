"""The return type of a weighted signal."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np

from localizer.core.arrays import FloatArray
from localizer.core.text import format_code_span

_MAX_QUOTE_LENGTH = 100


@dataclass(frozen=True)
class SignalScores:
    """A raw score for each file or definition. `get_reason` takes an index whose score is > 0."""

    scores: FloatArray
    get_reason: Callable[[int], str | None]
    # If set, the scores are on an absolute scale: normalization does not raise their maximum to 1.
    full_score: float = 0.0

    @classmethod
    def from_sparse(cls, size: int, entries: Mapping[int, tuple[float, str]]) -> SignalScores:
        """`entries` maps an index to its score and reason. Other indices score 0."""
        scores = np.zeros(size)
        scores[list(entries)] = [score for score, _ in entries.values()]
        return cls(scores, lambda index: entries[index][1], full_score=1.0)

    @classmethod
    def from_weighted_matches(
        cls,
        size: int,
        matches: Iterable[tuple[int, str, float]],
        prefix: str,
        max_quotes: int = 2,
        quote_text: Callable[[str], str] = str,
    ) -> SignalScores:
        """Combine (index, text, weight) `matches`. A reason is `prefix` and the top texts.

        `quote_text` returns a text's wording for a reason, or an empty string to omit it.
        """
        weights_by_index: defaultdict[int, dict[str, float]] = defaultdict(dict)
        for index, text, weight in matches:
            weights_by_index[index][text] = max(weights_by_index[index].get(text, 0), weight)

        def get_reason(index: int) -> str | None:
            weights = weights_by_index[index]
            texts = sorted(weights, key=weights.__getitem__, reverse=True)
            top_texts = islice(filter(None, map(quote_text, texts)), max_quotes)
            quotes = ", ".join(format_code_span(text[:_MAX_QUOTE_LENGTH]) for text in top_texts)
            return f"{prefix} {quotes}" if quotes else None

        scores = np.zeros(size)
        # The L2 norm, not the sum: the many matches of a long log are not independent.
        scores[list(weights_by_index)] = [
            math.hypot(*w.values()) for w in weights_by_index.values()
        ]
        return cls(scores, get_reason, full_score=1.0)
