"""Fill in the values that older rows lack, so that readers need no defaults."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    connection = op.get_bind()
    suggestions = sa.Table("suggestions", sa.MetaData(), autoload_with=connection)
    # Results from before the gate have a null confidence, for which revision 0003 set the column
    # to 0. PostgreSQL's JSON operators reject a value with NUL, so the JSON is edited here.
    for row_id in connection.scalars(sa.select(suggestions.c.id).filter_by(confidence=0)).all():
        result = connection.scalars(sa.select(suggestions.c.result).filter_by(id=row_id)).one()
        if "confidence" in result and result["confidence"] is None:
            update = suggestions.update().filter_by(id=row_id)
            connection.execute(update.values(result=result | {"confidence": 0.0}))
    op.execute("UPDATE suggestions SET code = '{}' WHERE code IS NULL")
    op.add_column("repositories", sa.Column("backtest_threshold", sa.Double))
    op.execute("UPDATE repositories SET backtest_threshold = 0.8")  # The shipped model's.
