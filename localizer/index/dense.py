"""Function embeddings, stored by content and searched with FAISS."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import batched, count, repeat
from pathlib import Path
from typing import Any

import numpy as np
lazy import faiss

from localizer.core.arrays import IntArray
from localizer.core.progress import EMBEDDING_TASK, Progress
from localizer.core.storage import create_corruption_error
from localizer.core.terms import encode_utf8
from localizer.encoding.encoder import Encoder, Vectors
from localizer.git.objects import ObjectStore
from localizer.index.documents import hash_bytes
from localizer.index.snapshot import Snapshot
from localizer.index.store import IndexTable, has_rows
from localizer.report.parser import Report

_EXPONENT_HIGH_BIT = 0x4000  # Set only in a float16 of magnitude >= 2, so never in a unit vector.
_FUNCTIONS_PER_READ = 20_000
_FUNCTIONS_PER_BATCH = 64  # Also the interval between progress calls.
# The prefix of the tables of fully embedded commits. It changes with the default encoder.
_COMPLETIONS, _ANY_COMPLETIONS = "embedded2_", "embedded"


def has_outdated_vectors(directory: Path) -> bool:
    """Return whether an earlier release fully embedded a commit, and this release has not."""
    return has_rows(directory, _ANY_COMPLETIONS) and not has_rows(directory, _COMPLETIONS)


class VectorCache:
    """The keys and the CPU index of the last search, so a push loads only the new vectors."""

    latest: tuple[Sequence[int], Any] = ((), None)  # One attribute, because threads share it.


class DenseIndex:
    """The embeddings of one commit's product functions, for one encoder."""

    def __init__(
        self,
        snapshot: Snapshot,
        objects: ObjectStore,
        directory: Path,
        encoder: Encoder,
        cache: VectorCache,
        base: DenseIndex | None = None,
    ) -> None:
        """`base` is the index of `snapshot` without its named files, and serves the searches."""
        self._snapshot, self._objects, self._encoder = snapshot, objects, encoder
        self._cache, self._base = cache, base
        identity = encoder.identity
        self._vectors = IndexTable(directory, f"vectors_{identity}", {"vector": bytes})
        self._completions = IndexTable(directory, _COMPLETIONS + identity, {"function_count": int})
        self._functions = np.flatnonzero(snapshot.is_embeddable)
        # Rows are immutable, and another release can find other functions in the same commit.
        self._completion_key = f"{snapshot.commit}:{len(self._functions)}"
        self._is_complete = False
        self._executor = ThreadPoolExecutor(1, "faiss")  # A GPU index runs one search at a time.

    def is_complete(self) -> bool:
        """Return whether `embed_all` has finished. Vectors stored by queries do not count."""
        if self._base:
            return self._base.is_complete()
        if not self._is_complete:
            self._is_complete = bool(self._completions.get_rows([self._completion_key]))
        return self._is_complete

    def embed_all(self, progress: Progress) -> None:
        if self.is_complete():
            return
        keys = self._compute_keys(self._functions)
        function_by_key = dict(zip(keys, self._functions.tolist(), strict=True))
        missing = self._vectors.find_missing_keys(function_by_key)
        for index, batch in enumerate(batched(missing, _FUNCTIONS_PER_BATCH, strict=False)):
            progress(EMBEDDING_TASK, index * _FUNCTIONS_PER_BATCH, len(missing))
            self._embed_functions({key: function_by_key[key] for key in batch})
        if missing:
            progress(EMBEDDING_TASK, len(missing), len(missing))
        self._completions.insert_rows({self._completion_key: [len(self._functions)]})

    def embed_report(self, report: Report) -> Vectors:
        text_format = self._encoder.text_format
        return self._encoder.embed([text_format.format_report(report)], text_format.report_tokens)

    def get_vectors(self, functions: IntArray) -> Vectors:
        """Return the vectors of `functions`, and embed those that are not stored."""
        keys = self._compute_keys(functions)
        rows = self._vectors.get_rows(keys)
        pairs = zip(keys, functions.tolist(), strict=True)
        if missing := {key: function for key, function in pairs if key not in rows}:
            rows |= self._embed_functions(missing)
        packed, dimension = [rows[key][0] for key in keys], self._encoder.dimension
        if set(map(len, packed)) <= {dimension * np.dtype(np.float16).itemsize}:
            bits = np.frombuffer(b"".join(packed), np.uint16)
            if not np.bitwise_or.reduce(bits) & _EXPONENT_HIGH_BIT:
                return bits.view(np.float16).reshape(len(keys), dimension)
        raise create_corruption_error("invalid embedding")

    def start_search(self, query: Vectors, limit: int) -> Future[IntArray]:
        """Find the `limit` functions nearest to `query`, in a thread. Needs a complete index."""
        if self._base:
            return self._base.start_search(query, limit)
        if not len(self._functions):
            return self._executor.submit(lambda: self._functions)

        def search_index(index: faiss.Index) -> IntArray:
            faiss.omp_set_num_threads(1)  # Thread-local. A single query cannot use more.
            _, rows = index.search(query.astype(np.float32), min(limit, len(self._functions)))
            return np.asarray(self._functions[rows[0]])

        return self._executor.submit(search_index, self._faiss_index)

    @cached_property
    def _faiss_index(self) -> Any:
        # Vectors are stored as float16, so this is lossless, and a search reads half the bytes.
        index: faiss.Index = faiss.IndexScalarQuantizer(
            self._encoder.dimension, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT
        )
        keys, size = self._compute_keys(self._functions), index.sa_code_size()
        cached_keys, cached_index = self._cache.latest
        row_by_key = dict(zip(cached_keys, count()))
        for start in range(0, len(keys), _FUNCTIONS_PER_READ):
            batch = slice(start, start + _FUNCTIONS_PER_READ)
            rows = np.fromiter(map(row_by_key.get, keys[batch], repeat(-1)), np.int64)
            if cached_keys:
                buffer = faiss.rev_swig_ptr(cached_index.codes.data(), len(cached_keys) * size)
                codes = buffer.reshape(-1, size)[rows]
            else:
                codes = np.empty((len(rows), size), np.uint8)
            codes[rows < 0] = self.get_vectors(self._functions[batch][rows < 0]).view(np.uint8)
            index.add_sa_codes(codes)
        self._cache.latest = keys, index
        if not faiss.get_num_gpus():
            return index
        flat_index = faiss.IndexFlatIP(index.d)  # Builds with cuVS reject a quantized index.
        flat_index.add(index.reconstruct_n(0, index.ntotal))
        return faiss.index_cpu_to_all_gpus(flat_index, ngpu=1)

    def _compute_keys(self, functions: IntArray) -> list[int]:
        """Hash each function's path, name and code. Its digest covers the last two."""
        files, inverse = np.unique(self._snapshot.file_indices[functions], return_inverse=True)
        hashes = b"".join(hash_bytes(encode_utf8(self._snapshot.paths[file])) for file in files)
        keys = self._snapshot.digests[functions] ^ np.frombuffer(hashes, "<i8")[inverse]
        return list(keys.tolist())

    def _embed_functions(self, functions: Mapping[int, int]) -> dict[int, tuple[bytes]]:
        """Embed and store `functions`, which maps keys to definition indices. Return the rows."""
        snapshot, text_format = self._snapshot, self._encoder.text_format
        blobs = {key: snapshot.blobs[snapshot.file_indices[i]] for key, i in functions.items()}
        sources = self._objects.read_sources(self._objects.read_sizes(set(blobs.values())))
        texts = []
        for key, index in functions.items():
            definition, file = snapshot.get_definition(index), snapshot.file_indices[index]
            code = sources.get(blobs[key], b"")[definition.start_byte : definition.end_byte]
            texts.append(text_format.format_function(snapshot.paths[file], definition.name, code))
        vectors = self._encoder.embed(texts, text_format.function_tokens)
        rows = {key: (vector.tobytes(),) for key, vector in zip(functions, vectors, strict=True)}
        # Without its blob, a function is embedded from its path and name, and is not stored.
        self._vectors.insert_rows({key: row for key, row in rows.items() if blobs[key] in sources})
        return rows
