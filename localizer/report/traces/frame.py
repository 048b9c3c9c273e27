"""The result types of the stack trace parsers."""

import re
from enum import Enum
from typing import NamedTuple

from localizer.report.paths import PathParts

_IDENTIFIER = re.compile(r"~?(?:[^\W\d]|\$)[\w$]*")


class Runtime(Enum):
    """Each value lists the extensions of the runtime's source files."""

    PYTHON = ".py"
    JVM = ".java .kt .scala .groovy .aj"
    JAVASCRIPT = ".ts .tsx .mts .cts .js .jsx .mjs .cjs .vue .svelte .astro"
    GO = ".go"
    NATIVE = ".c .cc .cpp .cxx .c++ .h .hh .hpp .hxx .inl .ipp .tpp .cu .cuh .m .mm .rs .swift"
    RUST = ".rs"
    DOTNET = ".cs .fs .fsx .vb"
    RUBY = ".rb .rake"
    PHP = ".php .phtml"
    BEAM = ".ex .exs .erl"
    CLOJURE = ".clj .cljc .cljs"
    DART = ".dart"
    HASKELL = ".hs"
    JULIA = ".jl"
    LUA = ".lua"
    NOTEBOOK = ".ipynb"
    OCAML = ".ml"
    PERL = ".pl .pm"
    POWERSHELL = ".ps1 .psm1"
    R = ".R .r"
    SHELL = ".sh"
    ZIG = ".zig"

    @property
    def extensions(self) -> tuple[str, ...]:
        return tuple(self.value.split())


class Frame(NamedTuple):
    """At least one of `path` and `function` is set."""

    runtime: Runtime
    path: PathParts = ()  # As much of the path as the trace prints.
    line: int | None = None
    function: str | None = None  # The name in the source, or None for anonymous code.
    owners: PathParts = ()  # Packages, namespaces and classes, outermost first.
    is_system: bool = False  # The symbol or the library belongs to the platform.
    package: str | None = None  # The published package, if the trace names it.


class FrameSpan(NamedTuple):
    start: int  # An offset in the report's text.
    end: int
    frame: Frame
    innermost_last: bool = False
    depth: int | None = None  # The printed frame number, if any. The innermost is 0.
    is_cause: bool = False  # The frame starts the trace of the previous exception's cause.


def split_qualified_name(qualified: str) -> tuple[str | None, PathParts]:
    names = _IDENTIFIER.findall(qualified)
    return (names[-1], tuple(names[:-1])) if names else (None, ())
