"""Progress on standard error."""

import sys
import time

lazy from humanize import intcomma
lazy from rich.console import Console
lazy from rich.progress import Progress

_INITIAL_DELAY_SECONDS = 1.0  # Shorter tasks print nothing.
_LOG_INTERVAL_SECONDS = 10.0


class StderrProgress:
    """A `Progress` callback that draws a bar on a terminal, and otherwise logs periodic lines."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._next_log_times: dict[str, float] = {}  # By task.

    def __enter__(self) -> StderrProgress:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._remove_bar()

    def __call__(self, task: str, done: int, total: int) -> None:
        if done == total:
            self._next_log_times.pop(task, None)
            self._remove_bar()
        elif sys.stderr.isatty():
            self._bar = self._bar or _start_bar(task, total)
            self._bar.update(self._bar.task_ids[0], completed=done)
        elif total > 1:
            self.log_periodically(task, f"{intcomma(done)} of {intcomma(total)}")

    def log_periodically(self, task: str, status: str) -> None:
        now = time.monotonic()
        if now >= self._next_log_times.setdefault(task, now + _INITIAL_DELAY_SECONDS):
            print(f"{task}: {status}", file=sys.stderr)
            self._next_log_times[task] = now + _LOG_INTERVAL_SECONDS

    def _remove_bar(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


def _start_bar(task: str, total: int) -> Progress:
    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task(task, total=total if total > 1 else None)
    bar.start()
    return bar
