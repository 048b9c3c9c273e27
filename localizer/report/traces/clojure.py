"""Clojure traces: as the JVM prints them, as data, and with the names of the source."""

import re
from collections.abc import Iterator

from localizer.report.traces.frame import Frame, FrameSpan, Runtime

_FRAME = re.compile(
    r"(?<![\w.$/-])(?P<namespace>[a-z][\w.-]{0,200}+)"
    r"(?:\$(?P<compiled>\w{1,200}+)[\w$]{0,400}+[. ]\w{1,40}+"
    r"|/(?P<name>[^\s()/]{1,200}+)\S{0,200}+)"
    r' ?[("][\w-]{1,200}+(?P<extension>\.clj[cs]?)(?::|" )(?P<line>\d{1,9})'
)
_ESCAPES = {"_QMARK_": "?", "_BANG_": "!", "_GT_": ">", "_LT_": "<", "_STAR_": "*", "_EQ_": "="}
_ESCAPE = re.compile("|".join([*_ESCAPES, r"__\d+", "_"]))


def find_spans(text: str) -> Iterator[FrameSpan]:
    for match in _FRAME.finditer(text) if ".clj" in text else ():
        *directories, stem = match["namespace"].replace("-", "_").split(".")
        function = match["name"] or _ESCAPE.sub(_decode_escape, match["compiled"])
        path = *directories, stem + match["extension"]
        yield FrameSpan(*match.span(), Frame(Runtime.CLOJURE, path, int(match["line"]), function))


def _decode_escape(escape: re.Match[str]) -> str:
    return "-" if escape[0] == "_" else _ESCAPES.get(escape[0], "")
