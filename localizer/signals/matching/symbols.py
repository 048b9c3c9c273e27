"""Matches the symbols that a report mentions to definitions and modules."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from localizer.core.literals import normalize_key
from localizer.index.file_kinds import get_module_path
from localizer.index.snapshot import Snapshot
from localizer.report.mentions import SymbolMention
from localizer.report.parser import Report
from localizer.signals.matching.paths import MAX_SAME_NAME_COUNT

_UNMATCHED_OWNER_FACTOR = 0.5  # `x.parse` can be any `parse`, unlike `Parser.parse`.


class SymbolHit(NamedTuple):
    definition: int
    name: str
    weight: float


def match_symbols(symbols: Sequence[SymbolMention], snapshot: Snapshot) -> list[SymbolHit]:
    """Divide each mention's weight among the files of the definitions that match it best."""

    @cache
    def get_qualifiers(definition: int) -> tuple[set[str], set[str]]:
        """Return the names that can directly precede the definition's, and all its qualifiers."""
        module = get_module_path(snapshot.paths[snapshot.file_indices[definition]])
        classes = snapshot.get_definition(definition).name.split(".")[:-1]
        return {*module[-2:], *classes}, {*module, *classes}

    def count_matching_owners(owners: Sequence[str], definition: int) -> int:
        direct, qualifiers = get_qualifiers(definition)
        return len(qualifiers.intersection(owners)) if owners[-1] in direct else 0

    hits = []
    for symbol in symbols:
        indices = snapshot.find_definitions(symbol.name)
        depths = [count_matching_owners(symbol.owners, i) if symbol.owners else 0 for i in indices]
        max_depth = max(depths, default=0)
        matches = [i for i, depth in zip(indices, depths, strict=True) if depth == max_depth]
        if len(matches) <= MAX_SAME_NAME_COUNT:
            file_count = len(set(snapshot.file_indices[matches]))
            factor = _UNMATCHED_OWNER_FACTOR if symbol.owners and not max_depth else 1
            hits += [
                SymbolHit(index, symbol.name, symbol.weight * factor / file_count)
                for index in matches
                if snapshot.get_definition(index).simple_name == symbol.name  # Hashes can collide.
            ]
    return hits


def match_components(report: Report, snapshot: Snapshot) -> list[tuple[int, str, float]]:
    """Return (file, name, weight): `date-picker` and `DatePicker` match `DatePicker.vue`."""
    if not (components := snapshot.components_by_name):
        return []
    names = [*((s.name, s.weight) for s in report.symbols), *report.keys]
    best = {normalize_key(name): (name, w) for name, w in sorted(names, key=lambda pair: pair[1])}
    return [
        (file, name, weight / len(components[key]))
        for key, (name, weight) in best.items()
        for file in components.get(key, ())
    ]


def match_modules(
    symbols: Sequence[SymbolMention], snapshot: Snapshot
) -> list[tuple[int, str, float]]:
    """Return (file, name, weight): `shop.text` matches `shop/text.py` and `shop/src/text.rs`."""
    hits = []
    for symbol in (symbol for symbol in symbols if symbol.owners):
        depths = {
            file: _count_common_suffix(symbol.owners, get_module_path(snapshot.paths[file])[:-1])
            for file in snapshot.files_by_module.get(symbol.name, ())
        }
        if max_depth := max(depths.values(), default=0):
            files = [file for file, depth in depths.items() if depth == max_depth]
            name = ".".join([*symbol.owners[-max_depth:], symbol.name])
            hits += [(file, name, symbol.weight / len(files)) for file in files]
    return hits


def _count_common_suffix(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return [*(left == right for left, right in pairs), False].index(False)
