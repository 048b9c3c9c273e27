"""JavaScript and TypeScript traces from V8, Firefox, Safari and browser consoles."""

import re
from collections.abc import Iterator

from localizer.report.paths import find_paths_by_suffix, split_path
from localizer.report.traces.frame import Frame, FrameSpan, Runtime, split_qualified_name

_SUFFIX = re.compile(
    r"(\.(?:[cm]?[jt]sx?|vue|svelte|astro))(?:\?[^\s:()]{0,100})?:(?P<line>\d{1,9})(?P<column>:\d{1,9})?"
)
_MAX_PREFIX_LENGTH = 400
# These are matched against the line's prefix plus the path. The last match is used.
_V8 = re.compile(
    r"(?:\bat|\u276f) (?:async |(?P<new>new )|get |set )?"
    r"(?:(?P<name>[\w$.<>#]{1,200}+)(?: \[as [^\]]{1,100}\])? (?:(?P<bracket>\()|(?=\S+$)))?"
)
_FIREFOX = re.compile(
    r"(?<![^\s*>])(?P<name>[\w$./<]{0,200}+)(?:@(?=[\w-]{1,20}:|/)| {1,8}@ {1,8})"
)
_ANONYMOUS = re.compile(r"(?:^|.*\.)(?:<anonymous>|<computed>|eval|anonymous)$")


def find_spans(text: str) -> Iterator[FrameSpan]:
    for location in find_paths_by_suffix(_SUFFIX, text):
        prefix = location.line_prefix[-_MAX_PREFIX_LENGTH:]
        calls = [*_V8.finditer(prefix + "x"), *_FIREFOX.finditer(prefix + location.path)]
        call = max(calls, key=re.Match.start, default=None)
        # "Look at view.js:12" is prose: a V8 frame has a column or parentheses.
        if not call or (call.re is _V8 and not (location.suffix["column"] or call["bracket"])):
            continue
        # Firefox writes a closure in `paint` as `paint/<`.
        function, owners = split_qualified_name(_ANONYMOUS.sub("", call["name"] or ""))
        if call.re is _V8 and call["new"] and function:
            function, owners = "constructor", (*owners, function)
        path = location.path[max(0, call.end() - len(prefix)) :]
        frame = Frame(Runtime.JAVASCRIPT, split_path(path), location.line, function, owners)
        if frame.path:
            start = location.start - len(prefix) + call.start()
            yield FrameSpan(start, location.suffix.end(), frame)
