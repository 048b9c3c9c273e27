"""Caches each replayed issue's example in a file, so that later or interrupted runs reuse it."""

import json
import logging
import zlib
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from localizer.core.issues import PastIssue, select_fixed_issues
from localizer.core.progress import Progress, ignore_progress
from localizer.core.storage import (
    compute_cache_key,
    create_private_directory,
    translate_storage_errors,
    write_atomically,
)
from localizer.git.objects import ObjectStore
from localizer.pipeline.commit_choice import LocateRequest
from localizer.pipeline.pipeline import Pipeline
from localizer.ranking.candidates import FEATURE_VERSION
from localizer.replay.fixes import label_fix
from localizer.replay.runner import ReplayOptions, ReplaySource, replay_issues
from localizer.training.examples import (
    Example,
    build_example,
    deserialize_example,
    serialize_example,
)

log = logging.getLogger(__name__)

# Increment when a replay gives another example for the same issue. Models stay valid.
_REPLAY_VERSION = 4
_STATE_FILE = "notes.json"
_MAX_GROWTH_FACTOR, _MAX_EXTRA_FIXES = 1.5, 20


def _compute_example_key(issue: PastIssue, source: ReplaySource, options: ReplayOptions) -> str:
    """Hash every input of an example except the earlier fixes, which each cache adds itself."""
    mode = source.get_embedding_mode(options)
    versions = _REPLAY_VERSION, FEATURE_VERSION, mode != "none" and source.encoder.identity
    return compute_cache_key(versions, replace(options, embedding_mode=mode), issue.to_json())


def get_example_files(
    issues: Sequence[PastIssue], source: ReplaySource, options: ReplayOptions
) -> list[Path]:
    """Return each issue's file in the evaluation cache. Its name covers all earlier fixes."""
    directory = create_private_directory(source.home / "examples")
    fixes = sorted(select_fixed_issues(source.issues), key=lambda fix: fix.known_at)
    dates = [fix.known_at for fix in fixes]
    past_keys = list(accumulate(map(PastIssue.to_json, fixes), compute_cache_key, initial=""))

    def get_file(issue: PastIssue) -> Path:
        past_key = past_keys[bisect_right(dates, options.compute_as_of(issue))]
        return directory / compute_cache_key(_compute_example_key(issue, source, options), past_key)

    return list(map(get_file, issues))


def load_examples(
    issues: Sequence[PastIssue],
    source: ReplaySource,
    options: ReplayOptions,
    progress: Progress = ignore_progress,
    files: Sequence[Path] | None = None,
) -> list[Example]:
    """Return an example for each issue that can be replayed, in the order of `issues`.

    An issue is replayed only if its file is missing or corrupt. `files` defaults to
    `get_example_files`.
    """
    files = get_example_files(issues, source, options) if files is None else files
    entries = {issue.id: (issue, file) for issue, file in zip(issues, files, strict=True)}
    examples = {issue_id: _read_example(*entry) for issue_id, entry in entries.items()}

    def stage(issue: PastIssue, request: LocateRequest, pipeline: Pipeline) -> bytes:
        return serialize_example(build_example(issue, request, pipeline, options))

    if missing := [issue for issue in issues if not examples[issue.id]]:
        task, errors = f"Replaying {missing[0].repo or 'fixes'}", []
        with closing(replay_issues(stage, missing, source, options, progress, task)) as results:
            for issue_id, result in results:
                if isinstance(result, str):
                    errors.append(f"{issue_id!r}: {result}")
                else:
                    write_atomically(entries[issue_id][1], result)
                    examples[issue_id] = deserialize_example(entries[issue_id][0], result)
        if errors:
            log.warning("%d issue(s) cannot be replayed. The first is %s", len(errors), errors[0])
    return list(filter(None, examples.values()))


def _read_example(issue: PastIssue, file: Path) -> Example | None:
    with translate_storage_errors(file, is_cache=False), suppress(FileNotFoundError, zlib.error):
        return deserialize_example(issue, file.read_bytes())
    return None


def prune_examples(home: Path, issues: Sequence[PastIssue]) -> None:
    """Delete each cached example under `home` whose id and text match none of `issues`."""
    prefixes = set(map(_hash_text, issues))
    with translate_storage_errors(home):
        for file in list(home.glob("indexes/*/examples/*-*")):
            if file.name.partition("_")[0] not in prefixes:
                file.unlink(missing_ok=True)


def _hash_text(issue: PastIssue) -> str:
    return compute_cache_key(issue.id, issue.title, issue.body)


class LearningCache:
    """The labels, examples and decision of the last `learn`. A corrupt entry is recomputed."""

    def __init__(self, directory: Path) -> None:
        self.directory = create_private_directory(directory)
        self._stored_labels: dict[str, list[str]] = {}
        self._labels: dict[str, list[str]] = {}
        self.decisions: dict[str, str] = {}
        with suppress(OSError, ValueError, TypeError):
            checksum, state = json.loads((directory / _STATE_FILE).read_bytes())
            if checksum == compute_cache_key(FEATURE_VERSION, state):
                self._stored_labels, self.decisions = state

    def label_fix(
        self, issue: PastIssue, objects: ObjectStore, reverted: frozenset[str]
    ) -> PastIssue | None:
        """Cache the result of `label_fix`, which runs five git commands."""
        is_reverted = issue.fix_commit in reverted
        key = compute_cache_key(issue.base_commit, issue.fix_commit, issue.files, is_reverted)
        files = tuple(self._stored_labels.get(key, ()))
        labeled = replace(issue, files=files) if files else label_fix(issue, objects, reverted)
        if labeled:  # A rejection is not cached: a partial clone's fetch may have failed.
            self._labels[key] = list(labeled.files)
        return labeled

    def retain_examples(
        self, issues: Sequence[PastIssue], source: ReplaySource, options: ReplayOptions
    ) -> list[Path]:
        """Return the example file for each of `issues`, and delete all other example files.

        A file name ends with the number of earlier fixes, n. The example stays valid until there
        are over 1.5 n + 20, or one deleted issue would invalidate every later example.
        """
        dates = sorted(fix.known_at for fix in select_fixed_issues(source.issues))
        existing = {file for file in self.directory.iterdir() if file.name != _STATE_FILE}
        name_parts = (file.name.partition("-") for file in existing)
        counts = {key: int(count) for key, _, count in name_parts if count.isdecimal()}
        files = []
        for issue in issues:
            key = f"{_hash_text(issue)}_{_compute_example_key(issue, source, options)}"
            fix_count = bisect_right(dates, options.compute_as_of(issue))
            if key in counts and fix_count <= _MAX_GROWTH_FACTOR * counts[key] + _MAX_EXTRA_FIXES:
                fix_count = counts[key]
            files.append(self.directory / f"{key}-{fix_count}")
        for outdated in existing.difference(files):
            outdated.unlink(missing_ok=True)
        self._save_state()
        return files

    def save_decision(self, key: str, reason: str) -> None:
        self.decisions = {key: reason}
        self._save_state()

    def _save_state(self) -> None:
        state = [self._labels, self.decisions]
        content = json.dumps([compute_cache_key(FEATURE_VERSION, state), state])
        write_atomically(self.directory / _STATE_FILE, content.encode())
