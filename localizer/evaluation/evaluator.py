"""Replays and scores a data set, repository by repository, with optional ablations."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from localizer.core.arrays import FloatArray, argsort_descending
from localizer.core.errors import DataError
from localizer.core.issues import PastIssue
from localizer.core.progress import Progress, ignore_progress
from localizer.core.settings import DEFAULT_MAX_EXAMPLES
from localizer.core.storage import compute_cache_key, write_atomically
from localizer.encoding.encoder import Encoder
from localizer.evaluation.llm_comparison import LlmOutcome, compare_with_llm
from localizer.index.indexer import Indexer
from localizer.llm.language_model import AnswerSource
from localizer.ranking.bundle import Bundle, load_shipped_model
from localizer.ranking.features import compute_file_features
from localizer.ranking.model import Model
from localizer.replay.datasets import check_clones, group_by_named_repository, sample_items
from localizer.replay.past_issues import expand_fix_commits
from localizer.replay.runner import ReplayOptions, ReplaySource
from localizer.signals.registry import ABLATION_GROUPS
from localizer.training.example_cache import get_example_files, load_examples
from localizer.training.examples import Example
from localizer.training.outcomes import Outcome, compute_outcome
from localizer.training.stages import (
    MIN_EXAMPLE_COUNT,
    RankerTrainingOptions,
    adapt_model,
    fit_shortlist,
)

CONTROL = "nothing"


@dataclass(frozen=True)
class EvaluationOptions:
    replay: ReplayOptions
    training: RankerTrainingOptions
    sample_size: int | None = None  # The number of fixes to score in each repository.
    test_fraction: float | None = None  # Score the newest fraction, and train on older fixes.
    training_size: int = DEFAULT_MAX_EXAMPLES
    ablate: bool = False
    unfindable_is_miss: bool = False
    threshold: float | None = None
    llm: AnswerSource | None = None


@dataclass
class EvaluationResults:
    outcomes: list[Outcome] = field(default_factory=list)
    ablations: dict[str, list[FloatArray]] = field(default_factory=dict)
    llm_outcomes: list[LlmOutcome] = field(default_factory=list)
    no_gold_count: int = 0
    failed_count: int = 0  # Failed replays, which count as misses.
    contaminated_count: int = 0  # Scored issues that the model or the adapter was trained on.


class Evaluator:
    def __init__(self, repos: Path, home: Path, progress: Progress = ignore_progress) -> None:
        self._repos, self._home, self._progress = repos, home, progress
        self.encoder = Encoder()

    def create_sources(self, issues: Sequence[PastIssue]) -> list[ReplaySource]:
        """Return a source for each repository. Every clone is checked before the encoder loads."""
        groups = group_by_named_repository(issues)
        check_clones(groups, self._repos)
        sources = [
            ReplaySource(
                indexer, self._home, self.encoder, expand_fix_commits(rows, indexer.objects)
            )
            for name, rows in groups.items()
            for indexer in [Indexer(self._repos / name, self._home, ignore_progress)]
        ]
        self.encoder.load(self._progress)
        return sources

    def run(self, issues: Sequence[PastIssue], options: EvaluationOptions) -> EvaluationResults:
        results = EvaluationResults()
        for source in self.create_sources(issues):
            self._run_repository(source, options, results)
        return results

    def _run_repository(
        self, source: ReplaySource, options: EvaluationOptions, results: EvaluationResults
    ) -> None:
        fixes = [issue for issue in source.issues if issue.is_fix]
        model = load_shipped_model(self.encoder.identity)
        training: list[Example] = []
        if options.test_fraction and fixes:
            split = len(fixes) - max(1, round(options.test_fraction * len(fixes)))
            older = [fix for fix in fixes[:split] if fix.known_at < fixes[split].created_at]
            model, training = self._adapt(model, older[-options.training_size :], source, options)
            fixes = fixes[split:]
        model = model.with_threshold(options.threshold)

        issues = sample_items(fixes, options.sample_size)
        issues += [issue for issue in source.issues if not issue.is_fix]
        replayed = load_examples(issues, source, options.replay, self._progress)
        replayed_ids, with_methods = {e.issue.id for e in replayed}, options.replay.with_methods
        for issue in issues:
            if issue.id not in replayed_ids:
                results.outcomes.append(Outcome.create_miss(issue, with_methods=with_methods))
                results.failed_count += 1
        findable = [e for e in replayed if e.gold_count or not e.issue.is_fix]
        results.no_gold_count += len(replayed) - len(findable)
        examples = replayed if options.unfindable_is_miss else findable
        scored = [example for example in examples if example.issue.is_fix]
        adapter_repos = set(map(str.casefold, self.encoder.training_repositories))
        results.contaminated_count += sum(
            e.issue.fix_key in model.trained_on or e.issue.repo.casefold() in adapter_repos
            for e in scored
        )
        for done, example in enumerate(examples, 1):
            results.outcomes.append(compute_outcome(example, model, options.training.shortlist))
            self._progress("Ranking", done, len(examples))
        if options.llm:
            arguments = model, options.training.shortlist, options.llm, source, options.replay
            ranked_issues = [example.issue for example in examples]
            results.llm_outcomes += compare_with_llm(ranked_issues, *arguments, self._progress)
        if options.ablate:
            for name, ranks in _run_ablations(training, scored, self._progress).items():
                results.ablations.setdefault(name, []).extend(ranks)

    def _adapt(
        self,
        base: Model,
        issues: Sequence[PastIssue],
        source: ReplaySource,
        options: EvaluationOptions,
    ) -> tuple[Model, list[Example]]:
        """Train at each `base_commit`, so that both values of `--at` score the same model."""
        replay, identity = replace(options.replay, at_report=False), self.encoder.identity
        files = get_example_files(issues, source, replay)
        examples = load_examples(issues, source, replay, self._progress, files)
        if len(examples := [e for e in examples if e.gold_count]) < MIN_EXAMPLE_COUNT:
            raise DataError(
                f"{source.issues[0].repo} has {len(examples)} usable issues that were fixed before "
                f"the split, and training needs {MIN_EXAMPLE_COUNT}. Lower --split, or omit it."
            )
        names = [file.name for file in files]
        key = compute_cache_key(names, options.training, Bundle.from_model(base).files)
        if not (file := files[0].with_name(f"{key}.zip")).exists():
            model = adapt_model(base, examples, identity, options.training, self._progress)
            write_atomically(file, Bundle.from_model(model).to_bytes())
        return Bundle.from_bytes(file.read_bytes()).load_model(identity) or base, examples


def _run_ablations(
    training: Sequence[Example], scored: Sequence[Example], progress: Progress
) -> dict[str, list[FloatArray]]:
    """Retrain the shortlist without each signal group. Return the gold ranks of `scored`."""
    signals = training[0].candidates.signals.keys()
    groups = {group: names for group, names in ABLATION_GROUPS.items() if signals & names}
    ranks = {}
    for done, (group, excluded) in enumerate({CONTROL: (), **groups}.items(), 1):
        trees = fit_shortlist(training, excluded)
        ranks[group] = [
            example.compute_file_ranks(argsort_descending(trees.predict(features)))
            for example in scored
            for features in [compute_file_features(example.candidates, excluded)]
        ]
        progress("Running ablations", done, len(groups) + 1)
    return ranks
