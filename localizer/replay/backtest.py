"""Selects a backtest's cases, and ranks each with the shipped model as of its date."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

from localizer.core.issues import PastIssue, select_fixed_issues
from localizer.core.progress import Progress
from localizer.core.results import IgnorePredicate, Place, Replayed
from localizer.git.log import find_reverted_commits
from localizer.llm.language_model import LanguageModel
from localizer.llm.reranking import Draft
from localizer.pipeline.commit_choice import LocateRequest
from localizer.pipeline.pipeline import Pipeline
from localizer.ranking.bundle import load_shipped_model
from localizer.replay.fixes import iterate_fix_commits, label_fix
from localizer.replay.gold import locate_gold_functions, map_fix_paths
from localizer.replay.past_issues import resolve_tracker_issues
from localizer.replay.runner import MIN_PARALLEL_ISSUES, ReplayOptions, ReplaySource, replay_issues

_REPLAY_OPTIONS = ReplayOptions(at_report=True, require_later_fix=True)
_TRAINED_ON = "The shipped model was trained on its fix."
_UNKNOWN = "Its outcome is unknown, or the clone lacks its commits."


@dataclass(frozen=True)
class BacktestOptions:
    shortlist_size: int
    threshold: float | None
    top: int
    ignore: IgnorePredicate | None
    get_llm: Callable[[PastIssue], LanguageModel] | None = None

    def draft_issue(
        self,
        prompt_tokens: int | None,
        issue: PastIssue,
        request: LocateRequest,
        pipeline: Pipeline,
    ) -> tuple[Draft, tuple[str, ...], tuple[Place, ...]]:
        """Return the draft, and the fix's paths and, with a prompt, functions at its commit."""
        # A model that was learned from this repository has seen the cases.
        model = load_shipped_model(pipeline.encoder.identity).with_threshold(self.threshold)
        arguments = model, self.top, self.shortlist_size, self.ignore, prompt_tokens
        draft, indexer = pipeline.rank(request, *arguments), pipeline.indexer
        paths = map_fix_paths(issue, issue.files, draft.ranking.commit, indexer)
        fixed_paths = paths if prompt_tokens else {}
        functions = locate_gold_functions(issue, fixed_paths, draft.ranking.commit, indexer)
        return draft, tuple(dict.fromkeys(paths.values())), tuple(chain(*functions))


def replay_tracker_issues(
    rows: Sequence[PastIssue],
    earlier: Sequence[PastIssue],
    source: ReplaySource,
    options: BacktestOptions,
    progress: Progress,
) -> Iterator[Replayed]:
    """Yield one result for each id in `rows`. `earlier` and `source.issues` are evidence only."""
    objects = source.indexer.objects
    trained_on = load_shipped_model(source.encoder.identity).trained_on
    issues = {i.id: i for i in resolve_tracker_issues(rows, objects) if i.kind != "judged"}
    cases = []
    for row in {row.id: row for row in rows}.values():
        if (issue := issues.get(row.id)) and issue.fix_key not in trained_on:
            cases.append(issue)
        else:
            yield Replayed(row, None, left_out=_TRAINED_ON if issue else _UNKNOWN)
    earlier = resolve_tracker_issues([row for row in earlier if row.id not in issues], objects)
    fixes = select_fixed_issues([*issues.values(), *earlier, *source.issues])
    # The order of the evidence must not depend on which issues are cases.
    unique = {(fix.fix_commit, fix.id, fix.title): fix for fix in fixes}
    source = replace(source, issues=[unique[key] for key in sorted(unique)])
    yield from _replay_cases(cases, source, options, progress, "Replaying closed issues")


def replay_fix_commits(
    count: int, source: ReplaySource, options: BacktestOptions, progress: Progress
) -> Iterator[Replayed]:
    indexer, trained_on = source.indexer, load_shipped_model(source.encoder.identity).trained_on
    reverted = find_reverted_commits(indexer.objects, indexer.repository.resolve_commit(None))
    new_fixes = (fix for fix in iterate_fix_commits(indexer) if fix.fix_key not in trained_on)
    cases = islice((fix for fix in new_fixes if label_fix(fix, indexer.objects, reverted)), count)
    return _replay_cases(list(cases), source, options, progress, "Replaying fix commits")


def _replay_cases(
    cases: Sequence[PastIssue],
    source: ReplaySource,
    options: BacktestOptions,
    progress: Progress,
    task: str,
) -> Iterator[Replayed]:
    if len(cases) >= MIN_PARALLEL_ISSUES:  # Else each worker would index the same history.
        source.indexer.index_commit(source.indexer.repository.resolve_commit(None))
    issues = {case.id: _to_result_issue(case) for case in cases}
    llms = {case.id: options.get_llm(issues[case.id]) for case in cases if options.get_llm}
    prompt_tokens = min((llm.prompt_tokens for llm in llms.values()), default=None)
    # Only this process calls the language model, whose store cannot be sent to a worker.
    stage = partial(replace(options, get_llm=None).draft_issue, prompt_tokens)
    results = replay_issues(stage, cases, source, _REPLAY_OPTIONS, progress, task)
    with closing(results):
        for issue_id, result in results:
            if isinstance(result, str):
                yield Replayed(issues[issue_id], None, left_out=result)
            else:
                (draft, paths, functions), llm = result, llms.get(issue_id)
                local_result = draft.local_result if llm else None
                yield Replayed(
                    issues[issue_id], draft.rerank(llm), paths, "", local_result, functions
                )


def _to_result_issue(issue: PastIssue) -> PastIssue:
    """Drop the fields that the engine set. A fix commit gets its own date as `created_at`."""
    created_at = issue.known_at if issue.kind == "commit" else issue.created_at
    fix = issue.files, issue.base_commit, issue.fix_commit
    return PastIssue(issue.id, issue.title, issue.body, created_at, issue.known_at, *fix)
