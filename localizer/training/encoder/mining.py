"""Builds corpora: each report's changed functions, their siblings and its hard negatives."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import batched, islice
from posixpath import basename
from typing import NamedTuple

import numpy as np

from localizer.core.arrays import argsort_descending, factorize
from localizer.core.errors import ReportError, RepositoryError
from localizer.core.issues import PastIssue
from localizer.encoding.text_formats import TEXT_FORMATS
from localizer.git.attributes import LinguistAttributes
from localizer.git.diff import read_changes
from localizer.git.log import Ancestry, find_reverted_commits, resolve_commits
from localizer.git.objects import ObjectStore
from localizer.index.commits import MAX_COMMITS, strip_trailers
from localizer.index.definitions import Definition
from localizer.index.documents import compute_function_digest, parse_blobs
from localizer.index.file_kinds import FileRole, detect_role
from localizer.index.files import FileEntry, parse_log
from localizer.index.history import HistoryBuilder
from localizer.index.indexer import Indexer
from localizer.index.languages import MAX_SOURCE_BYTES
from localizer.index.parser_client import format_parse_failure
from localizer.index.project import ProjectMetadata
from localizer.index.snapshot import Snapshot
from localizer.ranking.weighted_sum import WeightedSum
from localizer.replay.datasets import UNKNOWN_DATE
from localizer.replay.fixes import is_revert_or_cleanup
from localizer.replay.gold import FunctionKey, build_function_keys, select_changed_functions
from localizer.report.parser import Report, normalize_report, parse_report
from localizer.signals import lexical
from localizer.signals.context import QueryContext
from localizer.signals.registry import METHOD_WEIGHTS, score_methods
from localizer.signals.scores import SignalScores
from localizer.training.encoder.corpus import (
    TrainingCorpus,
    TrainingReport,
    ValidationCorpus,
    ValidationReport,
)

_BLOBS_PER_READ = 500
_MAX_CHANGED_FUNCTIONS = 12  # A larger change is a refactoring, which no report describes.
_MAX_SIBLINGS = 8
_LEXICAL_NEGATIVE_COUNT = 24
_RANDOM_FUNCTION_COUNT = 4  # They give the model candidates that share no word with any report.
_REPORTS_PER_SNAPSHOT = 100
_MAX_SOURCE_FILES = 3
_MIN_MESSAGE_WORDS = 12
_COMMITS_PER_READ = 200


class SourceFunction(NamedTuple):
    path: str
    blob: str
    definition: Definition
    digest: bytes  # The hash of its name and code.


def list_source_entries(
    indexer: Indexer, commit: str, paths: Iterable[str] | None = None
) -> list[FileEntry]:
    entries = indexer.files.list_entries(commit, paths)
    return [entry for entry in entries if entry.role is FileRole.SOURCE]


class FunctionParser:
    """Parses files as the index does but builds no postings, which halves the time."""

    def __init__(self, indexer: Indexer) -> None:
        self.indexer = indexer
        self._functions: dict[FileEntry, list[SourceFunction]] = {}

    def parse_files(self, entries: Collection[FileEntry]) -> dict[FileEntry, list[SourceFunction]]:
        """Return each entry's functions. A missing, oversized or generated file has none."""
        objects = self.indexer.objects
        new_entries = [entry for entry in entries if entry not in self._functions]
        for batch in batched(new_entries, _BLOBS_PER_READ, strict=False):
            keys = [entry.document_key._replace(skips_literals=True) for entry in batch]
            sizes = objects.read_sizes({key.blob for key in keys})
            blobs = [blob for blob, size in sizes.items() if size <= MAX_SOURCE_BYTES]
            sources = defaultdict(bytes, objects.read_sources(blobs))
            for entry, result in zip(batch, parse_blobs(keys, sources), strict=True):
                path, blob = entry.path, entry.document_key.blob
                if result and result.failure:
                    parse_log.warning("%s", format_parse_failure(path, result.failure))
                self._functions[entry] = [
                    SourceFunction(path, blob, item, compute_function_digest(item, sources[blob]))
                    for item, _, _ in (result.definitions if result else ())
                    if item.is_function
                ]
        return {entry: self._functions[entry] for entry in entries}


