"""Lists a repository's fix commits, and selects the files of a fix that are training labels."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import batched

from localizer.core.issues import PastIssue
from localizer.git.command import GitError
from localizer.git.diff import read_changes
from localizer.git.log import MAX_TIMESTAMP, resolve_commits
from localizer.git.objects import ObjectStore
from localizer.index.commits import MAX_FILES_PER_CHANGE, strip_trailers
from localizer.index.indexer import Indexer
from localizer.index.languages import MAX_SOURCE_BYTES
from localizer.replay.gold import select_training_paths

log = logging.getLogger(__name__)

MAX_LOGGED_ROWS = 5
# A commit has no report date, and the commits just before it are often part of the same work.
_COMMIT_MARGIN = timedelta(days=14)
_COMMITS_PER_READ = 200
_REVERT = re.compile(r"revert(?:ed|s|ing)?\b", re.IGNORECASE)
_CLEANUP = re.compile(
    r"\b(?:gofmt|rustfmt|clang-format|flake8|pep ?8|typos?|spelling)\b"
    r"|\bfix(?:e[sd]|ing)? (?:some |the |code )?(?:format(?:ting)?|style|lint(?:er|ing)?"
    r"|whitespace|indentation)(?: (?:errors?|issues?|warnings?))?\W*(?:#\d+\W*)?$",
    re.IGNORECASE,
)
_FORMATTING = re.compile(rb"\s+|,(?=\s*+[)\]}])")


def iterate_fix_commits(indexer: Indexer) -> Iterator[PastIssue]:
    """Yield the commits whose messages describe a fix, newest first."""
    objects = indexer.objects
    ancestry = indexer.index_commit(indexer.repository.resolve_commit(None)).ancestry
    stored = indexer.commits.load_commits(ancestry)
    fixes = [c for c in ancestry.single_parent_commits if c in stored and stored[c].is_fix]
    for batch in batched(fixes, _COMMITS_PER_READ, strict=False):
        changes = read_changes(objects, batch)
        parents = resolve_commits(objects, [f"{commit}^" for commit in batch])
        for (commit, change), parent in zip(changes.items(), parents, strict=True):
            title, _, body = strip_trailers(change.message).strip().partition("\n")
            fixed_at = to_datetime(ancestry.timestamps[commit])
            dates = max(fixed_at - _COMMIT_MARGIN, to_datetime(0)), fixed_at
            files = (*change.paths, *change.renames)
            yield PastIssue(
                commit, title, body, *dates, files, parent.commit, commit, kind="commit"
            )


def label_fix(issue: PastIssue, objects: ObjectStore, reverted: frozenset[str]) -> PastIssue | None:
    """Return `issue` with `files` reduced to the training labels, or None if it has none."""
    if len(issue.files) > MAX_FILES_PER_CHANGE or issue.fix_commit in reverted:
        return None
    renames: dict[str, str] = {}
    if issue.fix_commit:
        with suppress(GitError, KeyError):  # A merge commit has no changes of its own.
            change = read_changes(objects, [issue.fix_commit])[issue.fix_commit]
            if is_revert_or_cleanup(change.message.partition("\n")[0]):
                return None
            renames = change.renames

    new_paths = {path: renames.get(path, path) for path in select_training_paths(issue.files)}
    before = objects.find_blobs(issue.base_revision, list(new_paths))
    after = objects.find_blobs(issue.fix_commit, [*new_paths.values()]) if issue.fix_commit else {}
    sizes = objects.read_sizes({*before.values(), *after.values()})
    sources = objects.read_sources([blob for blob in sizes if sizes[blob] <= MAX_SOURCE_BYTES])
    contents = {blob: _FORMATTING.sub(b"", sources[blob]).replace(b"'", b'"') for blob in sources}
    edited_paths = tuple(
        path
        for path, new_path in new_paths.items()
        if (old := before.get(path))
        and contents.get(old, old) != contents.get(new := after.get(new_path, ""), new)
    )
    return replace(issue, files=edited_paths) if edited_paths else None


def log_unusable_rows(issues: Sequence[PastIssue], objects: ObjectStore) -> None:
    """Log the id and the cause for the first few `issues`, which `label_fix` has rejected."""
    for issue in issues[:MAX_LOGGED_ROWS]:
        if issue.files and not objects.find_blobs(issue.base_revision, issue.files):
            cause = f"none of its files, such as {issue.files[0]!r}, exists at its base_commit"
        else:
            cause = (
                f"it is a revert, was reverted, has over {MAX_FILES_PER_CHANGE} files, "
                "or changes only documentation or formatting"
            )
        log.warning("Row %r is not usable for training: %s.", issue.id, cause)
    if (remaining_count := len(issues) - MAX_LOGGED_ROWS) > 0:
        log.warning("%d more row(s) are not usable for training.", remaining_count)


def is_revert_or_cleanup(subject: str) -> bool:
    return bool(_REVERT.match(subject) or _CLEANUP.search(subject))


def to_datetime(timestamp: int) -> datetime:
    return datetime.fromtimestamp(min(timestamp, MAX_TIMESTAMP), UTC)
