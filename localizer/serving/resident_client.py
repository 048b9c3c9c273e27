"""Sends a query to the user's resident process, and starts that process if it is not running."""

import logging
import os
import socket
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import gettempdir
lazy import fcntl
lazy import resource

from localizer.core.child_process import PACKAGE_DIRECTORY, start_detached
from localizer.core.errors import LocalizerError
from localizer.core.progress import Progress
from localizer.core.settings import resolve_idle_seconds
from localizer.core.storage import compute_cache_key, data_home
from localizer.serving.query import Answer, Query
lazy from localizer.git.mirror import resolve_clone

# The process reads these once. All variables are also sent with each query, mainly for git.
_STARTUP_PREFIXES = ("LOCALIZER_", "HF_", "PYTHON", "CUDA_", "OMP_", "XDG_CACHE", "HOME", "LC_")
_MODEL_VARIABLES = ("LOCALIZER_ENCODER", "LOCALIZER_ADAPTER")


def query_resident_process(query: Query, progress: Progress) -> Answer | None:
    """Return None if the process is disabled, busy or has failed. The caller then does the work."""
    if not (idle_seconds := resolve_idle_seconds()) or os.name != "posix":
        return None
    with suppress(OSError, EOFError), _lock_socket_directory() as directory:
        if not os.path.isdir(query.repo):  # noqa: PTH112 (Path's raises on a long URL)
            # Only this process has the terminal, where ssh can ask for a passphrase.
            query = query._replace(repo=str(resolve_clone(query.repo, data_home(), progress)))
        with _connect(directory / f"{_compute_process_key()}.sock", idle_seconds) as connection:
            connection.send((query, Path.cwd(), dict(os.environ)))
            while True:
                match message := connection.recv():
                    case Answer():
                        return message
                    case LocalizerError():
                        raise message
                    case logging.LogRecord():
                        logging.getLogger(message.name).handle(message)
                    case _:
                        progress(*message)
    return None


def get_socket_directory() -> Path:
    return Path(os.environ.get("XDG_RUNTIME_DIR") or gettempdir(), f"localizer-{os.getuid()}")


@contextmanager
def _lock_socket_directory() -> Iterator[Path]:
    """Raise `OSError` if another command holds the lock, or another user could open the socket."""
    (directory := get_socket_directory()).mkdir(0o700, exist_ok=True)
    descriptor = os.open(directory, os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        status = os.fstat(descriptor)
        if status.st_uid != os.getuid() or status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise PermissionError(f"{directory} is not private")
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield directory
    finally:
        os.close(descriptor)


def _compute_process_key() -> str:
    """Hash the code, settings and limits that a new process would start with."""
    variables = {k: v for k, v in os.environ.items() if k.startswith(_STARTUP_PREFIXES)}
    variables.pop("LOCALIZER_HOME", None)
    models = [Path(os.path.expanduser(v)) for v in map(os.getenv, _MODEL_VARIABLES) if v]  # noqa: PTH111
    files = [
        # Installing a library modifies its directory. The first entry can be the working directory.
        *filter(Path.is_absolute, map(Path, sys.path[not sys.flags.safe_path :])),
        *(file for file in PACKAGE_DIRECTORY.rglob("*.*") if file.suffix != ".pyc"),
        *(file for model in models for file in (model.absolute(), *model.glob("*"))),
    ]
    versions = [(str(file), file.stat().st_ctime_ns) for file in files if file.exists()]
    os.umask(umask := os.umask(0o077))
    limits = [resource.getrlimit(kind) for kind in (resource.RLIMIT_AS, resource.RLIMIT_FSIZE)]
    namespaces = sorted(str(link.readlink()) for link in Path("/proc/self/ns").glob("[mnu]*"))
    process = sys.version, umask, limits, namespaces, os.process_cpu_count(), os.getgroups()
    return compute_cache_key(sorted(variables.items()), versions, process)


def _connect(socket_file: Path, idle_seconds: int) -> Connection:
    with socket.socket(socket.AF_UNIX) as client:
        if client.connect_ex(str(socket_file)):
            stop_resident_processes()
            _start_process(socket_file, idle_seconds)
            client.connect(str(socket_file))
        return Connection(client.detach())


def stop_resident_processes() -> None:
    """A connection with no query stops a process, in every release."""
    for socket_file in get_socket_directory().glob("*.sock"):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect_ex(str(socket_file))
        socket_file.unlink()


def _start_process(socket_file: Path, idle_seconds: int) -> None:
    """The socket listens before the process starts, so nobody has to poll for it."""
    with socket.create_server(str(socket_file), family=socket.AF_UNIX) as listener:
        function, descriptor = "localizer.serving.resident_server:serve_queries", listener.fileno()
        start_detached(function, [descriptor, idle_seconds], pass_fds=[descriptor])
