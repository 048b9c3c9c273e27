"""Resolves the commits of tracker issues and data set rows against a clone."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from localizer.core.errors import DataError
from localizer.core.issues import IssueKind, PastIssue
from localizer.git.log import (
    COMMIT_ID,
    ResolvedCommit,
    find_first_modifying_commit,
    resolve_commits,
)
from localizer.git.objects import ObjectStore
from localizer.index.indexer import Indexer
from localizer.replay.fixes import MAX_LOGGED_ROWS, to_datetime

log = logging.getLogger(__name__)

_REVISION = re.compile(rf"{COMMIT_ID.pattern}(?:[~^][0-9]{{0,6}})*")
_KIND_PRIORITY = ("closed", "judged", "issue")  # Of rows with one id, the last kind is kept.


def resolve_tracker_issues(rows: Sequence[PastIssue], objects: ObjectStore) -> list[PastIssue]:
    """Return one issue for each id, oldest first, omitting rows whose commits are missing."""
    bases = [row.base_commit or (row.fix_commit and f"{row.fix_commit}^") for row in rows]
    resolved = _resolve_revisions([*bases, *(row.fix_commit for row in rows)], objects)
    ids = {revision: each.commit for revision, each in resolved.items()}
    issues = [
        _normalize_issue(row, kind, ids.get(base), ids.get(row.fix_commit))
        for row, base in zip(rows, bases, strict=True)
        if (kind := _classify_row(row))
        and (kind == "closed" or base in ids)
        and (not row.fix_commit or row.fix_commit in ids)
    ]
    if skipped_count := len(rows) - len(issues):
        log.info("Skipped %d issue(s) whose commits or files are unknown.", skipped_count)
    issues.sort(key=lambda issue: (_KIND_PRIORITY.index(issue.kind), issue.known_at))
    issues_by_id = {issue.id: issue for issue in issues}
    return sorted(issues_by_id.values(), key=lambda issue: (issue.created_at, issue.id))


def resolve_dataset_issues(
    rows: Sequence[PastIssue], indexer: Indexer, source: str
) -> list[PastIssue]:
    """Return the fixes of this repository, with a missing fix commit and date filled in."""
    objects, head = indexer.objects, indexer.repository.resolve_commit(None)
    revisions = (revision for row in rows for revision in (row.base_commit, row.fix_commit))
    resolved = _resolve_revisions(revisions, objects)
    issues, skipped_ids = [], []
    for row in rows:
        if row.kind == "question" or not (base := resolved.get(row.base_commit)):
            skipped_ids.append(row.id)
            continue
        fix = resolved.get(row.fix_commit) or find_first_modifying_commit(
            objects, row.files, base.commit, head
        )
        issue = replace(row, repo="", origin="file", base_commit=base.commit)
        if fix and not row.has_fix_date:
            issue = replace(issue, known_at=to_datetime(fix.timestamp), has_fix_date=True)
        issues.append(replace(issue, fix_commit=fix and fix.commit))
    if not issues:
        raise DataError(f"No fix in {source} has a base_commit of this repository. Check --repo.")
    if skipped_ids:
        message = "Skipped %d row(s) that are not fixes of this repository, such as %s."
        log.warning(message, len(skipped_ids), ", ".join(map(repr, skipped_ids[:MAX_LOGGED_ROWS])))
    return issues


def expand_fix_commits(issues: Sequence[PastIssue], objects: ObjectStore) -> list[PastIssue]:
    """Replace each abbreviated `fix_commit`, since the history is keyed by full ids."""
    resolved = _resolve_revisions((issue.fix_commit for issue in issues), objects)
    return [
        replace(issue, fix_commit=fix.commit) if (fix := resolved.get(issue.fix_commit)) else issue
        for issue in issues
    ]


def _resolve_revisions(
    revisions: Iterable[str | None], objects: ObjectStore
) -> dict[str | None, ResolvedCommit]:
    valid = {revision for revision in revisions if revision and _REVISION.fullmatch(revision)}
    return {each.revision: each for each in resolve_commits(objects, sorted(valid))}


def _classify_row(row: PastIssue) -> IssueKind | None:
    if row.fix_commit:
        return "issue" if row.files else None
    if row.files or row.approved or row.rejected:
        return "judged"
    return None if row.base_commit else "closed"


def _normalize_issue(
    row: PastIssue, kind: IssueKind, base: str | None, fix: str | None
) -> PastIssue:
    """Sort the paths and convert the dates to UTC. A fix overrides all feedback."""
    rejected = set(() if fix else row.rejected)
    return PastIssue(
        *(row.id, row.title, row.body, _to_utc(row.created_at), _to_utc(row.known_at)),
        files=tuple(sorted(set(row.files) - rejected)),
        base_commit=base,
        fix_commit=fix,
        approved=() if fix else tuple(sorted(set(row.approved) - rejected)),
        rejected=tuple(sorted(rejected)),
        shown_count=None if fix else row.shown_count,
        kind=kind,
        origin="sequence",
    )


def _to_utc(date: datetime) -> datetime:
    return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
