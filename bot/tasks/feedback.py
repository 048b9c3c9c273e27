"""Stores maintainers' commands and reactions, on the suggestion that was visible at their time."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from urllib.parse import unquote

from bot.context.bot import RepositoryContext
from bot.core.markup import format_code_span
from bot.forges.errors import GoneError
from bot.forges.interface import Comment, ForgeRole
from bot.rules.commands import VerdictCommand
from bot.store.closed_issues import map_paths_to_head
from bot.store.tables import CommentRevision, Feedback, Suggestion
from bot.tasks.file_verdicts import MAX_PATHS, list_verdict_commands, match_paths
from bot.tasks.issue_thread import IssueThread, VisibleComment
from bot.tasks.suggestions import open_engine

_NO_SUGGESTION = "There was no suggestion to judge. Ask for one with `/localize`."
_NO_PATH = "Name a file, as in `/localize confirm src/app.py`."
_FILE_VIEW = r"(?:blob|blame|raw|edit)/(?P<ref_and_path>[^?#]+)"
_MAX_QUOTE_LENGTH, _MAX_REF_SEGMENTS = 200, 6


def record_verdicts(
    thread: IssueThread, comment: Comment, verdicts: Sequence[VerdictCommand]
) -> list[str]:
    """Store the `verdicts` of a maintainer's `comment`, and return a notice for each error."""
    context, internal = thread.context, thread.requires_internal_reply(comment)
    revisions = thread.list_revisions(internal) or thread.list_revisions(False)
    answers = [revision for revision in revisions if revision.suggestion]
    if not (suggestion := _find_suggestion_at(answers, comment.created_at)):
        return [] if any(c.answer for c in thread.bot_comments.values()) else [_NO_SUGGESTION]
    stored = context.threads.list_feedback(id=suggestion.id)  # Also from an interrupted attempt.
    context.database.delete_rows(row for row in stored if row.comment_id == comment.id)
    notices = [] if all(verdict.paths for verdict in verdicts) else [_NO_PATH]
    entries = [(path, verdict.confirms) for verdict in verdicts for path in verdict.paths]
    for raw_path, confirms in entries[:MAX_PATHS]:
        paths = resolve_path(context, suggestion, raw_path, may_be_new=confirms)
        if len(paths) == 1:
            verdict = {"approves": confirms, "path": paths.pop(), "created_at": comment.created_at}
            source = {"comment_id": comment.id, "user_id": comment.author.id}
            context.database.save_row(Feedback(suggestion_id=suggestion.id, **source, **verdict))
        else:
            count = "several files" if paths else "no file"
            scope = "in the repository" if confirms else "that I suggested"
            quoted_path = format_code_span(raw_path[:_MAX_QUOTE_LENGTH])
            notices.append(f"{quoted_path} names {count} {scope}.")
    if len(entries) > MAX_PATHS:
        notices.append(f"I took only the first {MAX_PATHS} paths.")
    return notices


def resolve_path(
    context: RepositoryContext, suggestion: Suggestion, raw_path: str, *, may_be_new: bool
) -> set[str]:
    """Return the files of `suggestion` that `raw_path` names, or else any if `may_be_new`."""
    suffix = _parse_file_url(context, raw_path) or raw_path.replace("\\", "/").lstrip("/")
    renames = map_paths_to_head(suggestion).items()
    aliases = [(alias, old) for old, new in renames for alias in (old, new) if alias]
    if (paths := match_paths(suffix, aliases)) or not may_be_new:
        return paths
    with open_engine(context) as engine:
        all_paths = engine.paths(engine.published(suggestion.result["commit"]))
    return match_paths(suffix, ((path, path) for path in all_paths))


def _parse_file_url(context: RepositoryContext, url: str) -> str | None:
    """Return the path in a `url` of one of this repository's files, or None for any other text."""
    prefix = context.project.build_file_url("", "").removesuffix("blob//")
    if not (match := re.match(rf"{re.escape(prefix)}{_FILE_VIEW}", url, re.IGNORECASE)):
        return None
    segments = unquote(match["ref_and_path"], errors="surrogateescape").split("/")
    with open_engine(context) as engine:  # A ref can contain slashes, so only git knows its end.
        ref_lengths = range(1, min(len(segments), _MAX_REF_SEGMENTS + 1))
        length = next((n for n in ref_lengths if engine.published("/".join(segments[:n]))), 1)
    return "/".join(segments[length:])


def collect_reactions(context: RepositoryContext, revisions: Sequence[CommentRevision]) -> None:
    """Sync the reactions to the comment that has `revisions`. No webhook reports reactions."""
    number, comment_id = revisions[0].issue_number, revisions[0].comment_id or 0
    reactions = {r.id: r for r in context.project.list_reactions(number, comment_id)}
    feedback = context.threads.list_feedback(issue_number=number)
    stored = {row.reaction_id: row for row in feedback if row.comment_id == comment_id}
    context.database.delete_rows(row for row in stored.values() if row.reaction_id not in reactions)
    fetch_role = cache(context.project.fetch_role)
    for reaction in reactions.values():
        user, suggestion = reaction.user, _find_suggestion_at(revisions, reaction.created_at)
        is_new = reaction.id not in stored and not user.is_bot
        if suggestion and is_new and fetch_role(user) >= ForgeRole.MAINTAINER:
            source = {"comment_id": comment_id, "reaction_id": reaction.id, "user_id": user.id}
            verdict = {"approves": reaction.is_positive, "created_at": reaction.created_at}
            context.database.save_row(Feedback(suggestion_id=suggestion.id, **source, **verdict))


def collect_comment_reactions(thread: IssueThread, comment_id: int) -> None:
    """Call this before an edit: timestamps in whole seconds cannot identify the revision later."""
    revisions = [r for r in thread.list_revisions() if r.comment_id == comment_id]
    collect_reactions(thread.context, revisions)


def collect_thread_reactions(thread: IssueThread) -> None:
    """Store the reactions to each of the bot's comments that has shown a suggestion."""
    for comment_id in thread.bot_comments:
        if any(r.suggestion and r.comment_id == comment_id for r in thread.list_revisions()):
            with suppress(GoneError):
                collect_comment_reactions(thread, comment_id)


def is_confirmed(thread: IssueThread, visible: VisibleComment) -> bool:
    """Return whether a maintainer approved the `visible` comment, or confirmed a file for it."""
    context, comment_id = thread.context, visible.bot_comment.comment.id
    if suggestion := visible.revision.suggestion:
        collect_comment_reactions(thread, comment_id)
        return any(row.approves for row in context.threads.list_feedback(id=suggestion.id))
    # Without a stored suggestion there is no stored feedback, so read it from the forge.
    reactions = context.project.list_reactions(thread.number, comment_id)
    users = {reaction.user for reaction in reactions if reaction.is_positive}
    commands = list_verdict_commands(thread)
    users |= {c.author for c, command in commands if command.confirms and c.id > comment_id}
    return any(context.project.fetch_role(user) >= ForgeRole.MAINTAINER for user in users)


def _find_suggestion_at(revisions: Sequence[CommentRevision], time: datetime) -> Suggestion | None:
    earlier = [r for r in revisions if r.shown_at and r.shown_at <= time]
    return earlier[-1].suggestion if earlier else None
