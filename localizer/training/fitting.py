"""Fits boosters and linear weights on top of a `TreeEnsemble`, and cross-fits a stage."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xgboost
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from localizer.core.arrays import BoolArray, FloatArray, IntArray
from localizer.ranking.trees import Features, TreeEnsemble, stack_columns
from localizer.signals.registry import MONOTONE_NAMES

type BoostingParameters = Mapping[str, Any]  # XGBoost's parameters, and `rounds`.

# One thread, because OpenMP's threads spin and are many times slower if the cores are shared.
_DEFAULTS = {"nthread": 1, "tree_method": "hist", "max_bin": 48, "seed": 0, "base_score": 0.5}
_L2_PENALTY, _MAX_ITERATIONS = 30, 100
_MAX_TREE_ROWS = 100  # Of a group. The gold rows after them are too few to be worth their time.
_STD_SMOOTHING = 0.05  # Limits the scale factor of a nearly constant column.


class QueryGroup(NamedTuple):
    """The rows of one report."""

    features: Features
    is_gold: BoolArray
    weight: float = 1


class _SoftmaxLoss:
    """The mean of two cross-entropies: for any of a group's gold rows, and for each of them.

    The first favors Top-1 and the second MAP. Unlike LambdaMART's, the scores are calibrated.
    """

    def __init__(self, groups: Sequence[QueryGroup]) -> None:
        self._sizes = np.array([len(group.is_gold) for group in groups])
        self.offsets = self._sizes.cumsum() - self._sizes
        self._targets = np.concatenate([group.is_gold / group.is_gold.sum() for group in groups])
        weights = np.array([group.weight for group in groups])
        self._weights = (weights / weights.mean()).repeat(self._sizes)

    def evaluate(self, scores: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        """Return the loss, its gradient, and the diagonal of the softmax's Hessian."""
        logits = scores - self._reduce(np.maximum, scores)
        logits -= np.log(self._reduce(np.add, np.exp(logits)))
        probabilities, targets, weights = np.exp(logits), self._targets, self._weights
        gold = (probabilities + 1e-30) * (targets > 0)
        gold_mass = self._reduce(np.add, gold)
        loss = -(weights * targets * (logits + np.log(gold_mass))).sum() / 2
        gradient = probabilities - (targets + gold / gold_mass) / 2
        return loss, weights * gradient, weights * probabilities * (1 - probabilities)

    def _reduce(self, operation: np.ufunc, values: FloatArray) -> FloatArray:
        return np.asarray(operation.reduceat(values, self.offsets).repeat(self._sizes))


class CrossFitted[Stage](NamedTuple):
    full: Stage  # Fitted on all examples.
    without_fold: list[Stage]  # Their out-of-fold predictions are the next stage's training data.


def cross_fit[Stage](fit: Callable[[list[int]], Stage], folds: IntArray) -> CrossFitted[Stage]:
    """`fit` takes the indices of its training examples."""
    subsets = [np.flatnonzero(folds != fold).tolist() for fold in range(folds.max() + 1)]
    return CrossFitted(fit(list(range(len(folds)))), list(map(fit, subsets)))


def fit_ranker(
    groups: Sequence[QueryGroup],
    base: TreeEnsemble,
    parameters: BoostingParameters,
    excluded: Collection[str] = (),
) -> TreeEnsemble:
    """Add trees that read every column but those in `excluded`."""
    groups = [
        QueryGroup(
            {n: v[:_MAX_TREE_ROWS] for n, v in features.items()}, gold[:_MAX_TREE_ROWS], weight
        )
        for features, gold, weight in groups
    ]
    if not (groups := _filter_informative(groups)):
        return base
    names = [name for name in groups[0].features if name not in excluded]
    signs = {name: 1 for name in names if name in MONOTONE_NAMES}
    loss, settings = _SoftmaxLoss(groups), {"base_score": 0, "monotone_constraints": signs}

    def compute_derivatives(
        scores: FloatArray, _: xgboost.DMatrix
    ) -> tuple[FloatArray, FloatArray]:
        return loss.evaluate(scores.astype(np.float64))[1:]

    return _boost(groups, names, base, {**settings, **parameters}, compute_derivatives)


