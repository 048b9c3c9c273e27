"""The one path from a report to a ranking, for `locate`, training, evaluation and the backtest."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal

from localizer.core.errors import RepositoryError
from localizer.core.issues import PastIssue
from localizer.core.progress import Progress, ignore_progress
from localizer.core.results import IgnorePredicate, Localization
from localizer.core.text import format_code_span
from localizer.encoding.encoder import Encoder
from localizer.git.log import existed_at, find_commit_at, find_unreachable_commits
from localizer.index.indexer import Indexer
from localizer.llm.prompt import MAX_FILES, MAX_FUNCTIONS, build_prompt
from localizer.llm.reranking import Draft
from localizer.pipeline.answer import add_matching_lines, build_localization
from localizer.pipeline.commit_choice import CommitChoice, LocateRequest, choose_commit
from localizer.pipeline.commit_evidence import CommitEvidence
from localizer.pipeline.head_mapping import map_to_head
from localizer.pipeline.later_fix import find_later_fix
from localizer.pipeline.prompting import load_code_context
from localizer.pipeline.regression import read_regression
from localizer.pipeline.retrieval import Retrieval
from localizer.pipeline.retriever import Retriever
from localizer.pipeline.suspects import find_suspect_commits
from localizer.report.parser import normalize_report
from localizer.signals.semantic import SearchScope
lazy from localizer.ranking.model import Model  # Imports torch.

# Which commits FAISS searches. Production uses "stored": those that are fully embedded. A replay
# must not depend on earlier runs, so it embeds "on-demand", or first embeds the "head" or "all"
# commits. With "none", nothing is embedded.
EmbeddingMode = Literal["stored", "on-demand", "head", "all", "none"]
_PROMPT_ROWS = MAX_FILES, MAX_FUNCTIONS


class Pipeline:
    """Call `create_request`, then `rank` for a ranking or `retrieve` for the candidates alone.

    `fixed_issues` are evidence from their `known_at` on. `path_prefix` limits `rank` to one
    directory.
    """

    def __init__(
        self,
        indexer: Indexer,
        encoder: Encoder,
        fixed_issues: Sequence[PastIssue] = (),
        progress: Progress = ignore_progress,
        *,
        path_prefix: str = "",
        embedding_mode: EmbeddingMode = "stored",
    ) -> None:
        self.indexer, self.encoder = indexer, encoder
        self.retriever = Retriever(indexer, encoder, fixed_issues, progress)
        self._path_prefix, self._embedding_mode = path_prefix, embedding_mode
        self._is_behind = lru_cache(2)(
            lambda commit, head: bool(find_unreachable_commits(indexer.objects, [head], [commit]))
        )

    def create_request(
        self,
        title: str,
        body: str,
        ref: str | None = None,
        *,
        as_of: datetime | None = None,
        head: str | None = None,
    ) -> LocateRequest:
        """Choose `ref`, else the commit or release that the report names, else `head`.

        Commits, tags and fixes after `as_of` are invisible. `head` defaults to the commit that
        HEAD's branch had at `as_of`.
        """
        report = normalize_report(title, body)
        repository, objects = self.indexer.repository, self.indexer.objects
        reason = f"{format_code_span(ref)} was asked for" if ref else ""
        if ref and ref != "HEAD":
            choice = CommitChoice(repository.resolve_commit(ref), "ref", reason)
            head = head or repository.find_head() or choice.commit
            return LocateRequest(report, choice, head, as_of)
        if not head:
            tip = repository.resolve_commit(ref)
            head = find_commit_at(objects, tip, as_of) if as_of else tip
        if ref:
            return LocateRequest(report, CommitChoice(head, "ref", reason), head, as_of)
        choice = choose_commit(report, self.retriever.get_project(head), self.indexer, as_of)
        request = LocateRequest(report, choice, head, as_of)
        # A lightweight tag has the date of its commit, which can be earlier than an ancestor's.
        if as_of and choice.commit != head and not existed_at(objects, choice.commit, as_of):
            return request.fall_back_to_head("came later")
        return request

    def retrieve(self, request: LocateRequest, extra_signals: Collection[str] = ()) -> Retrieval:
        return _run_with_fallback(request, lambda attempt: self._retrieve(attempt, extra_signals))

    def rank(
        self,
        request: LocateRequest,
        model: Model,
        top: int,
        shortlist_size: int,
        ignore: IgnorePredicate | None = None,
        prompt_tokens: int | None = None,
        *,
        with_details: bool = False,
    ) -> Draft:
        """Rank the best `top` files and methods, except the paths for which `ignore` is true.

        With `prompt_tokens`, the draft has a prompt of that size for the language model.
        `with_details` adds the suspect commits, a later fix and the methods' matching lines.
        """
        prefix, objects = self._path_prefix, self.indexer.objects
        if prefix:
            ignore = _OutsideDirectory(prefix, ignore)

        def rank_commit(request: LocateRequest) -> Draft:
            commit, source, reason = request.choice
            if prefix and not any(path.startswith(prefix) for path in objects.read_tree(commit)):
                raise RepositoryError(
                    f"Commit {commit[:12]} has no files under {prefix!r}. "
                    "Commit them, or give the repository's root with --repo."
                )
            if ignore and not self.retriever.get_included_mask(request, ignore).any():
                empty = Localization(commit, 0.0, False, (), (), "on-demand", source, reason)
                return Draft(empty, None, top, model.gate.threshold)
            retrieval = self._retrieve(request, model.extra_signals, ignore)
            file_count, method_count = (max(top, n if prompt_tokens else 0) for n in _PROMPT_ROWS)
            counts = shortlist_size, file_count, method_count
            result = build_localization(
                retrieval, model, request.choice, *counts, with_method_files=bool(prompt_tokens)
            )
            context, prompt = retrieval.context, None
            evidence = CommitEvidence(context, result, objects)
            result = replace(result, methods=result.methods[:method_count])
            if prompt_tokens and result.confidence:  # At 0, the candidates are arbitrary.
                code = load_code_context(context, result, objects)
                prompt = build_prompt(request.report, context.report, result, code, prompt_tokens)
            if commit != request.head and self._is_behind(commit, request.head):
                result = replace(result, head=map_to_head(result, request.head, self.indexer))
            if with_details:
                result = self._add_details(result, request, evidence)
            return Draft(result, prompt, top, model.gate.threshold)

        return _run_with_fallback(request, rank_commit)

    def embed(self, commit: str) -> None:
        """Embed every function of `commit`, and record that this repository uses FAISS."""
        self.retriever.embed(commit, None, commit)
        get_faiss_marker(self.indexer, self.encoder).touch()

    def _add_details(
        self, result: Localization, request: LocateRequest, evidence: CommitEvidence
    ) -> Localization:
        project = self.retriever.get_project(request.head)
        regression, later_fix = read_regression(request, project, self.indexer), None
        if result.head and result.confidence:
            later_fix = find_later_fix(evidence, request, result.head, project, self.indexer)
        return replace(
            add_matching_lines(result, evidence),
            is_regression=regression.is_reported,
            suspect_commits=find_suspect_commits(evidence, regression, project),
            already_fixed=later_fix,
        )

    def _retrieve(
        self,
        request: LocateRequest,
        extra_signals: Collection[str],
        ignore: IgnorePredicate | None = None,
    ) -> Retrieval:
        mode, commit = self._embedding_mode, request.choice.commit
        if should_embed := mode == "all" or (mode == "head" and commit == request.head):
            self.retriever.embed(commit, request.as_of, request.head)
        scope: SearchScope = "none" if mode == "none" else "on-demand"
        if should_embed or mode == "stored":
            scope = "complete"
        return self.retriever.retrieve(request, extra_signals, ignore, scope)


def get_faiss_marker(indexer: Indexer, encoder: Encoder) -> Path:
    """Return the file that exists once `Pipeline.embed` has finished for any commit.

    The state of HEAD alone would change with each push, and invalidate every cached example.
    """
    return indexer.directory / f"embedded-{encoder.identity}"


def _run_with_fallback[Result](
    request: LocateRequest, stage: Callable[[LocateRequest], Result]
) -> Result:
    """Run `stage` at the head if the commit that the report names is empty or not fetchable."""
    if request.choice.source != "ref" and request.choice.commit != request.head:
        with suppress(RepositoryError):
            return stage(request)
        request = request.fall_back_to_head("cannot be read")
    return stage(request)


@dataclass(frozen=True)
class _OutsideDirectory:
    """Ignores the paths outside `prefix` too. Equal instances share one cached mask."""

    prefix: str
    ignore: IgnorePredicate | None

    def __call__(self, path: str) -> bool:
        return not path.startswith(self.prefix) or bool(self.ignore and self.ignore(path))
