"""Applies the learned stages in order: shortlist, method ranker, file ranker, reranker and gate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from localizer.core.arrays import FloatArray, IntArray, argsort_descending
from localizer.core.settings import DEFAULT_SHORTLIST_SIZE
from localizer.ranking.candidates import Candidates, FunctionCandidates
from localizer.ranking.features import (
    compute_file_features,
    compute_method_features,
    compute_rescoring_features,
    stack_row_features,
)
from localizer.ranking.gate import SHOWN_FILE_COUNT, Gate, GateResult, compute_gate_features
from localizer.ranking.policy import NO_PARENT, Observation, Policy, compute_relations
from localizer.ranking.trees import BASE_MARGIN, Features, TreeEnsemble

_FUNCTION_FILE_COUNT, _NEAREST_FILE_COUNT = 20, 10
_MAX_FUNCTIONS_SCORED, _MAX_POLICY_FUNCTIONS = 150, 12

# Returns the functions of the candidates at these indices, file by file.
type FunctionSource = Callable[[IntArray], FunctionCandidates]


@dataclass(frozen=True)
class ShortlistedFiles:
    """Candidates with the shortlist's scores, and the functions that the method ranker reads."""

    candidates: Candidates
    features: Features
    stage_scores: list[FloatArray]
    function_files: IntArray  # The best files, and those of the nearest functions.
    functions: FunctionCandidates
    scored_functions: IntArray  # The rows that the method ranker scores, by descending sum.
    other_functions: IntArray
    function_features: Features  # Of `scored_functions`.

    @classmethod
    def from_scores(
        cls,
        candidates: Candidates,
        features: Features,
        stage_scores: list[FloatArray],
        get_functions: FunctionSource,
    ) -> ShortlistedFiles:
        order, semantic = argsort_descending(stage_scores[-1]), candidates.signals["semantic"]
        nearest = argsort_descending(semantic.astype(np.float64), _NEAREST_FILE_COUNT)
        selected = [
            *order[:_FUNCTION_FILE_COUNT].tolist(),
            *nearest[semantic[nearest] > 0].tolist(),
        ]
        functions = get_functions(files := np.array(list(dict.fromkeys(selected))))
        if not len(rows := functions.file_indices):
            return cls(candidates, features, stage_scores, files, functions, rows, rows, {})
        columns = compute_method_features(functions, candidates, order, stage_scores[-1])
        rows = argsort_descending(columns[BASE_MARGIN].astype(np.float64))
        # An embedded function is a candidate in its own right, however low its file ranks.
        is_scored = (np.arange(len(rows)) < _MAX_FUNCTIONS_SCORED) | (columns["semantic"][rows] > 0)
        scored, others = rows[is_scored], rows[~is_scored]
        columns = {name: values[scored] for name, values in columns.items()}
        return cls(candidates, features, stage_scores, files, functions, scored, others, columns)

    def score_functions(self, methods: TreeEnsemble) -> ScoredFunctions:
        scores = methods.predict(self.function_features) if self.function_features else np.zeros(0)
        rows = argsort_descending(scores)
        order = np.concatenate([self.scored_functions[rows], self.other_functions])
        log_probabilities = log_softmax(scores[rows]) if len(rows) else scores
        files = self.functions.file_indices[order[: len(rows)]]
        features = compute_rescoring_features(
            self.features, self.stage_scores[-1], files, log_probabilities
        )
        return ScoredFunctions(self, order, rows, files, log_probabilities, features)


class ScoredFunctions(NamedTuple):
    """After `order`, each array describes its first functions, which the method ranker scored."""

    shortlisted: ShortlistedFiles
    order: IntArray  # A permutation of `shortlisted.functions`.
    feature_rows: IntArray  # In `shortlisted.function_features`.
    files: IntArray
    log_probabilities: FloatArray
    rescoring_features: Features  # For every candidate file.

    @property
    def file_features(self) -> Features:
        return {**self.shortlisted.features, **self.rescoring_features}