class FirstStageRanker:
    """Ranks the source functions of `commit` with the signals that need no encoder or history."""

    def __init__(self, indexer: Indexer, commit: str) -> None:
        self._snapshot = Snapshot(commit, indexer.load_files(list_source_entries(indexer, commit)))
        self._history = HistoryBuilder([]).build_history(Ancestry({commit: 0}, []), {}, {}, None)
        project_names = indexer.repository.list_project_names()
        self.commit, self.project = commit, ProjectMetadata(indexer.objects, commit, project_names)
        self.function_indices: list[int] = np.flatnonzero(self._snapshot.is_function).tolist()

    def find_functions(self, keys: Collection[FunctionKey]) -> dict[FunctionKey, int]:
        """Return the definition index of each of `keys` that exists at this commit."""
        snapshot, indices = self._snapshot, dict[FunctionKey, int]()
        for path in {key[0] for key in keys} & snapshot.index_by_path.keys():
            file_functions = snapshot.get_function_indices(snapshot.index_by_path[path]).tolist()
            file_keys = build_function_keys(path, map(snapshot.get_definition, file_functions))
            indices.update(zip(file_keys, file_functions, strict=True))
        return {key: indices[key] for key in keys if key in indices}

    def get_function(self, index: int) -> SourceFunction:
        snapshot, file = self._snapshot, self._snapshot.file_indices[index]
        definition, digest = snapshot.get_definition(index), snapshot.digests[index].tobytes()
        return SourceFunction(snapshot.paths[file], snapshot.blobs[file], definition, digest)

    def rank_functions(
        self, report: Report, positives: Collection[FunctionKey], negative_count: int
    ) -> tuple[list[int], list[SourceFunction]]:
        """Return the best rank of each of `positives` in any stage, and the top other functions.

        The stages are the weighted sum of the method signals, which also selects the other
        functions, and BM25 of the report and of its title. A tie counts against a positive.
        """
        snapshot, files = self._snapshot, self._snapshot.file_indices
        context = QueryContext(report, snapshot, self._history, self.project, lambda *_: None, str)
        signals = score_methods(context)
        signals["file"] = SignalScores(lexical.score_content(context).scores[files], str)
        total = WeightedSum(np.arange(len(files)), signals, METHOD_WEIGHTS).scores
        stages = [
            np.where(snapshot.is_function, scores, -1)
            for scores in (total, signals["bm25"].scores, signals["bm25_title"].scores)
        ]
        indices, function_count = self.find_functions(positives), len(self.function_indices)
        ranks = {key: min(int((s >= s[i]).sum()) for s in stages) for key, i in indices.items()}
        # A function that is newer than this commit takes the worst rank of the others.
        default_rank = max(ranks.values(), default=function_count)
        top = argsort_descending(stages[0], min(negative_count + len(indices), function_count))
        negatives = [self.get_function(i) for i in top.tolist() if i not in indices.values()]
        return [ranks.get(key, default_rank) for key in positives], negatives[:negative_count]


class FunctionTable:
    """Numbers functions by path, name and code, which is also the key of stored embeddings."""

    def __init__(self) -> None:
        self._indices: dict[tuple[str, bytes], int] = {}
        self._functions: list[SourceFunction] = []

    def add_functions(self, functions: Iterable[SourceFunction]) -> list[int]:
        """Return the index of each of `functions`."""
        indices = []
        for function in functions:
            key = function.path, function.digest
            indices.append(self._indices.setdefault(key, len(self._functions)))
            if indices[-1] == len(self._functions):
                self._functions.append(function)
        return indices

    def compute_version_groups(self) -> list[int]:
        keys = [f"{basename(f.path)} {f.definition.name}" for f in self._functions]
        return list(factorize(keys).tolist())

    def format_texts(self, objects: ObjectStore) -> dict[str, list[str]]:
        """Return the text of each function, by the name of the text format."""
        by_blob = defaultdict(list)
        for index, (path, blob, definition, _) in enumerate(self._functions):
            by_blob[blob].append((index, path, definition))
        texts = {name: [""] * len(self._functions) for name in TEXT_FORMATS}
        for blobs in batched(by_blob, _BLOBS_PER_READ, strict=False):
            for blob, source in objects.read_sources(blobs).items():
                for index, path, definition in by_blob[blob]:
                    code = source[definition.start_byte : definition.end_byte]
                    for name, text_format in TEXT_FORMATS.items():
                        texts[name][index] = text_format.format_function(
                            path, definition.name, code
                        )
        return texts


class _ParsedFix(NamedTuple):
    issue: PastIssue
    changed: dict[FunctionKey, SourceFunction]
    siblings: list[SourceFunction]

    def parse_report(self, project: ProjectMetadata) -> Report:
        return parse_report(normalize_report(self.issue.title, self.issue.body), project.templates)


def mine_training_corpus(
    repo: str, issues: Iterable[PastIssue], indexer: Indexer, max_reports: int | None = None
) -> TrainingCorpus:
    """Mine the first `max_reports` of `issues` that changed 1 to 12 source functions.

    Positives and siblings come from the report's own commit. Ranks and negatives come from an
    earlier report's commit if that has one of the positives, which avoids most snapshots.
    """
    all_fixes = _parse_fixes(issues, FunctionParser(indexer))
    small_fixes = (fix for fix in all_fixes if len(fix.changed) <= _MAX_CHANGED_FUNCTIONS)
    fixes = list(islice(small_fixes, max_reports))
    commits = resolve_commits(indexer.objects, sorted({fix.issue.base_revision for fix in fixes}))
    timestamps = {commit.revision: commit.timestamp for commit in commits}
    # Oldest first, so that a reused snapshot never contains the report's own fix.
    fixes.sort(key=lambda fix: timestamps[fix.issue.base_revision])
    table, generator, reports = FunctionTable(), random.Random(0), []
    ranker, use_count = None, 0
    for fix in fixes:
        if ranker is None or (
            ranker.commit != fix.issue.base_revision
            and (use_count >= _REPORTS_PER_SNAPSHOT or not ranker.find_functions(fix.changed))
        ):
            ranker, use_count = FirstStageRanker(indexer, fix.issue.base_revision), 0
        use_count += 1
        with suppress(ReportError):
            reports.append(_mine_report(fix, ranker, table, generator))
    texts = table.format_texts(indexer.objects)
    return TrainingCorpus(repo, texts, table.compute_version_groups(), reports)


