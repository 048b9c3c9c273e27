"""Finds the project's own version among the numbers in a report, and its release tag."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import chain, islice
from typing import NamedTuple

from localizer.core.literals import normalize_key
from localizer.report.normalization import Passage

_STAGES = {
    **dict.fromkeys(["dev", "snapshot", "nightly", "x"], 0),
    **dict.fromkeys(["alpha", "a"], 1),
    **dict.fromkeys(["beta", "b"], 2),
    **dict.fromkeys(["milestone", "m", "preview", "pre"], 3),
    **dict.fromkeys(["rc", "cr"], 4),
    **dict.fromkeys(["", "final", "release", "ga"], 5),
    **dict.fromkeys(["post", "p"], 6),
}
_STAGE = (
    rf"(?:[-._]?(?P<stage>(?i:{'|'.join(filter(None, sorted(_STAGES, key=len, reverse=True)))}))"
    r"(?:[-._]?(?P<stage_number>\d{1,14}))?)?"
)
_TAG = re.compile(rf"(?P<prefix>.*?)(?P<numbers>\d{{1,9}}(?:[._]\d{{1,9}}){{1,4}}){_STAGE}")
_PLAIN_PREFIX = re.compile(r"(?:(?:^|[-_/@.])(?:releases?|rel|version|ver|v|r))*[-_/@.]?$", re.I)
VERSION = re.compile(
    rf"(?<![\d.])(?P<v>\b[vV]\.?)?(?P<numbers>\d{{1,9}}+(?:\.\d{{1,9}}+){{1,3}}+){_STAGE}(?![A-Za-z\d%]|\.\d)"
    r"(?P<later>[-.]\d{1,5}[-.]g[0-9a-f]{7})?"
)
_BRANCH_NAME = re.compile(r"\b(?:master|main|trunk|HEAD|nightly)\b(?![./(]\w|.{0,20}\d\.\d)")
_MAX_MENTIONS = 2000
_MAX_LABEL_LENGTH = 160
_FENCE = re.compile(r"\s*+(?:```|~~~)[\w+#-]*+\s*+")

# The words around a version identify its package, and say whether it has the bug.
_PARENTHESIZED = re.compile(r"\([^()]*\)")
_WORD = re.compile(r"[^\W\d_](?:[\w-]*[^\W_])?")
_VERSION_SYNONYM = re.compile(
    r"[-_]version|\b(?:versi(?:e|o|ón|one|ja|unea?)?|versão|verzi?[eaó]|wersja|sürümü?|phiên bản"
    r"|верси[яи]|版本号?|バージョン|버전)\b"
)
_SENTENCE_END = re.compile(r"[.!?;] ")
_VERSION_WORDS = frozenset({"version", "versions", "release", "ver", "semver", "tag"})
_PREPOSITIONS = frozenset({"in", "on", "with", "since", "using", "running", "under", "after"})
_FILLER = """
    v of from to at is are was it the a an my our your you i we m re am do did what which how and or
    also affected affects used use installed install information info number current currently
    latest stable output upgrade upgraded upgrading update updated updating as branch
    library package project gem crate artifactid de del della di du da do von van der la