def fit_classifier(
    groups: Sequence[QueryGroup],
    base: TreeEnsemble,
    parameters: BoostingParameters,
    signs: dict[str, int],
) -> TreeEnsemble:
    """Each group has one row. `signs` maps each input column to its monotone constraint, or 0."""
    settings = {"objective": "binary:logistic", "monotone_constraints": signs, **parameters}
    return _boost(groups, list(signs), base, settings)


def fit_linear_weights(
    groups: Sequence[QueryGroup], base: TreeEnsemble, columns: Collection[str] | None = None
) -> TreeEnsemble:
    """Fit a weight for each of `columns`, by default all.

    With a few hundred fixes, this is more accurate than adding trees, and much faster.
    """
    if not (groups := _filter_informative(groups)):
        return base
    names = [name for name in groups[0].features if columns is None or name in columns]
    loss = _SoftmaxLoss(groups)
    scores = np.concatenate([base.predict(group.features) for group in groups])
    rows = np.empty((len(scores), len(names)), np.float32)
    for group, group_rows in zip(groups, np.split(rows, loss.offsets[1:]), strict=True):
        group_rows[:] = stack_columns(group.features, names)
        group_rows -= group_rows.mean(axis=0)
    std = rows.std(axis=0) + _STD_SMOOTHING
    rows /= std

    def compute_loss(weights: FloatArray) -> tuple[float, FloatArray]:
        # `einsum`, because BLAS starts threads, which spin if the cores are shared.
        value, gradient, _ = loss.evaluate(
            scores + np.einsum("ij,j", rows, weights.astype(np.float32))
        )
        gradient = np.einsum("ij,i", rows, gradient.astype(np.float32))
        return value + _L2_PENALTY / 2 * weights @ weights, gradient + _L2_PENALTY * weights

    bounds = [(0 if name in MONOTONE_NAMES else None, None) for name in names]
    options = {"maxiter": _MAX_ITERATIONS}
    result = minimize(compute_loss, np.zeros(len(names)), jac=True, bounds=bounds, options=options)
    weights = dict(base.linear_weights)
    for name, weight in zip(names, (result.x / std).tolist(), strict=True):
        weights[name] = weights.get(name, 0) + weight
    return replace(base, linear_weights=weights)


def fit_logistic(
    inputs: csr_array | FloatArray,
    labels: BoolArray,
    penalty: float,
    offset: FloatArray | float = 0,
    row_weights: FloatArray | float = 1,
) -> FloatArray:
    """Return the weights of a logistic regression with an L2 `penalty` and a fixed `offset`."""

    def compute_loss(weights: FloatArray) -> tuple[float, FloatArray]:
        margins = inputs @ weights + offset
        loss = (row_weights * (np.logaddexp(0, margins) - labels * margins)).sum()
        gradient = inputs.T @ (row_weights * (expit(margins) - labels))
        return loss + penalty / 2 * weights @ weights, gradient + penalty * weights

    initial = np.zeros(inputs.shape[1])
    weights: FloatArray = minimize(compute_loss, initial, jac=True, method="L-BFGS-B").x
    return weights


def _filter_informative(groups: Sequence[QueryGroup]) -> list[QueryGroup]:
    return [group for group in groups if group.is_gold.any() and not group.is_gold.all()]


def _boost(
    groups: Sequence[QueryGroup],
    names: Sequence[str],
    base: TreeEnsemble,
    settings: dict[str, Any],
    objective: Callable[..., tuple[FloatArray, FloatArray]] | None = None,
) -> TreeEnsemble:
    columns = {n: np.concatenate([g.features[n] for g in groups]) for n in groups[0].features}
    data = xgboost.QuantileDMatrix(
        stack_columns(columns, names),
        np.concatenate([group.is_gold for group in groups]),
        base_margin=base.predict(columns),
        feature_names=names,
        max_bin=_DEFAULTS["max_bin"],
        nthread=1,
    )
    rounds = settings.pop("rounds")
    booster = xgboost.train(_DEFAULTS | settings, data, rounds, obj=objective)
    return replace(base, boosters=(*base.boosters, booster))
