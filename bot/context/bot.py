"""`Bot`, which all jobs of a process share, and `RepositoryContext`, which one job holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, replace
from functools import cached_property
from uuid import uuid4

from bot.context.caches import CacheManager, EngineCache, RepositoryCache
from bot.core import clock
from bot.core.errors import JobSkipped
from bot.core.settings import Settings
from bot.forges.errors import ForgeError
from bot.forges.github.forge import GitHub
from bot.forges.gitlab.forge import GitLab
from bot.forges.interface import Forge, ForgeProject, RepositoryRef
from bot.queue import catalog
from bot.queue.slots import release_current_slot
from bot.rules.config import parse_config
from bot.rules.options import Config
from bot.store.closed_issues import ClosedIssueStore
from bot.store.database import Database
from bot.store.issues import ThreadStore
from bot.store.repositories import upsert_repository
from bot.store.tables import Pause, RepositoryRecord, WorkerRecord
from localizer import TooLargeError
lazy from localizer import ChatEndpoint, mirror


class Bot:
    def __init__(self, settings: Settings, database: Database, queue: catalog.JobQueue) -> None:
        self.limits, self.database, self.queue = settings.limits, database, queue
        self.caches = CacheManager(settings.directory, settings.limits.cache_bytes)
        self.engines = EngineCache(database)
        self.is_backtest_enabled = True
        self.llm_settings, self.llm_reads_confidential = (
            settings.llm,
            settings.llm_reads_confidential,
        )
        self.forges: dict[str, Forge] = {}
        if settings.github:
            self.forges[settings.github.host] = GitHub(settings.github)
        if settings.gitlab:
            self.forges[settings.gitlab.host] = GitLab(settings.gitlab)

    @cached_property
    def llm_endpoint(self) -> ChatEndpoint | None:
        return ChatEndpoint(self.llm_settings) if self.llm_settings else None

    @property
    def is_paused(self) -> bool:
        return bool(self.database.count_rows(Pause))

    def require_unpaused(self) -> None:
        if self.is_paused:
            raise JobSkipped("the bot is paused")

    def has_repository(self, key: str) -> bool:
        return bool(self.database.get_row(RepositoryRecord, key))

    def list_homes(self) -> set[str]:
        """Return the id of each home directory that has caches, on any machine."""
        workers = self.database.select_rows(WorkerRecord)
        return {self.caches.home, *(worker.home for worker in workers if worker.home)}

    def get_forge(self, host: str) -> Forge:
        if host not in self.forges:
            raise ForgeError(f"no forge is configured for the host {host}")
        return self.forges[host]

    @contextmanager
    def open_repository(self, ref: RepositoryRef) -> Iterator[RepositoryContext]:
        with self.get_forge(ref.host).open_project(ref) as project:
            ref = replace(ref, name=project.name)
            if not (repository := upsert_repository(self.database, ref, clock.now())):
                raise JobSkipped("the repository was removed")
            self.initialize_repository(repository)
            yield RepositoryContext(self, repository, project)

    def initialize_repository(self, repository: RepositoryRecord) -> None:
        """Enqueue the indexing and the backfill of `repository`, once."""
        if not repository.is_initialized:
            ref, cause = repository.ref, f"welcome-{repository.generation}"  # Part of stored ids.
            for home in self.list_homes():
                self.queue.enqueue(catalog.create_fetch_job(ref, home, cause, if_cached=False))
            self.queue.enqueue(catalog.create_training_job(ref, cause))
            self.database.update_row(repository, is_initialized=True)

    def schedule_retraining(self, repository: RepositoryRecord) -> None:
        self.database.update_row(repository, is_pinned=False, training_digest="")
        self.queue.enqueue(catalog.create_training_job(repository.ref, uuid4().hex))

    def schedule_cache_cleanup(self) -> None:
        for home in self.list_homes():
            self.queue.enqueue(catalog.create_cache_cleanup_job(home, uuid4().hex))


class RepositoryContext:
    def __init__(self, bot: Bot, repository: RepositoryRecord, project: ForgeProject) -> None:
        self.bot, self.repository, self.project = bot, repository, project
        self.database, self.key = bot.database, repository.key
        self.threads = ThreadStore(bot.database, repository.key)
        self.closed_issues = ClosedIssueStore(bot.database, repository)

    @property
    def config(self) -> Config:
        """The options of `localizer.yml`. Raise `JobSkipped` if it has errors."""
        if (config := self._parsed_config[0]) is None:
            raise JobSkipped(self.config_skip_reason)
        return config

    @property
    def config_errors(self) -> list[str]:
        return self._parsed_config[1]

    @property
    def config_skip_reason(self) -> str | None:
        errors = " ".join(self.config_errors)
        return f"the configuration is broken: {errors}" if errors else None

    def load_config(self) -> tuple[Config | None, list[str]]:
        """Fetch and parse `localizer.yml`, and store the outcome for the pages."""
        fetch_file = self.project.fetch_config_file
        file = fetch_file("localizer.yml") or fetch_file("localizer.yaml")
        config, errors = parse_config(*file) if file else (Config(), [])
        stored = {"options": config.model_dump(mode="json") if config else {}, "mistakes": errors}
        if stored != self.repository.configuration:
            self.database.update_row(self.repository, configuration=stored)
        return config, errors

    _parsed_config = cached_property(load_config)

    @contextmanager
    def fetch_clone(self) -> Iterator[RepositoryCache]:
        """Update the clone, and yield its cache. Raise `TooLargeError` over the size limit."""
        max_bytes = self.bot.limits.repository_bytes
        too_large = TooLargeError(
            f"The repository is over the limit of {max_bytes / 1e9:g} GB. "
            "Raise LOCALIZER_REPOSITORY_GB."
        )
        if (self.project.size or 0) > max_bytes:
            raise too_large
        with self.bot.caches.open_cache(self.key) as cache:
            # Each attempt downloads `max_bytes`, so a marker file limits them to one a day.
            if (marker := cache.directory / f"over-{max_bytes}-on-{clock.now():%F}").exists():
                raise too_large
            url, authorization = astuple(self.project.get_remote())
            try:
                with release_current_slot():
                    mirror(url, cache.git_dir, authorization=authorization, max_bytes=max_bytes)
            except TooLargeError:
                marker.touch()
                self.bot.engines.evict_engine(self.key)
                raise too_large from None
            yield cache

    def schedule_embedding(self, cache: RepositoryCache, commit: str) -> None:
        job = catalog.create_embedding_job(self.key, commit, self.bot.caches.home, cache.id)
        self.bot.queue.enqueue(job)
