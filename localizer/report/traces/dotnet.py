""".NET and Mono traces, in every locale of the runtime."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from localizer.report.paths import find_paths_by_suffix
from localizer.report.traces.frame import Frame, FrameSpan, Runtime, split_qualified_name

_CALL = re.compile(
    r"(?<![^\s>\"])(?:at|bei|à|en|em|in|w|в|在|場所|위치:) (?:async |static )?"
    r"(?:[\w<>\[\],?]{1,100}+ )??"  # Some loggers add the return type.
    r"(?P<name>[A-Z]\w{0,100}+\.[\w.`<>+|$@\[\],-]{1,400}+) ?\([^()\n:/]{0,1000}+\)"
)
_LOCATION = re.compile(r"(\.(?:cs|fsx?|vb)):(?:[^\W\d]{1,12} )?(?P<line>\d{1,9})")
_MAX_LOCATION_LENGTH = 500
_V8_BUILT_IN = re.compile(r" \((?:<anonymous>|native|index \d+)\)")
_INDENTED = re.compile(r"(?:\s\s|\t|>\s)$")
# Async methods, iterators and lambdas compile to `<Ship>d__4.MoveNext` or `<Ship>b__0`.
_COMPILED = re.compile(r"<+(?P<outer>[\w.]+)>[\w$>]*?(?:g__(?P<local>\w+)\||[bd]_)")
_DECORATION = re.compile(r"`\d+|\[[^\]]*\]|<>[\w`]*|<[\w,]*>|\b(?:get|set|add|remove)_|@\d.*")


def find_spans(text: str) -> Iterator[FrameSpan]:
    calls = list(_CALL.finditer(text))
    for call, next_call in zip_longest(calls, calls[1:]):
        start, end = call.span()
        limit = min(next_call.start() if next_call else len(text), end + _MAX_LOCATION_LENGTH)
        rest = text[end:limit].partition("\n")[0]
        # "It fails in Order.Ship() when..." is prose: a frame has a location or ends its line.
        has_prefix = _INDENTED.search(text[max(0, start - 2) : start]) or call[0].startswith("at ")
        is_whole_line = has_prefix and not rest.strip() and not _V8_BUILT_IN.search(call[0])
        if location := next(find_paths_by_suffix(_LOCATION, rest), None):
            frame = _create_frame(call["name"])._replace(path=location.parts, line=location.line)
            yield FrameSpan(start, end + location.suffix.end(), frame)
        elif is_whole_line or rest.startswith(" [0x"):
            yield FrameSpan(start, end, _create_frame(call["name"]))


def _create_frame(name: str) -> Frame:
    if compiled := _COMPILED.search(name):
        name = f"{name[: compiled.start()]}.{compiled['local'] or compiled['outer']}"
    function, owners = split_qualified_name(_DECORATION.sub("", name))
    is_constructor = function in ("ctor", "cctor") and owners
    return Frame(Runtime.DOTNET, (), None, owners[-1] if is_constructor else function, owners)
