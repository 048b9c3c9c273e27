"""The resident process. An unexpected error ends it, and the client then repeats the query."""

import gc
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from pathlib import Path

from localizer.core.errors import LocalizerError
from localizer.serving.engine_cache import EngineCache
from localizer.serving.query import Answer, Query


def serve_queries(listener_descriptor: int, idle_seconds: int) -> None:
    gc.set_threshold(500_000)  # Importing torch creates many long-lived objects.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    with socket.socket(fileno=listener_descriptor) as listener:
        listener.set_inheritable(False)
        listener.settimeout(idle_seconds)
        server = _Server()
        try:
            while True:
                with Connection(listener.accept()[0].detach()) as connection:
                    server.serve_connection(connection)
        except TimeoutError, EOFError:
            return


class _Server:
    def __init__(self) -> None:
        self._connection: Connection | None = None
        self._send_lock = threading.Lock()
        self._engines: EngineCache | None = None
        logging.getLogger().addHandler(QueueHandler(self))  # type: ignore[arg-type]

    def put_nowait(self, message: object) -> None:
        """Send `message` to the client. `QueueHandler` requires this name."""
        with self._send_lock:
            if self._connection:
                self._connection.send(message)

    def serve_connection(self, connection: Connection) -> None:
        query, directory, environment = connection.recv()
        os.environ.clear()
        os.environ.update(environment)
        self._connection = connection
        with _interrupt_on_disconnect(connection) as is_done:
            reply = self._answer_query(query, directory)
            is_done.set()
            self.put_nowait(reply)
        self._connection = None

    def _answer_query(self, query: Query, directory: Path) -> Answer | LocalizerError:
        self._engines = self._engines or EngineCache(lambda *update: self.put_nowait(update))
        try:
            with chdir(directory):
                return self._engines.call(query.repo, query.llm, query.locate)
        except LocalizerError as error:
            return error


@contextmanager
def _interrupt_on_disconnect(connection: Connection) -> Iterator[threading.Event]:
    """Stop the work, and the process, if the command ends before the yielded event is set."""

    def wait_for_disconnect() -> None:
        connection.poll(None)
        if not is_done.is_set():
            os.killpg(0, signal.SIGINT)

    is_done, watcher = threading.Event(), threading.Thread(target=wait_for_disconnect, daemon=True)
    watcher.start()
    yield is_done
    watcher.join()
