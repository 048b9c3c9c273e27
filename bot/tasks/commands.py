"""Authorizes and runs the `/localize` commands of a comment, once."""

import logging

from bot.context.bot import Bot, RepositoryContext
from bot.core import clock
from bot.core.errors import JobSkipped
from bot.forges.errors import GoneError, suppress_permanent_errors
from bot.forges.interface import Comment, ForgeRole, IssueRef
from bot.rules import commands as syntax
from bot.rules.commands import Command, LocalizeCommand, VerdictCommand
from bot.store.issues import record_skip
from bot.store.tables import HandledCommand, Suggestion
from bot.tasks import eligibility
from bot.tasks.feedback import collect_comment_reactions, record_verdicts
from bot.tasks.issue_thread import IssueThread, fetch_issue, parse_comment_commands
from bot.tasks.suggestions import (
    create_suggestion,
    describe_unknown_ref,
    find_unknown_ref,
    open_engine,
)
from localizer import FetchError, ReportError, RepositoryError, TooLargeError

log = logging.getLogger(__name__)

_OVER_LIMIT_REASON = "the commands for this hour are used up"
_LIMIT_NOTICE = "That was the last `/localize` that I take from you within an hour."
_TOO_LARGE = "This repository is over the size that I am set to read (`LOCALIZER_REPOSITORY_GB`)."
_UNREADABLE = "I cannot read this repository's code. Is it empty? My log has the cause."
_INVALID_CONFIG = "I suggest nothing until the configuration is fixed."
_NO_REF_HINT = "Without one, `/localize` reads the version that the report names."
_HELP = (
    "`/localize` suggests where to look, from this whole thread.",
    "`/localize REF` reads that branch, tag or commit.",
    "`/localize GOOD..BAD` reads `BAD`, and looks for the commit since `GOOD` that broke it.",
    "`/localize confirm PATH` and `/localize reject PATH` record a maintainer's verdict on a file.",
    "`/localize help` shows this list.",
)


class _RoleError(JobSkipped):
    """The author of a command lacks the required role."""


def handle_command(bot: Bot, ref: IssueRef, comment_id: int) -> str:
    bot.require_unpaused()  # The command stays unhandled, so the scan after the pause finds it.
    with bot.open_repository(ref.repository) as context:
        if bot.database.get_row(HandledCommand, context.key, comment_id):
            raise JobSkipped("the command was already handled")
        try:
            comment = context.project.fetch_comment(ref.number, comment_id)
        except GoneError:
            raise JobSkipped("the comment was deleted") from None
        if not (commands := parse_comment_commands(context, comment)):
            raise JobSkipped("the comment holds no command")
        handled = HandledCommand(repository=context.key, comment_id=comment_id)
        try:
            outcome = _execute_commands(context, ref.number, comment, commands)
            if any(isinstance(command, LocalizeCommand) for command in commands):
                handled.user_id = comment.author.id
        except JobSkipped as reason:
            if bot.is_paused:
                raise
            if isinstance(reason, _RoleError):
                handled.user_id, handled.is_refused = comment.author.id, True
            record_skip(bot.database, context.repository, ref.number, str(reason), is_command=True)
            outcome = f"skipped, as {reason}"
        bot.database.save_row(handled)
        return outcome


def find_unhandled_commands(thread: IssueThread) -> list[Comment]:
    """Return the recent unhandled commands, except edited ones: another user may be the editor."""
    context = thread.context
    min_date = max(context.repository.installed_at, clock.now() - eligibility.MAX_ISSUE_AGE)
    unhandled = [
        comment
        for comment in thread.comments
        if min_date <= comment.created_at
        and thread.parse_commands(comment)
        and not context.database.get_row(HandledCommand, context.key, comment.id)
    ]
    return context.project.select_unedited_comments(unhandled)


def run_localize_command(
    thread: IssueThread, comment: Comment, command: LocalizeCommand
) -> tuple[Suggestion | None, list[str]]:
    """Return an unsaved suggestion, or None and the notices that explain why there is none."""
    word = syntax.get_first_word(command.arguments)
    if word.lower() in ("help", "--help") and len(command.arguments.split()) == 1:
        return None, list(_HELP)
    if thread.context.config_errors:
        return None, [_INVALID_CONFIG, *thread.context.config_errors]
    try:
        with open_engine(thread.context) as engine:
            unknown = find_unknown_ref(engine, word)
            if unknown and syntax.looks_like_ref(unknown, len(command.arguments.split()) == 1):
                return None, [f"{describe_unknown_ref(unknown, engine.ref_names())} {_NO_REF_HINT}"]
            ref = "" if unknown else word
            internal = thread.requires_internal_reply(comment)
            suggestion = create_suggestion(thread, engine, internal=internal, ref=ref)
    except ReportError as error:
        return None, [str(error)]
    except FetchError:
        raise
    except RepositoryError as error:
        log.error("%s: %s", thread.context.repository.name, error)
        return None, [_TOO_LARGE if isinstance(error, TooLargeError) else _UNREADABLE]
    suggestion.is_automatic = False
    return suggestion, []


