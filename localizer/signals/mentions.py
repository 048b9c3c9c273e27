"""Signals from the stack frames, paths, symbols and string literals that a report contains."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial

from localizer.core.text import format_code_span
from localizer.index.file_kinds import FileRole
from localizer.signals.context import QueryContext
from localizer.signals.matching.frames import FrameHit
from localizer.signals.matching.literals import quote_message
from localizer.signals.matching.symbols import match_modules
from localizer.signals.scores import SignalScores
from localizer.signals.subject import is_about_documentation

_MESSAGE, _KEY = "produces the message", "has the string"


def score_frame_files(context: QueryContext) -> SignalScores:
    ranks = ((hit.file, hit.rank) for hit in context.frame_hits)
    return _score_reciprocal_ranks(context.file_count, ranks)


def score_frame_methods(context: QueryContext) -> SignalScores:
    ranks = ((hit.function, hit.rank) for hit in context.frame_hits if hit.function is not None)
    return _score_reciprocal_ranks(context.definition_count, ranks)


def score_first_frame_files(context: QueryContext) -> SignalScores:
    if not (files := {hit.file for hit in _select_first_frame(context, context.frame_hits)}):
        return SignalScores.from_sparse(context.file_count, {})
    entries = dict.fromkeys(files, (context.brevity / len(files), ""))
    return SignalScores.from_sparse(context.file_count, entries)


def score_first_frame_methods(context: QueryContext) -> SignalScores:
    hits = _select_first_frame(context, (h for h in context.frame_hits if h.function is not None))
    functions = {hit.function for hit in hits if hit.function is not None}
    entries = {function: (1 / len(functions), "") for function in functions}
    return SignalScores.from_sparse(context.definition_count, entries)


def score_paths(context: QueryContext) -> SignalScores:
    entries: dict[int, tuple[float, str]] = {}
    for hit in context.path_hits:
        reason = "linked in the report" if hit.is_link else "named in the report"
        if hit.matched_path != context.snapshot.paths[hit.file]:
            reason += f" as {format_code_span(hit.matched_path)}"
        entries[hit.file] = max(entries.get(hit.file, (hit.weight, reason)), (hit.weight, reason))
    return SignalScores.from_sparse(context.file_count, entries)


def score_line_ranges(context: QueryContext) -> SignalScores:
    entries = {
        function: (hit.weight / len(hit.functions) ** 0.5, "the report points at its lines")
        for hit in sorted(context.path_hits, key=lambda hit: hit.weight)
        for function in hit.functions
    }
    return SignalScores.from_sparse(context.definition_count, entries)


def score_modules(context: QueryContext) -> SignalScores:
    matches = match_modules(context.report.symbols, context.snapshot)
    return SignalScores.from_weighted_matches(context.file_count, matches, "named in the report as")


def score_symbol_files(context: QueryContext) -> SignalScores:
    files = context.snapshot.file_indices
    matches = ((int(files[hit.definition]), hit.name, hit.weight) for hit in context.symbol_hits)
    return SignalScores.from_weighted_matches(
        context.file_count,
        [*matches, *context.component_hits],
        "defines",
        quote_text=lambda name: "" if context.is_common_word(name) else name,
    )


def score_symbol_methods(context: QueryContext) -> SignalScores:
    entries = {
        hit.definition: (hit.weight, hit.name)
        for hit in sorted(context.symbol_hits, key=lambda hit: hit.weight)
        # If a constructor has its class's name, a report nearly always means the class.
        if not context.snapshot.get_definition(hit.definition).is_constructor
    }

    def get_reason(function: int) -> str | None:
        _, name = entries[function]
        is_common = context.is_common_word(name)
        return None if is_common else f"the report names {format_code_span(name)}"

    signal = SignalScores.from_sparse(context.definition_count, entries)
    return replace(signal, get_reason=get_reason)


def score_literal_files(context: QueryContext, keys: bool = False) -> SignalScores:
    """Match error messages or, if `keys` is true, flags and configuration keys."""
    hits = context.key_hits if keys else context.message_hits
    matches = ((hit.file, hit.text, hit.weight) for hit in hits)
    return _score_literals(context, context.file_count, matches, keys)


def score_literal_methods(context: QueryContext, keys: bool = False) -> SignalScores:
    hits = context.key_hits if keys else context.message_hits
    matches = (
        (function, hit.text, hit.weight)
        for hit in hits
        for function in context.snapshot.find_functions_at(hit.file, hit.line, hit.line)
    )
    return _score_literals(context, context.definition_count, matches, keys)


def score_exact_evidence(context: QueryContext, by_file: bool = False) -> SignalScores:
    """Score the code that the report identifies: by a line, a message or its only name."""
    snapshot, weights = context.snapshot, defaultdict[tuple[int, int | None], float](float)
    for hit in context.path_hits:
        for function in hit.functions:
            weights[hit.file, function] += hit.weight / len(hit.functions)
    frame_ranks = {hit.function: hit.rank for hit in reversed(context.frame_hits)}
    for message in context.message_hits:
        functions = snapshot.find_functions_at(message.file, message.line, message.line)
        # An outer frame's message is a wrapper of the root cause.
        if not any(frame_ranks.get(f, 0) > min(frame_ranks.values(), default=0) for f in functions):
            weights[message.file, next(iter(functions), None)] += message.weight
    named = [hit for hit in context.symbol_hits if snapshot.is_function[hit.definition]]
    if len({hit.definition for hit in named}) == 1 and not is_about_documentation(context):
        definition, _, weight = max(named, key=lambda hit: hit.weight)
        if not snapshot.get_definition(definition).is_constructor:
            weights[int(snapshot.file_indices[definition]), definition] += min(1, weight) / 2
    for file, _, weight in context.component_hits:
        weights[file, None] += min(1, weight)

    # A report that cites several places is less exact about each.
    scale = context.brevity / max(1, sum(weights.values())) if weights else 0
    scores = defaultdict[int, float](float)
    for (file, function_index), weight in weights.items():
        if snapshot.roles[file] == FileRole.SOURCE and (by_file or function_index is not None):
            scores[file if by_file else function_index or 0] += weight * scale
    size = context.file_count if by_file else context.definition_count
    return SignalScores.from_sparse(size, {index: (scores[index], "") for index in scores})


def _score_literals(
    context: QueryContext, size: int, matches: Iterable[tuple[int, str, float]], keys: bool
) -> SignalScores:
    if keys:
        return SignalScores.from_weighted_matches(size, matches, _KEY, 1)
    quote_text = cache(partial(quote_message, context.report.text))
    return SignalScores.from_weighted_matches(size, matches, _MESSAGE, 1, quote_text)


def _select_first_frame(context: QueryContext, hits: Iterable[FrameHit]) -> list[FrameHit]:
    """Only source files count: a failing test is innermost in its trace, but rarely the cause."""
    source_hits = [hit for hit in hits if context.snapshot.roles[hit.file] == FileRole.SOURCE]
    return [hit for hit in source_hits if hit.rank == source_hits[0].rank]


def _score_reciprocal_ranks(size: int, ranks: Iterable[tuple[int, int]]) -> SignalScores:
    entries: dict[int, tuple[float, str]] = {}
    dense_ranks: dict[int, int] = {}  # Items that match the same frame have the same rank.
    for index, rank in ranks:
        if index not in entries:
            dense_rank = dense_ranks.setdefault(rank, len(dense_ranks) + 1)
            entries[index] = (1 / dense_rank, f"frame {rank} of the stack trace")
    return SignalScores.from_sparse(size, entries)
