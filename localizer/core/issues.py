"""`PastIssue`, the engine's issue type, and `FixedReport`, which the API converts to it."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Literal

IssueKind = Literal["issue", "commit", "question", "closed", "judged"]
IssueOrigin = Literal["file", "sequence"]
LineRanges = Mapping[str, Sequence[Sequence[int]]]

# The order is part of the cache keys of the encoder's corpora.
ROW_KEYS = (
    *("id", "repo", "title", "body", "created_at", "base_commit", "files", "kind"),
    *("fix_commit", "fixed_at", "language", "lines", "functions"),
)
_FEEDBACK_KEYS = ("shown_count", "approved", "rejected")
_FIX_KEY_LENGTH = 10


@dataclass(frozen=True)
class PastIssue:
    """An issue whose outcome was known at `known_at`.

    The engine sets the keyword-only fields. `kind` is `issue` for a fixed issue, `commit` for a fix
    commit's message, `question` for a data set row with no fix, `judged` for an issue with a
    maintainer's feedback, and `closed` for one that was closed with no change.
    """

    id: str
    title: str
    body: str
    created_at: datetime
    known_at: datetime
    files: Sequence[str] = ()  # Changed by the fix, or confirmed by a maintainer.
    base_commit: str | None = None  # The revision before the fix, or the one that was judged.
    fix_commit: str | None = None
    approved: Sequence[str] = ()  # An answer that a maintainer approved as a whole.
    rejected: Sequence[str] = ()
    shown_count: int | None = None  # The number of files in the judged answer, by default five.
    _: KW_ONLY
    kind: IssueKind = "issue"
    origin: IssueOrigin | None = None  # The type of argument in which `learn` received it.
    has_fix_date: bool = True  # If false, `known_at` is a copy of `created_at`.
    repo: str = ""
    language: str | None = None
    lines: LineRanges = field(default_factory=dict, hash=False)
    functions: Sequence[str] = ()

    @property
    def base_revision(self) -> str:
        """`base_commit` as a string. After resolution, only a `closed` issue has none."""
        return self.base_commit or ""

    @property
    def fixed_at(self) -> datetime | None:
        return self.known_at if self.has_fix_date else None

    @property
    def is_fix(self) -> bool:
        return self.kind in ("issue", "commit")

    @property
    def exact_fix_commit(self) -> str | None:
        """`fix_commit`, except for a data set row, where it may be inferred or a backport."""
        return self.fix_commit if self.origin == "sequence" or self.kind == "commit" else None

    @property
    def fix_key(self) -> str:
        """The key in `Model.trained_on`, shared by an issue and the commit that fixed it."""
        if not self.is_fix:  # Its `base_commit` may be another issue's fix.
            return hashlib.sha256(ascii(self.id).encode()).hexdigest()[:_FIX_KEY_LENGTH]
        return (self.fix_commit or self.base_revision)[:_FIX_KEY_LENGTH]

    def to_json(self) -> str:
        """Return the issue as a data set row."""
        keys = [*ROW_KEYS, *(_FEEDBACK_KEYS if self.kind == "judged" else ())]
        keys += ["origin"] if self.origin else []
        return json.dumps({key: getattr(self, key) for key in keys}, default=datetime.isoformat)


def select_fixed_issues(issues: Iterable[PastIssue]) -> list[PastIssue]:
    """Return the issues that can be evidence for later reports: those with a dated fix commit."""
    return [
        issue for issue in issues if issue.kind == "issue" and issue.fix_commit and issue.fixed_at
    ]


@dataclass(frozen=True)
class FixedReport:
    """An earlier issue, the files that its fix changed, and the fix's full commit id."""

    title: str
    body: str
    files: Sequence[str]
    fix_commit: str
    fixed_at: datetime
    id: str = ""

    @classmethod
    def from_issue(cls, issue: PastIssue) -> FixedReport:
        fix_commit = issue.fix_commit or ""
        return cls(issue.title, issue.body, issue.files, fix_commit, issue.known_at, issue.id)

    def to_issue(self) -> PastIssue:
        date = self.fixed_at
        return PastIssue(
            self.id, self.title, self.body, date, date, self.files, fix_commit=self.fix_commit
        )
