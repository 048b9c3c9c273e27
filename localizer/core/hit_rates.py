"""The threshold rule and hit rates, shared by the gate, evaluation, the bot and its pages."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

MIN_CONFIDENCE = 1e-4  # 0 is reserved for a report that matches nothing.
_Z_95 = 1.96
# Platt scaling of a file's score. `python -m localizer.cli.build_model ship` prints the fit.
_SLOPE, _INTERCEPT = 0.79, 0.51


def is_confident(confidence: float, threshold: float) -> bool:
    """Return whether a report is answered. A `confidence` equal to `threshold` is not."""
    return confidence > threshold


def compute_file_probability(score: float) -> float:
    """A fix can change several files, so this is higher than the softmax's `score`."""
    score = min(max(score, 1e-4), 0.99)
    return round(1 / (1 + math.exp(-_INTERCEPT) * math.pow(1 / score - 1, _SLOPE)), 4)


def is_hit[File](shown_files: Iterable[File], fixed_files: Iterable[File]) -> bool:
    return not set(shown_files).isdisjoint(fixed_files)


class HitCounts(NamedTuple):
    """The number of scored reports, of those answered, and of the answers that were hits."""

    scored: int = 0
    answered: int = 0
    correct: int = 0

    @classmethod
    def count(cls, outcomes: Iterable[tuple[bool, bool]]) -> HitCounts:  # type: ignore[override]
        """Count pairs of (is answered, is a hit)."""
        return cls.sum(cls(1, int(answered), int(answered and hit)) for answered, hit in outcomes)

    @classmethod
    def sum(cls, counts: Iterable[HitCounts]) -> HitCounts:
        return cls(*map(sum, zip(*counts, strict=True)))

    @property
    def hit_rate(self) -> float | None:
        return self.correct / self.answered if self.answered else None

    @property
    def answer_rate(self) -> float | None:
        return self.answered / self.scored if self.scored else None

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson interval of `hit_rate`. SciPy's would cost the pages a slow import."""
        if not self.answered:
            return 0.0, 1.0
        center, denominator = self.correct + _Z_95**2 / 2, self.answered + _Z_95**2
        variance = self.correct * (self.answered - self.correct) / self.answered + _Z_95**2 / 4
        margin = _Z_95 * math.sqrt(variance)
        return (center - margin) / denominator, (center + margin) / denominator


def count_by_threshold(
    outcomes: Iterable[tuple[float, bool]], thresholds: Iterable[float]
) -> list[HitCounts]:
    """Return the counts at each of `thresholds`, for pairs of (confidence, is a hit)."""
    pairs = list(outcomes)
    hits_by_threshold = (
        [hit for confidence, hit in pairs if is_confident(confidence, threshold)]
        for threshold in thresholds
    )
    return [HitCounts(len(pairs), len(hits), sum(hits)) for hits in hits_by_threshold]


class PairedRates(NamedTuple):
    """Two rates on the same `total` reports, and the 95% interval of `after` minus `before`."""

    total: int
    before: float
    after: float
    low: float
    high: float

    @classmethod
    def from_pairs(cls, outcomes: Sequence[tuple[bool, bool]]) -> PairedRates:
        """The interval is Agresti and Min's: Wald's, with 0.5 added to each of the four counts."""
        gains, losses = (outcomes.count(pair) + 0.5 for pair in ((False, True), (True, False)))
        size = len(outcomes) + 2
        margin = _Z_95 * math.sqrt(gains + losses - (gains - losses) ** 2 / size)
        before, after = (sum(column) / len(outcomes) for column in zip(*outcomes, strict=True))
        low, high = (gains - losses - margin) / size, (gains - losses + margin) / size
        return cls(len(outcomes), before, after, max(low, -1), min(high, 1))
