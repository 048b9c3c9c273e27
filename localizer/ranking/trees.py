"""XGBoost models over named feature columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from xgboost import Booster

from localizer.core.arrays import FloatArray
from localizer.ranking.candidates import Matrix

type Features = Mapping[str, Matrix]
BASE_MARGIN = "start"  # The column that the boosters' scores are added to.


@dataclass(frozen=True)
class TreeEnsemble:
    """The shipped booster, and a booster or linear weights that adapt it. Scores are summed."""

    boosters: tuple[Booster, ...] = ()
    linear_weights: Mapping[str, float] = field(default_factory=dict)  # By column name.

    def __post_init__(self) -> None:
        for booster in self.boosters:
            booster.set_param({"nthread": 1})  # Starting threads is slower than one prediction.

    def predict_stages(self, features: Features) -> list[FloatArray]:
        """Return the base margin, then the sum after each booster and after the linear weights."""
        scores = [features[BASE_MARGIN].astype(np.float64)]
        for booster in self.boosters:
            rows = stack_columns(features, booster.feature_names or ())
            scores.append(scores[-1] + booster.inplace_predict(rows, predict_type="margin"))
        if self.linear_weights:
            rows = stack_columns(features, list(self.linear_weights))
            scores.append(scores[-1] + np.einsum("ij,j", rows, list(self.linear_weights.values())))
        return scores

    def predict(self, features: Features) -> FloatArray:
        return self.predict_stages(features)[-1]


def stack_columns(features: Mapping[str, ArrayLike], names: Sequence[str]) -> Matrix:
    return np.stack([features[name] for name in names], axis=1, dtype=np.float32)


def broadcast_columns(columns: Mapping[str, ArrayLike], row_count: int) -> Features:
    """Convert `columns` to float32, and repeat each scalar `row_count` times."""
    table = np.empty((len(columns), row_count), np.float32)
    for column, values in zip(table, columns.values(), strict=True):
        column[:] = values
    return dict(zip(columns, table, strict=True))
