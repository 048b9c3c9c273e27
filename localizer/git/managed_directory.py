"""Locking, cleanup and integrity checks for the git directories that Localizer writes."""

import hashlib
import mmap
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from localizer.core.storage import create_private_directory
from localizer.git.command import GitError, run_git, run_git_text

_LOCK_FILE = "localizer.writer"
_STALE_FILE_PATTERNS = (
    *("*.lock", "packed-refs.new", "refs/**/*.lock", "objects/info/**/*.lock"),
    *("objects/**/tmp_*", "objects/pack/.tmp-*", "objects/pack/*.keep"),
)
_BLOCK_BYTES = 512  # The unit of `st_blocks`.


@contextmanager
def lock_directory(git_dir: Path) -> Iterator[None]:
    """Acquire the write lock on `git_dir` and remove stale lock and temporary files."""
    with FileLock(create_private_directory(git_dir) / _LOCK_FILE):
        remove_stale_files(git_dir)
        yield


def remove_stale_files(git_dir: Path) -> None:
    for pattern in _STALE_FILE_PATTERNS:
        for file in list(git_dir.glob(pattern)):
            file.unlink(missing_ok=True)


def clear_directory(git_dir: Path) -> None:
    """Delete everything in `git_dir` but the lock file, on which other processes may wait."""
    for entry in list(git_dir.iterdir()):
        if entry.is_dir(follow_symlinks=False):
            shutil.rmtree(entry)
        elif entry.name != _LOCK_FILE:
            entry.unlink()


def measure_disk_usage(directory: str | Path) -> int:
    total_bytes = 0
    with os.scandir(directory) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):  # A running git renames files.
                if entry.is_dir(follow_symlinks=False):
                    total_bytes += measure_disk_usage(entry.path)
                else:
                    total_bytes += max(entry.stat().st_size, entry.stat().st_blocks * _BLOCK_BYTES)
    return total_bytes


def is_corrupt(git_dir: Path) -> bool:
    """Check all objects, slowly. `git fsck` would reject a mirror's HEAD and some valid history."""
    try:
        object_format = run_git_text("--git-dir", git_dir, "rev-parse", "--show-object-format")
        arguments = "rev-list", "--objects", "--all", "--quiet"
        run_git("--git-dir", git_dir, *arguments, env={"GIT_REF_PARANOIA": "1"})
        for loose_object in git_dir.glob("objects/??/*"):
            zlib.decompress(loose_object.read_bytes())
    except GitError, zlib.error:
        return True
    packs = [*git_dir.glob("objects/pack/*.pack"), *git_dir.glob("objects/pack/*.idx")]
    return not all(_has_valid_checksum(file, object_format) for file in packs)


def delete_corrupt_commit_graph(git_dir: Path, object_format: str) -> None:
    """git does not verify the commit graph, so a corrupt one would give a wrong history."""
    directory = git_dir / "objects/info/commit-graphs"
    if not all(_has_valid_checksum(file, object_format) for file in directory.glob("*.graph")):
        shutil.rmtree(directory)


def _has_valid_checksum(file: Path, object_format: str) -> bool:
    size = hashlib.new(object_format).digest_size
    if file.stat().st_size < size:
        return False
    with (
        file.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapping,
        memoryview(mapping) as content,
    ):
        return hashlib.new(object_format, content[:-size]).digest() == mapping[-size:]
