"""Retrains an earlier release's model and rebuilds its vectors, without delaying any answer."""

import os
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from localizer.api import Localizer
from localizer.core.child_process import start_detached

_RETRY_SECONDS = 3600  # After a failure, or if the process was killed.
_NICENESS = 19


def start_upgrade(engine: Localizer) -> None:
    """Start a process that upgrades `engine`, if it needs that and none has started lately."""
    if os.name != "posix" or not engine.needs_upgrade:
        return
    stamp = engine.index_directory / "upgrade.started"
    if stamp.exists() and time.time() - stamp.stat().st_mtime < _RETRY_SECONDS:
        return
    with suppress(OSError):  # A full disk, for example, must not cost the finished answer.
        stamp.touch()
        # Never the URL: it can contain credentials, and every user can read process arguments.
        arguments = str(Path.cwd()), str(engine.clone_directory), _NICENESS
        start_detached(f"{__name__}:run_upgrade", arguments)


def run_upgrade(working_directory: str, clone_directory: str, niceness: int) -> None:
    os.nice(niceness)
    os.chdir(working_directory)  # The settings can be relative paths.
    engine = Localizer(clone_directory, llm=False)
    with FileLock(engine.index_directory / "upgrade.lock", blocking=False):
        engine.upgrade()
