"""Add repositories, comments, feedback, closed issues, models and workers."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

from bot.store.migrations.columns import (
    TIME,
    build_key,
    build_optional,
    build_repository_key,
    build_required,
)

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    connection = op.get_bind()
    old_table = sa.Table("suggestions", sa.MetaData(), autoload_with=connection)
    rows = connection.execute(old_table.select().order_by(old_table.c.created_at)).all()
    op.drop_table("suggestions")
    repositories, suggestions = _create_repositories(), _create_suggestions()
    revisions = _create_comment_revisions()
    _create_other_tables()

    # The next sync fills in the names and installation ids.
    first_rows = {f"{row.host}/{row.repository_id}": row for row in reversed(rows)}
    for name, row in first_rows.items():
        identity = {"key": name, "host": row.host, "id": row.repository_id}
        _insert_row(repositories, **identity, installed_at=row.created_at)
    for row in rows:
        issue = {"repository": f"{row.host}/{row.repository_id}", "issue_number": row.issue_number}
        suggestion_id = _insert_row(
            suggestions,
            **issue,
            issue_id=row.issue_id,
            created_at=row.created_at,
            reported_at=row.created_at,
            is_automatic=True,
            result=row.result,
            files=[file["path"] for file in row.result["files"][:5]],
            is_sure=row.result["answered"],
        )
        if row.comment_id:
            comment = {"comment_id": row.comment_id, "shown_at": row.created_at}
            _insert_row(revisions, **issue, **comment, suggestion_id=suggestion_id, despite=[])

    workers = op.create_table(
        "workers",
        build_key("id", sa.Text),
        *build_required(home=sa.Text, role=sa.Text, seen_at=TIME),
    )
    # Register revision 0001's only worker as expired, so that its pending jobs are recovered.
    _insert_row(workers, id="worker", seen_at=datetime.fromtimestamp(0, UTC))


def _create_repositories() -> sa.Table:
    return op.create_table(
        "repositories",
        build_key("key", sa.Text),
        *build_required(
            host=sa.Text, id=sa.BigInteger, name=sa.Text, installation_id=sa.BigInteger
        ),
        *build_required(installed_at=TIME, is_welcomed=sa.Boolean, is_suspended=sa.Boolean),
        *build_required(hook_token_digest=sa.Text, hook_signing_token=sa.Text),
        *build_required(learned_from=sa.Text, is_pinned=sa.Boolean, generation=sa.Text),
        *build_optional(missing_since=TIME, swept_until=TIME, collected_until=TIME),
        *build_optional(collecting=sa.JSON, model_id=sa.Integer),
    )


def _create_suggestions() -> sa.Table:
    return op.create_table(
        "suggestions",
        build_key("id", sa.Integer),
        build_repository_key(),
        *build_required(issue_id=sa.BigInteger, issue_number=sa.Integer, created_at=TIME),
        *build_required(reported_at=TIME, title=sa.Text, body=sa.Text, report_digest=sa.Text),
        *build_required(author_id=sa.BigInteger, is_automatic=sa.Boolean),
        *build_required(result=sa.JSON, files=sa.JSON, is_sure=sa.Boolean, text=sa.Text),
        *build_optional(asked_ref=sa.Text, is_hit=sa.Boolean),
        sa.Index("suggestions_by_issue", "repository", "issue_number"),
        sa.Index("suggestions_by_time", "repository", "created_at"),
    )


def _create_comment_revisions() -> sa.Table:
    return op.create_table(
        "showings",
        build_key("id", sa.Integer),
        build_repository_key(),
        _build_suggestion_key(nullable=True),
        *build_required(issue_number=sa.Integer, token=sa.Text, is_internal=sa.Boolean),
        *build_required(for_maintainer=sa.Boolean, despite=sa.JSON, is_withdrawn=sa.Boolean),
        *build_optional(command_id=sa.BigInteger, comment_id=sa.BigInteger, shown_at=TIME),
        sa.Index("showings_by_issue", "repository", "issue_number"),
    )


def _create_other_tables() -> None:
    op.create_table(
        "commands",
        build_repository_key(primary_key=True),
        build_key("comment_id", sa.BigInteger),
        *build_required(created_at=TIME),
        *build_optional(user_id=sa.BigInteger),
    )
    op.create_table(
        "feedback",
        build_key("id", sa.Integer),
        _build_suggestion_key(nullable=False),
        *build_required(comment_id=sa.BigInteger, user_id=sa.BigInteger),
        *build_required(approves=sa.Boolean, created_at=TIME),
        *build_optional(reaction_id=sa.BigInteger, path=sa.Text),
    )
    op.create_table(
        "endings",
        build_repository_key(primary_key=True),
        build_key("issue_number", sa.Integer),
        *build_required(title=sa.Text, body=sa.Text, reported_at=TIME, ended_at=TIME),
        *build_required(edited_late=sa.Boolean, files=sa.JSON),
        *build_optional(fix_commit=sa.Text, base_commit=sa.Text),
    )
    op.create_table(
        "trainings",
        build_key("id", sa.Integer),
        build_repository_key(index=True),
        *build_required(created_at=TIME, promoted=sa.Boolean, reason=sa.Text),
        *build_required(trained_on=sa.Integer, tested_on=sa.Integer),
        *build_optional(bundle=sa.LargeBinary),
    )
    op.create_table("removals", build_key("key", sa.Text), *build_required(name=sa.Text))
    op.create_table("pauses", build_key("id", sa.Integer), *build_required(created_at=TIME))


def _build_suggestion_key(*, nullable: bool) -> sa.Column[int]:
    suggestion = sa.ForeignKey("suggestions.id", ondelete="CASCADE")
    return sa.Column("suggestion_id", sa.Integer, suggestion, nullable=nullable, index=True)


def _insert_row(table: sa.Table, **values: Any) -> Any:
    """Return the new row's primary key. Required columns that `values` lacks get zero values."""
    missing = [c for c in table.c if not (c.nullable or c.primary_key or c.name in values)]
    defaults = {column.name: column.type.python_type() for column in missing}
    insert = table.insert().values(defaults | values).returning(*table.primary_key)
    return op.get_bind().scalar(insert)
