"""The semantic signal: the cosine similarity between the report's and functions' embeddings."""

from typing import Literal, NamedTuple

import numpy as np

from localizer.core.arrays import IntArray
from localizer.core.results import SEMANTIC_REASON
from localizer.index.dense import DenseIndex
from localizer.signals.context import QueryContext
from localizer.signals.lexical import aggregate_by_file
from localizer.signals.scores import SignalScores

NEAREST_FUNCTION_COUNT = 100
# Embedding is most of the time of an on-demand query, whereas a stored vector costs nothing.
ON_DEMAND_FUNCTION_COUNT, _STORED_FUNCTION_COUNT = 12, 40

# "complete" adds FAISS's nearest functions, if the commit is fully embedded. Only training uses
# "none", for the stages that do not read embeddings.
type SearchScope = Literal["none", "on-demand", "complete"]


class SemanticScores(NamedTuple):
    functions: IntArray  # The embedded functions.
    by_method: SignalScores
    by_file: SignalScores


class SemanticSearch:
    """Embeds the report. If the index is complete, FAISS searches it in the background."""

    def __init__(self, context: QueryContext, dense: DenseIndex, scope: SearchScope) -> None:
        self._context, self._dense, self._search = context, dense, None
        self.fully_embedded = scope == "complete" and dense.is_complete()
        self._report_vectors = None if scope == "none" else dense.embed_report(context.report)
        if self.fully_embedded and self._report_vectors is not None:
            self._search = dense.start_search(self._report_vectors, NEAREST_FUNCTION_COUNT)

    def score_functions(self, ranked_functions: IntArray) -> SemanticScores:
        """Score the first of `ranked_functions` and the search's results. All others score 0."""
        count = _STORED_FUNCTION_COUNT if self.fully_embedded else ON_DEMAND_FUNCTION_COUNT
        candidates = ranked_functions[:count]
        functions, scores = candidates[:0], np.zeros(self._context.definition_count)
        if self._report_vectors is not None:
            functions = np.union1d(candidates, self._search.result() if self._search else functions)
            vectors = self._dense.get_vectors(functions)
            cosines = vectors.astype(float) @ self._report_vectors[0].astype(float)
            # Cosines lie in a narrow range, so 0 is set at the least similar candidate.
            reference = cosines[functions.searchsorted(candidates)] if len(candidates) else cosines
            scores[functions] = np.maximum(cosines - reference.min(initial=1), 0)
        by_method = SignalScores(scores, lambda _: SEMANTIC_REASON)
        return SemanticScores(functions, by_method, aggregate_by_file(self._context, by_method))
