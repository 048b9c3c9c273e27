"""An index of string literals: messages by their words, and configuration keys."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from localizer.core.arrays import IntArray, argsort_descending
from localizer.core.literals import extract_keys, extract_message_fragments
from localizer.core.terms import hash_term
from localizer.index.postings import Postings, pack_rows

_MAX_LITERALS_PER_FILE = 3000  # A file with more is a data table.
_SEPARATOR = "|"  # Between the fragments of a message.


def pack_literals(literals: Iterable[tuple[int, bytes]]) -> dict[str, Any]:
    """Return the `Document` fields for `literals`, which are (line, quoted source text) pairs."""
    rows = [(line, *fields) for line, source in literals if (fields := _parse_literal(source))]
    if not rows:
        return {}
    lines, messages, words, keys = zip(*rows[:_MAX_LITERALS_PER_FILE], strict=True)
    return {
        "literal_lines": np.array(lines, "<u4").tobytes(),
        "messages": "\n".join(messages),
        "message_words": pack_rows(words),
        "literal_keys": pack_rows(keys),
    }


def pack_words(words: Iterable[str]) -> bytes:
    """Return the terms of `words`, which are neither split nor stemmed."""
    return b"".join(hash_term(word).to_bytes(4, "little") for word in words)


@lru_cache(1 << 16)
def _parse_literal(source: bytes) -> tuple[str, bytes, bytes] | None:
    text = source.decode(errors="replace")
    is_quoted = source.endswith((b'"', b"'", b"`", b"#"))  # Ruby's symbols and `%q()` are not.
    text = text.lstrip("bBfFrRuUL8$@#:").strip("\"'`#") if is_quoted else text.removeprefix(":")
    fragments, keys = extract_message_fragments(text), extract_keys(text)
    if not fragments and not keys:
        return None
    words = set(" ".join(fragments).split())
    return _SEPARATOR.join(fragments), pack_words(words), pack_words(keys)


class LiteralIndex:
    def __init__(self, columns: Mapping[str, Sequence[Any]]) -> None:
        """`columns` maps each field from `pack_literals` to its value for every file."""
        counts = np.fromiter(map(len, columns["literal_lines"]), np.int64) // 4
        self.file_indices: IntArray = np.repeat(np.arange(len(counts)), counts)
        self.lines = np.frombuffer(b"".join(columns["literal_lines"]), "<u4")
        self._first_rows = np.cumsum(counts) - counts
        self._messages = columns["messages"]
        self._words = Postings(columns["message_words"], counts)
        self._keys = Postings(columns["literal_keys"], counts)

    def find_messages(self, words: Collection[str], min_rarity: float) -> list[tuple[int, float]]:
        """Return the row and total IDF of each message that has only `words`, by descending IDF."""
        terms = np.unique(np.fromiter(map(hash_term, words), np.uint64))
        term_indices, rows = self._words.find_entries(terms)
        # The few messages of a small project would make every word look common.
        message_count = max(int(np.count_nonzero(self._words.lengths)), 1000)
        idf = np.log(message_count / np.bincount(term_indices)[term_indices])
        rarity = np.bincount(rows, idf, self._words.row_count).astype(np.float64)
        is_covered = np.bincount(rows, minlength=self._words.row_count) == self._words.lengths
        rows = np.flatnonzero(is_covered & (rarity > min_rarity))
        return [(int(row), float(rarity[row])) for row in rows[argsort_descending(rarity[rows])]]

    def get_segments(self, row: int) -> tuple[str, ...]:
        """Return the runs of words between the placeholders of the message at `row`."""
        file = self.file_indices[row]
        index = int(row - self._first_rows[file])
        return tuple(self._messages[file].split("\n", index + 1)[index].split(_SEPARATOR))

    def find_key_rows(self, key: str) -> IntArray:
        return self._keys.find_rows(hash_term(key))
