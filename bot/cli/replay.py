"""`replay`: handles a saved webhook payload, or shows what the comment would be."""

import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from uuid import uuid4

from bot.cli.control import describe_queue_state, open_service_bot, read_file
from bot.context.bot import Bot
from bot.core.errors import JobSkipped, StartupError
from bot.core.settings import Settings, read_settings
from bot.forges.events import CommandReceived, Event, IssueChanged, MalformedPayloadError
from bot.forges.github import webhook as github
from bot.forges.gitlab import webhook as gitlab
from bot.queue import catalog
from bot.rules.commands import LocalizeCommand
from bot.tasks.commands import run_localize_command
from bot.tasks.comment_format import prepend_notices
from bot.tasks.eligibility import get_comment_skip_reason
from bot.tasks.issue_thread import IssueThread
from bot.tasks.suggestions import create_suggestion, describe_low_confidence, open_engine

# GitHub names the event in a header, which a saved payload lacks.
_GITHUB_EVENTS = {"comment": "issue_comment", "issue": "issues", "pusher": "push"}


def replay_payload(path: Path, *, dry_run: bool) -> None:
    event = _read_event(path, read_settings())
    bot = open_service_bot(must_have_run=not dry_run)
    if not dry_run:
        job = catalog.create_event_job(event)
        bot.queue.enqueue(replace(job, id=f"replay:{uuid4().hex}", delay=0))
        print(f"Queued the event. {describe_queue_state(bot)}")
    elif isinstance(event, IssueChanged | CommandReceived):
        try:
            print(_preview_comment(bot, event))
        except JobSkipped as reason:
            raise StartupError(f"There is no comment, as {reason}.") from None
    else:
        raise StartupError("This event produces no comment. Replay an issue or a /localize.")


def _read_event(path: Path, settings: Settings) -> Event:
    body = read_file(path)
    try:
        keys = json.loads(body).keys()
    except (ValueError, AttributeError, RecursionError) as error:
        raise StartupError(f"{path} is not a JSON object ({error}).") from None
    is_gitlab = "object_kind" in keys
    if not (forge := settings.gitlab if is_gitlab else settings.github):
        raise StartupError(f"{path} is from {'GitLab' if is_gitlab else 'GitHub'}. Set that forge.")
    name = next((event for key, event in _GITHUB_EVENTS.items() if key in keys), "")
    parse_event = gitlab.parse_event if is_gitlab else partial(github.parse_event, name)
    try:
        return parse_event(body, forge.host, uuid4().hex)[0]
    except MalformedPayloadError as error:
        raise StartupError(f"{path}: {error}") from None
    except IndexError:
        raise StartupError(f"The bot ignores {path}. Replay an issue or a /localize.") from None


def _preview_comment(bot: Bot, event: IssueChanged | CommandReceived) -> str:
    """Return the comment for the issue's current text. Nothing is stored or posted."""
    with bot.open_repository(event.issue.repository) as context:
        thread = IssueThread(context, event.issue.number)
        if isinstance(event, CommandReceived):
            return _preview_reply(thread, event.comment_id)
        internal = not thread.issue.readers_have_code_access
        with open_engine(context) as engine:
            suggestion = create_suggestion(thread, engine, internal=internal)
        reason = get_comment_skip_reason(context, thread.issue)
        if reason or not suggestion.is_confident:
            reason = reason or describe_low_confidence(suggestion)
            print(f"The bot would not post this automatically, as {reason}.", file=sys.stderr)
        return suggestion.text


def _preview_reply(thread: IssueThread, comment_id: int) -> str:
    for comment in thread.comments:
        for command in thread.parse_commands(comment) if comment.id == comment_id else ():
            if isinstance(command, LocalizeCommand):
                suggestion, notices = run_localize_command(thread, comment, command)
                return prepend_notices(notices, suggestion.text if suggestion else "")
    raise JobSkipped("the comment was deleted or has no /localize command")
