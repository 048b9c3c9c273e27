"""The job queue in the database, on DBOS."""

import logging
import time
import weakref
from collections.abc import Mapping
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from dbos import DBOS, DBOSClient, EnqueueOptions, WorkflowSerializationFormat, WorkflowStatus
from sqlalchemy.exc import SQLAlchemyError

from bot.core import clock
from bot.core.errors import JobSkipped
from bot.queue.catalog import Job, list_job_id_prefixes
from bot.queue.runner import JobHandler, recover_job, run_job
from bot.queue.slots import SlotPool

log = logging.getLogger(__name__)

APPLICATION_NAME = "localizer"
# DBOS resumes only jobs of its own version, which by default changes with every edit of the code.
APPLICATION_VERSION = "1"
FAILED_STATUSES = ["ERROR", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]

_PORTABLE = WorkflowSerializationFormat.PORTABLE  # JSON, which has no module paths.
# The stored keyword argument of each `Job` field.
_STORED_NAMES = {
    "sequence_number": "turn",
    "failure_count": "failures",
    "error": "error",
    "crash_count": "crash_count",
}
_MAX_RESTARTS = 20  # Reached only if the worker exits before `recover_job` can defer the job.
_RETENTION = timedelta(days=7)  # As long as any forge can redeliver an event.
_PRUNE_BATCH_SIZE = 500
_MAX_LISTED_FAILURES = 50
_RECENT_JOB_COUNT = 5
_DATABASE_RETRY_SECONDS = 3
_current_workflow: ContextVar[WorkflowStatus | None] = ContextVar("workflow", default=None)


class JobFailedError(Exception):
    pass


class JobFailure(NamedTuple):
    id: str
    job: Job
    cause: str
    failed_at: datetime
    retry_at: datetime | None  # None if the failure is permanent.


class JobState(NamedTuple):
    """The state of one repository's recent jobs of one name."""

    is_running: bool = False
    is_queued: bool = False
    failure: JobFailure | None = None  # Of the newest job.


