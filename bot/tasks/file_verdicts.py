"""Applies maintainers' verdicts on files to an issue's later answers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache

from bot.core.markup import format_code_span
from bot.forges.interface import Comment, ForgeRole
from bot.rules.commands import VerdictCommand
from bot.store.closed_issues import map_paths_to_head
from bot.tasks.issue_thread import IssueThread
from localizer import NO_EVIDENCE, FileSuggestion, Localization
lazy from localizer import Localizer

MAX_PATHS = 20  # In one comment.
_CONFIRMED = "confirmed by a maintainer"


def load_file_verdicts(thread: IssueThread, engine: Localizer, internal: bool) -> dict[str, bool]:
    """Map each path that has a verdict in `thread` to the last one: True if it is confirmed.

    Unless `internal`, confirmations from internal notes are excluded.
    """
    internal_notes = {comment.id for comment in thread.comments if comment.is_internal}
    internal_suggestions = {revision.suggestion_id for revision in thread.list_revisions(True)}
    verdicts = _parse_unrecorded_verdicts(thread, engine)
    for row in thread.context.threads.list_feedback(issue_number=thread.number):
        is_internal = row.comment_id in internal_notes or row.suggestion_id in internal_suggestions
        if row.path and (internal or not (row.approves and is_internal)):
            head_path = map_paths_to_head(row.suggestion).get(row.path)
            verdicts |= dict.fromkeys(filter(None, (row.path, head_path)), row.approves)
    ignore = thread.context.config.ignore
    return {path: verdict for path, verdict in verdicts.items() if not (ignore and ignore(path))}


def apply_file_verdicts(
    result: Localization, verdicts: Mapping[str, bool], engine: Localizer
) -> Localization:
    """Return `result` without the rejected files, and with the confirmed ones first."""
    if not verdicts:
        return result
    head = result.head
    head_paths = head.files if head else [file.path for file in result.files]
    confirmed, others = [], []
    for file, head_path in zip(result.files, head_paths, strict=True):
        verdict = verdicts.get(file.path, verdicts.get(head_path or file.path))
        if verdict:
            confirmed.append((_confirm_file(file), head_path))
        elif verdict is None and result.confidence:  # At 0, the order is arbitrary.
            others.append((file, head_path))
    ranked = {*head_paths, *(file.path for file in result.files)}
    if unranked := {path for path, verdict in verdicts.items() if verdict} - ranked:
        paths_at_head = set(engine.paths(head.commit)) if head else unranked
        for path in sorted(unranked.intersection(engine.paths(result.commit))):
            file = _confirm_file(FileSuggestion(path, 0.0, ()))
            confirmed.append((file, path if path in paths_at_head else None))

    entries = confirmed + others
    paths = {file.path for file, _ in entries}
    indices = [index for index, method in enumerate(result.methods) if method.path in paths]
    head = head and replace(head, files=tuple(path for _, path in entries))
    result = replace(result, files=tuple(file for file, _ in entries), head=head)
    result = result.select_rows(range(len(entries)), indices)
    return replace(result, confidence=1.0, answered=True) if confirmed else result


def _confirm_file(file: FileSuggestion) -> FileSuggestion:
    reasons = () if file.reasons == NO_EVIDENCE else file.reasons
    return replace(file, reasons=(_CONFIRMED, *reasons), probability=1.0, is_selected=True)


def match_paths(suffix: str, aliases: Iterable[tuple[str, str]]) -> set[str]:
    """Return the paths of the (name, path) `aliases` that equal `suffix`, or else end with it."""
    matches = [(name, path) for name, path in aliases if f"/{name}".endswith(f"/{suffix}")]
    return {path for name, path in matches if name == suffix} or {path for _, path in matches}


def list_verdict_commands(thread: IssueThread) -> list[tuple[Comment, VerdictCommand]]:
    return [
        (comment, command)
        for comment in thread.comments
        for command in thread.parse_commands(comment)
        if isinstance(command, VerdictCommand)
    ]


def _parse_unrecorded_verdicts(thread: IssueThread, engine: Localizer) -> dict[str, bool]:
    """Parse the verdicts in `thread` if no shown suggestion is stored, as in a GitHub Action."""
    answers = "\n".join(bot_comment.answer for bot_comment in thread.bot_comments.values())
    if not answers or any(revision.suggestion for revision in thread.list_revisions()):
        return {}
    fetch_role = cache(thread.context.project.fetch_role)
    commands = [
        command
        for comment, command in list_verdict_commands(thread)
        if not comment.is_internal and fetch_role(comment.author) >= ForgeRole.MAINTAINER
    ]
    aliases = [(path, path) for path in engine.paths()] if commands else []
    verdicts: dict[str, bool] = {}
    for command in commands:
        for suffix in command.paths[:MAX_PATHS]:
            paths = match_paths(suffix, aliases)
            # An ambiguous suffix names the file that was shown, or that already has a verdict.
            paths = {p for p in paths if p in verdicts or format_code_span(p) in answers} or paths
            if len(paths) == 1:
                verdicts[paths.pop()] = command.confirms
    return verdicts
