"""Labels a past issue's candidates with its fix or feedback, and serializes the example."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from localizer.core.arrays import BoolArray, FloatArray, IntArray, argsort_descending
from localizer.core.hit_rates import is_hit
from localizer.core.issues import PastIssue
from localizer.index.definitions import Definition
from localizer.index.snapshot import Snapshot
from localizer.pipeline.commit_choice import LocateRequest
from localizer.pipeline.pipeline import Pipeline
from localizer.pipeline.retrieval import Retrieval
from localizer.ranking.candidates import Candidates, Columns, FunctionCandidates
from localizer.ranking.gate import SHOWN_FILE_COUNT
from localizer.ranking.model import ScoredCandidates
from localizer.replay import gold
from localizer.replay.baselines import METHOD_BASELINE, score_file_baselines, score_method_baseline
from localizer.replay.runner import ReplayOptions

NOT_CHANGED = -1
# Many issues that appear closed with no change were fixed by a commit that nobody linked.
_MAX_CLOSED_WEIGHT = 0.5
_MAX_CLOSED_RATIO = 1 / 3
_ARRAY_FIELDS = ("co_change_counts", "uses")
_JSON_FIELDS = ("paths", "max_scores", "title", "body", "statistics")


@dataclass(frozen=True)
class MethodLabels:
    changed: IntArray  # Each function's index among the gold functions, or NOT_CHANGED.
    count: int  # The number of gold functions, including those outside the candidates.


@dataclass(frozen=True)
class Example:
    """Ranks start at 1. A gold item that is not indexed has an infinite rank."""

    issue: PastIssue
    candidates: Candidates
    functions: FunctionCandidates  # Of every candidate, since a model may rank any of them first.
    is_gold: BoolArray
    other_ranks: FloatArray  # Of the gold files outside the candidates.
    baseline_ranks: dict[str, FloatArray]
    methods: MethodLabels | None

    @property
    def gold_count(self) -> int:
        return int(self.is_gold.sum()) + len(self.other_ranks)

    @property
    def has_embeddings(self) -> bool:
        return self.candidates.statistics["embedded_functions"] > 0

    def compute_file_ranks(self, order: IntArray) -> FloatArray:
        return np.concatenate([np.flatnonzero(self.is_gold[order]) + 1.0, self.other_ranks])

    def label_functions(self, files: IntArray) -> IntArray:
        """Return `MethodLabels.changed` for the rows of `functions.select_files(files)`."""
        rows = self.functions.find_rows(files)
        return self.methods.changed[rows] if self.methods else np.full(len(rows), NOT_CHANGED)

    def label_rows(self, scored: ScoredCandidates) -> BoolArray:
        """Mark the gold files and functions among the rows of `scored.observation`."""
        changed = self.label_functions(scored.functions.shortlisted.function_files)
        changed = changed[scored.functions.order[scored.function_ranks]]
        return np.concatenate([self.is_gold[scored.shortlist], changed != NOT_CHANGED])


def serialize_example(example: Example) -> bytes:
    candidates, functions, methods = example.candidates, example.functions, example.methods
    arrays = {name: getattr(candidates, name) for name in _ARRAY_FIELDS}
    arrays |= {"signals": np.stack([*candidates.signals.values()]), "is_gold": example.is_gold}
    arrays["functions"] = np.stack([*functions.signals.values()])
    arrays["function_files"] = functions.file_indices
    metadata = {name: getattr(candidates, name) for name in _JSON_FIELDS} | {
        "signals": list(candidates.signals),
        "functions": list(functions.signals),
        "other_ranks": example.other_ranks.tolist(),
        "baseline_ranks": {name: ranks.tolist() for name, ranks in example.baseline_ranks.items()},
    }
    if methods:
        arrays["changed"], metadata["changed_count"] = methods.changed, methods.count
    arrays["metadata"] = np.frombuffer(json.dumps(metadata).encode(), np.uint8)
    return zlib.compress(save(arrays), 1)


def deserialize_example(issue: PastIssue, content: bytes) -> Example:
    arrays = load(zlib.decompress(content))
    metadata = json.loads(arrays["metadata"].tobytes())

    def read_columns(key: str) -> Columns:
        return dict(zip(metadata[key], arrays[key], strict=True))

    fields: dict[str, Any] = {name: arrays[name] for name in _ARRAY_FIELDS}
    fields |= {name: metadata[name] for name in _JSON_FIELDS}
    methods = None
    if "changed" in arrays:
        methods = MethodLabels(arrays["changed"], metadata["changed_count"])
    return Example(
        issue,
        Candidates(signals=read_columns("signals"), **fields),
        FunctionCandidates(arrays["function_files"], read_columns("functions")),
        arrays["is_gold"],
        np.array(metadata["other_ranks"], float),
        {name: np.array(ranks, float) for name, ranks in metadata["baseline_ranks"].items()},
        methods,
    )


def build_example(
    issue: PastIssue, request: LocateRequest, pipeline: Pipeline, options: ReplayOptions
) -> Example:
    retrieval, indexer = pipeline.retrieve(request, options.extra_signals), pipeline.indexer
    context, pool, text = retrieval.context, retrieval.pool, f"{issue.title}\n{issue.body}"
    base_tree = indexer.objects.read_tree(issue.base_commit or request.head)
    gold_paths = gold.select_gold_files(issue, base_tree)
    mapped_paths = gold.map_fix_paths(issue, gold_paths, context.snapshot.commit, indexer)
    indices = [context.snapshot.index_by_path.get(mapped_paths[path]) for path in gold_paths]
    targets = [[] if index is None else [index] for index in indices]
    ranks = _compute_ranks(np.concatenate([pool, retrieval.rank_remaining_files(None)]), targets)
    baseline_ranks = {
        name: _compute_ranks(argsort_descending(scores), targets)
        for name, scores in score_file_baselines(context, text).items()
    }
    methods = None
    if options.with_methods and (keys := gold.find_gold_functions(issue, gold_paths, indexer)):
        changed = gold.match_functions(
            keys, lambda path: _list_functions(context.snapshot, mapped_paths.get(path, path))
        )
        methods = _label_methods(retrieval, changed)
        order = argsort_descending(score_method_baseline(context, text))
        baseline_ranks[METHOD_BASELINE] = _compute_ranks(order, changed)
    is_gold = np.isin(pool, [index for index in indices if index is not None])
    other_ranks = ranks[ranks > len(pool)]
    inputs = retrieval.candidates, retrieval.build_function_features(np.arange(len(pool)))
    return Example(issue, *inputs, is_gold, other_ranks, baseline_ranks, methods)


def _list_functions(snapshot: Snapshot, path: str) -> list[tuple[Definition, int]]:
    file = snapshot.index_by_path.get(path)
    indices = [] if file is None else snapshot.get_function_indices(file).tolist()
    return [(snapshot.get_definition(index), index) for index in indices]


def _label_methods(retrieval: Retrieval, changed: Sequence[Sequence[int]]) -> MethodLabels:
    indices = retrieval.score_methods(retrieval.pool).items
    labels = np.full(len(indices), NOT_CHANGED)
    for label, definitions in enumerate(changed):
        labels[np.isin(indices, definitions)] = label
    return MethodLabels(labels, len(changed))


def _compute_ranks(order: IntArray, targets: Sequence[Sequence[int]]) -> FloatArray:
    """Return each target's best rank in `order`, a permutation of all items."""
    ranks = order.argsort() + 1
    return np.array([min(ranks[list(items)], default=np.inf) for items in targets], float)