@dataclass(frozen=True)
class ScoredCandidates:
    """Files and functions with their final scores, as the reranker observes them."""

    functions: ScoredFunctions
    scores: FloatArray
    shortlist_size: int

    @cached_property
    def order(self) -> IntArray:
        return argsort_descending(self.scores)

    @cached_property
    def shortlist(self) -> IntArray:
        return self.order[: self.shortlist_size]

    @cached_property
    def function_ranks(self) -> IntArray:
        """The indices in `functions.order` of those that the reranker can select."""
        return np.flatnonzero(np.isin(self.functions.files, self.shortlist))[:_MAX_POLICY_FUNCTIONS]

    @cached_property
    def observation(self) -> Observation:
        functions, ranks, shortlist = self.functions, self.function_ranks, self.shortlist
        shortlisted, log_probabilities = functions.shortlisted, log_softmax(self.scores)
        files = np.concatenate([shortlist, functions.files[ranks]])
        parents = self.order.argsort()[files]
        parents[: len(shortlist)] = NO_PARENT
        scores = np.r_[log_probabilities[shortlist], functions.log_probabilities[ranks]]
        signals = stack_row_features(
            functions.file_features,
            log_probabilities,
            files,
            shortlisted.function_features,
            functions.feature_rows[ranks],
            scores,
        )
        relations = compute_relations(shortlisted.candidates, files)
        return Observation(scores.astype(np.float32), signals, parents, relations)

    def build_ranking(self, selected_rows: IntArray) -> Ranking:
        """Move `selected_rows` of `observation` to the front of the files and of the functions."""
        is_file, ranks = selected_rows < len(self.shortlist), self.function_ranks
        files = _move_to_front(self.order, selected_rows[is_file])
        function_ranks = ranks[selected_rows[~is_file] - len(self.shortlist)]
        functions = _move_to_front(self.functions.order, function_ranks)
        return Ranking(
            self, selected_rows, files, int(is_file.sum()), functions, len(function_ranks)
        )

    def build_gate_features(self, shown: IntArray, stage: int) -> Features:
        """Describe the answer `shown`, as if the shortlist had only its scores up to `stage`."""
        shortlisted, functions = self.functions.shortlisted, self.functions
        scores = self.scores + shortlisted.stage_scores[stage] - shortlisted.stage_scores[-1]
        return compute_gate_features(shortlisted.candidates, functions.file_features, scores, shown)


class Ranking(NamedTuple):
    """The reranker selected the first `file_count` files and `function_count` functions."""

    scored: ScoredCandidates
    selected_rows: IntArray  # Of `scored.observation`.
    files: IntArray  # A permutation of the candidates.
    file_count: int
    functions: IntArray  # A permutation of `shortlisted.functions`.
    function_count: int

    @property
    def shortlisted(self) -> ShortlistedFiles:
        return self.scored.functions.shortlisted

    @property
    def shown_files(self) -> IntArray:
        """The files of a comment with the default limit."""
        return self.files[: min(self.file_count, SHOWN_FILE_COUNT)]


@dataclass(frozen=True)
class Model:
    shortlist: TreeEnsemble
    methods: TreeEnsemble
    files: TreeEnsemble
    policy: Policy
    gate: Gate
    encoder: str  # `Encoder.identity`
    extra_signals: tuple[str, ...]
    trained_on: frozenset[str]  # The `fix_key` of each training issue.

    def with_threshold(self, threshold: float | None) -> Model:
        if threshold is None:
            return self
        return replace(self, gate=replace(self.gate, threshold=threshold))

    def rank(
        self,
        candidates: Candidates,
        get_functions: FunctionSource,
        shortlist_size: int = DEFAULT_SHORTLIST_SIZE,
    ) -> Ranking:
        features = compute_file_features(candidates)
        stage_scores = self.shortlist.predict_stages(features)
        shortlisted = ShortlistedFiles.from_scores(
            candidates, features, stage_scores, get_functions
        )
        functions = shortlisted.score_functions(self.methods)
        scores = self.files.predict(functions.rescoring_features)
        scored = ScoredCandidates(functions, scores, shortlist_size)
        [selected_rows] = self.policy.select_rows([scored.observation])
        return scored.build_ranking(selected_rows)

    def apply_gate(self, ranking: Ranking, shown: IntArray) -> GateResult:
        """The gate runs last, because its confidence applies to the files that are `shown`."""
        features = ranking.scored.build_gate_features(shown, self.gate.stage)
        return self.gate.apply(ranking.shortlisted.candidates, features)


def _move_to_front(order: IntArray, indices: IntArray) -> IntArray:
    return np.concatenate([order[indices], np.delete(order, indices)])
