"""The result of `learn`. Importing it does not import numpy or torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field

lazy from localizer.ranking.bundle import Bundle

# `dataclass` evaluates annotations, which would trigger the import. An alias stays unevaluated.
type LazyBundle = Bundle


@dataclass(frozen=True)
class Lesson:
    """`bundle` holds the model now in use and the stored fixes.

    `scores` maps a metric to the current and the new model's values on the held-out fixes.
    """

    promoted: bool
    reason: str
    trained_on: int
    tested_on: int
    bundle: LazyBundle = field(repr=False)
    scores: Mapping[str, tuple[float, float]] = field(default_factory=dict)
