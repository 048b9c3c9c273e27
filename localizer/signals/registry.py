"""Declares each signal once: its name, scoring functions, weights, group and monotonicity.

Models and cached examples store the names. The order of `SIGNALS` is the order of the feature
columns and of the floating-point sums. `python -m localizer.cli.build_model weights` fits the
weights.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from functools import partial

from localizer.core.arrays import FloatArray
from localizer.signals import history, lexical, mentions, structure, subject
from localizer.signals.context import QueryContext
from localizer.signals.scores import SignalScores

# A scoring function and its weight. The function is None if retrieval supplies the scores.
type Scorer = tuple[Callable[[QueryContext], SignalScores] | None, float]


class Group(StrEnum):
    """Signals that an ablation removes together, because each can substitute for the others."""

    RVSM = "rVSM"
    SEMANTIC = "semantic"
    TOKENS = "token matching"
    FRAMES = "stack frames"
    FIXES = "similar fixes"
    API_DOCS = "API documentation"
    RECENCY = "fix recency"
    FREQUENCY = "fix frequency"
    BM25 = "BM25"
    PATHS = "paths and file names"
    MENTIONS = "named paths and symbols"
    LITERALS = "messages and keys"
    COMMITS = "similar commits"
    ACTIVITY = "activity"
    NEIGHBORS = "neighbours"
    SUBJECT = "documentation and dependencies"
    PRIORS = "role and size"


@dataclass(frozen=True)
class Signal:
    name: str
    group: Group
    _: KW_ONLY
    # Constrains training so that a higher value never lowers a score. For signals that too few
    # examples have for a model to learn this.
    is_monotone: bool = False
    candidate_count: int = 8  # The number of its top files that retrieval adds to the candidates.


@dataclass(frozen=True)
class Measure(Signal):
    """A file signal that only the learned stages read. It has no weight and gives no reason."""

    compute: Callable[[QueryContext], FloatArray]


@dataclass(frozen=True)
class Weighted(Signal):
    """A term of the weighted sum for files, for methods, or for both."""

    file: Scorer | None = None
    method: Scorer | None = None
    _: KW_ONLY
    reason_rank: int | None = None  # Set if the reason cites the report. Rank 1 is listed first.
    is_generic: bool = False  # The reason is hard to verify, or holds for any report.
    is_optional: bool = False


@dataclass(frozen=True)
class Derived(Signal):
    """A measure that is computed from the other signals' scores, and their weighted sum."""

    compute: Callable[[QueryContext, Mapping[str, FloatArray], FloatArray], FloatArray]


def _use_title[Result](compute: Callable[..., Result]) -> Callable[[QueryContext], Result]:
    return partial(compute, title_only=True)


