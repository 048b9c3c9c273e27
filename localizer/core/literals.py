"""Extracts the parts of a string literal that a report can quote: message text and keys."""

import re

_PLACEHOLDER = re.compile(
    r"%(?:\(\w{0,60}\)|\[\d\]|\d\$|<\w{1,60}>)?[-+#0]{0,3}[\d*]{0,3}(?:\.[\d*]{1,3})?[hlzj]{0,2}[A-Za-z@]"
    r"|[$#%]?\{[^{}]{0,200}(?:\{[^{}]{0,200}\}[^{}]{0,200})?\}"  # Format strings and interpolation
    r"|\$\w{1,60}(?:->\w{1,60})?|\\\([^()]{0,200}(?:\([^()]{0,200}\)[^()]{0,200})?\)"
    r"|\\n"  # A report's lines are matched one by one, so a line break also splits.
)
_ESCAPE = re.compile(r"\\[rt]")
_WORD = re.compile(r"[^\W\d_]+")
_NOT_IN_KEY = re.compile(r"[\W_]+")
_BARE_KEY = re.compile(r"-{0,2}[A-Za-z][\w.-]{2,80}")
# A flag in a usage line, and a Go struct's tag.
_EMBEDDED_KEY = re.compile(r"""(?:(?:^|, ?|\|)--|\b[a-z]{2,20}:\\?")([A-Za-z][\w.-]{2,80})""")
_MIN_MESSAGE_WORDS = 2


def split_message_words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def extract_message_fragments(literal: str) -> list[str]:
    """Return the word sequences between the placeholders of `literal`, if it is a message."""
    if " " not in literal:
        return []
    fragments = list(map(split_message_words, _PLACEHOLDER.split(_ESCAPE.sub(" ", literal))))
    is_message = sum(map(len, fragments)) >= _MIN_MESSAGE_WORDS
    return [" ".join(words) for words in fragments if words] if is_message else []


def normalize_key(name: str) -> str:
    """Map `--dry-run`, `dry_run`, `dryRun` and `DRY_RUN` to the same key."""
    return _NOT_IN_KEY.sub("", name).lower()


def extract_keys(literal: str) -> list[str]:
    names = [literal] if _BARE_KEY.fullmatch(literal) else _EMBEDDED_KEY.findall(literal)
    return [normalize_key(name) for name in names]
