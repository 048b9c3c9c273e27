"""Reads commits' patches and subjects."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from localizer.git.command import GitError, encode_lines
from localizer.git.objects import ObjectStore

_MAX_SUBJECT_LENGTH = 100
# Ends at the next file's header. The heading is the enclosing definition, by git's guess.
_HUNK = re.compile(rb"^@@ [^@\n]* @@(.*)\n((?:[-+ \\].*\n)*+)", re.MULTILINE)
_COMMIT_HEADER = re.compile(rb"^commit ([0-9a-f]{40,64})\n", re.MULTILINE)


class Hunk(NamedTuple):
    heading: bytes
    removed: list[bytes]
    added: list[bytes]
    context: list[bytes]


def read_patches(
    objects: ObjectStore, commits: Collection[str], paths: Collection[str] = ()
) -> dict[str, list[Hunk]]:
    """Return the hunks of `commits` in `paths`, or in all files. Whitespace is ignored.

    The result is empty if a partial clone lacks a blob. Files over 1 MB have no hunks.
    """
    if not commits:
        return {}
    with suppress(GitError):
        output = objects.run_git(
            *("-c", "core.bigFileThreshold=1m", "--literal-pathspecs", "diff-tree", "--stdin"),
            *("--always", "-r", "-p", "-U2", "--ignore-all-space", "--no-renames"),
            *("--format=commit %H", "--", *paths),
            stdin=encode_lines(commits),
        )
        _, *parts = _COMMIT_HEADER.split(output)
        return {
            commit.decode(): [_parse_hunk(*match) for match in _HUNK.findall(patch)]
            for commit, patch in zip(parts[::2], parts[1::2], strict=True)
        }
    return {}


def read_subjects(objects: ObjectStore, commits: Collection[str]) -> dict[str, str]:
    options = "--no-walk", "--stdin", "--encoding=UTF-8", "--format=%s%x00"
    output = objects.run_git("rev-list", *options, stdin=encode_lines(commits)) if commits else b""
    records = (record.partition("\n") for record in output.decode(errors="replace").split("\0\n"))
    return {
        header.removeprefix("commit "): subject[:_MAX_SUBJECT_LENGTH]
        for header, _, subject in records
        if header
    }


def _parse_hunk(heading: bytes, body: bytes) -> Hunk:
    lines = body.split(b"\n")
    return Hunk(
        heading, *([line[1:] for line in lines if line[:1] == m] for m in (b"-", b"+", b" "))
    )
