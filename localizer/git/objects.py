"""Reads trees and blobs."""

import logging
import os
import threading
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cachetools import LRUCache

from localizer.core.errors import RepositoryError, StorageError
from localizer.core.storage import create_corruption_error
from localizer.core.text import decode_source, normalize_source
from localizer.git import managed_directory
from localizer.git.command import GitError, encode_lines, run_git
from localizer.git.mirror import FETCH_ARGUMENTS, strip_credentials
from localizer.git.repository import Repository

log = logging.getLogger(__name__)

_TREE_CACHE_SIZE = 3  # The ranked commit, HEAD, and the commit of a permalink.
_tree_cache_lock = threading.Lock()


class ObjectStore:
    """A bare repository in `directory` that reads the objects of `repository` as an alternate.

    The config and hooks of `repository`, which can name programs, never apply. Objects that a
    partial clone lacks are fetched into `directory`. An instance can be pickled for a worker.
    """

    def __init__(self, repository: Repository, directory: Path) -> None:
        self._repository, self.directory = repository, directory
        self.shallow_file, self.is_mirror = repository.common_dir / "shallow", repository.is_mirror
        # `lru_cache` would create a reference cycle, which delays freeing the trees.
        self._trees: LRUCache[str, Mapping[str, str]] = LRUCache(_TREE_CACHE_SIZE)
        objects_path = os.fsencode(repository.common_dir / "objects") + b"\n"
        alternates = directory / "objects/info/alternates"
        with managed_directory.lock_directory(directory):
            is_initialized = self.is_valid() and alternates.exists()
            if not is_initialized or alternates.read_bytes() != objects_path:
                managed_directory.clear_directory(directory)
                self.run_git("init", "-q", "--bare", f"--object-format={repository.object_format}")
                alternates.write_bytes(objects_path)
            managed_directory.delete_corrupt_commit_graph(directory, repository.object_format)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_trees": LRUCache(_TREE_CACHE_SIZE)}

    def run_git(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> bytes:
        env = {"GIT_SHALLOW_FILE": str(self.shallow_file), **(env or {})}
        return run_git("--git-dir", self.directory, *arguments, stdin=stdin, env=env)

    def is_valid(self) -> bool:
        with suppress(GitError):
            return bool(self.run_git("rev-parse", "--git-dir"))
        return False

    def extend_commit_graph(self, commit: str) -> None:
        """Add the new ancestors of `commit`, which makes later traversals ten times faster."""
        object_format, stdin = self._repository.object_format, encode_lines([commit])
        with managed_directory.lock_directory(self.directory), suppress(GitError, StorageError):
            managed_directory.delete_corrupt_commit_graph(self.directory, object_format)
            self.run_git("commit-graph", "write", "--split", "--stdin-commits", stdin=stdin)

    def read_tree(self, commit: str) -> Mapping[str, str]:
        """Map the path of each regular file at `commit` to its blob id."""
        with _tree_cache_lock, suppress(KeyError):
            return self._trees[commit]
        try:
            tree = self._list_files("-r", commit)
        except GitError:
            tree_id = self.run_git("cat-file", "commit", commit).split(maxsplit=2)[1].decode()
            if not self._fetch_objects([tree_id]):
                raise RepositoryError(
                    f"The clone lacks the files of {commit[:12]}. "
                    "Check that commit out once, or use a full clone."
                ) from None
            tree = self._list_files("-r", commit)
        with _tree_cache_lock:
            return self._trees.setdefault(commit, tree)

    def find_blobs(self, commit: str, paths: Collection[str]) -> dict[str, str]:
        """Like `read_tree`, but faster for a few `paths`. One invalid path empties the result."""
        with suppress(GitError, ValueError):
            return self._list_files(commit, "--", *paths) if paths else {}
        return {}

    def read_sizes(self, blobs: Collection[str]) -> dict[str, int]:
        """Return the size of each available blob, after fetching those that a clone lacks."""
        sizes = self._read_local_sizes(blobs)
        if (missing_blobs := set(blobs) - sizes.keys()) and self._fetch_objects(missing_blobs):
            sizes |= self._read_local_sizes(missing_blobs)
        return sizes

    def read_blobs(self, blobs: Collection[str]) -> dict[str, bytes]:
        """Return the content of each of `blobs` that is stored locally."""
        output = self._run_cat_file("--batch", blobs)
        contents, position = {}, 0
        while position < len(output):
            start = output.index(b"\n", position) + 1
            blob, *type_and_size = output[position:start].decode().split()
            position = start
            if type_and_size != ["missing"]:
                position += int(type_and_size[1]) + 1
                contents[blob] = output[start : position - 1]
        return contents

    def read_sources(self, blobs: Collection[str]) -> dict[str, bytes]:
        """Apply `normalize_source` to `read_blobs`. Use it wherever a blob is parsed or sliced."""
        return {blob: normalize_source(content) for blob, content in self.read_blobs(blobs).items()}

    def read_texts(self, commit: str, paths: Iterable[str], max_bytes: int) -> dict[str, str]:
        """Return the decoded text of each of `paths` that is available and within `max_bytes`."""
        tree = self.read_tree(commit)
        blobs = {path: tree[path] for path in paths if path in tree}
        sizes = self.read_sizes(set(blobs.values()))
        contents = self.read_blobs([blob for blob, size in sizes.items() if size <= max_bytes])
        return {path: decode_source(contents[b]) for path, b in blobs.items() if b in contents}

    def _read_local_sizes(self, blobs: Collection[str]) -> dict[str, int]:
        output = self._run_cat_file("--batch-check=%(objectname) %(objectsize)", blobs)
        rows = map(str.split, output.decode().splitlines())
        return {blob: int(size) for blob, size in rows if size != "missing"}

    def _run_cat_file(self, mode: str, ids: Collection[str]) -> bytes:
        return self.run_git("cat-file", mode, "--buffer", stdin=encode_lines(ids)) if ids else b""

    def _list_files(self, *arguments: str) -> dict[str, str]:
        """Run `ls-tree`, and omit symlinks and submodules."""
        output = os.fsdecode(self.run_git("--literal-pathspecs", "ls-tree", "-z", *arguments))
        entries = (entry.partition("\t") for entry in output.split("\0"))
        return {path: header.split()[2] for header, _, path in entries if header.startswith("100")}

    def _fetch_objects(self, object_ids: Collection[str]) -> bool:
        """Fetch `object_ids` from a promisor remote, and return whether that succeeded."""
        if self.is_mirror:
            raise create_corruption_error("its clone lacks objects", self._repository.common_dir)
        # Negotiation would report the commits as present, and so the missing objects too.
        options = "--git-dir", self.directory, "-c", "fetch.negotiationAlgorithm=noop"
        command = *options, *FETCH_ARGUMENTS, "--stdin", "--end-of-options"
        for url in self._repository.list_promisor_urls():
            try:
                with managed_directory.lock_directory(self.directory):
                    run_git(*command, url, stdin=encode_lines(object_ids), online=True)
                return True
            except GitError as error:
                cause = strip_credentials(error.cause)
                log.warning("Cannot fetch the objects that this partial clone lacks (%s).", cause)
        return False
