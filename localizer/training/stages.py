"""Trains all stages: from scratch for the shipped model, or on top of it for one repository."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from localizer.core.arrays import BoolArray, FloatArray, IntArray
from localizer.core.progress import Progress, ignore_progress
from localizer.core.settings import DEFAULT_SHORTLIST_SIZE
from localizer.ranking.features import EMBEDDING_COLUMNS, compute_file_features
from localizer.ranking.gate import Gate
from localizer.ranking.model import Model, Ranking, ScoredCandidates, ShortlistedFiles
from localizer.ranking.policy import Observation, Policy, use_single_thread
from localizer.ranking.trees import TreeEnsemble
from localizer.signals.registry import OPTIONAL_NAMES
from localizer.training.a2c import A2CParameters, compute_returns, create_policy, fit_policy
from localizer.training.examples import NOT_CHANGED, Example, label_answer
from localizer.training.fitting import (
    CrossFitted,
    QueryGroup,
    cross_fit,
    fit_linear_weights,
    fit_ranker,
)
from localizer.training.gate import adapt_gate, fit_gate
from localizer.training.intent import LabeledText

MIN_EXAMPLE_COUNT = 30

_TREES = {"max_depth": 4, "subsample": 0.5, "min_child_weight": 3, "lambda": 10}
_FROM_SCRATCH = {**_TREES, "rounds": 100, "eta": 0.08, "colsample_bynode": 0.2}
_ADAPTATION = {**_TREES, "rounds": 40, "eta": 0.06, "colsample_bynode": 0.2}
_DEFAULT_CORRECTION_SCALE, _OTHER_CORRECTION_SCALES = 0.25, (0.0, 1.0)
_REPOSITORY_FOLD_COUNT, _TIME_FOLD_COUNT = 4, 3
_TASK, _STEP_COUNT = "Training", 5


@dataclass(frozen=True)
class RankerTrainingOptions:
    shortlist: int = DEFAULT_SHORTLIST_SIZE
    a2c: A2CParameters = field(default_factory=A2CParameters)


@use_single_thread()
def train_model(
    examples: Sequence[Example],
    is_defect: Mapping[str, bool],
    written_texts: Sequence[LabeledText],
    encoder: str,
    options: RankerTrainingOptions,
    progress: Progress = ignore_progress,
) -> tuple[Model, list[Model]]:
    """Return the model and, for each of `examples`, a model that was trained without its fold.

    `is_defect` labels issues by id. With `written_texts`, it trains the gate's intent model.
    """
    trainer = _StageTrainer(examples, None, options, progress)
    gates = fit_gate(examples, trainer.build_gate_groups(), trainer.folds, is_defect, written_texts)
    progress(_TASK, _STEP_COUNT, _STEP_COUNT)
    model = trainer.build_model(gates.full, encoder)
    stages = trainer.shortlists, trainer.methods, trainer.files, trainer.policies, gates
    fold_models = [
        replace(model, shortlist=shortlist, methods=methods, files=files, policy=policy, gate=gate)
        for shortlist, methods, files, policy, gate in zip(
            *(stage.without_fold for stage in stages), strict=True
        )
    ]
    return model, [fold_models[fold] for fold in trainer.folds]


@use_single_thread()
def adapt_model(
    base: Model,
    examples: Sequence[Example],
    encoder: str,
    options: RankerTrainingOptions,
    progress: Progress = ignore_progress,
) -> Model:
    trainer = _StageTrainer(examples, base, options, progress)
    shortlist = trainer.shortlists.full
    stage = len(shortlist.boosters) + bool(shortlist.linear_weights)
    gate = adapt_gate(base.gate, examples, trainer.build_gate_groups(), trainer.folds, stage)
    progress(_TASK, _STEP_COUNT, _STEP_COUNT)
    return trainer.build_model(gate, encoder)


def fit_shortlist(examples: Sequence[Example], excluded: Collection[str]) -> TreeEnsemble:
    """Train a shortlist from scratch without the signals in `excluded`, for an ablation."""
    groups = [
        QueryGroup(compute_file_features(e.candidates, excluded), e.is_gold) for e in examples
    ]
    return fit_ranker(groups, TreeEnsemble(), _FROM_SCRATCH)


def _assign_folds(examples: Sequence[Example], sizes: Counter[str]) -> IntArray:
    """Split by repository if `sizes` counts enough repositories, and otherwise by date."""
    if len(sizes) < _REPOSITORY_FOLD_COUNT:
        by_date = np.argsort([e.issue.created_at.timestamp() for e in examples], kind="stable")
        return by_date.argsort() * _TIME_FOLD_COUNT // len(examples)
    names = sorted(sizes, key=lambda name: (-sizes[name], name))
    return np.array([names.index(e.issue.repo) % _REPOSITORY_FOLD_COUNT for e in examples])


class _StageTrainer:
    """Cross-fits each stage before the gate, on the out-of-fold results of the earlier stages."""

    def __init__(
        self,
        examples: Sequence[Example],
        base: Model | None,
        options: RankerTrainingOptions,
        progress: Progress,
    ) -> None:
        progress(_TASK, 0, _STEP_COUNT)
        self._examples, self._base, self._options = examples, base, options
        sizes = Counter(example.issue.repo for example in examples)
        self.folds = _assign_folds(examples, sizes)
        # No repository may dominate, and a fix of many files is weaker evidence for each file.
        self._weights = [(sizes[e.issue.repo] * (1 + e.gold_count)) ** -0.5 for e in examples]
        self.shortlists, shortlisted = self._fit_shortlists()
        progress(_TASK, 1, _STEP_COUNT)
        self.methods = self._fit_method_rankers(shortlisted)
        progress(_TASK, 2, _STEP_COUNT)
        self.files, scored = self._fit_file_rankers(shortlisted)
        progress(_TASK, 3, _STEP_COUNT)
        self.policies, self._rankings = self._fit_policies(scored)
        progress(_TASK, 4, _STEP_COUNT)

    def build_model(self, gate: Gate, encoder: str) -> Model:
        extra = tuple(n for n in OPTIONAL_NAMES if n in self._examples[0].candidates.signals)
        keys = frozenset(example.issue.fix_key for example in self._examples)
        keys |= self._base.trained_on if self._base else frozenset()
        rankers = self.shortlists.full, self.methods.full, self.files.full
        return Model(*rankers, self.policies.full, gate, encoder, extra, keys)

    def build_gate_groups(self) -> list[QueryGroup]:
        return [
            QueryGroup(ranking.scored.build_gate_features(shown, -1), np.array([is_hit]))
            for example, ranking in zip(self._examples, self._rankings, strict=True)
            for shown, is_hit in [label_answer(example, ranking.files, ranking.shown_files)]
        ]

    def _fit_shortlists(self) -> tuple[CrossFitted[TreeEnsemble], list[ShortlistedFiles]]:
        groups = [
            QueryGroup(compute_file_features(example.candidates), example.is_gold, weight)
            for example, weight in zip(self._examples, self._weights, strict=True)
        ]

        def fit(indices: list[int]) -> TreeEnsemble:
            subset = [groups[i] for i in indices]
            if self._base:
                return fit_linear_weights(subset, self._base.shortlist)
            return fit_ranker(subset, TreeEnsemble(), _FROM_SCRATCH, EMBEDDING_COLUMNS)

        shortlists, shortlisted = cross_fit(fit, self.folds), []
        for example, (features, *_), fold in zip(self._examples, groups, self.folds, strict=True):
            scores = shortlists.without_fold[fold].predict_stages(features)
            arguments = example.candidates, features, scores, example.functions.select_files
            shortlisted.append(ShortlistedFiles.from_scores(*arguments))
        return shortlists, shortlisted

    def _fit_method_rankers(
        self, shortlisted: Sequence[ShortlistedFiles]
    ) -> CrossFitted[TreeEnsemble]:
        groups = []
        for example, item, weight in zip(self._examples, shortlisted, self._weights, strict=True):
            changed = example.label_functions(item.function_files)[item.scored_functions]
            groups.append(QueryGroup(item.function_features, changed != NOT_CHANGED, weight))

        def fit(indices: list[int]) -> TreeEnsemble:
            subset = [groups[i] for i in indices]
            if self._base:
                return fit_ranker(subset, self._base.methods, _ADAPTATION)
            trees = fit_ranker(subset, TreeEnsemble(), _FROM_SCRATCH, EMBEDDING_COLUMNS)
            embedded = [groups[i] for i in indices if self._examples[i].has_embeddings]
            return fit_linear_weights(embedded, trees, EMBEDDING_COLUMNS)

        return cross_fit(fit, self.folds)

    def _fit_file_rankers(
        self, shortlisted: Sequence[ShortlistedFiles]
    ) -> tuple[CrossFitted[TreeEnsemble], list[ScoredCandidates]]:
        pairs = zip(shortlisted, self.folds, strict=True)
        functions = [item.score_functions(self.methods.without_fold[fold]) for item, fold in pairs]
        groups = [
            QueryGroup(item.rescoring_features, example.is_gold)
            for example, item in zip(self._examples, functions, strict=True)
        ]
        base, size = self._base.files if self._base else TreeEnsemble(), self._options.shortlist
        files = cross_fit(
            lambda rows: fit_linear_weights([groups[i] for i in rows], base), self.folds
        )
        return files, [
            ScoredCandidates(item, files.without_fold[fold].predict(item.rescoring_features), size)
            for item, fold in zip(functions, self.folds, strict=True)
        ]

    def _fit_policies(
        self, scored: Sequence[ScoredCandidates]
    ) -> tuple[CrossFitted[Policy], list[Ranking]]:
        """Fit the policies, and select their `correction_scale`, possibly 0, by held-out return."""
        initial = self._base.policy if self._base else create_policy()
        parameters = self._options.a2c
        labels = list(map(Example.label_rows, self._examples, scored, strict=True))
        has_gold = np.array([example.gold_count > 0 for example in self._examples])

        def select(indices: Sequence[int]) -> tuple[list[Observation], list[BoolArray]]:
            indices = [index for index in indices if has_gold[index]]
            return [scored[i].observation for i in indices], [labels[i] for i in indices]

        policies = cross_fit(
            lambda rows: fit_policy(initial, *select(rows), parameters), self.folds
        )
        fold_indices = [
            np.flatnonzero(self.folds == f).tolist() for f in range(self.folds.max() + 1)
        ]
        held_out = list(zip(policies.without_fold, fold_indices, strict=True))

        def set_scale(scale: float) -> None:
            for policy in (policies.full, *policies.without_fold):
                policy.correction_scale.fill_(scale)

        def compute_held_out_returns(scale: float) -> FloatArray:
            set_scale(scale)
            return np.concatenate(
                [
                    compute_returns(policy, *select(indices), parameters.reward)
                    for policy, indices in held_out
                    if has_gold[indices].any()
                ]
            )

        baseline = compute_held_out_returns(_DEFAULT_CORRECTION_SCALE)
        min_gains = {_DEFAULT_CORRECTION_SCALE: 0.0}
        for scale in _OTHER_CORRECTION_SCALES:
            # A few hundred issues are noisy, so a gain must exceed its standard error.
            gains = compute_held_out_returns(scale) - baseline
            min_gains[scale] = gains.mean() - gains.std() / len(gains) ** 0.5
        set_scale(max(min_gains, key=min_gains.__getitem__))
        rows: dict[int, IntArray] = {}
        for policy, indices in held_out:
            selections = policy.select_rows([scored[index].observation for index in indices])
            rows.update(zip(indices, selections, strict=True))
        return policies, [item.build_ranking(rows[index]) for index, item in enumerate(scored)]
