"""An inverted index in one sorted array, with BM25 and TF-IDF scoring.

An entry is 64 bits: term (32), row (22), count (10). Each blob stores its own entries, and a
commit's index is their sorted concatenation, so its statistics depend on that commit alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from threading import Thread

import numpy as np

from localizer.core.arrays import FloatArray, IntArray, UIntArray, argsort_descending
from localizer.core.errors import RepositoryError
from localizer.core.storage import create_corruption_error

_COUNT_BITS = 10
_MAX_COUNT = (1 << _COUNT_BITS) - 1
_MAX_ROWS = 1 << 22
_TERM_SHIFT, _ROW_SHIFT = np.uint64(32), np.uint64(_COUNT_BITS)
_MIN_ENTRIES_FOR_THREAD = 50_000
_K1, _B = 1.2, 0.75
_LOG_TF = 1 + np.log(np.arange(_MAX_COUNT + 1).clip(1))  # Indexed by count.


@dataclass(frozen=True)
class Query:
    terms: UIntArray  # Distinct.
    weights: FloatArray

    @classmethod
    def from_weights(cls, weights: Mapping[int, float]) -> Query:
        return cls(np.fromiter(weights, np.uint64), np.fromiter(weights.values(), np.float64))


@dataclass(frozen=True)
class MatchScores:
    """A score for each row, and the contribution of each matching entry."""

    scores: FloatArray
    _terms: UIntArray
    _frequencies: IntArray
    _rows: IntArray
    _contributions: FloatArray

    def get_top_terms(self, row: int) -> list[int]:
        """Return the terms with at least 60% of the largest contribution to `row`, descending."""
        entries = np.flatnonzero(self._rows == row)
        values = self._contributions[entries]
        top = entries[
            argsort_descending(values)[: np.count_nonzero(values >= 0.6 * values.max(initial=0))]
        ]
        return list(self._terms[self._frequencies.cumsum().searchsorted(top, "right")].tolist())


class Postings:
    def __init__(self, parts: Sequence[bytes], rows_per_part: Sequence[int] | IntArray) -> None:
        """Concatenate `parts`, which come from `pack_rows`, and number their rows consecutively."""
        sizes = np.asarray(rows_per_part, np.int64)
        self.row_count = int(sizes.sum())
        if self.row_count > _MAX_ROWS:
            raise RepositoryError(
                f"The commit has over {_MAX_ROWS:,} files or definitions. "
                "Mark some directories linguist-vendored in .gitattributes."
            )
        first_rows = (np.cumsum(sizes) - sizes).astype(np.uint64)
        keys: UIntArray = np.repeat(first_rows << _ROW_SHIFT, _get_sizes(parts) // 8)
        keys += _unpack_entries(parts, int(sizes.max(initial=0)))
        # Sorting releases the GIL, so the rest of the commit loads concurrently.
        self._pending_keys, self._sort_thread = keys, Thread(target=keys.sort)
        if len(keys) >= _MIN_ENTRIES_FOR_THREAD:
            self._sort_thread.start()
        else:
            self._keys = np.sort(keys)

    @classmethod
    def from_rows(cls, rows: Sequence[bytes]) -> Postings:
        return cls([pack_rows(rows)], [len(rows)])

    @cached_property
    def lengths(self) -> FloatArray:
        return self._sum_by_row(_get_rows(self._keys), _get_counts(self._keys))

    def get_entries(self) -> tuple[UIntArray, IntArray]:
        """Return the term and the row of every entry."""
        return self._keys >> _TERM_SHIFT, _get_rows(self._keys)

    def get_terms(self, row: int) -> UIntArray:
        terms, rows = self.get_entries()
        return terms.compress(rows == row)

    def find_entries(self, terms: UIntArray) -> tuple[IntArray, IntArray]:
        """Return the index in `terms` and the row of each entry that has one of `terms`."""
        frequencies, rows, _ = self._find_terms(terms)
        return np.arange(len(terms)).repeat(frequencies), rows

    def count_rows(self, terms: UIntArray) -> IntArray:
        """Return the document frequency of each of `terms`."""
        return self._find_bounds(terms)[1]

    def find_rows(self, term: int) -> IntArray:
        return self._find_terms(np.array([term], np.uint64))[1]

    def compute_jaccard(self, terms: UIntArray) -> FloatArray:
        """Return the Jaccard similarity between the distinct `terms` and each row's term set."""
        common = np.bincount(self._find_terms(terms)[1], minlength=self.row_count)
        return common / np.maximum(1, len(terms) + self._distinct_term_counts - common)

    def compute_containment(self, query: Query) -> FloatArray:
        """Return the fraction of each row's distinct terms that are in `query`."""
        common = np.bincount(self._find_terms(query.terms)[1], minlength=self.row_count)
        return common / np.maximum(1, self._distinct_term_counts)

    def compute_bm25(self, query: Query) -> MatchScores:
        """Return Okapi BM25 scores, with Lucene's IDF."""
        frequencies, rows, keys = self._find_terms(query.terms)
        counts = _get_counts(keys)
        idf = np.log1p((self._nonempty_row_count - frequencies + 0.5) / (frequencies + 0.5))
        values = counts / (counts + self._length_penalty.take(rows))
        values *= (query.weights * idf).repeat(frequencies)
        return MatchScores(self._sum_by_row(rows, values), query.terms, frequencies, rows, values)

    def compute_cosine(self, query: Query) -> MatchScores:
        """Return cosines of (1 + log tf) * idf vectors. `query.weights` are its tf factors."""
        frequencies, rows, keys = self._find_terms(query.terms)
        idf = self._compute_idf(frequencies)
        vector = query.weights * idf
        vector /= np.linalg.norm(vector) or 1
        values = (vector * idf).repeat(frequencies) * _LOG_TF.take(_get_counts(keys))
        values /= self._norms.take(rows)
        return MatchScores(self._sum_by_row(rows, values), query.terms, frequencies, rows, values)

    def compute_overlap(self, query: Query) -> MatchScores:
        """Return the total weight of the terms of `query` that each row contains."""
        frequencies, rows, _ = self._find_terms(query.terms)
        values = query.weights.repeat(frequencies)
        return MatchScores(self._sum_by_row(rows, values), query.terms, frequencies, rows, values)

    def compute_term_idf(self, query: Query) -> FloatArray:
        return self._compute_idf(self.count_rows(query.terms))

    def compute_coverage(self, query: Query) -> FloatArray:
        """Return the fraction of the total IDF of `query` that each row contains."""
        frequencies, rows, _ = self._find_terms(query.terms)
        idf = self._compute_idf(frequencies)
        return self._sum_by_row(rows, (idf / (idf.sum() or 1)).repeat(frequencies))

    @cached_property
    def _keys(self) -> UIntArray:
        self._sort_thread.join()
        return self._pending_keys

    @cached_property
    def _distinct_term_counts(self) -> IntArray:
        return np.bincount(_get_rows(self._keys), minlength=self.row_count)

    @cached_property
    def _nonempty_row_count(self) -> int:
        return max(1, int(np.count_nonzero(self.lengths)))

    @cached_property
    def _length_penalty(self) -> FloatArray:
        mean_length = max(1.0, float(self.lengths.sum())) / self._nonempty_row_count
        return _K1 * (1 - _B + _B * self.lengths / mean_length)

    @cached_property
    def _norms(self) -> FloatArray:
        terms, rows = self.get_entries()
        frequencies = np.diff(_find_run_bounds(terms))
        idf = self._compute_idf(frequencies).repeat(frequencies)
        return np.sqrt(self._sum_by_row(rows, (_LOG_TF.take(_get_counts(self._keys)) * idf) ** 2))

    def _find_bounds(self, terms: UIntArray) -> tuple[IntArray, IntArray]:
        """Return the index of each term's first entry, and the number of its entries."""
        starts = self._keys.searchsorted(terms << _TERM_SHIFT)
        return starts, self._keys.searchsorted(terms << _TERM_SHIFT | 0xFFFFFFFF, "right") - starts

    def _find_terms(self, terms: UIntArray) -> tuple[IntArray, IntArray, UIntArray]:
        """Return each term's document frequency, and the rows and keys of its entries."""
        starts, sizes = self._find_bounds(terms)
        indices = (starts - sizes.cumsum() + sizes).repeat(sizes)
        indices += np.arange(len(indices))
        keys = self._keys.take(indices)
        return sizes, _get_rows(keys), keys

    def _compute_idf(self, frequencies: IntArray) -> FloatArray:
        idf = np.log((self._nonempty_row_count + 1) / np.maximum(frequencies, 1))
        return np.where(frequencies > 0, idf, 0)

    def _sum_by_row(self, rows: IntArray, values: FloatArray | IntArray) -> FloatArray:
        return np.bincount(rows, values, self.row_count).astype(np.float64, copy=False)