"""
# Words that may stand between a name and its version.
_LINKING = _VERSION_WORDS | _PREPOSITIONS | frozenset(_FILLER.split())
_FIELD = re.compile(r"\W*\w[^:\n]{0,40}[:>]|.*\bInfo\b")
_GENERAL_HEADINGS = frozenset({"environment", "system", "details", "setup"})
_OF_NAME = re.compile(r"[\s`*)]{1,3}of ")
_PROPER_NAME = re.compile(r"[\s`*)]{1,3}[A-Z][A-Za-z]{2,}+(?!:? ?v?\d|:)")
_NEGATED = re.compile(
    r"(?:\bnot|n't|\bno longer|\bstopp?(?:ed|s)|\bnever)\W+(?:\w+\W+){0,2}$", re.I
)
_WORKS_BEFORE = re.compile(
    r"\b(?:work(?:s|ed|ing)?|fine|ok|passe[sd]|succeed(?:s|ed))\b[^.,;!?\n]{0,40}?"
    r"(?:\b(?:in|on|with|at|under|using|for|version)\b|:)[^.,;!?\n]{0,30}$",
    re.IGNORECASE,
)
_FAILURE_WORD = re.compile(
    r"\b(?:but|not|fail\w*|br[oe]a?k\w*|crash\w*|since|after|however|now|around)\b", re.IGNORECASE
)
FAULT_ABSENT = (
    r"(?:not|\w+n't|no) (?:\w+ )?"
    r"(?:happen|occur|reproduc|present|exist|crash|fail|problem|issue|case)\w*"
)
_OTHER_ROLE_BEFORE = re.compile(
    r"(?:\b(?:(?:fix(?:ed)?|added|introduced|deprecated?|removed?|land(?:ed)?|included|merged) "
    r"(?:in|by|with|for)|(?:downgrad\w+|revert\w*|back(?:port\w*)?)(?: \w+){0,3} to"
    r"|(?:upgrad|updat|migrat)\w+(?: \w+)? from|before|until|prior to|than|last (?:known )?good"
    rf"|{FAULT_ABSENT} (?:in|on|with)"
    r"|e\.g\.|for example,?))\W{0,3}(?:[\w-]+\W{1,3}){0,2}$|(?:<=?|>=|\w >|[≤≥]) ?$",
    re.IGNORECASE,
)
_REGRESSION = re.compile(r"\bintroduced (?:in|by|with)\b", re.IGNORECASE)
_WORKS_AFTER = re.compile(
    r"\W{0,3}(?:(?:it|this|that|all|everything|still|is|was) ){0,3}"
    r"(?:work(?:s|ed)|fine|ok)\b(?![^,;]{0,20}\bnot\b)",
    re.IGNORECASE,
)


class ReleaseVersion(NamedTuple):
    """Sorts oldest first. `2.1`, `2.1.0` and `2.1.0.Final` are equal."""

    numbers: tuple[int, ...]
    stage: int
    stage_number: int

    @property
    def is_final(self) -> bool:
        return self.stage >= _STAGES[""]

    @classmethod
    def from_match(cls, match: re.Match[str]) -> ReleaseVersion:
        numbers = [int(part) for part in re.split(r"[._]", match["numbers"])]
        while len(numbers) > 1 and not numbers[-1]:
            numbers.pop()
        stage = _STAGES[(match["stage"] or "").lower()]
        return cls(tuple(numbers), stage, int(match["stage_number"] or 0))


class Releases:
    """Tags by package and version. The project's main package has the empty name."""

    def __init__(
        self, tags: Iterable[str], names: Collection[str], directories: Collection[str]
    ) -> None:
        packages: defaultdict[str, dict[ReleaseVersion, str]] = defaultdict(dict)
        subpackages = set()
        # `v2.1.0` overrides `v2.1`, which may move with the series.
        for tag in sorted(tags, key=len):
            if match := _TAG.fullmatch(tag):
                prefix = _PLAIN_PREFIX.sub("", match["prefix"])
                packages[normalize_key(prefix)][ReleaseVersion.from_match(match)] = tag
                if normalize_key(prefix.rpartition("/")[2]) in directories:
                    subpackages.add(normalize_key(prefix))
        self._tags = dict(packages)
        # A prefix that names a directory is a monorepo package, with separate versions.
        main_packages = [package for package in packages if not package or package in names]
        if not main_packages:
            others = [name for name in packages if name not in subpackages or len(packages) == 1]
            main_packages = sorted(others, key=lambda package: len(packages[package]))[-1:]
        self._tags[""] = {
            version: tag
            for package in sorted(main_packages, reverse=True)
            for version, tag in packages[package].items()
        }
        aliases = dict.fromkeys([*filter(None, main_packages), *names], "")
        self.packages_by_name = {package: package for package in packages if package} | aliases

    def find_tag(self, package: str, version: ReleaseVersion) -> str | None:
        return self._tags[package].get(version)

    def list_final_tags(self) -> list[str]:
        """Return the main package's tags without pre-releases, by ascending version."""
        return [tag for version, tag in sorted(self._tags[""].items()) if version.is_final]

    def find_previous_tag(self, version: ReleaseVersion) -> str | None:
        older = (known for known in self._tags[""] if known < version and known.is_final)
        return self._tags[""][previous] if (previous := max(older, default=None)) else None

    def is_plausible(self, package: str, version: ReleaseVersion) -> bool:
        """Reject a number far above the tagged versions, such as an IP address or a price."""
        majors = [known.numbers[0] for known in self._tags[package]]
        return bool(majors) and version.numbers[0] <= max(majors) + 1


