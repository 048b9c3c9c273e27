"""Runs past issues through the pipeline as of their dates, on every core."""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from itertools import batched
from pathlib import Path

from localizer.core.errors import ReportError, RepositoryError
from localizer.core.issues import PastIssue, select_fixed_issues
from localizer.core.progress import Progress, ignore_progress, quiet_model_libraries
from localizer.encoding.encoder import Encoder
from localizer.git.log import contains_change, find_commit_at, find_unreachable_commits
from localizer.index.files import parse_log
from localizer.index.indexer import Indexer
from localizer.index.process_pool import map_in_workers
from localizer.pipeline.commit_choice import LocateRequest
from localizer.pipeline.pipeline import EmbeddingMode, Pipeline, get_faiss_marker

MIN_PARALLEL_ISSUES = 48
_ISSUES_PER_BATCH = 6
_ISSUES_PER_POOL = 192  # A worker's memory grows with each commit that it loads.

type Stage[Result] = Callable[[PastIssue, LocateRequest, Pipeline], Result]
# The issue's id, and the stage's result or the message of its error.
type StageResult[Result] = tuple[str, Result | str]


@dataclass(frozen=True)
class ReplayOptions:
    at_report: bool = False  # If false, read `base_commit`; if true, choose the commit.
    margin_days: float = 0  # History ends this many days before the report.
    with_methods: bool = True
    embedding_mode: EmbeddingMode | None = None  # By default, as in production.
    extra_signals: tuple[str, ...] = ()
    require_later_fix: bool = False  # Raise `ReportError` if the commit contains the fix.

    def compute_as_of(self, issue: PastIssue) -> datetime:
        return issue.created_at - timedelta(days=self.margin_days)


@dataclass(frozen=True)
class ReplaySource:
    """A repository and all its known `issues`. The fixed ones are evidence for later reports."""

    indexer: Indexer
    home: Path
    encoder: Encoder
    issues: Sequence[PastIssue]

    @cached_property
    def _uses_faiss(self) -> bool:
        return get_faiss_marker(self.indexer, self.encoder).exists()

    def get_embedding_mode(self, options: ReplayOptions) -> EmbeddingMode:
        """Where `index` has embedded the repository, production searches the head with FAISS."""
        return options.embedding_mode or ("head" if self._uses_faiss else "on-demand")


def create_replay_request(
    issue: PastIssue, pipeline: Pipeline, options: ReplayOptions
) -> LocateRequest:
    """Return the request that production made for `issue`, at a commit that lacks its fix."""
    objects, base, exact_fix = pipeline.indexer.objects, issue.base_revision, issue.exact_fix_commit
    create_request = partial(
        pipeline.create_request, issue.title, issue.body, as_of=options.compute_as_of(issue)
    )
    if base and (issue.kind == "judged" or not options.at_report):
        return create_request(base, head=base)

    def may_contain_fix(commit: str) -> bool:
        if not exact_fix:  # The date may be inexact too, so only ancestors of `base` are safe.
            return issue.is_fix and bool(find_unreachable_commits(objects, [commit], [base]))
        contains_fix = contains_change(objects, base, exact_fix, [commit])
        if options.require_later_fix and (contains_fix or issue.known_at <= issue.created_at):
            raise ReportError("The fix is older than the report.")
        return contains_fix

    head = base
    if issue.kind != "commit":
        tip = pipeline.indexer.repository.resolve_commit(None) if exact_fix or not base else base
        head = find_commit_at(objects, tip, issue.created_at)
    if may_contain_fix(head):
        head = find_commit_at(objects, base, issue.created_at)
    request = create_request(head=head)
    if request.choice.commit != head and may_contain_fix(request.choice.commit):
        return request.fall_back_to_head("may contain the fix")
    return request


def replay_issues[Result](
    stage: Stage[Result],
    issues: Sequence[PastIssue],
    source: ReplaySource,
    options: ReplayOptions,
    progress: Progress,
    task: str,
) -> Generator[StageResult[Result]]:
    """Run `stage` on each issue's request, and yield the results in order of completion.

    From `MIN_PARALLEL_ISSUES` issues on, `stage` is pickled for worker processes.
    """
    if not issues:
        return
    # Issues that are close in time share nearly all their files.
    by_date = sorted(issues, key=lambda issue: issue.created_at)
    clone, home, mode = source.indexer.path, source.home, source.get_embedding_mode(options)
    fixed_issues = select_fixed_issues(source.issues)

    def create_handler(encoder: Encoder) -> Callable[..., list[StageResult[Result]]]:
        indexer = Indexer(clone, home, ignore_progress, cache_documents=True)
        pipeline = Pipeline(indexer, encoder, fixed_issues, embedding_mode=mode)
        return lambda batch: [(i.id, _run_stage(stage, i, pipeline, options)) for i in batch]

    def run_batches() -> Generator[list[StageResult[Result]]]:
        if len(issues) < MIN_PARALLEL_ISSUES:
            yield from map(create_handler(source.encoder), batched(by_date, 1, strict=True))
            return
        start = partial(_start_worker, create_handler, source.encoder.name, source.encoder.adapter)
        for chunk in batched(by_date, _ISSUES_PER_POOL, strict=False):
            yield from map_in_workers(start, batched(chunk, _ISSUES_PER_BATCH, strict=False))

    progress(task, done := 0, len(issues))
    with closing(run_batches()) as batches:  # Kills the workers if the consumer stops or raises.
        for results in batches:
            yield from results
            progress(task, done := done + len(results), len(issues))


def _run_stage[Result](
    stage: Stage[Result], issue: PastIssue, pipeline: Pipeline, options: ReplayOptions
) -> Result | str:
    try:
        with pipeline.indexer.translate_errors():
            if base := issue.base_commit:
                issue = replace(issue, base_commit=pipeline.indexer.repository.resolve_commit(base))
            return stage(issue, create_replay_request(issue, pipeline, options), pipeline)
    except (ReportError, RepositoryError) as error:
        return str(error)


def _start_worker[Handler](
    create_handler: Callable[[Encoder], Handler], encoder_name: str, adapter: str
) -> Handler:
    quiet_model_libraries()
    parse_log.setLevel(logging.WARNING)
    (encoder := Encoder(encoder_name, adapter)).load()
    return create_handler(encoder)
