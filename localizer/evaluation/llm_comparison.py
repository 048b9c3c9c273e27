"""Ranks a data set's issues with and without the language model."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from localizer.core.arrays import FloatArray
from localizer.core.hit_rates import is_hit
from localizer.core.issues import PastIssue
from localizer.core.progress import Progress
from localizer.core.results import Localization, Place
from localizer.llm.language_model import AnswerSource
from localizer.llm.prompt import MAX_FUNCTIONS
from localizer.llm.reranking import Draft
from localizer.pipeline.commit_choice import LocateRequest
from localizer.pipeline.pipeline import Pipeline
from localizer.ranking.gate import SHOWN_FILE_COUNT
from localizer.ranking.model import Model
from localizer.replay import gold
from localizer.replay.runner import ReplayOptions, ReplaySource, replay_issues


@dataclass(frozen=True)
class ScoredRanking:
    """The gold ranks in one result. `methods` is empty if the fix's methods are unknown."""

    files: FloatArray
    methods: FloatArray
    answered: bool
    is_hit: bool


@dataclass(frozen=True)
class LlmOutcome:
    issue: PastIssue
    local: ScoredRanking
    reranked: ScoredRanking
    result: Localization
    has_gold_candidate: bool  # The prompt lists a changed method.


def compare_with_llm(
    issues: Sequence[PastIssue],
    model: Model,
    shortlist_size: int,
    llm: AnswerSource,
    source: ReplaySource,
    options: ReplayOptions,
    progress: Progress,
) -> list[LlmOutcome]:
    """Replay `issues` again, since cached examples hold no code. Only this process calls `llm`."""
    prompt_tokens, issues_by_id = llm.prompt_tokens, {issue.id: issue for issue in issues}

    def draft_issue(
        issue: PastIssue, request: LocateRequest, pipeline: Pipeline
    ) -> tuple[Draft, list[str], list[list[Place]]]:
        draft = pipeline.rank(request, model, MAX_FUNCTIONS, shortlist_size, None, prompt_tokens)
        indexer, commit = pipeline.indexer, draft.ranking.commit
        paths = gold.select_gold_files(issue, indexer.objects.read_tree(issue.base_revision))
        mapped_paths = gold.map_fix_paths(issue, paths, commit, indexer)
        functions = gold.locate_gold_functions(issue, mapped_paths, commit, indexer)
        return draft, list(mapped_paths.values()), functions if options.with_methods else []

    task, outcomes = "Asking the language model", {}
    with closing(replay_issues(draft_issue, issues, source, options, progress, task)) as replays:
        for issue_id, replay in replays:
            if not isinstance(replay, str):
                outcomes[issue_id] = _score_draft(issues_by_id[issue_id], llm, *replay)
    return [outcomes[issue.id] for issue in issues if issue.id in outcomes]


def _score_draft(
    issue: PastIssue,
    llm: AnswerSource,
    draft: Draft,
    paths: list[str],
    functions: list[list[Place]],
) -> LlmOutcome:
    def score_result(result: Localization) -> ScoredRanking:
        file_ranks = _compute_ranks((file.path for file in result.files), [[p] for p in paths])
        method_ranks = _compute_ranks((method.place for method in result.methods), functions)
        shown = (file.path for file in result.select_shown_files(SHOWN_FILE_COUNT))
        return ScoredRanking(file_ranks, method_ranks, result.answered, is_hit(shown, paths))

    result, candidates = draft.rerank(llm), set(draft.prompt.candidates if draft.prompt else ())
    listed = (method.place for method in draft.ranking.methods if method in candidates)
    has_gold = bool(np.isfinite(_compute_ranks(listed, functions)).any())
    return LlmOutcome(
        issue, score_result(draft.local_result), score_result(result), result, has_gold
    )


def _compute_ranks[Item: Hashable](
    ranking: Iterable[Item], targets: Sequence[Sequence[Item]]
) -> FloatArray:
    ranks = {item: rank for rank, item in enumerate(ranking, 1)}
    return np.array([min([np.inf, *(ranks.get(i, np.inf) for i in items)]) for items in targets])
