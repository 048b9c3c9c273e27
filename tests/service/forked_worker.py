"""Runs a real worker process, forked from a server that has already imported torch."""

import multiprocessing
import os
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from bot.service import queues, worker
from tests.support.service import Service

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        __name__,
        "faiss",
        "localizer.api",
        "localizer.encoding.transformers_network",
        "transformers.models.bert.modeling_bert",
        "transformers.models.bert.tokenization_bert",
        "xgboost",
    ]
)


@contextmanager
def fork_worker(service, role, prepare=None):
    """Use the home and log of `service`. The process calls `prepare` first, and gets SIGKILL."""
    reader, writer = _context.Pipe(duplex=False)
    arguments = os.environ | service.environment, service.log_file, reader, role, prepare
    process = _context.Process(target=_run_worker, args=arguments)
    with reader, writer:
        process.start()
        try:
            yield process
        finally:
            process.kill()
            process.join()


class ForkedService(Service):
    """Both processes of a worker, without the supervisor."""

    def start(self):
        self._stack = ExitStack()
        roles = "live", "background"
        self._processes = [self._stack.enter_context(fork_worker(self, role)) for role in roles]
        return self

    def kill(self):
        self._stack.close()

    def is_running(self):
        return all(process.is_alive() for process in self._processes)

    def list_processes(self):
        return {process.pid: process.name for process in self._processes if process.is_alive()}


def _run_worker(environment, log_file, reader, role, prepare):
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(reader.fileno(), sys.stdin.fileno())
    os.dup2(os.open(log_file, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    # Do not wait for polls, or for the other test processes.
    worker.create_queues = lambda *arguments: [
        replace(queue, poll_seconds=0.05) for queue in queues.create_queues(*arguments)
    ]
    worker._BACKGROUND_NICENESS = 0
    if prepare:
        prepare()
    worker.main(role, "1")
