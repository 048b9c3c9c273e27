"""`Localizer`, the public facade over one repository's pipeline, model and stored fixes."""

import logging
import os
from collections.abc import Callable, Collection, Generator, Sequence
from datetime import datetime
from functools import cached_property, wraps
from pathlib import Path
from typing import Concatenate

from localizer.core.errors import ModelError
from localizer.core.issues import FixedReport, PastIssue, select_fixed_issues
from localizer.core.progress import Progress, ignore_progress
from localizer.core.results import Head, IgnorePredicate, Localization, Replayed
from localizer.core.settings import DEFAULT_MAX_EXAMPLES, resolve_shortlist_size, resolve_threshold
from localizer.core.storage import data_home
from localizer.encoding.encoder import Encoder
from localizer.git.log import ResolvedCommit, list_ref_targets, resolve_published_commit
from localizer.index.dense import has_outdated_vectors
from localizer.index.indexer import Indexer
from localizer.index.languages import MAX_SOURCE_BYTES
from localizer.index.similar_reports import SimilarReports
from localizer.llm.settings import LlmSettings
from localizer.pipeline.head_mapping import map_to_work_tree, read_work_tree_source
from localizer.pipeline.pipeline import Pipeline
from localizer.ranking.bundle import Bundle, load_shipped_model
from localizer.training.bundle_store import ModelDirectories
from localizer.training.lesson import Lesson

# These import torch or pydantic, which would delay the rejection of an invalid report.
lazy from localizer.llm.language_model import LanguageModel
lazy from localizer.ranking.model import Model
lazy from localizer.replay import backtest
lazy from localizer.replay.datasets import parse_stored_issues
lazy from localizer.replay.runner import ReplaySource
lazy from localizer.training.learner import Fixes, Learner

log = logging.getLogger(__name__)


def _translate_errors[**P, R](
    method: Callable[Concatenate[Localizer, P], R],
) -> Callable[Concatenate[Localizer, P], R]:
    @wraps(method)
    def call(self: Localizer, /, *arguments: P.args, **options: P.kwargs) -> R:
        with self._indexer.translate_errors():
            return method(self, *arguments, **options)

    return call


