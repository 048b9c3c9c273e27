"""Fits and calibrates the gate's estimate of P(hit) on out-of-fold rankings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from localizer.core.arrays import FloatArray, IntArray
from localizer.ranking.gate import Gate
from localizer.ranking.trees import BASE_MARGIN, TreeEnsemble
from localizer.training.examples import Example
from localizer.training.fitting import (
    CrossFitted,
    QueryGroup,
    cross_fit,
    fit_classifier,
    fit_logistic,
)
from localizer.training.intent import LabeledText, adapt_intent, fit_intent

_TARGET_ANSWER_RATE = 0.7  # Of defects.
_MIN_ISSUE_COUNT = 30
_TREES = {"max_depth": 2, "eta": 0.03, "subsample": 0.7, "colsample_bynode": 0.4}
_SIGNS = {
    "stack_trace": 0,
    "title_terms": 0,
    "source_files": -1,
    "folders_shown": -1,
    "files_shown": 0,
}


def fit_gate(
    examples: Sequence[Example],
    groups: Sequence[QueryGroup],
    folds: IntArray,
    is_defect: Mapping[str, bool],
    written_texts: Sequence[LabeledText],
) -> CrossFitted[Gate]:
    """`groups` holds each example's gate features, and whether a gold file was shown.

    `is_defect` labels issues by id. An issue without a label counts as a defect for the threshold.
    """
    labeled = {e.issue.id: index for index, e in enumerate(examples) if e.issue.id in is_defect}
    texts = [
        LabeledText(candidates.title, candidates.body, is_defect[issue_id])
        for issue_id, index in labeled.items()
        for candidates in [examples[index].candidates]
    ]
    text_folds = np.r_[
        folds[list(labeled.values())], np.arange(len(written_texts)) % (folds.max() + 1)
    ]
    intents, indices = fit_intent([*texts, *written_texts], text_folds), _find_real_issues(examples)
    initial = Gate(TreeEnsemble(), 1, intents.full, slope=1, intercept=0, threshold=0)
    gates = _calibrate(initial, [groups[i] for i in indices], folds[indices], rounds=150, penalty=1)
    pairs = zip(gates.without_fold, intents.without_fold, strict=True)
    fold_gates = [replace(gate, intent_weights=weights) for gate, weights in pairs]
    confidences = [
        fold_gates[folds[i]].apply(examples[i].candidates, groups[i].features).confidence
        for i in indices
        if is_defect.get(examples[i].issue.id, True)
    ]
    threshold = round(float(np.quantile(confidences, 1 - _TARGET_ANSWER_RATE)), 2)
    full, *fold_gates = (replace(gate, threshold=threshold) for gate in (gates.full, *fold_gates))
    return CrossFitted(full, fold_gates)


def adapt_gate(
    gate: Gate,
    examples: Sequence[Example],
    groups: Sequence[QueryGroup],
    folds: IntArray,
    stage: int,
) -> Gate:
    """Recalibrate `gate` for the scores of `stage`, unless there are too few real issues."""
    indices = _find_real_issues(examples)
    if len(indices) < _MIN_ISSUE_COUNT or len(set(folds[indices])) < 2:
        return gate
    gates = _calibrate(gate, [groups[i] for i in indices], folds[indices], rounds=25, penalty=10)
    return adapt_intent(replace(gates.full, stage=stage), examples)


def _find_real_issues(examples: Sequence[Example]) -> list[int]:
    """Commit messages are excluded, because their authors knew the fix."""
    return [i for i, example in enumerate(examples) if example.issue.kind in ("issue", "judged")]


def _calibrate(
    gate: Gate, groups: Sequence[QueryGroup], folds: IntArray, rounds: int, penalty: float
) -> CrossFitted[Gate]:
    """Add trees, then fit Platt scaling to their out-of-fold margins, with an L2 `penalty`."""
    signs = {name: _SIGNS.get(name, 1) for name in groups[0].features if name != BASE_MARGIN}
    parameters = {**_TREES, "min_child_weight": 8, "rounds": rounds}
    trees = cross_fit(
        lambda rows: fit_classifier([groups[i] for i in rows], gate.trees, parameters, signs), folds
    )
    pairs = zip(groups, folds, strict=True)
    margins = np.concatenate([trees.without_fold[fold].predict(g.features) for g, fold in pairs])
    inputs = np.stack([margins, np.ones(len(margins))], axis=1)
    hits = np.concatenate([group.is_gold for group in groups])
    # With `margins` as the offset, the penalty shrinks the scaling toward the identity.
    deltas = cross_fit(lambda i: fit_logistic(inputs[i], hits[i], penalty, margins[i]), folds)

    def build_gate(ensemble: TreeEnsemble, delta: FloatArray) -> Gate:
        return replace(gate, trees=ensemble, slope=1 + float(delta[0]), intercept=float(delta[1]))

    fold_gates = list(map(build_gate, trees.without_fold, deltas.without_fold, strict=True))
    return CrossFitted(build_gate(trees.full, deltas.full), fold_gates)
