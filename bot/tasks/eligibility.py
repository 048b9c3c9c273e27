"""The reasons that prevent a comment, and the hourly limits. Each reason can follow "as"."""

from collections import Counter
from datetime import timedelta

from bot.context.bot import RepositoryContext
from bot.core import clock
from bot.core.errors import JobSkipped
from bot.core.settings import Limits
from bot.forges.interface import ForgeIssue, ForgeRole
from bot.rules import triage
from bot.store.tables import DeferredIssue

MAX_ISSUE_AGE = timedelta(hours=48)
LIMIT_WINDOW = timedelta(hours=1)


def get_security_reasons(issue: ForgeIssue) -> set[str]:
    """Return the blocking reasons that only a maintainer may override."""
    return _describe_labels(triage.find_security_labels(issue))


def get_blocking_reasons(context: RepositoryContext, issue: ForgeIssue) -> set[str]:
    """Return the reasons that block an automatic comment on `issue` and delete an existing one."""
    reasons = get_security_reasons(issue)
    if not context.config_errors:
        reasons |= _describe_labels(triage.find_blocking_labels(issue, context.config))
    if reason := triage.get_text_skip_reason(issue.title, issue.body, is_public=issue.is_public):
        reasons.add(reason)
    return reasons


def get_command_denial_reason(issue: ForgeIssue, role: ForgeRole) -> str | None:
    """Return why a user with `role` may not request a comment on `issue`, or None."""
    if role < ForgeRole.MAINTAINER and (reasons := get_security_reasons(issue)):
        return f"{min(reasons)}, so only a maintainer may ask"
    return None


def get_update_skip_reason(context: RepositoryContext, issue: ForgeIssue) -> str | None:
    conditions = {
        "it is closed": not issue.is_open,
        "it is locked": issue.is_locked,
        "the repository is archived": context.project.is_archived,
    }
    return next(filter(conditions.get, conditions), None) or context.config_skip_reason


def get_comment_skip_reason(context: RepositoryContext, issue: ForgeIssue) -> str | None:
    blocking_reason = min(get_blocking_reasons(context, issue), default=None)
    if reason := blocking_reason or get_update_skip_reason(context, issue):
        return reason
    conditions = {
        "the mode is on-demand": context.config.mode == "on-demand",
        "a bot opened it": issue.author.is_bot,
        "it is older than 48 hours": issue.created_at < clock.now() - MAX_ISSUE_AGE,
        "it is older than the installation": issue.created_at < context.repository.installed_at,
        "it lacks a required label": not triage.has_required_label(issue, context.config),
    }
    return next(filter(conditions.get, conditions), None)


def defer_if_over_limit(context: RepositoryContext, issue: ForgeIssue) -> None:
    """If a run on `issue` would exceed a limit, store it for a later scan and skip the job."""
    run_counts = context.threads.count_automatic_runs(clock.now() - LIMIT_WINDOW)
    if reason := _find_exceeded_limit(context.bot.limits, run_counts, issue.author.id):
        ids = {"issue_number": issue.number, "issue_id": issue.id, "author_id": issue.author.id}
        context.database.save_row(DeferredIssue(repository=context.key, **ids))
        raise JobSkipped(reason)


def select_due_issues(context: RepositoryContext) -> list[DeferredIssue]:
    """Return the deferred issues that the limits now allow, oldest first."""
    run_counts, due = context.threads.count_automatic_runs(clock.now() - LIMIT_WINDOW), []
    for deferred in context.threads.list_deferred_issues():
        if not _find_exceeded_limit(context.bot.limits, run_counts, deferred.author_id):
            run_counts[deferred.author_id] += 1
            due.append(deferred)
    return due


def _describe_labels(labels: set[str]) -> set[str]:
    return {f"it is marked {label!r}" for label in labels}


def _find_exceeded_limit(limits: Limits, run_counts: Counter[int], author_id: int) -> str | None:
    if run_counts.total() >= limits.runs_per_repository:
        return "the repository has had its automatic runs for this hour"
    if run_counts[author_id] >= limits.runs_per_author:
        return "its author has had the runs for this hour"
    return None
