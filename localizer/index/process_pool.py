"""The engine's worker processes: `run_jobs` for indexing, `map_in_workers` for long tasks.

Workers disable automatic garbage collection, because a commit allocates very many objects.
"""

import gc
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

lazy import loky

from localizer.core.progress import Progress

_MAX_PROCESSES = 8
_MIN_SECONDS_FOR_FORK = 0.1
_MIN_SECONDS_FOR_SPAWN = 0.6
_INDEXING_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}  # Its idle threads busy-wait.
_WORKER_ENVIRONMENT = _INDEXING_ENVIRONMENT | {
    "OMP_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    # Each commit reallocates the same large arrays, which glibc would map and zero every time.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}
_reusable_pool_lock = threading.Lock()
_handler: Callable[[Any], Any]  # Set only in a worker of `map_in_workers`.
_is_worker = False


class IndexJob(NamedTuple):
    """A job reads git and writes the index itself, so little data passes between processes."""

    task: str
    item_count: int
    estimated_seconds: float
    run: Callable[[], list[str]]  # Returns the warnings to log.
    logger: logging.Logger = logging.getLogger(__name__)


@contextmanager
def run_jobs(progress: Progress) -> Iterator[Callable[[Sequence[IndexJob]], None]]:
    """Yield a function that submits jobs, and wait for all of them when the block exits."""
    jobs: list[IndexJob] = []
    result_getters: list[Callable[[], list[str]]] = []
    pool: Executor | None = None

    def submit_jobs(new_jobs: Sequence[IndexJob]) -> None:
        nonlocal pool
        jobs.extend(new_jobs)
        if not pool and len(jobs) > 1 and not _is_worker:  # Workers already use every core.
            pool = _open_indexing_pool(sum(job.estimated_seconds for job in jobs), stack)
        if pool:
            for job in jobs[len(result_getters) :]:
                future = pool.submit(job.run)
                stack.callback(future.cancel)
                result_getters.append(future.result)

    with ExitStack() as stack:
        yield submit_jobs
        totals, done = Counter[str](), Counter[str]()
        for job in jobs:
            totals[job.task] += job.item_count
        logged_warnings: set[str] = set()
        for job, get_result in zip(jobs, result_getters or [job.run for job in jobs], strict=True):
            if not done[job.task]:
                progress(job.task, 0, totals[job.task])
            for warning in get_result():
                if warning not in logged_warnings:
                    logged_warnings.add(warning)
                    job.logger.warning("%s", warning)
            done[job.task] += job.item_count
            progress(job.task, done[job.task], totals[job.task])


def map_in_workers[Item, Result](
    create_handler: Callable[[], Callable[[Item], Result]], items: Iterable[Item]
) -> Generator[Result]:
    """Yield `handler(item)` for each of `items`, in order of completion, from new processes.

    Each worker calls `create_handler` once. Closing the generator kills the workers.
    """
    with _enable_safe_path():
        pool = loky.ProcessPoolExecutor(
            min(loky.cpu_count(), _MAX_PROCESSES),
            initializer=_initialize_handler,
            initargs=(os.getpid(), create_handler),
            env=_WORKER_ENVIRONMENT,
        )
        try:
            for future in as_completed([pool.submit(_handle_item, item) for item in items]):
                yield future.result()
        finally:
            pool.shutdown(kill_workers=True)


def _open_indexing_pool(seconds: float, stack: ExitStack) -> Executor | None:
    """Return None if `seconds` of work finish sooner in this process. `stack` releases the pool."""
    if seconds > _MIN_SECONDS_FOR_FORK and _is_safe_to_fork():  # A fork has nothing to import.
        process_count = min(len(os.sched_getaffinity(0)), _MAX_PROCESSES)
        context = multiprocessing.get_context("fork")
        pool = ProcessPoolExecutor(process_count, context, _initialize_worker, (os.getpid(),))
        return stack.enter_context(pool)
    if seconds <= _MIN_SECONDS_FOR_SPAWN:
        return None
    # With loky, callers need no `__main__` guard and may have threads.
    stack.enter_context(_reusable_pool_lock)
    stack.enter_context(_enable_safe_path())
    process_count = min(loky.cpu_count(), _MAX_PROCESSES)
    return loky.get_reusable_executor(  # type: ignore[no-any-return]
        process_count, timeout=10, initializer=gc.disable, env=_INDEXING_ENVIRONMENT
    )


def _is_safe_to_fork() -> bool:
    """Another thread could hold a lock. Only Linux also lists the threads of native libraries."""
    threads = list(Path("/proc/self/task").glob("*"))
    return len(threads) == 1 and not multiprocessing.current_process().daemon


def _initialize_worker(parent_pid: int) -> None:
    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:  # A loky worker cannot join its parent.
            time.sleep(0.2)
        os._exit(1)

    global _is_worker
    _is_worker = True
    gc.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _initialize_handler(parent_pid: int, create_handler: Callable[[], Any]) -> None:
    global _handler
    _initialize_worker(parent_pid)
    logging.getLogger("localizer").setLevel(logging.ERROR)  # Each commit would repeat a warning.
    _handler = create_handler()
    gc.freeze()


def _handle_item(item: object) -> Any:
    gc.collect()
    return _handler(item)


@contextmanager
def _enable_safe_path() -> Iterator[None]:
    """loky runs `python -m`, which imports from the working directory, often the repository."""
    previous = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        if previous is None:
            del os.environ["PYTHONSAFEPATH"]
        else:
            os.environ["PYTHONSAFEPATH"] = previous
