"""Gets the reply to a prompt: from the cache, else from the endpoint within the daily limit."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from localizer.core.errors import LlmError
from localizer.core.storage import compute_cache_key, data_home
from localizer.llm.endpoint import ChatEndpoint, Completion
from localizer.llm.prompt import Prompt
from localizer.llm.reply import Reply, parse_reply
from localizer.llm.settings import LlmSettings
from localizer.llm.store import HomeStore, LlmStore, LlmUsage

_RESERVED = "reserved"  # The outcome that counts the tokens of running calls.
# A server may process a request that has timed out, and charge for it.
_CHARGED_OUTCOMES = ("timeout",)


class Answer(BaseModel):
    """A validated `reply`, or None for an invalid one, and the cost of its original call."""

    reply: Reply | None
    is_truncated: bool
    prompt_tokens: int
    reply_tokens: int
    seconds: float

    @classmethod
    def from_completion(cls, completion: Completion, prompt: Prompt, seconds: float) -> Answer:
        return cls(
            reply=parse_reply(completion.text, len(prompt.candidates)),
            is_truncated=completion.is_truncated,
            prompt_tokens=completion.prompt_tokens,
            reply_tokens=completion.reply_tokens,
            seconds=round(seconds, 3),
        )


class AnswerSource(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def prompt_tokens(self) -> int: ...

    @property
    def calibration(self) -> Sequence[float]: ...

    def get_answer(self, prompt: Prompt) -> Answer:
        """Raise `LlmError` if there is none."""


@dataclass(frozen=True)
class LanguageModel:
    settings: LlmSettings
    complete: Callable[[Prompt], Completion]
    store: LlmStore
    calibration: Sequence[float] = ()  # From `fit_llm_calibration`.

    @classmethod
    def from_settings(cls, settings: LlmSettings, home: Path | None = None) -> LanguageModel:
        """Keep the reply cache and the daily usage in `data_home(home)`."""
        return cls(settings, ChatEndpoint(settings).complete, HomeStore(data_home(home)))

    @property
    def name(self) -> str:
        return self.settings.model

    @property
    def prompt_tokens(self) -> int:
        return self.settings.prompt_tokens

    def get_answer(self, prompt: Prompt) -> Answer:
        """An invalid reply is cached too, since the same request would give it again."""
        settings = self.settings
        key = compute_cache_key(
            settings.url, settings.model, settings.reply_tokens, prompt.messages
        )
        if cached := self.store.load_reply(key):
            self.store.add_usage("cached", LlmUsage(1))
            return Answer.model_validate_json(cached)
        # The reservation keeps concurrent calls within the limit.
        reserved_tokens = prompt.token_count + settings.reply_tokens
        total = self.store.add_usage(_RESERVED, LlmUsage(0, reserved_tokens))
        start_time = time.monotonic()
        try:
            if total > settings.daily_tokens:
                raise LlmError("daily_limit", "the limit of LOCALIZER_LLM_DAILY_TOKENS is reached")
            completion = self.complete(prompt)
            answer = Answer.from_completion(completion, prompt, time.monotonic() - start_time)
            usage = LlmUsage(1, answer.prompt_tokens, answer.reply_tokens, answer.seconds)
            self.store.add_usage("ok" if answer.reply else "invalid", usage)
        except LlmError as error:
            tokens = prompt.token_count if error.outcome in _CHARGED_OUTCOMES else 0
            self.store.add_usage(
                error.outcome, LlmUsage(1, tokens, 0, time.monotonic() - start_time)
            )
            raise
        finally:
            self.store.add_usage(_RESERVED, LlmUsage(0, -reserved_tokens))
        self.store.save_reply(key, answer.model_dump_json())
        return answer
