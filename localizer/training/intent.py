"""Fits the gate's intent model, which tells a defect from a request or a question."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack, vstack
from scipy.special import expit

from localizer.core.arrays import IntArray
from localizer.ranking.candidates import Matrix
from localizer.ranking.gate import Gate
from localizer.ranking.intent import compute_intent_features
from localizer.training.examples import Example, compute_gate_weights
from localizer.training.fitting import CrossFitted, cross_fit, fit_logistic

_PENALTY, _ADAPTATION_PENALTY, _ADAPTATION_FOLD_COUNT = 0.05, 1.0, 3
_TITLE_WEIGHT = 0.3  # Each text is also seen without its body, as some reports are written.
# Turns the probability into a veto: nearly 1 for an uncertain report, and 0 for a clear request.
_SCALE, _OFFSET = 4, 3
_MIN_CLASS_SIZE = 10


class LabeledText(NamedTuple):
    title: str
    body: str
    is_defect: bool


def fit_intent(texts: Sequence[LabeledText], folds: IntArray) -> CrossFitted[Matrix]:
    """Return `Gate.intent_weights`. `folds` holds the fold of each of `texts`."""
    titles = [(text.title, "") for text in texts]
    inputs = _stack_features([*((text.title, text.body) for text in texts), *titles])
    labels = np.tile([text.is_defect for text in texts], 2)
    row_weights = np.repeat([1, _TITLE_WEIGHT], len(texts))

    def fit(rows: list[int]) -> Matrix:
        weights = _SCALE * fit_logistic(inputs[rows], labels[rows], _PENALTY, 0, row_weights[rows])
        weights[-1] += _OFFSET
        return weights.astype(np.float32)

    return cross_fit(fit, np.tile(folds, 2))


def adapt_intent(gate: Gate, examples: Sequence[Example]) -> Gate:
    """Adapt the intent model, with issues that were closed with no change as negatives.

    That lowers every confidence, so the threshold is lowered in proportion. Closed issues thus
    change which reports are answered, but cannot suppress all answers.
    """
    # A rejected answer does not show whether the issue is a defect.
    labeled = [e for e in examples if e.issue.kind == "closed" or e.gold_count or e.issue.approved]
    if not (labeled := [example for example in labeled if example.issue.kind != "commit"]):
        return gate
    ngrams = _stack_features((e.candidates.title, e.candidates.body) for e in labeled)
    is_defect = np.array([example.issue.kind != "closed" for example in labeled], bool)
    # Requests are implemented too, so a fix does not overrule the model's veto.
    kept = np.flatnonzero(~is_defect | (ngrams @ gate.intent_weights > 0))
    ngrams, is_defect = ngrams[kept], is_defect[kept]
    if min(is_defect.sum(), (~is_defect).sum()) < _MIN_CLASS_SIZE:
        return gate
    margins = ngrams @ gate.intent_weights
    inputs = hstack([ngrams, csr_array(margins[:, None])], "csr")
    weights = compute_gate_weights([labeled[index].issue for index in kept])

    def fit(rows: list[int]) -> Matrix:
        penalty = _ADAPTATION_PENALTY
        delta = fit_logistic(inputs[rows], is_defect[rows], penalty, margins[rows], weights[rows])
        return np.asarray((1 + delta[-1]) * gate.intent_weights + delta[:-1], np.float32)

    folds = np.arange(len(kept)) % _ADAPTATION_FOLD_COUNT
    intents = cross_fit(fit, folds)
    new_margins = np.choose(folds, [ngrams @ intent for intent in intents.without_fold])
    before, after = (np.median(expit(values[is_defect])) for values in (margins, new_margins))
    threshold = round(gate.threshold * min(float(after / before), 1), 2)
    return replace(gate, intent_weights=intents.full, threshold=threshold)


def _stack_features(texts: Iterable[tuple[str, str]]) -> csr_array:
    return vstack([csr_array(compute_intent_features(*text)[None]) for text in texts], "csr")
