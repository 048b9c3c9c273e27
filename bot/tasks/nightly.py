"""The nightly job: collect, score, backtest, retrain, and promote only a better model."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date, datetime, timedelta
from importlib.metadata import version

from bot.context.bot import Bot, RepositoryContext
from bot.core import clock
from bot.core.errors import JobSkipped
from bot.forges.errors import GoneError
from bot.forges.interface import RepositoryRef
from bot.queue import catalog
from bot.store.closed_issues import load_track_record, score_suggestions
from bot.store.issues import mark_comment_deleted
from bot.store.jobs import ProgressKind, track_progress
from bot.store.models import find_last_test_date, record_training_run, replace_model
from bot.store.repositories import list_active_repositories
from bot.store.retention import find_issues_with_text, list_unverified_issues
from bot.tasks import retention
from bot.tasks.backtest import update_backtest
from bot.tasks.collection import collect_closed_issues
from bot.tasks.examples import load_past_issues
from bot.tasks.feedback import collect_reactions
from bot.tasks.llm import update_calibration
from localizer import Progress

NIGHTLY_HOUR = 3  # UTC.
_MAX_EXAMPLES = 1000
_REACTION_POLL_PERIOD = timedelta(days=14)
_MAX_COMMENTS_POLLED = _MAX_ISSUES_VERIFIED = 300  # Each night, to save the rate limit.


def get_last_nightly_date(now: datetime) -> date:
    return (now - timedelta(hours=NIGHTLY_HOUR)).date()


def schedule_nightly_jobs(bot: Bot, iso_date: str) -> None:
    for repository in list_active_repositories(bot.database):
        bot.queue.enqueue(catalog.create_training_job(repository.ref, iso_date))


def run_nightly_job(bot: Bot, ref: RepositoryRef) -> str:
    _require_repository(bot, ref.key)
    with bot.open_repository(ref) as context, ExitStack() as cleanup:
        # A training run may cache text that is withdrawn meanwhile, and a pinned model has no run.
        cleanup.callback(retention.schedule_example_pruning, bot, context.repository)
        cleanup.callback(bot.database.truncate_wal)
        collect_closed_issues(context)
        _delete_withdrawn_text(context)
        _collect_recent_reactions(context)
        score_suggestions(bot.database, context.repository)
        update_calibration(context)
        if bot.is_backtest_enabled and not context.config_errors:
            with _track_cancellable(context, "backtest") as progress:
                update_backtest(context, progress)
        scored, answered, correct = load_track_record(bot.database, context.repository)
        summary = f"{scored} closed issues scored, {answered} answered, {correct} right"
        return f"{summary}; {_train_model(context)}"


def _require_repository(bot: Bot, key: str) -> None:
    if not bot.has_repository(key):
        raise JobSkipped("the repository was removed")


def _delete_withdrawn_text(context: RepositoryContext) -> None:
    """GitLab sends no event for a deleted issue, and any event can be lost."""
    if numbers := find_issues_with_text(context.database, context.key):
        for number in numbers - context.project.select_citable_issues(numbers):
            retention.delete_issue_text(context.bot, context.repository, number)
    # Only the forge knows of edits from before revision 0004, so no migration can apply them.
    for number in list_unverified_issues(context.database, context.key, _MAX_ISSUES_VERIFIED):
        retention.sync_issue(context.bot, context.repository, context.project, number)


def _collect_recent_reactions(context: RepositoryContext) -> None:
    revisions_by_comment, since = defaultdict(list), clock.now() - _REACTION_POLL_PERIOD
    for revision in context.threads.list_recent_revisions(since, _MAX_COMMENTS_POLLED):
        revisions_by_comment[revision.comment_id or 0].append(revision)
    for comment_id, revisions in revisions_by_comment.items():
        try:
            collect_reactions(context, revisions)
        except GoneError:
            mark_comment_deleted(context.database, context.repository, comment_id)


@contextmanager
def _track_cancellable(context: RepositoryContext, kind: ProgressKind) -> Iterator[Progress]:
    """Yield a callback that stores progress, and ends the job if the repository was removed."""

    def report_progress(task: str, done: int, total: int) -> None:
        _require_repository(context.bot, context.key)
        store_progress(task, done, total)

    with track_progress(context.database, context.key, kind) as store_progress:
        yield report_progress


def _train_model(context: RepositoryContext) -> str:
    engines, repository = context.bot.engines, context.repository
    bundle = engines.load_bundle(repository)
    if repository.is_pinned and not bundle.is_outdated:
        return "its model is pinned"
    issues = load_past_issues(context.database, repository)
    with _track_cancellable(context, "training") as progress, context.fetch_clone() as cache:
        engine = engines.create_engine(cache, bundle=bundle, progress=progress)
        inputs = version("localizer"), engine.published("HEAD"), issues
        digest = retention.compute_digest((*inputs, "outdated") if bundle.is_outdated else inputs)
        if digest == repository.training_digest:
            return "nothing new to learn from"
        tested_at = find_last_test_date(context.database, context.key)
        days_since_test = (clock.now() - tested_at) / timedelta(days=1) if tested_at else None
        lesson = engine.learn(issues, most=_MAX_EXAMPLES, days_since_test=days_since_test)
    old_id, run_id = repository.model_id, record_training_run(context.database, repository, lesson)
    if bundle.is_outdated and lesson.scores:
        replace_model(context.database, repository, old_id, run_id if lesson.promoted else None)
    context.database.update_row(repository, training_digest=digest)
    return f"{'promoted a new' if lesson.promoted else 'kept its'} model. {lesson.reason}"
