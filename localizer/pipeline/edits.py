"""Tells which suggested functions a commit edited, apart from formatting, comments and moves.

A patch's lines are located by their text, not their numbers, so renames and merges do not matter.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from localizer.core.results import MethodSuggestion
from localizer.core.terms import encode_utf8, pack_terms, split_tokens
from localizer.git.patches import Hunk

_FORMATTING = b" \t\r\f\"',;\\"
_BRACKETS = b"(){}"  # A formatter adds them when it wraps a line.
_COMMENT = re.compile(rb"\s*(?:#(?!\w|\[)|//|/\*|\*(?:[\s/]|$)|--\s)")
_MIN_ANCHOR_LENGTH = 6
_MAX_HUNK_LINES = 1500


class Edit(NamedTuple):
    methods: Counter[MethodSuggestion]  # The number of changed lines that each still has.
    line_count: int
    terms: frozenset[int]


class EditLocator:
    def __init__(self, texts: Mapping[str, str], methods: Sequence[MethodSuggestion]) -> None:
        """`texts` maps the paths of `methods` to their content."""
        methods_by_line = {
            (method.path, line): method
            for method in sorted(methods, key=lambda method: method.start_line - method.end_line)
            for line in range(method.start_line, method.end_line + 1)
        }
        self._owners: dict[bytes, MethodSuggestion | None] = {}
        ambiguous = set()
        for path, text in texts.items():
            for number, line in enumerate(encode_utf8(text).split(b"\n"), 1):
                if len(key := line.translate(None, _FORMATTING)) >= _MIN_ANCHOR_LENGTH:
                    owner = methods_by_line.get((path, number))
                    if self._owners.setdefault(key, owner) is not owner:
                        ambiguous.add(key)
        for key in ambiguous:
            del self._owners[key]

    def locate_edit(
        self, hunks: Sequence[Hunk], all_hunks: Sequence[Hunk] = (), *, is_later: bool = False
    ) -> Edit:
        """`all_hunks` reveal moves between files. If `is_later`, the commit follows the texts."""
        changes = [(hunk, *_normalize_change(hunk)) for hunk in hunks]
        others = map(_normalize_change, all_hunks) if all_hunks else (c[1:] for c in changes)
        removed_counts, added_counts = Counter[bytes](), Counter[bytes]()
        for removed, added in others:
            removed_counts.update(removed.keys())
            added_counts.update(added.keys())
        methods, lines = Counter[MethodSuggestion](), list[bytes]()
        for hunk, removed, added in changes:
            old = {k: line for k, line in removed.items() if removed_counts[k] > added_counts[k]}
            new = {k: line for k, line in added.items() if added_counts[k] > removed_counts[k]}
            if old or new:
                lines += [*old.values(), *new.values()]
                methods.update(self._locate_hunk(hunk, old if is_later else new))
        terms = np.frombuffer(pack_terms(split_tokens(b" ".join(lines))), "<u4")
        return Edit(methods, len(lines), frozenset(terms.tolist()))

    def _locate_hunk(self, hunk: Hunk, keys: Collection[bytes]) -> dict[MethodSuggestion, int]:
        """Use the changed lines `keys`, else the context, else the heading."""
        owners = [self._owners[key] for key in keys if key in self._owners]
        if owners:
            return Counter(filter(None, owners))
        for lines in (hunk.context, [hunk.heading]):
            for key in (line.translate(None, _FORMATTING) for line in lines):
                if key in self._owners:
                    return {owner: 0} if (owner := self._owners[key]) else {}
        return {}


def _normalize_change(hunk: Hunk) -> tuple[dict[bytes, bytes], dict[bytes, bytes]]:
    """Return the removed and the added lines of code by key, or none for a reformatting."""
    removed, added = _index_lines(hunk.removed), _index_lines(hunk.added)
    brackets = _BRACKETS if len(removed) != len(added) else b""
    old, new = (b"".join(key for key, _ in s).translate(None, brackets) for s in (removed, added))
    return ({}, {}) if old == new else (dict(removed), dict(added))


def _index_lines(lines: Sequence[bytes]) -> list[tuple[bytes, bytes]]:
    code: Iterable[bytes] = (line for line in lines[:_MAX_HUNK_LINES] if not _COMMENT.match(line))
    return [(key, line) for line in code if (key := line.translate(None, _FORMATTING))]
