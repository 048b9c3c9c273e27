"""Runs the engine under a repository's options, and creates a suggestion from its result."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from difflib import get_close_matches
from typing import Any

from pydantic import TypeAdapter

from bot.context.bot import RepositoryContext
from bot.core.markup import format_code_span
from bot.rules.commands import split_range, strip_commands
from bot.rules.options import Config
from bot.rules.triage import get_text_skip_reason
from bot.store.tables import Suggestion
from bot.tasks.comment_format import render_answer, select_file_methods
from bot.tasks.eligibility import get_blocking_reasons
from bot.tasks.file_verdicts import apply_file_verdicts, load_file_verdicts
from bot.tasks.issue_thread import IssueThread
from bot.tasks.llm import LlmChoice, select_thread_llm
from bot.tasks.retention import delete_issue_text, get_storable_text
from localizer import FixedReport, Localization, MethodSuggestion, ReportError, is_confident
lazy from localizer import Localizer

_MAX_THREAD_LENGTH = 500_000

MAX_LISTED_REFS, _MAX_COMPARED_REFS = 100, 5000
_MAX_RANKED_METHODS = 100
_MAX_STORED_FILES, _MAX_STORED_METHODS = 10, 20  # A whole result would take 40 KB.
_MAX_EXCERPT_LINES, _MAX_EXCERPT_COLUMNS = 30, 200

deserialize_result = TypeAdapter(Localization).validate_python


@contextmanager
def open_engine(context: RepositoryContext) -> Iterator[Localizer]:
    """Yield the engine on an updated clone, then store its state and enqueue its embedding."""
    with context.fetch_clone() as cache:
        engine = context.bot.engines.get_engine(context.repository, cache)
        yield engine
        if engine.threshold != context.repository.default_threshold:
            context.database.update_row(context.repository, default_threshold=engine.threshold)
        if head := engine.published("HEAD"):
            context.schedule_embedding(cache, head)
            if not context.threads.has_paths():
                context.threads.save_paths(engine.paths())


def create_suggestion(
    thread: IssueThread, engine: Localizer, *, internal: bool, ref: str | None = None
) -> Suggestion:
    """Return an unsaved automatic suggestion. Unless `ref` is None, it reads the comments too."""
    context, config, issue = thread.context, thread.context.config, thread.issue
    body = "\n\n".join([issue.body, *(() if ref is None else _iter_comments(thread, internal))])
    verdicts = load_file_verdicts(thread, engine, internal=internal)
    has_internal_text = ref is not None and internal and _has_internal_text(thread)
    llm = select_thread_llm(thread, reads_internal_notes=has_internal_text)
    result = localize_report(engine, config, issue.title, body, ref, verdicts, llm)
    similar = find_similar_reports(thread, engine, body)
    text, paths = render_answer(result, config.files, similar, context.project, engine.read)
    reads_internal_notes = internal and (
        ref is not None or verdicts != load_file_verdicts(thread, engine, internal=False)
    )
    # Comments are not stored: they may be internal, or reveal the fix.
    stored_title, stored_body = get_storable_text(issue)
    return Suggestion(
        repository=context.key,
        issue_id=issue.id,
        issue_number=issue.number,
        reported_at=issue.created_at,
        title=stored_title,
        body=stored_body,
        report_digest=thread.report_digest,
        author_id=issue.author.id,
        is_automatic=True,
        requested_ref=ref,
        text=text,
        is_closed=not issue.is_open,
        is_restricted=reads_internal_notes or bool(get_blocking_reasons(context, issue)),
        **serialize_result(engine, config, result, paths),
    )


def find_similar_reports(thread: IssueThread, engine: Localizer, body: str) -> list[FixedReport]:
    """Return the similar fixed issues that are still citable, and delete the others' text."""
    context, reports = thread.context, engine.similar(thread.issue.title, body)
    numbers = {int(report.id) for report in reports} - {thread.number}
    citable = context.project.select_citable_issues(numbers) if numbers else set()
    for number in numbers - citable:
        delete_issue_text(context.bot, context.repository, number)
    return [report for report in reports if int(report.id) in citable]


def _iter_comments(thread: IssueThread, internal: bool) -> Iterator[str]:
    """Yield the users' comments without quotes of the bot, which would confirm its own answer."""
    bot_comments, remaining_length = thread.bot_comments, _MAX_THREAD_LENGTH
    bot_lines = {line.strip() for c in bot_comments.values() for line in c.answer.splitlines()}

    def is_original(line: str) -> bool:
        return not line.startswith(">") or line.lstrip("> ").strip() not in bot_lines

    for comment in thread.comments:
        is_readable = internal or not comment.is_internal
        if is_readable and not comment.author.is_bot and comment.id not in bot_comments:
            lines = strip_commands(comment.body, thread.context.project.bot_login).split("\n")
            yield (text := "\n".join(filter(is_original, lines))[:remaining_length])
            remaining_length -= len(text)


