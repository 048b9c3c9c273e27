"""The in-memory index of one commit's files and definitions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from posixpath import splitext
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from localizer.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    UIntArray,
    argsort_descending,
    factorize,
)
from localizer.core.literals import normalize_key
from localizer.core.terms import hash_term, pack_text
from localizer.index.definitions import Definition, find_overlapping_functions
from localizer.index.documents import NOT_A_FUNCTION, Document
from localizer.index.file_kinds import PATH_CACHE_SIZE, PRODUCT_ROLES, get_module_path
from localizer.index.files import IndexedFile
from localizer.index.languages import COMPONENT_EXTENSIONS
from localizer.index.literals import LiteralIndex
from localizer.index.postings import Postings

_MAX_SAME_NAME_COUNT = 2  # Uses are matched by name, so a name with more definitions is ambiguous.


class Snapshot:
    """Files are numbered in tree order, and definitions by file and then in source order."""

    def __init__(
        self, commit: str, files: Sequence[IndexedFile], named: Sequence[IndexedFile] = ()
    ) -> None:
        """`named` are excluded files that one report mentions. They are numbered after `files`."""
        self.commit, self.indexed_file_count = commit, len(files)
        files = [*files, *named]
        self.paths = [file.path for file in files]
        self.blobs = [file.blob for file in files]
        self.roles = np.array([file.role for file in files])
        self.index_by_path = {path: index for index, path in enumerate(self.paths)}
        self._decoded_definitions: dict[int, list[Definition]] = {}
        documents = (file.document for file in files)
        columns = dict(zip(Document._fields, zip(*documents, strict=True), strict=True))

        self._counts = counts = np.fromiter(map(len, columns["digests"]), np.int64) // 8
        self._offsets = np.concatenate([[0], np.cumsum(counts)])  # Each file's first definition.
        self._has_definitions = counts > 0
        self.file_indices: IntArray = np.repeat(np.arange(len(files)), counts)
        self.digests = np.frombuffer(b"".join(columns["digests"]), "<i8")
        self.is_function = self.digests != NOT_A_FUNCTION

        self.content = Postings(columns["content"], np.ones_like(counts))
        self.symbols = Postings(columns["symbols"], np.ones_like(counts))
        self.functions = Postings(columns["functions"], counts)
        self._names = Postings(columns["names"], counts)
        self.literals = LiteralIndex(columns)
        self._parsed_paths = list(map(_parse_path, self.paths))
        self.path_terms = Postings.from_rows([path.terms for path in self._parsed_paths])
        self.name_terms = Postings.from_rows([path.name_terms for path in self._parsed_paths])
        # The default signals decode these columns for a few files only.
        self._docs, self._definitions_json = columns["docs"], columns["definitions_json"]
        self._file_uses, self._function_uses = columns["file_uses"], columns["function_uses"]

    @cached_property
    def is_embeddable(self) -> BoolArray:
        """The product's functions. Tests repeat a report's words, and would be nearest to it."""
        is_product = np.isin(self.roles, PRODUCT_ROLES)[self.file_indices]
        return np.asarray(self.is_function & is_product, bool)

    @cached_property
    def docs(self) -> Postings:
        return Postings(self._docs, self._counts)

    @cached_property
    def api_uses(self) -> ApiUses:
        return ApiUses(self, self._names)

    @cached_property
    def unique_names(self) -> tuple[UIntArray, IntArray]:
        """The names that have exactly one definition, and the file of each."""
        terms, definitions = self._names.get_entries()
        is_bound = np.concatenate([[True], terms[1:] != terms[:-1], [True]])[: len(terms) + 1]
        is_unique = is_bound[:-1] & is_bound[1:]
        return terms[is_unique], self.file_indices[definitions[is_unique]]

    @cached_property
    def directory_ids(self) -> IntArray:
        return factorize([path.directory for path in self._parsed_paths])

    @cached_property
    def extension_ids(self) -> IntArray:
        return factorize([path.extension for path in self._parsed_paths])

    @cached_property
    def files_by_module(self) -> dict[str, list[int]]:
        """The files that have definitions, by the last component of their module path."""
        pairs = zip(self.paths, self._has_definitions, strict=True)
        return _group_indices(
            "".join(get_module_path(path)[-1:]) if has_definitions else ""
            for path, has_definitions in pairs
        )

    @cached_property
    def components_by_name(self) -> dict[str, list[int]]:
        """The files that define a component by their name, which is normalized."""
        components = defaultdict(list)
        for file, path in enumerate(self.paths):
            if path.endswith(COMPONENT_EXTENSIONS):
                components[normalize_key("".join(get_module_path(path)[-1:]))].append(file)
        return dict(components)

    @cached_property
    def _files_by_suffix(self) -> list[dict[str, list[int]]]:
        columns = zip(*(path.suffix_keys for path in self._parsed_paths), strict=True)
        return list(map(_group_indices, columns))

    def build_file_uses(self, files: IntArray) -> Postings:
        """Return the names that `files` call or use as types, with a row for each file."""
        return Postings([self._file_uses[file] for file in files], np.ones(len(files), np.int64))

    def build_definition_uses(self, files: IntArray) -> Postings:
        """Return the used names, with a row for each of `get_definition_indices(files)`."""
        return Postings([self._function_uses[file] for file in files], self._counts[files])

    def get_definition_indices(self, files: IntArray) -> IntArray:
        return np.concatenate([np.arange(*self._offsets[file : file + 2]) for file in files])

    def get_function_indices(self, file: int) -> IntArray:
        indices: IntArray = np.arange(self._offsets[file], self._offsets[file + 1])
        return indices.compress(self.is_function[indices])

    def get_definitions(self, file: int) -> list[Definition]:
        if file not in self._decoded_definitions:
            document = Document(definitions_json=self._definitions_json[file])
            self._decoded_definitions[file] = document.decode_definitions()
        return self._decoded_definitions[file]

    def get_definition(self, index: int) -> Definition:
        file = int(self.file_indices[index])
        return self.get_definitions(file)[index - int(self._offsets[file])]

    def find_definitions(self, simple_name: str) -> list[int]:
        return list(self._names.find_rows(hash_term(simple_name)).tolist())

    def count_definitions(self, name_hashes: UIntArray) -> IntArray:
        return self._names.count_rows(name_hashes)

    def find_functions_at(self, file: int, first_line: int, last_line: int) -> list[int]:
        indices = find_overlapping_functions(self.get_definitions(file), first_line, last_line)
        return [int(self._offsets[file]) + index for index in indices]

    def find_best_function(self, file: int, definition_scores: FloatArray) -> int:
        functions = self.get_function_indices(file)
        return int(functions[argsort_descending(definition_scores[functions])[0]])

    def find_files_by_suffix(self, parts: Sequence[str]) -> list[int]:
        """Return the files whose path ends in one or two `parts`, from each last space on."""
        return self._files_by_suffix[len(parts) - 1].get(_build_suffix_key(parts), [])

    def compute_file_maxima(self, definition_scores: FloatArray) -> FloatArray:
        scores = np.zeros(len(self.paths))
        starts = self._offsets[:-1][self._has_definitions]
        scores[self._has_definitions] = np.maximum.reduceat(definition_scores, starts)
        return scores


class ApiUses:
    """Links files and functions to the documented definitions of other files that they use."""

    def __init__(self, snapshot: Snapshot, names: Postings) -> None:
        terms, definitions = names.get_entries()
        counts = np.unique(terms, return_counts=True)[1]
        is_documented = snapshot.docs.lengths[definitions] > 0
        is_usable = np.repeat(counts <= _MAX_SAME_NAME_COUNT, counts) & is_documented
        terms, definitions = terms[is_usable], definitions[is_usable]

        def build_links(uses: Postings, file_by_row: IntArray) -> csr_array:
            term_indices, rows = uses.find_entries(terms)
            columns = definitions[term_indices]
            is_external = file_by_row[rows] != snapshot.file_indices[columns]
            rows, columns = rows[is_external], columns[is_external]
            # The sum of n orthogonal unit vectors has length sqrt(n).
            weights = 1 / np.sqrt(np.bincount(rows)[rows])
            return csr_array((weights, (rows, columns)), shape=(uses.row_count, names.row_count))

        files = np.arange(len(snapshot.paths))
        self._by_file = build_links(snapshot.build_file_uses(files), files)
        function_uses = snapshot.build_definition_uses(files)
        self._by_function = build_links(function_uses, snapshot.file_indices)

    def compute_similarities(self, doc_scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Sum `doc_scores` over the definitions that each file, and each function, uses."""
        return self._by_file @ doc_scores, self._by_function @ doc_scores

    def find_best_definition(self, file: int, doc_scores: FloatArray) -> int:
        """Return the definition with the highest of `doc_scores` among those that `file` uses."""
        used = self._by_file.indices[slice(*self._by_file.indptr[file : file + 2])]
        return int(used[argsort_descending(doc_scores[used])[0]])


class _ParsedPath(NamedTuple):
    terms: bytes
    name_terms: bytes
    directory: str
    extension: str
    suffix_keys: tuple[str, str]


@lru_cache(PATH_CACHE_SIZE)
def _parse_path(path: str) -> _ParsedPath:
    stem, extension = splitext(path)
    directory, _, name = stem.rpartition("/")
    parts = path.split("/")
    suffix_keys = _build_suffix_key(parts[-1:]), _build_suffix_key(parts[-2:])
    return _ParsedPath(pack_text(stem), pack_text(name), directory, extension, suffix_keys)


def _build_suffix_key(parts: Sequence[str]) -> str:
    return "/".join([part.rpartition(" ")[2] for part in parts])


def _group_indices(keys: Iterable[str]) -> dict[str, list[int]]:
    indices_by_key = defaultdict(list)
    for index, key in enumerate(keys):
        indices_by_key[key].append(index)
    return dict(indices_by_key)
