"""One of a worker's two processes. It exits when its standard input is closed."""

import logging
import os
import signal
import sys
import threading
import time
from collections import Counter
from datetime import UTC
from typing import NoReturn

from apscheduler.schedulers.background import BackgroundScheduler
from dbos import DBOS
from filelock import FileLock
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from bot.context.bot import Bot
from bot.core import clock
from bot.core.errors import StartupError
from bot.core.logs import configure_logging
from bot.core.settings import Settings, read_settings
from bot.queue import catalog
from bot.queue.durable import APPLICATION_NAME, APPLICATION_VERSION, DurableQueue
from bot.service.handlers import create_handlers
from bot.service.queues import create_queues
from bot.service.supervisor import EXIT_CANNOT_START
from bot.store import workers
from bot.store.database import Database
from bot.store.tables import WorkerRecord
from bot.store.workers import LIVE, build_worker_id, expire_heartbeats
from bot.tasks.nightly import NIGHTLY_HOUR, get_last_nightly_date
from localizer import EncoderError, LocalizerError

log = logging.getLogger("bot.worker")

_EXPECTED_ERRORS = (LocalizerError, OperationalError)
_HEARTBEAT_INTERVAL_SECONDS = 2
_GRACE_SECONDS = 20
_BACKGROUND_NICENESS = 10


_MAX_IDLE_HEARTBEATS = 4


def main(role: str, slot: str) -> NoReturn:
    configure_logging(structured=True)
    # The indexer's helper processes would write plain text into the log as they clean up.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    for name in (signal.SIGINT, signal.SIGTERM):  # The supervisor handles these for the group.
        signal.signal(name, lambda *_: None)
    if role != LIVE:
        os.nice(_BACKGROUND_NICENESS)
    stopping, has_jobs = threading.Event(), threading.Event()
    threading.Thread(target=_exit_with_parent, args=(stopping, has_jobs), daemon=True).start()
    try:
        settings = read_settings()
        # A previous process that is still exiting would run the same jobs under the same id.
        with FileLock(settings.directory / f"slot-{slot}-{role}.lock"):
            _run_jobs(settings, role, slot, stopping, has_jobs)
            os._exit(0)  # Jobs are durable and idempotent, so no thread is joined.
    except EncoderError as error:
        log.error("Cannot start: %s", error)
        os._exit(EXIT_CANNOT_START)
    except Exception as error:
        log.error("Stopping: %s", error, exc_info=not isinstance(error, _EXPECTED_ERRORS))
        os._exit(1)


