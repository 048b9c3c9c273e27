"""`learn`: selects issues, replays them, adapts the shipped model and decides on promotion."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Literal

from filelock import FileLock

from localizer.core.errors import ModelError
from localizer.core.issues import PastIssue
from localizer.core.progress import Progress
from localizer.core.storage import compute_cache_key
from localizer.git.log import find_reverted_commits
from localizer.ranking.bundle import Bundle, load_shipped_model
from localizer.ranking.model import Model
from localizer.replay.datasets import parse_stored_issues, read_issues
from localizer.replay.fixes import iterate_fix_commits, log_unusable_rows
from localizer.replay.past_issues import resolve_dataset_issues, resolve_tracker_issues
from localizer.replay.runner import ReplayOptions, ReplaySource
from localizer.training.example_cache import LearningCache, load_examples
from localizer.training.examples import Example, has_label
from localizer.training.lesson import Lesson
from localizer.training.outcomes import compute_outcome
from localizer.training.promotion import MIN_HELD_OUT, compare_models, compute_mean_scores
from localizer.training.stages import MIN_EXAMPLE_COUNT, RankerTrainingOptions, adapt_model

log = logging.getLogger(__name__)

_TEST_FRACTION = 0.3
# None stands for the repository's fix commits, and "stored" for no new fixes.
type Fixes = Path | Sequence[PastIssue] | Literal["stored"] | None


class Learner:
    def __init__(self, source: ReplaySource, shortlist_size: int, progress: Progress) -> None:
        self._source, self._shortlist_size = source, shortlist_size
        self._indexer, self._progress = source.indexer, progress
        self._identity = source.encoder.identity
        self._shipped = load_shipped_model(self._identity)

    def learn(
        self,
        bundle: Bundle | None,
        fixes: Fixes,
        max_count: int,
        margin_days: float,
        extra_signals: Sequence[str],
        days_since_test: float | None,
    ) -> Lesson:
        """Add `fixes` to the issues in `bundle`, and learn from the newest `max_count`."""
        learned = self._load_model(bundle)
        current, unchanged = learned or self._shipped, Bundle.from_model(learned)
        stored = parse_stored_issues(bundle.examples) if bundle else []
        signals = tuple(sorted({*extra_signals, *(bundle.extra_signals if bundle else ())}))
        options = ReplayOptions(at_report=True, margin_days=margin_days, extra_signals=signals)
        # The lock is needed because each run deletes the cached examples that it does not use.
        with FileLock(self._indexer.directory / "examples.writer"):
            cache = LearningCache(self._indexer.directory / "examples")
            known, file_ids = self._merge_issues(stored, fixes)
            selected, rejected = self._select_issues(known, fixes, max_count, cache)
            log_unusable_rows([i for i in rejected if i.id in file_ids], self._indexer.objects)
            source = replace(self._source, issues=known)
            files = cache.retain_examples(selected, source, options)
            fix_count = sum(issue.is_fix for issue in selected)
            lesson = Lesson(False, _describe_too_few_fixes(fix_count), 0, 0, unchanged)
            if fix_count >= MIN_HELD_OUT + MIN_EXAMPLE_COUNT:
                if reason := cache.decisions.get(self._compute_run_key(files, unchanged)):
                    reason = f"Nothing is new since the last training. {reason}"
                    lesson = replace(lesson, reason=reason)
                else:
                    examples = load_examples(selected, source, options, self._progress, files)
                    if bundle and bundle.is_outdated:  # The shipped model is new, so is the test.
                        days_since_test = None
                    elif days_since_test is None:
                        days_since_test = _count_days_since_test(stored, selected)
                    lesson = self._train(examples, current, lesson, days_since_test)
                    # A repeated report of the gain would read as a missed promotion.
                    reason = "Its model is in use." if lesson.promoted else lesson.reason
                    cache.save_decision(self._compute_run_key(files, lesson.bundle), reason)
        rows = _serialize_rows(stored, known, selected)
        return replace(lesson, bundle=lesson.bundle.with_examples(rows))

    def _train(
        self,
        examples: Sequence[Example],
        current: Model,
        default: Lesson,
        days_since_test: float | None,
    ) -> Lesson:
        """Return `default`, updated with the counts and with the result of the comparison."""
        training, held_out = split_examples(list(filter(has_label, examples)), current.trained_on)
        trained_on = sum(example.gold_count > 0 for example in training)
        tested_on = sum(example.issue.is_fix for example in held_out)
        if trained_on < MIN_EXAMPLE_COUNT:
            return replace(default, trained_on=trained_on, tested_on=tested_on)
        options = RankerTrainingOptions(self._shortlist_size)
        new = adapt_model(self._shipped, training, self._identity, options, self._progress)
        outcomes = [
            [compute_outcome(example, model, self._shortlist_size) for example in held_out]
            for model in (current, new)
        ]
        promoted, reason = compare_models(outcomes[0], outcomes[1], days_since_test)
        bundle = Bundle.from_model(new) if promoted else default.bundle
        return Lesson(
            promoted, reason, trained_on, tested_on, bundle, compute_mean_scores(*outcomes)
        )

    def _compute_run_key(self, files: Sequence[Path], bundle: Bundle) -> str:
        manifests = [b.files["manifest.json"] for b in (Bundle.from_model(self._shipped), bundle)]
        return compute_cache_key([file.name for file in files], self._shortlist_size, manifests)

    def _merge_issues(
        self, stored: Sequence[PastIssue], fixes: Fixes
    ) -> tuple[list[PastIssue], set[str]]:
        """Return all known issues, and the ids of those that `fixes` gives in a file."""
        indexer = self._indexer
        if isinstance(fixes, str):
            return list(stored), set()
        if isinstance(fixes, Path | None):
            given = resolve_dataset_issues(read_issues(fixes), indexer, str(fixes)) if fixes else []
            known = list({issue.id: issue for issue in [*stored, *given]}.values())
            return known, {issue.id for issue in given}
        # A row without an origin may be from a file, unless the sequence has its id.
        ids = {row.id for row in fixes}
        retained = [
            issue
            for issue in stored
            if issue.kind == "issue" and issue.origin != "sequence" and issue.id not in ids
        ]
        return [*retained, *resolve_tracker_issues(fixes, indexer.objects)], set()

    def _select_issues(
        self, known: Sequence[PastIssue], fixes: Fixes, max_count: int, cache: LearningCache
    ) -> tuple[list[PastIssue], list[PastIssue]]:
        """Return the issues to replay, oldest first, and the fixes that were found unusable.

        Of the newest `max_count` usable fixes, issues have priority over commit messages.
        """
        indexer, rejected = self._indexer, []
        reverted = find_reverted_commits(indexer.objects, indexer.repository.resolve_commit(None))
        by_kind = defaultdict(list)
        for issue in sorted(known, key=lambda issue: issue.created_at, reverse=True):
            by_kind[issue.kind].append(issue)

        def label_fixes(candidates: Iterable[PastIssue]) -> Iterator[PastIssue]:
            for fix in candidates:
                if labeled := cache.label_fix(fix, indexer.objects, reverted):
                    yield labeled
                else:
                    rejected.append(fix)

        selected = list(islice(label_fixes(by_kind["issue"]), max_count))
        # Commit messages do not help to rank tracker issues.
        if isinstance(fixes, Path | str | None):
            commits = by_kind["commit"] if fixes else iterate_fix_commits(indexer)
            reported = {issue.fix_commit for issue in by_kind["issue"]}
            usable = label_fixes(fix for fix in commits if fix.fix_commit not in reported)
            selected += islice(usable, max_count - len(selected))
        else:
            # A stable sample by hash: the newest closed issues could all be in the test set.
            closed = sorted(by_kind["closed"], key=lambda issue: compute_cache_key(issue.id))
            selected += by_kind["judged"][: max_count // 2] + closed[: max_count // 2]
        return sorted(selected, key=lambda issue: issue.created_at), rejected

    def _load_model(self, bundle: Bundle | None) -> Model | None:
        try:
            return bundle.load_model(self._identity) if bundle else None
        except ModelError as error:
            log.warning("%s It is retrained from its examples.", error)
            return None


def split_examples(
    examples: Sequence[Example], trained_on: Collection[str]
) -> tuple[list[Example], list[Example]]:
    """Return (training, test), or two empty lists if there are too few fixes to test on.

    The test set holds the newest examples whose `fix_key` is not in `trained_on`. The training set
    holds those whose outcome was known before the first of them was reported.
    """
    fixes = [example.issue for example in examples if example.issue.is_fix]
    unseen = [fix for fix in fixes if fix.fix_key not in trained_on]
    if len(unseen) < MIN_HELD_OUT:
        return [], []
    issues = [fix for fix in unseen if fix.kind == "issue"]
    eligible = issues if len(issues) >= MIN_HELD_OUT else unseen
    test_fixes = eligible[-max(MIN_HELD_OUT, round(_TEST_FRACTION * len(fixes))) :]
    test_ids, test_keys = {fix.id for fix in test_fixes}, {fix.fix_key for fix in test_fixes}
    cutoff = test_fixes[0].created_at

    def is_test(issue: PastIssue) -> bool:
        if issue.is_fix:
            return issue.id in test_ids
        return issue.created_at >= cutoff and issue.fix_key not in trained_on

    earlier = [e for e in examples if e.issue.known_at < cutoff and not is_test(e.issue)]
    training = [example for example in earlier if example.issue.fix_key not in test_keys]
    return training, [example for example in examples if is_test(example.issue)]


def _count_days_since_test(
    stored: Sequence[PastIssue], selected: Sequence[PastIssue]
) -> float | None:
    """Date a test by its newest issue. Return None if `stored` had too few for a test."""
    previous, now = ([i.known_at for i in rows if i.is_fix] for rows in (stored, selected))
    if not previous or len(previous) < MIN_HELD_OUT + MIN_EXAMPLE_COUNT:
        return None
    return (max(now) - max(previous)) / timedelta(days=1)


def _serialize_rows(
    stored: Sequence[PastIssue], known: Sequence[PastIssue], selected: Sequence[PastIssue]
) -> str:
    """Return the fixes to store. A row from a file is replaced only by another from a file."""
    rows = {issue.id: issue for issue in known if issue.kind == "issue"}
    rows |= {issue.id: issue for issue in selected if issue.kind == "commit"}  # For retraining.
    rows |= {issue.id: issue for issue in [*stored, *known] if issue.origin == "file"}
    return "".join(f"{issue.to_json()}\n" for issue in rows.values())


def _describe_too_few_fixes(fix_count: int) -> str:
    return (
        f"There are {fix_count} usable fixes. Learning needs {MIN_HELD_OUT} recent ones that the "
        f"current model has not seen, and {MIN_EXAMPLE_COUNT} that were fixed before those."
    )
