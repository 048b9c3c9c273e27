"""Queries on the commit history. None of them reads blobs."""

import re
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from localizer.core.errors import RepositoryError
from localizer.git.command import GitError, encode_lines
from localizer.git.objects import ObjectStore
from localizer.git.repository import Repository

COMMIT_ID = re.compile(r"[0-9a-f]{7,64}")
MAX_TIMESTAMP = 253_402_300_799  # The end of the year 9999. git accepts later dates; Python cannot.
_REVERT_MESSAGE = re.compile(rb"This reverts commit ([0-9a-f]{40,64})")
_MAX_PATHS = 100
_TAG_PREFIX = "refs/tags/"
# Bounded, so that one commit with a future date does not exclude all its descendants.
_MAX_CHECKED_ANCESTORS = 100


class Ancestry(NamedTuple):
    """A commit and its ancestors, newest first."""

    timestamps: dict[str, int]
    single_parent_commits: list[str]


class ResolvedCommit(NamedTuple):
    revision: str
    commit: str
    timestamp: int


def read_ancestry(objects: ObjectStore, commit: str, limit: int, *excluded: str) -> Ancestry:
    """Omit the ancestors of the `excluded` commits."""
    objects.extend_commit_graph(commit)
    options = "--timestamp", "--parents", f"--max-count={limit}"
    output = objects.run_git("rev-list", *options, commit, "--not", *excluded)
    ancestry = Ancestry({}, [])
    for timestamp, ancestor, *parents in map(str.split, output.decode().splitlines()):
        # Interning speeds up the many later dictionary lookups.
        ancestry.timestamps[ancestor := sys.intern(ancestor)] = int(timestamp)
        if len(parents) == 1:
            ancestry.single_parent_commits.append(ancestor)
    return ancestry


def resolve_commits(objects: ObjectStore, ids: Sequence[str]) -> list[ResolvedCommit]:
    """Resolve the full or abbreviated `ids` of commits or tags. Unknown ids are omitted."""
    if not ids:
        return []
    stdin = encode_lines(f"{object_id}^{{commit}}" for object_id in ids)
    lines = objects.run_git("cat-file", "--batch-check=%(objectname)", stdin=stdin).splitlines()
    # The line of an unknown id is "<id> missing" or "<id> ambiguous".
    commits = {key: line.decode() for key, line in zip(ids, lines, strict=True) if b" " not in line}
    if not commits:
        return []
    stdin = encode_lines(commits.values())
    fields = _run_rev_list(objects, "--no-walk", "--timestamp", "--stdin", stdin=stdin)
    timestamps = dict(zip(fields[1::2], map(int, fields[::2]), strict=True))
    return [ResolvedCommit(key, commit, timestamps[commit]) for key, commit in commits.items()]


def find_unreachable_commits(
    objects: ObjectStore, commits: Collection[str], tips: Collection[str]
) -> set[str]:
    """Return the subset of `commits` that is not reachable from any of `tips`."""
    if not commits:
        return set()
    stdin = encode_lines([*commits, *(f"^{tip}" for tip in tips)])
    return set(commits) & set(_run_rev_list(objects, "--ignore-missing", "--stdin", stdin=stdin))


def existed_at(objects: ObjectStore, commit: str, date: datetime) -> bool:
    """Return whether neither `commit` nor one of its recent ancestors is dated after `date`."""
    fields = _run_rev_list(objects, "--timestamp", f"--max-count={_MAX_CHECKED_ANCESTORS}", commit)
    return max(map(int, fields[::2])) <= date.timestamp()


def find_commit_at(objects: ObjectStore, tip: str, date: datetime) -> str:
    """Return the newest commit on the first-parent line of `tip` that existed at `date`."""
    options = "-1", "--first-parent", f"--min-age={max(int(date.timestamp()), 0)}"
    commits = _run_rev_list(objects, *options, tip)
    while commits and not existed_at(objects, commits[0], date):
        commits = _run_rev_list(objects, *options, "--skip=1", commits[0])
    if not commits:
        raise RepositoryError("The report is older than the history that the clone has.")
    return commits[0]


