"""Parses the rows of JSON Lines files."""

import json
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

_TEXT_KEYS = ("title", "body")
_SYNONYMS = ("summary", "subject", "text", "content", "message")
_MIN_KEY_SIMILARITY = 0.75


def parse_json_row(line: str, error_type: type[Exception]) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise error_type(f"Not valid JSON ({error}). Put one object on each line.") from None
    if not isinstance(row, dict):
        raise error_type("Not a JSON object. Put one object on each line.")
    return row


def normalize_keys(
    row: Mapping[str, Any], known_keys: Collection[str], error_type: type[Exception]
) -> dict[str, Any]:
    """Return `row` with its keys in lower case, and GitLab's `description` as part of `body`.

    Exports have many keys outside `known_keys`, so these raise `error_type` only if one seems to
    replace a missing `title` or `body`.
    """
    normalized: dict[str, Any] = {}
    for raw_key, value in row.items():
        key = raw_key.strip().casefold()
        key = "body" if key == "description" else key
        previous = normalized.get(key)
        if previous in (None, "", value):
            normalized[key] = value
        elif key == "body" and isinstance(previous, str) and isinstance(value, str):
            normalized[key] = f"{previous}\n\n{value}"
        elif key in known_keys and value not in (None, ""):
            raise error_type(f'"{key}" is given twice, with different values. Remove one.')
    missing_keys = [key for key in _TEXT_KEYS if key not in normalized]
    for key, value in normalized.items():
        if key in known_keys or not isinstance(value, str):
            continue
        misspelled = get_close_matches(key, missing_keys, 1, _MIN_KEY_SIMILARITY)
        is_prose = len(value.split(maxsplit=1)) > 1 and not value[:1].isdigit()  # Not a date.
        if expected := misspelled or (missing_keys if is_prose or key in _SYNONYMS else []):
            raise error_type(
                f'The row has no "{expected[0]}", and {key[:80]!r} is not a known key. '
                f'Rename it, or add "{expected[0]}".'
            )
    return normalized