class Localizer:
    """Ranks the files and methods of the git repository `repo`, a path or a URL, for a report.

    A URL is fetched once, in the constructor. A path to a subdirectory limits `locate` to its
    files; "." is the whole current repository. The head and the last other commit stay in memory.
    Threads may share an instance. `llm` is a language model's settings, True for those in the
    environment, if any, or False.
    """

    def __init__(
        self,
        repo: str | os.PathLike[str] = ".",
        *,
        home: str | os.PathLike[str] | None = None,
        encoder: Encoder | None = None,
        fixed_reports: Sequence[FixedReport] = (),
        progress: Progress = ignore_progress,
        bundle: Bundle | None = None,
        shortlist: int | None = None,
        threshold: float | None = None,
        llm: LlmSettings | bool = True,
    ) -> None:
        llm_settings = LlmSettings.from_environment() if llm is True else llm
        self._shortlist_size = resolve_shortlist_size(shortlist)
        self._threshold = resolve_threshold(threshold)
        self._indexer = Indexer(repo, home := data_home(home), progress)
        self._repository, self._objects = self._indexer.repository, self._indexer.objects
        self.clone_directory, self.index_directory = self._indexer.path, self._indexer.directory
        self._path_prefix = "" if Path(repo) == Path() else self._repository.get_path_prefix()
        self._home, self._encoder, self._progress = home, encoder or Encoder(), progress
        self._llm = LanguageModel.from_settings(llm_settings, home) if llm_settings else None
        self._given_issues = [report.to_issue() for report in fixed_reports]
        self._models = None if bundle else ModelDirectories(home, self._indexer)
        self._set_bundle(self._models.load_bundle() if self._models else bundle)
        # Two instances with equal values give equal results, however far apart they were opened.
        self.opened_state = (
            (self._indexer.directory, self._path_prefix, self._repository.read_state()),
            (self._bundle, self._given_issues, llm_settings),
            (self._encoder, self._shortlist_size, self._threshold),
        )

    @property
    def threshold(self) -> float:
        """A report is answered if its confidence is above this value."""
        return self._model.gate.threshold if self._threshold is None else self._threshold

    @_translate_errors
    def locate(
        self,
        title: str,
        body: str | None = "",
        ref: str | None = None,
        *,
        top: int = 10,
        history_until: datetime | None = None,
        ignore: IgnorePredicate | None = None,
        good: str | None = None,
        llm: LanguageModel | None = None,
    ) -> Localization:
        """Return the best `top` files and methods, except the paths for which `ignore` is true.

        The commit is `ref`, else the commit or release that the report names, else HEAD. With
        `history_until`, HEAD is the branch's commit at that date, and later commits, tags and
        fixes are invisible. `good` is a revision that worked, and limits the suspect commits.
        `llm` replaces the instance's language model.
        """
        _check_positive(top=top)
        request = self._pipeline.create_request(title, body or "", ref, as_of=history_until)
        if good:
            request = request._replace(
                good=ResolvedCommit(good, self._repository.resolve_commit(good), 0)
            )
        llm = llm or self._llm
        limits = top, self._shortlist_size, ignore, llm.prompt_tokens if llm else None
        return self._pipeline.rank(request, self._model, *limits, with_details=True).rerank(llm)

    @_translate_errors
    def map_to_work_tree(self, result: Localization) -> Head | None:
        """Return the suggestions' locations on disk, if uncommitted edits have moved any.

        Return None for a bare repository, and if `result.commit` is not checked out.
        """
        work_tree = self._find_work_tree(result.commit)
        return map_to_work_tree(result, work_tree, self._indexer) if work_tree else None

    @_translate_errors
    def read_method_files(self, result: Localization) -> dict[str, str]:
        """Return the text of the methods' files: from disk if `result.commit` is checked out."""
        paths = {method.path for method in result.methods}
        if work_tree := self._find_work_tree(result.commit):
            return {path: read_work_tree_source(work_tree / path).decode() for path in paths}
        return self._objects.read_texts(result.commit, paths, MAX_SOURCE_BYTES)

    @_translate_errors
    def load(self) -> None:
        """Load the model and the index of HEAD now, so that the next `locate` does not wait."""
        self._model  # noqa: B018 (a cached property)
        self._pipeline.retriever.load_head(self._repository.resolve_commit(None))

    @_translate_errors
    def similar(
        self, title: str, body: str | None = "", *, top: int = 3
    ) -> tuple[FixedReport, ...]:
        """Return up to `top` fixed reports above the similarity threshold, most similar first."""
        _check_positive(top=top)
        issues = self._similar.find_similar(title, body or "", top) if self._fixed_issues else ()
        return tuple(map(FixedReport.from_issue, issues))

    @_translate_errors
    def published(self, ref: str) -> str | None:
        """Resolve a branch, a tag, HEAD or an id reachable from these. `ref` may be untrusted."""
        return resolve_published_commit(ref, self._repository, self._objects)

    @_translate_errors
    def ref_names(self) -> list[str]:
        """Return the branches and tags, newest first."""
        return list(list_ref_targets(self._repository))

    @_translate_errors
    def paths(self, ref: str | None = None) -> list[str]:
        """Return the path of every file at `ref`, including those that are not ranked."""
        return list(self._objects.read_tree(self._repository.resolve_commit(ref)))

    @_translate_errors
    def read(self, paths: Collection[str], ref: str | None = None) -> dict[str, str]:
        """Return the text of `paths` at `ref`, omitting absent and oversized files.

        Line numbers in suggestions count line feeds only.
        """
        commit = self._repository.resolve_commit(ref)
        return self._objects.read_texts(commit, paths, MAX_SOURCE_BYTES)

    @_translate_errors
    def index(self, ref: str | None = None, *, embeddings: bool = True) -> str:
        """Index `ref` ahead of time and return its commit. An interrupted run resumes."""
        commit = self._repository.resolve_commit(ref)
        if embeddings:
            self._pipeline.embed(commit)
        else:
            self._indexer.index_commit(commit)
        return commit

    @_translate_errors
    def learn(
        self,
        fixes: str | os.PathLike[str] | Sequence[PastIssue] | None = None,
        *,
        most: int = DEFAULT_MAX_EXAMPLES,
        margin_days: float = 0,
        extra_signals: Sequence[str] = (),
        days_since_test: float | None = None,
    ) -> Lesson:
        """Adapt the model to the newest `most` of `fixes`, by default the fix commits.

        `days_since_test` dates the last comparison of models, for a bundle without its examples.
        """
        source = Path(fixes) if isinstance(fixes, str | os.PathLike) else fixes
        return self._learn(source, most, margin_days, extra_signals, days_since_test)

    @property
    def needs_upgrade(self) -> bool:
        """Whether the learned model or the stored vectors are from an earlier release."""
        is_outdated = self._bundle is not None and self._bundle.is_outdated
        return is_outdated or has_outdated_vectors(self.index_directory)

    @_translate_errors
    def upgrade(self) -> Lesson | None:
        """Retrain an outdated model from its stored fixes, then rebuild outdated vectors."""
        lesson = None
        if self._bundle and self._bundle.is_outdated:
            lesson = self._learn("stored", DEFAULT_MAX_EXAMPLES, 0, (), None)
        if has_outdated_vectors(self.index_directory):
            self.index()
        return lesson

    def backtest(
        self,
        issues: Sequence[PastIssue] | None = None,
        *,
        earlier: Sequence[PastIssue] = (),
        last: int = 100,
        top: int = 10,
        ignore: IgnorePredicate | None = None,
        get_llm: Callable[[PastIssue], LanguageModel] | None = None,
    ) -> Generator[Replayed]:
        """Replay each of `issues` as of its creation, else the `last` fix commits' messages.

        The shipped model ranks. Fixed issues in `issues` and `earlier` are evidence from their
        `known_at` on. Results are yielded in order of completion; close the generator to stop.
        `get_llm` replaces the instance's language model for each case.
        """
        _check_positive(top=top, last=last)
        if not get_llm and (llm := self._llm):
            get_llm = lambda _: llm  # noqa: E731
        options = backtest.BacktestOptions(
            self._shortlist_size, self._threshold, top, ignore, get_llm
        )
        with self._indexer.translate_errors():
            arguments = self._create_source(), options, self._progress
            if issues is None:
                yield from backtest.replay_fix_commits(last, *arguments)
            else:
                yield from backtest.replay_tracker_issues(issues, earlier, *arguments)

    def _learn(
        self, fixes: Fixes, *options: *tuple[int, float, Sequence[str], float | None]
    ) -> Lesson:
        learner = Learner(self._create_source(), self._shortlist_size, self._progress)

        def learn_from(bundle: Bundle | None) -> Lesson:
            return learner.learn(bundle, fixes, *options)

        lesson = (
            self._models.update_bundle(learn_from) if self._models else learn_from(self._bundle)
        )
        self._set_bundle(lesson.bundle)
        return lesson

    def _find_work_tree(self, commit: str) -> Path | None:
        work_tree = self._repository.find_work_tree()
        return work_tree if work_tree and commit == self._repository.find_head() else None

    def _create_source(self) -> ReplaySource:
        self._encoder.load(self._progress)
        return ReplaySource(self._indexer, self._home, self._encoder, self._fixed_issues)

    def _set_bundle(self, bundle: Bundle | None) -> None:
        given_commits = {issue.fix_commit for issue in self._given_issues}
        stored = select_fixed_issues(parse_stored_issues(bundle.examples)) if bundle else []
        issues = [*self._given_issues, *(i for i in stored if i.fix_commit not in given_commits)]
        self._bundle, self._fixed_issues = bundle, issues
        self._pipeline = Pipeline(
            self._indexer, self._encoder, issues, self._progress, path_prefix=self._path_prefix
        )
        for cached_name in ("_model", "_similar"):
            self.__dict__.pop(cached_name, None)

    @cached_property
    def _similar(self) -> SimilarReports:
        project = self._pipeline.retriever.get_project(self._repository.resolve_commit(None))
        return SimilarReports(self._fixed_issues, project.templates)

    @cached_property
    def _model(self) -> Model:
        self._encoder.load(self._progress)  # Before indexing, so that a missing model fails fast.
        identity, learned = self._encoder.identity, None
        try:
            learned = self._bundle and self._bundle.load_model(identity)
        except ModelError as error:
            is_outdated = self._bundle and self._bundle.is_outdated
            remedy = "it is retrained" if is_outdated else "`localizer learn` retrains it"
            log.warning("%s The shipped one ranks until %s.", error, remedy)
        return (learned or load_shipped_model(identity)).with_threshold(self._threshold)


def _check_positive(**counts: int) -> None:
    if min(counts.values()) < 1:
        raise ValueError(f"{' and '.join(counts)} must be at least 1")