# fmt: off
SIGNALS = (
    Measure("name_match", Group.PATHS, lexical.compute_name_cosine),
    Measure("name_match_title", Group.PATHS, _use_title(lexical.compute_name_cosine)),
    Measure("name_in_report", Group.PATHS, lexical.compute_name_containment),
    Measure("name_in_title", Group.PATHS, _use_title(lexical.compute_name_containment)),
    Measure("symbols_title", Group.BM25, lexical.compute_title_symbol_bm25),
    Measure("cosine_title", Group.RVSM, lexical.compute_title_cosine),
    Measure("title_covered", Group.BM25, lexical.compute_title_coverage),
    Measure("shared_words", Group.BM25, lexical.compute_term_overlap),
    Measure("matching_functions", Group.BM25, lexical.count_matching_functions),
    Measure("similar_fixes_title", Group.FIXES, history.compute_title_fix_votes),
    Measure("similar_recent_fixes", Group.FIXES, history.compute_recent_fix_votes),
    Measure("most_similar_fix", Group.FIXES, history.compute_max_fix_similarity),
    Measure("similar_recent_commits", Group.COMMITS, history.compute_recent_commit_votes),
    Measure("fix_profile", Group.FIXES, history.compute_fix_profile),
    Measure("fix_profile_title", Group.FIXES, _use_title(history.compute_fix_profile)),
    Measure("commit_profile", Group.COMMITS, history.compute_commit_profile),
    Measure("commit_profile_title", Group.COMMITS, _use_title(history.compute_commit_profile)),
    Measure("last_change", Group.ACTIVITY, history.compute_change_recency),
    Measure("changes_week", Group.ACTIVITY, partial(history.count_commits, half_life_days=7)),
    Measure("changes_quarter", Group.ACTIVITY, partial(history.count_commits, half_life_days=90)),
    Measure("changes_years", Group.ACTIVITY, partial(history.count_commits, half_life_days=730)),
    Measure("fixes_half_year", Group.FREQUENCY, partial(history.count_fixes, half_life_days=180)),
    Measure("length", Group.PRIORS, structure.compute_log_length, candidate_count=0),
    Measure("function_count", Group.PRIORS, structure.count_functions, candidate_count=0),

    Weighted("stack_frames", Group.FRAMES, (mentions.score_frame_files, 0.59),
             (mentions.score_frame_methods, 0.61), is_monotone=True, reason_rank=1),
    Weighted("first_frame", Group.FRAMES, (mentions.score_first_frame_files, 3.00),
             (mentions.score_first_frame_methods, 3.00), is_monotone=True),
    Weighted("named_path", Group.MENTIONS, (mentions.score_paths, 0.90),
             is_monotone=True, reason_rank=2),
    Weighted("named_lines", Group.MENTIONS, method=(mentions.score_line_ranges, 0.70),
             is_monotone=True, reason_rank=3),
    Weighted("named_symbol", Group.MENTIONS, (mentions.score_symbol_files, 0.43),
             (mentions.score_symbol_methods, 0.44), is_monotone=True, reason_rank=5),
    Weighted("named_module", Group.MENTIONS, (mentions.score_modules, 0.10),
             is_monotone=True, reason_rank=6),
    Weighted("message", Group.LITERALS, (mentions.score_literal_files, 0.51),
             (mentions.score_literal_methods, 0.19), is_monotone=True, reason_rank=4),
    Weighted("key", Group.LITERALS, (partial(mentions.score_literal_files, keys=True), 0.34),
             (partial(mentions.score_literal_methods, keys=True), 0.23),
             is_monotone=True, reason_rank=7),
    Weighted("rvsm", Group.RVSM, (lexical.score_rvsm, 0.36)),
    Weighted("token_match", Group.TOKENS, (lexical.score_token_match, 0.05)),
    Weighted("bm25", Group.BM25, method=(lexical.score_methods, 1.00)),
    Weighted("bm25_title", Group.BM25, method=(_use_title(lexical.score_methods), 0.03)),
    Weighted("bm25_content", Group.BM25, (lexical.score_content, 1.00)),
    Weighted("bm25_content_title", Group.BM25, (_use_title(lexical.score_content), 0.78)),
    Weighted("bm25_function", Group.BM25, (lexical.score_best_function, 0.10)),
    Weighted("bm25_function_title", Group.BM25, (_use_title(lexical.score_best_function), 0.05)),
    Weighted("bm25_symbols", Group.BM25, (lexical.score_symbol_names, 0.29)),
    Weighted("bm25_path", Group.PATHS, (lexical.score_path_terms, 0.56)),
    Weighted("bm25_path_title", Group.PATHS, (_use_title(lexical.score_path_terms), 0.05)),
    Weighted("similar_fixes", Group.FIXES, (history.score_similar_fixes, 0.05)),
    Weighted("similar_commits", Group.COMMITS, (history.score_similar_commits, 0.34)),
    Weighted("similar_commits_title", Group.COMMITS, (history.score_title_commits, 0.34)),
    Weighted("fix_recency", Group.RECENCY, (history.score_fix_recency, 0.09), is_generic=True),
    Weighted("fix_frequency", Group.FREQUENCY, (history.score_fix_count, 0.05), is_generic=True),
    Weighted("is_source", Group.PRIORS, (structure.score_source_role, 0.79), candidate_count=0),
    Weighted("is_product", Group.PRIORS, (structure.score_product_role, 0.87), candidate_count=0),
    Weighted("exact_evidence", Group.MENTIONS,
             (partial(mentions.score_exact_evidence, by_file=True), 5.00),
             (mentions.score_exact_evidence, 5.00), is_monotone=True),
    Weighted("documentation", Group.SUBJECT, (subject.score_documentation_pages, 4.00),
             is_monotone=True, reason_rank=8),
    Weighted("manifest", Group.SUBJECT, (subject.score_manifests, 11.00),
             is_monotone=True, reason_rank=8),
    # Optional because it is slow, and showed no gain over the other signals.
    Weighted("api_docs", Group.API_DOCS, (lexical.score_api_docs, 0),
             is_optional=True, candidate_count=0),
    # Retrieval computes these two from the sum of the signals above.
    Weighted("semantic", Group.SEMANTIC, (None, 0.76), (None, 0.55),
             is_monotone=True, is_generic=True, candidate_count=30),
    Weighted("file", Group.NEIGHBORS, method=(None, 0.52), is_generic=True),

    Derived("folder_match", Group.NEIGHBORS, structure.pool_directory_rvsm),
    Derived("folder_commits", Group.COMMITS, structure.pool_directory_commits),
    Derived("folder_fixes", Group.FIXES, structure.pool_directory_fixes),
    Derived("folder_changes", Group.ACTIVITY, structure.pool_directory_changes),
    Derived("kind_changes", Group.ACTIVITY, structure.pool_extension_changes, candidate_count=0),
    Derived("changes_with_leaders", Group.NEIGHBORS, structure.compute_co_change),
    Signal("uses", Group.NEIGHBORS),  # The matrix `Candidates.uses`.
)
# fmt: on

