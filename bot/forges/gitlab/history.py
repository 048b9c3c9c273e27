"""Reads issues in order of update, and determines the resolutions and fixes of closed ones."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple, Self

from bot.forges.errors import GoneError, RequestRejectedError, TemporaryForgeError
from bot.forges.gitlab.client import GitLabClient
from bot.forges.gitlab.schemas import (
    CommitSchema,
    ComparisonSchema,
    IssueSchema,
    MergeRequestSchema,
    NoteSchema,
    ProjectSchema,
    StateEventSchema,
)
from bot.forges.interface import (
    MAX_FIX_FILES,
    ClosedIssuePage,
    ForgeClosedIssue,
    ForgeFix,
    Resolution,
    has_dismissal_label,
)

_PAGE_SIZE = 10  # Each issue needs about five requests.
_CLOSING_DELAY = timedelta(minutes=10)  # A background job closes the issue after the push.
_MAX_TRUNCATION = timedelta(microseconds=999)  # The API truncates timestamps to milliseconds.
# System notes quote titles, checklist items, branches and file names in bold, code or a link.
_QUOTED_TEXT = re.compile(r"(?<!\S)(?:\*\*.*\*\*(?!\S)|<code\b.*</code>|\[.*\]\(\S*\))", re.DOTALL)

_DUPLICATE_NOTE = re.compile(r"marked this \w+( \w+)? as a duplicate of", re.IGNORECASE)
_EDIT_NOTE = re.compile(r"(<p>)?changed (the description|title)", re.IGNORECASE)
_RELATED_CHANGE_NOTE = re.compile(r"mentioned in commit|closed via (commit|merge)", re.IGNORECASE)
# State changes from before GitLab 13.2 remain system notes after a server is upgraded.
_CLOSED_BY_COMMIT_NOTE = re.compile(r"closed (?:via|by) commit ([0-9a-f]{7,64})\b", re.IGNORECASE)
_REOPENED_NOTE = re.compile(r"(status changed to )?reopened", re.IGNORECASE)

_CLOSING_KEYWORD = r"\b(?:(?:clos|resolv)(?:e|es|ed|ing)|(?:fix|implement)(?:e?s|ed|ing)?):? +"
_REFERENCE = re.compile(r"([\w./-]*)#(\d+)\b|https?://(\S+?)(?:/-)?/(?:issues|work_items)/(\d+)\b")
_CLOSING_STATEMENT = re.compile(
    rf"{_CLOSING_KEYWORD}(?:(?:issues? +)?(?:{_REFERENCE.pattern})(?: *, *| +)?(?:and +)?)+",
    re.IGNORECASE,
)


class IssueCursor(NamedTuple):
    """The position after the first `tie_count` issues that were updated at `updated_at`.

    It replaces offsets, which GitLab caps and which shift whenever an issue is updated.
    """

    updated_at: datetime | None = None
    tie_count: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        updated_at, tie_count = text.split()
        return cls(datetime.fromisoformat(updated_at), int(tie_count))

    def __str__(self) -> str:
        return f"{self.updated_at and self.updated_at.isoformat()} {self.tie_count}"

    def advance_past(self, issue: IssueSchema) -> IssueCursor:
        is_tie = issue.updated_at == self.updated_at
        return IssueCursor(issue.updated_at, self.tie_count + 1 if is_tie else 1)


def fetch_issue_page(
    client: GitLabClient,
    project: ProjectSchema,
    cursor: IssueCursor,
    since: datetime | None,
    page_size: int,
    **filters: Any,
) -> tuple[list[IssueSchema], bool]:
    """Return (issues after `cursor`, has next page), the most recently updated first."""
    page_index, offset = divmod(cursor.tie_count, page_size)
    issues, has_next_page = client.fetch_page(
        IssueSchema,
        f"{project.api_path}/issues",
        order_by="updated_at",
        sort="desc",
        updated_after=since and since.isoformat(),
        updated_before=cursor.updated_at and (cursor.updated_at + _MAX_TRUNCATION).isoformat(),
        per_page=page_size,
        page=page_index + 1,
        **filters,
    )
    # If a tie was updated since the last page, an older issue has shifted before `offset`.
    shifted = [issue for issue in issues[:offset] if issue.updated_at != cursor.updated_at]
    unread = shifted + issues[offset:]
    return unread, has_next_page and bool(unread)


def list_system_notes(
    client: GitLabClient, project: ProjectSchema, number: int
) -> Iterator[NoteSchema]:
    """Yield the system notes of issue `number`, oldest first, without quoted user text."""
    path = f"{project.api_path}/issues/{number}/notes"
    for note in client.list_items(NoteSchema, path, sort="asc", activity_filter="only_activity"):
        if note.system:  # `activity_filter` only saves pages. A user's note must never pass.
            yield note.model_copy(update={"body": _QUOTED_TEXT.sub("", note.body)})


def fetch_closed_issue_page(
    client: GitLabClient, project: ProjectSchema, since: datetime | None, raw_cursor: str | None
) -> ClosedIssuePage:
    cursor = IssueCursor.parse(raw_cursor) if raw_cursor else IssueCursor()
    issues, has_next_page = fetch_issue_page(
        client, project, cursor, since, _PAGE_SIZE, state="closed", confidential="false"
    )
    closed_issues: list[ForgeClosedIssue] = []
    for issue in issues:
        if wait_seconds := client.get_reserve_wait_seconds():
            if closed_issues:  # Under a low rate limit, a full page might never complete.
                return ClosedIssuePage(closed_issues, str(cursor))
            message = "GitLab's remaining rate limit is reserved for answers"
            raise TemporaryForgeError(message, wait_seconds)
        if not issue.confidential:
            with suppress(GoneError):
                closed_issues.append(_ResolutionFinder(client, project, issue).build_closed_issue())
        cursor = cursor.advance_past(issue)
    return ClosedIssuePage(closed_issues, str(cursor) if has_next_page else None)


def closes_issue(message: str, project_name: str, number: int) -> bool:
    """Return whether a commit `message` closes issue `number` under GitLab's default pattern."""
    local_prefixes = ("", project_name, project_name.rpartition("/")[2])
    for statement in _CLOSING_STATEMENT.finditer(message):
        for prefix, short_number, url, url_number in _REFERENCE.findall(statement[0]):
            is_local = url.endswith(f"/{project_name}") if url else prefix in local_prefixes
            if is_local and str(number) in (short_number, url_number):
                return True
    return False


