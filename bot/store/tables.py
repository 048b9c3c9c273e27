"""The bot's tables. Deleting a repository's row cascades to all of its data."""

from datetime import UTC, date, datetime
from typing import Annotated, Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from bot.core import clock
from bot.forges.interface import RepositoryRef


class _UtcDateTime(sa.TypeDecorator[datetime]):
    """A timestamp in UTC. SQLite stores no time zone."""

    impl, cache_ok = sa.DateTime(timezone=True), True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


class _SanitizedText(sa.TypeDecorator[str]):
    """Text without NUL, which PostgreSQL rejects, and lone surrogates, which both reject."""

    impl, cache_ok = sa.Text, True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.encode(errors="replace").decode().replace("\0", " ")


def _cascade_from(column_name: str) -> sa.ForeignKey:
    return sa.ForeignKey(column_name, ondelete="CASCADE")


_Serial = Annotated[int, mapped_column(primary_key=True)]
_ForgeId = Annotated[int, mapped_column(sa.BigInteger)]
_RepositoryKey = Annotated[str, mapped_column(_cascade_from("repositories.key"))]
_Flag = Annotated[bool, mapped_column(default=False, server_default=sa.false())]
_CreatedAt = Annotated[datetime, mapped_column(default=lambda: clock.now())]
# For ids that appear in URLs and forms. Without it, SQLite reuses the id of the newest deleted row.
_AUTOINCREMENT = {"sqlite_autoincrement": True}


class TableRow(DeclarativeBase):
    type_annotation_map: ClassVar = {
        datetime: _UtcDateTime,
        str: _SanitizedText,
        list[str]: sa.JSON,
        dict[str, Any]: sa.JSON,
    }


class RepositoryRecord(TableRow):
    __tablename__ = "repositories"

    key: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str]
    id: Mapped[_ForgeId]
    name: Mapped[str]
    installation_id: Mapped[_ForgeId]
    installed_at: Mapped[datetime]
    # The first indexing and backfill jobs have been enqueued.
    is_initialized: Mapped[bool] = mapped_column("is_welcomed", default=False)
    is_suspended: Mapped[bool] = mapped_column(default=False)
    missing_since: Mapped[datetime | None]
    hook_token_digest: Mapped[str] = mapped_column(default="")
    hook_signing_token: Mapped[str] = mapped_column(default="")
    scanned_until: Mapped[datetime | None] = mapped_column("swept_until")
    collected_until: Mapped[datetime | None]
    collecting: Mapped[dict[str, Any] | None]  # The cursor of an unfinished backfill.
    skipped_page: Mapped[dict[str, Any] | None]  # A page of closed issues to retry each night.
    is_code_restricted: Mapped[_Flag]  # At the last scan, some issue readers had no code access.
    training_digest: Mapped[str] = mapped_column("learned_from", default="")  # Of the last inputs.
    model_id: Mapped[int | None]  # None for the shipped model.
    is_pinned: Mapped[bool] = mapped_column(default=False)
    # Changes with the model and the closed issues, to invalidate the workers' cached engines.
    generation: Mapped[str] = mapped_column(default="")
    configuration: Mapped[dict[str, Any] | None]  # "options" and "mistakes", as last parsed.
    ref_names: Mapped[list[str] | None]  # The newest branches and tags, for completion.
    default_threshold: Mapped[float | None]  # The model's, as last loaded by a worker.
    backtest_threshold: Mapped[float | None]  # The shipped model's, as of the last replay.
    llm_calibration: Mapped[dict[str, Any] | None]  # "model", "weights" and "answer_count".

    def get_threshold(self, default: float | None) -> float | None:
        """Return the threshold in `localizer.yml`, else `default`."""
        configured = (self.configuration or {}).get("options", {}).get("threshold")
        return default if configured is None else float(configured)

    @property
    def ref(self) -> RepositoryRef:
        return RepositoryRef(self.host, self.id, self.name, self.installation_id)


class PathList(TableRow):
    """The paths at a repository's head, for completion on pages that have no clone."""

    __tablename__ = "path_lists"

    repository: Mapped[_RepositoryKey] = mapped_column(primary_key=True)
    paths: Mapped[list[str]]


