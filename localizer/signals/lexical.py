"""Signals that compare the report's terms with those of files, functions, symbols and paths."""

import numpy as np

from localizer.core.arrays import FloatArray
from localizer.core.text import format_code_span
from localizer.index.postings import MatchScores, Query
from localizer.signals.context import QueryContext
from localizer.signals.scores import SignalScores

_MATCH_EXPONENT = 4  # Prevents many weak matches from outweighing one strong match.
_SYMBOL_PREFIX, _PATH_PREFIX = "defines names with", "path matches"


def score_content(context: QueryContext, title_only: bool = False) -> SignalScores:
    match = context.snapshot.content.compute_bm25(context.get_query(title_only))
    return _add_reasons(context, match)


def score_symbol_names(context: QueryContext) -> SignalScores:
    match = context.snapshot.symbols.compute_bm25(context.queries.full_text)
    return _add_reasons(context, match, _SYMBOL_PREFIX)


def score_path_terms(context: QueryContext, title_only: bool = False) -> SignalScores:
    match = context.snapshot.path_terms.compute_bm25(context.get_query(title_only))
    return _add_reasons(context, match, _PATH_PREFIX)


def score_methods(context: QueryContext, title_only: bool = False) -> SignalScores:
    match = context.function_title_match if title_only else context.function_match
    return _add_reasons(context, match)


def score_best_function(context: QueryContext, title_only: bool = False) -> SignalScores:
    return aggregate_by_file(context, score_methods(context, title_only))


def aggregate_by_file(context: QueryContext, methods: SignalScores) -> SignalScores:
    """Give each file the score and the reason of its highest-scoring function in `methods`."""
    snapshot = context.snapshot

    def get_reason(file: int) -> str | None:
        function = snapshot.find_best_function(file, methods.scores)
        name = format_code_span(snapshot.get_definition(function).name)
        return f"{name} {reason}" if (reason := methods.get_reason(function)) else None

    return SignalScores(snapshot.compute_file_maxima(methods.scores), get_reason)


def score_rvsm(context: QueryContext) -> SignalScores:
    """The revised vector space model: cosine similarity, weighted in favor of longer files."""
    content = context.snapshot.content
    cosine = _add_reasons(context, content.compute_cosine(context.queries.full_text))
    return SignalScores(cosine.scores * compute_length_factors(content.lengths), cosine.get_reason)


def compute_length_factors(lengths: FloatArray) -> FloatArray:
    factors: FloatArray = 1 / (1 + np.exp((lengths.min() - lengths) / (np.ptp(lengths) or 1)))
    return factors


def score_token_match(context: QueryContext) -> SignalScores:
    """Match the report's nouns and verbs against each file's path and definition names."""
    snapshot, query = context.snapshot, context.queries.nouns_and_verbs
    symbols = _add_reasons(context, snapshot.symbols.compute_overlap(query), _SYMBOL_PREFIX)
    paths = _add_reasons(context, snapshot.path_terms.compute_overlap(query), _PATH_PREFIX)
    return SignalScores(
        symbols.scores + paths.scores,
        lambda file: (symbols if symbols.scores[file] else paths).get_reason(file),
    )


def score_api_docs(context: QueryContext) -> SignalScores:
    """Match the report against the doc comments of the definitions that each file uses."""
    snapshot = context.snapshot
    docs = _add_reasons(context, snapshot.docs.compute_cosine(context.queries.full_text))
    by_file, by_function = snapshot.api_uses.compute_similarities(docs.scores)

    def get_reason(file: int) -> str | None:
        definition = snapshot.api_uses.find_best_definition(file, docs.scores)
        name = format_code_span(snapshot.get_definition(definition).simple_name)
        reason = docs.get_reason(definition)
        return reason and f"uses {name}, whose documentation {reason}"

    return SignalScores(np.maximum(by_file, snapshot.compute_file_maxima(by_function)), get_reason)


def compute_name_cosine(context: QueryContext, title_only: bool = False) -> FloatArray:
    return context.snapshot.name_terms.compute_cosine(context.get_query(title_only)).scores


def compute_name_containment(context: QueryContext, title_only: bool = False) -> FloatArray:
    return context.snapshot.name_terms.compute_containment(context.get_query(title_only))


def compute_title_symbol_bm25(context: QueryContext) -> FloatArray:
    return context.snapshot.symbols.compute_bm25(context.queries.title).scores


def compute_title_cosine(context: QueryContext) -> FloatArray:
    return context.snapshot.content.compute_cosine(context.queries.title).scores


def compute_title_coverage(context: QueryContext) -> FloatArray:
    return context.snapshot.content.compute_coverage(context.queries.title)


def compute_term_overlap(context: QueryContext) -> FloatArray:
    """Return the fraction of the report's distinct terms that each file contains."""
    terms = context.queries.full_text.terms
    query = Query(terms, np.ones(len(terms)) / len(terms))
    return context.snapshot.content.compute_overlap(query).scores


def count_matching_functions(context: QueryContext) -> FloatArray:
    snapshot, scores = context.snapshot, context.function_match.scores
    weights = (scores / (scores.max(initial=0) or 1)) ** _MATCH_EXPONENT
    return np.log1p(np.bincount(snapshot.file_indices, weights, len(snapshot.paths)))


def _add_reasons(
    context: QueryContext, match: MatchScores, prefix: str = "matches"
) -> SignalScores:
    def get_reason(row: int) -> str | None:
        postings = context.snapshot.path_terms if prefix == _PATH_PREFIX else None
        words = context.select_rare_words(match.get_top_terms(row), postings)
        return f"{prefix} {', '.join(map(format_code_span, words))}" if words else None

    return SignalScores(match.scores, get_reason)
