"""`action`: runs the service's jobs for one GitHub Actions event, without a server."""

import json
import os
from dataclasses import replace
from pathlib import Path

from bot.cli.control import read_file
from bot.context.bot import Bot
from bot.core.errors import StartupError
from bot.core.settings import read_github_urls, read_settings
from bot.forges.events import IssueChanged, MalformedPayloadError
from bot.forges.github.webhook import parse_event
from bot.forges.interface import RepositoryRef
from bot.queue import catalog
from bot.queue.runner import InlineQueue
from bot.service.handlers import create_handlers
from bot.store.repositories import reset_installation_times
from bot.store.schema import migrate_database

_MAX_RETRY_DELAY_SECONDS = 120  # A runner is billed by the minute.


def run_action() -> None:
    github = replace(
        read_github_urls(_require_variable("GITHUB_SERVER_URL")),
        api_url=_require_variable("GITHUB_API_URL"),
        token=_require_variable("LOCALIZER_GITHUB_TOKEN"),
    )
    settings, queue = read_settings(github), InlineQueue(_MAX_RETRY_DELAY_SECONDS)
    bot = Bot(settings, migrate_database(settings.database_url), queue)
    bot.is_backtest_enabled = False  # No page would show it.
    repository_id = int(_require_variable("GITHUB_REPOSITORY_ID"))
    ref = RepositoryRef(github.host, repository_id, _require_variable("GITHUB_REPOSITORY"))
    event_name = _require_variable("GITHUB_EVENT_NAME")
    if is_live := event_name in ("issues", "issue_comment"):
        # These runs cannot write the Actions cache, so the database lacks the earlier ones. After
        # a new installation, the bot repeats no command and restores no deleted comment.
        reset_installation_times(bot.database)
        _enqueue_events(bot, ref, event_name)
    else:
        queue.enqueue(catalog.create_fetch_job(ref, bot.caches.home, "action", if_cached=False))
        queue.enqueue(catalog.create_training_job(ref, "action"))
    if errors := queue.run_jobs(create_handlers(bot), catalog.LIVE_QUEUE if is_live else None):
        raise StartupError(errors[0])


def _enqueue_events(bot: Bot, ref: RepositoryRef, event_name: str) -> None:
    body = read_file(Path(_require_variable("GITHUB_EVENT_PATH")))
    try:
        events = parse_event(event_name, body, ref.host, "")
    except MalformedPayloadError as error:
        raise StartupError(str(error)) from None
    for event in events:
        if isinstance(event, IssueChanged) and (payload := json.loads(body))["action"] == "labeled":
            with bot.open_repository(ref) as context:
                labels = () if context.config_errors else context.config.require_labels
            is_new = payload["label"]["name"].casefold() in map(str.casefold, labels)
            bot.queue.enqueue(catalog.create_answer_job(event.issue, "labelled", is_new=is_new))
        else:
            bot.queue.enqueue(catalog.create_event_job(event))


def _require_variable(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise StartupError(f"{name} is not set. Run this command through action.yml.")
    return value