class DurableQueue:
    def __init__(self, url: str) -> None:
        self.running_ids: set[str] = set()
        self._client = DBOSClient(
            system_database_url=url,
            application_name=APPLICATION_NAME,
            retry_connection_errors=False,
        )
        self._list_workflows = self._client.list_workflows
        weakref.finalize(self, self._client.destroy)

    def enqueue(self, job: Job) -> None:
        options: EnqueueOptions = {
            "workflow_name": job.name,
            "queue_name": job.queue,
            "workflow_id": f"{job.id}~{job.sequence_number}",
            "app_version": APPLICATION_VERSION,
            "serialization_type": _PORTABLE,
        }
        if job.partition:
            options["queue_partition_key"] = job.partition
        if job.delay:
            options["delay_seconds"] = job.delay
        state = {stored_name: getattr(job, name) for name, stored_name in _STORED_NAMES.items()}
        self._client.enqueue(options, *job.arguments, **state)

    def list_failures(self, key: str) -> list[JobFailure]:
        """Return the jobs of repository `key` that have failed or await a retry, newest first."""
        prefixes = list_job_id_prefixes(key)
        workflows = (
            workflow
            for status in (FAILED_STATUSES, ["DELAYED"])
            for workflow in self._list_newest(prefixes, _MAX_LISTED_FAILURES, status=status)
        )
        failures = filter(None, map(_parse_failure, workflows))
        return sorted(failures, key=lambda failure: failure.failed_at, reverse=True)

    def get_job_state(self, key: str, name: str) -> JobState:
        workflows = self._list_newest([f"{name}:{key}:"], _RECENT_JOB_COUNT)
        statuses = {workflow.status for workflow in workflows}
        failure = _parse_failure(workflows[0]) if workflows else None
        return JobState("PENDING" in statuses, "ENQUEUED" in statuses, failure)

    def retry_job(self, key: str, workflow_id: str) -> bool:
        """Return False if repository `key` has no such failed job, as after an earlier retry."""
        prefixes = list_job_id_prefixes(key)
        matches = self._list_newest(prefixes, 1, workflow_ids=[workflow_id], status=FAILED_STATUSES)
        for workflow in matches:
            job = _parse_job(workflow)
            retry_id = f"{job.id}:retry-{workflow.created_at}"
            self.enqueue(replace(job, id=retry_id, failure_count=0, error="", crash_count=0))
            self._client.delete_workflows([workflow_id])
        return bool(matches)

    def list_pending_ids(self, worker_id: str) -> set[str]:
        return set(self._list_ids(status="PENDING", executor_id=worker_id))

    def check_job_ownership(self) -> None:
        """Stop the current job if it was reassigned while this process was suspended or offline."""
        if original := _current_workflow.get():
            [latest] = self._list_workflows(workflow_ids=[original.workflow_id])
            if (latest.executor_id, latest.dequeued_at) != (DBOS.executor_id, original.dequeued_at):
                raise JobSkipped("another worker has taken over its job")

    def prune_jobs(self) -> None:
        """Delete old finished jobs, and old cache jobs, whose host no longer exists."""
        cutoff = (clock.now() - _RETENTION).isoformat()
        cache_jobs = ["fetch_head", "embed_commit", "tidy_caches", "prune_examples"]
        finished = ["SUCCESS", "CANCELLED", *FAILED_STATUSES]
        for filters in ({"status": finished}, {"status": "ENQUEUED", "name": cache_jobs}):
            while ids := self._list_ids(**filters, end_time=cutoff, limit=_PRUNE_BATCH_SIZE):
                self._client.delete_workflows(ids)

    def register_handler(
        self, name: str, handler: JobHandler, slot_pools: Mapping[str, SlotPool]
    ) -> None:
        """Call this before DBOS is launched. `slot_pools` is keyed by queue name."""

        def run_step(workflow_id: str) -> dict[str, str | None]:
            while True:
                try:
                    [workflow] = self._list_workflows(workflow_ids=[workflow_id])
                    _current_workflow.set(workflow)
                    pool = slot_pools.get(workflow.queue_name or "")
                    with pool.acquire_slot() if pool else nullcontext():
                        return {"error": self._run_job(workflow, handler)}
                except SQLAlchemyError:  # The retry could not be stored, so it runs here.
                    log.warning("%s: waiting for the database", workflow_id)
                    time.sleep(_DATABASE_RETRY_SECONDS)

        @DBOS.workflow(name=name, max_recovery_attempts=_MAX_RESTARTS, serialization_type=_PORTABLE)
        def run_workflow(*arguments: Any, **state: Any) -> None:
            self.running_ids.add(workflow_id := DBOS.workflow_id or "")
            try:  # DBOS stores the step's name, and pickles its result.
                outcome = DBOS.run_step({"name": name.partition("_")[0]}, run_step, workflow_id)
            finally:
                self.running_ids.discard(workflow_id)
            if outcome and outcome.get("error"):
                raise JobFailedError(outcome["error"])

    def _run_job(self, workflow: WorkflowStatus, handler: JobHandler) -> str | None:
        # DBOS counts every dequeue, and dequeues a job again only after its worker has exited.
        if (crash_count := (workflow.recovery_attempts or 0) - 1) > 0:
            return recover_job(_parse_job(workflow), crash_count, handler, self)
        return run_job(_parse_job(workflow), handler, self)

    def _list_newest(self, prefixes: list[str], limit: int, **filters: Any) -> list[WorkflowStatus]:
        return self._list_workflows(
            workflow_id_prefix=prefixes, sort_desc=True, limit=limit, **filters
        )

    def _list_ids(self, **filters: Any) -> list[str]:
        workflows = self._list_workflows(**filters, load_input=False, load_output=False)
        return [workflow.workflow_id for workflow in workflows]


def _parse_job(workflow: WorkflowStatus) -> Job:
    inputs = workflow.input or {"args": (), "kwargs": {}}
    keywords, job_id = inputs["kwargs"], workflow.workflow_id.rsplit("~", 1)[0]
    state = {name: keywords[stored] for name, stored in _STORED_NAMES.items() if stored in keywords}
    queue_name, partition = workflow.queue_name or "", workflow.queue_partition_key
    return Job(workflow.name, job_id, queue_name, tuple(inputs["args"]), partition, **state)


def _parse_failure(workflow: WorkflowStatus) -> JobFailure | None:
    job, failed_at = _parse_job(workflow), _parse_timestamp(workflow.updated_at)
    if workflow.status in FAILED_STATUSES:
        cause = str(workflow.error or "The worker exited during every run. Check its memory.")
        return JobFailure(workflow.workflow_id, job, cause, failed_at, None)
    if workflow.status == "DELAYED" and job.error:
        retry_at = _parse_timestamp(workflow.delay_until_epoch_ms)
        return JobFailure(workflow.workflow_id, job, job.error, failed_at, retry_at)
    return None


def _parse_timestamp(milliseconds: int | None) -> datetime:
    return datetime.fromtimestamp((milliseconds or 0) / 1000, UTC)
