"""Reconciles the bot's comment with the current state of an issue, whichever event arrived."""

from bot.context.bot import Bot
from bot.core import clock
from bot.core.errors import JobSkipped
from bot.forges.interface import IssueRef
from bot.queue import catalog
from bot.store import issues
from bot.store.tables import DeferredIssue, Suggestion
from bot.tasks import eligibility
from bot.tasks.commands import find_unhandled_commands
from bot.tasks.feedback import collect_thread_reactions, is_confirmed
from bot.tasks.issue_thread import CODE_RESTRICTED_REASON, IssueThread, VisibleComment
from bot.tasks.suggestions import create_suggestion, describe_low_confidence, open_engine
from localizer import is_confident


def answer_issue(bot: Bot, ref: IssueRef, is_new: bool) -> str:
    with bot.open_repository(ref.repository) as context:
        deferred = bot.database.get_row(DeferredIssue, context.key, ref.number)
        if deferred and not bot.is_paused:  # Nothing is posted during a pause.
            bot.database.delete_rows([deferred])
        thread = IssueThread(context, ref.number)
        issue, repository = thread.issue, context.repository
        for comment in find_unhandled_commands(thread):
            bot.queue.enqueue(catalog.create_command_job(ref, comment.id, f"{clock.now():%FT%T}"))
        # An "opened" event proves that the bot was installed by then, even if it is the first one.
        min_date = clock.now() - eligibility.MAX_ISSUE_AGE
        if is_new and min_date < issue.created_at < repository.installed_at:
            bot.database.update_row(repository, installed_at=issue.created_at)

        if eligibility.get_blocking_reasons(context, issue):
            issues.restrict_suggestions(bot.database, repository, issue.number)
        if outcome := _withdraw_blocked_comments(thread):
            return outcome
        thread.clean_up_comments()
        if not issue.is_open:  # The nightly poll covers only recent comments.
            collect_thread_reactions(thread)
        internal = not issue.readers_have_code_access
        if (visible := thread.get_visible_comment(internal)) and visible.bot_comment.answer:
            return _update_comment(thread, visible)
        try:
            return _create_comment(thread, internal)
        except JobSkipped as reason:
            _record_skip_reason(thread, str(reason))
            raise


def _record_skip_reason(thread: IssueThread, reason: str) -> None:
    """Store `reason`, but keep the original one once the issue is closed or too old."""
    issue = thread.issue
    is_expired = not issue.is_open or issue.created_at < clock.now() - eligibility.MAX_ISSUE_AGE
    if not (is_expired and issues.list_issue_suggestions(*thread.scope)):
        issues.record_skip(*thread.scope, reason, only_if_first=is_expired)


def _withdraw_blocked_comments(thread: IssueThread) -> str | None:
    """Delete the comments that are no longer allowed. Return the outcome if that ends the job."""
    context, issue, reason = thread.context, thread.issue, None
    if not issue.readers_have_code_access:
        thread.withdraw_comments("a reader of the issue cannot read the code", internal=False)
    comments = thread.bot_comments.values()
    has_internal_answer = any(c.answer and c.comment.is_internal for c in comments)
    if has_internal_answer and not context.project.internal_readers_have_code_access():
        thread.withdraw_comments(reason := CODE_RESTRICTED_REASON, internal=True)
    for internal in {bot_comment.comment.is_internal for bot_comment in comments}:
        reasons = eligibility.get_blocking_reasons(context, issue)
        for revision in thread.list_revisions(internal)[-1:]:
            reasons.difference_update(revision.overridden_reasons)
            if not revision.for_maintainer:
                reasons |= eligibility.get_security_reasons(issue)
        if reasons:
            thread.withdraw_comments(reason := min(reasons), internal=internal)
    if not reason:
        return None
    _record_skip_reason(thread, reason)
    return f"removed its comment, as {reason}"


def _create_comment(thread: IssueThread, internal: bool) -> str:
    if thread.was_deleted_by_user(internal):
        raise JobSkipped("its comment was deleted")
    _skip_if(eligibility.get_comment_skip_reason(thread.context, thread.issue))
    suggestion = _get_or_create_suggestion(thread, internal, ref=None)
    if not suggestion.is_confident:
        raise JobSkipped(describe_low_confidence(suggestion))
    thread.require_posting_mode()
    _skip_if(eligibility.get_comment_skip_reason(thread.context, thread.refresh_issue()))
    return thread.publish_comment(suggestion, internal=internal)


def _update_comment(thread: IssueThread, visible: VisibleComment) -> str:
    revision, bot_comment = visible
    if bot_comment.digest == thread.report_digest:
        return f"already has comment {bot_comment.comment.id}"
    if revision.for_maintainer:
        raise JobSkipped("a maintainer asked for its comment")
    _skip_if(eligibility.get_update_skip_reason(thread.context, thread.issue))
    if is_confirmed(thread, visible):
        raise JobSkipped("a maintainer confirmed its comment")
    ref = revision.suggestion.requested_ref if revision.suggestion else None
    suggestion = _get_or_create_suggestion(thread, revision.is_internal, ref)
    thread.require_posting_mode()
    _skip_if(eligibility.get_update_skip_reason(thread.context, thread.refresh_issue()))
    return _withdraw_blocked_comments(thread) or thread.publish_comment(
        suggestion, internal=revision.is_internal, overridden_reasons=revision.overridden_reasons
    )


def _get_or_create_suggestion(thread: IssueThread, internal: bool, ref: str | None) -> Suggestion:
    """One report text counts as one run, however many labels, retries and scans trigger a job."""
    context, config, digest = thread.context, thread.context.config, thread.report_digest
    stored = reversed(issues.list_issue_suggestions(*thread.scope))
    unshown = next((s for s in stored if s.is_automatic and s.report_digest == digest), None)
    if not unshown or any(unshown.id == r.suggestion_id for r in thread.list_revisions()):
        unshown = None
        eligibility.defer_if_over_limit(context, thread.issue)
    elif unshown.text and ref is None:
        # The configured threshold may have been lowered since.
        is_due = unshown.is_confident or is_confident(unshown.confidence, config.get_threshold(1))
        if config.mode == "shadow" or not is_due:
            return unshown
    with open_engine(context) as engine:
        suggestion = create_suggestion(thread, engine, internal=internal, ref=ref)
    if unshown and not context.threads.list_feedback(id=unshown.id):
        return issues.replace_suggestion(context.database, unshown, suggestion)
    return context.database.save_row(suggestion)


def _skip_if(reason: str | None) -> None:
    if reason:
        raise JobSkipped(reason)
