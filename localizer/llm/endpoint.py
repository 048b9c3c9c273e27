"""Sends a prompt to an OpenAI-compatible chat endpoint, and classifies its failures."""

import json
import time
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlsplit

lazy import httpx2
lazy import openai

from localizer.core.errors import LlmError
from localizer.core.settings import is_loopback
from localizer.llm.excerpts import count_tokens
from localizer.llm.prompt import Prompt
from localizer.llm.settings import LlmSettings
lazy from localizer.llm.reply import build_reply_schema

_CONNECT_TIMEOUT_SECONDS = 5
_MAX_RESPONSE_BYTES = 2_000_000
_MAX_CONSECUTIVE_FAILURES, _SUSPENSION_SECONDS = 3, 120
_INVALID_PARAMETER_STATUSES = (400, 422, 501)
_STATUS_HINTS = {
    **dict.fromkeys((401, 403), "check LOCALIZER_LLM_API_KEY"),
    404: "check LOCALIZER_LLM_URL and LOCALIZER_LLM_MODEL",
    **dict.fromkeys((400, 413), "LOCALIZER_LLM_PROMPT_TOKENS may exceed the model's context"),
}
# The client would add the OPENAI_ variables' credentials, which are meant for another server.
_SENT_HEADERS = (
    *("host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"),
    "x-stainless-raw-response",  # The client reads it back, to return the response as a stream.
)


class Completion(NamedTuple):
    text: str
    prompt_tokens: int
    reply_tokens: int
    is_truncated: bool = False


def build_request_bodies(prompt: Prompt, model: str, reply_tokens: int) -> list[dict[str, Any]]:
    """Return the preferred request, then those for servers that reject its parameters."""
    schema = {"name": "reply", "strict": True, "schema": build_reply_schema(len(prompt.candidates))}
    structure = {"response_format": {"type": "json_schema", "json_schema": schema}}
    sampling = {"temperature": 0, "max_tokens": reply_tokens}
    reasoning = {"max_completion_tokens": reply_tokens}  # Reasoning models reject `sampling`.
    variants = sampling | structure, reasoning | structure, sampling
    return [{"model": model, "messages": prompt.messages, **variant} for variant in variants]


class ChatEndpoint:
    """Threads may share an instance. After repeated failures it is suspended for two minutes."""

    def __init__(self, settings: LlmSettings) -> None:
        self.settings = settings
        self._first_variant = self._failure_count = 0
        self._suspended_until = 0.0

    def complete(self, prompt: Prompt) -> Completion:
        """Raise `LlmError` on any failure. Nothing is retried, since a user is waiting."""
        if time.monotonic() < self._suspended_until:
            raise LlmError("suspended", "the endpoint failed repeatedly, and is not tried for now")
        try:
            completion = self._try_variants(prompt)
        except LlmError as error:
            self._failure_count += error.outcome != "rejected"  # That can depend on the report.
            if self._failure_count >= _MAX_CONSECUTIVE_FAILURES:
                self._suspended_until = time.monotonic() + _SUSPENSION_SECONDS
            raise
        self._failure_count = 0
        return completion

    def _try_variants(self, prompt: Prompt) -> Completion:
        bodies = build_request_bodies(prompt, self.settings.model, self.settings.reply_tokens)
        index, deadline = self._first_variant, 0.0
        while True:
            try:
                chat = self._client.chat  # Its first use imports modules, so it is not timed.
                deadline = deadline or time.monotonic() + self.settings.timeout_seconds
                content = _post_request(chat, bodies[index], deadline)
            except openai.APIStatusError as error:
                index += 1
                if error.status_code not in _INVALID_PARAMETER_STATUSES or index == len(bodies):
                    raise _translate_status_error(error) from None
            except openai.APITimeoutError, httpx2.TimeoutException, TimeoutError:
                reason = f"the endpoint did not reply in {self.settings.timeout_seconds:g} s"
                raise LlmError("timeout", reason) from None
            except LlmError:
                raise
            except Exception as error:  # An invalid proxy or certificate setting raises any type.
                reason, cause = "the endpoint cannot be reached", str(error.__cause__ or error)
                raise LlmError("error", reason, cause) from None
            else:
                self._first_variant = index
                return _parse_completion(content, prompt)

    @cached_property
    def _client(self) -> openai.OpenAI:
        url, api_key = self.settings.url, self.settings.api_key

        def replace_headers(request: httpx2.Request) -> None:
            for name in set(request.headers).difference(_SENT_HEADERS):
                del request.headers[name]
            if api_key:
                request.headers["Authorization"] = f"Bearer {api_key}"

        # A redirect or a proxy for a local server would send the code to another host.
        http_client = httpx2.Client(
            follow_redirects=False,
            transport=httpx2.HTTPTransport() if is_loopback(urlsplit(url).hostname or "") else None,
            event_hooks={"request": [replace_headers]},
        )
        return openai.OpenAI(base_url=url, api_key="unused", max_retries=0, http_client=http_client)


def _post_request(chat: openai.resources.Chat, body: dict[str, Any], deadline: float) -> bytes:
    """Stream the response, since the timeout applies to each read, and gateways send padding."""
    seconds = max(deadline - time.monotonic(), 0.01)
    timeout = httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_TIMEOUT_SECONDS))
    content = bytearray()
    with chat.completions.with_streaming_response.create(**body, timeout=timeout) as response:
        for chunk in response.iter_bytes():
            content += chunk
            if time.monotonic() > deadline:
                raise TimeoutError
            if len(content) > _MAX_RESPONSE_BYTES:
                raise LlmError("error", "the endpoint's response is over 2 MB")
    return bytes(content)


def _translate_status_error(error: openai.APIStatusError) -> LlmError:
    if (status := error.status_code) == 429:
        return LlmError("rate_limit", "the endpoint's rate limit is reached", error.message)
    hint = f"; {_STATUS_HINTS[status]}" if status in _STATUS_HINTS else ""
    outcome = "rejected" if status in (400, 413, 422) else "error"
    return LlmError(outcome, f"the endpoint responded with HTTP {status}{hint}", error.message)


def _parse_completion(content: bytes, prompt: Prompt) -> Completion:
    """A missing token count is estimated, so that the daily limit applies to every server."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        response = json.loads(content)
        choice, usage = response["choices"][0], response.get("usage") or {}
        text = choice["message"].get("content") or ""
        estimates = {"prompt_tokens": prompt.token_count, "completion_tokens": count_tokens(text)}
        prompt_tokens, reply_tokens = (
            count if type(count := usage.get(name)) is int and 0 < count < 1e8 else estimate
            for name, estimate in estimates.items()
        )
        is_truncated = choice.get("finish_reason") == "length"
        return Completion(text, prompt_tokens, reply_tokens, is_truncated)
    raise LlmError(
        "error", "the endpoint's response is no chat completion; check LOCALIZER_LLM_URL"
    )
