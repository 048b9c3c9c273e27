"""The bot's exceptions."""

from localizer import LocalizerError


class StartupError(LocalizerError):
    """A command cannot run. The message is one line: the cause, then a hint."""


class JobSkipped(Exception):
    """Ends a job that has nothing to do. The message is the reason, as a clause after "as"."""


class TimeSliceExpired(Exception):
    """A long-running job has saved its progress, and is enqueued again behind the other jobs."""
