"""Finds the functions, types and string literals of a source file."""

import re
import warnings
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import accumulate, groupby, pairwise
from pkgutil import resolve_name
from typing import NamedTuple

lazy import tree_sitter
lazy from tree_sitter import Node

from localizer.index.languages import Language
from localizer.index.lexed_definitions import lex_source

_MAX_NESTING = 12  # A definition includes the text of those inside it, so depth multiplies work.
_MAX_NAME_LENGTH = 300
_MAX_DOC_LINES = 60
_MAX_LITERAL_BYTES = 600
_COMMENT_PREFIXES = (b"//", b"/*", b"*", b"# ", b"##")
_ANNOTATION_PREFIXES = (b"@", b"#[", b"[", b"template")
_WRAPPER_NODE_SUFFIXES = ("_declarator", "pointer_type", "reference_type")
# Does not match brackets in an operator's name: `operator[]`, Ruby's `<=>`.
_TYPE_ARGUMENTS = re.compile(r"(?<=\w)(?<!operator)(?:<[^<>]*>|\[[^\[\]]*\])")
_DECORATION = re.compile(r"^(?:this\.|(?:module\.)?exports\.)|\.prototype\b|['\"`]")


class Definition(NamedTuple):
    name: str  # Qualified with dots in every language.
    is_function: bool
    start_line: int
    end_line: int
    start_byte: int
    end_byte: int

    @property
    def simple_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_constructor(self) -> bool:
        return self.name.split(".")[-2:] == [self.simple_name] * 2


class ParsedDefinition(NamedTuple):
    definition: Definition
    comment: bytes  # Above the definition.
    docstring: bytes  # Inside the definition.


class _Span(NamedTuple):
    """A definition or a scope, before its name is qualified."""

    start_byte: int
    end_byte: int
    kind: str  # "function", "type" or "scope".
    name: str
    docstring: bytes = b""


@cache
def compile_language(
    language: Language, with_literals: bool
) -> tuple[tree_sitter.Language, tree_sitter.Query]:
    load_grammar = resolve_name(language.grammar or f"tree_sitter_{language.name}:language")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        grammar = tree_sitter.Language(load_grammar())  # Older wheels return an address.
    strings = "".join(f"({node_type}) @string" for node_type in language.string_node_types.split())
    return grammar, tree_sitter.Query(grammar, language.query + (strings if with_literals else ""))


def parse_source(
    source: bytes, language: Language, *, with_literals: bool = True
) -> tuple[list[ParsedDefinition], list[tuple[int, bytes]]]:
    """Return the definitions in source order, and the (line, text) of each string literal.

    A syntax error affects only the definitions that contain it. Some input makes tree-sitter crash
    or run for minutes, so other modules call this through `parser_client.parse_sources`.
    """
    if language.lexer:
        definitions, strings = lex_source(source, language)
        spans = [_Span(*fields) for fields in definitions]
    else:
        code = language.extract_code(source) if language.extract_code else source
        spans, strings = _query_tree(code, language, with_literals)
    lines = source.split(b"\n")
    find_line = partial(bisect_right, [0, *accumulate(len(line) + 1 for line in lines)])
    literals = [
        (find_line(offset), text)
        for offset, text in (strings if with_literals else ())
        if len(text) <= _MAX_LITERAL_BYTES
    ]
    spans.sort(key=lambda span: (span.start_byte, -span.end_byte))  # Outer first.
    parsed = []
    for name, span in _qualify_names(_merge_clauses(spans) if language.has_clauses else spans):
        start, end, kind, _, docstring = span
        line_range = find_line(start), find_line(max(start, end - 1))
        comment = _get_leading_comment(lines, line_range[0] - 1, language.comment_prefix)
        definition = Definition(name, kind == "function", *line_range, start, end)
        parsed.append(ParsedDefinition(definition, comment, docstring))
    return parsed, literals


