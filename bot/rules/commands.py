"""Parses the `/localize` commands in a comment, and their arguments: a ref, or paths."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyromark

_NEWLINE = re.compile(r"\r\n?|\n")
_VERDICT = re.compile(r"(?:(confirm)|reject)[.,:!]?(?!\S)", re.IGNORECASE)
_QUOTES = "`\"'\u201c\u201d\u2018\u2019"
_PUNCTUATION = ".,;:!?"
_PATH = re.compile(
    r"`++([^`]++)`++|\"([^\"]++)\"|'([^']++)'"
    r"|\u201c([^\u201c\u201d]++)\u201d|\u2018([^\u2018\u2019]++)\u2019|([^\s,]++)"
)
_LINK = re.compile(r"\[([^\[\]]++)\]\(https?://[^\s()\[\]]*+\)")
_LINE_SUFFIX = re.compile(r"(?::\d+(?:[-:]\d+)?|#L\d+(?:-L?\d+)?)$")

_MAX_REF_LENGTH = 255
_REF = re.compile(r"\w[\w./@+~^-]*", re.ASCII)
_RANGE = re.compile(r"(\w\S{0,254}?)\.{2,3}(\w\S{0,254})")  # A ref cannot contain two dots.
_FILE = re.compile(r".*\.(?!x$)[a-z][a-z+]*(?:(?<=[a-z]{2})\d)?|.*/", re.IGNORECASE)
_UNAMBIGUOUS_REF = re.compile(
    r"v\d+|(?:v|[\w/.-]+[-/@]v?)?\d+\.(?:\d+|x)(?:[.+-]?[a-z\d]+)?(?:[.+-][a-z\d]+)*"
    r"|(?=.*\d)(?=.*[a-f])[\da-f]{7,64}|.+[~^]\d*|(?-i:HEAD)"
    r"|(?:refs|origin|upstream|tags|releases?|stable|feature|feat|fix|bugfix|hotfix)/.+",
    re.IGNORECASE,
)
_PRERELEASE = re.compile(r"v?[\d.]+(?:[.-](?:alpha|beta|rc|dev|post|pre|final|release)\d*)+", re.I)
_CODE = re.compile(r"\d{1,6}|\w*(?:[a-z][A-Z]|_)\w*|(?:src|lib|app|pkg|tests?|docs)/.*")
_FILLER_WORD = re.compile(
    r"please|pls|plz|thanks?|thx|ty|again|now|this|that|it|here|issue|bug|help|retry|rerun|refresh"
    r"|anyway|too|ok|okay",
    re.IGNORECASE,
)

_QUOTE_FENCE = re.compile(rb"^ {0,3}(>{3,})[ \t]*$", re.MULTILINE)
_HTML_TOKEN = re.compile(rb"<!--|-->|<(/?)(?:blockquote|pre|code)(?=[\s>])", re.IGNORECASE)
# The header that a mail client puts above a message that it quotes without `>`.
_MAIL_HEADER = re.compile(
    rb"[ \t]*+(?:-{2,}+ ?(?:Original|Forwarded) message"
    rb"|\**+(?:From|Von|De) ?:.{1,300}\n\**+(?:Sent|Date|To|Gesendet|Envoy\S{1,3}|Enviado) ?:"
    rb"|On (?=.{0,40}\d).{1,300}(?:\n.{0,300})?\bwrote:[ \t]*+\n(?!\s*+>))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class LocalizeCommand:
    arguments: str


@dataclass(frozen=True)
class VerdictCommand:
    confirms: bool
    paths: tuple[str, ...]


type Command = LocalizeCommand | VerdictCommand


def parse_commands(body: str, bot_login: str) -> list[Command]:
    return list(map(_parse_command, _find_arguments(_NEWLINE.split(body), bot_login).values()))


def strip_commands(body: str, bot_login: str) -> str:
    """Remove each `/localize` or `@LOGIN localize` from `body`, and keep its arguments.

    The paths of a `reject` are removed too, or they would count as named in the report.
    """
    lines = _NEWLINE.split(body)
    for index, arguments in _find_arguments(lines, bot_login).items():
        verdict = _VERDICT.match(arguments)
        lines[index] = "" if verdict and not verdict[1] else arguments
    return "\n".join(lines)


def has_only_commands(body: str, bot_login: str) -> bool:
    lines = _NEWLINE.split(body)
    return 0 < len(_find_arguments(lines, bot_login)) == sum(bool(line.strip()) for line in lines)


def get_first_word(arguments: str) -> str:
    return _strip_punctuation(next(iter(arguments.split(maxsplit=1)), ""))


def split_range(ref: str) -> tuple[str, str]:
    """Split `GOOD..BAD` or `GOOD...BAD`. A single ref has no good end."""
    match = _RANGE.fullmatch(ref)
    return (match[1], match[2]) if match else ("", ref)


def looks_like_ref(word: str, is_only_word: bool) -> bool:
    """Return whether `word`, which git cannot resolve, was clearly intended as a ref."""
    if len(word) > _MAX_REF_LENGTH or not _REF.fullmatch(word):
        return False
    if _FILE.fullmatch(word):
        return bool(_PRERELEASE.fullmatch(word))
    if _UNAMBIGUOUS_REF.fullmatch(word):
        return True
    return is_only_word and not (_FILLER_WORD.fullmatch(word) or _CODE.fullmatch(word))


def parse_paths(arguments: str) -> tuple[str, ...]:
    """Return the distinct paths in `arguments`, without quotes, links and line numbers."""
    paths = []
    for match in _PATH.finditer(_LINK.sub(r"\1", arguments)):
        *quoted, unquoted = match.groups("")
        # In `"a b.py":12`, the line number is a separate match, which becomes empty.
        path = _LINE_SUFFIX.sub("", "".join(quoted).strip() or _strip_punctuation(unquoted))
        if (path := path.removeprefix("./")) and unquoted != "and":
            paths.append(path)
    return tuple(dict.fromkeys(paths))


def _find_arguments(lines: list[str], bot_login: str) -> dict[int, str]:
    """Map the index of each line that is a command to its arguments."""
    login = re.escape(bot_login.removesuffix("[bot]"))
    prefix = re.compile(
        rf"[ \t]*+(?:/|@{login}(?:\[bot\])?[,:]?\s++/?)localize[.,:!?]*+(?!\S)", re.IGNORECASE
    )
    ends = {index: match.end() for index, line in enumerate(lines) if (match := prefix.match(line))}
    # Most comments have no candidate line, and need no Markdown parsing.
    indices = _find_unquoted_lines("\n".join(lines)) if ends else ()
    return {index: lines[index][ends[index] :].strip() for index in indices if index in ends}


def _parse_command(arguments: str) -> Command:
    if verdict := _VERDICT.match(arguments):
        return VerdictCommand(bool(verdict[1]), parse_paths(arguments[verdict.end() :]))
    return LocalizeCommand(arguments)


def _strip_punctuation(word: str) -> str:
    return word.lstrip(_QUOTES).rstrip(_QUOTES + _PUNCTUATION)


class _QuoteState:
    """Tracks the constructs that span Markdown blocks: GitLab's `>>>` quotes, and HTML."""

    _fence_length = _element_depth = 0
    _in_comment = False

    @property
    def is_open(self) -> bool:
        return bool(self._fence_length or self._element_depth or self._in_comment)

    def read_quote(self, quote: bytes) -> None:
        for length in map(len, _QUOTE_FENCE.findall(quote)):
            if not self._fence_length:
                self._fence_length = length
            elif length >= self._fence_length:
                self._fence_length = 0

    def read_html(self, html: bytes) -> None:
        for token in _HTML_TOKEN.finditer(html):
            if token[1] is None:
                self._in_comment = token[0] == b"<!--"
            elif not self._in_comment:
                self._element_depth = max(0, self._element_depth + (-1 if token[1] else 1))


