"""Reads data files, splits them into training and validation, and caches the mined corpora."""

import logging
import random
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from localizer.core.errors import DataError
from localizer.core.issues import PastIssue
from localizer.core.progress import Progress, ignore_progress
from localizer.core.storage import compute_cache_key, create_private_directory, write_atomically
from localizer.encoding.text_formats import TEXT_FORMATS
from localizer.index.indexer import Indexer
from localizer.index.process_pool import map_in_workers
from localizer.replay import datasets
from localizer.training.encoder import mining

log = logging.getLogger(__name__)

_CACHE_VERSION = 1  # Increment it when mining or the corpus format changes.
_VALIDATION_FRACTION = 0.1


@dataclass(frozen=True)
class CorpusSource:
    """The reports of `repo`: `issues`, or else the messages of `commit_count` recent commits."""

    repo: str
    issues: Sequence[PastIssue] = ()
    commit_count: int = 0
    is_validation: bool = False

    @property
    def report_count(self) -> int:
        return len(self.issues) or self.commit_count

    def get_cache_file(self, work_directory: Path) -> Path:
        """The name does not depend on the clone, which can be deleted after mining."""
        content = [issue.to_json() for issue in self.issues], self.commit_count, self.is_validation
        key = compute_cache_key(_CACHE_VERSION, [*TEXT_FORMATS], *content)
        return work_directory / "corpora" / f"{self.repo.replace('/', '+')}-{key}.json.xz"


class DataSplit(NamedTuple):
    training: list[tuple[CorpusSource, float]]  # Each with its sampling weight.
    validation: list[CorpusSource]


def read_sources(file: Path, commit_count: int) -> list[CorpusSource]:
    """Read a `.txt` list of repositories whose commits are mined, or else a file of issues."""
    if file.suffix.lower() == ".txt":
        return [CorpusSource(r, (), commit_count) for r in datasets.read_repository_names(file)]
    fixes = [issue for issue in datasets.read_issues(file, datasets.UNKNOWN_DATE) if issue.is_fix]
    if not fixes:
        raise DataError(f"{file} contains only questions. Give issues that have a fix.")
    return [CorpusSource(*group) for group in datasets.group_by_named_repository(fixes).items()]


def split_sources(
    training: Sequence[tuple[CorpusSource, float]],
    validation: Sequence[CorpusSource],
    excluded_repos: Collection[str],
    sample_size: int,
) -> DataSplit:
    """Remove the repositories of `validation` and `excluded_repos` from `training`.

    Without `validation`, hold out a seeded 10% of the repositories that have issues.
    """
    if any(not source.issues for source in validation):
        raise DataError("--validate needs files of issues, not a .txt list of repositories.")
    # Repository names on forges are case-insensitive.
    excluded = {repo.casefold() for repo in (*excluded_repos, *(s.repo for s in validation))}
    if dropped := sorted({s.repo for s, _ in training if s.repo.casefold() in excluded}):
        log.warning("Not training on %s, which --validate or --exclude names.", ", ".join(dropped))
    if not validation:
        candidates = [s for s, _ in training if s.issues and s.repo.casefold() not in excluded]
        repos = sorted({source.repo.casefold() for source in candidates})
        if not repos:
            raise DataError("DATA has no issues to validate on. Give some with --validate.")
        held_out = random.Random(0).sample(repos, max(1, round(_VALIDATION_FRACTION * len(repos))))
        validation = [source for source in candidates if source.repo.casefold() in held_out]
        excluded.update(held_out)
    remaining = [(s, weight) for s, weight in training if s.repo.casefold() not in excluded]
    if not remaining:
        raise DataError("No repository is left to train on. Validate on other repositories.")
    sampled = [
        replace(s, issues=datasets.sample_items(s.issues, sample_size), is_validation=True)
        for s in validation
    ]
    return DataSplit(remaining, sampled)


def mine_sources(
    sources: Sequence[CorpusSource], repos: Path, work_directory: Path, progress: Progress
) -> None:
    """Write the missing cache files of `sources` in worker processes. `repos` has the clones."""
    create_private_directory(work_directory / "corpora")
    pending = [source for source in sources if not source.get_cache_file(work_directory).exists()]
    if not pending:
        return
    datasets.check_clones(dict.fromkeys(source.repo for source in pending), repos)
    pending.sort(key=lambda source: source.report_count, reverse=True)
    done, total = 0, sum(source.report_count for source in pending)
    progress("Mining reports", done, total)
    mine = partial(_mine_source, repos, work_directory)
    with closing(map_in_workers(lambda: mine, pending)) as report_counts:
        for report_count in report_counts:
            progress("Mining reports", done := done + report_count, total)


def _mine_source(repos: Path, work_directory: Path, source: CorpusSource) -> int:
    repo, report_count = source.repo, source.report_count
    with TemporaryDirectory(prefix="localizer-") as home:
        indexer = Indexer(repos / repo, home, ignore_progress, cache_documents=True)
        issues = source.issues or mining.iterate_commit_reports(indexer)
        if source.is_validation:
            content = mining.mine_validation_corpus(repo, issues, indexer).to_bytes()
        else:
            content = mining.mine_training_corpus(repo, issues, indexer, report_count).to_bytes()
    write_atomically(source.get_cache_file(work_directory), content)
    return report_count
