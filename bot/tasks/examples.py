"""Builds a repository's training examples from its closed issues and feedback."""

from collections import defaultdict
from collections.abc import Sequence

from bot.store.closed_issues import ClosedIssueStore
from bot.store.database import Database
from bot.store.issues import ThreadStore
from bot.store.tables import ClosedIssueRecord, Feedback, RepositoryRecord
from localizer import PastIssue


def load_past_issues(database: Database, repository: RepositoryRecord) -> list[PastIssue]:
    """Return one example for each issue, by precedence: a fix, approval, no change, rejection."""
    rows = ClosedIssueStore(database, repository).list_issues()
    edited_late = {row.issue_number for row in rows if row.edited_late}
    closed = {row.issue_number: to_past_issue(row) for row in rows if not row.edited_late}
    fixed = {number: issue for number, issue in closed.items() if issue.fix_commit}
    feedback_by_issue = defaultdict(list)
    for feedback in ThreadStore(database, repository.key).list_feedback():
        suggestion, number = feedback.suggestion, feedback.suggestion.issue_number
        # An outdated suggestion holds the current text, which may then describe the fix.
        if suggestion.title and not (suggestion.is_outdated and number in edited_late):
            feedback_by_issue[number].append(feedback)
    reviewed = {number: _merge_feedback(rows) for number, rows in feedback_by_issue.items()}
    approved = {n: issue for n, issue in reviewed.items() if issue.files or issue.approved}
    return [issue for _, issue in sorted((reviewed | closed | approved | fixed).items())]


def to_past_issue(row: ClosedIssueRecord) -> PastIssue:
    report = str(row.issue_number), row.title, row.body, row.reported_at
    return PastIssue(*report, row.closed_at, tuple(row.files), row.base_commit, row.fix_commit)


def _merge_feedback(feedback: Sequence[Feedback]) -> PastIssue:
    """Use the last verdict on each path, and on the whole of the last suggestion with feedback."""
    suggestion = feedback[-1].suggestion
    approvals = {f.path: f.approves for f in feedback if f.path or f.suggestion_id == suggestion.id}
    overall = approvals.pop(None, None)
    by_path = dict.fromkeys(suggestion.files if overall is False else (), False) | approvals
    return PastIssue(
        str(suggestion.issue_number),
        suggestion.title,
        suggestion.body,
        suggestion.reported_at,
        feedback[-1].created_at,
        files=tuple(path for path, is_correct in by_path.items() if path and is_correct),
        base_commit=suggestion.result["commit"],
        approved=tuple(path for path in suggestion.files if overall and by_path.get(path, True)),
        rejected=tuple(path for path, is_correct in by_path.items() if path and not is_correct),
        shown_count=len(suggestion.files),
    )