def _has_internal_text(thread: IssueThread) -> bool:
    """An internal note that holds only a command adds no text to the report."""
    all_texts, public_texts = (
        [text for text in _iter_comments(thread, internal) if text.strip()]
        for internal in (True, False)
    )
    return all_texts != public_texts


def localize_report(
    engine: Localizer,
    config: Config,
    title: str,
    body: str,
    ref: str | None,
    verdicts: Mapping[str, bool],
    llm: LlmChoice,
) -> Localization:
    """`verdicts` maps a path to True if a maintainer confirmed it, and to False if rejected."""

    def is_excluded(path: str) -> bool:
        return verdicts.get(path) is False or bool(config.ignore and config.ignore(path))

    # The engine drops rejected files before ranking, so its confidence is about the others.
    ignore = config.ignore if all(verdicts.values()) else is_excluded
    good, ref = split_range(ref or "")
    commit = engine.published(ref) if ref else None
    model = None if isinstance(llm, str) else llm
    result = engine.locate(
        title,
        body,
        commit,
        top=_MAX_RANKED_METHODS,
        ignore=ignore,
        good=engine.published(good) if good else None,
        llm=model,
    )
    if isinstance(llm, str) and llm:
        result = replace(result, reranker_reason=llm)
    result = apply_file_verdicts(result, verdicts, engine)
    if commit and ref:
        result = replace(result, commit_reason=f"{format_code_span(ref)} was asked for")
    threshold = config.get_threshold(engine.threshold)
    return replace(result, answered=is_confident(result.confidence, threshold))


def preview_report(
    engine: Localizer,
    config: Config,
    llm: LlmChoice,
    title: str,
    body: str,
    ref: str,
    *,
    is_public: bool,
) -> dict[str, Any]:
    """Return the stored answer of a web task that tries the report `title` and `body` at `ref`."""
    if unknown := find_unknown_ref(engine, ref):
        raise ReportError(describe_unknown_ref(unknown, engine.ref_names()))
    result = localize_report(engine, config, title, body, ref, {}, llm)
    paths = [file.path for file in result.select_shown_files(config.files)]
    fields = serialize_result(engine, config, result, paths)
    reason = get_text_skip_reason(title, body, is_public=is_public)
    return {"is_sure": fields.pop("is_confident"), "objection": reason, **fields}


def serialize_result(
    engine: Localizer, config: Config, result: Localization, shown_paths: list[str]
) -> dict[str, Any]:
    """Return the fields of a `Suggestion` that describe `result`."""
    return {
        "result": asdict(_truncate_result(result)),
        "files": shown_paths,
        "is_confident": result.answered and bool(shown_paths),
        "confidence": result.confidence,
        "threshold": config.get_threshold(engine.threshold),
        "code": _read_excerpts(engine, result, shown_paths),
    }


def get_excerpt_key(method: MethodSuggestion) -> str:
    return f"{method.start_line}:{method.path}"


def describe_low_confidence(suggestion: Suggestion) -> str:
    result = deserialize_result(suggestion.result)
    if result.llm and not result.llm.is_defect:
        return result.reranker_reason
    if not result.is_defect:
        return "the report reads like a request or a question"
    return f"its confidence is {result.confidence:.2f}"


def find_unknown_ref(engine: Localizer, ref: str) -> str | None:
    """Return the end of `ref`, which can be a range, that is not published."""
    return next((name for name in split_range(ref) if name and not engine.published(name)), None)


def describe_unknown_ref(ref: str, ref_names: list[str]) -> str:
    matches = get_close_matches(ref[:100], ref_names[:_MAX_COMPARED_REFS])
    names = ", ".join(format_code_span(name[:100]) for name in matches or ref_names[:3])
    hint = f"Did you mean {names}?" if matches else f"The newest are {names}."
    return f"I know no branch, tag or commit {format_code_span(ref[:100])} here. {hint}"


def _truncate_result(result: Localization) -> Localization:
    files, methods = result.files[:_MAX_STORED_FILES], result.methods
    shown = {method for file in files for method in select_file_methods(file, methods)}
    indices = [i for i, method in enumerate(methods) if i < _MAX_STORED_METHODS or method in shown]
    return result.select_rows(range(len(files)), indices)


def _read_excerpts(engine: Localizer, result: Localization, paths: list[str]) -> dict[str, str]:
    """Return the first lines of the shown methods of `paths`, for pages that have no clone."""
    files = [file for file in result.files if file.path in paths]
    methods = [method for file in files for method in select_file_methods(file, result.methods)]
    texts = engine.read({method.path for method in methods}, result.commit) if methods else {}
    excerpts = {}
    for method in methods:
        if method.path in texts:
            lines = texts[method.path].split("\n")[method.start_line - 1 : method.end_line]
            lines = [line.rstrip()[:_MAX_EXCERPT_COLUMNS] for line in lines[:_MAX_EXCERPT_LINES]]
            excerpts[get_excerpt_key(method)] = "\n".join(lines)
    return excerpts
