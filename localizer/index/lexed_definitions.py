"""Finds functions and literals without a grammar: by a lexer, a pattern and indentation."""

import re
from bisect import bisect_right
from itertools import accumulate, groupby
from typing import Any

lazy from pygments.lexers import get_lexer_by_name
lazy from pygments.token import Comment, String

from localizer.index.languages import Language

type LexedDefinition = tuple[int, int, str, str]  # Start byte, end byte, kind and name.

_NOT_NEWLINE = re.compile(r"[^\n]")
_CLOSING_LINE = re.compile(r"[)\]}]|(?i:end(?:function|func|sub|def|macro|proc|task)?\b)")
_OPENING_LINE = re.compile(r"\{|(?i:begin|is|var)\b")
_MAX_FUNCTION_LINES = 3000  # Bounds the time for a file whose brackets do not balance.


def lex_source(
    source: bytes, language: Language
) -> tuple[list[LexedDefinition], list[tuple[int, bytes]]]:
    """Return the definitions that `language.query` matches, and each literal by its offset."""
    text = source.decode(errors="surrogateescape")
    code, strings = _mask_text(text, language.lexer)
    lines = code.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    byte_starts = [0, *accumulate(len(line) + 1 for line in source.split(b"\n"))]
    definitions = []
    for match in re.finditer(language.query, code, re.MULTILINE):
        first = bisect_right(starts, match.start()) - 1
        end = byte_starts[_find_last_row(lines, first) + 1] - 1
        name = text[slice(*match.span(match.lastgroup or 0))].strip("'\"`")
        definitions.append(
            (byte_starts[first], end, "type" if match.lastgroup == "type" else "function", name)
        )
    return definitions, [
        (byte_starts[bisect_right(starts, offset) - 1], literal.encode(errors="replace"))
        for offset, literal in strings
    ]


def _mask_text(text: str, lexer_name: str) -> tuple[str, list[tuple[int, str]]]:
    """Return `text` with blanks for comments and `"` for strings, and the strings by offset."""
    tokens = get_lexer_by_name(lexer_name).get_tokens_unprocessed(text)

    def get_filler(token: tuple[int, Any, str]) -> str:
        is_comment = token[1] in Comment and token[1] not in Comment.Preproc
        return " " if is_comment else '"' if token[1] in String else ""

    parts, strings, offset = [], [], 0
    for filler, group in groupby(tokens, get_filler):
        value = "".join(token[2] for token in group)
        parts.append(_NOT_NEWLINE.sub(filler, value) if filler else value)
        if filler == '"':
            strings.append((offset, value))
        offset += len(value)
    # Some lexers drop or add characters, which would shift every offset.
    return (code, strings) if len(code := "".join(parts)) == len(text) else (text, [])


def _find_last_row(lines: list[str], first: int) -> int:
    """A definition continues while its lines are indented or in brackets, and to a closing line."""
    indentation, depth, last = len(lines[first]) - len(lines[first].lstrip()), 0, first
    for row, line in enumerate(lines[first : first + _MAX_FUNCTION_LINES], first):
        if not (text := line.strip()):
            continue
        is_outside = row > first and depth <= 0 and len(line) - len(line.lstrip()) <= indentation
        if is_outside and text[0] != '"' and not _OPENING_LINE.match(text):
            is_aligned = len(line) - len(line.lstrip()) == indentation
            return row if is_aligned and _CLOSING_LINE.match(text) else last
        depth += sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))
        last = row
    return last
