"""The language model's settings. The webhook receiver reads them, so they import no library."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from localizer.core.errors import LocalizerError
from localizer.core.settings import resolve_setting

DEFAULT_PROMPT_TOKENS = 7000
_MIN_PROMPT_TOKENS, _MIN_REPLY_TOKENS, _MAX_TOKENS = 1000, 100, 200_000


@dataclass(frozen=True)
class LlmSettings:
    """An OpenAI-compatible chat endpoint. `url` is its base URL, such as http://localhost:8080/v1."""

    url: str
    model: str
    api_key: str = field(default="", repr=False)
    prompt_tokens: int = DEFAULT_PROMPT_TOKENS
    reply_tokens: int = 1000  # Includes a reasoning model's hidden tokens.
    timeout_seconds: float = 60
    daily_tokens: int = 2_000_000

    @classmethod
    def from_environment(cls) -> LlmSettings | None:
        """Return None if `LOCALIZER_LLM_URL` is not set."""
        url, model, api_key = (
            os.environ.get(f"LOCALIZER_LLM_{name}", "").strip()
            for name in ("URL", "MODEL", "API_KEY")
        )
        if not url:
            return None
        if not model:
            raise LocalizerError(
                "LOCALIZER_LLM_URL needs a model. Set LOCALIZER_LLM_MODEL to its name."
            )
        if not re.fullmatch("[!-~]*", api_key):  # An HTTP library's error would quote it.
            raise LocalizerError(
                "LOCALIZER_LLM_API_KEY has a space or a non-ASCII character. Set only the key."
            )
        return cls(
            _normalize_url(url),
            model,
            api_key,
            read_prompt_tokens(),
            resolve_setting("llm_reply_tokens", None, int, _MIN_REPLY_TOKENS, _MAX_TOKENS)
            or cls.reply_tokens,
            resolve_setting("llm_timeout", None, float, 1, 3600) or cls.timeout_seconds,
            resolve_setting("llm_daily_tokens", None, int, 1, 10**12) or cls.daily_tokens,
        )

    @property
    def destination(self) -> str:
        """The model and the server, without the URL's path, which can hold an account's id."""
        return f"{self.model} at {urlsplit(self.url).netloc}"


def read_prompt_tokens() -> int:
    configured = resolve_setting("llm_prompt_tokens", None, int, _MIN_PROMPT_TOKENS, _MAX_TOKENS)
    return configured or DEFAULT_PROMPT_TOKENS


def _normalize_url(url: str) -> str:
    """Accept a server's address, its base URL or the URL of its chat endpoint."""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if is_http and url.isprintable() and not re.search("[@?# ]", url):
            path = parts.path.rstrip("/") or "/v1"
            return parts._replace(path=path.removesuffix("/chat/completions")).geturl()
    raise LocalizerError(  # Without the value, which may hold a password.
        "LOCALIZER_LLM_URL is not a plain URL. Write it as http://localhost:8080/v1, "
        "and put a key in LOCALIZER_LLM_API_KEY."
    )
