"""Add the tables and columns of the web pages."""

import sqlalchemy as sa
from alembic import op

from bot.store.migrations.columns import (
    TIME,
    build_key,
    build_optional,
    build_repository_key,
    build_required,
)

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("repositories", sa.Column("configuration", sa.JSON))
    op.add_column("repositories", sa.Column("ref_names", sa.JSON))
    op.add_column("trainings", sa.Column("scores", sa.JSON))
    with op.batch_alter_table("feedback") as feedback:
        feedback.alter_column("comment_id", nullable=True)
    _extend_suggestions()
    _fill_suggestions()
    if op.get_bind().dialect.name == "sqlite":
        column_names = (
            *("repository", "id", "is_first", "is_hit", "is_sure", "confidence", "created_at"),
            *("for_insiders", "author_id", "issue_number", "fix_commit", "title", "files"),
        )
        op.create_index("suggestions_in_brief", "suggestions", column_names)
    _create_tables()


def _extend_suggestions() -> None:
    for column in (
        sa.Column("confidence", sa.Double, nullable=False, server_default="0"),
        sa.Column("for_insiders", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("is_first", sa.Boolean, nullable=False, server_default=sa.false()),
        *build_optional(threshold=sa.Double, fix_commit=sa.Text, fix_files=sa.JSON, code=sa.JSON),
    ):
        op.add_column("suggestions", column)


def _fill_suggestions() -> None:
    connection, metadata = op.get_bind(), sa.MetaData()
    suggestions, closed_issues, revisions = (
        sa.Table(name, metadata, autoload_with=connection)
        for name in ("suggestions", "endings", "showings")
    )
    row, other = suggestions.c, suggestions.alias()

    def match_issue(table: sa.FromClause) -> sa.ColumnElement[bool]:
        return (table.c.repository == row.repository) & (table.c.issue_number == row.issue_number)

    def select_resolution(name: str) -> sa.ScalarSelect[object]:
        return sa.select(closed_issues.c[name]).where(match_issue(closed_issues)).scalar_subquery()

    # PostgreSQL's JSON operators reject a whole value that contains a NUL or a lone surrogate.
    for row_id in connection.scalars(sa.select(row.id)).all():
        result = connection.execute(sa.select(row.result).filter_by(id=row_id)).scalar_one()
        confidence = result.get("confidence") or 0
        connection.execute(suggestions.update().filter_by(id=row_id).values(confidence=confidence))
    connection.execute(
        suggestions.update()
        .where(row.is_hit.is_not(None))
        .values(
            is_first=~sa.exists().where(match_issue(other), other.c.id < row.id),
            fix_commit=select_resolution("fix_commit"),
            fix_files=select_resolution("files"),
        )
    )
    was_blocked = revisions.c.is_withdrawn | (sa.cast(revisions.c.despite, sa.Text) != "[]")
    read_internal_notes = row.asked_ref.is_not(None) & revisions.c.is_internal
    is_private = sa.exists().where(match_issue(revisions), was_blocked | read_internal_notes)
    connection.execute(suggestions.update().where(is_private).values(for_insiders=True))


def _create_tables() -> None:
    op.create_table(
        "replays",
        build_key("repository", sa.Text),
        build_key("issue_number", sa.Integer),
        *build_required(digest=sa.Text),
        *build_optional(case=sa.JSON),
        sa.ForeignKeyConstraint(
            ["repository", "issue_number"],
            ["endings.repository", "endings.issue_number"],
            ondelete="CASCADE",
        ),
    )
    op.create_table(
        "silences",
        build_key("id", sa.Integer),
        build_repository_key(),
        *build_required(
            issue_number=sa.Integer, created_at=TIME, is_command=sa.Boolean, reason=sa.Text
        ),
        sa.Index("silences_by_issue", "repository", "issue_number"),
    )
    op.create_table(
        "activities",
        build_repository_key(primary_key=True),
        build_key("kind", sa.Text),
        *build_required(
            task=sa.Text, done=sa.Integer, total=sa.Integer, state=sa.Text, updated_at=TIME
        ),
    )
    op.create_table(
        "errands",
        build_key("id", sa.Text),
        build_repository_key(index=True),
        *build_required(user_id=sa.BigInteger, created_at=TIME, kind=sa.Text, request=sa.JSON),
        *build_optional(answer=sa.JSON),
    )
    op.create_table(
        "logins",
        build_key("digest", sa.Text),
        *build_required(host=sa.Text, user_id=sa.BigInteger, user_login=sa.Text, created_at=TIME),
    )
