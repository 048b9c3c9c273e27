"""The runtimes whose frames are a path and a line, with the function just before or after them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from localizer.report.paths import PathOccurrence, find_paths_by_suffix
from localizer.report.traces.frame import Frame, FrameSpan, Runtime

_LINE = r"(?P<line>\d{1,9})"
_NAME = r"(?P<name>[\w.:!?'-]{1,200}+)"
_MAX_PREFIX_LENGTH = 700
_SYSTEM_PACKAGES = frozenset({"elixir", "stdlib", "kernel", "dart", "Base", "Core"})


class _Format(NamedTuple):
    """Either pattern can capture `name` and `package`. `before` must end where the path starts."""

    runtime: Runtime
    after: re.Pattern[str]  # Group 1 is the path's extension.
    before: re.Pattern[str]


def _compile_format(runtime: Runtime, after: str, before: str = "") -> _Format:
    return _Format(runtime, re.compile(after), re.compile(rf"(?:{before})\Z"))


_FORMATS = (
    _compile_format(
        Runtime.LUA,
        rf"(\.lua):{_LINE}:(?: in (?:function|upvalue|field|method|local|global) "
        r"(?:'(?P<name>[\w.:]{1,200}+)'|<[^\n>]{1,300}+>)| in main chunk|(?= ))",
    ),
    _compile_format(
        Runtime.BEAM,
        rf"(\.(?:exs?|erl|heex)):{_LINE}: "
        rf"(?:anonymous fn/\d{{1,3}} in )?{_NAME}(?:/\d{{1,3}}|(?=\())",
        r"(?:\((?P<package>\w{1,100})(?: [\w.+-]{1,40})?\) )?",
    ),
    _compile_format(
        Runtime.BEAM, rf"(\.erl)(?::|, line ){_LINE}\)", rf"{_NAME}/\d{{1,3}}\s{{1,40}}\("
    ),
    _compile_format(
        Runtime.BEAM,
        rf'(\.erl)"\}},\s{{0,80}}\{{line,{_LINE}\}}',
        r'(?:\{\w{1,100},\s*+(?P<name>\w{1,100}),\s*+\d{1,3},\s*+\[)?\{file,\s{0,80}"',
    ),
    _compile_format(
        Runtime.DART,
        rf"(\.dart):{_LINE}(?::\d{{1,9}})?\)",
        rf"#\d{{1,4}} {{1,8}}(?:new )?{_NAME}[^\n(]{{0,200}}"
        r"\((?:(?P<package>dart|package):|file:|\w:)?",
    ),
    _compile_format(
        Runtime.DART,
        rf"(\.dart) {_LINE}:\d{{1,9}} {{2,200}}{_NAME}",
        "(?:(?P<package>dart|package):)?",
    ),
    _compile_format(
        Runtime.JULIA,
        rf"(\.jl):{_LINE}",
        r"\[\d{1,4}\] #?(?P<name>[\w.!]{0,200}+)[^\n]{0,600}?"
        r"(?:\n[^\n@]{0,100}@ (?:(?P<package>Base|Core) |[\w.]{1,100} )?| at )(?:\w:)?",
    ),
    _compile_format(
        Runtime.POWERSHELL,
        rf"(\.psm?1):(?: line )?{_LINE}",
        r"(?:\bat (?P<name>[\w<>-]{1,200}), |\bAt |[\w-]: )(?:\w:)?",
    ),
    _compile_format(Runtime.SHELL, rf"(\.(?:ba|z|k)?sh): (?:line )?{_LINE}:"),
    # A script without an extension. With one, the message is more often a parser's.
    _compile_format(Runtime.SHELL, rf"(?<=[\w.])([/\\][\w-]{{1,100}}+): line {_LINE}:"),
    _compile_format(Runtime.PERL, rf"(\.(?:p[lm]|t)) line {_LINE}", r"\bat (?:\w:)?"),
    _compile_format(Runtime.HASKELL, rf"(\.hs):{_LINE}:\d{{1,9}} in ", "called at "),
    _compile_format(
        Runtime.HASKELL, rf"(\.hs):\(?{_LINE}[:,][\d(),-]{{1,40}}: (?=Non-exhaustive patterns)"
    ),
    _compile_format(
        Runtime.OCAML,
        rf'(\.ml[ly]?)"(?: \(inlined\))?, lines? {_LINE}',
        rf'(?:aised at|operation at|Called from) (?:{_NAME}(?:\(fun\))? in )?file "',
    ),
    _compile_format(Runtime.ZIG, rf"(\.zig):{_LINE}:\d{{1,9}}: 0x[0-9a-f]{{1,16}} in {_NAME}"),
)


def find_spans(text: str) -> Iterator[FrameSpan]:
    for runtime, after, before in _FORMATS:
        for location in find_paths_by_suffix(after, text):
            prefix = location.preceding_text[-_MAX_PREFIX_LENGTH:]
            if match := before.search(prefix):
                start = location.start - len(prefix) + match.start()
                frame = _create_frame(runtime, location, match)
                yield FrameSpan(start, location.suffix.end(), frame)


def _create_frame(runtime: Runtime, location: PathOccurrence, before: re.Match[str]) -> Frame:
    groups, path = before.groupdict() | location.suffix.groupdict(), location.parts
    # `<ScriptBlock>` is anonymous code.
    names = re.findall(r"(?<![<\w])[^\W\d][\w!?'-]*+", groups.get("name") or "")
    function = names.pop() if names else None
    if (package := groups.get("package")) == "package":  # Dart's `package:NAME/` is NAME's `lib/`.
        package, path = path[0], (path[0], "lib", *path[1:])
    is_system = package in _SYSTEM_PACKAGES
    return Frame(runtime, path, location.line, function, tuple(names), is_system, package)
