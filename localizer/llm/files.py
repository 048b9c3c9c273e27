"""Exchanges requests and replies through files, for a model that no endpoint serves."""

import json
from dataclasses import dataclass
from pathlib import Path

from localizer.core.errors import DataError, LlmError
from localizer.core.storage import compute_cache_key, create_private_directory, write_atomically
from localizer.llm.endpoint import Completion, build_request_bodies
from localizer.llm.excerpts import count_tokens
from localizer.llm.language_model import Answer
from localizer.llm.prompt import Prompt
from localizer.llm.settings import LlmSettings


@dataclass(frozen=True)
class FileExchange:
    """Writes `NAME.json` to `request_directory`, and reads `NAME.txt` from `reply_directory`."""

    request_directory: Path | None
    reply_directory: Path | None
    prompt_tokens: int
    name: str = "files"
    calibration: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.reply_directory and not self.reply_directory.is_dir():
            raise DataError(f"{self.reply_directory} is not a directory. Check --llm-replies.")

    def get_answer(self, prompt: Prompt) -> Answer:
        name = compute_cache_key(prompt.messages)  # An issue's id would let a model recall its fix.
        if self.request_directory:
            body = build_request_bodies(prompt, self.name, LlmSettings.reply_tokens)[0]
            file = create_private_directory(self.request_directory) / f"{name}.json"
            write_atomically(file, json.dumps(body, indent=1).encode())
        if not self.reply_directory or not (file := self.reply_directory / f"{name}.txt").exists():
            raise LlmError("error", "its request has no reply file")
        try:
            text = file.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise DataError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
        except OSError as error:
            raise DataError(f"Cannot read {file} ({error.strerror}). Check the file.") from None
        completion = Completion(text, prompt.token_count, count_tokens(text))
        return Answer.from_completion(completion, prompt, 0)