def find_overlapping_functions(
    definitions: Sequence[Definition], first_line: int, last_line: int
) -> list[int]:
    """Return the indices of the innermost functions that overlap the inclusive line range."""
    overlapping = [
        (index, d.start_line <= first_line <= last_line <= d.end_line)
        for index, d in enumerate(definitions)
        if d.is_function and d.start_line <= last_line and first_line <= d.end_line
    ]
    # In source order, an enclosing function directly precedes the one that contains the range.
    pairs = pairwise([*overlapping, (-1, False)])
    return [index for (index, _), (_, next_contains_range) in pairs if not next_contains_range]


def _query_tree(
    code: bytes, language: Language, with_literals: bool
) -> tuple[list[_Span], list[tuple[int, bytes]]]:
    """Return the spans, and the offset and text of each string that is not a docstring."""
    grammar, query = compile_language(language, with_literals)
    root = tree_sitter.Parser(grammar).parse(code).root_node
    matches = [captures for _, captures in tree_sitter.QueryCursor(query).matches(root)]
    docstring_offsets = {match["doc"][0].start_byte for match in matches if "doc" in match}
    strings = [
        (node.start_byte, _get_text(node, code))
        for node in (match["string"][0] for match in matches if "string" in match)
        if node.start_byte not in docstring_offsets
    ]
    spans: dict[tuple[int, int], _Span] = {}
    for match in (match for match in matches if "name" in match):
        kind = "function" if "function" in match else "type" if "type" in match else "scope"
        bounds = match[kind][0].start_byte, match.get("end", match[kind])[0].end_byte
        name = ".".join(_get_name(match[k][0], code) for k in ("owner", "name") if k in match)
        docstring = _get_text(match["doc"][0], code) if "doc" in match else b""
        spans.setdefault(bounds, _Span(*bounds, kind, name, docstring))
    return list(spans.values()), strings


def _merge_clauses(spans: Sequence[_Span]) -> Iterator[_Span]:
    for (kind, _), group in groupby(spans, lambda span: (span.kind, span.name)):
        clauses = list(group)
        end_byte = max(clause.end_byte for clause in clauses)
        yield from [clauses[0]._replace(end_byte=end_byte)] if kind == "function" else clauses


def _qualify_names(spans: Iterable[_Span]) -> Iterator[tuple[str, _Span]]:
    scopes: list[tuple[int, str]] = []  # The end offset and qualified name of each enclosing span.
    for span in spans:
        while scopes and scopes[-1][0] <= span.start_byte:
            scopes.pop()
        name = f"{scopes[-1][1]}.{span.name}" if scopes else span.name
        if span.name and len(scopes) < _MAX_NESTING and len(name) <= _MAX_NAME_LENGTH:
            scopes.append((span.end_byte, name))
            if span.kind != "scope":
                yield name, span


def _get_name(node: Node, source: bytes) -> str:
    # C wraps a name in pointer and parameter declarators. Go and Rust wrap an owner in references.
    while node.type.endswith(_WRAPPER_NODE_SUFFIXES) and node.named_children:
        node = node.child_by_field_name("declarator") or node.named_children[-1]
    text = " ".join(_get_text(node, source)[:_MAX_NAME_LENGTH].decode(errors="replace").split())
    if text.isidentifier():
        return text
    while (stripped := _TYPE_ARGUMENTS.sub("", text)) != text:
        text = stripped
    return _DECORATION.sub("", text).replace("::", ".").strip(". ")


def _get_text(node: Node, source: bytes) -> bytes:
    return source[node.start_byte : node.end_byte]


def _get_leading_comment(lines: list[bytes], row: int, prefix: bytes) -> bytes:
    comment = []
    for line in reversed(lines[max(0, row - _MAX_DOC_LINES) : row]):
        line = line[:500].strip()
        if line.startswith((prefix, *_COMMENT_PREFIXES)) or line == b"#":
            comment.append(line)
        elif not line.startswith(_ANNOTATION_PREFIXES):
            break
    return b"\n".join(reversed(comment))
