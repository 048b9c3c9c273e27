"""A repository and its on-disk index. This module imports nothing that only ranking needs."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import NamedTuple

from localizer.core import storage
from localizer.core.errors import RepositoryError
from localizer.core.progress import Progress
from localizer.git.command import GitError
from localizer.git.log import Ancestry, read_ancestry
from localizer.git.mirror import resolve_clone
from localizer.git.objects import ObjectStore
from localizer.git.repository import Repository
from localizer.index.commits import MAX_COMMITS, CommitStore, StoredCommit
from localizer.index.documents import Document
from localizer.index.file_kinds import FileRole
from localizer.index.files import FileEntry, FileStore, IndexedFile
from localizer.index.process_pool import run_jobs


class CommitContents(NamedTuple):
    entries: list[FileEntry]
    ancestry: Ancestry


class Indexer:
    def __init__(
        self,
        repo: str | os.PathLike[str],
        home: str | os.PathLike[str] | None,
        progress: Progress,
        *,
        cache_documents: bool = False,
    ) -> None:
        home = storage.data_home(home)
        path = resolve_clone(os.fspath(repo), home, progress)
        self.path, self.repository = path.absolute(), Repository(path)
        directory = storage.get_source_directory(home, "indexes", str(self.repository.common_dir))
        self.directory = storage.create_private_directory(directory)
        with storage.translate_storage_errors(directory):
            self.objects = ObjectStore(self.repository, directory / "objects.git")
        self.files = FileStore(self.objects, directory, cache_documents=cache_documents)
        self.commits = CommitStore(self.objects, directory)
        self._progress = progress

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Distinguish a corrupt cache from a full disk and from errors in the user's repository."""
        try:
            with storage.translate_storage_errors(self.directory):
                yield
        except GitError as error:
            if self.repository.is_mirror or not self.objects.is_valid():
                path = self.path if self.repository.is_mirror else self.objects.directory
                raise storage.create_corruption_error(error.cause, path) from error
            raise

    def index_commit(self, commit: str) -> CommitContents:
        """Store the files and the history of `commit`, resuming an interrupted call."""
        entries = self.files.list_entries(commit)
        with run_jobs(self._progress) as submit_jobs:
            submit_jobs(self.files.create_jobs(entries))
            ancestry = read_ancestry(self.objects, commit, MAX_COMMITS)
            submit_jobs(self.commits.create_jobs(ancestry))
        # The first small batch nearly always has a file, so little is loaded.
        if not any(map(self.files.load_files, batched(entries, 32, strict=False))):
            raise RepositoryError(
                f"Commit {commit[:12]} has no source or text files to rank. Name another revision."
            )
        return CommitContents(entries, ancestry)

    def load_commits_between(self, old: str, new: str) -> dict[str, StoredCommit]:
        """Store and return the commits of `old..new`, without parsing any file."""
        ancestry = read_ancestry(self.objects, new, MAX_COMMITS, old)
        with run_jobs(self._progress) as submit_jobs:
            submit_jobs(self.commits.create_jobs(ancestry))
        stored = self.commits.load_commits(ancestry)
        return {commit: stored[commit] for commit in ancestry.timestamps if commit in stored}

    def load_files(self, entries: Sequence[FileEntry]) -> list[IndexedFile]:
        """Parse those of `entries` that are not stored, and return the rankable files."""
        with run_jobs(self._progress) as submit_jobs:
            submit_jobs(self.files.create_jobs(entries))
        return self.files.load_files(entries)

    def load_files_at(self, commit: str, paths: Iterable[str]) -> list[IndexedFile]:
        """Return the rankable files of `commit` among `paths`."""
        return self.load_files(self.files.list_entries(commit, paths))

    def load_named_files(self, commit: str, paths: Collection[str]) -> list[IndexedFile]:
        """Return each of `paths` that exists in `commit`, even if it is vendored or generated."""
        files = {file.path: file for file in self.load_files_at(commit, paths)}
        tree = self.objects.read_tree(commit)
        if excluded := [path for path in paths if path in tree and path not in files]:
            for path in excluded:  # A binary or oversized file keeps this empty document.
                files[path] = IndexedFile(path, tree[path], FileRole.OTHER, Document())
            entries = self.files.list_entries(commit, excluded, include_excluded=True)
            files |= {file.path: file for file in self.load_files(entries)}
        return list(files.values())
