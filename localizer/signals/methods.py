"""Properties of functions: their size and kind, and how their names and calls match the report."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from localizer.core.arrays import FloatArray, IntArray, UIntArray, argsort_descending
from localizer.core.terms import hash_term, pack_text
from localizer.index.postings import Postings, Query
from localizer.index.snapshot import Snapshot
from localizer.signals.context import QueryContext

_CONSTRUCTORS = ("__init__", "__new__", "constructor", "initialize", "__construct", "new")
_MAX_CALLERS = 12


def compute_method_properties(
    context: QueryContext, files: IntArray, scores: Mapping[str, FloatArray]
) -> dict[str, FloatArray]:
    """Return columns for the definitions of `files`. No value depends on the other `files`."""
    snapshot, queries = context.snapshot, context.queries
    indices = snapshot.get_definition_indices(files)
    file_indices = snapshot.file_indices[indices]
    definitions = [item for file in files.tolist() for item in snapshot.get_definitions(file)]
    if not definitions:
        return {}
    qualified_names, _, start_lines, end_lines, *_ = zip(*definitions, strict=True)
    parsed_names = zip(*map(_parse_qualified_name, qualified_names), strict=True)
    names, owners, name_rows, owner_rows, name_hashes, *flags = parsed_names
    is_member, is_private, is_constructor = np.array(flags, float)
    name_terms, owner_terms = Postings.from_rows(name_rows), Postings.from_rows(owner_rows)
    mention_weights = {symbol.name: symbol.weight for symbol in context.report.symbols}
    mentions = Query.from_weights({hash_term(n): weight for n, weight in mention_weights.items()})

    uses = snapshot.build_definition_uses(files)
    hashes = np.array(name_hashes, np.uint64)
    callees, callers = uses.find_entries(hashes)
    is_local = (file_indices[callees] == file_indices[callers]) & (callees != callers)
    callees, callers = callees[is_local], callers[is_local]

    def propagate_max(values: FloatArray, sources: IntArray, targets: IntArray) -> FloatArray:
        maxima = np.zeros(len(indices))
        np.maximum.at(maxima, targets, values[indices[sources]])
        return maxima

    mention_scores = scores["named_symbol"] + scores["stack_frames"] + scores["message"]
    same_name_counts = np.maximum(snapshot.count_definitions(hashes), 1)
    starts, ends = np.array([start_lines, end_lines]) + (file_indices << 32)
    max_ends = np.maximum.accumulate(np.where(snapshot.is_function[indices], ends, 0))
    return {
        "lines": np.log1p(ends - starts),
        "words": np.log1p(snapshot.functions.lengths[indices]),
        "is_nested": (np.concatenate([[0], max_ends])[:-1] > starts).astype(float),
        "is_member": is_member,
        "is_private": is_private,
        "is_constructor": is_constructor,
        "name_in_title": name_terms.compute_containment(queries.title),
        "name_in_report": name_terms.compute_containment(queries.full_text),
        "owner_in_title": owner_terms.compute_containment(queries.title),
        "owner_in_report": owner_terms.compute_containment(queries.full_text),
        "name_mentioned": np.array([mention_weights.get(name, 0) for name in names], float),
        "owner_mentioned": np.array([mention_weights.get(owner, 0) for owner in owners], float),
        "title_covered": snapshot.functions.compute_coverage(queries.title)[indices],
        "uses_mentioned": uses.compute_overlap(mentions).scores,
        "callers": np.log1p(np.bincount(callees, minlength=len(indices))),
        "caller_pointed_at": propagate_max(mention_scores, callers, callees),
        "callee_pointed_at": propagate_max(mention_scores, callees, callers),
        "caller_match": propagate_max(scores["bm25"], callers, callees),
        "callee_match": propagate_max(scores["bm25"], callees, callers),
        "same_name_count": np.log(same_name_counts),
        "any_caller_named": _score_callees(snapshot, hashes, mention_scores) / same_name_counts,
        "any_caller_match": _score_callees(snapshot, hashes, scores["bm25"]) / same_name_counts,
    }


def _score_callees(snapshot: Snapshot, name_hashes: UIntArray, scores: FloatArray) -> FloatArray:
    """Sum, for each name, the squared `scores` of the commit's best definitions that use it.

    A report often names an API, or resembles a test, and the fault is in what that calls.
    """
    best = argsort_descending(scores, _MAX_CALLERS)
    files = np.unique(snapshot.file_indices[best])
    definitions = snapshot.get_definition_indices(files)
    weights = scores[definitions] ** 2 * np.isin(definitions, best)
    names, rows = snapshot.build_definition_uses(files).find_entries(name_hashes)
    return np.bincount(names, weights[rows], len(name_hashes)).astype(float)


@lru_cache(1 << 16)
def _parse_qualified_name(qualified: str) -> tuple[str, str, bytes, bytes, int, bool, bool, bool]:
    owners, _, name = qualified.rpartition(".")
    owner = owners.rpartition(".")[2]
    flags = bool(owners), name.startswith("_"), name == owner or name in _CONSTRUCTORS
    return name, owner, pack_text(name), pack_text(owner), hash_term(name), *flags
