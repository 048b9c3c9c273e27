"""Matches a report's error messages, flags and keys to string literals in the code."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from localizer.core.literals import normalize_key, split_message_words
from localizer.index.literals import LiteralIndex
from localizer.report.mentions import KeyMention

_MAX_CANDIDATES = 500
_MAX_LINES_SEARCHED = 20
_MAX_KEY_FILES = 10
_PLACEHOLDER = " … "
_SEPARATOR = r"(?:[^\w\n]|[\d_]){1,8}+"
# In nats. A phrase below the minimum occurs in prose by chance. At the maximum its weight is 1.
_MIN_RARITY, _MAX_RARITY = 10.0, 25.0


class LiteralHit(NamedTuple):
    file: int
    line: int
    text: str
    weight: float  # At most 1, for a literal that only this file contains.


def match_messages(text: str, literals: LiteralIndex) -> list[LiteralHit]:
    """Find the literals whose segments between placeholders occur in order on a line of `text`."""
    lines = dict.fromkeys(" ".join(split_message_words(line)) for line in text.split("\n"))
    normalized = "".join(f" {line} \n" for line in lines)
    candidates = literals.find_messages(set(normalized.split()), _MIN_RARITY)[:_MAX_CANDIDATES]
    matches = [
        (int(literals.file_indices[row]), int(literals.lines[row]), segments, rarity)
        for row, rarity in candidates
        if _contains_segments(normalized, segments := literals.get_segments(row))
    ]
    file_counts = Counter(segments for _, segments in {(m[0], m[2]) for m in matches})
    hits = []
    for file, line, segments, rarity in matches:
        weight = min(1, (rarity - _MIN_RARITY) / (_MAX_RARITY - _MIN_RARITY))
        hits.append(
            LiteralHit(file, line, _PLACEHOLDER.join(segments), weight / file_counts[segments])
        )
    # A complete log contains many messages, and most are irrelevant.
    divisor = math.sqrt(max(1, sum(hit.weight for hit in hits)))
    return [hit._replace(weight=hit.weight / divisor) for hit in hits]


def quote_message(report: str, message: str) -> str:
    """Give the text of a hit the case and punctuation that it has in `report`."""

    def quote_segment(segment: str) -> str:
        pattern = _SEPARATOR.join(map(re.escape, segment.split()))
        if not (match := re.search(rf"(?<![^\W_])({pattern})\)?", report, re.IGNORECASE)):
            return segment
        return match[0] if match[1].count("(") > match[1].count(")") else match[1]

    return _PLACEHOLDER.join(map(quote_segment, message.split(_PLACEHOLDER)))


def match_keys(keys: Sequence[KeyMention], literals: LiteralIndex) -> Iterator[LiteralHit]:
    for key in keys:
        rows = literals.find_key_rows(normalize_key(key.text))
        file_count = len(set(literals.file_indices[rows]))
        for row in rows if file_count <= _MAX_KEY_FILES else ():
            file, line = int(literals.file_indices[row]), int(literals.lines[row])
            yield LiteralHit(file, line, key.text, key.weight / file_count)


def _contains_segments(text: str, segments: Sequence[str]) -> bool:
    longest, line_end = f" {max(segments, key=len)} ", 0
    for _ in range(_MAX_LINES_SEARCHED):
        if (offset := text.find(longest, line_end)) < 0:
            break
        position, line_end = text.rfind("\n", 0, offset) + 1, text.find("\n", offset)
        for segment in segments:
            if (position := text.find(f" {segment} ", position, line_end)) < 0:
                break
            position += len(segment) + 1
        else:
            return True
    return False