class MatchConfidence(IntEnum):
    """The confidence that a version belongs to the project."""

    FOREIGN = 0  # Python 3.11
    UNLABELED = 1  # It fails in 2.1.0
    LABELED = 2  # Version: 2.1.0
    NAMED = 3  # shop 2.1.0


class VersionOwner(NamedTuple):
    confidence: MatchConfidence
    package: str = ""


_FOREIGN = VersionOwner(MatchConfidence.FOREIGN)


class ReportLine(NamedTuple):
    text: str
    is_code: bool
    previous_text: str = ""
    is_previous_code: bool = False


class _Mention(NamedTuple):
    owner: VersionOwner
    version: ReleaseVersion | None  # None for the tip of a branch, or a build after a release.
    text: str


class Release(NamedTuple):
    text: str
    tag: str


def find_release(title: str, body: Sequence[Passage], releases: Releases) -> Release | None:
    """Return the version that the report is about, or None if the mentions conflict."""
    names = releases.packages_by_name
    parts = (_find_mentions(part, names) for part in ([Passage(title, False)], body))
    mentions = list(islice(chain(*parts), _MAX_MENTIONS))
    foreign = {mention.version for mention in mentions if mention.owner == _FOREIGN}
    mentions = [
        mention
        for mention in mentions
        if (mention.owner.confidence > MatchConfidence.UNLABELED or mention.version not in foreign)
        and (not mention.version or releases.is_plausible(mention.owner.package, mention.version))
    ]
    owners = (mention.owner for mention in mentions)
    best = max(owners, key=lambda owner: (owner.confidence, not owner.package), default=_FOREIGN)
    best_mentions = [mention for mention in mentions if mention.owner == best]
    versions = {mention.version: mention.text for mention in best_mentions if mention.version}
    is_ambiguous = best.confidence is MatchConfidence.LABELED and len(versions) > 1
    if not versions or is_ambiguous or not all(mention.version for mention in best_mentions):
        return None
    # Of two versions, the older is the one that the reporter upgraded from.
    newest = max(versions)
    tag = releases.find_tag(best.package, newest)
    return Release(versions[newest], tag) if tag else None


def _find_mentions(passages: Sequence[Passage], names: Mapping[str, str]) -> Iterator[_Mention]:
    line = ReportLine("", is_code=False)
    for passage in passages:
        for text in passage.text.split("\n"):
            if _FENCE.fullmatch(text) or not any(map(str.isalnum, text)):
                continue
            line = ReportLine(text, passage.is_code, line.text[-_MAX_LABEL_LENGTH:], line.is_code)
            find = _find_numbered_mentions if VERSION.search(text) else _find_branch_mentions
            yield from find(line, names)


def _find_numbered_mentions(line: ReportLine, names: Mapping[str, str]) -> Iterator[_Mention]:
    previous, previous_end = None, 0
    for match in VERSION.finditer(line.text):
        before, after = _get_surrounding_text(match)
        owner = _find_preceding_owner(before, line, names)
        between = before[previous_end - match.start() :]
        if previous and _has_same_owner(between, owner):
            owner = previous
        elif owner.confidence is MatchConfidence.UNLABELED and not match["v"]:
            # "It fails on 3.11" may refer to any package.
            owner = owner if match["numbers"].count(".") > 1 else _FOREIGN
        previous, previous_end = _find_following_owner(after, owner, names), match.end()
        label = before if _WORD.search(before) else f"{line.previous_text} {before}"
        if not is_unaffected(label, after):
            version = None if match["later"] else ReleaseVersion.from_match(match)
            yield _Mention(previous, version, match[0])


def _find_branch_mentions(line: ReportLine, names: Mapping[str, str]) -> Iterator[_Mention]:
    if not line.is_code and (match := _BRANCH_NAME.search(line.text)):
        before, after = _get_surrounding_text(match)
        owner = _find_preceding_owner(before, line, names)
        if owner.confidence is MatchConfidence.UNLABELED and before.endswith((" on ", " in ")):
            owner = owner._replace(confidence=MatchConfidence.LABELED)
        if owner.confidence >= MatchConfidence.LABELED and not is_unaffected(before, after):
            yield _Mention(owner, None, match[0])


def _get_surrounding_text(match: re.Match[str]) -> tuple[str, str]:
    start, end = match.span()
    before = match.string[max(0, start - _MAX_LABEL_LENGTH) : start]
    return before, match.string[end : end + _MAX_LABEL_LENGTH]