def has_label(example: Example) -> bool:
    """Return whether some answer to `example` is known to be correct or incorrect."""
    is_closed = example.issue.kind == "closed"
    return is_closed or example.gold_count > 0 or bool(_get_judged_mask(example).any())


def label_answer(example: Example, order: IntArray, shown: IntArray) -> tuple[IntArray, bool]:
    """Return the files that the label applies to, and whether they are a hit.

    Feedback on a whole list applies to that list, sorted as in `order`, instead of to `shown`.
    """
    if (is_judged := _get_judged_mask(example)).any():
        return order[is_judged[order]], bool(example.issue.approved)
    return shown, is_hit(shown, np.flatnonzero(example.is_gold))


def compute_gate_weights(issues: Sequence[PastIssue]) -> FloatArray:
    """Return sample weights. Issues of kind `closed` get at most 0.5 each and 25% of the total."""
    is_closed = np.array([issue.kind == "closed" for issue in issues], bool)
    limit = _MAX_CLOSED_RATIO * max((~is_closed).sum(), 1) / max(is_closed.sum(), 1)
    weights: FloatArray = np.where(is_closed, min(_MAX_CLOSED_WEIGHT, limit), 1.0)
    return weights


def _get_judged_mask(example: Example) -> BoolArray:
    """Mark the candidates in a complete approved list, or in a rejected list of answer size."""
    issue, paths = example.issue, example.candidates.paths
    listed = set(() if example.gold_count else issue.approved or issue.rejected)
    is_listed = np.array([path in listed for path in paths], bool)
    answer_size = min(issue.shown_count or SHOWN_FILE_COUNT, SHOWN_FILE_COUNT, len(paths))
    required_count = len(listed) if issue.approved else answer_size
    return is_listed if is_listed.sum() >= required_count else np.zeros_like(is_listed)
