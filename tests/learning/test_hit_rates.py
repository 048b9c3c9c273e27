import pytest
from scipy.stats import binomtest

from localizer import HitCounts, count_by_threshold, is_confident, is_hit


def test_only_answered_hits_are_correct():
    counts = HitCounts.count([(True, True), (True, False), (False, True), (False, False)])
    assert (counts, counts.hit_rate, counts.answer_rate) == ((4, 2, 1), 0.5, 0.5)
    assert HitCounts.sum([counts, counts]) == (8, 4, 2)
    assert is_hit(["a", "b"], ["b", "c"]) and not is_hit(["a"], [])


def test_empty_counts_have_no_rates():
    counts = HitCounts.count([])
    assert (counts.hit_rate, counts.answer_rate, counts.interval) == (None, None, (0, 1))


def test_a_confidence_equal_to_the_threshold_is_not_answered():
    assert is_confident(0.51, 0.5) and not is_confident(0.5, 0.5)
    counts = count_by_threshold([(0, True), (0.5, True), (0.9, False)], [0, 0.5])
    assert counts == [(3, 2, 1), (3, 1, 0)]


@pytest.mark.parametrize("correct", [0, 7, 20])
def test_the_interval_agrees_with_scipy(correct):
    expected = binomtest(correct, 20).proportion_ci(method="wilson")
    assert HitCounts(30, 20, correct).interval == pytest.approx(tuple(expected), abs=1e-4)
