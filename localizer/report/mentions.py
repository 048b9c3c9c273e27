"""Finds the paths, symbols, keys and file links that a report mentions."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from localizer.core.literals import normalize_key
from localizer.report.paths import PathParts, split_path

_MAX_MENTIONS = 2000
_PATH = re.compile(
    r"(?:\b[Ll]ines? (?P<before>\d{1,9}) (?:of|in) `?)?(?<![\w./\\%-])(?P<path>[\w./\\%-]{3,400}+)"
    r"(?:(?:[:(]|#L|[`\"']?,?\s{1,40}(?:at |on )?\(?(?:[Ll]ines? |L))(?P<first>\d{1,9})"
    r"(?:(?:-L?| to )(?P<last>\d{1,9}))?)?"
)
_IDENTIFIER = r"[^\W\d][\w$]{0,99}+"
_NAME = re.compile(rf"(?<![\w$]){_IDENTIFIER}(?:(?:\.|::|#|->|\\(?=[A-Z])){_IDENTIFIER}){{0,12}}")
# `valid?`, `push!`, `Get-Item` and `parse-args`.
_PUNCTUATED_NAME = re.compile(r"(?<![\w-])[^\W\d]\w{0,99}+(?:(?:->?\w{1,99}+){1,8}+[?!]?|[?!])")
_SEPARATOR = re.compile(r"\.|::|#|->|\\")
_COMPOUND = re.compile(r"_|[a-z][A-Z]|[A-Z]{2}[a-z]{2}")
_INLINE_CODE = re.compile(r"(?<!`)`([^`\n]{1,200})`(?!`)")
_IMPORT = re.compile(
    r"\bfrom (?P<python>[\w.]{1,200}+) import \(?(?P<python_names>[\w, ]{1,500})"
    r"|\buse (?P<rust>[\w:]{1,200}+)\{(?P<rust_names>[\w,\s]{1,500})"
    r"|(?:\{(?P<js_names>[\w$,\s]{1,500}+)\} {0,4}(?:= {0,4})?)?"
    r"\b(?:from|import|require)[ (]['\"](?P<js>[\w@./-]{1,200}+)['\"]"
)
_DEFINITION = re.compile(
    r"\b(?:def|defp|class|function|func|fun|fn|struct|enum|trait|interface) {1,4}"
    rf"({_IDENTIFIER})(?= {{0,4}}[(:{{<]| extends | do\b)"
)
_KEY = re.compile(r"(?<![\w.-])(?P<dashes>--)?(?P<key>[A-Za-z]\w{0,80}+(?:[.-]\w{1,80}+){0,8}+)")
_COMPOUND_KEY = re.compile(r"[_.-]|[a-z][A-Z]")
_ASSIGNMENT = re.compile(r"""["']?(?::\s| ?=)""")

URL = re.compile(r"\bhttps?://[^\s<>\"'`()\[\]]{1,2000}+")
# GitHub writes a range as #L3-L9, and GitLab, after `/-/`, as #L3-9.
_FILE_URL = re.compile(
    r"https?://(?:raw\.githubusercontent\.com/[^/]+/(?P<raw>[^/]+)"
    r"|[^/]+/(?:[^/]+/){1,20}?(?P<repository>[^/]+?)(?:/-)?/(?:blob|blame|raw|tree))"
    r"/(?:refs/(?:heads|tags)/)?(?P<rest>[^?#]+)(?:\?[^#]*)?"
    r"(?:#L(?P<first>\d{1,9})(?:C\d+)?(?:-L?(?P<last>\d{1,9}))?)?"
)
_UNINFORMATIVE_URL = re.compile(
    r"/(?:issues|pulls?|merge_requests|commits?|compare|discussions|releases|actions|runs|jobs"
    r"|user-attachments|assets|files|uploads)/|\.(?:png|jpe?g|gif|svg|webp|mp4|mov)$"
    r"|//(?:(?:www|gist)\.)?git(?:hub|lab)\.com/|githubusercontent\.com"
)
_HOST = re.compile(r"https?://[^/]*")
_PUNCTUATION = ".,;:!?*_"


class ReportSections(NamedTuple):
    title: str
    prose: str
    code: str

    def iterate_weighted_texts(self) -> Iterator[tuple[str, float, bool]]:
        """Yield (text, weight, is_inline_code). A name that was typed on purpose weighs more."""
        yield self.title, 2.0, False
        yield " ".join(_INLINE_CODE.findall(self.title)), 2.0, True
        yield " ".join(_INLINE_CODE.findall(self.prose)), 1.0, True
        yield self.prose, 0.6, False
        yield self.code, 0.6, False


