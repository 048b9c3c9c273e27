"""The evidence that links a commit to a report: the code that it edited, and its words."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from localizer.core.arrays import FloatArray
from localizer.core.results import Localization
from localizer.core.text import format_code_span
from localizer.git.objects import ObjectStore
from localizer.index.languages import MAX_SOURCE_BYTES
from localizer.index.postings import Query
from localizer.pipeline.edits import Edit, EditLocator
from localizer.signals.context import QueryContext

MAX_FILES, MAX_METHODS = 6, 100
_MIN_SCORE_RATIO = 0.1  # To the best edited function, for a second one to be named.
_MIN_SUSPICION = 0.005  # Bounds the logarithm for a commit that edited no suggested code.


class CommitEvidence:
    """`ranking` needs `MAX_FILES` files and `MAX_METHODS` methods, however many are shown."""

    def __init__(self, context: QueryContext, ranking: Localization, objects: ObjectStore) -> None:
        self.context, self.objects = context, objects
        self.file_scores = {file.path: file.score for file in ranking.files[:MAX_FILES]}
        self._methods = [m for m in ranking.methods[:MAX_METHODS] if m.path in self.file_scores]

    @cached_property
    def texts(self) -> dict[str, str]:
        return self.objects.read_texts(
            self.context.snapshot.commit, self.file_scores, MAX_SOURCE_BYTES
        )

    @cached_property
    def locator(self) -> EditLocator:
        return EditLocator(self.texts, self._methods)

    @cached_property
    def term_weights(self) -> dict[int, float]:
        return self.compute_term_weights(self.context.queries.full_text)

    def compute_term_weights(self, query: Query) -> dict[int, float]:
        """Weight each term by its IDF in the commit's files. An absent term is the rarest."""
        frequencies = self.context.snapshot.content.count_rows(query.terms)
        idf = np.log((self.context.file_count + 1) / (frequencies + 0.5))
        return dict(zip(query.terms.tolist(), (query.weights * idf).tolist(), strict=True))

    def describe_edit(self, edit: Edit | None, path: str | None) -> list[str]:
        """Name the most suspicious function of `edit`, else the file `path`."""
        if edit and edit.methods:
            best, *others = sorted(edit.methods, key=lambda method: -method.score)
            names = [m.name for m in (best, *others) if m.score >= _MIN_SCORE_RATIO * best.score]
            return [f"changed {', '.join(map(format_code_span, names[:2]))}"]
        return [f"changed {format_code_span(path)}"] if path else []


def compute_log_suspicion(score: float) -> float:
    return float(np.log(score + _MIN_SUSPICION))


def compute_coverage(term_weights: Mapping[int, float], terms: Collection[int]) -> float:
    """Return the fraction of the total of `term_weights` that `terms` have."""
    covered = sum(weight for term, weight in term_weights.items() if term in terms)
    return covered / (sum(term_weights.values()) or 1)


def stack_features(rows: Sequence[Mapping[str, float]], names: Collection[str]) -> FloatArray:
    return np.array([[row[name] for name in names] for row in rows], float).reshape(-1, len(names))
