import pytest
from hypothesis import given
from hypothesis import strategies as st

from localizer.core.text import normalize_source
from localizer.index.definitions import parse_source
from localizer.index.languages import LANGUAGES, LANGUAGES_BY_EXTENSION

# By extension: the source, and its expected functions as "name first-last".
SAMPLES = {
    ".py": (
        "class A:\n    @cached\n    async def b(self):\n        def c(): pass\n\ndef d(): pass\n",
        ["A.b 3-4", "A.b.c 4-4", "d 6-6"],
    ),
    ".java": (
        "class A<T> {\n A() {}\n @Override\n <U> void b() {\n }\n enum E { X; int c() {} }\n}",
        ["A.A 2-2", "A.b 3-5", "A.E.c 6-6"],
    ),
    ".kt": (
        "class A {\n constructor(x: Int) {\n }\n companion object {\n  fun b() = 1\n }\n}\n"
        "fun String.c() {\n}\n",
        ["A.constructor 2-3", "A.b 5-5", "c 8-9"],
    ),
    ".scala": (
        "object A {\n def b(x: Int) = {\n  x\n }\n class C { def +(y: Int) = 2 }\n}\n",
        ["A.b 2-4", "A.C.+ 5-5"],
    ),
    ".js": (
        "A.prototype.b = function () {\n};\nconst o = { c: () => 1, d() {} };\n"
        "class X { e = () => 1; #f() {} }\nconst G = memo(() => <p/>);\n"
        "exports.h = async () => {};\nmodule.exports = function i() {};\n"
        "export default function () {}\nitems.map(x => x);",
        [
            *("A.b 1-2", "o.c 3-3", "o.d 3-3", "X.e 4-4", "X.#f 4-4", "G 5-5", "h 6-6"),
            *("module.exports 7-7", "default 8-8"),
        ],
    ),
    ".ts": (
        "namespace N {\n export abstract class A<T> {\n  b = (x: T) => x;\n  c(): void {}\n }\n}\n"
        "export function d<T>(x: T) {\n return <T>x;\n}",
        ["N.A.b 3-3", "N.A.c 4-4", "d 7-9"],
    ),
    ".tsx": ("export const A = (p: P) => {\n return <b>{p.x}</b>;\n};", ["A 1-3"]),
    ".go": (
        "package p\nfunc (s *Set[T]) Add(x T) {\n}\nfunc (Set) Len() {}\nfunc New() {}\n",
        ["Set.Add 2-3", "Set.Len 4-4", "New 5-5"],
    ),
    ".rs": (
        "impl<'a, T> Show for &'a mut Wrap<Vec<T>> {\n fn show(&self) {}\n}\n"
        "mod m { fn f() {} }\ntrait T { fn g() {} }\nmacro_rules! h { () => {} }\n",
        ["Wrap.show 2-2", "m.f 4-4", "T.g 5-5", "h 6-6"],
    ),
    ".c": (
        "int declared(void);\nstatic char **a(int x)\n{\n}\nvoid (*b(int s))(int) {}\n",
        ["a 2-4", "b 5-5"],
    ),
    ".cpp": (
        "namespace n {\ntemplate<class T> T& A<T>::b(int) const {}\nstruct S {\n ~S() {}\n"
        " bool operator<(S) {}\n int operator[](int) {}\n};\n}\nint& S::operator[](long) {}\n",
        ["n.A.b 2-2", "n.S.~S 4-4", "n.S.operator< 5-5", "n.S.operator[] 6-6", "S.operator[] 9-9"],
    ),
    ".cs": (
        "namespace N;\nclass A {\n A() {}\n int Auto { get; set; }\n int B { get { return 1; } }\n"
        " async Task C<T>() {\n  void D() {}\n }\n}\n",
        ["A.A 3-3", "A.B 5-5", "A.C 6-8", "A.C.D 7-7"],
    ),
    ".rb": (
        "module A::B\n class C\n  def ok?\n  end\n  def self.make; end\n  def [](i) end\n end\nend",
        ["A.B.C.ok? 3-4", "A.B.C.make 5-5", "A.B.C.[] 6-6"],
    ),
    ".php": (
        "<p>\n<?php\nclass A {\n public function b() {\n }\n}\nfunction c() {}\n",
        ["A.b 4-5", "c 7-7"],
    ),
    ".swift": (
        "extension A {\n func b(x: Int) -> Int {\n  x\n }\n init() {}\n var c: Int { 1 }\n"
        " static func == (l: A, r: A) -> Bool { true }\n}\n",
        ["A.b 2-4", "A.init 5-5", "A.c 6-6", "A.== 7-7"],
    ),
    ".vue": (
        '<p @click="a"/>\n'
        "<!-- <script>function no() {}</script> -->\n"
        '<script lang="ts" generic="T extends A<B>">\n'
        "function a(x: T) {\n"
        "}\n"
        "export default { methods: { b() {} } }\n"
        "</script>\n",
        ["a 4-5", "b 6-6"],
    ),
    ".astro": (
        "---\nfunction a() {}\n---\n<p>function no() {}</p>\n<script>const b = () => 1</script>\n",
        ["a 2-2", "b 5-5"],
    ),
    ".ipynb": (
        '{"cells": [{"cell_type": "code", "source": [\n"def a():\\n",\n"    pass"]}]}\n',
        ["a 2-3"],
    ),
    ".lua": (
        "local function a()\n"
        "end\n"
        "function M.b:c() end\n"
        "M.d = function() end\n"
        "local t = { e = function() end }\n",
        ["a 1-2", "M.b.c 3-3", "M.d 4-4", "e 5-5"],
    ),
    ".dart": (
        "class A {\n"
        " A(this.x);\n"
        " factory A.b() => A(1);\n"
        " int get c => 1;\n"
        " void d() async {\n"
        " }\n"
        " void abs();\n"
        "}\n"
        "void main() {}\n",
        ["A.A 2-2", "A.b 3-3", "A.c 4-4", "A.d 5-6", "main 9-9"],
    ),
    ".ex": (
        "defmodule A.B do\n"
        " def c?(0), do: 1\n"
        " def c?(x) when x > 0 do\n"
        " end\n"
        " defp d, do: 1\n"
        "end\n",
        ["A.B.c? 2-4", "A.B.d 5-5"],
    ),
    ".jl": (
        "function a!(x::T)::Int where T\nend\nBase.show(io, x) = 2\nmacro m(x) end\nx[1] = f(2)\n",
        ["a! 1-2", "Base.show 3-3", "m 4-4"],
    ),
    ".sh": (
        "a() {\n :\n}\nfunction b-c { :; }\n",
        ["a 1-3", "b-c 4-4"],
    ),
    ".ps1": (
        "function Get-A {\n 1\n}\nclass B { [int] C($x) { return 1 } }\n",
        ["Get-A 1-3", "B.C 4-4"],
    ),
    ".pm": (
        "package A::B;\nsub a {\n}\npackage C { sub b {} }\n",
        ["a 2-3", "C.b 4-4"],
    ),
    ".hs": (
        'a :: Int -> Int\na 0 = 1\na x = b x where b y = y\ninstance Show T where\n  show _ = ""\n',
        ["a 1-3", "Show.show 5-5"],
    ),
    ".ml": (
        "let rec a x =\n"
        "  let b y = y in b x\n"
        "and c = function _ -> 2\n"
        "module M = struct let d () = 1 end\n",
        ["a 1-2", "c 3-3", "M.d 4-4"],
    ),
    ".fs": (
        "module A.B\n"
        "let a x : int =\n"
        "    let y = 1\n"
        "    y\n"
        "let b = function A -> 1\n"
        "type T() =\n"
        "    member this.C(y) = 1\n",
        ["a 2-4", "b 5-5", "T.C 7-7"],
    ),
    ".zig": (
        "const S = struct {\n pub fn a() void {\n }\n};\nextern fn b() void;\n",
        ["S.a 2-3"],
    ),
    ".m": (
        "@implementation A\n- (void)b:(int)x with:(int)y {\n}\n@end\nstatic int c(void) {}\n",
        ["A.b 2-3", "c 5-5"],
    ),
    ".erl": (
        "-spec a(x) -> y.\n"
        'a(0) -> "(";\n'
        "a(X) when X > $( ->\n"
        "    X.\n"
        "\n"
        "%% b() -> no.\n"
        "b() -> ok.\n",
        ["a 2-4", "b 7-7"],
    ),
    ".r": (
        'a.b <- function(x,\n y) {\n c = function() "{"\n}\n`%d%` <- \\(x)\n{\nx\n}\n',
        ["a.b 1-4", "a.b.c 3-3", "%d% 5-8"],
    ),
    ".clj": (
        "(defn ^:private a-b?\n"
        ' "doc\n'
        '(defn no [])"\n'
        " [x] \\()\n"
        "\n"
        "(defmethod c :d [x])\n"
        "(def e 1)\n",
        ["a-b? 1-4", "c 6-6"],
    ),
    ".groovy": (
        'class A {\n def b(x) {\n  else if (x) { c 1 }\n }\n def "a spec"() {}\n}\n',
        ["A.b 2-4", "A.a spec 5-5"],
    ),
    ".pyx": (
        "cdef class A:\n"
        " cdef int x\n"
        " cpdef double* b(self,\n"
        " int y) nogil:\n"
        "  return 1\n"
        "\n"
        "def c(): pass\n",
        ["A.b 3-5", "c 7-7"],
    ),
    ".f90": (
        "pure integer function a(x)\n  a = x\nend function a\n! subroutine no\n",
        ["a 1-3"],
    ),
    ".el": (
        "(defun a-b (x)\n  x)\n",
        ["a-b 1-2"],
    ),
    ".elm": (
        "import A\na : Int\na =\n  1\n",
        ["a 2-4"],
    ),
}