class PathMention(NamedTuple):
    path: PathParts
    lines: tuple[int, int] | None
    weight: float


class SymbolMention(NamedTuple):
    name: str
    owners: PathParts  # The qualifiers: `lang` and `Parser` in `lang.Parser.parse`.
    weight: float


class KeyMention(NamedTuple):
    text: str  # A command-line flag, a configuration key or an environment variable.
    weight: float


class FileLink(NamedTuple):
    repository: str
    ref_and_path: PathParts  # A ref may contain slashes, so splitting these needs the repository.
    lines: tuple[int, int] | None


def find_paths(sections: ReportSections) -> list[PathMention]:
    """Return candidate file paths, which are not checked against the repository."""
    weights: dict[tuple[PathParts, tuple[int, int] | None], float] = {}
    for text, weight in ((sections.title, 1.0), (sections.prose, 1.0), (sections.code, 0.5)):
        for match in _PATH.finditer(text):
            raw_path = match["path"].rstrip(".")
            if ("." in raw_path or "/" in raw_path) and (path := split_path(raw_path)):
                first = match["first"] or match["before"]
                lines = (int(first), int(match["last"] or first)) if first else None
                weights.setdefault((path, lines), weight)
    return [PathMention(*location, weight) for location, weight in weights.items()]


def find_symbols(sections: ReportSections) -> list[SymbolMention]:
    """Return the names that are imported or look like code, and each of their qualifiers."""
    symbols: dict[PathParts, SymbolMention] = {}
    for text, weight, is_code in sections.iterate_weighted_texts():
        matches = (match for match in _NAME.finditer(text) if is_code or _is_symbol(match))
        qualified_names = [tuple(_SEPARATOR.split(match[0])) for match in matches]
        punctuated_names = [(name,) for name in _PUNCTUATED_NAME.findall(text)] if is_code else []
        for names in [*_find_imports(text), *qualified_names, *punctuated_names]:
            for index, name in enumerate(names):
                if len(name) > 2 and (key := names[: index + 1]) not in symbols:
                    symbols[key] = SymbolMention(name, names[:index], weight)
    return list(symbols.values())[:_MAX_MENTIONS]


def find_defined_names(sections: ReportSections) -> frozenset[str]:
    return frozenset(_DEFINITION.findall(sections.code)) - set(re.findall(r"\w+", sections.title))


def find_keys(sections: ReportSections) -> list[KeyMention]:
    keys: dict[str, KeyMention] = {}
    for text, weight, is_code in sections.iterate_weighted_texts():
        for match in _KEY.finditer(text):
            is_assigned = is_code and _ASSIGNMENT.match(text, match.end())
            if match["dashes"] or is_assigned or _COMPOUND_KEY.search(match["key"]):
                keys.setdefault(normalize_key(match["key"]), KeyMention(match[0], weight))
    return list(keys.values())[:_MAX_MENTIONS]


def find_file_links(text: str) -> list[FileLink]:
    links = []
    for url in URL.findall(text):
        match = _FILE_URL.match(url.rstrip(_PUNCTUATION))
        if match and len(parts := split_path(match["rest"])) > 1:
            lines = (int(first), int(match["last"] or first)) if (first := match["first"]) else None
            links.append(FileLink(match["raw"] or match["repository"], parts, lines))
    return list(dict.fromkeys(links))


def reduce_urls(text: str) -> str:
    """Replace each URL with the parts that may name code: an endpoint or a documented symbol."""
    return URL.sub(_reduce_url, text)


def _reduce_url(match: re.Match[str]) -> str:
    url = match[0].rstrip(_PUNCTUATION)
    if file := _FILE_URL.match(url):
        # Joined with spaces, so that another repository's file does not match a path in this one.
        return " ".join(split_path(file["rest"].rpartition(".")[0])[1:][-2:])
    if _UNINFORMATIVE_URL.search(url):
        return " "
    return " ".join(unquote(_HOST.sub("", url)).split("/")[-3:])


def _find_imports(text: str) -> Iterator[PathParts]:
    for match in _IMPORT.finditer(text):
        module = tuple(re.findall(r"[\w$-]+", match["python"] or match["rust"] or match["js"]))
        names = match["python_names"] or match["rust_names"] or match["js_names"] or ""
        yield module
        yield from ((*module, name.split()[0]) for name in names.split(",") if name.strip())


def _is_symbol(match: re.Match[str]) -> bool:
    """Return whether `match` is qualified, compound, called, or capitalized within a sentence."""
    word, text = match[0], match.string
    if _SEPARATOR.search(word) or _COMPOUND.search(word) or text.startswith("(", match.end()):
        return True
    return word.istitle() and text[max(0, match.start() - 2) : match.start()].strip().islower()
