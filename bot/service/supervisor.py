"""Keeps a worker's two processes running: `live` answers, `background` indexes and trains."""

import logging
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from itertools import count

from filelock import FileLock, Timeout
from sqlalchemy.exc import SQLAlchemyError

from bot.context.caches import CacheManager
from bot.core.errors import StartupError
from bot.core.settings import Settings
from bot.store.database import Database
from bot.store.workers import BACKGROUND, LIVE, build_worker_id, expire_heartbeats

log = logging.getLogger(__name__)

EXIT_CANNOT_START = 78  # A process's exit status when a restart would not help.
_MIN_GIT_VERSION = 2, 31
_POLL_INTERVAL_SECONDS = 0.2
_RESTART_DELAY_SECONDS = 1


def check_git_version() -> str:
    """Return the output of `git --version`. Raise if git is missing or below the minimum."""
    hint = "Install git {}.{} or later.".format(*_MIN_GIT_VERSION)
    try:
        output = subprocess.check_output(["git", "--version"], text=True).strip()
    except OSError, subprocess.CalledProcessError:
        raise StartupError(f"git was not found. {hint}") from None
    if tuple(map(int, re.findall(r"\d+", output))) < _MIN_GIT_VERSION:
        raise StartupError(f"{output} is too old. {hint}")
    return output


class Supervisor:
    def __init__(self, settings: Settings, database: Database, stack: ExitStack) -> None:
        """Start both processes. They stop when `stack` is closed."""
        check_git_version()
        self._database = database
        self._home = CacheManager(settings.directory, settings.limits.cache_bytes).home
        # The first free slot: a restarted worker gets the same id, and resumes its jobs at once.
        for slot in count(1):
            with suppress(Timeout):
                stack.enter_context(FileLock(settings.directory / f"slot-{slot}.lock", timeout=0))
                self._slot = slot
                break
        for role in (LIVE, BACKGROUND):  # The previous supervisor may have been killed.
            self._expire_heartbeat(role)
        self._processes = {role: self._start_process(role) for role in (LIVE, BACKGROUND)}
        stack.callback(self._stop_processes)

    def monitor_processes(self) -> None:
        """Restart each process that exits. Return when one exits with `EXIT_CANNOT_START`."""
        while True:
            time.sleep(_POLL_INTERVAL_SECONDS)
            for role, process in self._processes.items():
                if (status := process.poll()) == EXIT_CANNOT_START:
                    return
                if status is not None:
                    log.error("The %s process exited with status %d; restarting it", role, status)
                    self._expire_heartbeat(role)
                    process.communicate()
                    time.sleep(_RESTART_DELAY_SECONDS)
                    self._processes[role] = self._start_process(role)

    def _stop_processes(self) -> None:
        for process in self._processes.values():
            if process.stdin:
                process.stdin.close()
        for process in self._processes.values():
            process.wait()

    def _expire_heartbeat(self, role: str) -> None:
        """A process in a crash loop would otherwise renew its heartbeat before each timeout."""
        with suppress(SQLAlchemyError):  # The next process logs a database outage.
            expire_heartbeats(self._database, id=build_worker_id(self._home, self._slot, role))

    def _start_process(self, role: str) -> subprocess.Popen[bytes]:
        # -P: a `bot` directory in the working directory must not shadow this package.
        command = [sys.executable, "-P", "-m", "bot.service.worker", role, str(self._slot)]
        # With an arena for each thread, glibc could not reuse what another job has freed.
        environment = {"MALLOC_ARENA_MAX": "1", **os.environ}
        return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)
