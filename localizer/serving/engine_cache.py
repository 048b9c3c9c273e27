"""Answers queries with the last query's engine, unless a new one would rank differently."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

from localizer.api import Localizer
from localizer.core.errors import DamagedCacheError
from localizer.core.progress import Progress, ignore_progress
from localizer.encoding.encoder import Encoder


class EngineCache:
    """Holds the encoder and one repository's engine. Calls run one at a time."""

    def __init__(self, progress: Progress = ignore_progress) -> None:
        self._encoder, self._progress, self._lock = Encoder(), progress, threading.Lock()
        self._engine: Localizer | None = None

    def call[Result](self, repo: str, llm: bool, query: Callable[[Localizer], Result]) -> Result:
        # Opening an engine is fast. It fetches a URL, and reads the settings and the learned model.
        with self._lock, self._discard_engine_on_warning():
            engine = Localizer(repo, encoder=self._encoder, progress=self._progress, llm=llm)
            if self._engine and self._engine.opened_state == engine.opened_state:
                try:
                    return query(self._engine)
                except DamagedCacheError:  # The user may have deleted the index since.
                    pass
            self._engine = engine
            return query(engine)

    @contextmanager
    def _discard_engine_on_warning(self) -> Iterator[None]:
        """After a failed fetch, for example, the engine lacks files. A new one would retry."""
        logger, handler = logging.getLogger("localizer"), BufferingHandler(sys.maxsize)
        handler.setLevel(logging.WARNING)
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            if handler.buffer:
                self._engine = None
