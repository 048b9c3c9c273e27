"""For a report about an old commit, finds a later commit that reads like its fix."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.special import expit

from localizer.core.arrays import FloatArray
from localizer.core.results import Head, LaterFix
from localizer.git.log import find_unreachable_commits, list_tags
from localizer.git.patches import read_patches, read_subjects
from localizer.index.commits import StoredCommit
from localizer.index.indexer import Indexer
from localizer.index.postings import Postings, Query
from localizer.index.project import ProjectMetadata
from localizer.pipeline.commit_choice import LocateRequest
from localizer.pipeline.commit_evidence import (
    CommitEvidence,
    compute_coverage,
    compute_log_suspicion,
    stack_features,
)
from localizer.pipeline.versions import Releases

_MAX_CANDIDATES = 12

# A logistic model. `python -m benchmarks.later_fixes` fits the weights and the threshold.
WEIGHTS = {
    "bias": -3.26,
    "method": 0.59,
    "title": 3.74,
    "message": 4.62,
    "patch": 0.3,
    "is_fix": 1.67,
}
THRESHOLD = 0.6


class Candidate(NamedTuple):
    commit: str
    features: dict[str, float]


def find_later_fix(
    evidence: CommitEvidence,
    request: LocateRequest,
    head: Head,
    project: ProjectMetadata,
    indexer: Indexer,
) -> LaterFix | None:
    """`head` maps the suggestions to the head, whose metadata is `project`."""
    candidates = find_candidates(evidence, head, indexer)
    probabilities = compute_probabilities(candidates)
    if probabilities.max(initial=0) <= THRESHOLD:
        return None
    commit, objects = candidates[probabilities.argmax()].commit, indexer.objects
    tags = list_tags(indexer.repository, request.as_of)
    releases = Releases(tags, project.names, project.directories).list_final_tags()
    first_release = _find_first_release(commit, releases, tags, indexer)
    score = round(float(probabilities.max()), 4)
    return LaterFix(commit, read_subjects(objects, [commit])[commit], score, first_release)


def compute_probabilities(candidates: Sequence[Candidate]) -> FloatArray:
    features = stack_features([candidate.features for candidate in candidates], WEIGHTS)
    probabilities: FloatArray = expit(features @ list(WEIGHTS.values()))
    return probabilities


def find_candidates(evidence: CommitEvidence, head: Head, indexer: Indexer) -> list[Candidate]:
    """Return the later commits to the suggested files whose messages match the report best."""
    context, files = evidence.context, evidence.file_scores
    paths = {*files, *filter(None, head.files[: len(files)])}
    title_weights = evidence.compute_term_weights(context.queries.title)

    def compute_message_features(row: StoredCommit) -> dict[str, float]:
        terms = Postings([row.postings], [1]).get_terms(0)
        message_weights = evidence.compute_term_weights(Query(terms, np.ones(len(terms))))
        return {
            "bias": 1.0,
            "title": compute_coverage(title_weights, message_weights),
            "message": compute_coverage(message_weights, evidence.term_weights),
            "is_fix": float(row.is_fix),
        }

    later = indexer.load_commits_between(context.snapshot.commit, head.commit)
    features = {
        commit: compute_message_features(row)
        for commit, row in later.items()
        if not paths.isdisjoint(row.paths)
    }
    commits = sorted(features, key=lambda c: -features[c]["title"] - features[c]["message"])
    candidates = []
    for commit, hunks in read_patches(indexer.objects, commits[:_MAX_CANDIDATES], paths).items():
        if (edit := evidence.locator.locate_edit(hunks, is_later=True)).line_count:
            edit_features = {
                "method": compute_log_suspicion(sum(method.score for method in edit.methods)),
                "patch": compute_coverage(title_weights, edit.terms),
            }
            candidates.append(Candidate(commit, features[commit] | edit_features))
    return candidates


def _find_first_release(
    commit: str, releases: Sequence[str], tags: dict[str, str], indexer: Indexer
) -> str | None:
    """Bisect `releases`, oldest first, for the shortest prefix that reaches `commit`."""

    def is_reached(index: int) -> bool:
        tips = [tags[release] for release in releases[: index + 1]]
        return not find_unreachable_commits(indexer.objects, [commit], tips)

    index = bisect_left(range(len(releases)), True, key=is_reached)
    return releases[index] if index < len(releases) else None
