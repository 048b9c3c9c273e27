"""Finds the frames of every runtime, and orders them by likelihood of containing the fault."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, zip_longest

from localizer.report.traces import (
    clojure,
    dotnet,
    go,
    javascript,
    jvm,
    located,
    native,
    php,
    python,
    r,
    ruby,
)
from localizer.report.traces.frame import Frame, FrameSpan

_PARSERS = (python, jvm, javascript, go, ruby, php, dotnet, native, located, clojure, r)
# Python, .NET and PHP's "Next" print the cause above its wrapper, so they need no marker.
_CAUSE = re.compile(
    r"(?i)caused by|\[cause\]|\[previous exception\]|\"previous\"|root (?:cause|exception)"
    r"|nested exception"
)
_NEW_TRACE = re.compile(r"Exception\b|Error\b|goroutine \d|[Tt]hread|backtrace|```")
_NEW_TRACEBACK = re.compile(r"Traceback|above exception|____|```")
# Frames inside one of these belong to the crash handler.
_CRASH_ENTRY_POINTS = re.compile(
    r"gopanic|sigpanic|rust_begin_unwind|rust_panic_with_hook|begin_panic\w*|panic_fmt"
    r"|__assert_fail|__restore_rt|_sigtramp|__cxa_throw"
)
_GROUP_MEMBERS = "+-+---"  # Python prints the members of an exception group below it.
_SIGNAL_HANDLER = "<signal handler called>"


def find_frames(passages: Sequence[str]) -> tuple[list[Frame], list[str]]:
    """Return the distinct frames in `passages`, and each passage with spaces for its frames.

    Traces keep their order. Within one, the root cause precedes its wrappers, and an inner call
    precedes an outer one.
    """
    text = "\n".join(passages)
    spans: list[FrameSpan] = []
    candidates = (span for parser in _PARSERS for span in parser.find_spans(text))
    for span in sorted(candidates, key=lambda span: span.start):
        if not spans or span.start >= spans[-1].end:
            spans.append(span)
    starts, ends = [*(span.start for span in spans), None], [0, *(span.end for span in spans)]
    gaps = [text[end:start] for end, start in zip(ends, starts, strict=True)]
    traces = (trace for chain in _group_chains(spans, gaps) for trace in reversed(chain))
    frames = (frame for trace in traces for frame in _order_innermost_first(trace))
    blanks = (" " * (span.end - span.start) for span in spans)
    blanked = "".join(gap + blank for gap, blank in zip_longest(gaps, blanks, fillvalue=""))
    bounds = pairwise([0, *accumulate(len(passage) + 1 for passage in passages)])
    return list(dict.fromkeys(frames)), [blanked[start : end - 1] for start, end in bounds]


def _group_chains(spans: list[FrameSpan], gaps: list[str]) -> Iterator[list[list[FrameSpan]]]:
    """Yield the traces of each exception chain, from the outermost wrapper to the root cause."""
    chain = [spans[:1]]
    for (previous, span), gap in zip(pairwise(spans), gaps[1:], strict=False):
        is_same_order = previous.innermost_last == span.innermost_last
        is_same_format = is_same_order and previous.frame.runtime is span.frame.runtime
        if _SIGNAL_HANDLER in gap or _GROUP_MEMBERS in gap:
            chain.append([span])
        elif not is_same_format or (span.innermost_last and _NEW_TRACEBACK.search(gap)):
            yield chain
            chain = [[span]]
        elif not span.innermost_last and (span.is_cause or _CAUSE.search(gap)):
            chain.append([span])
        elif not span.innermost_last and _starts_trace(previous, gap, span):
            yield chain
            chain = [[span]]
        else:
            chain[-1].append(span)
    yield chain


def _starts_trace(previous: FrameSpan, gap: str, span: FrameSpan) -> bool:
    """Return whether `gap` contains a heading, or the frame numbering restarts at `span`."""
    # The first line is skipped, because Ruby prints the message after the first frame.
    if "Suppressed: " not in gap and _NEW_TRACE.search(gap, gap.find("\n") + 1):
        return True
    if previous.depth is None or span.depth is None:
        return previous.depth != span.depth
    return span.depth == 0 and previous.depth > 1


def _order_innermost_first(trace: list[FrameSpan]) -> list[Frame]:
    frames = [span.frame for span in trace]
    is_descending = len(trace) > 1 and (trace[0].depth or 0) > (trace[1].depth or 0)
    if is_descending or (trace and trace[0].innermost_last):
        frames.reverse()
    indices = (i for i, f in enumerate(frames) if _CRASH_ENTRY_POINTS.fullmatch(f.function or ""))
    crash_index = max(indices, default=0)
    return frames[crash_index:] + frames[:crash_index]
