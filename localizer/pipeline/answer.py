"""Builds the rows of a result from a model's ranking."""

from dataclasses import replace
from posixpath import basename

import numpy as np
lazy from scipy.special import softmax

from localizer.core.hit_rates import compute_file_probability
from localizer.core.results import NO_EVIDENCE, FileSuggestion, Localization, MethodSuggestion
from localizer.index.file_kinds import FileRole, is_changelog
from localizer.llm.excerpts import select_matching_lines
from localizer.pipeline.commit_choice import CommitChoice
from localizer.pipeline.commit_evidence import MAX_FILES, MAX_METHODS, CommitEvidence
from localizer.pipeline.prompting import find_cited_lines
from localizer.pipeline.retrieval import Retrieval
lazy from localizer.ranking.model import Model  # Imports torch.

_MAX_MATCHING_LINES, _METHODS_WITH_LINES = 3, 5


def build_localization(
    retrieval: Retrieval,
    model: Model,
    choice: CommitChoice,
    shortlist_size: int,
    file_count: int,
    method_count: int,
    *,
    with_method_files: bool,
) -> Localization:
    """Return at least the rows that `CommitEvidence` needs. Those extra methods lack reasons.

    `with_method_files` appends the file of each of the first `method_count` methods, if absent.
    """
    snapshot, file_count = retrieval.context.snapshot, max(file_count, MAX_FILES)
    ranking = model.rank(retrieval.candidates, retrieval.build_function_features, shortlist_size)
    gate, files = model.apply_gate(ranking, ranking.shown_files), retrieval.pool[ranking.files]
    if file_count > len(files):
        files = np.concatenate([files, retrieval.rank_remaining_files(file_count)])
    # Scores are assigned by rank, so that they descend even where the reranker swapped files.
    scores = np.sort(softmax(ranking.scored.scores))[::-1]
    scores = np.pad(scores, (0, len(files) - len(scores))).tolist()

    methods = retrieval.score_methods(retrieval.pool[ranking.shortlisted.function_files])
    order, method_scores = ranking.functions, np.exp(ranking.scored.functions.log_probabilities)
    method_scores = np.pad(method_scores, (0, len(order) - len(method_scores)))

    def suggest_file(rank: int, index: int) -> FileSuggestion:
        path = snapshot.paths[index]
        reasons = retrieval.files.get_reasons(index, path, with_priors=not rank)
        is_shown = reasons and snapshot.content.lengths[index]
        if snapshot.roles[index] != FileRole.SOURCE and is_changelog(path):
            is_shown = False
        probability = compute_file_probability(scores[rank]) if is_shown else 0.0
        score, is_selected = round(scores[rank], 4), rank < ranking.file_count
        return FileSuggestion(path, score, reasons or NO_EVIDENCE, probability, is_selected)

    def suggest_method(rank: int, index: int) -> MethodSuggestion:
        function = snapshot.get_definition(methods.items[index])
        path = snapshot.paths[snapshot.file_indices[methods.items[index]]]
        lines, score = (function.start_line, function.end_line), float(method_scores[rank])
        scope = f"{basename(path)} {function.name.removesuffix(function.simple_name)}"
        reasons = methods.get_reasons(index, function.name, scope) if rank < method_count else ()
        return MethodSuggestion(
            *(path, function.name, *lines, round(score, 4), reasons or NO_EVIDENCE),
            is_selected=rank < ranking.function_count,
        )

    is_fully_embedded = retrieval.candidates.statistics["is_fully_embedded"]
    file_ranks = np.arange(len(files))[:file_count]
    if with_method_files:
        method_files = snapshot.file_indices[methods.items[order[:method_count]]]
        file_ranks = np.union1d(file_ranks, np.flatnonzero(np.isin(files, method_files)))
    return Localization(
        commit=snapshot.commit,
        confidence=gate.confidence,
        answered=model.gate.should_answer(gate.confidence),
        is_defect=gate.is_defect,
        files=tuple(suggest_file(rank, int(files[rank])) for rank in file_ranks.tolist()),
        methods=tuple(
            suggest_method(*row)
            for row in enumerate(order[: max(method_count, MAX_METHODS)].tolist())
        ),
        embeddings="complete" if is_fully_embedded else "on-demand",
        commit_source=choice.source,
        commit_reason=choice.reason,
    )


def add_matching_lines(result: Localization, evidence: CommitEvidence) -> Localization:
    """Set `matching_lines` for the first few methods, and for the first in the first file."""
    cited_lines = find_cited_lines(evidence.context)
    in_first_file = [method for method in result.methods if method.path == result.files[0].path]
    selected = [*result.methods[:_METHODS_WITH_LINES], *in_first_file[:1]]

    def add_lines(method: MethodSuggestion) -> MethodSuggestion:
        if method not in selected or method.path not in evidence.texts:
            return method
        lines = evidence.texts[method.path].split("\n")[method.start_line - 1 : method.end_line]
        arguments = evidence.term_weights, cited_lines.get(method.path, ()), _MAX_MATCHING_LINES
        numbers = select_matching_lines(lines, method.start_line, *arguments)
        return replace(method, matching_lines=tuple(numbers))

    return replace(result, methods=tuple(map(add_lines, result.methods)))