def pack_rows(rows: Sequence[bytes]) -> bytes:
    """Return the entries of `rows`, each of which is a sequence of packed terms."""
    if not any(rows):
        return b""
    terms, row_indices = _unpack_terms(rows)
    return _count_keys(terms << _TERM_SHIFT | row_indices << _ROW_SHIFT).tobytes()


def pack_each_row(rows: Sequence[bytes]) -> list[bytes]:
    """Return `pack_rows([row])` for each of `rows`, in one pass."""
    terms, row_indices = _unpack_terms(rows)
    row_shift = _TERM_SHIFT + _ROW_SHIFT  # The row is the highest field here, to sort by row.
    entries = _count_keys(row_indices << row_shift | terms << _ROW_SHIFT)
    ends = 8 * np.bincount((entries >> row_shift).astype(int), minlength=len(rows)).cumsum()
    packed = (entries >> _ROW_SHIFT << _TERM_SHIFT | entries & _MAX_COUNT).astype("<u8").tobytes()
    return [packed[start:end] for start, end in pairwise([0, *ends.tolist()])]


def _unpack_terms(rows: Sequence[bytes]) -> tuple[UIntArray, UIntArray]:
    terms = np.frombuffer(b"".join(rows), "<u4").astype(np.uint64)
    return terms, np.arange(len(rows), dtype=np.uint64).repeat(_get_sizes(rows) // 4)


def _count_keys(keys: UIntArray) -> UIntArray:
    """Return the distinct `keys`, each with its count in the lowest bits."""
    keys.sort()
    bounds = _find_run_bounds(keys)
    counts = np.minimum(bounds[1:] - bounds[:-1], _MAX_COUNT).astype(np.uint64)
    return np.asarray(keys[bounds[:-1]] | counts, "<u8")


def _find_run_bounds(values: UIntArray) -> IntArray:
    """Return the start index of each run of equal `values`, followed by `len(values)`."""
    is_bound = np.ones(len(values) + 1, np.bool_)
    is_bound[1:-1] = values[1:] != values[:-1]
    return is_bound.nonzero()[0]


def _unpack_entries(parts: Sequence[bytes], max_row_count: int) -> UIntArray:
    """Detect corrupt `parts` by a partial entry or a row index far above `max_row_count`."""
    if not (_get_sizes(parts) % 8).any():
        entries = np.frombuffer(b"".join(parts), "<u8")
        if _get_rows(np.bitwise_or.reduce(entries, keepdims=True))[0] <= 2 * max_row_count:
            return entries
    raise create_corruption_error("invalid postings")


def _get_sizes(parts: Sequence[bytes]) -> IntArray:
    return np.fromiter(map(len, parts), np.int64, len(parts))


def _get_rows(keys: UIntArray) -> IntArray:
    rows = keys.view(np.int64) >> _COUNT_BITS
    rows &= _MAX_ROWS - 1
    return rows


def _get_counts(keys: UIntArray) -> IntArray:
    return keys.view(np.int64) & _MAX_COUNT
