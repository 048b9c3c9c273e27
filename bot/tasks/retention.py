"""The single deletion path for issue text that was edited out, made confidential or deleted.

The copies are in suggestions, closed issues, workers' engines and cached examples. Stored bundles
and backtest cases hold no text. Nor do the language model's replies, which are deleted anyway.
"""

import hashlib
from uuid import uuid4

from bot.context.bot import Bot
from bot.forges.errors import GoneError
from bot.forges.interface import ForgeIssue, ForgeProject
from bot.queue import catalog
from bot.store.issues import MAX_REPORT_LENGTH, delete_closed_issue, set_issue_closed
from bot.store.llm import delete_outdated_replies
from bot.store.retention import delete_issue_rows, redact_closed_issue, redact_suggestions
from bot.store.tables import RepositoryRecord
from bot.tasks.examples import load_past_issues
lazy from localizer import prune_examples as prune_example_cache


def compute_digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def compute_report_digest(repository: RepositoryRecord, issue: ForgeIssue) -> str:
    """Hash the text of `issue`. `repository` is included, so a transfer changes the digest."""
    return compute_digest((repository.key, issue.title, issue.body))[:16]


def compute_reply_digest(key: str, title: str, body: str, is_confidential: bool) -> str:
    """Identify the version of an issue for which the language model's replies are cached."""
    return compute_digest((key, title, body[:MAX_REPORT_LENGTH], is_confidential))[:16]


def get_storable_text(issue: ForgeIssue | None) -> tuple[str, str]:
    """Return the title and the truncated body of `issue`: both empty if it is confidential."""
    if not issue or issue.is_confidential:
        return "", ""
    return issue.title, issue.body[:MAX_REPORT_LENGTH]


def sync_issue(
    bot: Bot, repository: RepositoryRecord, project: ForgeProject, number: int
) -> ForgeIssue | None:
    """Fetch issue `number` and delete its outdated text. Return None if it was deleted or moved."""
    try:
        issue = project.fetch_issue(number)
    except GoneError:
        delete_issue_text(bot, repository, number)
        delete_issue_rows(bot.database, repository.key, number)
        return None
    delete_issue_text(bot, repository, number, issue)
    set_issue_closed(bot.database, repository, number, not issue.is_open)
    return issue


def delete_issue_text(
    bot: Bot, repository: RepositoryRecord, number: int, current: ForgeIssue | None = None
) -> None:
    """Delete every copy of the text of issue `number` that differs from `current`.

    All copies are deleted if `current` is None or confidential.
    """
    text = get_storable_text(current)
    digest = compute_report_digest(repository, current) if current else None
    is_changed = redact_suggestions(bot.database, repository.key, number, *text, digest)
    if not current or current.is_confidential or current.is_open:
        is_changed |= delete_closed_issue(bot.database, repository, number)
    else:
        is_changed |= redact_closed_issue(bot.database, repository, number, *text)
    reply_digest = None
    if current:
        version = current.title, current.body, current.is_confidential
        reply_digest = compute_reply_digest(repository.key, *version)
    had_replies = delete_outdated_replies(bot.database, repository.key, number, reply_digest)
    if is_changed:
        schedule_example_pruning(bot, repository)
    if is_changed or had_replies:
        bot.database.truncate_wal()


def schedule_example_pruning(bot: Bot, repository: RepositoryRecord) -> None:
    """Enqueue `prune_examples` on every machine that has caches."""
    for home in bot.list_homes():
        bot.queue.enqueue(catalog.create_example_pruning_job(repository.key, home, uuid4().hex))


def prune_examples(bot: Bot, key: str) -> None:
    """Delete the cached examples of repository `key` whose text is not in the database."""
    if bot.caches.has_cache(key) and (repository := bot.database.get_row(RepositoryRecord, key)):
        with bot.caches.open_cache(key) as cache:
            prune_example_cache(cache.directory, load_past_issues(bot.database, repository))
