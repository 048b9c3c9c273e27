"""Ranks the commits that may have caused a reported fault."""

import math
from collections import ChainMap
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy.special import softmax

from localizer.core.arrays import FloatArray, argsort_descending
from localizer.core.results import SuspectCommit
from localizer.core.text import format_code_span
from localizer.git.patches import Hunk, read_patches, read_subjects
from localizer.index.project import ProjectMetadata
from localizer.pipeline.commit_evidence import (
    CommitEvidence,
    compute_coverage,
    compute_log_suspicion,
    stack_features,
)
from localizer.pipeline.edits import Edit
from localizer.pipeline.regression import Regression

MAX_SUSPECTS = 10
_MAX_CANDIDATES, _MAX_CHECKED_FOR_MOVES = 40, 4
_SECONDS_PER_DAY = 86_400
_BLAMED_PROBABILITY = 0.9  # Set, not fitted: the labels are such statements themselves.

# A softmax over the candidates and "another commit", whose logit is 0. Each feature has a weight
# for an unknown range and one for a known range. `python -m benchmarks.suspects` fits them.
WEIGHTS = {
    "bias": (-0.48, -1.23),
    "method": (0.58, 0.64),
    "file": (0.03, 0.14),
    "remaining_lines": (0.11, 0.16),
    "message": (2.87, 3.07),
    "patch": (4.37, 4.48),
    "age": (-0.67, -0.12),
    "size": (-0.06, -0.03),
}


class Candidate(NamedTuple):
    commit: str
    features: dict[str, float]
    get_reasons: Callable[[], list[str]]  # Slow, and needed for only a few.


def find_suspect_commits(
    evidence: CommitEvidence, regression: Regression, head: ProjectMetadata
) -> tuple[SuspectCommit, ...]:
    """Return the best `MAX_SUSPECTS`. A score is the probability of being a regression's cause."""
    candidates = find_candidates(evidence, regression, head)
    probabilities = compute_probabilities(candidates, regression.commits is not None)
    scores = {c.commit: float(p) for c, p in zip(candidates, probabilities, strict=True)}
    if blamed := regression.blamed:
        # The commits of a blamed pull request share its probability by their own scores.
        shares = {commit: scores.get(commit, 0) + 1e-3 for commit in sorted(blamed)}
        scores = {commit: score * (1 - _BLAMED_PROBABILITY) for commit, score in scores.items()}
        for commit, share in shares.items():
            scores[commit] = _BLAMED_PROBABILITY * share / sum(shares.values())
    commits = sorted(scores, key=lambda c: (c not in blamed, -scores[c]))[:MAX_SUSPECTS]
    reasons = {commit: ["the report blames it"] * (commit in blamed) for commit in commits}
    for candidate in candidates:
        if candidate.commit in reasons:
            reasons[candidate.commit] += candidate.get_reasons()
    subjects, descending = read_subjects(evidence.objects, commits), sorted(scores.values())[::-1]
    return tuple(
        SuspectCommit(commit, subjects[commit], round(score, 4), tuple(reasons[commit]))
        for commit, score in zip(commits, descending, strict=False)
    )


def compute_probabilities(candidates: Sequence[Candidate], has_range: bool) -> FloatArray:
    features = stack_features([candidate.features for candidate in candidates], WEIGHTS)
    logits = features @ [weights[has_range] for weights in WEIGHTS.values()]
    probabilities: FloatArray = softmax([*logits, 0])[:-1]
    return probabilities


