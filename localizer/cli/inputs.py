"""Reads reports from arguments, files and standard input."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from localizer.core.errors import ReportError
from localizer.core.json_rows import normalize_keys, parse_json_row
from localizer.core.settings import MAX_REPORT_CHARACTERS

_STANDARD_INPUT = Path("-")
_INVALID_CHARACTER = re.compile("[\0\udc80-\udcff]")  # NUL, or an undecodable byte.
_NOT_UTF8 = "is not UTF-8 text. Save it as UTF-8."


def read_report_text(text: str | None, file: Path | None) -> str:
    if text not in (None, "-"):
        return str(text)
    if file is None and text is None and sys.stdin.isatty():
        raise ReportError("No report given. Pass it as TEXT, with --file, or on standard input.")
    with _open_input(file or _STANDARD_INPUT) as stream:
        # Read enough to exceed the limit, but not all of a huge file.
        content = stream.read(2 * MAX_REPORT_CHARACTERS)
    if _INVALID_CHARACTER.search(content):
        raise ReportError(f"{file or 'The input'} {_NOT_UTF8}")
    return content


@contextmanager
def open_batch(file: Path) -> Iterator[Iterator[tuple[int, str]]]:
    """Yield the lines that are not blank, with their numbers."""
    with _open_input(file) as stream:
        yield ((number, line) for number, line in enumerate(stream, 1) if line.strip())


def parse_row(line: str) -> dict[str, Any]:
    if _INVALID_CHARACTER.search(line):
        raise ReportError(f"The file {_NOT_UTF8}")
    return parse_json_row(line, ReportError)


def get_row_id(row: dict[str, Any]) -> object:
    return row.get("id", next((row[key] for key in row if key.strip().casefold() == "id"), None))


def get_row_fields(row: dict[str, Any]) -> tuple[str, str, str]:
    """Return the title, the body and the ref. Null means empty, as on GitHub."""
    row = normalize_keys(row, ("id", "title", "body", "ref"), ReportError)
    for key in ("title", "body", "ref"):
        if not isinstance(row.get(key), str | None):
            raise ReportError(f'"{key}" is not a string. Put it in quotes.')
    return row.get("title") or "", row.get("body") or "", (row.get("ref") or "").strip()


def _open_input(file: Path) -> TextIO:
    is_stdin = file == _STANDARD_INPUT
    try:
        # Undecodable bytes are kept, so that one invalid row cannot stop a batch.
        return open(
            sys.stdin.fileno() if is_stdin else file,
            encoding="utf-8-sig",
            errors="surrogateescape",
            closefd=not is_stdin,
        )
    except OSError as error:
        raise ReportError(f"Cannot read {file} ({error.strerror}). Check the path.") from None
