"""The backtest: what the bot would have posted on closed issues, or on a clone's fix commits."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import partial
from importlib.metadata import version

from pydantic import TypeAdapter

from bot.context.bot import RepositoryContext
from bot.core.errors import StartupError
from bot.rules.config import parse_config
from bot.rules.options import Config
from bot.rules.triage import get_text_skip_reason
from bot.store.closed_issues import ClosedIssueStore, count_by_late_edit
from bot.store.database import Database
from bot.store.tables import RepositoryRecord
from bot.tasks.backtest_comparison import LlmCase, LlmComparison, compare_cases
from bot.tasks.examples import to_past_issue
from bot.tasks.llm import create_backtest_llm, select_endpoint
from bot.tasks.retention import compute_digest
from localizer import HitCounts, PastIssue, Progress, Replayed, is_confident, is_hit
lazy from localizer import LanguageModel, Localizer

DEFAULT_CASE_COUNT = 100
_CASE_VERSION = 4  # Increase it when a replay can give another result.
_CONFIG_PATHS = [f".{f}/localizer.{e}" for f in ("github", "gitlab") for e in ("yml", "yaml")]
_ISSUE_CAVEATS = (
    "Each issue is replayed on the code, history, releases and fixed issues of its opening date.",
    "A comment is right if the fix changed a file that it shows. "
    "On an issue that was closed with no change, it is wrong.",
    "Labels are not applied: they are not stored, and most come later. Nor are mode and limits.",
    "A change to `files` or `ignore_paths` applies from the next nightly run.",
    "Duplicates, issues edited after their resolution, and unknown fixes are not counted.",
)
_COMMIT_CAVEATS = (
    "This is optimistic: a commit's message is written after the fix and often names the code, "
    "and no case is a question or a feature request.",
    "Each message is replayed on the code before its commit, and history until 14 days before.",
    "A comment is right if the commit changed a file that it shows.",
    "Reverts, cleanups, very large changes and fixes in the model's training set are not counted.",
)
_MODEL_CAVEAT = "The shipped model answers, since one trained here may have seen these cases."
_LLM_CAVEAT = "The language model may have been trained on these fixes, if they are public."
_FINAL_LLM_FAILURES = (None, "invalid", "rejected")  # After any other, the next run asks again.


@dataclass(frozen=True)
class BacktestCase:
    """The field names are keys of stored JSON and of `backtest --json`."""

    id: str  # The issue's number, or the fix commit's id.
    title: str
    reported_at: datetime
    commit: str  # The one that was ranked.
    confidence: float
    files: tuple[str, ...]  # Those that the comment would show.
    fix_commit: str | None  # None if the issue was closed with no change.
    fixed: tuple[str, ...]  # The fix's files, with their paths at `commit`.
    would_comment: bool  # Set for a report's threshold by `apply_threshold`.
    is_hit: bool  # Independent of `would_comment`.
    objection: str  # The reason to skip it at any confidence, or "".
    llm: LlmCase | None = None  # Set if a language model was enabled.

    def apply_threshold(self, threshold: float) -> BacktestCase:
        return replace(self, would_comment=self.allows_comment(self.confidence, threshold))

    def allows_comment(self, confidence: float, threshold: float) -> bool:
        return bool(self.files) and not self.objection and is_confident(confidence, threshold)


@dataclass(frozen=True)
class BacktestReport:
    cases: Sequence[BacktestCase]  # Newest first.
    is_optimistic: bool  # The cases are commits, not issues.
    left_out: int = 0  # The number that could not be replayed.
    threshold: float | None = None

    @property
    def counts(self) -> HitCounts:
        return HitCounts.count((case.would_comment, case.is_hit) for case in self.cases)

    @property
    def llm_comparison(self) -> LlmComparison | None:
        cases = [
            (c.llm, c.allows_comment(c.llm.local.confidence, self.threshold or 0), c.would_comment)
            for c in self.cases
            if c.llm
        ]
        fixed_cases = [case.llm for case in self.cases if case.llm and case.fix_commit]
        return compare_cases(cases, fixed_cases) if cases else None

    @property
    def summary(self) -> str:
        kind = "fix commit" if self.is_optimistic else "closed issue"
        if not (counts := self.counts).scored:
            return f"No {kind} has been replayed."
        subject = f"{counts.scored} {kind}s" if counts.scored > 1 else kind
        subject += " (an optimistic test)" if self.is_optimistic else ", fixed or not"
        return (
            f"On your last {subject}, Localizer would have commented on {counts.answered} "
            f"and been right on {counts.correct}."
        )

    @property
    def caveats(self) -> Sequence[str]:
        caveats = [*(_COMMIT_CAVEATS if self.is_optimistic else _ISSUE_CAVEATS), _MODEL_CAVEAT]
        if any(case.llm for case in self.cases):
            caveats.append(_LLM_CAVEAT)
        if self.left_out:
            causes = "the clone lacks the code or the text is empty"
            if not self.is_optimistic:
                causes = f"the fix came before the report, the model was trained on it, {causes}"
            caveats.append(f"{self.left_out} more could not be replayed, because {causes}.")
        return caveats


_parse_case = TypeAdapter(BacktestCase).validate_python


def update_backtest(
    context: RepositoryContext, progress: Progress, last: int = DEFAULT_CASE_COUNT
) -> None:
    """Replay each of the `last` closed issues whose case is missing or stale. It can resume."""
    store = context.closed_issues
    stored_digests = store.trim_cases(max(last, DEFAULT_CASE_COUNT))
    issues = list(map(to_past_issue, store.list_newest_issues(last)))
    # A late edit may describe events after the replayed issue.
    fixed = [row for row in store.list_fixed_issues() if not row.edited_late]
    fix_dates = sorted(row.closed_at for row in fixed)
    digests = {issue.id: _compute_case_digest(context, issue, fix_dates) for issue in issues}
    if not (stale := [i for i in issues if digests[i.id] != stored_digests.get(int(i.id))]):
        return
    config, earlier = context.config, list(map(to_past_issue, fixed))
    with context.fetch_clone() as cache:
        engine = context.bot.engines.create_engine(cache, progress=progress)
        context.database.update_row(context.repository, backtest_threshold=engine.threshold)
        endpoint = select_endpoint(context)
        get_llm = (
            None if isinstance(endpoint, str) else partial(create_backtest_llm, context, endpoint)
        )
        results = engine.backtest(
            stale, earlier=earlier, top=config.files, ignore=config.ignore, get_llm=get_llm
        )
        with closing(results):
            for replayed in results:
                case = _create_case(replayed, context.project.is_public)
                if fields := asdict(case) if case else None:  # The issue's row has these two.
                    del fields["title"], fields["reported_at"]
                issue_id, result = replayed.issue.id, replayed.result
                is_final = not result or result.llm_failure in _FINAL_LLM_FAILURES
                store.save_case(int(issue_id), digests[issue_id] if is_final else "", fields)


def load_backtest(
    database: Database, repository: RepositoryRecord, last: int = DEFAULT_CASE_COUNT
) -> BacktestReport:
    cases = [
        _parse_case(case | {"title": title, "reported_at": date}) if case else None
        for title, date, case in ClosedIssueStore(database, repository).list_cases(last)
    ]
    threshold = repository.get_threshold(repository.backtest_threshold)
    return _create_report(cases, threshold, is_optimistic=False)


def count_excluded_issues(database: Database, key: str, report: BacktestReport) -> dict[str, int]:
    """Count the closed issues that have no case in `report`, by reason."""
    limit, usable_count = DEFAULT_CASE_COUNT, count_by_late_edit(database, key, edited_late=False)
    return {
        "edited after the fix or the closing": count_by_late_edit(database, key, edited_late=True),
        f"older than the last {limit}": max(0, usable_count - limit),
        "that could not be replayed": report.left_out,
        "not replayed yet": min(usable_count, limit) - len(report.cases) - report.left_out,
    }


def run_local_backtest(
    engine: Localizer, llm: LanguageModel | None, last: int = DEFAULT_CASE_COUNT
) -> BacktestReport:
    config = load_local_config(engine)
    get_llm = (lambda _: llm) if llm and config.llm else None
    results = engine.backtest(last=last, top=config.files, ignore=config.ignore, get_llm=get_llm)
    cases = [_create_case(replayed, is_public=False) for replayed in results]
    return _create_report(cases, config.get_threshold(engine.threshold), is_optimistic=True)


def load_local_config(engine: Localizer) -> Config:
    """Return the configuration at HEAD. Raise `StartupError` if it has errors."""
    texts = engine.read(_CONFIG_PATHS)
    path = next((path for path in _CONFIG_PATHS if path in texts), None)
    config, errors = parse_config(path, texts[path].encode()) if path else (Config(), [])
    if config is None:
        raise StartupError(" ".join(errors))
    return config


def _compute_case_digest(
    context: RepositoryContext, issue: PastIssue, fix_dates: Sequence[datetime]
) -> str:
    """Hash the inputs of the case for `issue`."""
    config, encoder = context.config, context.bot.engines.encoder
    versions = version("localizer"), _CASE_VERSION, encoder.name + encoder.adapter
    options = config.files, config.ignore_paths, context.project.is_public
    # With the exact count of earlier fixes, trimming an old one would invalidate every case.
    magnitude = bisect_right(fix_dates, issue.created_at).bit_length()
    inputs: list[object] = [versions, options, (issue, magnitude)]
    if (llm := context.bot.llm_settings) and config.llm:
        inputs.append((llm.url, llm.model, llm.prompt_tokens, llm.reply_tokens))
    return compute_digest(tuple(inputs))


def _create_case(replayed: Replayed, is_public: bool) -> BacktestCase | None:
    issue, result = replayed.issue, replayed.result
    if not result:
        return None
    files = tuple(file.path for file in result.select_shown_files(len(result.files)))
    return BacktestCase(
        id=issue.id,
        title=issue.title,
        reported_at=issue.created_at,
        commit=result.commit,
        confidence=result.confidence,
        files=files,
        fix_commit=issue.fix_commit,
        fixed=replayed.fixed,
        would_comment=False,
        is_hit=is_hit(files, replayed.fixed),
        objection=get_text_skip_reason(issue.title, issue.body, is_public=is_public),
        llm=LlmCase.from_replay(replayed),
    )


def _create_report(
    cases: Sequence[BacktestCase | None], threshold: float | None, *, is_optimistic: bool
) -> BacktestReport:
    """`threshold` is None only before the first replay, when `cases` is empty."""
    replayed = [case.apply_threshold(threshold or 0) for case in cases if case]
    replayed.sort(key=lambda case: (case.reported_at, case.id), reverse=True)
    return BacktestReport(replayed, is_optimistic, len(cases) - len(replayed), threshold)
