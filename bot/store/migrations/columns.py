"""Column builders. Released migrations use them, so their behaviour must never change."""

from typing import Any

import sqlalchemy as sa

TIME = sa.DateTime(timezone=True)


def build_key(name: str, column_type: Any) -> sa.Column[Any]:
    return sa.Column(name, column_type, primary_key=True)


def build_required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_, nullable=False) for name, type_ in types.items()]


def build_optional(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_) for name, type_ in types.items()]


def build_repository_key(**options: Any) -> sa.Column[str]:
    repository = sa.ForeignKey("repositories.key", ondelete="CASCADE")
    return sa.Column("repository", sa.Text, repository, nullable=False, **options)
