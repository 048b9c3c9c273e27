import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from localizer.replay.metrics import (
    METRICS,
    compute_calibration_error,
    compute_metrics,
    estimate_mean,
)


@given(
    st.lists(st.integers(0, 40), min_size=1, unique=True), st.sets(st.integers(0, 40), min_size=1)
)
def test_the_metrics_agree_with_trec_eval(ranking, gold):
    ranks = np.array([ranking.index(item) + 1 if item in ranking else np.inf for item in gold])
    evaluator = pytrec_eval.RelevanceEvaluator(
        {"q": dict.fromkeys(map(str, gold), 1)},
        {"map", "recip_rank", "success.1,5,10", "recall.1,5,10,30"},
    )
    expected = evaluator.evaluate({"q": {str(item): -index for index, item in enumerate(ranking)}})[
        "q"
    ]
    assert dict(zip(METRICS, compute_metrics(ranks), strict=True)) == pytest.approx(
        {
            **{f"Top-{k}": expected[f"success_{k}"] for k in (1, 5, 10)},
            **{f"Acc@{k}": float(expected[f"recall_{k}"] == 1) for k in (1, 5, 10)},
            "MAP": expected["map"],
            "MRR": expected["recip_rank"],
            "Recall@30": expected["recall_30"],
        }
    )


def test_a_ranking_without_gold_is_a_miss():
    assert set(compute_metrics(np.zeros(0))) == {0}


def test_the_interval_agrees_with_scipy():
    values = np.random.default_rng(1).exponential(size=300)
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    assert estimate_mean(values) == pytest.approx((values.mean(), *expected), abs=0.01)


def test_a_single_value_is_its_own_interval():
    assert estimate_mean(np.array([0.5])) == (0.5, 0.5, 0.5)


def test_calibration_errors_of_opposite_signs_do_not_cancel():
    confidences, hits = np.array([0.25, 0.25, 0.75, 1.0]), np.array([True, False, False, True])
    assert compute_calibration_error(confidences, hits) == pytest.approx((0.5 + 0.75 + 0) / 4)
