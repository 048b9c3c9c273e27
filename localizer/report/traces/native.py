"""C, C++, Objective-C, Rust and Swift frames from debuggers, sanitizers and crash reports."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from localizer.report.paths import PathParts, find_paths_by_suffix
from localizer.report.traces.frame import Frame, FrameSpan, Runtime, split_qualified_name

_EXTENSION = f"({'|'.join(map(re.escape, Runtime.NATIVE.extensions))})"
_LOCATION = re.compile(rf"{_EXTENSION}(?::|, line )(?P<line>\d{{1,9}})(?::\d{{1,9}})?")
_ADDRESS = r"0x[0-9a-fA-F]{4,16}"
# The text before a frame's symbol.
_FRAME_PREFIX = re.compile(
    r"(?=[#\d(@ab])(?<![\w:.#])(?:"
    # gdb, lldb and the sanitizers
    rf"#(?P<gdb>\d{{1,4}}):? {{1,8}}(?:(?P<address>{_ADDRESS}) {{1,2}}(?:in |[^\s`]{{1,100}}`)?)?"
    # Rust
    rf"|(?P<rust>\d{{1,4}}): {{1,20}}(?:{_ADDRESS} - |(?=[\w<][^\s:]{{0,200}}::|_ZN|rust_begin_))"
    # Apple's crash reports, and Swift on Linux
    rf"|(?P<apple>\d{{1,4}}) {{1,20}}(?:(?:[^\s0]\S{{0,100}})[ \t]{{1,60}})?"
    rf"{_ADDRESS} (?!0x)"
    # Valgrind and glog
    rf"|(?:at|by) {_ADDRESS}: |@ {{1,12}}{_ADDRESS} {{1,4}})"
    # Visual Studio and WinDbg
    r"|(?<!\S)[\w.-]{1,100}+!(?=\w{1,200}+(?:::|\+0x|\([^\n]{0,300}\) Line ))"
    # glibc's backtrace_symbols: `library(symbol+0x1f) [0x7f00]`
    r"|(?:\((?P<glibc>\d{1,4})\) )?(?<!\S)[^\s(]{1,300}+\("
    r"(?=[^\n]{1,1500}?\+0x\w{1,8}\) ?\[0x)"
)
_PREFILTER = re.compile(
    r"0x[0-9a-fA-F]{4}|#\d{1,4}:? |\d: {1,20}(?:[\w<][^\s:]{0,200}::|_ZN)|\w!\w"
)
_MAX_FRAME_LENGTH = 2000
_MAX_FRAME_LINES = 4
_SYSTEM_LIBRARY = re.compile(
    r"\b(?:lib(?:c|m|pthread|stdc\+\+|c\+\+(?:abi)?|gcc_s|[at]san|ffi|python[\d.]*m?|system_\w+|dyld"
    r"|swift\w+)|ld-linux[\w-]*)[-.\d]*\.(?:so|dylib)"
)
_OFFSET = re.compile(r"\S \+ (?:\d+|0x\w+)(?: \(| in |\s*$)|\(\S+\+0x\w+\)")
_CALL = re.compile(r"[\w:]+ \((?:\)|\w+=)")
_PANIC_BEFORE = re.compile(r"panicked (?:at\b|')")
_PANIC_PREFIX = re.compile(r"""(?:panicked at|['"],| at|: file) "?$""")
_FAILURE_AFTER = re.compile(
    r": (?:runtime error|Fatal error|Precondition failed|Assertion failed|Check failed"
    r"|(?P<function>[^\n]{1,300}?): Assertion )"
)

_MANGLED = re.compile(r"(?:_{0,2}Z(?:Z?N[KRO]*|L)?|(?P<swift>_?\$[sS]))(?=\d)")
_OBJECTIVE_C_METHOD = re.compile(r"[-+]\[(?P<class>\w{1,200}+)(?:\(\w*\))? (?P<selector>\w+)")
_LENGTH = re.compile(r"(\d{1,3})")
_SWIFT_LENGTH = re.compile(r"[CVO]?(\d{1,3})")  # A type's kind follows its name.
_RUST_ESCAPES = {"$LT$": "<", "$GT$": ">", "$u20$": " ", "$RF$": "&", "$u7b$": "{", "$u7d$": "}"}
_RUST_ESCAPE = re.compile("|".join(map(re.escape, _RUST_ESCAPES)))
_ADDED_BY_COMPILER = re.compile(
    r"::h[0-9a-f]{16}\b|\[[0-9a-f]{8,16}\]|\[abi:\w{1,20}\]|\(anonymous namespace\)::"
    r"|::_?\{\{?[\w#: ]{1,30}\}\}?|\.(?:isra|part|constprop|cold|llvm)\b[.\d]*"
    r"|\.(?:getter|setter|modify)\b|(?:implicit )?closure #\d{1,4} (?:\([^()]{0,200}\) )?in "
)
# `<Lexer as Iterator>::next` and `<impl Iterator for Lexer>::next` are methods of `Lexer`.
_TRAIT_IMPL = re.compile(r"(?:^_?|(?<=::))<(?:impl (?:[^ ]{1,200} for )?)?(?:&|mut |dyn )*([\w:]+)")
_TOKEN = re.compile(r"operator\W{1,3}(?=\()|->|[<>(]| (?:at|in|from|\+) |\+0x|[^<>( +-]+|.")
_NAME_TERMINATORS = frozenset({"(", " at ", " in ", " from ", " + ", "+0x"})
_QUALIFIED = re.compile(r"[\w:.~$]+")


def find_spans(text: str) -> Iterator[FrameSpan]:
    prefixes = list(_FRAME_PREFIX.finditer(text)) if _PREFILTER.search(text) else []
    for prefix, successor in zip_longest(prefixes, prefixes[1:]):
        limit = min(successor.start() if successor else len(text), prefix.end() + _MAX_FRAME_LENGTH)
        if span := _parse_backtrace_frame(prefix, text[prefix.end() : limit]):
            yield span
    # A panic or a failed assertion has a location, even without a backtrace.
    for location in find_paths_by_suffix(_LOCATION, text):
        _, start, match, preceding_text = location
        failure = _FAILURE_AFTER.match(text, match.end())
        is_panic = _PANIC_BEFORE.search(preceding_text) or "atal error" in location.line_prefix
        if failure or (is_panic and _PANIC_PREFIX.search(preceding_text[-20:])):
            names = _parse_symbol(failure["function"] or "") if failure else (None, ())
            frame = Frame(Runtime.NATIVE, location.parts, location.line, *names)
            yield FrameSpan(start, match.end(), frame)


def _parse_backtrace_frame(prefix: re.Match[str], rest: str) -> FrameSpan | None:
    first_line = rest.partition("\n")[0]
    location = next(find_paths_by_suffix(_LOCATION, rest), None)
    if location and "\n" in (gap := location.preceding_text):
        # A location on a later line belongs to this frame only if `at` precedes it.
        is_near = gap.count("\n") < _MAX_FRAME_LINES and "panicked" not in gap
        if not is_near or " at " not in f" {location.line_prefix}".replace("\t", " "):
            location = None
    if not location and not _is_frame_without_location(prefix, first_line):
        return None
    function, owners = _parse_symbol(first_line[: location.start] if location else first_line)
    if not (function or location):
        return None
    runtime = Runtime.RUST if prefix["rust"] else Runtime.NATIVE
    is_system = bool(_SYSTEM_LIBRARY.search(prefix[0] + first_line))
    path, line = (location.parts, location.line) if location else ((), None)
    frame = Frame(runtime, path, line, function, owners, is_system)
    end = prefix.end() + (location.suffix.end() if location else len(first_line))
    depth = prefix["gdb"] or prefix["rust"] or prefix["apple"] or prefix["glibc"]
    return FrameSpan(prefix.start(), end, frame, depth=int(depth) if depth else None)


def _is_frame_without_location(prefix: re.Match[str], line: str) -> bool:
    """Reject issue numbers (`#12 and more`), list items (`1: a::b fails`) and logged addresses."""
    if prefix["apple"] or (prefix["gdb"] and not prefix["address"]):
        return bool(_OFFSET.search(line) or (prefix["gdb"] == "0" and _CALL.match(line)))
    if prefix["rust"] and "0x" not in prefix[0]:
        return "<" in line or len(line.split()) == 1
    return True


def _parse_symbol(symbol: str) -> tuple[str | None, PathParts]:
    """Return the function and its owners. `symbol` may be followed by arguments and a location."""
    if method := _OBJECTIVE_C_METHOD.search(symbol):
        return method["selector"], (method["class"],)
    if mangled := _MANGLED.match(symbol):
        symbol = "::".join(_demangle_names(mangled))
    if "$" in symbol:
        symbol = _RUST_ESCAPE.sub(lambda match: _RUST_ESCAPES[match[0]], symbol)
        symbol = symbol.replace("..", "::")
    stripped = _strip_brackets(_TRAIT_IMPL.sub(r"\1<", _ADDED_BY_COMPILER.sub("", symbol), 1))
    # A return type may come before the name, and a path after it.
    words = [word for word in stripped.split() if _QUALIFIED.fullmatch(word.lstrip("*&"))]
    return split_qualified_name(words[-1]) if words else (None, ())


def _demangle_names(prefix: re.Match[str]) -> list[str]:
    """Return the length-prefixed names after `prefix`, up to the first template or argument."""
    mangled, position = prefix.string, prefix.end()
    names = []
    while length := (_SWIFT_LENGTH if prefix["swift"] else _LENGTH).match(mangled, position):
        position = length.end() + int(length[1])
        names.append(mangled[length.end() : position])
    if not prefix["swift"] and mangled.startswith(("C", "D"), position):  # ctor or dtor
        names.append(("~" if mangled[position] == "D" else "") + names[-1])
    return names


def _strip_brackets(symbol: str) -> str:
    tokens, depth = [], 0
    for token in _TOKEN.findall(symbol):
        if token in ("<", ">"):
            depth = max(0, depth + (1 if token == "<" else -1))
        elif not depth:
            if token in _NAME_TERMINATORS:
                break
            tokens.append("operator" if token.startswith("operator") else token)
    return "".join(tokens)
