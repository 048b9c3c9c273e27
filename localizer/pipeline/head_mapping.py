"""Maps files and functions to another commit or to the work tree, across renames and moves."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from posixpath import basename, splitext

import numpy as np
from numpy.typing import NDArray

from localizer.core.arrays import UIntArray
from localizer.core.results import Head, Localization, MethodSuggestion, Place
from localizer.core.terms import split_tokens
from localizer.core.text import normalize_source
from localizer.index.definitions import Definition
from localizer.index.documents import Document
from localizer.index.indexer import Indexer
from localizer.index.languages import MAX_SOURCE_BYTES
from localizer.index.parser_client import ParseRequest, parse_sources
from localizer.index.postings import Postings

# Minimum Jaccard similarities of terms. git's threshold for a rename is half of the content.
_MIN_FILE_SIMILARITY, _MIN_SAME_NAME_FILE_SIMILARITY = 0.6, 0.3
_MIN_FUNCTION_SIMILARITY, _MIN_SAME_NAME_FUNCTION_SIMILARITY = 0.75, 0.4
_MIN_FUNCTION_TERMS = 8  # Shorter bodies are similar by chance.


def map_to_head(result: Localization, head: str, indexer: Indexer) -> Head:
    paths = {file.path for file in result.files} | {method.path for method in result.methods}
    mapper = _CommitMapper(paths, result.commit, head, indexer)
    files = tuple(mapper.map_file(file.path) for file in result.files)
    return Head(head, files, tuple(map(mapper.map_function, result.methods)))


def map_files(paths: Collection[str], source: str, target: str, indexer: Indexer) -> dict[str, str]:
    """Map `paths` at the commit `source` to those at `target`. Unmatched paths are omitted."""
    indexed_paths = [file.path for file in indexer.load_files_at(source, paths)]
    mapper = _CommitMapper(indexed_paths, source, target, indexer)
    return {path: mapped for path in indexed_paths if (mapped := mapper.map_file(path))}


class _CommitMapper:
    """Parses the other files of `target` only if a file or function has moved."""

    def __init__(self, paths: Collection[str], source: str, target: str, indexer: Indexer) -> None:
        self._indexer, self._source, self._target = indexer, source, target
        self._source_tree, self._target_tree = map(indexer.objects.read_tree, (source, target))
        self._source_documents, self._target_documents = (
            {file.path: file.document for file in indexer.load_named_files(commit, paths)}
            for commit in (source, target)
        )
        self._decode_functions = cache(_decode_functions)
        self._moved_files: dict[str, str | None] = {}

    def map_file(self, path: str) -> str | None:
        if path not in self._target_tree and path not in self._moved_files:
            paths, stems, contents = self._added_files
            terms = Postings([self._source_documents[path].content], [1]).get_terms(0)
            scores, is_same_name = contents.compute_jaccard(terms), stems == _get_stem(path)
            minimum = np.where(is_same_name, _MIN_SAME_NAME_FILE_SIMILARITY, _MIN_FILE_SIMILARITY)
            scores[scores < minimum] = 0
            order = np.lexsort([is_same_name, scores])
            self._moved_files[path] = paths[order[-1]] if scores.any() else None
        return self._moved_files.get(path, path)

    def map_function(self, method: MethodSuggestion) -> Place | None:
        if self._target_tree.get(method.path) == self._source_tree[method.path]:
            return method.place
        definitions, postings = self._decode_functions(self._source_documents[method.path])
        row = [(d.name, d.start_line) for d in definitions].index((method.name, method.start_line))
        terms, path = postings.get_terms(row), self.map_file(method.path)
        document = path and (self._target_documents.get(path) or self._changed_files.get(path))
        scores = self._score_functions(terms, path, document) if path and document else {}
        # The similarity selects among overloads.
        matches = {match: score for match, score in scores.items() if match.name == method.name}
        if not matches:
            source_names = {definition.name for definition in definitions}
            matches = self._find_moved_functions(definitions[row], terms, method.path) | {
                renamed: score
                for renamed, score in scores.items()
                if score >= _MIN_FUNCTION_SIMILARITY
                and len(terms) >= _MIN_FUNCTION_TERMS
                and renamed.name not in source_names
            }
        return max(matches, key=matches.__getitem__, default=None)

    def _find_moved_functions(
        self, function: Definition, terms: UIntArray, source_path: str
    ) -> dict[Place, float]:
        """Score the similar functions with the name of `function` that are new to their files."""
        name, extension = function.simple_name, splitext(source_path)[1]
        matches = {
            match: score
            for path, document in self._changed_files.items()
            if path.endswith(extension) and f'{name}"' in document.definitions_json
            for match, score in self._score_functions(terms, path, document).items()
            if score >= _MIN_SAME_NAME_FUNCTION_SIMILARITY
            if match.name == function.name
            or (match.name.rpartition(".")[2] == name and len(terms) >= _MIN_FUNCTION_TERMS)
        }
        paths = {match.path for match in matches} & self._source_tree.keys()
        documents = self._load_documents(self._source, paths)
        existing = {
            (path, d.name) for path in documents for d in documents[path].decode_definitions()
        }
        return {m: score for m, score in matches.items() if (m.path, m.name) not in existing}

    def _score_functions(
        self, terms: UIntArray, path: str, document: Document
    ) -> dict[Place, float]:
        definitions, postings = self._decode_functions(document)
        pairs = zip(definitions, postings.compute_jaccard(terms).tolist(), strict=True)
        return {
            Place(path, definition.name, definition.start_line, definition.end_line): score
            for definition, score in pairs
            if definition.is_function
        }

    @cached_property
    def _changed_files(self) -> Mapping[str, Document]:
        extensions = tuple({splitext(path)[1] for path in self._source_documents} - {""})
        stems = set(map(_get_stem, self._source_documents))  # `view.js` may be `view.ts` now.
        paths = [
            path
            for path, blob in self._target_tree.items()
            if self._source_tree.get(path) != blob
            and (path.endswith(extensions) or _get_stem(path) in stems)
        ]
        return self._load_documents(self._target, paths)

    @cached_property
    def _added_files(self) -> tuple[list[str], NDArray[np.str_], Postings]:
        paths = [path for path in self._changed_files if path not in self._source_tree]
        contents = Postings([self._changed_files[path].content for path in paths], [1] * len(paths))
        return paths, np.array([_get_stem(path) for path in paths], str), contents

    def _load_documents(self, commit: str, paths: Collection[str]) -> dict[str, Document]:
        files = self._indexer.load_files_at(commit, paths) if paths else []
        return {file.path: file.document for file in files}


def _decode_functions(document: Document) -> tuple[list[Definition], Postings]:
    definitions = document.decode_definitions()
    return definitions, Postings([document.functions], [len(definitions)])


def _get_stem(path: str) -> str:
    return splitext(basename(path))[0]


def map_to_work_tree(result: Localization, work_tree: Path, indexer: Indexer) -> Head | None:
    """Return the location on disk of each suggestion, or None if none differs from `result`."""
    tree = indexer.objects.read_tree(result.commit)
    blobs = {method.path: tree[method.path] for method in result.methods}
    committed_sources = indexer.objects.read_sources(set(blobs.values()))
    committed = {method: method.place for method in result.methods}
    on_disk: dict[MethodSuggestion, Place | None] = dict(committed)
    for path, blob in blobs.items():
        old, new = committed_sources.get(blob, b""), read_work_tree_source(work_tree / path)
        if old.splitlines() != new.splitlines():  # A checkout may convert the line ends.
            [entry] = indexer.files.list_entries(result.commit, [path], include_excluded=True)
            [parsed] = parse_sources([ParseRequest(new, entry.document_key.language)])
            definitions = [definition for definition, _, _ in parsed.definitions]
            for method in result.methods:
                if method.path == path:
                    on_disk[method] = _find_method(method, old, new, definitions)
    files = tuple(file.path if _is_file(work_tree / file.path) else None for file in result.files)
    if all(files) and on_disk == committed:
        return None
    return Head(result.commit, files, tuple(on_disk[method] for method in result.methods))


def _is_file(path: Path) -> bool:
    return path.is_file(follow_symlinks=False)


def read_work_tree_source(path: Path) -> bytes:
    """Return no source for a file that is absent, unreadable or over `MAX_SOURCE_BYTES`."""
    try:
        is_readable = _is_file(path) and path.stat().st_size <= MAX_SOURCE_BYTES
        return normalize_source(path.read_bytes()) if is_readable else b""
    except OSError:
        return b""


def _find_method(
    method: MethodSuggestion, old: bytes, new: bytes, definitions: Sequence[Definition]
) -> Place | None:
    """Among overloads in `new`, choose the one whose tokens are most like those in `old`."""
    old_lines = old.split(b"\n")[method.start_line - 1 : method.end_line]
    old_tokens = set(split_tokens(b" ".join(old_lines)))

    def compute_distance(definition: Definition) -> tuple[int, int]:
        new_tokens = split_tokens(new[definition.start_byte : definition.end_byte])
        line_distance = abs(definition.start_line - method.start_line)
        return len(old_tokens.symmetric_difference(new_tokens)), line_distance

    overloads = [d for d in definitions if d.is_function and d.name == method.name]
    match = min(overloads, key=compute_distance, default=None)
    return Place(method.path, match.name, match.start_line, match.end_line) if match else None
