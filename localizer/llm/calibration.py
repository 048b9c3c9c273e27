"""Corrects the gate's confidence with the language model's own, and with its agreement."""

import math
from collections.abc import Sequence

from localizer.core.hit_rates import MIN_CONFIDENCE
from localizer.core.results import LlmAssessment

_MIN_PROBABILITY = 0.02  # A model's 0 and 100 are not certainty.


def compute_calibration_inputs(assessment: LlmAssessment) -> list[float]:
    """The first input, the gate's log-odds, is also the offset that the weights correct."""
    gate_margin = _compute_logit(assessment.local_confidence, MIN_CONFIDENCE)
    model_margin = _compute_logit(assessment.confidence, _MIN_PROBABILITY)
    return [gate_margin, model_margin, assessment.agreement, 1]


def compute_confidence(assessment: LlmAssessment, weights: Sequence[float]) -> float:
    """Without `weights`, the model can only veto: the gate's confidence stands."""
    if not assessment.is_defect:
        return MIN_CONFIDENCE
    if not weights:
        return assessment.local_confidence
    inputs = compute_calibration_inputs(assessment)
    margin = inputs[0] + math.sumprod(inputs, weights)
    return max(round((1 + math.tanh(margin / 2)) / 2, 4), MIN_CONFIDENCE)


def _compute_logit(probability: float, minimum: float) -> float:
    probability = min(max(probability, minimum), 1 - minimum)
    return math.log(probability / (1 - probability))
