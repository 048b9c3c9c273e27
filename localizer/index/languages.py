"""The programming languages. A new one needs a `LANGUAGES` entry, and any grammar's wheel."""

from collections.abc import Callable
from typing import NamedTuple

from localizer.index import queries
from localizer.index.embedded_code import extract_cells, extract_scripts

MAX_SOURCE_BYTES = 4 << 20
COMPONENT_EXTENSIONS = (".vue", ".svelte", ".astro")


class Language(NamedTuple):
    names: str  # The values of `linguist-language`, in lower case. The first is stored.
    extensions: str
    query: str
    string_node_types: str = "string_literal"
    grammar: str = ""  # module:function, if not `tree_sitter_{name}:language`.
    lexer: str = ""  # The Pygments lexer of a language that has no grammar.
    interpreters: str = ""  # The programs that a script without an extension can name after `#!`.
    comment_prefix: bytes = b"//"  # In addition to those of C and Python.
    has_clauses: bool = False  # Consecutive definitions of one name are one function.
    extract_code: Callable[[bytes], bytes] | None = None  # For code inside another format.
    max_bytes: int = MAX_SOURCE_BYTES

    @property
    def name(self) -> str:
        return self.names.split()[0]

    @property
    def is_notebook(self) -> bool:
        return self.extract_code is extract_cells


_CPP_EXTENSIONS = ".cpp .cc .cxx .c++ .h .hpp .hh .hxx .inl .ipp .tpp .cu .cuh"
_CSHARP_STRINGS = "string_literal verbatim_string_literal interpolated_string_expression"
_JS_STRINGS = "string template_string"
_TS_GRAMMAR = "tree_sitter_typescript:language_typescript"

