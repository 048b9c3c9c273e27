"""LRU caches for each repository: its clone and indexes on disk, and its engine in memory."""

import fcntl
import logging
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote
from uuid import uuid4

from bot.core.memory import release_memory
from bot.store.closed_issues import ClosedIssueStore
from bot.store.database import Database
from bot.store.models import load_active_bundle
from bot.store.tables import RepositoryRecord
from localizer import (
    DamagedCacheError,
    FixedReport,
    ModelError,
    RepositoryError,
    data_home,
    translate_storage_errors,
)
lazy from localizer import Bundle, Encoder, Localizer

log = logging.getLogger(__name__)

# Memory grows with the file count, and even a small repository has a history and a model.
_MAX_TOTAL_FILES, _MIN_FILES_PER_ENGINE = 16_000, 2000


class RepositoryCache(NamedTuple):
    directory: Path
    id: str  # Changes whenever the directory is recreated.

    @property
    def git_dir(self) -> Path:
        return self.directory / "clone.git"


class CacheManager:
    def __init__(self, directory: Path, max_bytes: int) -> None:
        self.home = _get_or_create_id(directory)
        self._root, self._max_bytes = data_home(directory / "repositories"), max_bytes

    def has_cache(self, key: str) -> bool:
        return self._get_directory(key).exists()

    @contextmanager
    def open_cache(self, key: str) -> Iterator[RepositoryCache]:
        """Lock the cache of `key` against eviction. Delete it on `DamagedCacheError`."""
        is_new, directory = not self.has_cache(key), data_home(self._get_directory(key))
        try:
            with _lock_directory(directory, fcntl.LOCK_SH):
                cache = RepositoryCache(directory, _get_or_create_id(directory))
                os.utime(directory)
                yield cache
        except DamagedCacheError as error:
            self._delete_directory(directory)
            if is_new:  # The remote is corrupt, so a retry would fail too.
                raise RepositoryError(str(error)) from error
            raise

    def measure_sizes(self) -> dict[Path, int]:
        """Return the size of each cache directory in bytes, least recently used first."""
        paths = sorted(self._root.iterdir(), key=lambda path: _stat_or_zero(path).st_mtime)
        return {path: sum(_stat_or_zero(f).st_size for f in path.rglob("*")) for path in paths}

    def clean_up(self, is_known: Callable[[str], bool]) -> bool:
        """Delete the caches whose key fails `is_known`, then evict others down to the size limit.

        Return False if an unknown cache is locked.
        """
        sizes = self.measure_sizes()
        known = [directory for directory in sizes if is_known(unquote(directory.name))]
        locked = [path for path in sizes if path not in known and not self._evict_directory(path)]
        total_bytes = sum(sizes[directory] for directory in known)
        for directory in known[:-1]:  # The most recent one would be fetched again at once.
            if total_bytes > self._max_bytes and self._evict_directory(directory):
                log.info("Evicted %s: the caches exceed their size limit", unquote(directory.name))
                total_bytes -= sizes[directory]
        return not locked

    def _get_directory(self, key: str) -> Path:
        return self._root / quote(key, safe="")

    def _evict_directory(self, path: Path) -> bool:
        try:
            with suppress(FileNotFoundError), _lock_directory(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                self._delete_directory(path)
        except BlockingIOError:
            return False
        return True

    def _delete_directory(self, path: Path) -> None:
        with suppress(FileNotFoundError):  # Rename it first, so that no job opens a partial cache.
            shutil.rmtree(path.rename(self._root / f".deleted-{uuid4().hex}"), ignore_errors=True)


class EngineCache:
    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._entries: dict[str, tuple[object, Localizer, int]] = {}  # Version, engine, file count.

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder()

    def get_engine(self, repository: RepositoryRecord, cache: RepositoryCache) -> Localizer:
        version, entries = (repository.generation, cache.id), self._entries
        with self._lock:
            if (entry := entries.pop(repository.key, None)) and entry[0] == version:
                entries[repository.key] = entry
                return entry[1]
        reports = [
            FixedReport(r.title, r.body, r.files, r.fix_commit, r.closed_at, str(r.issue_number))
            for r in ClosedIssueStore(self._database, repository).list_fixed_issues()
            if r.fix_commit
        ]
        bundle = self.load_bundle(repository)
        engine = self.create_engine(cache, bundle=bundle, fixed_reports=reports)
        file_count = max(len(engine.paths()), _MIN_FILES_PER_ENGINE)
        with self._lock:  # Evict before the new engine loads its index.
            while entries and file_count + sum(n for *_, n in entries.values()) > _MAX_TOTAL_FILES:
                del entries[next(iter(entries))]
            entries[repository.key] = version, engine, file_count
        release_memory()
        return engine

    def evict_engine(self, key: str) -> None:
        with self._lock:
            self._entries.pop(key, None)

    def create_engine(self, cache: RepositoryCache, **options: Any) -> Localizer:
        """The engine has no language model: `tasks.llm` decides on one for each report."""
        return Localizer(
            cache.git_dir, home=cache.directory, encoder=self.encoder, llm=False, **options
        )

    def load_bundle(self, repository: RepositoryRecord) -> Bundle:
        """Never return None: an engine without a bundle would keep its own model in the cache."""
        if content := load_active_bundle(self._database, repository):
            with suppress(ModelError):
                return Bundle.from_bytes(content)
            log.warning("%s: its model is corrupt, so the shipped model is used", repository.name)
        return Bundle.from_model(None)


@contextmanager
def _lock_directory(directory: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)


def _get_or_create_id(directory: Path) -> str:
    """The id is a symlink's target: creation is atomic, and only the first process succeeds."""
    link = directory / "id"
    with translate_storage_errors(directory, is_cache=False):
        if not link.is_symlink():
            with suppress(FileExistsError):
                link.symlink_to(uuid4().hex[:12])
        return str(link.readlink())


def _stat_or_zero(path: Path) -> os.stat_result:
    with suppress(FileNotFoundError):  # Running jobs delete files.
        return path.lstat()
    return os.stat_result([0] * 10)
