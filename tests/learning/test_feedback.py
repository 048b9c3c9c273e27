"""Labels from closed and judged issues, and the promotion of a better gate."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from localizer.ranking.bundle import load_shipped_model
from localizer.ranking.intent import compute_intent_features
from localizer.replay.metrics import compute_roc_auc
from localizer.training.examples import Example, compute_gate_weights, has_label, label_answer
from localizer.training.intent import adapt_intent
from localizer.training.learner import split_examples
from localizer.training.outcomes import RERANKER, Outcome
from localizer.training.promotion import compare_models

PATHS = list("abcdefgh")
BUG = "The kettle leaks", "It crashes with an error when it boils."
FEATURE_REQUEST = "The kettle leaks", "Our sponsors would pay to see this on the roadmap."


@pytest.fixture
def create_example(create_issue):
    def create(kind, text=BUG, day=1, **fields):
        row = create_issue(
            id=f"{kind} {day}", base_commit=f"{day:07}", created_at=f"{2000 + day}-01-01"
        )
        row = replace(row, kind=kind, **fields)
        candidates = SimpleNamespace(paths=PATHS, title=text[0], body=text[1])
        return Example(
            row, candidates, None, np.isin(PATHS, list(row.files)), np.zeros(0), {}, None
        )

    return create


@pytest.mark.parametrize(
    ("kind", "fields", "shown", "is_hit"),
    [
        ("closed", {}, "abcde", False),
        ("judged", {"files": "b"}, "abcde", True),
        ("judged", {"files": "h", "approved": "ab"}, "abcde", False),
        ("judged", {"approved": "gh"}, "gh", True),
        ("judged", {"rejected": "bcdeh"}, "bcdeh", False),
        ("judged", {"rejected": "gh", "shown_count": 2}, "gh", False),
    ],
)
def test_a_label_applies_to_the_judged_files(create_example, kind, fields, shown, is_hit):
    judged = create_example(kind, **fields)
    order, decision = label_answer(judged, np.arange(len(PATHS)), np.arange(5))
    assert has_label(judged)
    assert ("".join(PATHS[index] for index in order), decision) == (shown, is_hit)


@pytest.mark.parametrize("fields", [{"rejected": "abcd"}, {"approved": "az"}, {"files": "z"}])
def test_partial_feedback_gives_no_label(create_example, fields):
    assert not has_label(create_example("judged", **fields))


@pytest.mark.parametrize(("closed", "weight"), [(4, 2), (900, 10)])
def test_closed_issues_weigh_at_most_half_each_and_a_quarter_in_total(
    create_example, closed, weight
):
    weights = compute_gate_weights(
        [create_example("issue").issue] * 30 + [create_example("closed").issue] * closed
    )
    assert (weights[:30] == 1).all() and weights[30:].sum() == pytest.approx(weight)


def test_unlinked_fixes_do_not_make_the_gate_reject_bugs(create_example, encoder):
    shipped, fixed = (
        load_shipped_model(encoder.identity).gate,
        [create_example("issue", files="a")] * 40,
    )
    gate = adapt_intent(
        shipped, fixed + [create_example("closed"), create_example("closed", FEATURE_REQUEST)] * 200
    )
    bug, request = (
        0.9 * expit(compute_intent_features(*text) @ gate.intent_weights)
        for text in (BUG, FEATURE_REQUEST)
    )
    assert gate.threshold < shipped.threshold
    assert gate.should_answer(bug) and not gate.should_answer(request)
    assert (
        adapt_intent(shipped, fixed + [create_example("judged", rejected="abcde")] * 40) is shipped
    )


def test_an_outcome_is_learned_only_once_it_is_known(create_example):
    fixes = [create_example("issue", day=day, files="a") for day in range(10, 62)]
    start = fixes[2].issue.created_at
    early, pending = (
        create_example("closed", day=1),
        create_example("judged", day=2, known_at=start),
    )
    late, trained_on = create_example("closed", day=20), create_example("closed", day=21)
    parts = split_examples([early, pending, *fixes, late, trained_on], {trained_on.issue.fix_key})
    training, held_out = ([item.issue for item in part] for part in parts)
    assert training == [item.issue for item in (early, *fixes[:2])]
    assert held_out == [item.issue for item in (*fixes[2:], late)]


def test_a_significantly_better_gate_is_promoted_unless_map_drops(create_example):
    fix, closed = create_example("issue").issue, create_example("closed").issue

    def create_outcomes(fix_confidence, closed_confidence, last_rank=1):
        ranks = ({RERANKER: np.array([rank])} for rank in [1] * 49 + [last_rank])
        fixes = [Outcome(fix, files, {}, fix_confidence, True, True) for files in ranks]
        return fixes + [Outcome(closed, {}, {}, closed_confidence, True, False)] * 30

    current = create_outcomes(0.95, 0.95)
    decision = compare_models(current, create_outcomes(0.95, 0.1))
    assert decision.promoted and "The gate is better" in decision.reason
    assert not compare_models(current, create_outcomes(0.95, 0.1, last_rank=2)).promoted
    assert not compare_models(current, create_outcomes(0.77, 0.78)).promoted
    assert not compare_models(create_outcomes(0.95, 0.1), current).promoted


def test_roc_auc_counts_weighted_pairs_and_half_of_a_tie():
    confidences, hits = np.array([0.9, 0.5, 0.5, 0.7]), np.array([True, True, False, False])
    assert compute_roc_auc(confidences, hits, np.array([1, 1, 1, 2.0])) == pytest.approx(3.5 / 6)
