"""Decides whether a new model replaces the current one, by tests that stay valid when repeated.

The tests share one error budget, which accrues with time. By the union bound, a model that is no
better is promoted in at most 5% of years, however the tests overlap.
"""

from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from localizer.core.arrays import BoolArray, FloatArray, IntArray
from localizer.replay import metrics
from localizer.replay.metrics import Estimate, compute_metric_columns, estimate_mean
from localizer.training.examples import compute_gate_weights
from localizer.training.outcomes import METHOD_RANKER, RERANKER, Outcome

MIN_HELD_OUT = 50
_METHOD_MAP = "Method MAP"
# The first test has all of a repository's history, so it gets a large part of the budget.
_FIRST_TEST_ALPHA, _ALPHA_PER_DAY = 0.02, 0.03 / 365
_GATE_FRACTION = 0.2  # Of each test's alpha. The ranking gets the rest.
_MIN_BRIER_GAIN = 0.001  # A uniform shift of the confidences is significant however small it is.


class PromotionDecision(NamedTuple):
    promoted: bool
    reason: str


def compute_alphas(days_since_test: float | None) -> tuple[float, float]:
    """Return the significance levels for the ranking and for the gate. None is the first test."""
    alpha = _FIRST_TEST_ALPHA
    if days_since_test is not None:
        alpha = min(alpha, _ALPHA_PER_DAY * max(days_since_test, 1))
    return alpha * (1 - _GATE_FRACTION), alpha * _GATE_FRACTION


def is_significant_gain(gains: FloatArray, alpha: float) -> bool:
    """Approximate a one-sided sign-flip test. A few large gains cannot pass it, unlike a t-test."""
    return bool(gains.sum() > NormalDist().inv_cdf(1 - alpha) * np.linalg.norm(gains))


def compare_models(
    current: Sequence[Outcome], new: Sequence[Outcome], days_since_test: float | None = None
) -> PromotionDecision:
    """`current` and `new` are outcomes on the same issues, which neither model was trained on."""
    current_scores, new_scores = _compute_scores(current), _compute_scores(new)
    before, after = current_scores["MAP"], new_scores["MAP"]
    if (count := len(after)) < MIN_HELD_OUT:
        reason = f"A comparison needs {MIN_HELD_OUT} fixes, and has {count}."
        return PromotionDecision(False, reason)
    gain, gates = estimate_mean(after - before), _GateComparison(current, new)
    reason = (
        f"On {count} recent fixes, MAP is {after.mean():.3f} against {before.mean():.3f}: "
        f"{_format_estimate(gain)}."
    )
    ranking_alpha, gate_alpha = compute_alphas(days_since_test)
    if not is_significant_gain(after - before, ranking_alpha):
        if gain.value < 0 or not (brier_change := gates.find_significant_gain(gate_alpha)):
            qualifier = " for a repeated test" if gain.low > 0 else ""
            return PromotionDecision(False, f"{reason} That is not a significant gain{qualifier}.")
        reason += (
            f" The gate is better: on {gates.issue_count} issues, its Brier score changes by "
            f"{_format_estimate(brier_change)}."
        )
    regression, method_changes = "", new_scores[_METHOD_MAP] - current_scores[_METHOD_MAP]
    if increase := gates.find_calibration_loss():
        regression = f" But its calibration error is {increase:.3f} higher."
    elif len(method_changes) and (loss := estimate_mean(method_changes)).high < 0:
        regression = f" But its MAP for methods is {-loss.value:.3f} lower."
    return PromotionDecision(not regression, reason + regression)


def compute_mean_scores(
    current: Sequence[Outcome], new: Sequence[Outcome]
) -> dict[str, tuple[float, float]]:
    before, after = _compute_scores(current), _compute_scores(new)
    names = [name for name in after if len(after[name])]
    return {name: (float(before[name].mean()), float(after[name].mean())) for name in names}


def _compute_scores(outcomes: Sequence[Outcome]) -> dict[str, FloatArray]:
    """Return each fix's score, by metric."""
    # Maintainers confirm files that were shown, so judged issues would favor the current model.
    fixes = [outcome for outcome in outcomes if outcome.issue.is_fix]
    files = compute_metric_columns([fix.files[RERANKER] for fix in fixes])
    methods = compute_metric_columns([fix.methods[METHOD_RANKER] for fix in fixes if fix.methods])
    return {name: files[name] for name in ("Top-1", "Top-5", "MAP")} | {_METHOD_MAP: methods["MAP"]}


class _GateComparison:
    """Compares two gates on issues only: commit messages do not test calibration on reports."""

    def __init__(self, *outcomes_by_model: Sequence[Outcome]) -> None:
        runs = [[o for o in outcomes if o.issue.kind != "commit"] for outcomes in outcomes_by_model]
        self.issue_count = len(runs[0])
        self._weights = compute_gate_weights([outcome.issue for outcome in runs[0]])
        self._predictions = [
            (np.array([o.confidence for o in run]), np.array([o.is_hit for o in run]))
            for run in runs
        ]

    def find_significant_gain(self, alpha: float) -> Estimate | None:
        """Return a significant drop in the Brier score, unless the ROC AUC drops too."""
        if self.issue_count < MIN_HELD_OUT:
            return None
        before, after = (metrics.compute_roc_auc(*p, self._weights) for p in self._predictions)
        old_errors, new_errors = (self._weights * (c - hits) ** 2 for c, hits in self._predictions)
        if after < before or not is_significant_gain(old_errors - new_errors, alpha):
            return None
        change = self.estimate_change(metrics.compute_brier_score)
        return change if change and change.value <= -_MIN_BRIER_GAIN else None

    def find_calibration_loss(self) -> float | None:
        """Return a significant increase in the calibration error, unless the Brier score drops."""
        change = self.estimate_change(metrics.compute_calibration_error)
        if not change or change.low <= 0:
            return None
        # A constant gate can be perfectly calibrated, and must not block one that discriminates.
        before, after = (metrics.compute_brier_score(*p, self._weights) for p in self._predictions)
        return change.value if after >= before else None

    def estimate_change(
        self, metric: Callable[[FloatArray, BoolArray, FloatArray], float]
    ) -> Estimate | None:
        def compute_change(rows: IntArray) -> float:
            before, after = (
                metric(confidences[rows], hits[rows], self._weights[rows])
                for confidences, hits in self._predictions
            )
            return after - before

        count = self.issue_count
        return metrics.estimate_statistic(compute_change, count) if count else None


def _format_estimate(change: Estimate) -> str:
    return f"{change.value:+.3f}, with a 95% interval of {change.low:+.3f} to {change.high:+.3f}"
