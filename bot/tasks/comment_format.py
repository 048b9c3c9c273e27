"""Renders and parses the bot's comments. Paths and names are untrusted, and stay in code spans.

Posting has no idempotency key, so a hidden marker identifies each comment. It also holds the state
that a run without a database needs, as in a GitHub Action.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from textwrap import dedent
from typing import NamedTuple

from bot.core.markup import format_code_block, format_code_span, replace_unprintable
from bot.forges.interface import MARKER_PREFIX, Comment, UrlBuilder
from localizer import (
    NO_EVIDENCE,
    SEMANTIC_REASON,
    FileSuggestion,
    FixedReport,
    Localization,
    MethodSuggestion,
)

_MAX_FILE_METHODS, _SECOND_METHOD_MAX_RANK = 3, 5
_MAX_CHARACTERS = 55_000  # GitHub's limit of 65,536 also covers notices and the marker.
_MIN_METHOD_SCORE_RATIO = 0.1
_MAX_LINE_LENGTH = 120
_MAX_SUSPECTS, _MIN_SUSPECT_SCORE = 3, 0.15
_CITED_COMMIT = re.compile(r"^(changed by the similar (?:commit|fix) )([0-9a-f]{7})\b")
_WORD_MATCH_PREFIX = "matches "
_DELETED_SUFFIX = " (now gone)"
_HEADING = "**Where to look first**"
_LOW_CONFIDENCE_HEADING = "**I am not sure about this one**, so take these as weak guesses"
_NO_DEFECT_HEADING = "**This reads like a request or a question.** Here is the closest code"
_NO_FILES = "I found no file to suggest. A stack trace, an error message or a name would help."
_FOOTER = (
    "<sub>A guess by Localizer, from this report, the code and its history. Maintainers can react "
    "with a thumb, or write `/localize confirm PATH` or `/localize reject PATH`.</sub>"
)

MARKER = f"{MARKER_PREFIX} -->"
_HEADER = re.compile(
    rf"{MARKER}\s*(?:<!-- (?P<token>[0-9a-f]*)(?: for (?P<digest>[0-9a-f]+))?"
    r"(?P<asked> asked)?(?P<folded> folded)? -->\s*)?"
)
_NOTICES = re.compile(r"(?:>.*(?:\n|$))*\s*")


class BotComment(NamedTuple):
    comment: Comment
    token: str
    digest: str  # Of the report that it answers.
    for_maintainer: bool
    is_collapsed: bool
    answer: str  # Without the notices above it.


def parse_bot_comment(comment: Comment) -> BotComment | None:
    """Return None unless `comment` has a marker, which anyone can paste, and the bot wrote it."""
    if not comment.is_own or not (header := _HEADER.match(comment.body)):
        return None
    answer = _NOTICES.sub("", comment.body[header.end() :], count=1)
    flags = bool(header["asked"]), bool(header["folded"])
    return BotComment(comment, header["token"] or "", header["digest"] or "", *flags, answer)


def add_marker(text: str, token: str, digest: str, for_maintainer: bool) -> str:
    details = f"{token}{f' for {digest}' * bool(digest)}{' asked' * for_maintainer}"
    return f"{MARKER}\n<!-- {details} -->\n{text}"


def prepend_notices(notices: Sequence[str], answer: str) -> str:
    quoted = "\n>\n".join(f"> {notice}" for notice in notices)
    return f"{quoted}\n\n{answer}".strip()


def render_collapsed(comment: BotComment) -> str:
    details = f"<details><summary>An earlier reply</summary>\n\n{comment.answer}\n\n</details>"
    return f"{MARKER}\n<!-- {comment.token} folded -->\n{details}"


def render_answer(
    result: Localization,
    file_count: int,
    similar: Sequence[FixedReport],
    urls: UrlBuilder,
    read_texts: Callable[[list[str], str], Mapping[str, str]],
) -> tuple[str, list[str]]:
    """Return the Markdown for up to `file_count` files of `result`, and the paths in it."""
    if not (files := result.select_shown_files(file_count)):
        return _NO_FILES, []
    commit = f"{_render_commit(result.commit, urls)} ({replace_unprintable(result.commit_reason)})"
    head = f". The head is now {_render_commit(result.head.commit, urls)}" if result.head else ""
    heading = _LOW_CONFIDENCE_HEADING if result.is_defect else _NO_DEFECT_HEADING
    heading = f"{_HEADING if result.answered else heading}, as of {commit}{head}:\n"
    footer = [*_render_commit_sections(result, urls), *_render_similar(similar, urls), _FOOTER]
    entries: dict[str, str] = {}
    remaining_length = _MAX_CHARACTERS - len(heading) - sum(map(len, footer))
    for file in files:
        bullet, lines = f"{len(entries) + 1}. ", [_render_file(file, result, urls)]
        for index, method in enumerate(_select_shown_methods(file, result, not entries)):
            lines.append(f"- {_render_method(method, result, urls)}")
            if not entries and not index:
                text = read_texts([method.path], result.commit).get(method.path, "")
                lines += (f"  {line}" for line in _render_matching_lines(method, text))
        if len(entry := bullet + f"\n{' ' * len(bullet)}".join(lines)) < remaining_length:
            entries[file.path] = entry
            remaining_length -= len(entry)
    return "\n".join([heading, *entries.values(), "", *footer]), list(entries)


def select_file_methods(
    file: FileSuggestion, methods: Sequence[MethodSuggestion]
) -> list[MethodSuggestion]:
    """Return the file's best method, and those that the reranker selected or that rank high."""
    in_file = [method for method in methods if method.path == file.path]
    if in_file and in_file[0].is_selected is not None:
        return in_file[:1] + [m for m in in_file[1:_MAX_FILE_METHODS] if m.is_selected]
    return in_file[:1] + [m for m in in_file[1:2] if m in methods[:_SECOND_METHOD_MAX_RANK]]


