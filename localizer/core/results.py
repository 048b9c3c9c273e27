"""The result types of the public API."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from localizer.core.issues import PastIssue

NO_EVIDENCE = ("nothing in the report points here",)
SEMANTIC_REASON = "reads like the report"
MIN_SHOWN_PROBABILITY = 0.1

CommitSource = Literal["ref", "commit", "version", "head"]
IgnorePredicate = Callable[[str], bool]
"""Returns whether a path is excluded from the suggestions."""


@dataclass(frozen=True)
class Place:
    """The location and qualified name of a function at one commit."""

    path: str
    name: str
    start_line: int
    end_line: int


@dataclass(frozen=True)
class FileSuggestion:
    path: str
    score: float
    reasons: tuple[str, ...]
    # That the fix changes it. It is 0 for a file that no comment shows. Old results have none.
    probability: float | None = None
    is_selected: bool | None = None  # By the reranker. Without one, `probability` decides.


@dataclass(frozen=True)
class MethodSuggestion:
    """A function or method. Line numbers start at 1, and `end_line` is inclusive."""

    path: str
    name: str
    start_line: int
    end_line: int
    score: float
    reasons: tuple[str, ...]
    line: int | None = None  # The line that the language model would change.
    matching_lines: tuple[int, ...] = ()  # Those that match the report best.
    is_selected: bool | None = None  # By the reranker. Without one, `score` decides.

    @property
    def place(self) -> Place:
        return Place(self.path, self.name, self.start_line, self.end_line)


@dataclass(frozen=True)
class SuspectCommit:
    commit: str
    subject: str
    score: float  # The probability that it is the cause, if the report is about a regression.
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class LaterFix:
    """A commit after the ranked one that reads like the report's fix."""

    commit: str
    subject: str
    score: float
    release: str | None  # The tag of the first release that has it.


@dataclass(frozen=True)
class Head:
    """Each suggestion's location at `commit`, in order, or None if it was deleted."""

    commit: str
    files: tuple[str | None, ...]
    methods: tuple[Place | None, ...]


@dataclass(frozen=True)
class LlmAssessment:
    """What the language model said beside its order, and the cost of the call."""

    model: str
    is_defect: bool
    confidence: float  # The model's own, which is not calibrated.
    agreement: float  # 1 divided by the local rank of its first file.
    local_confidence: float  # The gate's.
    prompt_tokens: int
    reply_tokens: int
    seconds: float


@dataclass(frozen=True)
class Localization:
    """The result for one report. `files` and `methods` are ranked, best first."""

    commit: str
    confidence: float
    answered: bool
    files: tuple[FileSuggestion, ...]
    methods: tuple[MethodSuggestion, ...]
    embeddings: Literal["on-demand", "complete"]
    commit_source: CommitSource = "head"
    commit_reason: str = ""
    head: Head | None = None  # Set if `commit` is older than HEAD.
    reranker: Literal["llm", "local"] = "local"
    reranker_reason: str = "no language model is used"
    llm: LlmAssessment | None = None  # Set if `reranker` is "llm".
    llm_failure: str | None = None  # The kind of failure, such as "timeout".
    is_regression: bool = False  # The report or the caller says that the code used to work.
    suspect_commits: tuple[SuspectCommit, ...] = ()
    already_fixed: LaterFix | None = None
    is_defect: bool = True  # False for a request or a question, whose `confidence` is low.

    def select_shown_files(self, max_count: int) -> tuple[FileSuggestion, ...]:
        """Return the files for a comment: the first that has evidence, and the selected others."""
        files = [file for file in self.files if file.probability != 0 and self.confidence]
        others = (f for f in files[1:] if _is_selected(f) and not self._is_obsolete(f))
        return (*files[:1], *others)[:max_count]

    def _is_obsolete(self, file: FileSuggestion) -> bool:
        """Return whether the head has deleted `file`, and nobody asked for that file or commit."""
        is_requested = self.commit_source == "ref" or file.probability == 1
        return not (is_requested or not self.head or self.head.files[self.files.index(file)])

    def select_rows(self, files: Sequence[int], methods: Sequence[int]) -> Localization:
        """Return the result with the files and the methods at these indices, also in `head`."""

        def select[Row](rows: Sequence[Row], indices: Sequence[int]) -> tuple[Row, ...]:
            return tuple(rows[index] for index in indices)

        if head := self.head:
            head = Head(head.commit, select(head.files, files), select(head.methods, methods))
        rows = select(self.files, files), select(self.methods, methods)
        return replace(self, files=rows[0], methods=rows[1], head=head)


def _is_selected(file: FileSuggestion) -> bool:
    if file.is_selected is None:
        return (file.probability or 1) >= MIN_SHOWN_PROBABILITY
    return file.is_selected


@dataclass(frozen=True)
class Replayed:
    """One case of a backtest. If `result` is None, `left_out` has the reason."""

    issue: PastIssue
    result: Localization | None
    fixed: tuple[str, ...] = ()  # The fix's files, by their paths at `result.commit`.
    left_out: str = ""
    # With a language model: the result without it, and the fix's functions at `result.commit`.
    local_result: Localization | None = None
    fixed_methods: tuple[Place, ...] = ()
