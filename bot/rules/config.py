"""Parses `localizer.yml` into a `Config`, or into error messages that name a line and a cause.

YAML is parsed only to nodes, which keep lines and spellings and expand no alias. Pydantic gets each
scalar as text, since YAML 1.1 reads `010` as 8, and `true` would be accepted as 1.
"""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import get_args

import yaml
from pydantic import ValidationError
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from bot.core.markup import format_code_span
from bot.rules.options import MAX_ENTRIES, Config, Mode

_MAX_FILE_BYTES, _MAX_DEPTH, _MAX_NODES = 64 * 1024, 8, 2000
_MAX_ERRORS, _MAX_QUOTE_LENGTH = 10, 40
_NUMBER_FORMATS = {
    "files": "a whole number from 1 to 10",
    "threshold": "a number from 0 to 1, such as `0.6`",
}
_QUOTING_HINT = 'Put a value that starts with a symbol in quotes, as in `"*.js"`.'
_SYNTAX_ERRORS = {  # By a substring of PyYAML's message.
    r"'\t'": "has a tab. Use spaces.",
    "'`'": "has a backtick. Remove the code fence, and put values in straight quotes.",
    "alias": f"has a value that starts with `*`. {_QUOTING_HINT}",
    "cannot start any token": f"has a value that starts with a reserved symbol. {_QUOTING_HINT}",
    "a tag": f"has a value that starts with `!`. {_QUOTING_HINT}",
    "escape": "has a backslash in double quotes. Use `/` in paths, or single quotes.",
    "quoted scalar": "has a quote that is not closed. Close it.",
    "flow sequence": "has a broken list. Write it as `[a, b]`, and quote values with symbols.",
}


class _ConfigError(Exception):
    """`message` is Markdown for a public comment: the cause, then the fix."""

    def __init__(self, message: str, mark: yaml.Mark | None = None) -> None:
        super().__init__(f", line {mark.line + 1}: {message}" if mark else f": {message}")


class _BoundedLoader(yaml.SafeLoader):
    depth = node_count = 0

    def compose_node(self, parent: Node | None, index: Node | int | None) -> Node:
        self.depth += 1
        self.node_count += 1
        if self.depth > _MAX_DEPTH or self.node_count > _MAX_NODES:
            raise _ConfigError(
                "the file is too deep or has too many values. Keep to keys and short lists."
            )
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def parse_config(path: str, content: bytes) -> tuple[Config | None, list[str]]:
    """Return `(config, [])` for valid `content`, else `(None, errors)` of a Markdown line each."""
    if len(content) > _MAX_FILE_BYTES:
        return None, [f"{format_code_span(path)}: the file is over 64 KB. Shorten it."]
    config, errors = _parse_content(content)
    if (excess := len(errors) - _MAX_ERRORS) > 0:
        errors = [*errors[:_MAX_ERRORS], f": and {excess} more. Fix those above first."]
    return config, [format_code_span(path) + error for error in errors]


@lru_cache(maxsize=256)
def _parse_content(content: bytes) -> tuple[Config | None, list[str]]:
    try:
        documents = _compose_documents(content)
    except _ConfigError as error:
        return None, [str(error)]
    options: dict[str, object] = {}
    errors = []
    for key_node, node in documents[0].value if documents else ():
        key = _get_text(key_node)
        try:
            if key not in Config.model_fields:
                hint = _suggest_choice(key, list(Config.model_fields))
                message = f"{_describe_node(key_node)} is no option. {hint}"
                raise _ConfigError(message, key_node.start_mark)
            if key in options:
                raise _ConfigError(f"`{key}` is set twice. Keep one.", key_node.start_mark)
            options[key] = None  # A repeated key is an error even after an invalid value.
            options[key] = _parse_option(key, node)
        except _ConfigError as error:
            errors.append(str(error))
    for document in documents[1:2]:
        message = "a second YAML document starts here. Remove the `---` before it."
        errors.append(str(_ConfigError(message, document.start_mark)))
    return None if errors else Config.model_validate(options), errors


def _compose_documents(content: bytes) -> list[Node]:
    """Return the non-empty documents, of which the first is a mapping."""
    try:
        nodes = [node for node in yaml.compose_all(content, _BoundedLoader) if not _is_null(node)]
    except yaml.reader.ReaderError as error:
        raise _ConfigError(
            f"the file has a control character or is not UTF-8, at position {error.position}. "
            "Save it as plain UTF-8 text."
        ) from None
    except yaml.MarkedYAMLError as error:
        raise _translate_syntax_error(error, content) from None
    except ValueError, OverflowError:  # PyYAML raises these for an escape beyond Unicode.
        raise _ConfigError(f"the file {_SYNTAX_ERRORS['escape']}") from None
    if nodes and not isinstance(nodes[0], MappingNode):
        hint = "Write each option as `key: value`, with a space after the colon."
        raise _ConfigError(f"the file is {_describe_node(nodes[0])}. {hint}", nodes[0].start_mark)
    return nodes