class _ResolutionFinder:
    """Examines the latest closing of one issue."""

    def __init__(self, client: GitLabClient, project: ProjectSchema, issue: IssueSchema) -> None:
        self._client, self._project, self._issue = client, project, issue
        self._issue_path = f"{project.api_path}/issues/{issue.iid}"
        self._closed_at = issue.closed_at or issue.updated_at  # Very old issues lack `closed_at`.
        self._notes = list(list_system_notes(client, project, issue.iid))

    def build_closed_issue(self) -> ForgeClosedIssue:
        issue, fix = self._issue, None
        resolution: Resolution = "unknown"
        has_duplicate_note = any(_DUPLICATE_NOTE.match(note.body) for note in self._notes)
        if not (issue.moved_to_id or issue.duplicate_of or has_duplicate_note):
            if fix := self._find_fix():
                resolution = "fixed"
            elif has_dismissal_label(issue.labels) and not self._has_related_change():
                resolution = "no change"
        resolved_at = min(fix.merged_at, self._closed_at) if fix else self._closed_at
        return ForgeClosedIssue(
            number=issue.iid,
            title=issue.title,
            body=issue.description or "",
            created_at=issue.created_at,
            closed_at=self._closed_at,
            resolution=resolution,
            fix=fix,
            is_edited_after_resolution=any(
                _EDIT_NOTE.match(note.body) and note.created_at > resolved_at
                for note in self._notes
            ),
        )

    @cached_property
    def _state_events(self) -> list[StateEventSchema]:
        path = f"{self._issue_path}/resource_state_events"
        return list(self._client.list_items(StateEventSchema, path))

    @cached_property
    def _closing_event(self) -> StateEventSchema | None:
        events = [event for event in self._state_events if event.state == "closed"]
        return max(events, key=lambda event: (event.created_at, event.id), default=None)

    @property
    def _has_source(self) -> bool:
        """Whether the closing event names a commit or a merge request."""
        event = self._closing_event
        return bool(event and (event.source_commit or event.source_merge_request_id))

    def _find_fix(self) -> ForgeFix | None:
        event = self._closing_event
        request_id = event.source_merge_request_id if event else None
        if event and "source_commit" in event.model_fields_set and not self._has_source:
            return None  # This server reports sources, so a user closed the issue manually.
        try:
            # A closing commit may be only part of a merge request, so prefer the merge request.
            if request := self._find_merge_request(request_id):
                return self._fetch_merge_request_fix(request)
            commit = event.source_commit if event and self._has_source else self._infer_commit()
            return self._fetch_commit_fix(commit, self._closed_at) if commit else None
        except GoneError:  # The commit is in another project, or a force-push removed it.
            return None

    def _has_related_change(self) -> bool:
        return (
            self._has_source
            or any(_RELATED_CHANGE_NOTE.match(note.body) for note in self._notes)
            or bool(self._list_merged_requests("related_merge_requests"))
        )

    def _list_merged_requests(self, endpoint: str) -> list[MergeRequestSchema]:
        try:
            requests = self._client.list_items(MergeRequestSchema, f"{self._issue_path}/{endpoint}")
            return [request for request in requests if request.state == "merged"]
        except RequestRejectedError as error:
            if error.status not in (403, 404):
                raise
            return []  # The project has merge requests disabled.

    def _find_merge_request(self, source_id: int | None) -> MergeRequestSchema | None:
        """Return the merge request `source_id`, or else the one merged nearest to the closing."""
        requests, closed_at = self._list_merged_requests("closed_by"), self._closed_at
        if source_id:
            return next((request for request in requests if request.id == source_id), None)
        # A merge closes its issues in batches, five minutes apart, so the delay is unbounded.
        earliest = closed_at - _CLOSING_DELAY if self._has_source else self._find_opening_time()
        requests_by_delay = {
            abs(closed_at - request.merged_at): request
            for request in requests
            if request.merged_at and earliest <= request.merged_at <= closed_at + _CLOSING_DELAY
        }
        return requests_by_delay[min(requests_by_delay)] if requests_by_delay else None

    def _find_opening_time(self) -> datetime:
        """Return the time of the last reopening, or else of the issue's creation."""
        times = [event.created_at for event in self._state_events if event.state == "reopened"]
        times += [note.created_at for note in self._notes if _REOPENED_NOTE.match(note.body)]
        return max(times, default=self._issue.created_at)

    def _infer_commit(self) -> str | None:
        """Search system notes and commit messages. State events have no source in GitLab 18.4."""
        for note in reversed(self._notes):
            match = _CLOSED_BY_COMMIT_NOTE.search(note.body)
            if match and abs(self._closed_at - note.created_at) <= _CLOSING_DELAY:
                return match[1]
        commits, _ = self._client.fetch_page(
            CommitSchema,
            f"{self._project.api_path}/repository/commits",
            since=self._find_opening_time().isoformat(),
            until=self._closed_at.isoformat(),
        )
        name, number = self._project.path_with_namespace, self._issue.iid
        return next((item.id for item in commits if closes_issue(item.message, name, number)), None)

    def _fetch_merge_request_fix(self, request: MergeRequestSchema) -> ForgeFix | None:
        merged_at = request.merged_at or self._closed_at
        merge_commit = request.merge_commit_sha or request.squash_commit_sha
        if merge_commit and merge_commit != request.sha:
            return self._fetch_commit_fix(merge_commit, merged_at)
        # After a fast-forward, the last commit's parent may already contain part of the fix.
        path = f"{self._project.api_path}/merge_requests/{request.iid}"
        request = self._client.fetch_item(MergeRequestSchema, path)
        if not (request.sha and request.base_sha):
            return None
        return self._fetch_fix(request.base_sha, request.sha, merged_at)

    def _fetch_commit_fix(self, commit_id: str, merged_at: datetime) -> ForgeFix | None:
        path = f"{self._project.api_path}/repository/commits/{commit_id}"
        commit = self._client.fetch_item(CommitSchema, path, stats="false")
        if not commit.parent_ids:
            return None
        return self._fetch_fix(commit.parent_ids[0], commit.id, merged_at)

    def _fetch_fix(self, base: str, commit: str, merged_at: datetime) -> ForgeFix:
        path = f"{self._project.api_path}/repository/compare"
        comparison = self._client.fetch_item(ComparisonSchema, path, **{"from": base, "to": commit})
        files = tuple(diff.old_path for diff in comparison.diffs if not diff.new_file)
        return ForgeFix(commit, base, files[:MAX_FIX_FILES], merged_at)
