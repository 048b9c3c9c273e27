"""Runs jobs and schedules their retries. `InlineQueue` does so without the service."""

import logging
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy.exc import OperationalError

from bot.core.errors import JobSkipped, TimeSliceExpired
from bot.core.logs import bind_log_fields, redact_secrets
from bot.forges.errors import ForgeError, TemporaryForgeError
from bot.queue.catalog import LIVE_QUEUE, Job, JobQueue
from localizer import EncoderError, FetchError, LocalizerError, StorageError

log = logging.getLogger("bot.jobs")

JobHandler = Callable[..., str | None]
"""Takes a job's arguments and returns a log message. It must be idempotent."""

_TRANSIENT_ERRORS = (TemporaryForgeError, FetchError, StorageError, EncoderError, OperationalError)
_EXPECTED_ERRORS = (ForgeError, LocalizerError, *_TRANSIENT_ERRORS)
_MAX_LIVE_ATTEMPTS = 62  # 48 hours, after which an issue is too old for a comment.
_MAX_OTHER_ATTEMPTS = 16  # Two hours. The next hourly or nightly job repeats the work.
_RETRIES_BEFORE_BACKOFF = 3
_MAX_BACKOFF_SECONDS = 3600
# By crash count, from 1. A single crash can be a restart, or be caused by another job.
_CRASH_DELAYS_SECONDS = (0, 20, 120, 900, 7200, 43_200)


def run_job(job: Job, handler: JobHandler, queue: JobQueue) -> str | None:
    """Run `job` and enqueue its retry, if any. Return the error if it has failed permanently."""
    prefix = _get_log_prefix(job)
    with bind_log_fields(job=job.id):
        try:
            if outcome := handler(*job.arguments):
                log.info("%s: %s", prefix, outcome)
        except JobSkipped as reason:
            log.info("%s: skipped, as %s", prefix, reason)
        except TimeSliceExpired:
            _enqueue_again(job, queue, delay=0, failure_count=0, error="", crash_count=0)
        except Exception as error:
            if not isinstance(error, _EXPECTED_ERRORS):
                log.exception("%s: failed unexpectedly", prefix)
            count, cause = job.failure_count + 1, redact_secrets(str(error) or repr(error))
            if count >= _get_max_attempts(job, error):
                log.error("%s: failed permanently: %s", prefix, error)
                return cause
            backoff = min(2 ** max(0, count - _RETRIES_BEFORE_BACKOFF), _MAX_BACKOFF_SECONDS)
            delay = max(
                backoff, error.wait_seconds if isinstance(error, TemporaryForgeError) else 0
            )
            log.warning("%s: retrying in %.0f s: %s", prefix, delay, error)
            _enqueue_again(job, queue, delay=delay, failure_count=count, error=cause, crash_count=0)
    return None


def recover_job(job: Job, new_crash_count: int, handler: JobHandler, queue: JobQueue) -> str | None:
    """Like `run_job`, for a job whose worker has exited during `new_crash_count` more runs."""
    prefix, crash_count = _get_log_prefix(job), job.crash_count + new_crash_count
    cause = f"The worker exited during {crash_count} consecutive run(s) of {job.name}."
    with bind_log_fields(job=job.id):
        if crash_count > len(_CRASH_DELAYS_SECONDS):
            log.error("%s: failed permanently: %s", prefix, cause)
            return cause
        # The jitter separates the job that causes the crashes from those that ran concurrently.
        if delay := _CRASH_DELAYS_SECONDS[crash_count - 1] * random.uniform(0.5, 1.5):
            log.error("%s: deferred for %.0f s: %s", prefix, delay, cause)
            _enqueue_again(job, queue, delay=delay, error=cause, crash_count=crash_count)
            return None
        log.warning("%s: resuming: %s", prefix, cause)
    return run_job(job, handler, queue)


def _enqueue_again(job: Job, queue: JobQueue, **changes: Any) -> None:
    """Enqueue a copy of `job`, since sleeping in it would block its partition."""
    queue.enqueue(replace(job, sequence_number=job.sequence_number + 1, **changes))


def _get_max_attempts(job: Job, error: Exception) -> int:
    if isinstance(error, _TRANSIENT_ERRORS):
        return _MAX_LIVE_ATTEMPTS if job.queue == LIVE_QUEUE else _MAX_OTHER_ATTEMPTS
    return 1 if isinstance(error, _EXPECTED_ERRORS) else _MAX_OTHER_ATTEMPTS


def _get_log_prefix(job: Job) -> str:
    match job.arguments:
        case [{"repository_name": name, "number": number}, *_]:
            return f"{name}#{number}"
        case [{"name": name}, *_] | [str(name), *_]:
            return str(name)
    return job.name


class InlineQueue:
    """A job fails if its retry is more than `max_retry_delay` seconds away."""

    def __init__(self, max_retry_delay: float, sleep: Callable[[float], object] = time.sleep):
        self._max_retry_delay, self._sleep = max_retry_delay, sleep
        self.pending_jobs: list[Job] = []
        self._enqueued_ids: set[tuple[str, int]] = set()

    def enqueue(self, job: Job) -> None:
        if (job.id, job.sequence_number) not in self._enqueued_ids:
            self._enqueued_ids.add((job.id, job.sequence_number))
            self.pending_jobs.append(job)

    def run_jobs(
        self, handlers: Mapping[str, JobHandler], queue_name: str | None = None
    ) -> list[str]:
        """Run all jobs, or those of `queue_name`. Return the errors of those that failed."""
        errors = []
        while job := next((j for j in self.pending_jobs if queue_name in (None, j.queue)), None):
            self.pending_jobs.remove(job)
            delay = job.delay if job.failure_count else 0  # There are no events to debounce.
            if delay > self._max_retry_delay:
                errors.append(f"{job.name} cannot be retried for {delay:.0f} s")
                continue
            self._sleep(delay)
            if error := run_job(job, handlers[job.name], self):
                errors.append(error)
        return errors