def _find_unquoted_lines(markdown: str) -> Iterator[int]:
    """Yield the index of each line that starts in the prose of a top-level paragraph.

    The line separator in `markdown` must be LF.
    """
    source = markdown.encode(errors="replace")
    line_index = position = 0
    for start, is_paragraph in _iter_line_starts(source):
        if _MAIL_HEADER.match(source, start):
            return
        line_index += source.count(b"\n", position, start)
        position = start
        if is_paragraph:
            yield line_index


def _iter_line_starts(source: bytes) -> Iterator[tuple[int, bool]]:
    """Yield (offset, is in a paragraph). A mail header above a rule parses as a heading."""
    state = _QuoteState()
    block: object = None
    depth = 0
    options = pyromark.Options.ENABLE_TABLES
    for event, span in pyromark.events_with_range(source.decode(), options=options):
        start = None
        match event:
            case {"Start": tag}:
                depth += 1
                if depth == 1:
                    block = next(iter(tag)) if isinstance(tag, dict) else tag
                    start = span["start"]
            case {"End": _}:
                depth -= 1
                if depth == 0 and block == "BlockQuote":
                    state.read_quote(source[span["start"] : span["end"]])
            case {"Html": _} | {"InlineHtml": _} if block in ("HtmlBlock", "Paragraph"):
                state.read_html(source[span["start"] : span["end"]])
            case "SoftBreak" | "HardBreak":
                start = span["end"]
        if start is not None and block in ("Paragraph", "Heading") and not state.is_open:
            yield start, block == "Paragraph"