def _exit_with_parent(stopping: threading.Event, has_jobs: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stopping.set()
    time.sleep(_GRACE_SECONDS + 2 if has_jobs.is_set() else 0)
    os._exit(0)


def _run_jobs(
    settings: Settings, role: str, slot: str, stopping: threading.Event, has_jobs: threading.Event
) -> None:
    queue = DurableQueue(settings.database_url)
    # Every comment is saved before it is posted, so a replaced worker posts none.
    bot = Bot(settings, Database(settings.database_url, queue.check_job_ownership), queue)
    if role == LIVE:
        bot.engines.encoder.load()
    home = bot.caches.home
    worker = WorkerRecord(id=build_worker_id(home, slot, role), home=home, role=role)
    worker.llm_destination = settings.llm.destination if settings.llm else None
    heartbeat = Heartbeat(bot.database, queue, worker)
    has_jobs.set()
    DBOS(
        config={
            "name": APPLICATION_NAME,
            "system_database_url": settings.database_url,
            "application_version": APPLICATION_VERSION,
            "executor_id": worker.id,  # A restart resumes the jobs that ran under this id.
            "log_level": "WARNING",
            "sys_db_pool_size": 5,
            "run_migrations": False,  # The parent process has run them.
        }
    )
    worker_queues = create_queues(role, home)
    slot_pools = {worker_queue.name: worker_queue.slots for worker_queue in worker_queues}
    for name, handler in (create_handlers(bot) | {"prune_jobs": queue.prune_jobs}).items():
        queue.register_handler(name, handler, slot_pools)
    DBOS.listen_queues(list(slot_pools))
    DBOS.launch()
    for worker_queue in worker_queues:
        worker_queue.register_queue()
    if role != LIVE:
        # A repository may have been removed while this host was offline.
        queue.enqueue(catalog.create_cache_cleanup_job(home, clock.now().isoformat()))
        _start_scheduler(queue)
    log.info("The %s process is ready", role)
    while not stopping.is_set():
        heartbeat.send_heartbeat()
        stopping.wait(_HEARTBEAT_INTERVAL_SECONDS)
    if role == LIVE:
        DBOS.destroy(workflow_completion_timeout_sec=_GRACE_SECONDS)
    expire_heartbeats(bot.database, id=worker.id)  # Other workers can recover its jobs at once.


def _start_scheduler(queue: DurableQueue) -> None:
    """Every worker enqueues these jobs. The dates in their ids deduplicate them."""

    def enqueue_nightly_jobs() -> None:
        queue.enqueue(catalog.create_nightly_job(get_last_nightly_date(clock.now())))
        queue.enqueue(catalog.create_queue_pruning_job(get_last_nightly_date(clock.now())))

    def enqueue_hourly_jobs() -> None:
        queue.enqueue(catalog.create_catch_up_job(f"{clock.now():%FT%H}"))
        enqueue_nightly_jobs()  # In case the database was unavailable at `NIGHTLY_HOUR`.

    enqueue_hourly_jobs()
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    scheduler.add_job(enqueue_nightly_jobs, "cron", hour=NIGHTLY_HOUR)
    scheduler.add_job(enqueue_hourly_jobs, "cron", minute=30)
    scheduler.start()


class Heartbeat:
    def __init__(self, database: Database, queue: DurableQueue, worker: WorkerRecord) -> None:
        self._database, self._queue = database, queue
        worker.heartbeat_at = database.get_server_time()
        self._worker = database.save_row(worker)
        self._idle_counts: Counter[str] = Counter()  # Consecutive heartbeats, by job id.
        self._is_disconnected = False
        self._grace_deadline = 0.0

    def send_heartbeat(self) -> None:
        """Raise `StartupError` if this process must restart, which resumes its jobs."""
        try:
            self._update_timestamp()
            self._check_pending_jobs()
            if time.monotonic() > self._grace_deadline:
                self._recover_expired_workers()
        except SQLAlchemyError as error:
            if not self._is_disconnected:
                log.error("Waiting for the database: %s", getattr(error, "orig", error))
            self._is_disconnected = True
            self._idle_counts.clear()
            # The other workers could not store their heartbeats either.
            self._grace_deadline = time.monotonic() + workers.HEARTBEAT_TIMEOUT.total_seconds()

    def _update_timestamp(self) -> None:
        if not self._database.get_row(WorkerRecord, self._worker.id):
            raise StartupError("This worker's heartbeat expired, and its jobs were reassigned.")
        self._database.update_row(self._worker, heartbeat_at=self._database.get_server_time())
        if self._is_disconnected:  # Webhooks were rejected meanwhile, and no forge resends them.
            self._queue.enqueue(catalog.create_catch_up_job(clock.now().isoformat()))
            self._is_disconnected = False
            log.info("The database is available again")

    def _check_pending_jobs(self) -> None:
        """A job whose completion DBOS could not store would block its partition forever."""
        idle_ids = self._queue.list_pending_ids(self._worker.id) - self._queue.running_ids
        self._idle_counts = Counter({job_id: self._idle_counts[job_id] + 1 for job_id in idle_ids})
        for job_id, count in self._idle_counts.items():
            if count == _MAX_IDLE_HEARTBEATS:
                raise StartupError(f"Job {job_id} is PENDING but idle for {count} heartbeats.")

    def _recover_expired_workers(self) -> None:
        for worker_id in workers.list_expired_worker_ids(self._database) - {self._worker.id}:
            if jobs := DBOS.recover_workflows([worker_id]):
                log.warning("Took over %d job(s) from the expired worker %s", len(jobs), worker_id)
            # A job that could not be reassigned is retried at the next heartbeat.
            if not self._queue.list_pending_ids(worker_id):
                workers.delete_worker_if_expired(self._database, worker_id)


if __name__ == "__main__":
    main(*sys.argv[1:])