def _execute_commands(
    context: RepositoryContext, number: int, comment: Comment, commands: list[Command]
) -> str:
    """The limits and the role are checked first, since a long thread costs many requests."""
    request = next((c for c in commands if isinstance(c, LocalizeCommand)), None)
    verdicts = [command for command in commands if isinstance(command, VerdictCommand)]
    # Refused commands count separately, or non-members could exhaust the repository's limit.
    counts = context.threads.count_commands(clock.now() - eligibility.LIMIT_WINDOW, is_refused=True)
    if counts[comment.author.id] >= context.bot.limits.commands_per_user:
        raise JobSkipped(_OVER_LIMIT_REASON)
    role = context.project.fetch_role(comment.author)
    if role < ForgeRole.MAINTAINER and not request:
        raise _RoleError("only a maintainer's verdict counts")
    issue = fetch_issue(context, number)
    if role < ForgeRole.MEMBER and not 0 < comment.author.id == issue.author.id:
        raise _RoleError("only the issue's author and members may ask")
    if reason := eligibility.get_command_denial_reason(issue, role):
        raise _RoleError(reason)
    notices = _check_limits(context, comment.author.id, role) if request else []

    thread = IssueThread(context, number, issue)
    if replies := [r for r in thread.list_revisions() if r.command_id == comment.id]:
        thread.clean_up_comments()
        return f"already has comment {replies[-1].comment_id}"
    if verdicts and role >= ForgeRole.MAINTAINER:
        notices += record_verdicts(thread, comment, verdicts)
    thread.require_posting_mode()
    with suppress_permanent_errors("react to the command"):
        context.project.acknowledge_comment(number, comment.id)
    if not request and not notices:
        return "recorded the verdict"
    suggestion, errors = run_localize_command(thread, comment, request) if request else (None, [])
    return _post_reply(thread, comment, suggestion, notices + errors, role)


def _check_limits(context: RepositoryContext, user_id: int, role: ForgeRole) -> list[str]:
    """Raise `JobSkipped` over the hourly limits. Return a notice for the last allowed command."""
    limits, since = context.bot.limits, clock.now() - eligibility.LIMIT_WINDOW
    counts = context.threads.count_commands(since, is_refused=False)
    is_exhausted = counts.total() >= limits.runs_per_repository and role < ForgeRole.MAINTAINER
    if is_exhausted or counts[user_id] >= limits.commands_per_user:
        raise JobSkipped(_OVER_LIMIT_REASON)
    return [_LIMIT_NOTICE] if counts[user_id] + 1 == limits.commands_per_user else []


def _post_reply(
    thread: IssueThread,
    comment: Comment,
    suggestion: Suggestion | None,
    notices: list[str],
    role: ForgeRole,
) -> str:
    internal, keep_answer, as_new_comment = thread.requires_internal_reply(comment), True, False
    if visible := thread.get_visible_comment(internal):
        collect_comment_reactions(thread, visible.bot_comment.comment.id)
        # The old answer may list files that the invalid configuration excludes: collapse it.
        keep_answer = not (_INVALID_CONFIG in notices and visible.bot_comment.answer)
        as_new_comment = not keep_answer or _has_discussion(thread, visible.bot_comment.comment)
    issue = thread.refresh_issue()
    if reason := eligibility.get_command_denial_reason(issue, role):  # Labelled during the run.
        raise JobSkipped(reason)
    return thread.publish_comment(
        suggestion and thread.context.database.save_row(suggestion),
        internal=internal,
        notices=notices,
        keep_answer=keep_answer,
        as_new_comment=as_new_comment,
        command_id=comment.id,
        for_maintainer=bool(suggestion) and role >= ForgeRole.MAINTAINER,
        overridden_reasons=eligibility.get_blocking_reasons(thread.context, issue),
    )


def _has_discussion(thread: IssueThread, after: Comment) -> bool:
    """Return whether anything but commands and the bot's replies follows the comment `after`."""
    return any(
        comment.id not in thread.bot_comments
        and not syntax.has_only_commands(comment.body, thread.context.project.bot_login)
        for comment in thread.comments[thread.comments.index(after) + 1 :]
    )
