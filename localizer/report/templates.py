"""Recognizes the text that a repository's issue templates insert into every report."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import yaml

from localizer.report.normalization import normalize_characters

TEMPLATE_PATH = re.compile(
    r"(?i)(?:\.github/|docs/|\.gitlab/)?issue_templates?(?:/[^/]+)?(?:\.(?:md|txt|ya?ml))?"
)
_WORD = re.compile(r"[^\W_]+")
_CHECKBOX = re.compile(r"\[[xX]\]")
_LINK_TARGET = re.compile(r"\]\([^()\s]{1,500}\)")
# `OS (e.g. from /etc/os-release):` and `[Bug]` are labels, with a value on the same line.
_LABEL_END = re.compile(r":(?!//)|[?\]]")
_FRONT_MATTER = re.compile(r"\A---\n(.*?)\n---\n", re.DOTALL)
_MAX_LINE_LENGTH = 1000
_MAX_LABEL_ENDS = 4
_MAX_FORM_ITEMS = 100  # YAML aliases can expand a list exponentially.


class Templates:
    def __init__(self, files: Mapping[str, str] | None = None) -> None:
        lines = {
            line.strip(" \t*_")
            for path, content in (files or {}).items()
            for text in _extract_template_texts(path, normalize_characters(content))
            for line in text.splitlines()
        }
        self._lines = {_normalize_line(line) for line in lines} - {""}
        self._labels = {_normalize_line(label) for line in lines for label in _find_labels(line)}

    def contains_line(self, line: str) -> bool:
        is_candidate = bool(self._lines) and len(line) < _MAX_LINE_LENGTH
        return is_candidate and _normalize_line(line) in self._lines

    def strip_label(self, line: str) -> str:
        """Return `line` without the longest template label that it starts with."""
        for label in reversed(_find_labels(line)) if self._labels else ():
            if (key := _normalize_line(label)) and key in self._labels:
                return line.removeprefix(label)
        return line


def _find_labels(line: str) -> list[str]:
    ends = _LABEL_END.finditer(line, 0, _MAX_LINE_LENGTH)
    return [line[: end.end()] for end in islice(ends, _MAX_LABEL_ENDS)]


def _normalize_line(line: str) -> str:
    return " ".join(_WORD.findall(_LINK_TARGET.sub(" ", _CHECKBOX.sub("", line)).lower()))


def _extract_template_texts(path: str, content: str) -> Iterator[str]:
    yaml_text = content
    if not path.lower().endswith((".yml", ".yaml")):
        front_matter = _FRONT_MATTER.match(content)
        yaml_text = front_matter[1] if front_matter else ""
        yield content[front_matter.end() if front_matter else 0 :]
    # The forge does not offer a malformed template, so no report contains its text.
    with suppress(yaml.YAMLError, RecursionError):
        values = _extract_form_texts(yaml.load(yaml_text, yaml.BaseLoader))
        yield from (value for value in values if isinstance(value, str))


def _extract_form_texts(form: Any) -> Iterator[Any]:
    """Skip descriptions and placeholders, which reports omit, and dropdowns, which are input."""
    yield _get_field(form, "title")
    for item in _get_items(form, "body"):
        attributes = _get_field(item, "attributes")
        yield _get_field(attributes, "label")
        if _get_field(item, "type") != "markdown":
            yield _get_field(attributes, "value")
        yield from (_get_field(option, "label") for option in _get_items(attributes, "options"))


def _get_field(mapping: Any, key: str) -> Any:
    return mapping.get(key) if isinstance(mapping, dict) else None


def _get_items(mapping: Any, key: str) -> list[Any]:
    items = _get_field(mapping, key)
    return items[:_MAX_FORM_ITEMS] if isinstance(items, list) else []
