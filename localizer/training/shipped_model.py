"""The training data of the shipped model, and the fit of the signals' weights."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit, logsumexp

from localizer.core.arrays import BoolArray, FloatArray
from localizer.core.progress import Progress
from localizer.pipeline.pipeline import EmbeddingMode
from localizer.ranking.candidates import Matrix
from localizer.ranking.gate import SHOWN_FILE_COUNT
from localizer.ranking.policy import NO_PARENT
from localizer.ranking.trees import stack_columns
from localizer.replay.datasets import sample_items
from localizer.replay.runner import ReplayOptions, ReplaySource
from localizer.report.parser import normalize_report, parse_report
from localizer.report.templates import Templates
from localizer.signals.registry import FILE_WEIGHTS, METHOD_WEIGHTS
from localizer.training.example_cache import load_examples
from localizer.training.examples import NOT_CHANGED, Example
from localizer.training.fitting import fit_logistic
from localizer.training.intent import LabeledText
from localizer.training.outcomes import Outcome

_INTENT_DIRECTORY = Path(__file__).with_name("intent_data")
# `created_at` is often the pull request's date, when work on the fix had already begun.
TRAINING_REPLAY = ReplayOptions(margin_days=14)
_METHOD_FILE_COUNT = 10
_L2_PENALTY, _MIN_WEIGHT = 0.002, 0.1
# These weights are set, not fitted: the data has too few reports that are only a trace or a quote,
# and its gold files exclude documentation.
_UNFITTED_SIGNALS = ("first_frame", "exact_evidence", "documentation", "manifest")


class SignalRows(NamedTuple):
    """One report's files or methods, with a column for each weighted signal."""

    repository: str
    signals: Matrix
    is_gold: BoolArray


def load_training_examples(
    source: ReplaySource, sample_size: int | None, mode: EmbeddingMode, progress: Progress
) -> list[Example]:
    """Return the examples of `sample_size` fixes, except those without a gold file."""
    issues = sample_items([issue for issue in source.issues if issue.is_fix], sample_size)
    examples = load_examples(
        issues, source, replace(TRAINING_REPLAY, embedding_mode=mode), progress
    )
    return [example for example in examples if example.gold_count]


def read_issue_kinds() -> dict[str, str]:
    """Return each model-labelled issue's kind by id: defect, request or question."""
    kinds = json.loads((_INTENT_DIRECTORY / "labels.json").read_bytes())
    return {issue_id: kind for kind, ids in kinds.items() for issue_id in ids}


def read_written_texts() -> list[LabeledText]:
    texts = []
    for row in map(json.loads, (_INTENT_DIRECTORY / "written.jsonl").read_bytes().splitlines()):
        report = parse_report(normalize_report(row["title"], row["body"]), Templates())
        texts.append(LabeledText(report.title, report.body, row["kind"] == "defect"))
    return texts


def fit_file_probability(outcomes: Iterable[Outcome]) -> tuple[float, float]:
    """Return the slope and intercept for `compute_file_probability`, from the first files."""
    rows = [(o.rows, o.rows.parents[:SHOWN_FILE_COUNT] == NO_PARENT) for o in outcomes if o.rows]
    scores = np.exp(np.concatenate([r.log_probabilities[: len(m)][m] for r, m in rows]))
    is_gold = np.concatenate([r.is_gold[: len(mask)][mask] for r, mask in rows])
    inputs = np.column_stack([logit(scores.clip(1e-4, 0.99)), np.ones(len(scores))])
    slope, intercept = fit_logistic(inputs, is_gold, 0.01).tolist()
    return slope, intercept


def build_signal_rows(examples: Iterable[Example]) -> tuple[list[SignalRows], list[SignalRows]]:
    """Return the rows for `FILE_WEIGHTS` and those for `METHOD_WEIGHTS`."""
    file_rows, method_rows = [], []
    for example in examples:
        signals = stack_columns(example.candidates.signals, list(FILE_WEIGHTS))
        file_rows.append(SignalRows(example.issue.repo, signals, example.is_gold))
        if example.methods:
            files = np.arange(len(signals))[:_METHOD_FILE_COUNT]
            functions = example.functions.select_files(files)
            scores = (signals @ list(FILE_WEIGHTS.values()))[functions.file_indices]
            scores = (scores - scores.min()) / (np.ptp(scores) or 1) if len(scores) else scores
            signals = stack_columns({**functions.signals, "file": scores}, list(METHOD_WEIGHTS))
            is_gold = example.label_functions(files) != NOT_CHANGED
            method_rows.append(SignalRows(example.issue.repo, signals, is_gold))
    return file_rows, method_rows


def fit_signal_weights(reports: Sequence[SignalRows], names: Sequence[str]) -> FloatArray:
    """Maximize the softmax probability of the gold rows. Each repository has equal weight."""
    reports = [report for report in reports if report.is_gold.any()]
    sizes = Counter(report.repository for report in reports)

    def compute_loss(weights: FloatArray) -> tuple[float, FloatArray]:
        loss, gradient = float(_L2_PENALTY * weights @ weights), 2 * _L2_PENALTY * weights
        for repository, signals, is_gold in reports:
            for sign, rows in ((1, signals), (-1, signals[is_gold])):
                factor = sign / sizes[repository] / len(sizes)
                log_sum = logsumexp(scores := rows @ weights)
                loss += factor * log_sum
                gradient += factor * np.exp(scores - log_sum) @ rows
        return loss, gradient

    bounds = [(0, 0) if name in _UNFITTED_SIGNALS else (_MIN_WEIGHT, None) for name in names]
    weights: FloatArray = minimize(compute_loss, np.ones(len(names)), jac=True, bounds=bounds).x
    weights /= weights.max()
    for name in set(names).intersection(_UNFITTED_SIGNALS):
        weights[names.index(name)] = FILE_WEIGHTS[name]
    return weights


def cross_validate_weights(reports: Sequence[SignalRows], names: Sequence[str]) -> list[FloatArray]:
    """Return each report's gold ranks, with weights that are fitted on the other repositories."""
    weights = {
        name: fit_signal_weights([r for r in reports if r.repository != name], names)
        for name in {report.repository for report in reports}
    }
    return [
        np.flatnonzero(is_gold[np.argsort(-signals @ weights[repository], kind="stable")]) + 1.0
        for repository, signals, is_gold in reports
    ]
