"""Reads what a report says about a regression: what worked, what broke, and what it blames."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Literal, NamedTuple

from localizer.core.errors import ReportError
from localizer.core.literals import normalize_key
from localizer.core.text import format_code_span
from localizer.git.log import (
    COMMIT_ID,
    ResolvedCommit,
    find_pull_request_commits,
    find_unreachable_commits,
    list_commits_between,
    list_tags,
    resolve_commits,
)
from localizer.index.indexer import Indexer
from localizer.index.project import ProjectMetadata
from localizer.pipeline.commit_choice import LocateRequest
from localizer.pipeline.versions import FAULT_ABSENT, VERSION, Releases, ReleaseVersion

_MAX_MENTIONS, _MAX_BLAMED, _CONTEXT_LENGTH = 500, 3, 120
_CHANGE = re.compile(
    r"https?://[^\s/]{1,100}+/(?:[\w.-]{1,100}+/){1,20}?(?P<repository>[\w.-]{1,100}+)(?:/-)?/"
    r"(?:commit/(?P<linked_id>[0-9a-f]{7,64})|(?:pull|merge_requests)/(?P<linked_number>\d{1,9}))"
    r"|(?<![\w/&])[#!](?P<number>\d{1,9})\b|(?<![\w#/.-])(?P<id>[0-9a-f]{7,64}+)(?![\w-])"
)
# Cues are matched on lower-case words, without the project's name and these words.
_FILLER = re.compile(
    "v|the|a|this|that|it|version|release|tag|commit|revision|[pm]r|pull|merge|request"
)
_WORD = re.compile(r"[\w'-]+|[.;!?](?= )")
_WORKED = r"(?:work(?:s|ed|ing)?|fine|ok|pass(?:es|ed))(?: (?!but|not|now|fail|br[oe])[\w']+){0,3}?"
_NEGATION = r"(?<!not )(?<!n't )(?<!longer )(?<!stopped )(?<!stops )(?<!never )"
_GOOD_BEFORE = re.compile(
    rf"\b(?:(?:{_NEGATION}{_WORKED}|{FAULT_ABSENT}) (?:in|on|with|at|under|using|up to)"
    r"|(?:upgrad|updat|migrat|regress)\w+ from|last (?:known )?(?:good|working)(?: is| was)?"
    r"|(?:downgrad\w+|revert\w*|back|pinn\w+) to)$"
)
_GOOD_AFTER = re.compile(r"(?:(?:all|everything|still|is|was) ){0,3}(?:work(?:s|ed)|fine|ok)\b")
_BROKE = r"regress\w+|introduced|caused|broke|started|began|appeared"
_FIRST_BAD_BEFORE = re.compile(
    rf"\b(?:(?:{_BROKE})(?: [\w']+)? (?:in|by|with|at)|broken by|starting (?:with|from|in)|as of"
    rf"|{_WORKED} (?:before|until|prior to)|bisect\w*(?: \w+){{0,3}} to"
    r"|first (?:bad|broken)(?: is)?"
    r"|culprit(?: is)?|(?<!deprecated )(?<!available )(?<!supported )(?<!fixed )since)$"
)
_FIRST_BAD_AFTER = re.compile(r"(?:broke|introduced|caused|is first bad)\b")
_REGRESSION = re.compile(
    r"(?i)\b(?:regress(?:ed|ions?)\b(?! (?:model|test|task|loss))|used to work|no longer"
    r"|stopped working|(?:after|since) (?:\w+ )?(?:upgrad|updat)\w+|worked (?:fine )?before)"
)


class _Mention(NamedTuple):
    role: Literal["good", "first_bad"]
    match: re.Match[str]


@dataclass(frozen=True)
class Regression:
    """`commits` holds the range that has the cause, or None if the range is unknown."""

    is_reported: bool
    blamed: Collection[str] = ()
    commits: frozenset[str] | None = None
    range_reason: str = ""


def read_regression(
    request: LocateRequest, project: ProjectMetadata, indexer: Indexer
) -> Regression:
    """Raise `ReportError` if the request's own range is empty."""
    objects, bad = indexer.objects, request.choice.commit
    text = "\n".join([request.report.title, *(p.text for p in request.report.passages)])
    mentions = list(_find_mentions(text, project.names))
    blamed = _resolve_blamed(mentions, request, indexer)
    bounds = [request.good] if request.good else []
    if not request.good and mentions:
        bounds, bad = _resolve_bounds(mentions, request, project, indexer)
    for good in sorted(bounds, key=lambda bound: -bound.timestamp):
        label = format_code_span(
            good.commit[:7] if COMMIT_ID.fullmatch(good.revision) else good.revision[:100]
        )
        if commits := frozenset(list_commits_between(objects, good.commit, bad)):
            return Regression(True, blamed, commits, f"came after {label}")
        if request.good:
            raise ReportError(f"The good revision {label} contains {bad[:12]}. Name an older one.")
    return Regression(bool(blamed or _REGRESSION.search(text)), blamed)


