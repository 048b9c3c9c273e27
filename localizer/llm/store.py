"""The interface of the reply cache and the daily usage, and its default in the home directory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from localizer.core.errors import LlmError

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT, day TEXT);
    CREATE TABLE IF NOT EXISTS usage (day TEXT PRIMARY KEY, tokens INTEGER);
"""


class LlmUsage(NamedTuple):
    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    seconds: float = 0


class LlmStore(Protocol):
    """A key is a hash, and a reply has only numbers, so a store holds no report and no code."""

    def load_reply(self, key: str) -> str | None: ...

    def save_reply(self, key: str, reply: str) -> None: ...

    def add_usage(self, outcome: str, usage: LlmUsage) -> int:
        """Add `usage`, which can be negative, to the UTC day's total. Return that day's tokens."""


class HomeStore:
    """Keeps a reply for 90 days. Processes can share `home`."""

    def __init__(self, home: Path) -> None:
        self._file = home / "llm.sqlite"

    def load_reply(self, key: str) -> str | None:
        with self._connect() as connection:
            row = connection.execute("SELECT reply FROM replies WHERE key = ?", [key]).fetchone()
        return str(row[0]) if row else None

    def save_reply(self, key: str, reply: str) -> None:
        with self._connect() as connection:
            connection.execute("DELETE FROM replies WHERE day < date('now', '-90 days')")
            connection.execute("REPLACE INTO replies VALUES (?, ?, date('now'))", [key, reply])

    def add_usage(self, outcome: str, usage: LlmUsage) -> int:
        statement = """
            INSERT INTO usage VALUES (date('now'), ?)
            ON CONFLICT DO UPDATE SET tokens = tokens + excluded.tokens RETURNING tokens
        """
        with self._connect() as connection:
            [[total]] = connection.execute(statement, [usage.prompt_tokens + usage.reply_tokens])
        return int(total)

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._file, timeout=10)) as connection, connection:
                connection.executescript(_SCHEMA)
                yield connection
        except sqlite3.Error as error:
            raise LlmError("error", f"{self._file} cannot be used ({error})") from None
