"""Loads commits into memory and retrieves a request's candidates. It needs no learned model."""

import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial

import numpy as np

from localizer.core.arrays import BoolArray
from localizer.core.errors import RepositoryError
from localizer.core.issues import PastIssue
from localizer.core.progress import Progress
from localizer.core.results import IgnorePredicate
from localizer.encoding.encoder import Encoder
from localizer.git.log import COMMIT_ID, existed_at, resolve_commits
from localizer.git.patches import read_subjects
from localizer.index.definitions import Definition
from localizer.index.dense import DenseIndex, VectorCache
from localizer.index.file_kinds import FileRole
from localizer.index.files import IndexedFile
from localizer.index.history import History, HistoryBuilder
from localizer.index.indexer import Indexer
from localizer.index.project import ProjectMetadata
from localizer.index.snapshot import Snapshot
from localizer.index.store import translate_decode_errors
from localizer.pipeline.commit_choice import LocateRequest
from localizer.pipeline.retrieval import Retrieval
from localizer.report.parser import parse_report
from localizer.signals.context import QueryContext
from localizer.signals.matching.excluded import ExcludedFiles
from localizer.signals.semantic import SearchScope


@dataclass
class _LoadedCommit:
    snapshot: Snapshot
    history: History
    excluded: ExcludedFiles
    dense: DenseIndex
    cached_mask: tuple[IgnorePredicate, BoolArray] | None = None


class Retriever:
    def __init__(
        self,
        indexer: Indexer,
        encoder: Encoder,
        fixed_issues: Sequence[PastIssue],
        progress: Progress,
    ) -> None:
        self._indexer, self._encoder, self._progress = indexer, encoder, progress
        objects, names = indexer.objects, indexer.repository.list_project_names()
        self.get_project = lru_cache(2)(lambda commit: ProjectMetadata(objects, commit, names))
        self._read_subject = lru_cache(1000)(
            lambda commit: read_subjects(objects, [commit])[commit]
        )
        self._history_builder = HistoryBuilder(fixed_issues)
        self._commits: dict[tuple[str, datetime | None], _LoadedCommit] = {}
        self._vectors = VectorCache()
        self._lock = threading.Lock()

    def retrieve(
        self,
        request: LocateRequest,
        extra_signals: Collection[str],
        ignore: IgnorePredicate | None,
        scope: SearchScope,
    ) -> Retrieval:
        commit, as_of = request.choice.commit, request.as_of
        # The reporter filled in the head's templates, but a ref's ranking must not see its future.
        template_commit = commit if request.choice.source == "ref" else request.head
        report = parse_report(request.report, self.get_project(template_commit).templates)
        self._encoder.load(self._progress)  # Before indexing, so that a missing model fails fast.
        loaded = self._get_commit(commit, as_of, request.head)
        mask = self.get_included_mask(request, ignore) if ignore else None
        named = loaded.excluded.find_named(report)
        if named := {path: named[path] for path in named if not (ignore and ignore(path))}:
            loaded = self._add_named_files(loaded, named, as_of)
            mask = None if mask is None else np.append(mask, [True] * len(named))
        project, load_definitions = self.get_project(commit), partial(self._load_definitions, as_of)
        context = QueryContext(
            report, loaded.snapshot, loaded.history, project, load_definitions, self._read_subject
        )
        return Retrieval(context, loaded.dense, extra_signals, mask, scope)

    def get_included_mask(self, request: LocateRequest, ignore: IgnorePredicate) -> BoolArray:
        """Return which files `ignore` keeps. The result for the last predicate is cached."""
        loaded = self._get_commit(request.choice.commit, request.as_of, request.head)
        cached = loaded.cached_mask
        if cached is None or cached[0] != ignore:
            mask = np.array([not ignore(path) for path in loaded.snapshot.paths])
            loaded.cached_mask = cached = ignore, mask
        return cached[1]

    def load_head(self, head: str) -> None:
        self._get_commit(head, None, head)

    def embed(self, commit: str, as_of: datetime | None, head: str) -> None:
        self._encoder.load(self._progress)
        self._get_commit(commit, as_of, head).dense.embed_all(self._progress)

    def _load_definitions(
        self, as_of: datetime | None, revision: str, path: str
    ) -> list[Definition] | None:
        """Return the definitions in a permalink's file, if its commit existed at `as_of`."""
        objects = self._indexer.objects
        revisions = [revision] if COMMIT_ID.fullmatch(revision) else []
        for resolved in resolve_commits(objects, revisions):
            if not as_of or existed_at(objects, resolved.commit, as_of):
                with suppress(RepositoryError):  # A partial clone may lack that commit's files.
                    if files := self._indexer.load_files_at(resolved.commit, [path]):
                        return files[0].document.decode_definitions()
        return None

    def _get_commit(self, commit: str, as_of: datetime | None, head: str) -> _LoadedCommit:
        """Load `commit`, first evicting all commits but `head`, which most reports are about."""
        with self._lock:
            if (commit, as_of) not in self._commits:
                for key in self._commits.keys() - {(head, as_of)}:
                    del self._commits[key]
                self._commits[commit, as_of] = self._load_commit(commit, as_of)
            return self._commits[commit, as_of]

    def _add_named_files(
        self, loaded: _LoadedCommit, named: Mapping[str, bool], as_of: datetime | None
    ) -> _LoadedCommit:
        """Return a copy of `loaded` for one report. `named` is from `ExcludedFiles.find_named`."""
        commit = loaded.snapshot.commit
        with self._lock:
            # A trace passes through dependencies, so a frame does not make a file product source.
            files = [
                file._replace(role=FileRole.OTHER) if named[file.path] else file
                for file in self._indexer.load_named_files(commit, named)
            ]
            return self._load_commit(commit, as_of, files, loaded.dense)

    def _load_commit(
        self,
        commit: str,
        as_of: datetime | None,
        named_files: Sequence[IndexedFile] = (),
        base: DenseIndex | None = None,
    ) -> _LoadedCommit:
        indexer, objects = self._indexer, self._indexer.objects
        entries, ancestry = indexer.index_commit(commit)
        files = indexer.files.load_files(entries)
        with translate_decode_errors("a file"):
            snapshot = Snapshot(commit, files, named_files)
        commits, indices = indexer.commits.load_commits(ancestry), snapshot.index_by_path
        history = self._history_builder.build_history(ancestry, commits, indices, as_of)
        excluded = ExcludedFiles(objects.read_tree(commit), indices)
        dense = DenseIndex(snapshot, objects, indexer.directory, self._encoder, self._vectors, base)
        return _LoadedCommit(snapshot, history, excluded, dense)
