"""An issue's comments, and the only code that creates, edits or deletes the bot's.

GitLab's internal and public notes have different readers, so each kind is tracked separately.
"""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import NamedTuple
from uuid import uuid4

from bot.context.bot import RepositoryContext
from bot.core.errors import JobSkipped
from bot.forges.errors import GoneError, TemporaryForgeError, suppress_permanent_errors
from bot.forges.interface import Comment, ForgeIssue
from bot.rules.commands import Command, parse_commands
from bot.store.issues import list_comment_revisions, mark_skips_obsolete
from bot.store.tables import CommentRevision, Suggestion
from bot.tasks import comment_format
from bot.tasks.retention import compute_report_digest, sync_issue

CODE_RESTRICTED_REASON = "a Planner can read internal notes but not the code"


class VisibleComment(NamedTuple):
    revision: CommentRevision
    bot_comment: comment_format.BotComment


def fetch_issue(context: RepositoryContext, number: int) -> ForgeIssue:
    if not (issue := sync_issue(context.bot, context.repository, context.project, number)):
        raise JobSkipped("the issue was deleted or moved")
    return issue


def parse_comment_commands(context: RepositoryContext, comment: Comment) -> list[Command]:
    if comment.author.is_bot or comment_format.parse_bot_comment(comment):
        return []
    return parse_commands(comment.body, context.project.bot_login)


