"""PHP traces, as text and as JSON.

An entry has a function and its call site, so the location inside that function is in the previous
entry.
"""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from localizer.report.paths import PathParts, find_paths_by_suffix, split_path
from localizer.report.traces.frame import Frame, FrameSpan, Runtime, split_qualified_name

_CALLEE = r"(?P<callee>[\w\\]{1,300}+(?:(?:->|::)\w{0,200}+)?)?"
_SUFFIX = re.compile(
    rf"(\.(?:php|phtml))(?:\((?P<caller_line>\d{{1,9}})\): {_CALLEE}"
    rf"|(?::| on line )(?P<line>\d{{1,9}}))"
)
_THROWN = re.compile(r"(?:Exception|Error|error|Warning|Notice|Deprecated|thrown)\b")
_PREPOSITION = re.compile(r"(?:\bin |\bat |\"file\": ?\")[^\"\n]{0,200}$")
_INTERNAL = re.compile(rf"\[internal function\]: {_CALLEE}")
_JSON_FIELD = re.compile(r'"(file|line|function|class|type)": ?"?((?<=")[^"\n]{0,500}|\d{1,9})"?')
_JSON_ENTRY = re.compile(rf"(?:{_JSON_FIELD.pattern},?\s{{0,40}}){{2,5}}")
_JSON_LIST_ITEM = re.compile(r'[\[,]\s{0,40}"$')
_NOT_FUNCTIONS = frozenset({"require", "require_once", "include", "include_once"})


class _CallSite(NamedTuple):
    start: int
    end: int
    path: PathParts
    line: int | None
    callee: str | None  # None at the location where the exception was thrown.


def find_spans(text: str) -> Iterator[FrameSpan]:
    if ".php" not in text and ".phtml" not in text:
        return
    sites = sorted([*_find_text_sites(text), *_find_json_sites(text)], key=lambda site: site.start)
    for site, next_site in zip_longest(sites, sites[1:]):
        start = site.start
        if site.callee and site is sites[0]:  # The trace was pasted without its heading.
            start += 1
            yield FrameSpan(site.start, start, _create_frame((), None, site.callee))
        frame = _create_frame(site.path, site.line, (next_site and next_site.callee) or "")
        if frame.path or frame.function:
            yield FrameSpan(start, site.end, frame)


def _find_text_sites(text: str) -> Iterator[_CallSite]:
    for location in find_paths_by_suffix(_SUFFIX, text):
        _, start, match, preceding_text = location
        if match["caller_line"]:
            # `Cart->{closure}` and `App\{closure}` have no function name.
            callee = "" if text.startswith("{", match.end()) else match["callee"] or ""
            yield _CallSite(start, match.end(), location.parts, int(match["caller_line"]), callee)
        elif _JSON_LIST_ITEM.search(preceding_text[-50:]) or (
            _PREPOSITION.search(location.line_prefix[-220:]) and _THROWN.search(preceding_text)
        ):
            yield _CallSite(start, match.end(), location.parts, location.line, None)
    for match in _INTERNAL.finditer(text):
        yield _CallSite(*match.span(), (), None, match["callee"] or "")


def _find_json_sites(text: str) -> Iterator[_CallSite]:
    for match in _JSON_ENTRY.finditer(text):
        fields = dict(_JSON_FIELD.findall(match[0]))
        path, line, callee = fields.get("file", ""), fields.get("line", ""), fields.get("function")
        if callee is not None:
            callee = "" if "{" in callee else f"{fields.get('class', '')}::{callee}"
        if path.endswith(Runtime.PHP.extensions) or (callee and not path):
            line_number = int(line) if line.isascii() and line.isdecimal() else None
            yield _CallSite(*match.span(), split_path(path), line_number, callee)


def _create_frame(path: PathParts, line: int | None, callee: str) -> Frame:
    names = split_qualified_name("" if callee in _NOT_FUNCTIONS else callee)
    return Frame(Runtime.PHP, path, line, *names)
