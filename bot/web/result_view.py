"""View models for a localization result, and the "Try it" form that displays one."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from textwrap import dedent
from typing import Any, NamedTuple

from flask import Response, request
from pygments.lexer import Lexer
from pygments.lexers import TextLexer, find_lexer_class_for_filename
from pygments.token import Token

from bot.core.markup import replace_unprintable
from bot.store.issues import MAX_REPORT_LENGTH
from bot.tasks.comment_format import select_file_methods
from bot.tasks.suggestions import deserialize_result, get_excerpt_key
from bot.web.app_factory import REPORT_TOO_LONG, render_page, split_code_spans
from localizer import FileSuggestion, Localization, MethodSuggestion, title_and_body

type HighlightedLine = list[tuple[str, str]]  # Pairs of (plain text, CSS class).

_CSS_CLASSES = {
    Token.Comment: "comment",
    Token.Literal.String: "string",
    Token.Literal.Number: "constant",
    Token.Keyword.Constant: "constant",
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.Name.Function: "name",
    Token.Name.Class: "name",
    Token.Name.Decorator: "name",
    Token.Name.Builtin: "constant",
}


class FileView(NamedTuple):
    suggestion: FileSuggestion
    rank: int
    head_path: str | None  # At the head commit of the ranking's time. None if deleted there.
    is_shown: bool  # In the comment.
    methods: list[tuple[MethodSuggestion, list[HighlightedLine]]]


@dataclass(frozen=True)
class ResultView:
    result: Localization
    threshold: float | None
    files: list[FileView]

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> ResultView:
        """Build a view from the `result`, `files`, `code` and `threshold` of `serialize_result`."""
        result, files = deserialize_result(fields["result"]), []
        for index, file in enumerate(result.files if fields["files"] else ()):
            head_path = result.head.files[index] if result.head else file.path
            methods = [
                (method, _highlight_excerpt(method, fields["code"]))
                for method in select_file_methods(file, result.methods)
            ]
            is_shown = file.path in fields["files"]
            files.append(FileView(file, index + 1, head_path, is_shown, methods))
        return cls(result, fields["threshold"], files)

    def match_paths(self, paths: Iterable[str]) -> list[tuple[str, FileView | None]]:
        """Pair each of `paths` with its ranked file, sorted by rank. Missed paths come last."""
        files = {path: f for f in self.files[::-1] for path in (f.suggestion.path, f.head_path)}
        pairs = ((path, files.get(path)) for path in paths)
        return sorted(pairs, key=lambda pair: pair[1].rank if pair[1] else math.inf)


def read_report_form() -> dict[str, str]:
    fields = ("title", "body", "ref")
    return {name: request.form.get(name, "").replace("\r\n", "\n") for name in fields}


def parse_report_form() -> dict[str, str] | None:
    """Return the submitted `title`, `body` and `ref`, or None if they exceed the length limit."""
    title, body, ref = read_report_form().values()
    if len(title + body + ref) > MAX_REPORT_LENGTH:
        return None
    if not title.strip():
        title, body = title_and_body(body)
    return {"title": title.strip(), "body": body, "ref": ref.strip()}


def render_try_page(
    ref_names: list[str] | None,
    outcome: dict[str, Any],
    status: int = 200,
    form: dict[str, str] | None = None,
) -> Response:
    """Render `form`, or the submitted one, with `outcome`: a `refusal` or a `preview_report`."""
    return render_page(
        "try",
        status,
        form=form or read_report_form(),
        ref_names=ref_names or [],
        error=outcome.get("refusal"),
        view=ResultView.from_fields(outcome) if "result" in outcome else None,
        skip_reason=outcome.get("objection"),
        max_length=MAX_REPORT_LENGTH,
        length_error=REPORT_TOO_LONG,
    )


def highlight_code(path: str, code: str, identifiers: Collection[str]) -> list[HighlightedLine]:
    """Tokenize `code`, adding the class "matched" to the words of `identifiers`."""
    words = {word.casefold() for name in identifiers for word in re.findall(r"\w+", name)}
    lines: list[HighlightedLine] = [[]]
    for kind, text in _get_lexer(PurePosixPath(path).suffix).get_tokens(code.replace("\r", " ")):
        css_class = next((name for base, name in _CSS_CLASSES.items() if base in kind.split()), "")
        if text.casefold() in words and css_class != "keyword":
            css_class += " matched"
        first, *others = ((replace_unprintable(part), css_class) for part in text.split("\n"))
        lines[-1].append(first)
        lines += ([other] for other in others)
    return lines


def _highlight_excerpt(method: MethodSuggestion, excerpts: dict[str, str]) -> list[HighlightedLine]:
    names = [part for text in method.reasons for part, is_code in split_code_spans(text) if is_code]
    code = dedent(excerpts.get(get_excerpt_key(method), ""))
    return highlight_code(method.path, code, names) if code else []


@lru_cache(64)
def _get_lexer(suffix: str) -> Lexer:
    lexer_class = find_lexer_class_for_filename(f"file{suffix}") or TextLexer
    # `startinline`, since the excerpt of a PHP method lacks the file's opening tag.
    return lexer_class(stripnl=False, ensurenl=False, tabsize=4, startinline=True)
