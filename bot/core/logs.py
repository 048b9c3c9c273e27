"""Logging: one JSON object per line, or plain text on a terminal. Secrets are redacted."""

import logging
import os
import re
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from pythonjsonlogger.json import JsonFormatter

from localizer import quiet_model_libraries

# In a repr or a URL, there is no word boundary between an escape sequence and a token.
_BOUNDARY = r"(?:\b|(?<=\\[nrt])|(?<=%\w\w))"
_SECRET = re.compile(
    rf"{_BOUNDARY}(?:(?:gh[pousr]_|github_pat_|glpat-|gloas-|whsec_)[\w.+/=-]+"
    r"|eyJ[\w-]+\.[\w-]+\.[\w-]+)|(?<=://)[^/\s@]+(?=@)|(?<=Basic )[\w+/=]{16,}"
)
# GitLab's OAuth tokens are plain hexadecimal, like a digest, so only their context identifies them.
_NAMED_SECRET = re.compile(
    rf"({_BOUNDARY}(?:(?:access_token|refresh_token|client_secret|code_verifier)"
    r"""['"]?(?:=|: ?)['"]?|[Bb]earer )|[?&]code=)[\w.~+/%=-]{8,}"""
)
_SECRET_SETTING = re.compile(r"LOCALIZER_\w+_(?:TOKEN|SECRET|API_KEY)")
_MIN_SECRET_LENGTH = 8
_REPEAT_INTERVAL_SECONDS = 60
_fields: ContextVar[Mapping[str, str] | None] = ContextVar("fields", default=None)


def configure_logging(*, structured: bool) -> None:
    handler = logging.StreamHandler()
    if structured and not sys.stderr.isatty():
        fields = "%(levelname)s %(name)s %(process)s %(message)s"
        names = {"levelname": "level", "name": "logger"}
        handler.setFormatter(_JsonFormatter(fields, rename_fields=names, timestamp="time"))
        sys.excepthook = _log_uncaught_exception
        threading.excepthook = lambda arguments: _log_uncaught_exception(*arguments[:3])
    else:
        handler.setFormatter(_TextFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.raiseExceptions = False  # Its error report would print the unredacted message.
    logging.captureWarnings(True)
    logging.getLogger("bot").setLevel(logging.INFO)
    dbos_logger = logging.getLogger("dbos")
    dbos_logger.setLevel(logging.WARNING)
    dbos_logger.addHandler(logging.NullHandler())  # Otherwise DBOS adds an unredacted one.
    dbos_logger.addFilter(_RateLimitFilter())
    quiet_model_libraries()


@contextmanager
def bind_log_fields(**fields: str) -> Iterator[None]:
    with _fields.set(fields):
        yield


def redact_secrets(text: str) -> str:
    for name, value in list(os.environ.items()):
        if _SECRET_SETTING.fullmatch(name) and len(value.strip()) >= _MIN_SECRET_LENGTH:
            text = text.replace(value.strip(), "***")
    return _NAMED_SECRET.sub(r"\1***", _SECRET.sub("***", text))


def _log_uncaught_exception(*error: Any) -> None:
    logging.getLogger("bot").critical("Failed unexpectedly", exc_info=error)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact_secrets(super().format(record))


class _JsonFormatter(JsonFormatter):
    def process_log_record(self, log_data: dict[str, Any]) -> dict[str, Any]:
        """Redact before serialization, since a JSON-escaped secret would not match."""
        fields = {**log_data, **(_fields.get() or {})}
        return {
            name: value if isinstance(value, int | datetime) else redact_secrets(str(value))
            for name, value in fields.items()
        }


class _RateLimitFilter(logging.Filter):
    """Passes one record per call site and minute. DBOS logs an outage 20 times a second."""

    def __init__(self) -> None:
        self._next_times: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        call_site, now = (record.pathname, record.lineno), time.monotonic()
        if is_due := now >= self._next_times.get(call_site, 0):
            self._next_times[call_site] = now + _REPEAT_INTERVAL_SECONDS
        return is_due
