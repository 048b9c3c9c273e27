"""Job definitions. Stored jobs outlive upgrades, so their names and arguments must not change.

Enqueueing an id again has no effect. `cause` makes the id of each occurrence distinct.
"""

import time
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any, Protocol

from bot.forges import events
from bot.forges.interface import IssueRef, RepositoryRef

LIVE_QUEUE = "live"
BACKGROUND_QUEUE = "background"
LEARNING_QUEUE = "learning"

_EDIT_DEBOUNCE_SECONDS = 20
_PUSH_DEBOUNCE_SECONDS = 5


@dataclass(frozen=True)
class Job:
    name: str
    id: str
    queue: str
    arguments: tuple[Any, ...] = ()
    partition: str | None = None  # Jobs of one partition run one at a time, across all workers.
    delay: float = 0
    sequence_number: int = 0  # Incremented by each retry and each continuation.
    failure_count: int = 0
    error: str = ""  # Of the previous attempt.
    crash_count: int = 0  # Consecutive runs that ended with the worker's exit.


class JobQueue(Protocol):
    def enqueue(self, job: Job) -> None: ...


def get_cache_queue_name(home: str) -> str:
    """Return the queue for jobs that must run on the host that has the caches of `home`."""
    return f"cache-{home}"


def list_job_id_prefixes(key: str) -> list[str]:
    """Return the id prefixes of the jobs that the status page of repository `key` lists."""
    names = "answer_issue", "obey_command", "note_push", "sweep_issues", "fetch_head"
    return [f"{name}:{key}:" for name in (*names, "embed_commit", "learn")]


def create_event_job(event: events.Event) -> Job:
    match event:
        case events.IssueChanged(issue, "opened"):
            return create_answer_job(issue, "opened", is_new=True)
        case events.IssueChanged(issue, "edited"):
            return create_answer_job(issue, *_get_debounce_window(_EDIT_DEBOUNCE_SECONDS))
        case events.IssueChanged(issue, _, delivery_id):
            return create_answer_job(issue, delivery_id)
        case events.CommandReceived(issue, comment_id):
            return create_command_job(issue, comment_id, "")
        case events.DefaultBranchPushed(repository):
            window, delay = _get_debounce_window(_PUSH_DEBOUNCE_SECONDS)
            job_id = f"note_push:{repository.key}:{window}"
            return _create_job(job_id, BACKGROUND_QUEUE, asdict(repository), delay=delay)
        case events.AccessChanged():
            return create_sync_job(event)


def create_answer_job(
    issue: IssueRef, cause: object, delay: float = 0, *, is_new: bool = False
) -> Job:
    key = issue.repository.key
    job_id = f"answer_issue:{key}:{issue.number}:{cause}"
    return _create_job(job_id, LIVE_QUEUE, asdict(issue), is_new, partition=key, delay=delay)


def create_command_job(issue: IssueRef, comment_id: int, cause: object) -> Job:
    job_id = f"obey_command:{(key := issue.repository.key)}:{comment_id}:{cause}"
    return _create_job(job_id, LIVE_QUEUE, asdict(issue), comment_id, partition=key)


def create_web_task_job(key: str, task_id: str) -> Job:
    return _create_job(f"run_errand:{key}:{task_id}", LIVE_QUEUE, task_id, partition=key)


def create_sync_job(event: events.AccessChanged) -> Job:
    arguments = event.host, list(event.removed_repository_ids), event.removed_installation_id
    job_id = f"sync_repositories:{event.host}:{event.delivery_id}"
    return _create_job(job_id, BACKGROUND_QUEUE, *arguments)


def create_catch_up_job(cause: object) -> Job:
    return _create_job(f"catch_up:{cause}", BACKGROUND_QUEUE)


def create_issue_scan_job(ref: RepositoryRef, cause: object) -> Job:
    return _create_job(f"sweep_issues:{ref.key}:{cause}", BACKGROUND_QUEUE, asdict(ref))


def create_fetch_job(ref: RepositoryRef, home: str, cause: object, *, if_cached: bool) -> Job:
    job_id = f"fetch_head:{ref.key}:{home}:{cause}"
    return _create_job(job_id, get_cache_queue_name(home), asdict(ref), if_cached)


def create_embedding_job(key: str, commit: str, home: str, cache_id: str) -> Job:
    # A job id runs once, so a release with another default encoder needs a new number here.
    job_id = f"embed_commit:{key}:{cache_id}:2:{commit}"
    return _create_job(job_id, get_cache_queue_name(home), key, commit)


def create_cache_cleanup_job(home: str, cause: object) -> Job:
    return _create_job(f"tidy_caches:{home}:{cause}", get_cache_queue_name(home))


def create_example_pruning_job(key: str, home: str, cause: object) -> Job:
    return _create_job(f"prune_examples:{key}:{home}:{cause}", get_cache_queue_name(home), key)


def create_nightly_job(run_date: date) -> Job:
    return _create_job(f"start_night:{run_date}", BACKGROUND_QUEUE, str(run_date))


def create_training_job(ref: RepositoryRef, cause: object) -> Job:
    return _create_job(f"learn:{ref.key}:{cause}", LEARNING_QUEUE, asdict(ref), partition=ref.key)


def create_queue_pruning_job(run_date: date) -> Job:
    return _create_job(f"prune_jobs:{run_date}", BACKGROUND_QUEUE)


def _get_debounce_window(seconds: int) -> tuple[int, float]:
    """Return the current window's index, and a delay past its end. Its events share one job."""
    window, elapsed = divmod(time.time(), seconds)
    return int(window), seconds - elapsed + 1


def _create_job(job_id: str, queue: str, *arguments: object, **options: Any) -> Job:
    """`job_id` starts with the job's name and a colon."""
    return Job(job_id.partition(":")[0], job_id, queue, arguments, **options)
