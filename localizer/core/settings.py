"""Defaults and settings. Every command imports them, so they avoid the slow import of pydantic."""

import os
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

from localizer.core.errors import LocalizerError

DEFAULT_SHORTLIST_SIZE = 31
DEFAULT_MAX_EXAMPLES = 500
MAX_REPORT_CHARACTERS = 2_000_000
OPTIONAL_SIGNAL_NAMES = ("api_docs",)
REWARD_NAMES = ("rows", "precision", "rlocator")  # The first is the default.
_DEFAULT_IDLE_SECONDS = 600


def resolve_shortlist_size(override: int | None = None) -> int:
    return resolve_setting("shortlist", override, int, 1, 200) or DEFAULT_SHORTLIST_SIZE


def resolve_threshold(override: float | None = None) -> float | None:
    return resolve_setting("threshold", override, float, 0, 1)


def resolve_idle_seconds() -> int:
    seconds = resolve_setting("idle_seconds", None, int, 0, 86_400)
    return _DEFAULT_IDLE_SECONDS if seconds is None else seconds


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ip_address(host).is_loopback
    return False


def resolve_setting[Number: (int, float)](
    name: str, override: Number | None, parse: Callable[[str], Number], minimum: int, maximum: int
) -> Number | None:
    """Validate and return `override`, else the variable `LOCALIZER_<name>`, else None."""
    variable = f"LOCALIZER_{name.upper()}"
    raw_value = os.environ.get(variable, "").strip() if override is None else str(override)
    if not raw_value:
        return None
    with suppress(ValueError):
        if minimum <= (value := parse(raw_value)) <= maximum:
            return value
    expected = f"{'an integer' if parse is int else 'a number'} from {minimum} to {maximum}"
    if override is None:
        raise LocalizerError(f"{variable} is {raw_value[:40]!r}. Set it to {expected}.")
    raise ValueError(f"{name} must be {expected}")
