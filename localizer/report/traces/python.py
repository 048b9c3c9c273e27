"""Python tracebacks from the interpreter, pytest, IPython and Rich."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from localizer.report.paths import PathOccurrence, find_paths_by_suffix, split_path
from localizer.report.traces.frame import Frame, FrameSpan, Runtime, split_qualified_name

_NAME = r"(?P<name>[\w.<>]{1,200})"
_INTERPRETER = re.compile(
    rf"""File ["'](?P<path>[^"\n]{{1,500}}?)["'],\s{{1,40}}line\s(?P<line>\d{{1,9}})"""
    rf"(?:(?P<comma>,)?\sin(?: {_NAME})?)?"
)
_SUFFIX = re.compile(
    r"(\.pyc?)(?:"
    r":(?P<line>\d{1,9})(?:"
    # pytest's short style, IPython 8, Rich and TensorFlow
    r"(?:[:,]? in | (?=\w{1,200}  \*| \w{1,200}\n))(?P<name>[\w.<>]{1,200})"
    r"|(?P<long>:(?: \w{0,80}(?:Error|Exception|Failed))? {0,4}$)"  # pytest's long style
    r"|(?P<bare> {0,4}$))"  # IPython 8 at module level
    r"| in (?P<old_name>[\w<>]{1,200}(?=\()|<module>))",  # Earlier IPython
    re.MULTILINE,
)
_NOTEBOOK_CELL = re.compile(
    r"(?:Cell In ?\[\d{1,9}\], line \d{1,9},|<ipython-input-[\w-]{1,40}>) in (?P<name>\w{1,200})\("
)
# The rest of IPython's heading, and its numbered listing with an arrow at the current line.
_LISTING = re.compile(
    r"(?m)[^\n]{0,500}(?:\n(?![^\n]{0,60}(?:Error|Exception): )"
    r"[^\n]{0,60}?(?<![^\s>])(?:\d{1,9}|\(\.\.\.\))(?: [^\n]{0,300})?$){1,40}"
)
_SOURCE_LINE = re.compile(r"[ \t]{0,8}\n[^\n]{1,300}+\n(?:[^\n]{0,300}[~^]\n)?[^\n]{0,100}")
_ARROW = re.compile(r"-> {0,4}(\d{1,9})\b")
_PYTEST_DIVIDER = re.compile(r"_ _ _ _|____")
_DEFINITION = re.compile(r"\bdef (\w{1,200})\(")
_ANONYMOUS = re.compile(r"<\w*>")


def find_spans(text: str) -> Iterator[FrameSpan]:
    """An outer frame's span includes its source line, which only names the next function."""
    spans = sorted(_find_headings(text), key=lambda span: span.start)
    for span, successor in zip_longest(spans, spans[1:]):
        call = successor and _SOURCE_LINE.fullmatch(text, span.end, successor.start)
        yield span._replace(end=call.end()) if call and "Traceback" not in call[0] else span


def _find_headings(text: str) -> Iterator[FrameSpan]:
    for match in _INTERPRETER.finditer(text):
        frame = _create_frame(match["path"], match["line"], match["name"])
        # faulthandler, which lists the innermost call first, puts no comma before `in`.
        innermost_last = bool(match["comma"] or not match["name"])
        yield FrameSpan(match.start(), match.end(), frame, innermost_last)
    for match in _NOTEBOOK_CELL.finditer(text):  # Its line number counts from the cell's start.
        yield FrameSpan(*match.span(), Frame(Runtime.NOTEBOOK, function=match["name"]), True)
    locations = list(find_paths_by_suffix(_SUFFIX, text))
    for location, successor in zip_longest(locations, locations[1:]):
        if span := _parse_tool_frame(location, text, successor.start if successor else len(text)):
            yield span


def _parse_tool_frame(location: PathOccurrence, text: str, limit: int) -> FrameSpan | None:
    match = location.suffix
    line, name, end = match["line"], match["name"] or match["old_name"], match.end()
    if match["long"]:
        definition = _DEFINITION.search(_PYTEST_DIVIDER.split(location.preceding_text)[-1])
        name = definition[1] if definition else None
    elif match["old_name"] or "File " in location.line_prefix:
        listing = _LISTING.match(text, end, limit)
        if listing and (arrow := _ARROW.search(listing[0])):
            line, end = line or arrow[1], listing.end()
    elif match["bare"]:
        return None
    frame = _create_frame(location.path, line, name)
    return FrameSpan(location.start, end, frame, innermost_last=True)


def _create_frame(path: str, line: str | None, name: str | None) -> Frame:
    names = split_qualified_name(_ANONYMOUS.sub("", name or ""))
    source = path.removesuffix("c") if path.endswith(".pyc") else path
    return Frame(Runtime.PYTHON, split_path(source) or ("?",), int(line) if line else None, *names)