def _find_mentions(text: str, names: Collection[str]) -> Iterator[_Mention]:
    def join_words(part: str) -> str:
        words = _WORD.findall(part.lower())
        return " ".join(
            w for w in words if not _FILLER.fullmatch(w) and normalize_key(w) not in names
        )

    matches = (islice(pattern.finditer(text), _MAX_MENTIONS) for pattern in (VERSION, _CHANGE))
    for match in chain(*matches):
        start, end = match.span()
        before = join_words(text[max(0, start - _CONTEXT_LENGTH) : start])
        after = join_words(text[end : end + _CONTEXT_LENGTH].partition("\n")[0])
        repository = match.groupdict().get("repository")
        if repository and normalize_key(repository) not in names:
            continue
        if _FIRST_BAD_BEFORE.search(before) or _FIRST_BAD_AFTER.match(after):
            yield _Mention("first_bad", match)
        elif _GOOD_BEFORE.search(before) or _GOOD_AFTER.match(after):
            yield _Mention("good", match)


def _select_groups(mentions: Collection[_Mention], role: str, name: str) -> list[str]:
    matches = (m.match for m in mentions if m.role == role and m.match.re is _CHANGE)
    return list(dict.fromkeys(filter(None, (m[name] or m[f"linked_{name}"] for m in matches))))


def _resolve_blamed(
    mentions: Collection[_Mention], request: LocateRequest, indexer: Indexer
) -> set[str]:
    """Only ancestors count: another commit may be from a fork, or from a replay's future."""
    objects, tips = indexer.objects, {request.head, request.choice.commit}
    named = resolve_commits(objects, _select_groups(mentions, "first_bad", "id"))
    commits = {each.commit for each in named[:_MAX_BLAMED]}
    commits -= find_unreachable_commits(objects, commits, tips)
    for number in _select_groups(mentions, "first_bad", "number")[:_MAX_BLAMED]:
        commits.update(find_pull_request_commits(objects, int(number), request.head))
    return commits


def _resolve_bounds(
    mentions: Collection[_Mention],
    request: LocateRequest,
    project: ProjectMetadata,
    indexer: Indexer,
) -> tuple[list[ResolvedCommit], str]:
    """Return the commits that worked, and the first that is known to fail."""
    objects, bad = indexer.objects, request.choice.commit
    tags = list_tags(indexer.repository, request.as_of)
    releases = Releases(tags, project.names, project.directories)
    versions = {
        ReleaseVersion.from_match(match): role for role, match in mentions if match.re is VERSION
    }
    good_tags = [releases.find_tag("", v) for v, role in versions.items() if role == "good"]
    failing = [v for v, role in versions.items() if role != "good" and releases.find_tag("", v)]
    if failing:
        first_bad = resolve_commits(objects, [tags[releases.find_tag("", min(failing)) or ""]])
        if first_bad and not find_unreachable_commits(objects, [first_bad[0].commit], [bad]):
            bad = first_bad[0].commit
        good_tags.append(releases.find_previous_tag(min(failing)))
    names = {tags[tag]: tag for tag in good_tags if tag}
    named = resolve_commits(objects, [*names, *_select_groups(mentions, "good", "id")])
    return [each._replace(revision=names.get(each.revision, each.commit)) for each in named], bad
