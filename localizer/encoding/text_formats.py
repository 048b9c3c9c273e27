"""Formats reports and functions as input text for the encoder."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from posixpath import splitext
from typing import Any, Protocol

from localizer.core.terms import STOP_WORDS, WORD_PART, encode_utf8

_MAX_CHARACTERS_PER_TOKEN = 12
_MAX_REPORT_CHARACTERS = 512 * _MAX_CHARACTERS_PER_TOKEN
_MAX_CODE_BYTES = 4000
_MAX_PATH_WORDS = 12
_MAX_CODE_WORDS = 96
_MAX_FRAMES = 16
# Digits stay with their word, so that `conv2d` differs from `conv3d`.
_WORD = re.compile(rf"(?:{WORD_PART.pattern})\d{{0,3}}")


class ReportText(Protocol):
    """The part of `report.parser.Report`, which is in a higher layer, that the encoder reads."""

    @property
    def title(self) -> str: ...
    @property
    def body(self) -> str: ...
    @property
    def frames(self) -> Sequence[Any]: ...


@dataclass(frozen=True)
class TextFormat:
    """An adapter's manifest stores `name`, so a change to the text needs a new name."""

    name: str
    format_report: Callable[[ReportText], str]
    format_function: Callable[[str, str, bytes], str]  # Path, qualified name, code.
    report_tokens: int
    function_tokens: int


def truncate_text(text: str, max_tokens: int) -> str:
    """Drop text far beyond `max_tokens`, and replace surrogates, which tokenizers reject."""
    return encode_utf8(text[: max_tokens * _MAX_CHARACTERS_PER_TOKEN]).decode()


def _format_report_text(report: ReportText) -> str:
    return f"{report.title}\n{report.body}".strip()[:_MAX_REPORT_CHARACTERS]


def _format_report_with_frames(report: ReportText) -> str:
    lines = report.title, _join_frame_names(report), report.body
    return "\n".join(filter(None, lines)).strip()[:_MAX_REPORT_CHARACTERS]


def _join_frame_names(report: ReportText) -> str:
    """Return `module.function` for each frame outside the runtime, innermost first."""
    names = dict.fromkeys(
        f"{splitext(frame.path[-1])[0] if frame.path else ''}.{frame.function}"
        for frame in report.frames
        if frame.function and not frame.is_system
    )
    return " ".join(list(names)[:_MAX_FRAMES])


def _format_function_code(path: str, name: str, code: bytes) -> str:
    # Indentation would use up the token limit.
    collapsed = b" ".join(code[:_MAX_CODE_BYTES].split()).decode(errors="replace")
    return f"{path} {name}\n{collapsed}"


def _format_report_words(report: ReportText) -> str:
    """Return a line each for the title, the frames' names and the body.

    Identifiers are split as a function's are, so that both texts have the same tokens for them.
    """
    text = "\n".join([report.title, _join_frame_names(report), report.body])
    parts = text[:_MAX_REPORT_CHARACTERS].split("\n", 2)
    return "\n".join(f" {' '.join(_split_words(part))}" for part in parts)


def _format_function_words(path: str, name: str, code: bytes) -> str:
    """Return `path words / owner words . name words : other words of the code`."""
    owner, _, simple_name = name.rpartition(".")
    owner_words, name_words = _split_words(owner), _split_words(simple_name)
    path_words = [
        word for word in dict.fromkeys(_split_words(splitext(path)[0])) if word not in owner_words
    ][-_MAX_PATH_WORDS:]
    header_words = {*path_words, *owner_words, *name_words}
    code_text = code[: 2 * _MAX_CODE_BYTES].decode(errors="replace")
    code_words = [
        word
        for word in dict.fromkeys(_split_words(code_text))
        if len(word) > 1 and word not in STOP_WORDS and word not in header_words
    ][:_MAX_CODE_WORDS]
    # The leading space gives the first word the token that it has inside a sentence.
    return " ".join(["", *path_words, "/", *owner_words, ".", *name_words, ":", *code_words])


def _split_words(text: str) -> list[str]:
    return " ".join(_WORD.findall(text)).lower().split()


CODE_FORMAT = TextFormat("code-1", _format_report_text, _format_function_code, 512, 128)
WORDS_FORMAT = TextFormat("words-1", _format_report_words, _format_function_words, 512, 64)
FRAMES_FORMAT = replace(CODE_FORMAT, name="code-2", format_report=_format_report_with_frames)
TEXT_FORMATS = {item.name: item for item in (CODE_FORMAT, FRAMES_FORMAT, WORDS_FORMAT)}
