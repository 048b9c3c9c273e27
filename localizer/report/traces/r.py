"""R's errors, `traceback()` and rlang's backtraces. A location in them is the caller's."""

import re
from collections.abc import Iterator

from localizer.report.traces.frame import Frame, FrameSpan, Runtime

_CALL = r"(?:(?P<package>[\w.]{1,100}+):::?)?(?P<name>[A-Za-z.][\w.]{0,100}+)"
# Each pattern, and whether the innermost call is last.
_PATTERNS = (
    (re.compile(rf"Error in `?{_CALL}(?=\([^\n]{{0,300}}?(?: :|\)`:))"), False),
    (re.compile(rf"(?<!\S)\d{{1,3}}: {_CALL}(?=\([^\n]{{0,300}}? at \S{{1,300}}\.[Rr]#\d)"), False),
    (re.compile(rf"[└├]─(?:global )?{_CALL}(?=\()"), True),
)
_CALL_CHAIN = re.compile(
    r"(?<=Calls:) (?:[\w.<>]{1,100}+ (?:->|\.\.\.) ){0,50}+[\w.]{1,100}+(?=\s|$)"
)


def find_spans(text: str) -> Iterator[FrameSpan]:
    for pattern, innermost_last in _PATTERNS:
        for call in pattern.finditer(text):
            yield FrameSpan(
                *call.span(), _create_frame(call["name"], call["package"]), innermost_last
            )
    for chain in _CALL_CHAIN.finditer(text):
        for call in re.compile(r"(?<= )[A-Za-z][\w.]*").finditer(text, *chain.span()):
            yield FrameSpan(*call.span(), _create_frame(call[0], None), innermost_last=True)


def _create_frame(name: str, package: str | None) -> Frame:
    *owners, function = name.split(".")  # A definition's name is split at its dots too.
    return Frame(
        Runtime.R, (), None, function or name, tuple(filter(None, owners)), package=package
    )
