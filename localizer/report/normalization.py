"""Normalizes a report's characters, and splits its Markdown into prose and code.

The Markdown parser only locates spans. Rendering would remove the underscores and angle brackets
of a trace that was pasted without a code fence.
"""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

import pyromark

_COMMENT = re.compile(rb"<!--.*?(?:(-->)|\Z)", re.DOTALL)
# Layout tags only, because `<module>` and `List<String>` parse as HTML too.
_LAYOUT_TAG = re.compile(
    rb"</?(?:img|video|source|picture|details|summary|br|hr|p|b|i|kbd|sub|sup|pre|code)"
    rb"(?:\s[^<>]{0,2000})?/?>"
)
_CODE_REFERENCE = re.compile(rb"`|\w_\w|[a-z][A-Z]\w*[.(]|\w\(\)|\w/\w+\.\w+(?![\w/.)])")
_CONFIRMATION = re.compile(rb"\s*(?:I|My|This|Yes)\b")

_LINE_END = re.compile(r"\r\n?")
# In pasted text, the escape character is often missing or itself escaped.
_ANSI = re.compile(
    r"(?:\x1b|\\x1[bB]|\\0?33|\\u001[bB]|\\e|\^\[|#033|[\u241b\ufffd])\[[\d;?]{0,30}[A-Za-z]"
    r"|\[\d{1,2}(?:;\d{1,3}){0,10}m(?!\])"
)
_HOMOGLYPHS = {
    **{wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)},
    **dict.fromkeys(map(ord, "\u00a0\u202f\u3000"), ord(" ")),
    **dict.fromkeys(map(ord, "\u201c\u201d\u201e"), ord('"')),
    **dict.fromkeys(map(ord, "\u2018\u2019"), ord("'")),
    **dict.fromkeys(map(ord, "\u200b\ufeff")),
}
_HOMOGLYPH_RUN = re.compile(f"[{''.join(map(chr, _HOMOGLYPHS))}]+")
_ENTITY = re.compile("&(?:lt|gt|quot|amp|#39|nbsp);")  # In text copied from a web page.
_SURROGATE = re.compile("[\ud800-\udfff]")
# Thai, Lao, kana, Han and Hangul put no space between a word and an identifier.
_UNSPACED_RUN = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
# `C:\new\table.py` also looks escaped, so this requires an escape that no Windows path has.
_ESCAPED_LINE = re.compile(r"^.*?(?:\\n(?:[\s#/]|\\)|\\/|#01[12]).*", re.MULTILINE)
# ASCII, and the box-drawing characters of a backtrace.
_ESCAPE = re.compile(r"""\\(?:[nrt/"'\\]|u(?:00[2-7]|25[0-7])[0-9a-fA-F])|#01[125]""")
_UNESCAPED = {r"\n": "\n", r"\r": "", r"\t": "\t", "#011": "\t", "#012": "\n", "#015": ""}


class Passage(NamedTuple):
    text: str
    is_code: bool


def split_passages(markdown: str) -> list[Passage]:
    """Return code blocks and the prose between them, without comments, images and checklists."""
    source = markdown.encode()
    passages, position = [], 0
    prose = bytearray()
    for start, end, is_code in _find_spans(markdown, source):
        if start >= position:
            prose += source[position:start]
            position = end
            if is_code:
                passages.append(Passage(prose.decode(), False))
                passages.append(Passage(source[start:end].decode(), True))
                prose.clear()
    return [*passages, Passage((prose + source[position:]).decode(), False)]


def _find_spans(markdown: str, source: bytes) -> Iterator[tuple[int, int, bool]]:
    """Yield (start, end, is_code) for each code block and each span to remove, in order."""
    events = pyromark.events_with_range(markdown, options=pyromark.Options.ENABLE_TASKLISTS)
    for event, span in events:
        start, end = span["start"], span["end"]
        match event:
            case {"Start": {"CodeBlock": _}}:
                yield start, end, True
            case {"Start": {"Image": _}}:
                yield start, end, False
            case {"Start": "HtmlBlock"} | {"InlineHtml": _}:
                # An unclosed comment is kept, since it would hide the rest of the report.
                comments = (m.span() for m in _COMMENT.finditer(source, start, end) if m[1])
                tags = (m.span() for m in _LAYOUT_TAG.finditer(source, start, end))
                yield from ((*bounds, False) for bounds in sorted([*comments, *tags]))
            case {"TaskListMarker": _}:
                line_end = source.find(b"\n", end) % (len(source) + 1)
                item = source[end:line_end]
                # A task that mentions code is content, not a template's checklist.
                if _CONFIRMATION.match(item) or not _CODE_REFERENCE.search(item):
                    yield start, line_end, False


def normalize_characters(text: str) -> str:
    text = _ANSI.sub("", _LINE_END.sub("\n", text))
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if not text.isascii():
        text = _HOMOGLYPH_RUN.sub(lambda run: run[0].translate(_HOMOGLYPHS), text)
        text = _SURROGATE.sub("?", text)
    return text


def unescape_lines(text: str) -> str:
    """Decode the escapes of each line in which JSON or syslog embeds a multi-line trace."""
    for _ in range(2):  # A container's log wraps the program's JSON in a second layer.
        text = _ESCAPED_LINE.sub(lambda line: _ESCAPE.sub(_decode_escape, line[0]), text)
    return text


def separate_identifiers(text: str) -> str:
    return text if text.isascii() else _UNSPACED_RUN.sub(r" \g<0> ", text)


def _decode_escape(escape: re.Match[str]) -> str:
    code = escape[0]
    return _UNESCAPED.get(code, chr(int(code[2:], 16)) if code[1] == "u" else code[1])
