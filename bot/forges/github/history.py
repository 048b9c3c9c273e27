"""Reads closed issues with `closed_issues.graphql`, and determines their resolutions and fixes."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.resources import files

from bot.forges.errors import ForgeError, NoAccessError, TemporaryForgeError
from bot.forges.github.client import BadCredentialsError, Json, format_timestamp
from bot.forges.github.repository import GitHubRepositoryClient, GraphQLResult
from bot.forges.interface import (
    MAX_FIX_FILES,
    ClosedIssuePage,
    ForgeClosedIssue,
    ForgeFix,
    Resolution,
    has_dismissal_label,
)

_QUERY = files(__package__).joinpath("closed_issues.graphql").read_text("utf-8")
_MAX_PAGE_SIZE = 25
_PAGE_SIZE_DIVISOR = 4
_NEW_FILE_STATUSES = ("added", "copied")


class ClosedIssueReader:
    """Reads pages of closed issues. After a timeout it requests fewer issues, then fewer fields."""

    def __init__(self, repository: GitHubRepositoryClient) -> None:
        self._repository = repository
        self._page_size = _MAX_PAGE_SIZE

    def read_page(self, since: datetime | None, cursor: str | None) -> ClosedIssuePage:
        filters = {"states": ["CLOSED"], **({"since": format_timestamp(since)} if since else {})}
        variables = {"filter": filters, "after": cursor}
        full_result = self._query_all_fields(variables)
        node, error_paths = full_result or self._query_fewer_fields(variables)
        # GraphQL has a separate rate limit, which only its own responses report.
        self._repository.client.check_rate_limit_reserve()
        # The path of an error within an issue is: node, issues, nodes, INDEX, ...
        incomplete_indices = {path[3] for path in error_paths if len(path) > 3}
        issues = [
            self._parse_issue(issue, is_incomplete=not full_result or index in incomplete_indices)
            for index, issue in enumerate(node["issues"]["nodes"])
            if issue
        ]
        page_info = node["issues"]["pageInfo"]
        return ClosedIssuePage(issues, page_info["endCursor"] if page_info["hasNextPage"] else None)

    def _query_all_fields(self, variables: Json) -> GraphQLResult | None:
        """Return None if even a page of one issue times out.

        The page size recovers slowly, because GitHub charges the rate limit for each timeout.
        """
        while True:
            with _suppress_timeout():
                result = self._run_query(variables, timeline=True, long_lists=True)
                self._page_size = min(self._page_size + 1, _MAX_PAGE_SIZE)
                return result
            if self._page_size == 1:
                return None
            self._page_size = max(self._page_size // _PAGE_SIZE_DIVISOR, 1)

    def _query_fewer_fields(self, variables: Json) -> GraphQLResult:
        """Run the minimal query first: if it also fails, the cause is an outage, and it raises."""
        minimal_result = self._run_query(variables, timeline=False, long_lists=False)
        with _suppress_timeout():
            return self._run_query(variables, timeline=True, long_lists=False)
        return minimal_result

    def _run_query(self, variables: Json, *, timeline: bool, long_lists: bool) -> GraphQLResult:
        self._repository.client.check_rate_limit_reserve()
        limits = {"first": self._page_size, "withTimeline": timeline, "withLongLists": long_lists}
        return self._repository.run_graphql(_QUERY, retry=False, **variables | limits)

    def _parse_issue(self, issue: Json, *, is_incomplete: bool) -> ForgeClosedIssue:
        closed_at = datetime.fromisoformat(issue["closedAt"] or issue["updatedAt"])
        is_dismissed = issue["stateReason"] in ("NOT_PLANNED", "DUPLICATE")
        fix = None if is_dismissed else self._find_fix(issue, closed_at)
        resolved_at = min(closed_at, fix.merged_at) if fix else closed_at
        edit_times = [event["createdAt"] for event in _get_nodes(issue, "titles")]
        edit_times += filter(None, [issue["lastEditedAt"]])
        return ForgeClosedIssue(
            number=issue["number"],
            title=issue["title"],
            body=issue["body"],
            created_at=datetime.fromisoformat(issue["createdAt"]),
            closed_at=closed_at,
            resolution="fixed" if fix else _classify_unfixed(issue, is_incomplete=is_incomplete),
            fix=fix,
            is_edited_after_resolution=any(
                datetime.fromisoformat(edited_at) > resolved_at for edited_at in edit_times
            ),
        )

    def _find_fix(self, issue: Json, closed_at: datetime) -> ForgeFix | None:
        change = _find_closing_change(issue, self._repository.id)
        if not change or change["repository"]["databaseId"] != self._repository.id:
            return None
        commit = change.get("mergeCommit", change)
        if not commit or not (parents := _get_nodes(commit, "parents")):
            return None
        if commit is change:
            # A commit's own date precedes its push, which is when it closed the issue.
            base, merged_at = parents[0]["oid"], closed_at
            paths = self._fetch_changed_paths(f"/commits/{commit['oid']}")
        else:
            base = _find_rebase_base(change) or parents[0]["oid"]
            merged_at = datetime.fromisoformat(change["mergedAt"])
            paths = self._get_pull_request_paths(change)
        return None if paths is None else ForgeFix(commit["oid"], base, paths, merged_at)

    def _get_pull_request_paths(self, pull_request: Json) -> tuple[str, ...] | None:
        changed_files = _get_nodes(pull_request, "files")
        if not changed_files or any(file["changeType"] == "RENAMED" for file in changed_files):
            return self._fetch_changed_paths(f"/pulls/{pull_request['number']}/files")
        return tuple(
            file["path"]
            for file in changed_files
            if file["changeType"].lower() not in _NEW_FILE_STATUSES
        )

    def _fetch_changed_paths(self, api_path: str) -> tuple[str, ...] | None:
        """Use REST, because GraphQL has neither a commit's files nor a renamed file's old path."""
        self._repository.client.check_rate_limit_reserve()
        try:
            response = self._repository.send_request("GET", api_path, per_page=MAX_FIX_FILES)
        except TemporaryForgeError, NoAccessError:
            raise
        except ForgeError:  # A missing commit or an oversized diff must not abort a backfill.
            return None
        return tuple(
            file.get("previous_filename") or file["filename"]
            for file in (response.get("files", []) if isinstance(response, dict) else response)
            if file["status"] not in _NEW_FILE_STATUSES
        )


@contextmanager
def _suppress_timeout() -> Iterator[None]:
    """Suppress every form of a query timeout: 502, 504, an error in a 200, or no response."""
    try:
        yield
    except TemporaryForgeError as error:
        if error.wait_seconds or isinstance(error, BadCredentialsError):
            raise


def _get_nodes(parent: Json, connection: str) -> list[Json]:
    """Return the nodes of `parent[connection]`, without the nulls of inaccessible objects."""
    return [node for node in (parent.get(connection) or {}).get("nodes") or () if node]


def _get_merged_pull_requests(issue: Json) -> list[Json]:
    linked = _get_nodes(issue, "closedByPullRequestsReferences")
    return [pull_request for pull_request in linked if pull_request["mergedAt"]]


def _find_closing_change(issue: Json, repository_id: int) -> Json | None:
    """Return the pull request or commit that closed `issue`, or else a linked pull request."""
    events = {event["__typename"]: event for event in _get_nodes(issue, "states")}
    closer: Json = events.get("ClosedEvent", {}).get("closer") or {}
    if closer.get("mergedAt") or closer.get("__typename") == "Commit":
        return closer
    # One merged before a reopening did not fix it. Of the others, the later ones are backports.
    reopened_at = events.get("ReopenedEvent", {}).get("createdAt", "")
    candidates = [
        pull_request
        for pull_request in _get_merged_pull_requests(issue)
        if pull_request["repository"]["databaseId"] == repository_id
        and pull_request["mergedAt"] > reopened_at
    ]
    return min(candidates, key=lambda pull_request: pull_request["mergedAt"], default=None)


def _find_rebase_base(pull_request: Json) -> str | None:
    """Return the revision before a rebased `pull_request`, or None for other merge methods.

    GitHub does not report the method. Only a rebase preserves the last commit's date and subject.
    """
    merge_commit, commit_count = pull_request["mergeCommit"], pull_request["commits"]["totalCount"]
    is_rebased = commit_count > 1 and any(
        node["commit"].items() <= merge_commit.items()
        for node in _get_nodes(pull_request, "commits")
    )
    return f"{merge_commit['oid']}~{commit_count}" if is_rebased else None


def _classify_unfixed(issue: Json, *, is_incomplete: bool) -> Resolution:
    labels = [label["name"].lower() for label in _get_nodes(issue, "labels")]
    mentions = _get_nodes(issue, "mentions")
    event_types = {event["__typename"] for event in mentions}
    # The event and the label marked duplicates before the DUPLICATE reason existed.
    is_marked_duplicate = "MarkedAsDuplicateEvent" in event_types or "duplicate" in labels
    if is_marked_duplicate or issue["stateReason"] == "DUPLICATE":
        return "unknown"
    if issue["stateReason"] == "NOT_PLANNED":
        return "no change"
    closers = [event.get("closer") or {} for event in _get_nodes(issue, "states")]
    has_related_change = (
        any(closer.get("__typename") in ("Commit", "PullRequest") for closer in closers)
        or _get_merged_pull_requests(issue)
        or "ReferencedEvent" in event_types
        or any(event.get("source", {}).get("merged") for event in mentions)
    )
    is_dismissed = has_dismissal_label(labels) and not (is_incomplete or has_related_change)
    return "no change" if is_dismissed else "unknown"
