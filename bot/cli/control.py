"""Commands that control a running service through its database, and helpers of all commands."""

from pathlib import Path
from uuid import uuid4

from bot.context.bot import Bot
from bot.core.errors import StartupError
from bot.core.settings import read_settings
from bot.forges.events import MAX_PAYLOAD_BYTES
from bot.queue import catalog
from bot.queue.durable import DurableQueue
from bot.store.models import roll_back_model
from bot.store.repositories import delete_repository, find_repository, list_removed_repositories
from bot.store.schema import migrate_database
from bot.store.tables import RemovedRepository
from bot.store.workers import count_active_workers, has_service_run, set_paused


def open_service_bot(*, must_have_run: bool = True, require_forge: bool = False) -> Bot:
    """Without `must_have_run`, `pause` in the wrong home would succeed and have no effect."""
    settings = read_settings(require_forge=require_forge)
    database = migrate_database(settings.database_url)
    if must_have_run and not has_service_run(database):
        raise StartupError(
            f"No bot has run with the database {database.name}. "
            "Set LOCALIZER_HOME or LOCALIZER_DATABASE_URL to the service's value."
        )
    return Bot(settings, database, DurableQueue(settings.database_url))


def describe_queue_state(bot: Bot) -> str:
    has_worker = count_active_workers(bot.database) > 0
    return "The log will have the result." if has_worker else "No worker is running."


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_PAYLOAD_BYTES + 1)
    except OSError as error:
        raise StartupError(f"Cannot read {path} ({error.strerror}). Check the path.") from None
    if len(content) > MAX_PAYLOAD_BYTES:
        raise StartupError(f"{path} exceeds {MAX_PAYLOAD_BYTES >> 20} MiB. Check the path.")
    return content


def schedule_retraining(name: str) -> None:
    bot = open_service_bot()
    bot.schedule_retraining(repository := find_repository(bot.database, name))
    print(f"Queued a retraining of {repository.name}. {describe_queue_state(bot)}")


def pin_previous_model(name: str) -> None:
    database = open_service_bot().database
    model_id = roll_back_model(database, repository := find_repository(database, name))
    model = f"model {model_id}" if model_id else "the shipped model"
    print(f"{repository.name} is pinned to {model}, until `localizer-bot retrain`.")


def pause_posting() -> None:
    set_paused(open_service_bot().database, True)
    print("Posting is paused until `localizer-bot resume`.")


def resume_posting() -> None:
    bot = open_service_bot()
    set_paused(bot.database, False)
    bot.queue.enqueue(catalog.create_catch_up_job(uuid4().hex))
    print("Posting is resumed, also for the issues and commands of the last 48 hours.")


def remove_repository(name: str) -> None:
    bot = open_service_bot()
    repository = find_repository(bot.database, name)
    bot.database.save_row(RemovedRepository(key=repository.key, name=repository.name))
    delete_repository(bot.database, repository)
    bot.caches.clean_up(bot.has_repository)
    bot.schedule_cache_cleanup()
    print(f"Removed {repository.name}. Also uninstall the App, or delete the project's webhook.")


def add_repository(name: str) -> None:
    bot = open_service_bot()
    if not (removals := list_removed_repositories(bot.database, name)):
        raise StartupError(f"{name!r} was not removed. Install the App on it.")
    gitlab = read_settings().gitlab
    if gitlab and all(removal.key.startswith(f"{gitlab.host}/") for removal in removals):
        hint = f"Run `localizer-bot setup gitlab {name}`."
        raise StartupError(f"The webhook secret of {name} was deleted. {hint}")
    bot.database.delete_rows(removals)
    bot.queue.enqueue(catalog.create_catch_up_job(uuid4().hex))
    print(f"{name} is served again, if the App is still installed on it.")
