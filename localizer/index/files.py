"""Lists the files of a commit, and stores a document for each blob that has none."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from localizer.core.batching import batch_by_weight
from localizer.git.attributes import LinguistAttributes, read_linguist_attributes
from localizer.git.objects import ObjectStore
from localizer.index.documents import Document, DocumentKey, build_document, parse_blobs
from localizer.index.file_kinds import (
    FileRole,
    classify_path,
    detect_script_language,
    find_first_party_directories,
    is_vendored,
    may_be_script,
)
from localizer.index.languages import LANGUAGES_BY_NAME
from localizer.index.parser_client import format_parse_failure
from localizer.index.process_pool import IndexJob
from localizer.index.store import IndexTable

log = logging.getLogger(__name__)
# A separate logger, because workers silence the warnings that each commit would repeat.
parse_log = logging.getLogger("localizer.parser")

_MAX_TEXT_BYTES = 1 << 20
_BYTES_PER_JOB = 3 << 19
_BYTES_PER_SECOND = 5 << 20
_MIN_JOB_COUNT = 8  # So that a small update also runs in parallel.
_MAX_CACHED_DOCUMENTS = 30_000
_NO_ATTRIBUTES = LinguistAttributes()


class FileEntry(NamedTuple):
    path: str
    role: FileRole
    document_key: DocumentKey


class IndexedFile(NamedTuple):
    path: str
    blob: str
    role: FileRole
    document: Document


class FileStore:
    def __init__(self, objects: ObjectStore, directory: Path, *, cache_documents: bool) -> None:
        """`cache_documents` keeps documents in memory, for callers that load many commits."""
        self._objects, self._cache_documents = objects, cache_documents
        self._cache: dict[DocumentKey, Document] = {}
        self._scripts: dict[str, str | None] = {}  # The language, by blob.
        columns = Document.__annotations__ | {"left_out": int}
        self._table = IndexTable(directory, "documents_3", columns)

    def list_entries(
        self, commit: str, paths: Iterable[str] | None = None, *, include_excluded: bool = False
    ) -> list[FileEntry]:
        """Return the files of `commit`, or those among `paths`, that are not excluded by path.

        With `include_excluded`, no file counts as vendored or generated.
        """
        tree = self._objects.read_tree(commit)
        blobs = tree if paths is None else {path: tree[path] for path in paths if path in tree}
        attributes_by_path = read_linguist_attributes(self._objects, tree, blobs)
        first_party = find_first_party_directories(tree)
        script_languages, entries = self._detect_scripts(blobs), []
        for path, blob in blobs.items():
            attributes = attributes_by_path.get(path, _NO_ATTRIBUTES)
            if path in script_languages and not attributes.language:
                attributes = attributes._replace(language=script_languages[path])
            if include_excluded:
                attributes = attributes._replace(vendored=False, generated=False)
            elif attributes.vendored is None and path.startswith(first_party):
                directory = max(filter(path.startswith, first_party), key=len)
                attributes = attributes._replace(vendored=is_vendored(path.removeprefix(directory)))
            if classification := classify_path(path, attributes):
                language, role = classification
                skips_literals = bool(language) and role is not FileRole.SOURCE
                key = DocumentKey(blob, language, attributes.generated is False, skips_literals)
                entries.append(FileEntry(path, role, key))
        return entries

    def create_jobs(self, entries: Sequence[FileEntry]) -> list[IndexJob]:
        """Return the jobs that store the missing documents of `entries`."""
        keys = self._find_uncached_keys(entries)
        missing = [keys[row_key] for row_key in self._table.find_missing_keys(keys)]
        blob_sizes = self._objects.read_sizes({key.blob for key in missing})
        if absent_count := sum(key.blob not in blob_sizes for key in missing if key.language):
            log.warning("The clone lacks %d source file(s); they are ranked by path.", absent_count)
        # Unreadable blobs get no row, since an absent one may be fetched later.
        sizes = {
            key: blob_sizes[key.blob]
            for key in missing
            if key.blob in blob_sizes and blob_sizes[key.blob] <= _get_max_bytes(key.language)
        }
        paths = {entry.document_key: entry.path for entry in entries} if sizes else {}
        job_bytes = min(max(sum(sizes.values()), _BYTES_PER_JOB) // _MIN_JOB_COUNT, _BYTES_PER_JOB)
        jobs = []
        for batch in batch_by_weight(sizes, sizes.__getitem__, job_bytes):
            seconds = sum(sizes[key] for key in batch) / _BYTES_PER_SECOND
            batch_paths = {key: paths[key] for key in batch}
            run = partial(_store_documents, self._objects, self._table, batch_paths)
            jobs.append(IndexJob("Indexing files", len(batch), seconds, run, parse_log))
        return jobs

    def load_files(self, entries: Sequence[FileEntry]) -> list[IndexedFile]:
        """Return the rankable files of `entries`. Source without a row gets an empty document."""
        keys = self._find_uncached_keys(entries)
        rows = self._table.get_rows(keys)
        documents = self._cache | {keys[row_key]: Document(*row) for row_key, row in rows.items()}
        files = []
        for path, role, key in entries:
            document = documents.get(key) or Document(left_out=not key.language)
            if not document.left_out:
                files.append(IndexedFile(path, key.blob, role, document))
        if self._cache_documents:
            is_full = len(documents) > _MAX_CACHED_DOCUMENTS + 2 * len(entries)
            self._cache = {} if is_full else documents
        return files

    def _detect_scripts(self, blobs: Mapping[str, str]) -> dict[str, str | None]:
        """Return the language that each file without an extension names in its first line."""
        scripts, cache = {path: blobs[path] for path in filter(may_be_script, blobs)}, self._scripts
        if sizes := self._objects.read_sizes(set(scripts.values()) - cache.keys()):
            sources = self._objects.read_sources([b for b in sizes if sizes[b] <= _MAX_TEXT_BYTES])
            cache.update({blob: detect_script_language(sources.get(blob, b"")) for blob in sizes})
        return {path: cache.get(blob) for path, blob in scripts.items()}

    def _find_uncached_keys(self, entries: Sequence[FileEntry]) -> dict[str, DocumentKey]:
        return {key.row_key: key for *_, key in entries if key not in self._cache}


def _get_max_bytes(language: str) -> int:
    return LANGUAGES_BY_NAME[language].max_bytes if language else _MAX_TEXT_BYTES


def _store_documents(
    objects: ObjectStore, table: IndexTable, paths: Mapping[DocumentKey, str]
) -> list[str]:
    """Store a document for each key of `paths`, and return a warning for each parse failure."""
    sources = objects.read_sources({key.blob for key in paths})
    documents, warnings = {}, []
    for key, result in zip(paths, parse_blobs(list(paths), sources), strict=True):
        documents[key.row_key] = build_document(key, sources[key.blob], result)
        if result and result.failure:
            warnings.append(format_parse_failure(paths[key], result.failure))
    table.insert_rows(documents)
    return warnings