class Suggestion(TableRow):
    """The engine's result for one report, whether or not it was posted."""

    __tablename__ = "suggestions"
    __table_args__ = (
        sa.Index("suggestions_by_issue", "repository", "issue_number"),
        sa.Index("suggestions_by_time", "repository", "created_at"),
        # Covers the lists and plots. Otherwise SQLite reads each row's report and result.
        sa.Index(
            "suggestions_in_brief",
            *("repository", "id", "is_first", "is_hit", "is_sure", "confidence", "created_at"),
            *("for_insiders", "is_closed", "author_id", "issue_number", "fix_commit"),
            *("title", "files"),
        ).ddl_if(dialect="sqlite"),
        _AUTOINCREMENT,
    )

    id: Mapped[_Serial]
    repository: Mapped[_RepositoryKey]
    issue_id: Mapped[_ForgeId]
    issue_number: Mapped[int]
    created_at: Mapped[_CreatedAt]
    reported_at: Mapped[datetime]
    title: Mapped[str]  # This and `body` are empty for a confidential issue.
    body: Mapped[str]
    report_digest: Mapped[str]
    # The report was edited since, and `title` and `body` hold the current text. None in a row from
    # revision 0003 that has not been compared with the forge yet.
    is_outdated: Mapped[bool | None] = mapped_column(default=False)
    author_id: Mapped[_ForgeId]
    is_automatic: Mapped[bool]
    requested_ref: Mapped[str | None] = mapped_column("asked_ref")  # "" for a bare `/localize`.
    result: Mapped[dict[str, Any]]
    files: Mapped[list[str]]  # The paths that `text` lists.
    is_confident: Mapped[bool] = mapped_column("is_sure")
    text: Mapped[str]
    confidence: Mapped[float] = mapped_column(server_default="0")
    threshold: Mapped[float | None]
    # The report included internal notes, or the issue had a reason that blocks comments.
    is_restricted: Mapped[_Flag] = mapped_column("for_insiders")
    is_closed: Mapped[_Flag]  # The state of its issue.
    # The next four are set after the issue is closed, and outlive its `ClosedIssueRecord`.
    is_hit: Mapped[bool | None]
    is_first: Mapped[_Flag]  # Of its issue. Later suggestions may have seen the fix.
    fix_commit: Mapped[str | None]
    fix_files: Mapped[list[str] | None]
    # The methods' first lines. Revision 0006 filled it, without rebuilding the table for NOT NULL.
    code: Mapped[dict[str, Any]] = mapped_column(deferred=True, nullable=True, default=dict)


class CommentRevision(TableRow):
    """One version of a comment, stored before it is posted. `comment_id` is set afterwards."""

    __tablename__ = "showings"
    __table_args__ = (sa.Index("showings_by_issue", "repository", "issue_number"),)

    id: Mapped[_Serial]
    repository: Mapped[_RepositoryKey]
    issue_number: Mapped[int]
    token: Mapped[str]
    suggestion_id: Mapped[int | None] = mapped_column(_cascade_from("suggestions.id"), index=True)
    command_id: Mapped[_ForgeId | None]
    is_internal: Mapped[bool]
    for_maintainer: Mapped[bool]
    # The reasons that blocked an automatic comment when a user requested this one.
    overridden_reasons: Mapped[list[str]] = mapped_column("despite")
    comment_id: Mapped[_ForgeId | None]
    shown_at: Mapped[datetime | None]  # By the forge's clock.
    is_withdrawn: Mapped[bool] = mapped_column(default=False)  # The bot deleted the comment.
    withdrawal_reason: Mapped[str | None]
    is_deleted: Mapped[_Flag]  # A user deleted the comment.

    suggestion: Mapped[Suggestion | None] = relationship(lazy="joined", viewonly=True)


class HandledCommand(TableRow):
    __tablename__ = "commands"

    repository: Mapped[_RepositoryKey] = mapped_column(primary_key=True)
    comment_id: Mapped[_ForgeId] = mapped_column(primary_key=True)
    user_id: Mapped[_ForgeId | None]  # Set when it counts towards a limit.
    is_refused: Mapped[_Flag]  # Its author lacks the role.
    created_at: Mapped[_CreatedAt]


class DeferredIssue(TableRow):
    """An issue whose automatic run exceeded an hourly limit. A later scan enqueues it again."""

    __tablename__ = "deferred_issues"

    repository: Mapped[_RepositoryKey] = mapped_column(primary_key=True)
    issue_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    issue_id: Mapped[_ForgeId]
    author_id: Mapped[_ForgeId]
    created_at: Mapped[_CreatedAt]


class Feedback(TableRow):
    """A maintainer's verdict on one path or, without `path`, on a whole suggestion."""

    __tablename__ = "feedback"
    __table_args__ = _AUTOINCREMENT

    id: Mapped[_Serial]
    suggestion_id: Mapped[int] = mapped_column(_cascade_from("suggestions.id"), index=True)
    comment_id: Mapped[_ForgeId | None]  # Of the command or reaction. None from a web page.
    reaction_id: Mapped[_ForgeId | None]
    user_id: Mapped[_ForgeId]
    approves: Mapped[bool]
    path: Mapped[str | None]
    created_at: Mapped[datetime]

    suggestion: Mapped[Suggestion] = relationship(lazy="joined", viewonly=True)


class ClosedIssueRecord(TableRow):
    """A closed issue that is not confidential. Without `fix_commit`, no code was changed."""

    __tablename__ = "endings"

    repository: Mapped[_RepositoryKey] = mapped_column(primary_key=True)
    issue_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    title: Mapped[str]
    body: Mapped[str]
    reported_at: Mapped[datetime]
    closed_at: Mapped[datetime] = mapped_column("ended_at")
    edited_late: Mapped[bool]
    fix_commit: Mapped[str | None]
    base_commit: Mapped[str | None]
    files: Mapped[list[str]]