def contains_change(objects: ObjectStore, base: str, last: str, tips: Collection[str]) -> bool:
    """Return whether `last` or another commit of `base..last` is reachable from `tips`."""
    commits = {last, *_run_rev_list(objects, last, f"^{base}")}
    return find_unreachable_commits(objects, commits, tips) != commits


def list_commits_between(objects: ObjectStore, old: str, new: str) -> list[str]:
    """Return the commits that `new` reaches and `old` does not, without merges."""
    return _run_rev_list(objects, "--no-merges", new, f"^{old}")


def find_pull_request_commits(objects: ObjectStore, number: int, head: str) -> list[str]:
    """Return the commits of a merged pull or merge request, by the forges' default messages."""
    patterns = (
        rf"^Merge pull request #{number} ",
        rf"^See merge request [^ ]*!{number}$",
        rf"\([#!]{number}\)$",
    )
    options = "--extended-regexp", *(f"--grep={pattern}" for pattern in patterns)
    # The oldest match, since a revert or a follow-up can quote its subject.
    lines = objects.run_git("rev-list", "--parents", *options, head).decode().splitlines()
    if not lines:
        return []
    commit, *parents = lines[-1].split()
    return list_commits_between(objects, parents[0], commit) if parents else [commit]


def find_first_modifying_commit(
    objects: ObjectStore, paths: Sequence[str], old: str, new: str
) -> ResolvedCommit | None:
    """Return the first commit on the ancestry path `old..new` that changed any of `paths`."""
    with suppress(GitError, ValueError):  # A path may be invalid or outside the tree.
        options = "--timestamp", "--ancestry-path", "--topo-order"
        if fields := _run_rev_list(objects, *options, f"{old}..{new}", "--", *paths[:_MAX_PATHS]):
            return ResolvedCommit(fields[-1], fields[-1], int(fields[-2]))
    return None


def find_reverted_commits(objects: ObjectStore, head: str) -> frozenset[str]:
    messages = objects.run_git("rev-list", "--grep=This reverts commit", "--format=%B", head)
    return frozenset(commit.decode() for commit in _REVERT_MESSAGE.findall(messages))


def list_ref_targets(repository: Repository) -> dict[str, str]:
    """Map the names of branches and tags, newest first, to their object ids."""
    # Tags are listed last, so a tag shadows a branch of the same name, as in git.
    refs = {ref.name.split("/", 2)[2]: ref for ref in repository.list_refs()}
    names = sorted(refs, key=lambda name: -refs[name].timestamp)
    return {name: refs[name].target for name in names if name.split("/")[-1] != "HEAD"}


def list_tags(repository: Repository, as_of: datetime | None) -> dict[str, str]:
    """Map the names of the tags that are dated up to `as_of` to their object ids."""
    return {
        ref.name.removeprefix(_TAG_PREFIX): ref.target
        for ref in repository.list_refs()
        if ref.name.startswith(_TAG_PREFIX) and not (as_of and ref.timestamp > as_of.timestamp())
    }


def resolve_published_commit(name: str, repository: Repository, objects: ObjectStore) -> str | None:
    """Resolve the untrusted `name` of a ref or reachable commit. git receives only hex ids."""
    if name == "HEAD":
        return repository.find_head()
    targets = list_ref_targets(repository)
    if target := targets.get(name) or (name[:1].isdigit() and targets.get(f"v{name}")):
        return _peel_to_commit(objects, target)
    commit = _peel_to_commit(objects, name.lower()) if COMMIT_ID.fullmatch(name.lower()) else None
    if commit is None:
        return None
    # A clone keeps commits that a force-push removed, and those may contain a secret.
    tips = filter(None, [*(ref.target for ref in repository.list_refs()), repository.find_head()])
    return None if find_unreachable_commits(objects, [commit], list(tips)) else commit


def _peel_to_commit(objects: ObjectStore, object_id: str) -> str | None:
    return next((resolved.commit for resolved in resolve_commits(objects, [object_id])), None)


def _run_rev_list(objects: ObjectStore, *arguments: str, stdin: bytes = b"") -> list[str]:
    output = objects.run_git("--literal-pathspecs", "rev-list", *arguments, stdin=stdin)
    return output.decode().split()
