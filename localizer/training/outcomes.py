"""Ranks a cached example with a model, and records the gold ranks after each stage."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from localizer.core.arrays import BoolArray, FloatArray, IntArray, argsort_descending
from localizer.core.issues import PastIssue
from localizer.ranking.candidates import Matrix
from localizer.ranking.model import Model
from localizer.ranking.policy import use_single_thread
from localizer.replay.baselines import METHOD_BASELINE
from localizer.training.examples import NOT_CHANGED, Example, label_answer

RETRIEVAL, SHORTLIST, FILE_RANKER = "Weighted sum", "Shortlist", "File ranker"
METHOD_RANKER, RERANKER = "Method ranker", "Reranker"


class RowOutcome(NamedTuple):
    """The rows that the reranker observed, and those that it selected."""

    log_probabilities: Matrix
    parents: IntArray
    is_gold: BoolArray
    selected: IntArray


@dataclass(frozen=True)
class Outcome:
    """`files` and `methods` map a stage or baseline to its gold ranks. A missing key is a miss."""

    issue: PastIssue
    files: dict[str, FloatArray]
    methods: dict[str, FloatArray]  # Empty if the fix's methods are unknown.
    confidence: float
    answered: bool
    is_hit: bool
    is_defect: bool = True
    rows: RowOutcome | None = None

    @classmethod
    def create_miss(cls, issue: PastIssue, *, with_methods: bool) -> Outcome:
        """A failed replay also misses the methods, if the row has a source for them."""
        has_methods = with_methods and (issue.functions or issue.lines or issue.fix_commit)
        systems = (METHOD_BASELINE, RETRIEVAL, METHOD_RANKER) if has_methods else ()
        return cls(issue, {}, dict.fromkeys(systems, np.array([np.inf])), 0, False, False)


@use_single_thread()
def compute_outcome(example: Example, model: Model, shortlist_size: int) -> Outcome:
    ranking = model.rank(example.candidates, example.functions.select_files, shortlist_size)
    scored, shortlisted = ranking.scored, ranking.shortlisted
    orders = {
        RETRIEVAL: np.arange(len(example.is_gold)),
        SHORTLIST: argsort_descending(shortlisted.stage_scores[-1]),
        FILE_RANKER: scored.order,
        RERANKER: ranking.files,
    }
    files = example.baseline_ranks | {
        name: example.compute_file_ranks(orders[name]) for name in orders
    }
    methods = {}
    if labels := example.methods:
        changed = example.label_functions(shortlisted.function_files)
        methods[METHOD_BASELINE] = files.pop(METHOD_BASELINE)
        by_sum = np.concatenate([shortlisted.scored_functions, shortlisted.other_functions])
        methods[RETRIEVAL] = _compute_method_ranks(changed[by_sum], labels.count)
        methods[METHOD_RANKER] = _compute_method_ranks(changed[ranking.functions], labels.count)
    shown, is_hit = label_answer(example, ranking.files, ranking.shown_files)
    confidence, is_defect = model.apply_gate(ranking, shown)
    observed = scored.observation.log_probabilities, scored.observation.parents
    rows = RowOutcome(*observed, example.label_rows(scored), ranking.selected_rows)
    answered = model.gate.should_answer(confidence)
    return Outcome(example.issue, files, methods, confidence, answered, is_hit, is_defect, rows)


def _compute_method_ranks(changed: IntArray, gold_count: int) -> FloatArray:
    indices, ranks = np.flatnonzero(changed != NOT_CHANGED), np.full(gold_count, np.inf)
    np.minimum.at(ranks, changed[indices], indices + 1)
    return ranks
