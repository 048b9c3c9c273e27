"""Add the columns for suggestion statuses, and the paths for completion."""

import sqlalchemy as sa
from alembic import op

from bot.store.migrations.columns import build_repository_key, build_required

revision = "0005"
down_revision = "0004"

_SAME_ISSUE = "{0}.repository = {1}.repository AND {0}.issue_number = {1}.issue_number".format
_NEW_FLAGS = {"suggestions": "is_closed", "showings": "is_deleted", "silences": "is_obsolete"}


def upgrade() -> None:
    for table, name in _NEW_FLAGS.items():
        op.add_column(table, sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("showings", sa.Column("withdrawal_reason", sa.Text))
    op.add_column("repositories", sa.Column("default_threshold", sa.Double))
    op.create_table(
        "path_lists", build_repository_key(primary_key=True), *build_required(paths=sa.JSON)
    )
    if op.get_bind().dialect.name == "sqlite":
        op.drop_index("suggestions_in_brief")
        columns = (
            "repository id is_first is_hit is_sure confidence created_at for_insiders is_closed "
            "author_id issue_number fix_commit title files"
        )
        op.create_index("suggestions_in_brief", "suggestions", columns.split())
    op.execute(f"""
        UPDATE showings SET withdrawal_reason = (
            SELECT reason FROM silences
            WHERE {_SAME_ISSUE("silences", "showings")}
                AND NOT is_command AND silences.created_at >= showings.shown_at
            ORDER BY silences.id LIMIT 1
        ) WHERE is_withdrawn
    """)
    op.execute(f"""
        UPDATE silences SET is_obsolete = TRUE WHERE NOT is_command AND (
            EXISTS (
                SELECT 1 FROM silences AS later WHERE {_SAME_ISSUE("later", "silences")}
                    AND NOT later.is_command AND later.id > silences.id
            ) OR EXISTS (
                SELECT 1 FROM showings WHERE {_SAME_ISSUE("showings", "silences")}
                    AND suggestion_id IS NOT NULL AND shown_at >= silences.created_at
            )
        )
    """)
    # The next nightly job reads all closed issues again, which sets `is_closed`.
    op.execute("UPDATE repositories SET collected_until = NULL, collecting = NULL")
