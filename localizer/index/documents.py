"""Converts a blob to a `Document`: everything that the index stores about it."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from localizer.core.terms import encode_utf8, pack_terms, pack_text, pack_uses, split_tokens
from localizer.index.definitions import Definition
from localizer.index.embedded_code import extract_cells
from localizer.index.file_kinds import is_binary, is_generated
from localizer.index.languages import LANGUAGES_BY_NAME
from localizer.index.literals import pack_literals, pack_words
from localizer.index.parser_client import ParseRequest, ParseResult, parse_sources
from localizer.index.postings import pack_each_row, pack_rows
from localizer.index.store import translate_decode_errors

NOT_A_FUNCTION = 0


class DocumentKey(NamedTuple):
    """Every input of a document. Equal keys give equal documents at any path or commit."""

    blob: str
    language: str  # Empty for plain text.
    declared_handwritten: bool
    skips_literals: bool  # A test that expects a message does not produce it.

    @property
    def row_key(self) -> str:
        key = f"{self.blob}:{self.language}:{self.declared_handwritten:d}"
        return f"{key}:bare" if self.skips_literals else key


class Document(NamedTuple):
    """The fields are the stored columns. The default is a file that is ranked by its path alone."""

    left_out: bool = False  # The content is binary or generated.
    definitions_json: str = "[]"
    digests: bytes = b""  # A 64-bit hash of each function's name and code, or NOT_A_FUNCTION.
    # Postings with one row for the file:
    content: bytes = b""
    symbols: bytes = b""
    file_uses: bytes = b""
    # Postings with a row for each definition:
    functions: bytes = b""
    function_uses: bytes = b""
    docs: bytes = b""
    names: bytes = b""
    # The result of `pack_literals`, with a row for each literal:
    literal_lines: bytes = b""
    messages: str = ""
    message_words: bytes = b""
    literal_keys: bytes = b""

    def decode_definitions(self) -> list[Definition]:
        with translate_decode_errors("a file"):
            return [Definition(*fields) for fields in json.loads(self.definitions_json)]


def hash_bytes(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=8).digest()


def compute_function_digest(definition: Definition, content: bytes) -> bytes:
    code = content[definition.start_byte : definition.end_byte]
    return hash_bytes(encode_utf8(definition.name) + b"\0" + code)


def parse_blobs(
    keys: Sequence[DocumentKey], sources: Mapping[str, bytes]
) -> Iterator[ParseResult | None]:
    """Yield a result for each of `keys`: None if binary or generated, empty for plain text."""
    excluded = {
        key
        for key in keys
        if is_binary(sources[key.blob])
        or (not key.declared_handwritten and is_generated(sources[key.blob], key.language))
    }
    requests = [
        ParseRequest(sources[key.blob], key.language, not key.skips_literals)
        for key in keys
        if key.language and key not in excluded
    ]
    results = parse_sources(requests)
    for key in keys:
        if key in excluded:
            yield None
        else:
            yield next(results) if key.language else ParseResult()


def build_document(key: DocumentKey, content: bytes, result: ParseResult | None) -> Document:
    """Return the document of `content`. `result` is what `parse_blobs` yields for `key`."""
    if result is None:
        return Document(left_out=True)
    if not key.language:
        return Document(content=pack_rows([_pack_source(content)]))
    if LANGUAGES_BY_NAME[key.language].is_notebook:
        content = extract_cells(content)
    definitions = [parsed.definition for parsed in result.definitions]
    # Splitting at the function boundaries tokenizes each byte once, despite nested functions.
    spans = [(d.start_byte, d.end_byte) for d in definitions if d.is_function]
    offsets = sorted({0, len(content)}.union(*spans))
    segment_by_offset = {offset: index for index, offset in enumerate(offsets)}
    segments = [split_tokens(content[start:end]) for start, end in pairwise(offsets)]
    terms, uses = list(map(pack_terms, segments)), list(map(pack_uses, segments))
    digests, functions, function_uses, docs = [], [], [], []
    for definition, comment, docstring in result.definitions:
        docs.append(_pack_source(comment + b" " + docstring) if comment or docstring else b"")
        if definition.is_function:
            name, _, _, _, start_byte, end_byte = definition
            span = slice(segment_by_offset[start_byte], segment_by_offset[end_byte])
            header = _pack_source(encode_utf8(name) + b" " + comment)
            digests.append(compute_function_digest(definition, content))
            functions.append(header + b"".join(terms[span]))
            function_uses.append(b"".join(uses[span]))
        else:
            digests.append(NOT_A_FUNCTION.to_bytes(8))
            functions.append(b"")
            function_uses.append(b"")
    names = [definition.simple_name for definition in definitions]
    file_rows = [b"".join(terms), pack_text(" ".join(names)), b"".join(uses)]
    content_postings, symbols, file_uses = pack_each_row(file_rows)
    return Document(
        definitions_json=json.dumps(definitions, separators=(",", ":")),
        digests=b"".join(digests),
        content=content_postings,
        symbols=symbols,
        file_uses=file_uses,
        functions=pack_rows(functions),
        function_uses=pack_rows(function_uses),
        docs=pack_rows(docs),
        names=pack_rows([pack_words([name]) for name in names]),
        **pack_literals(result.literals),
    )


def _pack_source(source: bytes) -> bytes:
    return pack_terms(split_tokens(source))