def _find_preceding_owner(before: str, line: ReportLine, names: Mapping[str, str]) -> VersionOwner:
    """Scan `before` backwards for one of `names`, or the previous line if `before` has no words."""
    starts_line = not _WORD.search(before)
    label = _PARENTHESIZED.sub(" ", line.previous_text if starts_line else before).rstrip()
    words, linking = _split_words(_SENTENCE_END.split(label)[-1]), set()
    while words and words[-1] in _LINKING and words[-1] not in names:
        linking.add(words.pop())
    if starts_line and not line.is_previous_code and not "".join(words).isascii():
        words = list(filter(str.isascii, words))  # In another script, only a name can be read.
        if not words:
            return VersionOwner(MatchConfidence.UNLABELED)
    if starts_line and len(words) > 2 and _VERSION_WORDS.isdisjoint([*words, *linking]):
        return _FOREIGN
    if named := _match_name(words, names):
        return named
    is_labeled = bool(linking & _VERSION_WORDS)
    if is_labeled and not words and not linking & _PREPOSITIONS:
        if not starts_line:
            return _find_bare_label_owner(line, names)
        return _FOREIGN if line.is_previous_code else VersionOwner(MatchConfidence.LABELED)
    # "It fails in 2.1.0", but not "upgrading numpy to 2.1.0".
    if line.is_code or (words and (not linking & _PREPOSITIONS or "from" in linking)):
        return _FOREIGN
    return VersionOwner(MatchConfidence.LABELED if is_labeled else MatchConfidence.UNLABELED)


def _find_following_owner(
    after: str, owner: VersionOwner, names: Mapping[str, str]
) -> VersionOwner:
    """Correct `owner` for "2.1.0 of numpy" and "in 22.04 LTS"."""
    has_of_phrase = owner.confidence < MatchConfidence.NAMED and _OF_NAME.match(after)
    if has_of_phrase or (
        owner.confidence is MatchConfidence.UNLABELED and _PROPER_NAME.match(after)
    ):
        words = [word for word in _split_words(after)[:4] if word not in _LINKING or word in names]
        return _match_name(words[:1], names) or _match_name(words[:2], names) or _FOREIGN
    return owner


def _has_same_owner(between: str, owner: VersionOwner) -> bool:
    """Return whether a version shares the previous one's package, as in "from 1.1 to 1.2"."""
    if owner.confidence is MatchConfidence.NAMED or _SENTENCE_END.search(between):
        return False
    return owner != _FOREIGN or _LINKING.issuperset(_split_words(between))


def _find_bare_label_owner(line: ReportLine, names: Mapping[str, str]) -> VersionOwner:
    """Classify a bare `Version:` label, which may continue a list about another package."""
    if _FIELD.match(line.previous_text):
        heading = [word for word in _split_words(line.previous_text) if word not in _LINKING]
        if named := _match_name(heading, names):
            return named
        if heading and _GENERAL_HEADINGS.issuperset(heading):
            return VersionOwner(MatchConfidence.LABELED)
        starts_list = line.previous_text.rstrip(" *").endswith((":", "-"))
        if starts_list or {"name", "browser"} & set(heading):
            return _FOREIGN
    return _FOREIGN if line.is_code else VersionOwner(MatchConfidence.LABELED)


def _match_name(words: Sequence[str], names: Mapping[str, str]) -> VersionOwner | None:
    """`PyTorch Lightning` names `pytorch-lightning`; `pytest-django` does not name `django`."""
    keys = (normalize_key("".join(words[-count:])) for count in (3, 2, 1))
    owners = (VersionOwner(MatchConfidence.NAMED, names[key]) for key in keys if key in names)
    return next(owners, None)


def _split_words(text: str) -> list[str]:
    return _WORD.findall(_VERSION_SYNONYM.sub(" version", text.lower()))


def is_unaffected(before: str, after: str, *, is_commit: bool = False) -> bool:
    """Return whether the text `before` and `after` a version says that it does not have the bug.

    "Introduced in" marks an affected commit, but an unaffected version.
    """
    if match := _OTHER_ROLE_BEFORE.search(before):
        return not (is_commit and _REGRESSION.match(match[0]))
    match = _WORKS_BEFORE.search(before)
    if match and not (_NEGATED.search(before[: match.start()]) or _FAILURE_WORD.search(match[0])):
        return True
    return bool(_WORKS_AFTER.match(after))