def _mine_report(
    fix: _ParsedFix, ranker: FirstStageRanker, table: FunctionTable, generator: random.Random
) -> TrainingReport:
    report, add = fix.parse_report(ranker.project), table.add_functions
    ranks, negatives = ranker.rank_functions(report, fix.changed, _LEXICAL_NEGATIVE_COUNT)
    random_indices = generator.choices(ranker.function_indices, k=_RANDOM_FUNCTION_COUNT)
    add(map(ranker.get_function, random_indices))
    siblings = generator.sample(fix.siblings, min(_MAX_SIBLINGS, len(fix.siblings)))
    texts = _format_report(report)
    return TrainingReport(texts, add(fix.changed.values()), ranks, add(siblings), add(negatives))


def mine_validation_corpus(
    repo: str, issues: Iterable[PastIssue], indexer: Indexer
) -> ValidationCorpus:
    """Collect all source functions at the base commit of each of `issues`."""
    table, parser = FunctionTable(), FunctionParser(indexer)
    file_indices: dict[FileEntry, int] = {}
    files, reports = list[list[int]](), []
    for fix in _parse_fixes(issues, parser):
        try:
            report = fix.parse_report(ProjectMetadata(indexer.objects, fix.issue.base_revision, ()))
        except ReportError:
            continue
        entries = list_source_entries(indexer, fix.issue.base_revision)
        for entry, functions in parser.parse_files(entries).items():
            if file_indices.setdefault(entry, len(files)) == len(files):
                files.append(table.add_functions(functions))
        positives = sorted(set(table.add_functions(fix.changed.values())))
        commit_files = [file_indices[entry] for entry in entries]
        reports.append(ValidationReport(_format_report(report), positives, commit_files))
    return ValidationCorpus(repo, table.format_texts(indexer.objects), files, reports)


def _format_report(report: Report) -> dict[str, str]:
    return {name: text_format.format_report(report) for name, text_format in TEXT_FORMATS.items()}


def _parse_fixes(issues: Iterable[PastIssue], parser: FunctionParser) -> Iterator[_ParsedFix]:
    """Skip an issue whose commit the clone lacks, or whose fix changed no source function."""
    for issue in issues:
        try:
            entries = list_source_entries(parser.indexer, issue.base_revision, issue.files)
            files = {entry.path: items for entry, items in parser.parse_files(entries).items()}
        except RepositoryError:
            continue
        definitions = {path: [item.definition for item in items] for path, items in files.items()}
        gold = set(select_changed_functions(issue, definitions, parser.indexer.objects))
        fix = _ParsedFix(issue, {}, [])
        for path, functions in files.items():
            keys = build_function_keys(path, definitions[path])
            for key, function in zip(keys, functions, strict=True):
                if key in gold or (path, function.definition.name, None) in gold:
                    fix.changed[key] = function
                else:
                    fix.siblings.append(function)
        if fix.changed:
            yield fix


def iterate_commit_reports(indexer: Indexer) -> Iterator[PastIssue]:
    """Yield small commits with descriptive messages as issues, newest first, features included."""
    objects, head = indexer.objects, indexer.repository.resolve_commit(None)
    reverted, attributes = find_reverted_commits(objects, head), LinguistAttributes()
    options = "--parents", "--min-parents=1", "--max-parents=1", f"--max-count={MAX_COMMITS}"
    lines = objects.run_git("rev-list", *options, head).decode().splitlines()
    parents = dict(map(str.split, lines))
    for batch in batched(parents, _COMMITS_PER_READ, strict=False):
        for commit, change in read_changes(objects, batch).items():
            message = strip_trailers(change.message).strip()
            title, _, body = message.partition("\n")
            paths = [p for p in change.paths if detect_role(p, attributes) is FileRole.SOURCE]
            if (
                0 < len(paths) <= _MAX_SOURCE_FILES
                and len(message.split()) >= _MIN_MESSAGE_WORDS
                and commit not in reverted
                and not is_revert_or_cleanup(title)
            ):
                date, parent = UNKNOWN_DATE, parents[commit]
                yield PastIssue(
                    commit, title, body, date, date, paths, parent, commit, kind="commit"
                )
