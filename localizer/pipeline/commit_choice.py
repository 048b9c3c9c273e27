"""Chooses the commit to read: one that the report names, its version's tag, or the head."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from localizer.core.literals import normalize_key
from localizer.core.results import CommitSource
from localizer.core.text import format_code_span
from localizer.git.log import ResolvedCommit, find_unreachable_commits, resolve_commits
from localizer.index.indexer import Indexer
from localizer.index.project import ProjectMetadata
from localizer.pipeline.versions import VERSION, Releases, find_release, is_unaffected
from localizer.report.mentions import URL, FileLink, find_file_links
from localizer.report.normalization import Passage, separate_identifiers
from localizer.report.parser import NormalizedReport

# `git describe` puts a g before the id. A UUID's groups and a Java object's hash are not ids.
_ID = re.compile(r"(?<![\w#])(?:(?<=[-.+])g)?(?P<id>[0-9a-f]{7,64}+)(?!\w|-[0-9a-f]{4}-)")
_ID_CUE = re.compile(
    r"(?:commit|revision|hash|blob|tree|\b(?:rev|sha|at|on|since|from))\W{0,20}$|`$|[-.+]g$",
    re.IGNORECASE,
)
_MAX_IDS = 200
_CONTEXT_LENGTH = 120
_TAGS = "refs/tags/"
_HEAD_REASON = "the head, as the report names no known commit or release"


class CommitChoice(NamedTuple):
    commit: str
    source: CommitSource
    reason: str


class LocateRequest(NamedTuple):
    """A report, the commit to rank for it, and the repository's `head` at the date `as_of`."""

    report: NormalizedReport
    choice: CommitChoice
    head: str
    as_of: datetime | None
    good: ResolvedCommit | None = None  # The last revision that worked, if the caller knows it.

    def fall_back_to_head(self, cause: str) -> LocateRequest:
        reason = f"the head; {self.choice.reason}, which {cause}"
        return self._replace(choice=CommitChoice(self.head, "head", reason))


def choose_commit(
    report: NormalizedReport, head: ProjectMetadata, indexer: Indexer, as_of: datetime | None
) -> CommitChoice:
    """Choose among the commits and tags that are dated up to `as_of`."""
    passages = [
        Passage(separate_identifiers(_remove_template_examples(text, head)), is_code)
        for text, is_code in [(report.title, False), *report.passages]
    ]
    text = "\n".join(passage.text for passage in passages)
    ids, links = _find_commit_ids(text), find_file_links(text)
    default = CommitChoice(head.commit, "head", _HEAD_REASON)
    if not (ids or links or VERSION.search(text)):
        return default
    objects, cutoff = indexer.objects, as_of.timestamp() if as_of else float("inf")
    refs = {
        ref.name: ref.target for ref in indexer.repository.list_refs() if ref.timestamp <= cutoff
    }
    tags = {name.removeprefix(_TAGS): refs[name] for name in refs if name.startswith(_TAGS)}

    reasons = {id_: f"the report names commit {format_code_span(id_[:12])}" for id_ in ids}
    for tag in _find_linked_tags(links, tags, head):
        reasons[tags[tag]] = f"the report links to a file at {format_code_span(tag)}"
    named = [each for each in resolve_commits(objects, list(reasons)) if each.timestamp <= cutoff]
    # A fork's commit can be in the object store too, so a branch or a tag must reach it.
    tips = {head.commit, *refs.values()}
    unreachable = find_unreachable_commits(objects, {each.commit for each in named} - tips, tips)
    if reachable := [each for each in named if each.commit not in unreachable]:
        newest = max(reachable, key=lambda each: each.timestamp)
        return CommitChoice(newest.commit, "commit", reasons[newest.revision])

    title, *body = [Passage(URL.sub(" ", text), is_code) for text, is_code in passages]
    release = find_release(title.text, body, Releases(tags, head.names, head.directories))
    if release and (tagged := resolve_commits(objects, [tags[release.tag]])):
        reason = "the report names version {}, tagged {}".format(*map(format_code_span, release))
        return CommitChoice(tagged[0].commit, "version", reason)
    return default


def _remove_template_examples(text: str, project: ProjectMetadata) -> str:
    """Remove versions and ids from template lines. Their labels stay: they identify a package."""
    return "\n".join(
        VERSION.sub("", _ID.sub("", line)) if project.templates.contains_line(line) else line
        for line in text.split("\n")
    )


def _find_commit_ids(text: str) -> list[str]:
    """Return possible commit ids. Logs hold many other hashes, so cued ids have a higher limit."""
    is_cued_by_id: dict[str, bool] = {}
    for match in _ID.finditer(text):
        if is_cued_by_id.get(commit_id := match["id"]):
            continue
        before = text[max(0, match.start() - _CONTEXT_LENGTH) : match.start()].rpartition("\n")[2]
        is_cued = bool(_ID_CUE.search(before[-30:]))
        is_mixed = not (commit_id.isdigit() or commit_id.isalpha())
        if is_cued or (is_mixed and len(is_cued_by_id) < _MAX_IDS):
            after = text[match.end() : match.end() + _CONTEXT_LENGTH]
            if not is_unaffected(URL.sub("", before), after, is_commit=True):
                is_cued_by_id[commit_id] = is_cued
        if len(is_cued_by_id) >= 2 * _MAX_IDS:
            break
    return list(is_cued_by_id)


def _find_linked_tags(
    links: Sequence[FileLink], tags: dict[str, str], project: ProjectMetadata
) -> Iterator[str]:
    for link in links:
        prefixes = ("/".join(link.ref_and_path[:count]) for count in (3, 2, 1))
        tag = next((prefix for prefix in prefixes if prefix in tags), None)
        if tag and normalize_key(link.repository) in project.names:
            yield tag
