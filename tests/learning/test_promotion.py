import numpy as np
import pytest

from benchmarks.promotion import compute_promotion_rate
from localizer.training.outcomes import RERANKER, Outcome
from localizer.training.promotion import compare_models, compute_alphas, is_significant_gain


@pytest.mark.parametrize("interval_days", [1, 7, 73, 365])
def test_the_tests_of_a_year_spend_at_most_five_percent(interval_days):
    gaps = [None, *[interval_days] * (365 // interval_days)]
    assert 0.04 <= sum(sum(compute_alphas(gap)) for gap in gaps) <= 0.05 + 1e-9


def test_an_equal_model_is_rarely_promoted_although_a_fresh_test_would_pass_it():
    scenario = 200, 50, 0.5, 0, 0
    assert compute_promotion_rate(*scenario) < 0.05
    assert compute_promotion_rate(*scenario, get_alphas=lambda _: (0.025, 0.025)) > 0.2


def test_three_large_gains_are_not_significant():
    assert not is_significant_gain(np.array([0.9] * 3 + [0] * 47), 0.02)
    assert not is_significant_gain(np.zeros(50), 0.02)


def test_a_repeated_test_needs_more_evidence_than_the_first(create_issue):
    def create_outcomes(ranks):
        fix = create_issue(base_commit="a" * 7)
        return [Outcome(fix, {RERANKER: np.array([r])}, {}, 0.9, True, True) for r in ranks]

    current, new = create_outcomes([2] * 50), create_outcomes([1] * 8 + [2] * 42)
    decisions = [compare_models(current, new, days) for days in (None, 200, 1)]
    assert [decision.promoted for decision in decisions] == [True, True, False]
    assert "for a repeated test" in decisions[-1].reason


@pytest.mark.parametrize(
    ("hit_confidence", "miss_confidence", "expected"), [(0.9, 0.4, True), (0.6, 0.6, False)]
)
def test_worse_calibration_blocks_only_a_gate_with_no_better_brier_score(
    create_issue, hit_confidence, miss_confidence, expected
):
    def create_outcomes(rank, confidences):
        fix, ranks = create_issue(base_commit="a" * 7), {RERANKER: np.array([rank])}
        hits = [True] * 180 + [False] * 20
        return [Outcome(fix, ranks, {}, confidences[hit], True, hit) for hit in hits]

    base_rate = create_outcomes(2, (0.9, 0.9))
    new = create_outcomes(1, (miss_confidence, hit_confidence))
    assert compare_models(base_rate, new).promoted == expected
