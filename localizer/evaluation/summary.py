"""Aggregates outcomes into result tables."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from localizer.core.arrays import FloatArray, argsort_descending
from localizer.core.hit_rates import HitCounts
from localizer.evaluation.evaluator import CONTROL
from localizer.evaluation.llm_comparison import LlmOutcome, ScoredRanking
from localizer.evaluation.row_comparison import score_selections
from localizer.replay import metrics
from localizer.replay.metrics import Estimate, compute_metric_columns, estimate_mean
from localizer.training.outcomes import (
    METHOD_RANKER,
    RERANKER,
    RETRIEVAL,
    SHORTLIST,
    Outcome,
    RowOutcome,
)

_ANSWER_RATES = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
_COMPARED_METRICS = ("Top-1", "Top-5", "Top-10", "MAP", "MRR", "Recall@30")

ResultRow = dict[str, Estimate | float | int]


class ResultTable(NamedTuple):
    title: str
    rows: dict[str, ResultRow]
    is_difference: bool = False


def summarize_outcomes(
    outcomes: Sequence[Outcome], ablations: Mapping[str, Sequence[FloatArray]], by: str = "repo"
) -> list[ResultTable]:
    """Return the tables that have rows. `by` is the issue field that groups the outcomes."""
    fixes = [outcome for outcome in outcomes if outcome.issue.kind != "question"]
    questions = [outcome for outcome in outcomes if outcome.issue.kind == "question"]
    groups: dict[str, list[Outcome]] = {}
    for outcome in fixes:
        groups.setdefault(getattr(outcome.issue, by) or "unknown", []).append(outcome)
    groups = dict(sorted(groups.items())) if len(groups) > 1 else {}
    with_total = {**groups, "All": fixes} if fixes else {}

    file_systems = max((outcome.files for outcome in fixes), key=len, default={})
    method_systems = max((outcome.methods for outcome in fixes), key=len, default={})
    rankings_by_title = {
        "Files": {system: _get_file_ranks(fixes, system) for system in file_systems},
        f"Files by {by}": {name: _get_file_ranks(groups[name], RERANKER) for name in groups},
        "Methods": {system: _get_method_ranks(fixes, system) for system in method_systems},
        f"Methods by {by}": {
            name: _get_method_ranks(groups[name], METHOD_RANKER) for name in groups
        },
    }
    gains = {
        name: _compare_rankings(_get_file_ranks(group, SHORTLIST), _get_file_ranks(group, RERANKER))
        for name, group in with_total.items()
    }
    model_gains = {
        title: _compare_rankings(rows[RETRIEVAL], rows[system])
        for title, system in (("Files", RERANKER), ("Methods", METHOD_RANKER))
        if (rows := rankings_by_title[title])
    }
    ablated = [name for name in ablations if name != CONTROL]
    losses = {name: _compare_rankings(ablations[CONTROL], ablations[name]) for name in ablated}
    question_row: ResultRow = {"n": len(questions), "Answered": sum(q.answered for q in questions)}
    tables = [
        *(
            ResultTable(title, {name: _summarize_ranks(rows[name]) for name in rows if rows[name]})
            for title, rows in rankings_by_title.items()
        ),
        ResultTable("The model's gain over the weighted sum", model_gains, is_difference=True),
        ResultTable("The reranker's gain over the shortlist", gains, is_difference=True),
        *_summarize_rows([outcome.rows for outcome in fixes if outcome.rows]),
        summarize_gate("The gate at its threshold", with_total),
        ResultTable("Top-5 by the share answered", _summarize_answer_rates(fixes) if fixes else {}),
        ResultTable("Questions", {"All": question_row} if questions else {}),
        ResultTable("The change without a signal", losses, is_difference=True),
    ]
    return [table for table in tables if table.rows]


def summarize_gate(title: str, groups: Mapping[str, Sequence[Outcome]]) -> ResultTable:
    return ResultTable(title, {name: _score_gate(group) for name, group in groups.items() if group})


def compare_outcomes(
    title: str, before: Sequence[Outcome], after: Sequence[Outcome]
) -> ResultTable:
    """Return the paired changes between two runs on the same issues."""
    files = (_get_file_ranks(outcomes, RERANKER) for outcomes in (before, after))
    rows = {"Files": _compare_rankings(*files)}
    if methods := _get_method_ranks(before, METHOD_RANKER):
        rows["Methods"] = _compare_rankings(methods, _get_method_ranks(after, METHOD_RANKER))
    return ResultTable(title, rows, is_difference=True)


def summarize_llm_outcomes(outcomes: Sequence[LlmOutcome]) -> list[ResultTable]:
    """Compare the two rankings. An issue on which the model failed has the local one twice."""
    fixes = [outcome for outcome in outcomes if outcome.issue.is_fix]
    with_methods = [outcome for outcome in fixes if len(outcome.local.methods)]
    pairs_by_level = {
        "Files": [(o.local.files, o.reranked.files) for o in fixes],
        "Methods": [(o.local.methods, o.reranked.methods) for o in with_methods],
    }
    rankings, gains = {}, {}
    for level, pairs in pairs_by_level.items():
        if pairs:
            local, reranked = zip(*pairs, strict=True)
            rankings[f"{level}, local"] = _summarize_ranks(local)
            rankings[f"{level}, language model"] = _summarize_ranks(reranked)
            gains[level] = _compare_rankings(local, reranked)

    def count_answers(get_ranking: Callable[[LlmOutcome], ScoredRanking]) -> ResultRow:
        scored, answered, correct = HitCounts.count(
            (ranking.answered, ranking.is_hit) for ranking in map(get_ranking, outcomes)
        )
        return {"n": scored, "Answered": answered, "Missed": answered - correct}

    answers = {
        "Local": count_answers(lambda outcome: outcome.local),
        "Language model": count_answers(lambda outcome: outcome.reranked),
    }
    calls = [outcome.result.llm for outcome in outcomes if outcome.result.llm]
    usage: ResultRow = {
        "n": len(outcomes),
        "Replies": len(calls),
        "Vetoes": sum(not call.is_defect for call in calls),
        "Prompt tokens": sum(call.prompt_tokens for call in calls),
        "Reply tokens": sum(call.reply_tokens for call in calls),
        "Seconds": round(sum(call.seconds for call in calls)),
    }
    if with_methods:
        is_listed = np.array([outcome.has_gold_candidate for outcome in with_methods], float)
        usage["A changed method is listed"] = estimate_mean(is_listed)
    reasons = Counter(o.result.reranker_reason for o in outcomes if not o.result.llm)
    tables = [
        ResultTable("Both rankings", rankings),
        ResultTable("The language model's gain", gains, is_difference=True),
        ResultTable("Answers with and without it", answers),
        ResultTable("The language model's usage", {"All": usage}),
        ResultTable("The local ranking stood, as", {r: {"n": n} for r, n in reasons.items()}),
    ]
    return [table for table in tables if table.rows and outcomes]


def _get_file_ranks(outcomes: Sequence[Outcome], system: str) -> list[FloatArray]:
    return [outcome.files.get(system, np.zeros(0)) for outcome in outcomes]


def _get_method_ranks(outcomes: Sequence[Outcome], system: str) -> list[FloatArray]:
    return [outcome.methods[system] for outcome in outcomes if outcome.methods]


def _summarize_ranks(rankings: Sequence[FloatArray]) -> ResultRow:
    return _summarize_columns(compute_metric_columns(rankings))


def _summarize_columns(columns: Mapping[str, FloatArray]) -> ResultRow:
    row_count = len(next(iter(columns.values())))
    return {"n": row_count} | {name: estimate_mean(values) for name, values in columns.items()}


def _compare_rankings(before: Sequence[FloatArray], after: Sequence[FloatArray]) -> ResultRow:
    old, new = compute_metric_columns(before), compute_metric_columns(after)
    return _summarize_columns({name: new[name] - old[name] for name in _COMPARED_METRICS})


def _summarize_rows(outcomes: Sequence[RowOutcome]) -> list[ResultTable]:
    if not outcomes:
        return []
    cutoff, reranker = score_selections(outcomes)
    gain = _summarize_columns({name: reranker[name] - cutoff[name] for name in cutoff})
    rows = {"Fixed cut-off": _summarize_columns(cutoff), RERANKER: _summarize_columns(reranker)}
    return [
        ResultTable("The rows shown", rows),
        ResultTable("The reranker's gain over a cut-off", {"All": gain}, is_difference=True),
    ]


def _score_gate(outcomes: Sequence[Outcome]) -> ResultRow:
    hits = np.array([outcome.is_hit for outcome in outcomes])
    confidences = np.array([outcome.confidence for outcome in outcomes])
    answered = np.array([outcome.answered for outcome in outcomes])
    row: ResultRow = {"n": len(hits), "Answered": estimate_mean(answered * 1.0)}
    row["Missed, of all"] = estimate_mean(1.0 - hits)
    if answered.any():
        row["Missed, of answered"] = estimate_mean(1.0 - hits[answered])
        top_five = compute_metric_columns(_get_file_ranks(outcomes, RERANKER))["Top-5"]
        row["With five rows"] = float(1 - top_five[answered].mean())
    is_defect = np.array([outcome.is_defect for outcome in outcomes])
    row["Read as defects"] = float(is_defect.mean())
    if is_defect.any():  # The confidence for any other report is a veto, not a probability.
        confidences, hits = confidences[is_defect], hits[is_defect]
        row["Calibration error"] = metrics.estimate_statistic(
            lambda rows: metrics.compute_calibration_error(confidences[rows], hits[rows]), len(hits)
        )
    return row


def _summarize_answer_rates(outcomes: Sequence[Outcome]) -> dict[str, ResultRow]:
    order = argsort_descending(np.array([outcome.confidence for outcome in outcomes]))
    hits = compute_metric_columns(_get_file_ranks(outcomes, RERANKER))["Top-5"][order]
    return {
        f"{rate:.0%}": {
            "n": count,
            "Least confidence": float(outcomes[order[count - 1]].confidence),
            "Top-5": estimate_mean(hits[:count]),
        }
        for rate in _ANSWER_RATES
        if (count := round(rate * len(hits)))
    }
