"""Stores the message terms and the changed paths of each commit."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import batched, filterfalse
from pathlib import Path
from typing import NamedTuple

from localizer.core.terms import pack_text
from localizer.git.command import GitError
from localizer.git.diff import read_changes
from localizer.git.log import Ancestry
from localizer.git.objects import ObjectStore
from localizer.index.postings import pack_each_row
from localizer.index.process_pool import IndexJob
from localizer.index.store import IndexTable, translate_decode_errors

MAX_COMMITS = 20_000
MAX_FILES_PER_CHANGE = 30  # A larger change is a bulk edit, and no evidence about any one file.
_MAX_MESSAGE_LENGTH = 2000
_COMMITS_PER_JOB = 1500
_COMMITS_PER_SECOND = 10_000
_COLUMNS = {"is_fix": int, "words": bytes, "changed_json": str}
_FIX = re.compile(
    r"(?i)\b(?:(?:bug|hot)?fix(?:e[sd]|ing)?|bugs?|crash(?:es)?|regression|panic"
    r"|(?:close|resolve)[sd]?:? +\S*(?:#|issues/)\d+)\b"
)
_TRAILER = re.compile(r"^(?:[\w-]+-by|Change-Id|git-svn-id):.*", re.IGNORECASE | re.MULTILINE)


class StoredCommit(NamedTuple):
    is_fix: bool
    postings: bytes
    paths: list[str]
    renames: list[tuple[str, str]]  # (old path, new path)


class CommitStore:
    def __init__(self, objects: ObjectStore, directory: Path) -> None:
        self._objects, self._table = objects, IndexTable(directory, "commits", _COLUMNS)
        self._cache: dict[str, StoredCommit] = {}  # Successive commits share most ancestors.

    def create_jobs(self, ancestry: Ancestry) -> list[IndexJob]:
        """Return the jobs that store the missing commits of `ancestry`."""
        jobs = []
        missing = self._table.find_missing_keys(self._find_uncached_commits(ancestry))
        for batch in batched(missing, _COMMITS_PER_JOB, strict=False):
            seconds = len(batch) / _COMMITS_PER_SECOND
            run = partial(_store_commits, self._objects, self._table, batch)
            jobs.append(IndexJob("Reading history", len(batch), seconds, run))
        return jobs

    def load_commits(self, ancestry: Ancestry) -> Mapping[str, StoredCommit]:
        """Return a superset of the stored commits of `ancestry`, by id."""
        if len(self._cache) > 2 * MAX_COMMITS:
            self._cache = {}
        rows = self._table.get_rows(self._find_uncached_commits(ancestry))
        with translate_decode_errors("a commit"):
            changes = json.loads(f"[{','.join([row[2] for row in rows.values()])}]")
            for (commit, row), (paths, renames) in zip(rows.items(), changes, strict=True):
                self._cache[sys.intern(commit)] = StoredCommit(row[0], row[1], paths, renames)
        return self._cache

    def _find_uncached_commits(self, ancestry: Ancestry) -> list[str]:
        # A merge repeats its branch's changes, and a shallow clone's oldest commit has no diff.
        return list(filterfalse(self._cache.__contains__, ancestry.single_parent_commits))


def strip_trailers(message: str) -> str:
    return _TRAILER.sub("", message[:_MAX_MESSAGE_LENGTH])


def _store_commits(objects: ObjectStore, table: IndexTable, commits: Sequence[str]) -> list[str]:
    try:
        changes = read_changes(objects, commits)
    except GitError as error:
        if objects.is_mirror:
            raise
        return [f"Ranking without the history that the clone lacks ({error.cause})."]
    fix_flags, terms, changed_json = [], [], []
    for change in changes.values():
        message = strip_trailers(change.message)
        paths = change.paths if len(change.paths) <= MAX_FILES_PER_CHANGE else []
        fix_flags.append(bool(_FIX.search(message)))
        terms.append(pack_text(message) if paths else b"")
        changed_json.append(json.dumps([paths, list(change.renames.items())]))
    rows = zip(fix_flags, pack_each_row(terms), changed_json, strict=True)
    table.insert_rows(dict(zip(changes, rows, strict=True)))
    return []
