"""Escapes untrusted text for Markdown."""

import re
from collections.abc import Sequence


def format_code_span(text: str) -> str:
    """Return `text` as a code span, in which no forge parses mentions, references or commands."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence, padding = "`" * (longest_run + 1), " " * bool(longest_run)
    return f"{fence}{padding}{replace_unprintable(text) or ' '}{padding}{fence}"


def format_code_block(lines: Sequence[str]) -> list[str]:
    """Return the lines of a fenced block that no content can close."""
    fence = "`" * max([2, *map(len, re.findall("`+", " ".join(lines)))]) + "`"
    return [fence, *map(replace_unprintable, lines), fence]


def replace_unprintable(text: str) -> str:
    """Line breaks would end a code span, and bidirectional controls can spoof a name."""
    return "".join(character if character.isprintable() else "\ufffd" for character in text)
