"""The model of `localizer.yml`. Run this module to print its JSON Schema."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, Literal

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, WithJsonSchema

MAX_ENTRIES = 200
_MAX_ENTRY_LENGTH = 255
# A pattern becomes a backtracking regex, whose time is exponential in its wildcard count.
_MAX_WILDCARDS, _MAX_WILDCARDS_PER_SEGMENT = 4, 3
_PATTERN_ERRORS = {
    r"^!?\.\.?/": "starts with `./` or `../`. Write it from the root, as in `/docs`.",
    r"\\[\w.]": "has a backslash. Separate directories with `/`.",
    r"\{[^{}]*,[^{}]*\}": "has braces, which gitignore does not expand. "
    "Write one pattern for each.",
    # Python reads these as nested sets, and git does not.
    r"(?<!\\)\[[^\]]*(?:\[|--|&&|~~|\|\|)": "has an unsupported `[...]`. List plain characters.",
}


def _validate_entry(entry: str) -> str:
    if len(entry) > _MAX_ENTRY_LENGTH:
        raise ValueError(f"which is too long. Keep to {_MAX_ENTRY_LENGTH} characters.")
    if entry.startswith(tuple("\u201c\u2018\u201e")):
        raise ValueError("in curly quotes. Use straight ones.")
    return entry


def _validate_pattern(pattern: str) -> str:
    """Reject a gitignore `pattern` that is slow, or does not match what its author intends."""
    segments = pattern.removeprefix("!").strip("/").split("/")
    counts = [segment.count("*") for segment in segments if segment not in ("*", "**")]
    wildcard_count = sum(counts) + segments[1:-1].count("**")
    if wildcard_count > _MAX_WILDCARDS or max(counts, default=0) > _MAX_WILDCARDS_PER_SEGMENT:
        raise ValueError("which has too many wildcards to match quickly. Use fewer `*`.")
    for regex, message in _PATTERN_ERRORS.items():
        if re.search(regex, pattern):
            raise ValueError(f"which {message}")
    with suppress(ValueError, re.error):
        if any(rule.include is not None for rule in GitIgnoreSpec.from_lines([pattern]).patterns):
            return pattern
    raise ValueError(
        "which is no gitignore pattern. Check its brackets, and escape a leading `#` as `\\#`."
    )


# An editor's YAML parser reads the labels `2024` and `no` as a number and a boolean.
_SCALAR = {"type": ["string", "number", "boolean"], "pattern": r"\S"}
_SCALAR_SCHEMA = {**_SCALAR, "maxLength": _MAX_ENTRY_LENGTH}
_LIST_SCHEMAS = [
    {"type": "array", "items": _SCALAR_SCHEMA, "maxItems": MAX_ENTRIES},
    {**_SCALAR_SCHEMA, "not": {"type": "string", "pattern": ","}},
    {"type": "null"},
]
_LIST_METADATA = Field(max_length=MAX_ENTRIES), WithJsonSchema({"anyOf": _LIST_SCHEMAS})
_Entry = Annotated[str, AfterValidator(_validate_entry)]
_Pattern = Annotated[_Entry, AfterValidator(_validate_pattern)]
Mode = Literal["auto", "on-demand", "shadow"]


class Config(BaseModel):
    """Localizer's options, in .github/localizer.yml or .gitlab/localizer.yml."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", title="localizer.yml", use_attribute_docstrings=True
    )

    mode: Mode = "auto"
    """auto comments on new issues, on-demand only answers /localize, shadow does neither."""
    require_labels: Annotated[tuple[_Entry, ...], *_LIST_METADATA] = ()
    """An automatic comment needs any one of these labels."""
    skip_labels: Annotated[tuple[_Entry, ...], *_LIST_METADATA] = ()
    """An issue with one of these labels gets no automatic comment."""
    ignore_paths: Annotated[tuple[_Pattern, ...], *_LIST_METADATA] = ()
    """Files that are never suggested, as .gitignore patterns."""
    files: int = Field(default=5, ge=1, le=10)
    """How many files a comment lists."""
    threshold: float | None = Field(default=None, ge=0, le=1)
    """The confidence that an automatic comment needs. The default is the model's."""
    llm: bool = True
    """false keeps this repository's code and reports from the bot owner's language model."""

    @property
    def ignore(self) -> Callable[[str], bool] | None:
        """The predicate for `ignore_paths`: one object for equal patterns, so caches can key it."""
        return _compile_patterns(self.ignore_paths) if self.ignore_paths else None

    def get_threshold(self, default: float) -> float:
        return default if self.threshold is None else self.threshold


@lru_cache(maxsize=1024)
def _compile_patterns(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    return GitIgnoreSpec.from_lines(patterns).match_file


def build_schema() -> dict[str, Any]:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **Config.model_json_schema(),
        "type": ["object", "null"],  # An empty file is valid.
    }


if __name__ == "__main__":
    print(json.dumps(build_schema(), indent=2))
