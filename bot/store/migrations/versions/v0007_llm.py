"""Add the language model's replies, usage, calibration and destination."""

import sqlalchemy as sa
from alembic import op

from bot.store.migrations.columns import TIME, build_key, build_repository_key, build_required

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("repositories", sa.Column("llm_calibration", sa.JSON))
    op.add_column("workers", sa.Column("llm_destination", sa.Text))
    op.create_table(
        "llm_replies",
        build_repository_key(primary_key=True),
        build_key("issue_number", sa.Integer),
        build_key("key", sa.Text),
        *build_required(report_digest=sa.Text, reply=sa.Text, created_at=TIME),
    )
    counts = dict.fromkeys(["calls", "prompt_tokens", "reply_tokens"], sa.BigInteger)
    op.create_table(
        "llm_usage",
        build_key("day", sa.Date),
        build_key("outcome", sa.Text),
        *build_required(**counts, seconds=sa.Double),
    )
