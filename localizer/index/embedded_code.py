"""Extracts the code inside components and notebooks. Every byte keeps its offset in the file."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

_BLANKS = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))
# A comment is matched so that a script inside it is skipped. An attribute can hold `>`.
_SCRIPT = re.compile(
    rb"\A\s*---[ \t]*\r?\n(?P<frontmatter>.*?)(?:^---|\Z)|<!--.*?(?:-->|\Z)"
    rb"""|<script\b(?:"[^"]{0,500}"|'[^']{0,500}'|[^>"']){0,500}+(?<!/)>"""
    rb"(?P<script>.*?)(?:</script|\Z)",
    re.DOTALL | re.MULTILINE | re.IGNORECASE,
)
_JSON_TOKEN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)(\s*:)?|[\[\]{}]', re.DOTALL)
_IPYTHON_COMMAND = re.compile(rb"(?m)^([ \t]*)[%!?]")
_CELL_DEPTH = 3  # The notebook, its list of cells, and a cell.


def extract_scripts(source: bytes) -> bytes:
    """Blank all but the `<script>` elements and Astro's frontmatter."""
    code = bytearray(source.translate(_BLANKS))
    for match in _SCRIPT.finditer(source):
        if match.lastgroup:
            code[slice(*match.span(match.lastgroup))] = match[match.lastgroup]
    return bytes(code)


def extract_cells(source: bytes) -> bytes:
    """Blank all but the cells' source. Markdown and IPython's commands become comments.

    A decoded string is never longer than its JSON form, so it is written in that string's place.
    """
    code = bytearray(b" " * len(source))
    for is_code, strings in _iterate_cells(source):
        for string in strings:
            with suppress(ValueError):  # The file is truncated.
                text = json.loads(string[0]).encode(errors="replace").rstrip(b"\r\n")
                text = b"\n" + _IPYTHON_COMMAND.sub(rb"\1#", text)
                text = (text if is_code else text.replace(b"\n", b"\n#"))[: len(string[0])]
                code[string.start() : string.start() + len(text)] = text
    return bytes(code)


def _iterate_cells(source: bytes) -> Iterator[tuple[bool, list[re.Match[bytes]]]]:
    """Yield whether each cell is code, and its source strings. `json` would give no offsets."""
    keys: list[bytes] = []  # The current key of each open object or list.
    is_code, strings = False, list[re.Match[bytes]]()
    for token in _JSON_TOKEN.finditer(source):
        is_in_cell = keys[:1] == [b'"cells"'] and len(keys) >= _CELL_DEPTH
        if token[2]:
            keys[-1:] = [token[1]]
        elif token[0] in b"[{":
            keys.append(b"")
        elif not token[1]:
            if is_in_cell and len(keys) == _CELL_DEPTH:
                yield is_code, strings
                is_code, strings = False, []
            del keys[-1:]
        elif is_in_cell and keys[_CELL_DEPTH - 1] == b'"source"':
            strings.append(token)
        elif is_in_cell and keys[_CELL_DEPTH - 1] == b'"cell_type"':
            is_code = token[0] == b'"code"'