def _translate_syntax_error(error: yaml.MarkedYAMLError, content: bytes) -> _ConfigError:
    cause = f"{error.context} {error.problem}"
    message = next(
        (message for substring, message in _SYNTAX_ERRORS.items() if substring in cause),
        f"is not valid here ({_quote_text(error.problem or '')}). "
        "Check the indentation, and write each option as `key: value`.",
    )
    if "\xa0".encode() in content:
        message += " The file has no-break spaces too: replace them with plain spaces."
    # For an unclosed construct, `problem_mark` is lines after the cause.
    is_unclosed = re.search("quoted scalar|flow sequence|simple key", cause)
    mark = error.context_mark if is_unclosed else error.problem_mark
    return _ConfigError(f"the YAML {message}", mark)


def _parse_option(key: str, node: Node) -> object:
    """Return the validated value of `key`. Raise `_ConfigError` for its first error."""
    text, prefix = _get_text(node), f"`{key}` is {_describe_node(node)}"
    if key == "mode":
        value, hint = text or None, _suggest_choice(text, get_args(Mode))
    elif key == "llm":
        value = None if text.isdigit() else text  # The schema has no numbers here.
        hint = "Write `true` or `false`. Only the bot's owner chooses the model."
    elif number_format := _NUMBER_FORMATS.get(key):
        if isinstance(node, ScalarNode) and node.style:
            message = f"`{key}` is text. Write {number_format}, without quotes."
            raise _ConfigError(message, node.start_mark)
        value, hint = None if _is_null(node) else text, f"Write {number_format}."
    elif "," in text:
        raise _ConfigError(f"{prefix}, with a comma. Write a list: `[a, b]`.", node.start_mark)
    else:
        return () if _is_null(node) else _parse_list_option(key, node)
    try:
        return getattr(Config.model_validate({key: value}), key)
    except ValidationError:
        raise _ConfigError(f"{prefix}. {hint}", node.start_mark) from None


def _parse_list_option(key: str, node: Node) -> object:
    entries = node.value if isinstance(node, SequenceNode) else [node]
    for entry in entries:
        if message := _find_entry_error(entry):
            raise _ConfigError(f"`{key}` has {message}", entry.start_mark)
    try:
        return getattr(Config.model_validate({key: [e.value.strip() for e in entries]}), key)
    except ValidationError as error:
        details = error.errors()[0]
    if details["type"] == "too_long":
        message = f"{len(entries)} entries. Keep at most {MAX_ENTRIES}."
    else:
        node = entries[int(details["loc"][1])]
        message = f"{_quote_text(details['input'])}, {details['ctx']['error']}"
    raise _ConfigError(f"`{key}` has {message}", node.start_mark)


def _find_entry_error(node: Node) -> str | None:
    """Return a message if YAML has read the list entry `node` as anything but one string."""
    text = _get_text(node).strip()
    if isinstance(node, MappingNode):
        return 'a mapping. Put a value with a colon or braces in quotes, as in `"type: bug"`.'
    if not isinstance(node, ScalarNode):
        return "a list in a list. Flatten it, and put a value that starts with `[` in quotes."
    if node.tag.startswith("!"):
        return f"{_quote_text(node.tag)}, a tag to YAML. Put it in quotes."
    if _is_null(node) or not text:
        return "an empty entry. Remove it, or put a value that starts with `#` in quotes."
    # YAML joins lines that lack their dashes into one value.
    is_joined = node.start_mark.line != node.end_mark.line or re.match(r"-\D", text)
    if "\n" in text or (is_joined and not node.style):
        return f"{_quote_text(text)} as one value. Start each entry's line with `-` and a space."
    return None


def _is_null(node: Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null" and isinstance(node.value, str)


def _get_text(node: Node) -> str:
    return str(node.value) if isinstance(node, ScalarNode) else ""


def _describe_node(node: Node) -> str:
    if isinstance(node, ScalarNode):
        return _quote_text(node.value) if node.value else "empty"
    return "a list" if isinstance(node, SequenceNode) else "a mapping"


def _quote_text(text: str) -> str:
    return format_code_span(text[:_MAX_QUOTE_LENGTH] + "…" * (len(text) > _MAX_QUOTE_LENGTH))


def _suggest_choice(word: str, choices: Sequence[str]) -> str:
    if matches := get_close_matches(word[:_MAX_QUOTE_LENGTH].lower(), choices, 1):
        return f"Did you mean {format_code_span(matches[0])}?"
    return f"Use one of {', '.join(map(format_code_span, choices))}."
