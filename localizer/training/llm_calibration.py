"""Fits the weights of `llm.calibration` to scored answers."""

from collections.abc import Sequence

import numpy as np

from localizer.core.results import LlmAssessment
from localizer.llm.calibration import compute_calibration_inputs
from localizer.training.fitting import cross_fit, fit_logistic

MIN_ANSWER_COUNT = 50
_FOLD_COUNT, _L2_PENALTY = 5, 2.0


def fit_llm_calibration(outcomes: Sequence[tuple[LlmAssessment, bool]]) -> list[float]:
    """Return weights for pairs of (assessment, is a hit), in order of time.

    The list is empty if there are too few pairs, or if the weights do not lower the held-out log
    loss of the gate's confidence by a standard error. A veto stands, so those pairs are excluded.
    """
    outcomes = [(assessment, is_hit) for assessment, is_hit in outcomes if assessment.is_defect]
    if len(outcomes) < MIN_ANSWER_COUNT:
        return []
    inputs = np.array([compute_calibration_inputs(assessment) for assessment, _ in outcomes])
    hits, offsets = np.array([is_hit for _, is_hit in outcomes]), inputs[:, 0]
    folds = np.arange(len(hits)) * _FOLD_COUNT // len(hits)
    weights = cross_fit(lambda i: fit_logistic(inputs[i], hits[i], _L2_PENALTY, offsets[i]), folds)
    margins = np.stack([offsets, offsets + (inputs * np.array(weights.without_fold)[folds]).sum(1)])
    gains = -np.diff(np.logaddexp(0, margins) - hits * margins, axis=0)
    return weights.full.tolist() if gains.mean() > gains.std() / len(hits) ** 0.5 else []