def _select_shown_methods(
    file: FileSuggestion, result: Localization, is_first_file: bool
) -> list[MethodSuggestion]:
    """The first file's best method needs any reason. Others must be selected, and checkable."""
    min_score = _MIN_METHOD_SCORE_RATIO * result.methods[0].score if result.methods else 0

    def is_selected(method: MethodSuggestion) -> bool:
        return method.score >= min_score if method.is_selected is None else method.is_selected

    shown: list[MethodSuggestion] = []
    uninformative = {SEMANTIC_REASON}
    for index, method in enumerate(select_file_methods(file, result.methods)):
        reason, is_first = method.reasons[0], is_first_file and not index
        if method.reasons != NO_EVIDENCE and (
            is_first or (is_selected(method) and reason not in uninformative)
        ):
            shown.append(method)
            if reason.startswith(_WORD_MATCH_PREFIX):  # The same words do not set a sibling apart.
                uninformative.add(reason)
    return shown


def _render_matching_lines(method: MethodSuggestion, text: str) -> list[str]:
    lines = text.split("\n")
    numbers = [
        n for n in ((method.line,) if method.line else method.matching_lines) if n <= len(lines)
    ]
    code = dedent("\n".join(lines[n - 1].rstrip().expandtabs(4) for n in numbers)).split("\n")
    rows = [f"{n}  {line}"[:_MAX_LINE_LENGTH] for n, line in zip(numbers, code, strict=False)]
    return format_code_block(rows) if rows else []


def _render_commit_sections(result: Localization, urls: UrlBuilder) -> Iterator[str]:
    if fix := result.already_fixed:
        release = "is not released yet"
        if fix.release:
            release = f"was first released in {format_code_span(fix.release)}"
        commit = f"{_render_commit(fix.commit, urls)} {format_code_span(fix.subject)}"
        yield f"**This may be fixed already** by {commit}, which {release}.\n"
    suspects = [c for c in result.suspect_commits[:_MAX_SUSPECTS] if c.score >= _MIN_SUSPECT_SCORE]
    if suspects and result.is_regression:
        yield "**Commits that may have caused it:**\n"
        for suspect in suspects:
            commit = f"{_render_commit(suspect.commit, urls)} {format_code_span(suspect.subject)}"
            reasons = _render_reasons(suspect.reasons[:2], urls)
            yield f"- {commit}{_render_probability(suspect.score)}: {reasons}"
        yield ""


def _render_similar(similar: Sequence[FixedReport], urls: UrlBuilder) -> list[str]:
    citations = ", ".join(  # Without titles, which may later be edited or made confidential.
        f"[issue {report.id}]({urls.build_issue_url(int(report.id))}) "
        f"(fixed in {_render_commit(report.fix_commit, urls)})"
        for report in similar
    )
    return [f"Possibly related, and fixed: {citations}.\n"] if similar else []


def _render_probability(probability: float | None) -> str:
    """Round to 5%, since the calibration is no better. A confirmed file needs no number."""
    if probability is None or probability == 1:
        return ""
    return f", {min(max(round(probability * 20), 1), 19) * 5}% likely"


def _render_reasons(reasons: Sequence[str], urls: UrlBuilder) -> str:
    def link_commit(match: re.Match[str]) -> str:
        return match[1] + _render_commit(match[2], urls)

    return "; ".join(_CITED_COMMIT.sub(link_commit, replace_unprintable(r)) for r in reasons)


def _render_commit(commit: str, urls: UrlBuilder) -> str:
    return f"[`{commit[:7]}`]({urls.build_commit_url(commit)})"


def _render_file(file: FileSuggestion, result: Localization, urls: UrlBuilder) -> str:
    suffix = _DELETED_SUFFIX if result.head else ""
    if result.head and (path := result.head.files[result.files.index(file)]):
        label = "now" if path == file.path else f"now {format_code_span(path)}"
        suffix = f" ([{label}]({urls.build_file_url(result.head.commit, path)}))"
    url = urls.build_file_url(result.commit, file.path)
    suffix += _render_probability(file.probability)
    return _render_line(file.path, url, suffix, _render_reasons(file.reasons[:2], urls))


def _render_method(method: MethodSuggestion, result: Localization, urls: UrlBuilder) -> str:
    suffix = _DELETED_SUFFIX if result.head else ""
    if result.head and (new := result.head.methods[result.methods.index(method)]):
        name = "" if new.name == method.name else f" {format_code_span(new.name)}"
        path = "" if new.path == method.path else f" in {format_code_span(new.path)}"
        url = urls.build_file_url(result.head.commit, new.path, (new.start_line, new.end_line))
        suffix = f" ([now{name}{path} at line {new.start_line}]({url}))"
    if line := method.line:
        line_url = urls.build_file_url(result.commit, method.path, (line, line))
        suffix = f", [line {line}]({line_url}){suffix}"
    url = urls.build_file_url(result.commit, method.path, (method.start_line, method.end_line))
    return _render_line(method.name, url, suffix, _render_reasons(method.reasons[:1], urls))


def _render_line(name: str, url: str, suffix: str, reasons: str) -> str:
    return f"[{format_code_span(name)}]({url}){suffix}: {reasons}"
