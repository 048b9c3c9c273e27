"""Limits how many jobs of a queue run at once, without counting those that wait for a fetch."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

_current_pool: ContextVar[SlotPool | None] = ContextVar("slot_pool", default=None)


class SlotPool:
    """One queue's slots in this process. A job holds a slot while it uses CPU and memory."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._semaphore = threading.Semaphore(size)
        self._release_times: dict[int, float] = {}  # By thread id.

    @contextmanager
    def acquire_slot(self) -> Iterator[None]:
        with self._semaphore, _current_pool.set(self):
            yield

    @contextmanager
    def release_slot(self) -> Iterator[None]:
        self._release_times[threading.get_ident()] = time.monotonic()
        self._semaphore.release()
        try:
            yield
        finally:
            del self._release_times[threading.get_ident()]
            self._semaphore.acquire()

    def count_stalled_jobs(self, min_seconds: float) -> int:
        """Return how many jobs have been inside `release_slot` for at least `min_seconds`."""
        cutoff = time.monotonic() - min_seconds
        return sum(release_time <= cutoff for release_time in self._release_times.copy().values())


def release_current_slot() -> AbstractContextManager[None]:
    """Let another job use the current job's slot, if it has one, for the duration of the block."""
    pool = _current_pool.get()
    return pool.release_slot() if pool else nullcontext()
