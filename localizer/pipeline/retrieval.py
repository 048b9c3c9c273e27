"""Scores every file with the signals, and builds about 200 candidates for the learned stages."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from localizer.core.arrays import BoolArray, FloatArray, IntArray, argsort_descending
from localizer.index.dense import DenseIndex
from localizer.ranking.candidates import Candidates, Columns, FunctionCandidates
from localizer.ranking.weighted_sum import WeightedSum
from localizer.signals import registry
from localizer.signals.context import QueryContext
from localizer.signals.methods import compute_method_properties
from localizer.signals.registry import CANDIDATE_COUNTS, FILE_WEIGHTS, METHOD_WEIGHTS, ROLE_NAMES
from localizer.signals.scores import SignalScores
from localizer.signals.semantic import SearchScope, SemanticSearch

_ON_DEMAND_FILES = 30
_TOP_BY_SUM, _TOP_WITHOUT_ROLE = 130, 50
_MAX_TEXT_LENGTH = 6000


class Retrieval:
    """`pool` holds the file index of each of `candidates`. Only files in `mask` can enter it."""

    def __init__(
        self,
        context: QueryContext,
        dense: DenseIndex,
        extra_signals: Collection[str],
        mask: BoolArray | None,
        scope: SearchScope,
    ) -> None:
        self.context = context
        files = np.arange(context.file_count)
        self._included_files = files if mask is None else files[mask]
        method_mask = None if mask is None else mask[context.snapshot.file_indices]
        self._search = SemanticSearch(context, dense, scope)
        file_signals = _apply_mask(mask, registry.score_files(context, extra_signals))
        self._method_signals = _apply_mask(method_mask, registry.score_methods(context))
        raw = registry.compute_measures(context)

        # The cheap signals rank the functions, of which only the first few are embedded on demand.
        self.files = WeightedSum(files, file_signals, FILE_WEIGHTS)
        methods = self.score_methods(self._select_top_files(self.files.scores, _ON_DEMAND_FILES))
        functions = methods.items[argsort_descending(methods.scores)]
        functions = functions[context.snapshot.is_embeddable[functions]]
        self._semantic = self._search.score_functions(functions)
        for name, signal in _apply_mask(mask, {"semantic": self._semantic.by_file}).items():
            self.files.add_signal(name, signal)
        self._method_signals |= _apply_mask(method_mask, {"semantic": self._semantic.by_method})

        raw |= {name: signal.scores for name, signal in self.files.signals.items()}
        raw |= registry.compute_derived(context, raw, self.files.scores)
        if mask is not None:
            raw = {name: scores * mask for name, scores in raw.items()}
        max_scores = {name: float(scores.max()) for name, scores in raw.items()}
        scaled = {name: raw[name] / (max_scores[name] or 1) for name in raw} | self.files.scaled
        self.pool = self._select_pool(scaled)
        self.candidates = self._build_candidates(scaled, max_scores)

    def score_methods(self, ranked_files: IntArray) -> WeightedSum:
        """Sum the signals of the functions in `ranked_files`, which are sorted best first."""
        snapshot, order = self.context.snapshot, ranked_files.tolist()
        files = snapshot.file_indices
        file_signal = SignalScores(self.files.scores[files], lambda _: None)
        functions = np.concatenate([snapshot.get_function_indices(file) for file in order])
        return WeightedSum(functions, {**self._method_signals, "file": file_signal}, METHOD_WEIGHTS)

    def build_function_features(self, pool_indices: IntArray) -> FunctionCandidates:
        """Return the functions of these candidates, in the order of `score_methods(...).items`."""
        snapshot, files = self.context.snapshot, self.pool[pool_indices]
        definitions = snapshot.get_definition_indices(files)
        scores = {
            name: signal.scores / (max(signal.full_score, signal.scores.max(initial=0)) or 1)
            for name, signal in self._method_signals.items()
        }
        signals = {name: values[definitions] for name, values in scores.items()}
        signals["is_embedded"] = np.isin(definitions, self._semantic.functions).astype(float)
        signals |= compute_method_properties(self.context, files, scores)
        rows = np.flatnonzero(snapshot.is_function[definitions])
        file_indices = self._get_pool_indices(snapshot.file_indices[definitions[rows]])
        return FunctionCandidates(file_indices, _select_rows(signals, rows))

    def rank_remaining_files(self, count: int | None) -> IntArray:
        """Return the best `count` files outside `pool`, or all of them for None."""
        files = self._select_top_files(self.files.scores, count and count + len(self.pool))
        return files[~np.isin(files, self.pool)][:count]

    def _select_top_files(self, scores: FloatArray, count: int | None) -> IntArray:
        return self._included_files[argsort_descending(scores[self._included_files], count)]

    def _select_pool(self, scaled: Mapping[str, FloatArray]) -> IntArray:
        """Each signal adds its top files, so that a model can learn to rely on any signal."""
        total = self.files.scores
        role_scores = sum(FILE_WEIGHTS[role] * scaled[role] for role in ROLE_NAMES)
        without_role = total - role_scores / sum(FILE_WEIGHTS.values())
        selections = [
            self._select_top_files(total, _TOP_BY_SUM),
            self._select_top_files(without_role, _TOP_WITHOUT_ROLE),
        ]
        for name, scores in scaled.items():
            if count := CANDIDATE_COUNTS[name]:
                files = np.flatnonzero(scores > 0)
                order = argsort_descending(scores[files] + total[files] / 1e3, count)
                selections.append(files[order])
        pool = np.unique(np.concatenate(selections))
        return pool[argsort_descending(total[pool])]

    def _build_candidates(
        self, scaled: Mapping[str, FloatArray], max_scores: dict[str, float]
    ) -> Candidates:
        context = self.context
        report, commits = context.report, context.history.commits
        changes = commits.by_file[self.pool]
        return Candidates(
            paths=[context.snapshot.paths[file] for file in self.pool],
            signals=_select_rows(scaled, self.pool),
            max_scores=max_scores,
            co_change_counts=(changes @ changes.T).toarray().clip(max=255).astype(np.uint8),
            uses=self._count_name_uses().toarray().clip(max=255).astype(np.uint8),
            title=report.title[:_MAX_TEXT_LENGTH],
            body=report.body[:_MAX_TEXT_LENGTH],
            statistics={
                "report_length": len(report.text),
                "title_terms": len(context.queries.title.terms),
                "terms": len(context.queries.full_text.terms),
                "frames": len(report.frames),
                "own_frames": len(context.frame_hits),
                "symbols": len(report.symbols),
                "own_symbols": len({hit.name for hit in context.symbol_hits}),
                "files": context.file_count,
                "source_files": float(scaled["is_source"].sum()),
                "commits": len(commits.commits),
                "says_nothing": report.is_uninformative,
                "embedded_functions": len(self._semantic.functions),
                "is_fully_embedded": self._search.fully_embedded,
            },
        )

    def _count_name_uses(self) -> csr_array:
        """Count the names that the row's candidate uses and only the column's defines."""
        terms, files = self.context.snapshot.unique_names
        definers = self._get_pool_indices(files)
        terms, definers = terms[definers >= 0], definers[definers >= 0]
        names, users = self.context.snapshot.build_file_uses(self.pool).find_entries(terms)
        shape = (len(self.pool),) * 2
        return csr_array((users != definers[names], (users, definers[names])), shape, np.int64)

    def _get_pool_indices(self, files: IntArray) -> IntArray:
        """Return each file's index in `pool`, or -1."""
        indices: IntArray = np.full(self.context.file_count, -1)
        indices[self.pool] = np.arange(len(self.pool))
        return indices[files]


def _apply_mask(
    mask: BoolArray | None, signals: dict[str, SignalScores]
) -> dict[str, SignalScores]:
    """Zero the ignored items' scores, so that none is the maximum that scales the others."""
    if mask is None:
        return signals
    return {name: replace(signal, scores=signal.scores * mask) for name, signal in signals.items()}


def _select_rows(scores: Mapping[str, FloatArray], rows: IntArray) -> Columns:
    """Convert to float16, as in the example cache, so that a model sees the same values."""
    return {name: values[rows].astype(np.float16) for name, values in scores.items()}
