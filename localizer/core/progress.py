"""The progress callback of long-running operations."""

import os
from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with (task, done, total). The task is complete when `done == total`."""

EMBEDDING_TASK = "Embedding functions"
"""The only task that holds no lock while it calls `Progress`, which may block to pause it."""


def ignore_progress(task: str, done: int, total: int) -> None:
    """The default `Progress`."""


def quiet_model_libraries() -> None:
    """Disable Hugging Face's progress bars and warnings. Call it before loading the encoder."""
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
