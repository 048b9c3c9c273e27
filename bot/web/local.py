"""The "Try it" and Backtest pages for a local clone, with the engine in this process."""

import logging
import secrets
import threading
from collections.abc import Iterable
from pathlib import Path
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment
from wsgiref.util import shift_path_info

from flask import Flask, Response, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import Forbidden

from bot.tasks.backtest import BacktestReport, load_local_config, run_local_backtest
from bot.tasks.llm import OPTED_OUT, create_local_llm
from bot.tasks.suggestions import MAX_LISTED_REFS, preview_report
from bot.web.app_factory import REPORT_TOO_LONG, create_base_app, redirect_to
from bot.web.result_view import parse_report_form, render_try_page
from bot.web.status import JobStatus, build_running_status
from bot.web.track_record import render_backtest
from localizer import LocalizerError
lazy from localizer import Encoder, Localizer

log = logging.getLogger(__name__)


class LocalRepository:
    """The engine, the backtest thread and the views for `repo`, a path or a URL."""

    def __init__(self, repo: str | Path) -> None:
        self.name = Path(repo).resolve().name.removesuffix(".git")
        self._repo, self._encoder = repo, Encoder()
        self._engine = Localizer(repo, encoder=self._encoder, llm=False)
        self._llm = create_local_llm()
        self._backtest = BacktestReport((), is_optimistic=True)
        self._backtest_error: str | None = None
        self._backtest_lock = threading.Lock()
        self._job: JobStatus | None = None

    def preload_engine(self) -> None:
        """Load the models and the index. An error is logged, and recurs on the first report."""
        try:
            self._engine.locate("warm up", ref="HEAD")
        except LocalizerError as error:
            log.warning("%s", error)

    def show_try_page(self) -> Response:
        ref_names = self._engine.ref_names()[:MAX_LISTED_REFS]
        if request.method != "POST":
            return render_try_page(ref_names, {"refusal": self._get_config_error()})
        if not (report := parse_report_form()):
            return render_try_page(ref_names, {"refusal": REPORT_TOO_LONG}, 413)
        try:
            config = load_local_config(self._engine)
            llm = self._llm and (self._llm if config.llm else OPTED_OUT)
            outcome = preview_report(self._engine, config, llm or "", **report, is_public=False)
        except LocalizerError as error:
            outcome = {"refusal": str(error)}
        return render_try_page(ref_names, outcome)

    def show_backtest(self) -> Response:
        job, backtest = self._job, self._backtest  # In this order: the job may finish in between.
        error = self._get_config_error() or (None if job else self._backtest_error)
        return render_backtest(backtest, cases=backtest.cases, job=job, error=error)

    def start_backtest(self) -> ResponseReturnValue:
        if self._backtest_lock.acquire(blocking=False):
            self._set_progress("", 0, 0)
            threading.Thread(target=self._run_backtest, daemon=True).start()
        return redirect_to("show_backtest")

    def _run_backtest(self) -> None:
        try:
            engine = Localizer(
                self._repo, encoder=self._encoder, progress=self._set_progress, llm=False
            )
            self._backtest = run_local_backtest(engine, self._llm)
            self._backtest_error = None if self._backtest.cases else self._backtest.summary
        except Exception as error:
            log.error("The backtest failed", exc_info=not isinstance(error, LocalizerError))
            self._backtest_error = str(error)
        finally:
            self._job = None
            self._backtest_lock.release()

    def _set_progress(self, task: str, done: int, total: int) -> None:
        self._job = build_running_status(task, done, total)

    def _get_config_error(self) -> str | None:
        try:
            load_local_config(self._engine)
        except LocalizerError as error:
            return str(error)
        return None


def create_local_app(repository: LocalRepository, host: str, port: int) -> Flask:
    """Return the pages, mounted under a random path that is stored in `APPLICATION_ROOT`."""
    app = create_base_app(secrets.token_bytes(), f"localizer-{port}")  # Ports share cookies.
    # A token in a cookie would also be sent to other accounts' servers on loopback.
    token = secrets.token_hex(24)
    app.config.update(
        APPLICATION_ROOT=f"/{token}",
        LOCAL_REPOSITORY=repository.name,
        TRUSTED_HOSTS=["localhost", f"[{host}]" if ":" in host else host],  # Stops DNS rebinding.
    )
    app.wsgi_app = _require_path_token(app.wsgi_app, token)  # type: ignore[method-assign, assignment]
    app.add_url_rule("/", "home", repository.show_try_page, methods=["GET", "POST"])
    app.get("/backtest")(repository.show_backtest)
    app.post("/backtest")(repository.start_backtest)
    return app


def _require_path_token(app: WSGIApplication, token: str) -> WSGIApplication:
    def check_token(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if secrets.compare_digest((shift_path_info(environ) or "").encode(), token.encode()):
            return app(environ, respond)
        return Forbidden("Open the URL that `localizer-bot serve` printed.")(environ, respond)

    return check_token