WEIGHTED_SIGNALS = {signal.name: signal for signal in SIGNALS if isinstance(signal, Weighted)}
OPTIONAL_NAMES = tuple(name for name, signal in WEIGHTED_SIGNALS.items() if signal.is_optional)
ROLE_NAMES = tuple(name for name, s in WEIGHTED_SIGNALS.items() if s.group is Group.PRIORS)
# Their reasons are the same for every report.
PRIOR_NAMES = frozenset(s.name for s in SIGNALS if s.group in (Group.RECENCY, Group.FREQUENCY))
MONOTONE_NAMES = frozenset(signal.name for signal in SIGNALS if signal.is_monotone)
CANDIDATE_COUNTS = {signal.name: signal.candidate_count for signal in SIGNALS}
ABLATION_GROUPS = {g.value: tuple(s.name for s in SIGNALS if s.group is g) for g in Group}
_FILE_SCORERS = {name: signal.file for name, signal in WEIGHTED_SIGNALS.items() if signal.file}
_METHOD_SCORERS = {name: s.method for name, s in WEIGHTED_SIGNALS.items() if s.method}
FILE_WEIGHTS = {name: weight for name, (_, weight) in _FILE_SCORERS.items() if weight}
METHOD_WEIGHTS = {name: weight for name, (_, weight) in _METHOD_SCORERS.items()}


def score_files(context: QueryContext, extra_signals: Collection[str]) -> dict[str, SignalScores]:
    """Compute the weighted file signals. `extra_signals` names the optional ones to include."""
    return {
        name: compute(context)
        for name, (compute, _) in _FILE_SCORERS.items()
        if compute and (name in extra_signals or name not in OPTIONAL_NAMES)
    }


def score_methods(context: QueryContext) -> dict[str, SignalScores]:
    return {name: compute(context) for name, (compute, _) in _METHOD_SCORERS.items() if compute}


def compute_measures(context: QueryContext) -> dict[str, FloatArray]:
    return {s.name: s.compute(context) for s in SIGNALS if isinstance(s, Measure)}


def compute_derived(
    context: QueryContext, scores: Mapping[str, FloatArray], total: FloatArray
) -> dict[str, FloatArray]:
    """`scores` holds the other file signals' raw scores, and `total` their weighted sum."""
    return {s.name: s.compute(context, scores, total) for s in SIGNALS if isinstance(s, Derived)}
