"""Reads what commits changed: paths, renames and line ranges."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from localizer.core.text import normalize_source
from localizer.git.command import GitError, encode_lines
from localizer.git.objects import ObjectStore

_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? ", re.MULTILINE)
_DIFF_ARGUMENTS = (
    *("diff", "-U0", "--ignore-all-space", "--ignore-blank-lines"),
    *("--no-color", "--no-ext-diff", "--no-textconv", "--inter-hunk-context=0"),
)
# git treats UTF-16 as binary, and a file with CR line ends as one line.
_NEEDS_NORMALIZING = re.compile(rb"\nBinary files |\r(?!\n)")

type _DiffEntry = tuple[str, str, str]  # Status letter, blob, path.


class CommitChange(NamedTuple):
    """`renames` maps old paths to new paths, and `paths` has the other changed files."""

    message: str
    paths: list[str]
    renames: dict[str, str]


def read_changes(objects: ObjectStore, commits: Collection[str]) -> dict[str, CommitChange]:
    """Return the change of each of `commits`, which must have one parent. Reads no blobs."""
    output = objects.run_git(
        *("diff-tree", "--stdin", "--always", "-r", "-z", "--raw", "--no-renames"),
        *("--encoding=UTF-8", "--format=%H%n%B"),
        stdin=encode_lines(commits),
    )
    records: list[tuple[bytes, list[_DiffEntry]]] = []
    for field in (fields := iter(output.split(b"\0")[:-1])):
        if field.startswith((b":", b"\n:")):
            _, _, old_blob, new_blob, status = field.decode().split()
            blob = old_blob if status == "D" else new_blob
            records[-1][1].append((status, blob, os.fsdecode(next(fields))))
        else:
            records.append((field, []))
    changes = {}
    for header, entries in records:
        commit, _, message = header.decode(errors="replace").partition("\n")
        renames = _detect_renames(entries) if any(entry[0] == "D" for entry in entries) else {}
        renamed = {*renames, *renames.values()}
        paths = [path for _, _, path in entries if path not in renamed]
        changes[commit] = CommitChange(message, paths, renames)
    return changes


def _detect_renames(entries: Sequence[_DiffEntry]) -> dict[str, str]:
    """Pair each deleted file with the only added file of the same blob, else of the same name.

    git's rename detection compares file contents, which partial clones lack.
    """
    by_blob, by_name = defaultdict(list), defaultdict(list)
    for status, blob, path in entries:
        if status in "AD":
            by_blob[blob].append((status, path))
            by_name[path.rpartition("/")[2]].append((status, path))
    pairs = (dict(group) for group in [*by_name.values(), *by_blob.values()] if len(group) == 2)
    return {pair["D"]: pair["A"] for pair in pairs if len(pair) == 2}


def find_earlier_paths(
    objects: ObjectStore, paths: Collection[str], old: str, new: str
) -> dict[str, str]:
    """Map each of `paths` at commit `new` to its path at the ancestor `old`."""
    earlier_paths = {path: path for path in paths}
    commits = objects.run_git("rev-list", "--no-merges", "--topo-order", new, f"^{old}").decode()
    for change in read_changes(objects, commits.split()).values():
        sources = {target: source for source, target in change.renames.items()}
        earlier_paths = {path: sources.get(name, name) for path, name in earlier_paths.items()}
    return earlier_paths


def find_changed_lines(
    objects: ObjectStore, old: str, new: str, paths: Iterable[str]
) -> dict[str, list[tuple[int, int]]]:
    """Return the changed line ranges at `old` of each readable path, ignoring whitespace.

    An insertion gives (next line, previous line), so that its range is inside a function only if
    both lines are.
    """
    ranges = {}
    for path in paths:
        with suppress(GitError):  # The file was deleted, or a partial clone lacks it.
            blobs = [f"{old}:{path}", f"{new}:{path}"]
            if _NEEDS_NORMALIZING.search(patch := objects.run_git(*_DIFF_ARGUMENTS, *blobs)):
                blobs = [_write_normalized_blob(objects, blob) for blob in blobs]
                patch = objects.run_git(*_DIFF_ARGUMENTS, *blobs)
            hunks = [(int(line), int(size or 1)) for line, size in _HUNK.findall(patch)]
            ranges[path] = [(n, n + size - 1) if size else (n + 1, n) for n, size in hunks]
    return ranges


def _write_normalized_blob(objects: ObjectStore, blob: str) -> str:
    source = normalize_source(objects.run_git("cat-file", "blob", blob))
    return objects.run_git("hash-object", "-w", "--stdin", stdin=source).decode().strip()
