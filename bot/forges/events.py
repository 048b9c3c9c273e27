"""Webhook events. They hold only identifiers: a job fetches the current state from the forge."""

import re
from dataclasses import dataclass
from typing import Literal

from bot.forges.interface import IssueRef, RepositoryRef

MAX_PAYLOAD_BYTES = 25 << 20  # The limit of both forges.
COMMAND_PATTERN = re.compile(r"\blocalize\b", re.IGNORECASE)
# What parsing raises for a payload that is not JSON or has an unexpected structure.
PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class UnauthenticatedError(Exception):
    """The delivery's signature or token is missing or invalid."""


class MalformedPayloadError(ValueError):
    """The payload does not have the structure of the forge's event."""


@dataclass(frozen=True)
class IssueChanged:
    """An issue was opened, its title or body was edited, or it changed otherwise.

    `changed` covers labels, type, state, confidentiality, transfer and deletion, and also the
    deletion of the bot's comment.
    """

    issue: IssueRef
    action: Literal["opened", "edited", "changed"]
    delivery_id: str  # Unique, except that a redelivery repeats it.


@dataclass(frozen=True)
class CommandReceived:
    """A user posted an issue comment that matches `COMMAND_PATTERN`."""

    issue: IssueRef
    comment_id: int


@dataclass(frozen=True)
class DefaultBranchPushed:
    repository: RepositoryRef


@dataclass(frozen=True)
class AccessChanged:
    """Repositories were added, renamed, transferred, suspended or removed."""

    host: str
    delivery_id: str
    removed_repository_ids: tuple[int, ...] = ()
    removed_installation_id: int = 0


Event = IssueChanged | CommandReceived | DefaultBranchPushed | AccessChanged