class IssueThread:
    def __init__(
        self, context: RepositoryContext, number: int, issue: ForgeIssue | None = None
    ) -> None:
        """Fetch the comments of issue `number`, and the issue itself unless `issue` is given."""
        self.context, self.number = context, number
        self._database, self._project = context.database, context.project
        self.scope = context.database, context.repository, number  # For `bot.store.issues`.
        self.issue = issue or self.refresh_issue()
        self._sync_comments()

    @property
    def report_digest(self) -> str:
        return compute_report_digest(self.context.repository, self.issue)

    def refresh_issue(self) -> ForgeIssue:
        self.issue = fetch_issue(self.context, self.number)
        return self.issue

    def list_revisions(self, internal: bool | None = None) -> list[CommentRevision]:
        """Return the published revisions, oldest first: of both kinds if `internal` is None."""
        return [r for r in self._revisions if r.comment_id and internal in (None, r.is_internal)]

    def get_visible_comment(self, internal: bool) -> VisibleComment | None:
        revision = next(reversed(self.list_revisions(internal)), None)
        bot_comment = revision and self.bot_comments.get(revision.comment_id or 0)
        return VisibleComment(revision, bot_comment) if revision and bot_comment else None

    def requires_internal_reply(self, command: Comment) -> bool:
        return command.is_internal or not self.issue.readers_have_code_access

    def parse_commands(self, comment: Comment) -> list[Command]:
        return parse_comment_commands(self.context, comment)

    def was_deleted_by_user(self, internal: bool) -> bool:
        revisions = self.list_revisions(internal)
        is_expected = bool(revisions) and not revisions[-1].is_withdrawn
        return is_expected and not self.get_visible_comment(internal)

    def require_posting_mode(self) -> None:
        if not self.context.config_errors and self.context.config.mode == "shadow":
            raise JobSkipped("the mode is shadow")

    def publish_comment(
        self,
        suggestion: Suggestion | None,
        *,
        internal: bool,
        notices: Sequence[str] = (),
        keep_answer: bool = True,
        as_new_comment: bool = False,
        command_id: int | None = None,
        for_maintainer: bool = False,
        overridden_reasons: Collection[str] = (),
    ) -> str:
        """Edit the visible comment or create one, and return the outcome for the log.

        If `suggestion` is None and `keep_answer` is true, `notices` go above the previous answer.
        """
        self.context.bot.require_unpaused()
        internal = internal or not self.issue.readers_have_code_access
        if internal and not self._project.internal_readers_have_code_access():
            if not command_id:
                raise JobSkipped(CODE_RESTRICTED_REASON)
            self.withdraw_comments(CODE_RESTRICTED_REASON, internal=True)
            suggestion, notices = None, [f"I cannot answer here, as {CODE_RESTRICTED_REASON}."]
        answer, digest, old = "", "", self.get_visible_comment(internal)
        if suggestion:
            answer, digest = suggestion.text, suggestion.report_digest
        elif old and keep_answer:
            answer, digest = old.bot_comment.answer, old.bot_comment.digest
            suggestion, for_maintainer = old.revision.suggestion, old.revision.for_maintainer
        # A failed request may still be applied. Reusing its token identifies the duplicate.
        attempts = [r for r in self._revisions if r.command_id == command_id and not r.comment_id]
        failed = [attempt for attempt in attempts if attempt.is_internal == internal]
        revision = self._save_revision(
            token=failed[-1].token if failed else uuid4().hex[:16],
            suggestion_id=suggestion.id if suggestion else None,
            command_id=command_id,
            is_internal=internal,
            for_maintainer=for_maintainer,
            overridden_reasons=sorted(overridden_reasons),
        )
        self._database.delete_rows(failed)
        text = comment_format.prepend_notices(notices, answer)
        text = comment_format.add_marker(text, revision.token, digest, for_maintainer)
        edited = None
        if old and not as_new_comment:
            # A new GitLab token cannot edit the old token's notes, but a command needs a reply.
            with suppress_permanent_errors("edit its comment") if command_id else nullcontext():
                edited = self._edit_comment(old.bot_comment.comment.id, text)
        comment = edited or self._project.create_comment(self.number, text, internal=internal)
        self._confirm_revision(revision, comment)
        if failed or as_new_comment:
            self._sync_comments()
            self.clean_up_comments()
        return f"{'updated' if edited else 'posted'} comment {comment.id}"

    def withdraw_comments(self, reason: str, *, internal: bool) -> None:
        # Store it first, or after a crash the deletion would be attributed to a user.
        if visible := self.get_visible_comment(internal):
            self._database.update_row(visible.revision, is_withdrawn=True, withdrawal_reason=reason)
        for comment_id in sorted(self.bot_comments):  # The visible one is deleted last.
            if self.bot_comments[comment_id].comment.is_internal == internal:
                self._project.delete_comment(self.number, comment_id)
                del self.bot_comments[comment_id]

    def clean_up_comments(self) -> None:
        """Delete duplicates and collapse earlier answers, so that one of each kind is visible."""
        recorded_ids = {revision.comment_id for revision in self.list_revisions()}
        for comment_id, bot_comment in list(self.bot_comments.items()):
            if bot_comment.is_collapsed:
                continue
            if comment_id not in recorded_ids:
                self._project.delete_comment(self.number, comment_id)
                del self.bot_comments[comment_id]
            elif self.list_revisions(bot_comment.comment.is_internal)[-1].comment_id != comment_id:
                self.context.bot.require_unpaused()
                with suppress_permanent_errors("collapse an earlier comment"):
                    self._edit_comment(comment_id, comment_format.render_collapsed(bot_comment))

    def _edit_comment(self, comment_id: int, text: str) -> Comment:
        try:
            return self._project.edit_comment(self.number, comment_id, text)
        except GoneError as error:
            raise TemporaryForgeError(f"comment {comment_id} was deleted during the job") from error

    def _sync_comments(self) -> None:
        """Fetch the comments, and record those from a lost response or a transferred issue."""
        self.comments = self._project.list_comments(self.number)
        parsed = filter(None, map(comment_format.parse_bot_comment, self.comments))
        self.bot_comments = {bot_comment.comment.id: bot_comment for bot_comment in parsed}
        by_token = {revision.token: revision for revision in list_comment_revisions(*self.scope)}
        for comment, token, _, for_maintainer, is_collapsed, _ in self.bot_comments.values():
            if token not in by_token and not is_collapsed:
                flags = {"is_internal": comment.is_internal, "for_maintainer": for_maintainer}
                by_token[token] = self._save_revision(token=token, overridden_reasons=[], **flags)
            if (revision := by_token.get(token)) and not revision.comment_id:
                self._confirm_revision(revision, comment)
        self._revisions = list_comment_revisions(*self.scope)
        for revision in self.list_revisions(False)[-1:] + self.list_revisions(True)[-1:]:
            if self.was_deleted_by_user(revision.is_internal) != revision.is_deleted:
                self._database.update_row(revision, is_deleted=not revision.is_deleted)

    def _save_revision(self, **fields: object) -> CommentRevision:
        revision = CommentRevision(repository=self.context.key, issue_number=self.number, **fields)
        return self._database.save_row(revision)

    def _confirm_revision(self, revision: CommentRevision, comment: Comment) -> None:
        self._database.update_row(revision, comment_id=comment.id, shown_at=comment.updated_at)
        if revision.suggestion_id:
            mark_skips_obsolete(*self.scope)