class BacktestRecord(TableRow):
    """One case of the backtest."""

    __tablename__ = "replays"
    __table_args__ = (
        sa.ForeignKeyConstraint(
            ["repository", "issue_number"],
            ["endings.repository", "endings.issue_number"],
            ondelete="CASCADE",
        ),
    )

    repository: Mapped[str] = mapped_column(primary_key=True)
    issue_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    digest: Mapped[str]  # Of all inputs of the case.
    case: Mapped[dict[str, Any] | None]  # None if it cannot be replayed.


class TrainingRun(TableRow):
    """One nightly training run. Only the most recent promoted runs keep their `bundle`."""

    __tablename__ = "trainings"
    __table_args__ = _AUTOINCREMENT

    id: Mapped[_Serial]
    repository: Mapped[_RepositoryKey] = mapped_column(index=True)
    created_at: Mapped[_CreatedAt]
    promoted: Mapped[bool]
    reason: Mapped[str]
    trained_on: Mapped[int]
    tested_on: Mapped[int]
    bundle: Mapped[bytes | None] = mapped_column(deferred=True)
    scores: Mapped[dict[str, Any] | None]  # By metric: of the previous model and of this one.


class SkipRecord(TableRow):
    """The reason why an issue, or a command in it, was not answered."""

    __tablename__ = "silences"
    __table_args__ = (sa.Index("silences_by_issue", "repository", "issue_number"),)

    id: Mapped[_Serial]
    repository: Mapped[_RepositoryKey]
    issue_number: Mapped[int]
    created_at: Mapped[_CreatedAt]
    is_command: Mapped[bool]
    is_obsolete: Mapped[_Flag]  # The issue was answered later, or has a newer reason.
    reason: Mapped[str]


class LlmReply(TableRow):
    """A cached answer of the language model. It has only numbers, and `key` hashes the request."""

    __tablename__ = "llm_replies"

    repository: Mapped[_RepositoryKey] = mapped_column(primary_key=True)
    issue_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    key: Mapped[str] = mapped_column(primary_key=True)
    report_digest: Mapped[str]
    reply: Mapped[str]
    created_at: Mapped[_CreatedAt]


class LlmUsageRecord(TableRow):
    """The totals of one UTC day's calls to the language model that had one outcome."""

    __tablename__ = "llm_usage"

    day: Mapped[date] = mapped_column(primary_key=True)
    outcome: Mapped[str] = mapped_column(primary_key=True)
    calls: Mapped[int] = mapped_column(sa.BigInteger)
    prompt_tokens: Mapped[int] = mapped_column(sa.BigInteger)
    reply_tokens: Mapped[int] = mapped_column(sa.BigInteger)
    seconds: Mapped[float]


class JobProgress(TableRow):
    """The progress of a repository's latest long-running job of one kind."""

    __tablename__ = "activities"

    repository: Mapped[_RepositoryKey] = mapped_column(primary_key=True)
    kind: Mapped[str] = mapped_column(primary_key=True)
    task: Mapped[str]
    done: Mapped[int]
    total: Mapped[int]
    state: Mapped[str]  # "running", "waiting" or "done".
    updated_at: Mapped[datetime]


class WebTask(TableRow):
    """A request from a web page to a worker, which has the clone and the model."""

    __tablename__ = "errands"

    id: Mapped[str] = mapped_column(primary_key=True)
    repository: Mapped[_RepositoryKey] = mapped_column(index=True)
    user_id: Mapped[_ForgeId]
    created_at: Mapped[_CreatedAt]
    kind: Mapped[str]
    request: Mapped[dict[str, Any]]
    answer: Mapped[dict[str, Any] | None]


class LoginSession(TableRow):
    """A browser session. The forge's access token is not stored."""

    __tablename__ = "logins"

    digest: Mapped[str] = mapped_column(primary_key=True)  # Of the token in its cookie.
    host: Mapped[str]
    user_id: Mapped[_ForgeId]
    user_login: Mapped[str]
    created_at: Mapped[_CreatedAt]


class RemovedRepository(TableRow):
    """Excludes a removed repository that the forge still lists."""

    __tablename__ = "removals"

    key: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]


class Pause(TableRow):
    """Posting is paused while this table has a row."""

    __tablename__ = "pauses"

    id: Mapped[_Serial]
    created_at: Mapped[_CreatedAt]


class WorkerRecord(TableRow):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    home: Mapped[str]  # Workers with the same home id share their caches.
    role: Mapped[str]
    heartbeat_at: Mapped[datetime] = mapped_column("seen_at")
    llm_destination: Mapped[str | None]  # Each worker has its own settings.
