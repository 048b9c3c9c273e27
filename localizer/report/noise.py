"""Removes uninformative lines: boilerplate, environment dumps and repeated log lines."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from localizer.core.terms import STOP_WORDS

_GREETINGS_AND_COMPLAINTS = """
    hello hi hey dear team folks guys everyone anyone cheers regards thx ty advance lot great nice
    awesome good ok okay yes sorry help need needed urgent asap pls plz bump news
    bug bugs issue issues problem question error errors broken broke wrong fail fails failed
    crash crashes work works working fix fixed test nothing everything anything anymore get got
"""
_HEADING_WORDS = """
    report request feature describe description summary title steps step reproduce reproduction
    reproducible minimal expected expect actual observed current behavior behaviour result results
    happen happens happened instead see additional context information info details notes
    environment version versions screenshots screenshot output logs log message stack trace
    stacktrace traceback backtrace code example sample snippet possible solution alternatives
    considered response provided none
"""
_FILLER_WORDS = STOP_WORDS | frozenset(_GREETINGS_AND_COMPLAINTS.split())
GENERIC_WORDS = _FILLER_WORDS | frozenset(_HEADING_WORDS.split())
_MARKED_AS_HEADING = re.compile(r"^\s*(?:#|\*\*|_)|[:?]\s*$")
_MAX_UNMARKED_HEADING_WORDS = 3
# What runtimes and pytest print around every trace.
_TRACE_BOILERPLATE = re.compile(
    r"Traceback \(most recent call last\)|The above exception was the direct cause of the following"
    r" exception|During handling of the above exception, another exception occurred|Caused by:"
    r"|End of (?:inner exception )?stack trace(?: from previous location)?"
    r"|goroutine \d+ \[running\]|Exception in thread \"main\""
    r"|thread 'main' (?:\(\d+\) )?panicked at"
    r"|note: [^`\n]{0,60}`RUST_BACKTRACE=.*"
    # pytest repeats the failing test's path, which its frame already provides.
    r"|^(?:rootdir: |plugins: |cachedir: |platform \w+ -- |collected \d).*|^FAILED \S{1,300}\.py::"
    r"|^=+ (?:test session starts|FAILURES|short test summary info|\d+ failed).*"
    r"|^\S{1,300}\.py [.FEsx]+ +\[ *\d+%\]"
)
_WORD = re.compile(r"[^\W\d_]{2,}")
_MAX_BOILERPLATE_LENGTH = 200
_CODE = re.compile(r"`\w|--\w|\w\(|\w[._/]\w")
_EMPTY = re.compile(r"[\s>]*+(?:(?:```|~~~)[`~]*+ ?[\w+#-]*+\s*+)?")  # Or a code fence.
_VERSION = r"v?\d{1,9}\.\d"
_PLATFORM = (
    r"(?:version|os|operating system|platform|kernel|distribution|architecture|browser|compiler"
    r"|cpu|gpu)"
)
# `numpy==1.2`, `numpy  1.2.3  py38`, `+-- react@18.2.0`, `Python version: 3.11`, `OS: Ubuntu`
_VERSION_LINE = re.compile(
    rf"\W{{0,20}}+(?:[\w@][\w./@\[\]-]{{0,80}}?(?:(?:==|@){_VERSION}|[\s:=|*(]{{1,60}}+{_VERSION}+\.\d)"
    rf"\S{{0,40}}+(?:[\s|]{{1,60}}+\S{{1,40}}+){{0,3}}[\s|]{{0,20}}$"
    rf"|(?:[\w.-]{{1,40}}+ ){{0,3}}{_PLATFORM}(?: and version| \([^()]{{0,80}}\))?"
    r"[*' ]{0,20}:.{0,120}$)",
    re.IGNORECASE,
)
# A struct that a Go program's `version` command prints: `version.Info{GitVersion:"v1.18.3", ...}`
_VERSION_STRUCT = re.compile(
    r"(?<![\w.])[\w.]{0,40}[Vv]ersion[\w.]{0,40}\{(?=[^{}]{0,400}\d\.\d)[^{}]{0,400}(?:\}|$)"
)
_ERROR_WORD = re.compile(r"(?i)\b(?:error|fail\w*|invalid|unknown|unsupported|bad|wrong|missing)\b")
_LIST_ITEM = re.compile(r"\W{0,20}+\w[^:\n]{0,60}(?::(?:.{0,200})|[ \t=]\d\S{0,40}\s{0,20})$")
_MIN_DUMP_LINES = 5
_MIN_VERSION_FRACTION = 0.3
_NUMBER = re.compile(r"\b(?:0x)?[0-9a-f]*\d[0-9a-f]*\b|\d+")
_MIN_REPEAT_LENGTH = 20


def is_filler(line: str) -> bool:
    """Return whether `line` could be in any report, as "It doesn't work, please help" could."""
    return _has_only_words(line, _FILLER_WORDS)


def filter_informative_lines(lines: Iterable[str], seen_lines: set[str]) -> Iterator[str]:
    """`seen_lines` collects the lines without their numbers, to skip repeats across calls."""
    lines = (_VERSION_STRUCT.sub("", _TRACE_BOILERPLATE.sub("", line)) for line in lines)
    for line in _drop_environment_dumps(line for line in lines if not _EMPTY.fullmatch(line)):
        key = _NUMBER.sub("", line) if len(line) >= _MIN_REPEAT_LENGTH else line
        if key not in seen_lines and not _is_boilerplate(line):
            yield line
        seen_lines.add(key)


def _is_boilerplate(line: str) -> bool:
    is_short = len(line.split(maxsplit=_MAX_UNMARKED_HEADING_WORDS)) <= _MAX_UNMARKED_HEADING_WORDS
    is_heading = is_short or _MARKED_AS_HEADING.search(line[:_MAX_BOILERPLATE_LENGTH])
    return _has_only_words(line, GENERIC_WORDS if is_heading else _FILLER_WORDS)


def _has_only_words(line: str, vocabulary: frozenset[str]) -> bool:
    if len(line) > _MAX_BOILERPLATE_LENGTH or _CODE.search(line):
        return False
    return vocabulary.issuperset(_WORD.findall(line.lower()))


def _drop_environment_dumps(lines: Iterable[str]) -> Iterator[str]:
    """Remove version lines, and the whole of any list in which many lines are versions."""
    pairs = ((line, _VERSION_LINE.match(line) and not _ERROR_WORD.search(line)) for line in lines)
    for is_list, group in groupby(pairs, lambda pair: bool(pair[1] or _LIST_ITEM.match(pair[0]))):
        run = list(group)
        indices = [index for index, (_, is_version) in enumerate(run) if is_version]
        # The dump ends at its last version, because the next line may be `KeyError: name`.
        size = indices[-1] - indices[0] + 1 if indices else 0
        if is_list and size >= _MIN_DUMP_LINES and len(indices) >= _MIN_VERSION_FRACTION * size:
            del run[indices[0] : indices[-1] + 1]
        yield from (line for line, is_version in run if not is_version)
