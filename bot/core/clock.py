"""The bot's only clock, which tests and simulations replace."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)
