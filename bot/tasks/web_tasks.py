"""The tasks that a page delegates to a worker: try a report, add a file, and post a suggestion."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from bot.context.bot import Bot, RepositoryContext
from bot.core.errors import JobSkipped
from bot.core.logs import redact_secrets
from bot.core.markup import format_code_span
from bot.forges.errors import ForgeError, TemporaryForgeError
from bot.store.database import Database
from bot.store.issues import list_issue_suggestions
from bot.store.tables import RepositoryRecord, Suggestion, WebTask
from bot.store.verdicts import list_rejected_files, load_verdicts, record_verdict
from bot.tasks.comment_format import render_answer
from bot.tasks.eligibility import get_blocking_reasons
from bot.tasks.feedback import collect_comment_reactions, resolve_path
from bot.tasks.file_verdicts import apply_file_verdicts, load_file_verdicts
from bot.tasks.issue_thread import IssueThread
from bot.tasks.llm import select_trial_llm
from bot.tasks.retention import compute_digest
from bot.tasks.suggestions import (
    deserialize_result,
    find_similar_reports,
    open_engine,
    preview_report,
)
from localizer import Localization, LocalizerError, ReportError, TooLargeError

log = logging.getLogger(__name__)

_MAX_LISTED_PATHS = 5


def run_web_task(bot: Bot, task_id: str) -> None:
    """Run the task and store its result or error. A user is waiting, so errors are not retried."""
    task = bot.database.get_row(WebTask, task_id)
    repository = task and bot.database.get_row(RepositoryRecord, task.repository)
    if not task or not repository or task.answer:
        return
    try:
        with bot.open_repository(repository.ref) as context:
            answer = _dispatch_task(context, task)
    except JobSkipped as reason:
        answer = {"refusal": f"Nothing was done, as {str(reason).rstrip('.')}."}
    except (ReportError, TooLargeError, ForgeError) as error:
        answer = {"refusal": redact_secrets(str(error))}
    except Exception as error:  # Its message may reveal details of this machine.
        log.error("%s: %s", repository.name, error, exc_info=not isinstance(error, LocalizerError))
        answer = {"refusal": "The bot cannot do that now. Its log has the cause."}
    bot.database.update_row(task, answer=answer)


def _dispatch_task(context: RepositoryContext, task: WebTask) -> dict[str, Any]:
    if task.kind == "try":
        with open_engine(context) as engine:
            is_public, llm = context.project.is_public, select_trial_llm(context)
            return preview_report(engine, context.config, llm, **task.request, is_public=is_public)
    if not (suggestion := context.database.get_row(Suggestion, task.request["suggestion"])):
        raise JobSkipped("the issue was deleted or moved")
    return {"add": _add_file, "post": _post_suggestion}[task.kind](context, task, suggestion)


def _add_file(context: RepositoryContext, task: WebTask, suggestion: Suggestion) -> dict[str, Any]:
    paths = sorted(resolve_path(context, suggestion, task.request["path"], may_be_new=True))
    raw_path = format_code_span(task.request["path"])
    if not paths:
        return {"refusal": f"{raw_path} names no file at `{suggestion.result['commit'][:7]}`."}
    if len(paths) > 1:
        examples = ", ".join(map(format_code_span, paths[:_MAX_LISTED_PATHS]))
        return {"refusal": f"{raw_path} names {len(paths)} files, such as {examples}."}
    record_verdict(context.database, suggestion, task.user_id, paths[0], approves=True)
    return {"done": f"Confirmed {format_code_span(paths[0])}.", "path": paths[0]}


def _post_suggestion(
    context: RepositoryContext, task: WebTask, suggestion: Suggestion
) -> dict[str, Any]:
    """Post `suggestion` if `task` has the digest of the current preview. Else return that."""
    if context.config_skip_reason:
        raise JobSkipped(context.config_skip_reason)
    thread, database = IssueThread(context, suggestion.issue_number), context.database
    visible_comments = filter(None, map(thread.get_visible_comment, (False, True)))
    if any(visible.revision.suggestion_id == suggestion.id for visible in visible_comments):
        thread.clean_up_comments()
        return {"done": "It is posted."}
    if suggestion.report_digest != thread.report_digest:
        raise JobSkipped("the report has changed since. Write `/localize` in the issue")
    if list_issue_suggestions(*thread.scope)[-1].id != suggestion.id:
        raise JobSkipped("the issue has a later suggestion")
    # A suggestion that may have read internal notes must not be posted in public.
    internal = not thread.issue.readers_have_code_access or (
        suggestion.requested_ref is not None and any(c.is_internal for c in thread.comments)
    )
    verdicts = load_verdicts(database, [suggestion.id])[suggestion.id]
    rejected_paths = list_rejected_files(suggestion, verdicts)
    result, text, paths = _render_reviewed_answer(thread, suggestion, rejected_paths, internal)
    if visible := thread.get_visible_comment(internal):
        collect_comment_reactions(thread, visible.bot_comment.comment.id)
    reasons = sorted(get_blocking_reasons(context, thread.refresh_issue()))
    is_edit = bool(visible)
    preview = {"text": text, "is_internal": internal, "objections": reasons, "is_edit": is_edit}
    if task.request.get("digest") != (digest := compute_digest(preview)):
        return {"preview": preview | {"digest": digest, "result": asdict(result), "files": paths}}
    # A thumbs-up on the comment replaces the verdict on the whole, and must not approve these.
    omitted_paths = set(rejected_paths).difference(verdicts)
    with _store_review(task, suggestion, text, omitted_paths, database):
        thread.publish_comment(
            suggestion, internal=internal, for_maintainer=True, overridden_reasons=reasons
        )
    return {"done": "It is posted."}


@contextmanager
def _store_review(
    task: WebTask, suggestion: Suggestion, text: str, rejected_paths: set[str], database: Database
) -> Iterator[None]:
    """Store `text` and `rejected_paths`, and undo both if the block is refused.

    They are stored first because the comment may exist after a crash or a temporary error.
    """
    old_text = suggestion.text
    database.update_row(suggestion, text=text)
    for path in rejected_paths:
        record_verdict(database, suggestion, task.user_id, path, approves=False)
    try:
        yield
    except (JobSkipped, ForgeError) as error:
        if not isinstance(error, TemporaryForgeError):
            database.update_row(suggestion, text=old_text)
            for path in rejected_paths:
                record_verdict(database, suggestion, task.user_id, path, approves=None)
        raise


def _render_reviewed_answer(
    thread: IssueThread, suggestion: Suggestion, rejected_paths: list[str], internal: bool
) -> tuple[Localization, str, list[str]]:
    """Return the result, text and paths of `suggestion` with the maintainers' verdicts applied."""
    with open_engine(thread.context) as engine:
        # An issue that the stored text cites may have become confidential.
        similar = find_similar_reports(thread, engine, thread.issue.body)
        verdicts = dict.fromkeys(rejected_paths, False)
        verdicts |= load_file_verdicts(thread, engine, internal=internal)
        result = apply_file_verdicts(deserialize_result(suggestion.result), verdicts, engine)
        count = sum(verdicts.get(file.path, file.path in suggestion.files) for file in result.files)
        if not count:
            raise JobSkipped("all its files were rejected")
        return result, *render_answer(result, count, similar, thread.context.project, engine.read)
