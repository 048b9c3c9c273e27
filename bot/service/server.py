"""Runs the receiver and the web pages under Waitress, a worker, or both, until a signal arrives."""

import gc
import logging
import signal
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from filelock import FileLock, Timeout
from waitress.server import create_server
from werkzeug.exceptions import ServiceUnavailable

from bot.context.bot import Bot
from bot.core import clock
from bot.core.errors import StartupError
from bot.core.memory import limit_malloc_arenas
from bot.core.settings import read_settings
from bot.forges.events import MAX_PAYLOAD_BYTES
from bot.queue import catalog
from bot.queue.durable import DurableQueue
from bot.service.receiver import create_receiver
from bot.service.supervisor import Supervisor
from bot.store.schema import migrate_database
from bot.store.workers import has_active_workers
from bot.web.app import create_web_app, preload_templates
from bot.web.local import LocalRepository, create_local_app
from localizer import is_loopback

log = logging.getLogger(__name__)

THREAD_COUNT = 16
_RESERVED_THREAD_COUNT = 4
_RECEIVER_PATHS = ("/webhooks/", "/healthz", "/metrics")


def run_server(host: str, port: int, *, with_worker: bool) -> int:
    """Return the exit status: 1 if a worker process cannot start."""
    settings = read_settings()
    limit_malloc_arenas()
    with _run_until_signal() as stack:
        try:
            stack.enter_context(FileLock(settings.directory / "server.lock", timeout=0))
        except Timeout:
            raise StartupError(
                f"Another localizer-bot is using {settings.directory}. "
                "Stop it, or set LOCALIZER_HOME to another directory."
            ) from None
        listener = stack.enter_context(_create_listener(host, port))
        database = migrate_database(settings.database_url)
        queue = DurableQueue(settings.database_url)
        supervisor = Supervisor(settings, database, stack) if with_worker else None
        web_app = create_web_app(settings.url, Bot(settings, database, queue), queue)
        preload_templates(web_app)
        receiver = create_receiver(settings, database, queue, partial(has_active_workers, database))
        app = create_dispatcher(receiver, web_app, settings.url)
        # Waitress closes the connection at its limit. Below it, the receiver can respond with 413.
        _start_waitress(app, listener, max_request_body_size=2 * MAX_PAYLOAD_BYTES)
        # Webhook deliveries failed while the server was down.
        queue.enqueue(catalog.create_catch_up_job(clock.now().isoformat()))
        (supervisor.monitor_processes if supervisor else threading.Event().wait)()
        return 1
    return 0


def run_local_server(repo: str, host: str, port: int) -> None:
    if not is_loopback(host):
        raise StartupError("With --repo the pages use plain HTTP, so --host must be on loopback.")
    with _run_until_signal(), _create_listener(host, port) as listener:
        repository = LocalRepository(repo)
        app = create_local_app(repository, *listener.getsockname()[:2])
        _start_waitress(app, listener, f"{app.config['APPLICATION_ROOT']}/")
        repository.preload_engine()
        threading.Event().wait()


def run_worker() -> int:
    """Return the exit status: 1 if a worker process cannot start."""
    settings = read_settings()
    with _run_until_signal() as stack:
        (database := migrate_database(settings.database_url)).close()
        Supervisor(settings, database, stack).monitor_processes()
        return 1
    return 0


@contextmanager
def _run_until_signal() -> Iterator[ExitStack]:
    """End the block without an error on SIGINT or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        yield stack


def _start_waitress(
    app: WSGIApplication, listener: socket.socket, url_path: str = "", **options: Any
) -> None:
    gc.freeze()  # A full collection of the libraries' objects would delay a request by 0.1 s.
    server = create_server(app, sockets=[listener], threads=THREAD_COUNT, **options)
    threading.Thread(target=server.run, daemon=True).start()
    host, port = listener.getsockname()[:2]
    log.info("Listening on http://%s:%d%s", f"[{host}]" if ":" in host else host, port, url_path)


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        hint = "Choose another --host or --port."
        raise StartupError(f"Cannot listen on {host}:{port} ({error}). {hint}") from None


def create_dispatcher(
    receiver: WSGIApplication, pages: WSGIApplication, url: str
) -> WSGIApplication:
    page_slots = threading.BoundedSemaphore(THREAD_COUNT - _RESERVED_THREAD_COUNT)
    prefix = unquote(urlsplit(url).path, "latin-1")  # The reverse proxy strips it.

    def dispatch_request(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"].startswith(_RECEIVER_PATHS):
            return receiver(environ, respond)
        if not page_slots.acquire(blocking=False):  # They are blocked on a forge or a worker.
            return ServiceUnavailable("Too many pages are open.", retry_after=2)(environ, respond)
        try:
            return pages({**environ, "SCRIPT_NAME": prefix}, respond)
        finally:
            page_slots.release()

    return dispatch_request
