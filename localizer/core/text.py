"""Decodes source files, splits reports and quotes names."""

import json


def decode_source(content: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32 and drop the byte-order mark. Lines end in LF or CRLF."""
    text = content.decode(json.detect_encoding(content), "replace")
    # If LF ends most lines, a lone CR is data: git and the forges do not count it as a line end.
    if "\r" in text and text.count("\r") - text.count("\r\n") > text.count("\n"):
        return text.replace("\r\n", "\n").replace("\r", "\n")
    return text


def normalize_source(content: bytes) -> bytes:
    """Return `decode_source(content)` in UTF-8. A `Definition`'s byte offsets refer to this."""
    return decode_source(content).encode()


def title_and_body(report: str) -> tuple[str, str]:
    """Split `report` after its first line, unless that opens an HTML comment or a code block."""
    title, _, body = report.lstrip().partition("\n")
    return ("", report) if title.startswith(("<!--", "```", "~~~")) else (title, body)


def format_code_span(name: str) -> str:
    """Return `name` as a Markdown code span, so that a forge does not interpret it."""
    return "`" + (name.replace("`", "'") or " ") + "`"
