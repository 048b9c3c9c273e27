"""Finds paths in free text. They may have either kind of slash, and percent escapes."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

PathParts = tuple[str, ...]

_MAX_PATH_LENGTH = 500
_MAX_PRECEDING_LENGTH = 4000
# A colon ends a path at a scheme, a port or a drive. Spaces are handled in `signals/matching`.
_PATH_CHARACTERS = re.compile(r"[\w@+~%$!./\\\[\]-]+")
_SLASH = re.compile(r"[/\\]")


class PathOccurrence(NamedTuple):
    path: str
    start: int
    suffix: re.Match[str]
    preceding_text: str  # From the end of the previous occurrence.

    @property
    def parts(self) -> PathParts:
        return split_path(self.path)

    @property
    def line(self) -> int:
        return int(self.suffix["line"])

    @property
    def line_prefix(self) -> str:
        return self.preceding_text.rpartition("\n")[2]


def split_path(path: str) -> PathParts:
    parts = (part if "]" in part else part.lstrip("[") for part in _SLASH.split(unquote(path)))
    return tuple(part for part in parts if part not in ("", ".", ".."))


def find_paths_by_suffix(suffix: re.Pattern[str], text: str) -> Iterator[PathOccurrence]:
    """Yield the path that ends at each match of `suffix`, whose group 1 is a file extension.

    The backward scans do not overlap, so the time is linear in the length of `text`.
    """
    previous_end = 0
    for match in suffix.finditer(text):
        window = text[max(previous_end, match.start() - _MAX_PATH_LENGTH) : match.start()]
        if stem := _PATH_CHARACTERS.match(window[::-1]):
            start = match.start() - stem.end()
            preceding_text = text[max(previous_end, start - _MAX_PRECEDING_LENGTH) : start]
            yield PathOccurrence(text[start : match.end(1)], start, match, preceding_text)
        previous_end = match.end()
