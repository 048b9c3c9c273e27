"""Runs git as a subprocess."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from localizer.core.errors import RepositoryError, StorageError

try:
    import git
except ImportError as error:
    raise RepositoryError("git was not found. Install git 2.31 or later.") from error

LOCAL_TIMEOUT_SECONDS = 600
FETCH_TIMEOUT_SECONDS = 3600
_POLL_INTERVAL_SECONDS = 0.05
_WRITE_ERROR = re.compile(
    r"^(?!remote: |fatal: remote error).*(: No space left on device|: Disk quota exceeded"
    r"|: File too large|: Read-only file system|Out of diskspace)$",
    re.MULTILINE,
)
# Reading a partial clone must not make git download objects into it. Flushing each line is slow.
_OFFLINE_ENV = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none", "GIT_FLUSH": "0"}
# `ext::` and other remote helpers can run commands, so only these protocols are allowed.
_ONLINE_ENV = {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "GIT_TERMINAL_PROMPT": "0"}
# A git hook inherits these, and they would redirect every command to the hook's repository.
_REPOSITORY_VARIABLES = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR"),
    *("GIT_OBJECT_DIRECTORY", "GIT_QUARANTINE_PATH", "GIT_NAMESPACE"),
)


class GitError(RepositoryError):
    """git failed. `cause` is its error message, on one line."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"git failed ({cause}). Check the repository with `git fsck`.")
        self.cause = cause

    def __reduce__(self) -> tuple[type[GitError], tuple[str]]:
        return GitError, (self.cause,)  # By default, unpickling would wrap the message again.


def run_git(
    *arguments: str | Path,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    online: bool = False,
    on_poll: Callable[[], object] | None = None,
) -> bytes:
    """Return git's stdout. Raise `StorageError` if git cannot write, else `GitError` on failure.

    `on_poll` is called every 50 ms, and stops git by raising. With it, git exits when this process
    does, and cannot prompt for a password.
    """
    timeout = FETCH_TIMEOUT_SECONDS if online else LOCAL_TIMEOUT_SECONDS
    # `git init` must not copy hooks or settings from the user's template directory.
    env = {**(_ONLINE_ENV if online else _OFFLINE_ENV), "GIT_TEMPLATE_DIR": "", **(env or {})}
    command = ["git", *map(str, arguments)]
    # GitPython can set variables but not unset them.
    if inherited := [name for name in _REPOSITORY_VARIABLES if name in os.environ]:
        command = ["env", *(part for name in inherited for part in ("-u", name)), *command]
    with _create_process_group() if on_poll else nullcontext() as group:
        options: dict[str, Any] = {"as_process": True, "istream": subprocess.PIPE, "env": env}
        # With SIGXFSZ still ignored, git reports a file that is too large instead of crashing.
        handle = git.Git().execute(command, process_group=group, restore_signals=False, **options)
        try:
            return _wait_for_output(handle.proc, stdin, timeout, on_poll)
        finally:
            del handle  # Its finalizer kills git, and a traceback would keep it alive.


def run_git_text(*arguments: str | Path) -> str:
    return os.fsdecode(run_git(*arguments)).removesuffix("\n")


def encode_lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


@contextmanager
def _create_process_group() -> Iterator[int]:
    """Yield a process group that is killed when its pipe closes, even after our `kill -9`."""
    command = ["/bin/sh", "-c", "read _; kill -s KILL 0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid


def _wait_for_output(
    process: subprocess.Popen[bytes],
    stdin: bytes | None,
    timeout: int,
    on_poll: Callable[[], object] | None,
) -> bytes:
    deadline = time.monotonic() + timeout
    interval = _POLL_INTERVAL_SECONDS if on_poll else timeout
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            stdout, stderr = process.communicate(stdin, interval)
            if process.returncode:
                raise _parse_failure(stderr.decode(errors="replace"))
            return stdout
        stdin = None  # `communicate` accepts input only on its first call.
        if on_poll:
            on_poll()
    raise GitError(f"timed out after {timeout} s")


def _parse_failure(stderr: str) -> GitError | StorageError:
    if match := _WRITE_ERROR.search(stderr):
        return StorageError(f"git cannot write ({match[1].strip(': ')}). Check the disk's space.")
    lines = stderr.strip().splitlines() or ["no message"]
    message = next((line for line in lines if line.startswith(("fatal: ", "error: "))), lines[0])
    return GitError(message.removeprefix("fatal: ").removeprefix("error: ").strip(" ."))
