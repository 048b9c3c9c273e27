"""Stores each repository's model and examples in a directory under `models`.

A path alone does not identify a repository: it can be moved, and another created at its path. So
each directory records the repository's path and some commits of its stored fixes.
"""

import errno
import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import chain, count, filterfalse
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from filelock import FileLock

from localizer.core.errors import DataError, ModelError, RepositoryError, StorageError
from localizer.core.storage import (
    create_private_directory,
    get_source_directory,
    translate_storage_errors,
    write_atomically,
)
from localizer.git.command import GitError, encode_lines, run_git
from localizer.index.indexer import Indexer
from localizer.ranking.bundle import Bundle
from localizer.training.lesson import Lesson
lazy from localizer.replay.datasets import parse_stored_issues

_MODEL_PREFIX = "bundle-"
_HINT = "Check the disk's space and permissions, or delete it to go back to the shipped model."
_OWNER_FILE = "repository.json"
_MAX_RECORDED_FIXES = 20


class BundleStore:
    """The file `current` names the model's subdirectory, and `examples.jsonl` holds the fixes."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._pointer, self._examples = directory / "current", directory / "examples.jsonl"

    def load(self) -> Bundle | None:
        with self._translate_errors():
            model = self._load_model()
            if not self._examples.exists():
                return model
            model = model or Bundle.from_model(None)
            # A model from an older release holds the examples itself, until the next save.
            return model.with_examples(
                model.examples or self._examples.read_text("utf-8", "replace")
            )

    def save(self, bundle: Bundle) -> None:
        """Write the examples, and the model if it changed. The caller excludes other writers."""
        model = bundle.with_examples("")
        with self._translate_errors():
            create_private_directory(self.directory)
            write_atomically(self._examples, bundle.examples.encode())
            if model != self._load_model():
                model_directory = Path(mkdtemp(prefix=_MODEL_PREFIX, dir=self.directory))
                for name, content in model.files.items():
                    write_atomically(model_directory / name, content)
                write_atomically(self._pointer, model_directory.name.encode())
            current = self.directory / self._pointer.read_text()
            for outdated in set(self.directory.glob(f"{_MODEL_PREFIX}*")) - {current}:
                shutil.rmtree(outdated)

    def _load_model(self) -> Bundle | None:
        """Retry if a writer replaces the model during the read."""
        while self._pointer.exists():
            name, model = self._pointer.read_text(), None
            with suppress(FileNotFoundError):
                model = Bundle.from_directory(self.directory / name)
            if self._pointer.read_text() == name:
                if not model:
                    raise FileNotFoundError(errno.ENOENT, f"{name} is missing")
                return model
        return None

    def _translate_errors(self) -> AbstractContextManager[None]:
        return translate_storage_errors(self.directory, is_cache=False, hint=_HINT)


class _OwnerRecord(NamedTuple):
    git_directory: str  # Empty if unknown.
    commits: Sequence[str] = ()  # Of the newest fixes.
    paths: Sequence[str] = ()  # Changed by those fixes.


class ModelDirectories:
    def __init__(self, home: Path, indexer: Indexer) -> None:
        self._home, self._indexer = home, indexer
        self._git_directory = str(indexer.repository.common_dir)
        self._default = get_source_directory(home, "models", self._git_directory)

    def load_bundle(self) -> Bundle | None:
        with self._lock_records():
            directory = self._find_directory()
        return BundleStore(directory).load() if directory else None

    def update_bundle(self, learn: Callable[[Bundle | None], Lesson]) -> Lesson:
        """Pass the stored bundle to `learn` and store the result. A lock prevents lost updates."""
        with self._lock_records():
            if not (directory := self._find_directory()):
                numbered = (Path(f"{self._default}-{number}") for number in count(2))
                directory = next(filterfalse(self._read_owner, chain([self._default], numbered)))
                _write_owner(create_private_directory(directory), _OwnerRecord(self._git_directory))
        store = BundleStore(directory)
        with FileLock(directory / "lock"):
            lesson = learn(store.load())
            owner = _describe_owner(self._git_directory, lesson.bundle)
            if owner.commits:  # A model without fixes keeps the record of its last fixes.
                with self._lock_records():
                    _write_owner(directory, owner)
            store.save(lesson.bundle)
        return lesson

    @contextmanager
    def _lock_records(self) -> Iterator[None]:
        parent = create_private_directory(self._default.parent)
        with (
            translate_storage_errors(parent, is_cache=False),
            FileLock(self._home / "models.writer"),
        ):
            yield

    def _find_directory(self) -> Path | None:
        """Return the repository's directory. That of a moved repository is reassigned to it."""
        directories = sorted(filter(Path.is_dir, self._default.parent.iterdir()))
        owners = {d: owner for d in directories if (owner := self._read_owner(d))}
        at_this_path = [d for d in owners if owners[d].git_directory == self._git_directory]
        for directory in dict.fromkeys([*at_this_path, *owners.keys() & {self._default}]):
            if self._matches_at_same_path(owners[directory]):
                return directory
        for directory, owner in owners.items():
            # A second clone does not take the store of one that still exists.
            if _has_any_commit(self._git_directory, owner.commits) and not _has_any_commit(
                owner.git_directory, owner.commits
            ):
                _write_owner(directory, owner._replace(git_directory=self._git_directory))
                # No later `learn` would prune the issue text in the old path's cached examples.
                old_index = get_source_directory(self._home, "indexes", owner.git_directory)
                shutil.rmtree(old_index / "examples", ignore_errors=True)
                return directory
        return None

    def _matches_at_same_path(self, owner: _OwnerRecord) -> bool:
        if not owner.commits or _has_any_commit(self._git_directory, owner.commits):
            return True
        # A new shallow clone lacks the commits, but has most of the files that they changed.
        if self._indexer.objects.shallow_file.exists():
            with suppress(RepositoryError):
                head = self._indexer.repository.resolve_commit(None)
                tree = self._indexer.objects.read_tree(head)
                return 2 * sum(path in tree for path in owner.paths) > len(owner.paths)
        return False

    def _read_owner(self, directory: Path) -> _OwnerRecord | None:
        """Return None for an unused directory. A missing or corrupt record is rebuilt."""
        with suppress(OSError, ValueError, TypeError):
            return _OwnerRecord(**json.loads((directory / _OWNER_FILE).read_bytes()))
        git_directory = self._get_indexed_path(directory)
        try:
            if not (bundle := BundleStore(directory).load()):
                return None
            owner = _describe_owner(git_directory, bundle)
        except StorageError, ModelError, DataError:
            return _OwnerRecord(git_directory)  # Only its own repository reports the error.
        _write_owner(directory, owner)
        return owner

    def _get_indexed_path(self, directory: Path) -> str:
        """Return the path whose hash is the name of `directory`, if its index still has it."""
        alternates = self._home / "indexes" / directory.name / "objects.git/objects/info/alternates"
        with suppress(OSError):
            return os.fsdecode(alternates.read_bytes()).removesuffix("/objects\n")
        return ""


def _describe_owner(git_directory: str, bundle: Bundle) -> _OwnerRecord:
    issues = parse_stored_issues(bundle.examples)
    # A base commit can be shared with another project, such as the first commit of a template.
    newest = ([issue for issue in issues if issue.fix_commit] or issues)[-_MAX_RECORDED_FIXES:]
    commits = [issue.fix_commit or issue.base_revision for issue in newest]
    paths = {path for issue in newest for path in issue.files}
    return _OwnerRecord(git_directory, commits, sorted(paths))


def _write_owner(directory: Path, owner: _OwnerRecord) -> None:
    write_atomically(directory / _OWNER_FILE, json.dumps(owner._asdict()).encode())


def _has_any_commit(git_directory: str, commits: Sequence[str]) -> bool:
    if git_directory and commits:
        with suppress(GitError):
            # With `--missing`, a partial clone does not try to fetch them.
            options = ("--no-walk", "--ignore-missing", "--missing=allow-any", "--stdin")
            command = ("--git-dir", git_directory, "rev-list", *options)
            return bool(run_git(*command, stdin=encode_lines(commits)))
    return False
