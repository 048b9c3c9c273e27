"""Go traces: a line with the function, then a line with its location."""

import re
from collections.abc import Iterator

from localizer.report.paths import PathOccurrence, find_paths_by_suffix
from localizer.report.traces.frame import Frame, FrameSpan, Runtime, split_qualified_name

_SUFFIX = re.compile(
    r"(?m)(\.(?:go|s)):(?P<line>\d{1,9})"
    r'(?:(?P<offset> \+0x[0-9a-f]{1,8})|(?= {0,200}(?:$|")| /| \S{1,300}\())'
)
_MAX_PRECEDING_LENGTH = 700
_MIN_BARE_LOCATIONS = 3  # Some recovery handlers print locations without functions.
_CALL = re.compile(
    r"(?<![\w./%-])(?:panic(?=\()"
    r"|(?P<package>(?:[\w.%-]{1,100}+/){0,20}+[A-Za-z_][\w%-]{0,100}+)\."
    r"(?P<name>(?!\d)(?:[\w.\[\]-]{1,200}+|(?<=\.)\(\*?[\w.\[\]]{1,100}+\)){1,9}+)"
    r"(?=(?P<arguments>\()|\+0x| {0,200}\n| in goroutine))"
)
_ADDED_BY_COMPILER = re.compile(r"\[[^\]]*\]|\.(?:func|gowrap|deferwrap)\d+\b|-fm$|-range\d+")
_STANDARD_LIBRARY = re.compile(
    r"(?:archive|bufio|bytes|compress|container|context|crypto|database|encoding|errors|flag|fmt|go"
    r"|hash|html|image|internal|io|log|maps|math|mime|net|os|path|reflect|regexp|runtime|slices"
    r"|sort|strconv|strings|sync|syscall|testing|text|time|unicode)(?:/|$)"
)


def find_spans(text: str) -> Iterator[FrameSpan]:
    bare_spans: list[FrameSpan] = []  # Consecutive locations without a function.
    for location in find_paths_by_suffix(_SUFFIX, text):
        span, is_frame = _parse_frame(location)
        if is_frame or location.preceding_text.count("\n") > 1 or len(span.frame.path) == 1:
            yield from bare_spans if len(bare_spans) >= _MIN_BARE_LOCATIONS else ()
            bare_spans = []
        if is_frame:
            yield span
        elif len(span.frame.path) > 1:
            bare_spans.append(span)
    yield from bare_spans if len(bare_spans) >= _MIN_BARE_LOCATIONS else ()


def _parse_frame(location: PathOccurrence) -> tuple[FrameSpan, bool]:
    """Return the span, and whether it is a frame regardless of the neighboring locations."""
    prefix, path = location.preceding_text[-_MAX_PRECEDING_LENGTH:], location.parts
    has_offset, end = bool(location.suffix["offset"]), location.suffix.end()
    if call := max(_CALL.finditer(prefix), key=re.Match.start, default=None):
        package = call["package"] or "runtime"
        # Inlined calls and loggers' stacks have no offset, so their call must be unambiguous.
        is_unambiguous = call["arguments"] or "/" in package or package in ("main", "runtime")
        is_adjacent = prefix.count("\n", call.end()) <= 2 and len(path) > 1
        if has_offset or (is_unambiguous and is_adjacent):
            names = split_qualified_name(_ADDED_BY_COMPILER.sub("", call["name"] or "gopanic"))
            is_system = bool(_STANDARD_LIBRARY.match(package))
            frame = Frame(Runtime.GO, path, location.line, *names, is_system)
            return FrameSpan(location.start - len(prefix) + call.start(), end, frame), True
    is_panic = path[-3:] == ("src", "runtime", "panic.go")
    frame = Frame(Runtime.GO, path, location.line, "gopanic" if is_panic else None, (), is_panic)
    return FrameSpan(location.start, end, frame), has_offset