def parse_definitions(source, extension):
    return parse_source(source, LANGUAGES_BY_EXTENSION[extension])[0]


def list_functions(source, extension):
    definitions = [entry.definition for entry in parse_definitions(source, extension)]
    return [f"{d.name} {d.start_line}-{d.end_line}" for d in definitions if d.is_function]


def test_every_query_has_a_sample_and_every_lexer_loads():
    sampled_queries = {LANGUAGES_BY_EXTENSION[extension].query for extension in SAMPLES}
    assert sampled_queries == {language.query for language in LANGUAGES}
    assert all(parse_source(b"1\n", language) == ([], []) for language in LANGUAGES)


@pytest.mark.parametrize("extension", SAMPLES)
def test_names_and_spans(extension):
    source, expected = SAMPLES[extension]
    assert list_functions(source.encode(), extension) == expected
    windows_source = normalize_source(source.replace("\n", "\r\n").encode("utf-8-sig"))
    assert list_functions(windows_source, extension) == expected


def test_syntax_error_affects_only_its_function():
    assert "good 4-5" in list_functions(b"def bad(:\n    $$\n\ndef good():\n    pass\n", ".py")


def test_doc_comments():
    [java] = parse_definitions(b"int x;\n/** Opens\n * it. */\n@Deprecated\nclass A {}", ".java")
    [python] = parse_definitions(b'# Above.\ndef f():\n    """Inside."""\n    "not this"\n', ".py")
    [rust] = parse_definitions(b"// Not this.\n\n/// Opens it.\n#[inline]\nfn f() {}", ".rs")
    assert java.comment == b"/** Opens\n* it. */"
    assert (python.comment, python.docstring) == (b"# Above.", b'"""Inside."""')
    assert rust.comment == b"/// Opens it."


def test_nesting_depth_is_limited():
    assert len(parse_definitions(b"function f() {\n" * 2000 + b"}\n" * 2000, ".js")) == 12


@pytest.mark.parametrize("extension", SAMPLES)
@given(start=st.integers(0, 200), length=st.integers(0, 20), inserted=st.binary(max_size=8))
def test_spans_of_corrupt_source_are_within_the_file(extension, start, length, inserted):
    source = SAMPLES[extension][0].encode()
    source = source[:start] + inserted + source[start + length :]
    for entry in parse_definitions(source, extension):
        definition = entry.definition
        assert definition.simple_name
        assert 1 <= definition.start_line <= definition.end_line <= source.count(b"\n") + 1
        assert 0 <= definition.start_byte < definition.end_byte <= len(source)
