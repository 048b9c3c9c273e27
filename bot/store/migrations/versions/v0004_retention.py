"""Stop SQLite from reusing ids, and track edits, refused commands and deferred work."""

import sqlalchemy as sa
from alembic import op

from bot.store.migrations.columns import TIME, build_key, build_repository_key, build_required

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        _enable_autoincrement("feedback")
        _enable_autoincrement("trainings")
        _enable_autoincrement("suggestions", child_tables=("showings", "feedback"))
    op.add_column("suggestions", sa.Column("is_outdated", sa.Boolean))
    op.add_column("repositories", sa.Column("skipped_page", sa.JSON))
    for table, name in (("repositories", "is_code_restricted"), ("commands", "is_refused")):
        op.add_column(table, sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "deferred_issues",
        build_repository_key(primary_key=True),
        build_key("issue_number", sa.Integer),
        *build_required(issue_id=sa.BigInteger, author_id=sa.BigInteger, created_at=TIME),
    )
    # Read all closed issues again: revision 0003 stored those without a linked change as "no
    # change", and dropped the history behind a failing page.
    op.execute("UPDATE repositories SET collected_until = NULL, collecting = NULL")


def _enable_autoincrement(table: str, child_tables: tuple[str, ...] = ()) -> None:
    """Rebuild `table` with AUTOINCREMENT, preserving the rows of `child_tables`.

    DROP TABLE cascades, and `PRAGMA foreign_keys` has no effect inside a transaction.
    """
    for child in child_tables:
        op.execute(f"CREATE TABLE saved_{child} AS SELECT * FROM {child}")
        op.execute(f"DELETE FROM {child}")
    options = {"sqlite_autoincrement": True}
    with op.batch_alter_table(table, recreate="always", table_kwargs=options):
        pass
    for child in child_tables:
        op.execute(f"INSERT INTO {child} SELECT * FROM saved_{child}")
        op.drop_table(f"saved_{child}")
