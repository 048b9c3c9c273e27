"""The changes to a commit's files: its ancestors, and the fixed reports among them."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import compress, count, filterfalse, repeat

import numpy as np
from scipy.sparse import csc_array, csr_array

from localizer.core.arrays import BoolArray, FloatArray, IntArray
from localizer.core.issues import PastIssue
from localizer.core.terms import pack_text
from localizer.git.log import Ancestry
from localizer.index.commits import MAX_FILES_PER_CHANGE, StoredCommit
from localizer.index.postings import Postings, pack_rows

type _Renames = Sequence[tuple[str, str]]
type _EncodedCommit = tuple[bool, bytes, bytes, _Renames]  # A `StoredCommit` with packed path ids.
_EMPTY_COMMIT: _EncodedCommit = (False, b"", b"", ())
_NO_FILE = -1
_SECONDS_PER_DAY = 86_400


class ChangeMatrix:
    """Events (commits or fixed reports), newest first, and the files that each changed."""

    def __init__(
        self, commits: list[str], times: IntArray, packed_postings: list[bytes], matrix: csc_array
    ) -> None:
        self.commits, self.times, self._packed_postings = commits, times, packed_postings
        self.file_count: int = matrix.shape[0]
        self.sizes: IntArray = np.diff(matrix.indptr)
        self.weights: FloatArray = 1 / np.sqrt(self.sizes)  # Of an event, for each of its files.
        self.by_event: csr_array = matrix.T
        self.by_file: csr_array = matrix.tocsr()  # 1 at (file, event) if the event changed it.

    @cached_property
    def postings(self) -> Postings:
        return Postings(self._packed_postings, np.ones(len(self.commits), np.int64))

    @cached_property
    def file_weights(self) -> FloatArray:
        return np.asarray(self.by_file @ self.weights)

    def compute_file_maxima(self, event_scores: FloatArray) -> FloatArray:
        bounds, scores = self.by_file.indptr, np.zeros(self.file_count)
        changed = np.flatnonzero(np.diff(bounds))
        scores[changed] = np.maximum.reduceat(event_scores[self.by_file.indices], bounds[changed])
        return scores

    def get_file_events(self, file: int) -> IntArray:
        return np.asarray(self.by_file.indices[slice(*self.by_file.indptr[file : file + 2])])


@dataclass(frozen=True)
class History:
    now: int
    commits: ChangeMatrix
    fixes: ChangeMatrix  # A fix's text is its issue's if known, else its commit message.
    renames: Sequence[_Renames]  # By commit, newest first.

    def list_earlier_paths(self, paths: Iterable[str]) -> set[str]:
        """Return `paths`, and every path that one of them was renamed from."""
        names = set(paths)
        for pairs in self.renames:
            names.update([old for old, new in pairs if new in names])
        return names

    def compute_decay_weights(self, events: ChangeMatrix, half_life_days: float) -> FloatArray:
        age_days = np.maximum(self.now - events.times, 0) / _SECONDS_PER_DAY
        return np.exp2(-age_days / half_life_days)


class HistoryBuilder:
    """Assigns each path an id once, so that later histories take a few array operations."""

    def __init__(self, reports: Sequence[PastIssue]) -> None:
        self._path_ids: defaultdict[str, int] = defaultdict(count().__next__)
        self._encoded_commits: dict[str, _EncodedCommit] = {}
        self._reports = [
            (
                report.fix_commit or "",
                report.known_at.timestamp(),
                pack_rows([pack_text(f"{report.title}\n{report.body}")]),
                self._pack_paths(report.files if len(report.files) <= MAX_FILES_PER_CHANGE else ()),
            )
            for report in reports
        ]

    def build_history(
        self,
        ancestry: Ancestry,
        stored: Mapping[str, StoredCommit],
        files: Mapping[str, int],
        until: datetime | None,
    ) -> History:
        """Return the history of `files` (indices by path), without the events after `until`."""
        cutoff = until.timestamp() if until else float("inf")
        timestamps, encoded = ancestry.timestamps, self._encoded_commits
        commits = list(timestamps)
        for commit in filter(stored.__contains__, filterfalse(encoded.__contains__, commits)):
            row = stored[commit]
            encoded[commit] = row.is_fix, row.postings, self._pack_paths(row.paths), row.renames
        rows = map(encoded.get, commits, repeat(_EMPTY_COMMIT))
        fix_flags, postings, paths, renames = zip(*rows, strict=True)
        reports = [
            report
            for report in self._reports
            if report[0] in timestamps and max(report[1], timestamps[report[0]]) <= cutoff
        ]
        index_by_commit = dict(zip(commits, count())) if reports else {}

        # The events are the commits, then the reports. Each has the index of its commit.
        report_commits = np.array([index_by_commit[report[0]] for report in reports], np.int64)
        commit_indices = np.concatenate([np.arange(len(commits)), report_commits])
        times = np.array([*timestamps.values(), *(int(report[1]) for report in reports)], np.int64)
        postings += tuple(report[2] for report in reports)
        paths += tuple(report[3] for report in reports)
        matrix = self._build_matrix(paths, commit_indices, renames, files)

        is_commit = np.arange(len(times)) < len(commits)
        is_fix = np.array(fix_flags + (True,) * len(reports), bool)
        is_fix[report_commits] = False  # The report replaces its commit.
        is_usable = (times <= cutoff) & (np.diff(matrix.indptr) > 0)

        def select_events(mask: BoolArray) -> ChangeMatrix:
            events = np.flatnonzero(is_usable & mask)
            events = events[commit_indices[events].argsort(kind="stable")]
            event_commits = list(map(commits.__getitem__, commit_indices[events].tolist()))
            event_postings = list(map(postings.__getitem__, events.tolist()))
            return ChangeMatrix(event_commits, times[events], event_postings, matrix[:, events])

        now = int(cutoff) if until else int(times[0])
        events = select_events(is_commit), select_events(is_fix)
        return History(now, *events, list(filter(None, renames)))

    def _build_matrix(
        self,
        paths: Sequence[bytes],
        commit_indices: IntArray,
        renames: Sequence[_Renames],
        files: Mapping[str, int],
    ) -> csc_array:
        """Return the files-by-events matrix. A path maps to the file it was later renamed to."""
        ids = self._path_ids
        rename_commits = list(compress(count(), renames))
        id_renames = [[(ids[old], ids[new]) for old, new in renames[i]] for i in rename_commits]
        current_ids = np.frombuffer(self._pack_paths(files), np.intc)
        file_by_id = np.full(len(ids), _NO_FILE)
        file_by_id[current_ids] = list(files.values())

        sizes = np.fromiter(map(len, paths), np.int64) // current_ids.itemsize
        events = np.arange(len(paths)).repeat(sizes)
        newest_first = commit_indices[events].argsort(kind="stable")
        events = events[newest_first]
        path_ids = np.frombuffer(b"".join(paths), np.intc)[newest_first]
        ends = commit_indices[events].searchsorted(rename_commits, "right").tolist()
        rows = np.empty(len(path_ids), np.int64)
        for start, end, pairs in zip([0, *ends], [*ends, None], [*id_renames, []], strict=True):
            rows[start:end] = file_by_id[path_ids[start:end]]
            for old_id, file in [(old, file_by_id[new]) for old, new in pairs]:
                if file != _NO_FILE:
                    file_by_id[old_id] = file
        exists = rows != _NO_FILE
        entries = np.ones(exists.sum()), (rows[exists], events[exists])
        matrix = csc_array(entries, shape=(len(files), len(paths)))
        matrix.data[:] = 1  # The entries of a file's old and new paths were summed.
        return matrix

    def _pack_paths(self, paths: Iterable[str]) -> bytes:
        return array("i", map(self._path_ids.__getitem__, paths)).tobytes()
