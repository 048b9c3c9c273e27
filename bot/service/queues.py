"""The DBOS queues that a worker process serves, and their concurrency limits."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from dbos import DBOS, Queue
from sqlalchemy.exc import SQLAlchemyError

from bot.queue import catalog
from bot.queue.slots import SlotPool
from bot.store.workers import LIVE

_LIVE_STALL_SECONDS = 1
# Longer, so that a new installation does not clone all of its repositories in parallel.
_BACKGROUND_STALL_SECONDS = 20
_MAX_STALLED_JOBS = 64  # Each has a thread and a git process.
_ADJUST_INTERVAL_SECONDS = 0.2


@dataclass
class WorkerQueue:
    """A queue whose DBOS limit is its slot count plus the number of jobs stalled in a fetch.

    DBOS counts a stalled job as running. With a constant higher limit, one worker would dequeue
    jobs that it has no slot for while other workers are idle.
    """

    name: str
    slots: SlotPool
    poll_seconds: float
    stall_seconds: float
    scope: Literal["worker_concurrency", "global_concurrency"] = "worker_concurrency"
    partition_concurrency: int | None = None

    def register_queue(self) -> None:
        """Call this after DBOS is launched."""
        limits: dict[str, Any] = {self.scope: self.slots.size}
        queue = DBOS.register_queue(
            self.name,
            polling_interval_sec=self.poll_seconds,
            partition_concurrency=self.partition_concurrency,
            **limits,
        )
        logging.getLogger("dbos").addFilter(_drop_limit_warning)
        threading.Thread(target=self._monitor_stalls, args=(queue,), daemon=True).start()

    def _monitor_stalls(self, queue: Queue) -> None:
        previous_limit = self.slots.size
        while True:
            time.sleep(_ADJUST_INTERVAL_SECONDS)
            stalled_count = self.slots.count_stalled_jobs(self.stall_seconds)
            limit = self.slots.size + min(stalled_count, _MAX_STALLED_JOBS)
            if stalled_count or limit != previous_limit:
                with suppress(SQLAlchemyError):  # The heartbeat logs a database outage.
                    self._store_limit(queue, limit, previous_limit)
                    previous_limit = limit

    def _store_limit(self, queue: Queue, limit: int, previous_limit: int) -> None:
        """All workers share the stored limit, so lower it only from this worker's own value."""
        stored_limit = getattr(queue, self.scope)
        if stored_limit < limit or stored_limit == previous_limit != limit:
            getattr(queue, f"set_{self.scope}")(limit)


def _drop_limit_warning(record: logging.LogRecord) -> bool:
    """After a stall, the limit is lowered while the jobs that it admitted are still pending."""
    return "exceeds the global concurrency limit" not in str(record.msg)


def create_queues(role: str, home: str) -> list[WorkerQueue]:
    if role == LIVE:
        # Three slots, so that one repository's first index does not delay the others.
        name, stall_seconds = catalog.LIVE_QUEUE, _LIVE_STALL_SECONDS
        return [WorkerQueue(name, SlotPool(3), 0.05, stall_seconds, partition_concurrency=1)]
    cache_name, stall_seconds = catalog.get_cache_queue_name(home), _BACKGROUND_STALL_SECONDS
    return [
        WorkerQueue(catalog.BACKGROUND_QUEUE, SlotPool(2), 0.25, stall_seconds),
        WorkerQueue(catalog.LEARNING_QUEUE, SlotPool(1), 1, stall_seconds, partition_concurrency=1),
        WorkerQueue(cache_name, SlotPool(1), 0.5, stall_seconds, "global_concurrency"),
    ]
