"""`doctor` and `check`."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from humanize import naturalsize

from bot.cli.control import open_service_bot, read_file
from bot.context.bot import Bot, RepositoryContext
from bot.core.logs import redact_secrets
from bot.core.markup import replace_unprintable
from bot.core.settings import is_secure_url, read_settings
from bot.forges.errors import ForgeError
from bot.forges.interface import Diagnostic
from bot.queue.durable import FAILED_STATUSES
from bot.rules.config import parse_config
from bot.service.supervisor import check_git_version
from bot.store.closed_issues import count_closed_issues, load_track_record
from bot.store.jobs import count_jobs_by_status
from bot.store.models import find_latest_training_run, load_active_bundle
from bot.store.repositories import list_host_repositories
from bot.store.tables import RepositoryRecord
from bot.store.workers import count_active_workers
from localizer import LlmError, LocalizerError, ModelError
lazy from localizer import Bundle, probe_endpoint

_LOW_DISK_BYTES, _FULL_DISK_BYTES = 2e9, 1e8
_MAX_DETAIL_LENGTH = 300


def run_diagnostics() -> int:
    free_bytes = shutil.disk_usage(read_settings().directory).free
    bot = open_service_bot(must_have_run=False)
    diagnostics = [
        _check_disk(bot, free_bytes),
        *_check_service(bot),
        *_check_llm(bot),
        *_check_forges(bot),
    ]
    for level, text in diagnostics:
        print(f"{level:8}{redact_secrets(text)}")
    return int(any(level == "error" for level, _ in diagnostics))


def check_config(path: Path) -> int:
    _, errors = parse_config(path.name, read_file(path))
    print("\n".join(errors) or f"{path} is valid.")
    return int(bool(errors))


def _check_disk(bot: Bot, free_bytes: int) -> Diagnostic:
    sizes = free_bytes, sum(bot.caches.measure_sizes().values()), bot.limits.cache_bytes
    text = "Disk: {} free; caches use {} of {}.".format(*map(naturalsize, sizes))
    if free_bytes >= _LOW_DISK_BYTES:
        return Diagnostic("ok", text)
    text += " Free disk space, or lower LOCALIZER_CACHE_GB."
    return Diagnostic("error" if free_bytes < _FULL_DISK_BYTES else "warning", text)


def _check_service(bot: Bot) -> Iterator[Diagnostic]:
    yield Diagnostic("ok", f"Database: {bot.database.name} is up to date.")
    try:
        yield Diagnostic("ok", f"Git: {check_git_version()}.")
    except LocalizerError as error:
        yield Diagnostic("error", str(error))
    try:
        bot.engines.encoder.load()
        yield Diagnostic("ok", f"Encoder: {bot.engines.encoder.name} loads.")
    except LocalizerError as error:
        yield Diagnostic("error", str(error))
    if worker_count := count_active_workers(bot.database):
        yield Diagnostic("ok", f"Workers: {worker_count} active.")
    else:
        yield Diagnostic("warning", "No worker is active. Run `localizer-bot serve`.")
    if bot.is_paused:
        yield Diagnostic("warning", "Posting is paused. Run `localizer-bot resume`.")
    for name, status, count in count_jobs_by_status(bot.database):
        if status in FAILED_STATUSES:
            yield Diagnostic("warning", f"{count} {name} job(s) failed this week. See the log.")


def _check_llm(bot: Bot) -> Iterator[Diagnostic]:
    if not (endpoint := bot.llm_endpoint):
        yield Diagnostic("ok", "Language model: none is set, so no code is sent anywhere.")
        return
    prefix = f"Language model {endpoint.settings.destination}"
    try:
        seconds, warning = probe_endpoint(endpoint)
    except LlmError as error:
        detail = f" ({replace_unprintable(error.detail[:_MAX_DETAIL_LENGTH])})" * bool(error.detail)
        yield Diagnostic("error", f"{prefix}: {error}{detail}.")
    else:
        text = f"{prefix}: replied in {seconds:.1f} s. {warning}".rstrip()
        yield Diagnostic("warning" if warning else "ok", text)
    if not is_secure_url(endpoint.settings.url):
        yield Diagnostic("warning", f"{prefix}: code is sent unencrypted. Use https if it can.")


def _check_forges(bot: Bot) -> Iterator[Diagnostic]:
    for host, forge in bot.forges.items():
        repositories = list_host_repositories(bot.database, host)
        yield from forge.run_diagnostics([repository.ref for repository in repositories])
        for repository in repositories:
            try:
                with forge.open_project(repository.ref) as project:
                    errors = RepositoryContext(bot, repository, project).config_errors
            except ForgeError as error:
                errors = [str(error)]
            yield from (Diagnostic("error", f"{repository.name}: {text}") for text in errors)
            yield _check_model(bot, repository)


def _check_model(bot: Bot, repository: RepositoryRecord) -> Diagnostic:
    database, name = bot.database, repository.name
    try:
        if bundle := load_active_bundle(database, repository):
            Bundle.from_bytes(bundle).load_model(bot.engines.encoder.identity)
    except ModelError as error:
        return Diagnostic("warning", f"{name}: {error} Run `localizer-bot retrain {name}`.")
    except LocalizerError:
        return Diagnostic("warning", f"{name}: its model cannot be checked without the encoder.")
    model = f"model {repository.model_id}" if repository.model_id else "the shipped model"
    run = find_latest_training_run(database, repository.key)
    scored, answered, correct = load_track_record(database, repository)
    parts = [
        f"{name}: {model}{' (pinned)' * repository.is_pinned}",
        f"{count_closed_issues(database, repository.key)} closed issues stored",
        "" if repository.collected_until else "backfill unfinished",
        f"{scored} closed issues scored, {answered} answered, {correct} right",
        f"trained {run.created_at:%F}: {run.reason}" if run else "",
    ]
    return Diagnostic("ok", "; ".join(filter(None, parts)))
