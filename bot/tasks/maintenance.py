"""Background jobs that sync with the forges: installations, missed issues, pushes and caches."""

import re
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import timedelta

from bot.context.bot import Bot, RepositoryContext
from bot.core import clock
from bot.core.errors import JobSkipped, TimeSliceExpired
from bot.forges.errors import suppress_permanent_errors
from bot.forges.events import AccessChanged
from bot.forges.interface import RepositoryRef
from bot.queue import catalog
from bot.store import repositories
from bot.store.jobs import track_progress
from bot.store.retention import delete_expired_rows
from bot.tasks.eligibility import MAX_ISSUE_AGE, select_due_issues
from bot.tasks.suggestions import MAX_LISTED_REFS
from localizer import EMBEDDING_TASK, RepositoryError, StorageError

# A wrong setting also makes every repository disappear, and must not delete their data.
_MISSING_REPOSITORY_TTL = timedelta(days=7)
_CLOCK_SKEW = timedelta(minutes=2)
_TIME_SLICE_SECONDS = 60
_MAX_INDEXED_RELEASES = 10


def schedule_maintenance(bot: Bot) -> None:
    """Enqueue the jobs that find changes which no webhook reported, and delete expired rows."""
    for host in bot.forges:
        bot.queue.enqueue(catalog.create_sync_job(AccessChanged(host, _format_now())))
    for repository in repositories.list_active_repositories(bot.database):
        if repository.host in bot.forges:
            bot.queue.enqueue(catalog.create_issue_scan_job(repository.ref, _format_now()))
    bot.schedule_cache_cleanup()
    delete_expired_rows(bot.database)


def sync_repositories(
    bot: Bot, host: str, removed_ids: Collection[int], removed_installation_id: int
) -> None:
    """Store the repositories installed at `host`, and delete the removed or long-missing ones."""
    database, now = bot.database, clock.now()
    rows = {row.id: row for row in repositories.list_host_repositories(database, host)}
    installation_ids = {row.installation_id for row in rows.values()}
    installed = bot.get_forge(host).list_installed_repositories([row.ref for row in rows.values()])
    for ref, installed_at, is_suspended in installed:
        previous = rows.pop(ref.id, None)
        # The forge reports when the App was installed, but not when a repository was added to it.
        is_new = ref.installation_id not in installation_ids and installed_at > now - MAX_ISSUE_AGE
        if row := repositories.upsert_repository(database, ref, installed_at if is_new else now):
            database.update_row(row, installation_id=ref.installation_id, is_suspended=is_suspended)
            if not is_suspended and not (previous and previous.is_initialized):
                bot.queue.enqueue(catalog.create_issue_scan_job(ref, _format_now()))
                bot.initialize_repository(row)
    for row in rows.values():
        is_removed = row.id in removed_ids or 0 < removed_installation_id == row.installation_id
        if is_removed or (row.missing_since or now) < now - _MISSING_REPOSITORY_TTL:
            repositories.delete_repository(database, row)
            bot.schedule_cache_cleanup()
        elif not row.missing_since:
            database.update_row(row, missing_since=now)


def scan_issues(bot: Bot, ref: RepositoryRef) -> None:
    """Enqueue each issue that was updated or deferred, or whose comment may now expose code."""
    with bot.open_repository(ref) as context:
        project, repository = context.project, context.repository
        # No webhook reports a code restriction or a new member, and neither updates an issue.
        if (is_restricted := project.is_code_restricted) != repository.is_code_restricted:
            if is_restricted:
                _enqueue_issues(context, context.threads.list_issues_with_public_comments())
            bot.database.update_row(repository, is_code_restricted=is_restricted)
        if not project.internal_readers_have_code_access():
            _enqueue_issues(context, context.threads.list_issues_with_internal_answers())
        if bot.is_paused:  # The scan after the pause starts from the same `scanned_until`.
            return
        _enqueue_issues(context, ((i.issue_id, i.issue_number) for i in select_due_issues(context)))
        started = clock.now()
        since = repository.scanned_until or max(repository.installed_at, started - MAX_ISSUE_AGE)
        updated = project.list_updated_issues(since - _CLOCK_SKEW)
        _enqueue_issues(context, ((issue.id, issue.number) for issue in updated))
        bot.database.update_row(repository, scanned_until=started)
        if repository.configuration is None:  # The status page shows its errors.
            with suppress_permanent_errors("read the configuration"):
                context.load_config()


def _enqueue_issues(context: RepositoryContext, ids_and_numbers: Iterable[tuple[int, int]]) -> None:
    for issue_id, number in ids_and_numbers:
        ref = context.repository.ref.build_issue_ref(issue_id, number)
        context.bot.queue.enqueue(catalog.create_answer_job(ref, _format_now()))


def handle_push(bot: Bot, ref: RepositoryRef) -> str | None:
    for home in bot.list_homes():
        bot.queue.enqueue(catalog.create_fetch_job(ref, home, _format_now(), if_cached=True))
    with bot.open_repository(ref) as context:
        return context.config_skip_reason


def fetch_head(bot: Bot, ref: RepositoryRef, if_cached: bool) -> None:
    if if_cached and not bot.caches.has_cache(ref.key):  # A push must not undo an eviction.
        return
    with (
        bot.open_repository(ref) as context,
        track_progress(bot.database, ref.key, "index") as progress,
        context.fetch_clone() as cache,
    ):
        engine = bot.engines.create_engine(cache, progress=progress)
        context.schedule_embedding(cache, engine.index(embeddings=False))
        ref_names = engine.ref_names()
        bot.database.update_row(context.repository, ref_names=ref_names[:MAX_LISTED_REFS])
        context.threads.save_paths(engine.paths())
        # Reports name these releases. The files of later ones are indexed as they are pushed.
        for name in [] if if_cached else _select_recent_releases(ref_names):
            with suppress(RepositoryError):  # It has no files to rank.
                engine.index(engine.published(name), embeddings=False)
    clean_up_caches(bot)


def _select_recent_releases(ref_names: list[str]) -> list[str]:
    """Return one of `ref_names` (newest first) per minor version: its releases share most files."""
    by_version: dict[str, str] = {}
    for name in ref_names:
        if match := re.search(r"\d+\.\d+", name):
            by_version.setdefault(match[0], name)
    return list(by_version.values())[:_MAX_INDEXED_RELEASES]


def embed_commit(bot: Bot, key: str, commit: str) -> str | None:
    """Embed `commit` in time slices, so that a large repository does not block the others."""
    deadline: float | None = None

    def report_progress(task: str, done: int, total: int) -> None:
        nonlocal deadline
        store_progress(task, done, total)
        if task == EMBEDDING_TASK and done < total:
            deadline = deadline or time.monotonic() + _TIME_SLICE_SECONDS
            if time.monotonic() > deadline:
                raise TimeSliceExpired

    if not (bot.caches.has_cache(key) and bot.has_repository(key)):
        raise JobSkipped("its cache was deleted")
    with (
        bot.caches.open_cache(key) as cache,
        track_progress(bot.database, key, "embedding") as store_progress,
    ):
        engine = bot.engines.create_engine(cache, progress=report_progress)
        if engine.published("HEAD") != commit:  # The new head has its own job.
            return None
        engine.index(commit)
    clean_up_caches(bot)
    return f"embedded {commit[:12]}"


def clean_up_caches(bot: Bot) -> None:
    if not bot.caches.clean_up(bot.has_repository):
        raise StorageError("A removed repository's cache is still in use.")


def _format_now() -> str:
    return clock.now().isoformat()
