"""Ruby traces, including those of 3.4, which changed the quotes and added the class."""

import re
from collections.abc import Iterator

from localizer.report.paths import find_paths_by_suffix
from localizer.report.traces.frame import Frame, FrameSpan, Runtime

_SUFFIX = re.compile(
    r"(\.(?:rb|rake|erb|haml|slim|ru|gemspec)):(?P<line>\d{1,9}):in(?:\s[`']?|[`'])"
    r"(?:(?:block|rescue|ensure)(?: \(\d{1,3} levels\))? in ){0,8}"
    r"(?:(?P<owners>[A-Z][\w:]{0,200})[#.])?(?:(?P<name>\w{1,200}[?!=]?)|[^'\n]{0,100}(?='))'?"
    r"(?P<message>(?=: ))?"
)
_COUNTDOWN = re.compile(r"(\d{1,4}): from $")


def find_spans(text: str) -> Iterator[FrameSpan]:
    follows_countdown = follows_frame = False
    for location in find_paths_by_suffix(_SUFFIX, text):
        match = location.suffix
        owners = tuple(filter(None, (match["owners"] or "").split(":")))
        frame = Frame(Runtime.RUBY, location.parts, location.line, match["name"], owners)
        # On a terminal, Ruby 2.5 to 2.7 number the frames in descending order, message last.
        in_countdown = bool(_COUNTDOWN.search(location.preceding_text[-12:]))
        has_message = match["message"] is not None
        innermost_last = in_countdown or (follows_countdown and has_message)
        # A cause is printed directly below its wrapper's trace, with no marker.
        is_next_line = follows_frame and location.preceding_text.count("\n") == 1
        is_cause = has_message and is_next_line and not innermost_last
        yield FrameSpan(location.start, match.end(), frame, innermost_last, is_cause=is_cause)
        follows_countdown, follows_frame = in_countdown, True