def find_candidates(
    evidence: CommitEvidence, regression: Regression, head: ProjectMetadata
) -> list[Candidate]:
    """Read the patches of the likeliest commits, and drop those that only format or move code."""
    history = _CandidateHistory(evidence, regression)
    events = history.select_events(head.ignored_commits)
    paths = evidence.context.history.list_earlier_paths(evidence.file_scores)
    with ThreadPoolExecutor() as executor:  # git computes the diffs on one core for each process.
        halves = (list(events)[start::2] for start in (0, 1))
        parts = executor.map(partial(read_patches, evidence.objects, paths=paths), halves)
        locator, patches = evidence.locator, ChainMap(*parts)

    def create_candidate(commit: str, full_patch: Sequence[Hunk] = ()) -> Candidate | None:
        edit = locator.locate_edit(patches[commit], full_patch) if commit in patches else None
        if edit and not edit.line_count and history.paths[events[commit]]:
            return None
        return history.create_candidate(commit, events[commit], edit)

    candidates = list(filter(None, map(create_candidate, events)))
    probabilities = compute_probabilities(candidates, regression.commits is not None)
    # A move between files shows only in the whole patch, which is slow to read.
    leading = argsort_descending(probabilities, _MAX_CHECKED_FOR_MOVES)
    full_patches = read_patches(evidence.objects, [candidates[i].commit for i in leading])
    checked = (
        create_candidate(c.commit, full_patches[c.commit]) if c.commit in full_patches else c
        for c in candidates
    )
    return list(filter(None, checked))


class _CandidateHistory:
    """The features of each event of the history that need no patch."""

    def __init__(self, evidence: CommitEvidence, regression: Regression) -> None:
        self._evidence, self._regression, context = evidence, regression, evidence.context
        self._events = events = context.history.commits
        self._is_in_range = np.ones(len(events.commits), bool)
        if regression.commits is not None:
            self._is_in_range = np.fromiter(
                map(regression.commits.__contains__, events.commits), bool
            )
        self._file_scores = np.zeros(len(events.commits))
        self.paths = np.full(len(events.commits), None, object)  # Each event's best suggested file.
        for path, score in reversed(evidence.file_scores.items()):
            rows = events.get_file_events(context.snapshot.index_by_path[path])
            self._file_scores[rows] += score
            self.paths[rows] = path
        similarity = context.commit_match.scores
        self._similarity = similarity / (similarity[self._is_in_range].max(initial=0) or 1)
        newest = events.times[self._is_in_range].max(initial=0)
        self._log_ages = np.log1p(np.maximum(newest - events.times, 0) / _SECONDS_PER_DAY / 7)

    def select_events(self, ignored: Collection[str]) -> dict[str, int]:
        """Map the likeliest commits in the range to their events."""
        scores = np.log(self._file_scores + 0.003) + 3 * self._similarity - 0.6 * self._log_ages
        rows = np.flatnonzero(self._is_in_range)
        best = rows[argsort_descending(scores[rows], 2 * _MAX_CANDIDATES)].tolist()
        pairs = [(self._events.commits[row], row) for row in best]
        return dict([pair for pair in pairs if pair[0] not in ignored][:_MAX_CANDIDATES])

    def create_candidate(self, commit: str, event: int, edit: Edit | None) -> Candidate:
        evidence, methods = self._evidence, edit.methods if edit else {}
        best_method = max(methods, key=lambda method: method.score, default=None)
        features = {
            "bias": 1.0,
            "method": compute_log_suspicion(sum(method.score for method in methods)),
            "file": compute_log_suspicion(self._file_scores[event]),
            "remaining_lines": math.log1p(methods[best_method]) if best_method else 0,
            "message": self._similarity[event],
            "patch": compute_coverage(evidence.term_weights, edit.terms) if edit else 0,
            "age": self._log_ages[event],
            "size": math.log1p(edit.line_count) if edit else 0,
        }
        return Candidate(commit, features, partial(self._list_reasons, event, edit))

    def _list_reasons(self, event: int, edit: Edit | None) -> list[str]:
        reasons = self._evidence.describe_edit(edit, self.paths[event])
        context = self._evidence.context
        if words := context.select_rare_words(context.commit_match.get_top_terms(event)):
            reasons.append(f"its message has {', '.join(map(format_code_span, words))}")
        reasons += filter(None, [self._regression.range_reason or ("" if reasons else "is recent")])
        return reasons
