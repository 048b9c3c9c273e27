"""The review and posting status of suggestions."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from bot.forges.errors import ForgeError
from bot.store.issues import mark_comment_deleted
from bot.store.review_queue import POSTED, load_posted_comments, load_posting_states
from bot.store.tables import Suggestion
from bot.store.verdicts import Verdicts, list_rejected_files, load_verdicts
from bot.web.request_context import Viewer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SuggestionStatus:
    suggestion: Suggestion
    verdicts: Verdicts
    posting: str  # One of `POSTING_STATUSES`.
    withdrawal_reason: str | None
    is_outdated: bool  # The report was edited, or the issue has a later suggestion.

    @property
    def review(self) -> str | None:
        """The verdict on the whole suggestion or, without one, a summary of those on its files."""
        if overall_verdict := self.verdicts.get(None):
            return "Confirmed" if overall_verdict.approves else "Rejected"
        if not self.verdicts:
            return None
        if self._confirmed_paths.intersection(self.suggestion.files):
            return "Confirmed"
        if self.suggestion.files and self._are_all_files_rejected:
            return "Rejected"
        return "File added" if self._confirmed_paths else "Partly rejected"

    @property
    def can_post(self) -> bool:
        has_file = bool(self._confirmed_paths) or not self._are_all_files_rejected
        return has_file and not self.is_outdated and self.posting != POSTED

    @property
    def _confirmed_paths(self) -> set[str]:
        return {path for path, verdict in self.verdicts.items() if path and verdict.approves}

    @property
    def _are_all_files_rejected(self) -> bool:
        return list_rejected_files(self.suggestion, self.verdicts) == self.suggestion.files


def load_statuses(viewer: Viewer, suggestions: Sequence[Suggestion]) -> list[SuggestionStatus]:
    """Return the statuses, after querying the forge for deletions that no webhook reports."""
    database, repository = viewer.database, viewer.repository
    ids = [suggestion.id for suggestion in suggestions]
    posted_comments = load_posted_comments(database, ids)
    try:
        forge = viewer.context.bot.get_forge(repository.host)
        for comment_id in forge.find_unreported_deletions(repository.ref, posted_comments):
            mark_comment_deleted(database, repository, comment_id)
    except ForgeError as error:  # Fall back to the stored status.
        log.warning("%s: cannot check for deleted comments: %s", repository.name, error)
    states, verdicts = load_posting_states(database, ids), load_verdicts(database, ids)
    statuses = []
    for row in (row for row in suggestions if row.id in states):  # Others were just deleted.
        posting, reason, is_superseded = states[row.id]
        if not viewer.can_read_confidential:
            reason = None  # It can name a label or a vulnerability.
        is_outdated = bool(is_superseded or row.is_outdated)
        statuses.append(SuggestionStatus(row, verdicts[row.id], posting, reason, is_outdated))
    return statuses
