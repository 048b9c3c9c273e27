"""The errors that a forge raises, and helpers that retry or suppress them."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_RETRY_DELAYS_SECONDS = (0.05, 0.25)


class ForgeError(Exception):
    """A request failed. The failure is permanent, unless it is a `TemporaryForgeError`."""


class GoneError(ForgeError):
    """The issue or comment was deleted, or was moved to another repository."""


class NoAccessError(ForgeError):
    """The repository was deleted, or the bot's access to it was revoked."""


class TemporaryForgeError(ForgeError):
    """The request may succeed if it is retried after at least `wait_seconds`."""

    def __init__(self, message: str, wait_seconds: float = 0) -> None:
        super().__init__(message)
        self.wait_seconds = wait_seconds


class RequestRejectedError(ForgeError):
    """The forge returned the 3xx or 4xx code `status`."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class ServerError(TemporaryForgeError):
    """The forge returned 5xx. It may have applied the request nevertheless."""


@contextmanager
def suppress_permanent_errors(operation: str) -> Iterator[None]:
    """Log a permanent `ForgeError` as "Cannot `operation`". Temporary errors propagate."""
    try:
        yield
    except TemporaryForgeError:
        raise
    except ForgeError as error:
        logging.getLogger(__name__).warning("Cannot %s: %s", operation, error)


def retry_server_errors[Result](send_request: Callable[[], Result]) -> Result:
    """Call `send_request`, which must be read-only, and retry it twice on `ServerError`.

    A job makes many requests, so a single 5xx should not restart it.
    """
    for delay in _RETRY_DELAYS_SECONDS:
        try:
            return send_request()
        except ServerError:
            time.sleep(delay)
    return send_request()
