"""Starts Python processes that import this same package, and never from the working directory."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, Popen

PACKAGE_DIRECTORY = Path(__file__).parents[1]


def _list_import_paths() -> list[str]:
    paths = [Path(path) for path in sys.path if Path(path).is_absolute()]
    with suppress(OSError):
        if paths[0].samefile("."):  # `python -m` put it there.
            del paths[0]
    root = PACKAGE_DIRECTORY.parent
    return list(map(str, paths if root in paths else [root, *paths]))


def build_python_command(
    function: str, arguments: Sequence[str | int] = (), options: Sequence[str] = ()
) -> list[str]:
    """Return a command that calls `function`, which is written as `module:name`."""
    module, name = function.split(":")
    paths, call = _list_import_paths(), f"{name}(*{list(arguments)!a})"
    program = f"import sys; sys.path[:] = {paths!a}; from {module} import {name}; {call}"
    return [sys.executable, "-P", *options, "-c", program]


def start_detached(
    function: str, arguments: Sequence[str | int], pass_fds: Sequence[int] = ()
) -> None:
    """Call `function` in a process that has no terminal and outlives this one."""
    Popen(
        build_python_command(function, arguments),
        stdin=DEVNULL,
        stdout=DEVNULL,
        stderr=DEVNULL,
        pass_fds=pass_fds,
        cwd="/",
        start_new_session=True,
    ).returncode = 0  # So that `Popen` does not warn that it still runs.