# fmt: off
LANGUAGES = (
    Language("python", ".py .pyi .pyw", queries.PYTHON, "string", interpreters="python pypy"),
    Language("java", ".java", queries.JAVA),
    Language("kotlin", ".kt .kts", queries.KOTLIN, "string_literal multiline_string_literal"),
    Language("scala", ".scala .sc", queries.SCALA, "string interpolated_string"),
    Language("javascript js jsx", ".js .jsx .mjs .cjs", queries.JAVASCRIPT, _JS_STRINGS,
             interpreters="node"),
    Language("typescript ts", ".ts .mts .cts", queries.TYPESCRIPT, _JS_STRINGS, _TS_GRAMMAR),
    Language("tsx", ".tsx", queries.TYPESCRIPT, _JS_STRINGS, "tree_sitter_typescript:language_tsx"),
    Language("go golang", ".go", queries.GO, "interpreted_string_literal raw_string_literal"),
    Language("rust", ".rs", queries.RUST, "string_literal raw_string_literal"),
    Language("c", ".c", queries.C),
    Language("c++ cpp cuda", _CPP_EXTENSIONS, queries.CPP, grammar="tree_sitter_cpp:language"),
    Language("c# csharp", ".cs", queries.CSHARP, _CSHARP_STRINGS, "tree_sitter_c_sharp:language"),
    Language("ruby", ".rb .rake .gemspec", queries.RUBY, "string simple_symbol",
             interpreters="ruby"),
    Language("php", ".php .phtml", queries.PHP, "string encapsed_string",
             "tree_sitter_php:language_php"),
    Language("swift", ".swift", queries.SWIFT, "line_string_literal multi_line_string_literal"),
    Language("vue svelte astro", " ".join(COMPONENT_EXTENSIONS), queries.TYPESCRIPT, _JS_STRINGS,
             _TS_GRAMMAR, extract_code=extract_scripts),
    Language("jupyter-notebook", ".ipynb", queries.PYTHON, "string", "tree_sitter_python:language",
             extract_code=extract_cells, max_bytes=64 << 20),
    Language("lua luau", ".lua .luau", queries.LUA, "string", interpreters="lua luajit",
             comment_prefix=b"--"),
    Language("dart", ".dart", queries.DART),
    Language("elixir", ".ex .exs", queries.ELIXIR, "string", interpreters="elixir",
             has_clauses=True),
    Language("julia", ".jl", queries.JULIA, interpreters="julia"),
    Language("shell bash sh zsh", ".sh .bash .zsh .ksh .bats", queries.SHELL, "string raw_string",
             "tree_sitter_bash:language", interpreters="sh bash zsh ksh dash ash"),
    Language("powershell", ".ps1 .psm1", queries.POWERSHELL, interpreters="pwsh"),
    Language("perl", ".pl .pm .t", queries.PERL, "string_literal interpolated_string_literal",
             interpreters="perl"),
    Language("haskell", ".hs .hsc", queries.HASKELL, "string", comment_prefix=b"--",
             has_clauses=True),
    Language("ocaml", ".ml .mli", queries.OCAML, "string", "tree_sitter_ocaml:language_ocaml",
             comment_prefix=b"(*"),
    Language("f# fsharp", ".fs .fsi .fsx", queries.FSHARP,
             "string triple_quoted_string format_string", "tree_sitter_fsharp:language"),
    Language("zig", ".zig", queries.ZIG, "string"),
    Language("objective-c objc objective-c++", ".m .mm", queries.OBJECTIVE_C,
             grammar="tree_sitter_objc:language"),

    Language("erlang", ".erl .hrl .escript", queries.ERLANG, lexer="erlang", interpreters="escript",
             comment_prefix=b"%", has_clauses=True),
    Language("r", ".r", queries.R, lexer="r", interpreters="Rscript", comment_prefix=b"#'"),
    Language("clojure", ".clj .cljs .cljc .bb", queries.CLOJURE, lexer="clojure", interpreters="bb",
             comment_prefix=b";"),
    Language("groovy", ".groovy .gvy", queries.BRACED, lexer="groovy", interpreters="groovy"),
    Language("cython", ".pyx .pxd .pxi", queries.CYTHON, lexer="cython"),
    Language("ada", ".adb .ads", queries.KEYWORD, lexer="ada"),
    Language("aspectj", ".aj", queries.BRACED, lexer="aspectj"),
    Language("assembly", ".asm .s", queries.KEYWORD, lexer="nasm"),
    Language("awk", ".awk", queries.KEYWORD, lexer="awk"),
    Language("cobol", ".cob .cbl", queries.KEYWORD, lexer="cobol"),
    Language("coffeescript", ".coffee", queries.BINDING, lexer="coffeescript"),
    Language("common-lisp emacs-lisp", ".lisp .el", queries.LISP, lexer="common-lisp"),
    Language("crystal", ".cr", queries.KEYWORD, lexer="crystal"),
    Language("d", ".d", queries.BRACED, lexer="d"),
    Language("elm purescript", ".elm .purs", queries.BINDING, lexer="elm", has_clauses=True),
    Language("fish", ".fish", queries.KEYWORD, lexer="fish"),
    Language("fortran", ".f .f90 .f95 .f03 .f08", queries.KEYWORD, lexer="fortran"),
    Language("gdscript", ".gd", queries.KEYWORD, lexer="gdscript"),
    Language("gleam", ".gleam", queries.KEYWORD, lexer="gleam"),
    Language("glsl hlsl", ".glsl .vert .frag .hlsl", queries.BRACED, lexer="glsl"),
    Language("haxe", ".hx", queries.KEYWORD, lexer="haxe"),
    Language("lean", ".lean", queries.KEYWORD, lexer="lean4"),
    Language("mojo", ".mojo", queries.KEYWORD, lexer="mojo"),
    Language("nim", ".nim", queries.KEYWORD, lexer="nim"),
    Language("odin", ".odin", queries.BINDING, lexer="odin"),
    Language("pascal", ".pas .dpr", queries.KEYWORD, lexer="delphi"),
    Language("raku", ".raku .rakumod", queries.KEYWORD, lexer="raku"),
    Language("reason rescript", ".re .res", queries.BINDING, lexer="reasonml"),
    Language("scheme racket", ".scm .rkt", queries.LISP, lexer="scheme"),
    Language("solidity", ".sol", queries.KEYWORD, lexer="solidity"),
    Language("standard-ml", ".sml", queries.BINDING, lexer="sml"),
    Language("tcl", ".tcl", queries.KEYWORD, lexer="tcl"),
    Language("vala", ".vala", queries.BRACED, lexer="vala"),
    Language("verilog systemverilog v", ".v .sv", queries.KEYWORD, lexer="systemverilog"),
    Language("vhdl", ".vhd .vhdl", queries.KEYWORD, lexer="vhdl"),
    Language("vim-script", ".vim", queries.KEYWORD, lexer="vim"),
    Language("visual-basic-.net vba", ".vb .bas", queries.KEYWORD, lexer="vb.net"),
    Language("yacc lex", ".y .l .mly .mll", queries.BRACED, lexer="c"),
)
# fmt: on
LANGUAGES_BY_NAME = {name: entry for entry in LANGUAGES for name in entry.names.split()}
LANGUAGES_BY_EXTENSION = {ext: entry for entry in LANGUAGES for ext in entry.extensions.split()}
LANGUAGES_BY_INTERPRETER = {
    name: entry for entry in LANGUAGES for name in entry.interpreters.split()
}
