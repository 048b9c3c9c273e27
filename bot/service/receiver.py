"""The webhook, health and metrics routes. They never load a model."""

import hmac
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import cast

import prometheus_client as prometheus
from flask import Flask, request
from flask.typing import ResponseReturnValue
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from sqlalchemy.exc import SQLAlchemyError
from werkzeug.exceptions import RequestEntityTooLarge

from bot.core.settings import Settings
from bot.forges.events import MAX_PAYLOAD_BYTES, Event, MalformedPayloadError, UnauthenticatedError
from bot.forges.github import webhook as github
from bot.forges.gitlab import webhook as gitlab
from bot.queue import catalog
from bot.store.database import Database
from bot.store.jobs import compute_totals, count_jobs_by_status
from bot.store.llm import load_usage_by_outcome
from bot.store.repositories import load_hook_secret
from bot.store.workers import count_active_workers

log = logging.getLogger(__name__)

_LLM_METRIC_LABELS = {"calls": ["outcome"], "tokens": ["outcome", "kind"], "seconds": ["outcome"]}

type _Parser = Callable[[Mapping[str, str], bytes], list[Event]]
type _JsonResponse = tuple[dict[str, str], int]


def create_receiver(
    settings: Settings, database: Database, queue: catalog.JobQueue, has_workers: Callable[[], bool]
) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_PAYLOAD_BYTES
    app.register_error_handler(SQLAlchemyError, _handle_database_error)
    parsers, registry = _create_parsers(settings, database), prometheus.CollectorRegistry()
    registry.register(_DatabaseCollector(database))
    prometheus.ProcessCollector(registry=registry)
    latency = prometheus.Histogram(
        "localizer_webhook_seconds",
        "Time to acknowledge a delivery",
        ["forge", "status"],
        registry=registry,
    )

    @app.post("/webhooks/<any(github, gitlab):forge>")
    def receive_webhook(forge: str) -> ResponseReturnValue:
        if forge not in parsers:
            return {"error": f"This bot has no LOCALIZER_{forge.upper()}_ settings."}, 404
        start_time = time.perf_counter()
        body, status = _enqueue_events(forge, parsers[forge], queue)
        latency.labels(forge, status).observe(time.perf_counter() - start_time)
        return body, status

    @app.get("/healthz")
    def check_health() -> ResponseReturnValue:
        return ({"status": "ok"}, 200) if has_workers() else ({"status": "no worker"}, 503)

    @app.get("/metrics")
    def get_metrics() -> ResponseReturnValue:
        # The client's address is no authentication: a reverse proxy connects from loopback too.
        if not settings.metrics_token:
            return {"error": "Metrics are disabled. Set LOCALIZER_METRICS_TOKEN."}, 404
        if not _has_bearer_token(settings.metrics_token):
            error = "Send LOCALIZER_METRICS_TOKEN as a bearer token."
            return {"error": error}, 401, {"WWW-Authenticate": "Bearer"}
        headers = {"Content-Type": prometheus.CONTENT_TYPE_LATEST}
        return prometheus.generate_latest(registry), headers

    return app


@dataclass(eq=False)
class _DatabaseCollector:
    """The metrics of all workers. None names a repository, to which the token grants no access."""

    database: Database

    def collect(self) -> Iterator[prometheus.Metric]:
        workers = "workers", "Active workers", count_active_workers(self.database)
        for name, description, value in (*compute_totals(self.database), workers):
            yield GaugeMetricFamily(f"localizer_{name}", description, value)
        jobs = GaugeMetricFamily("localizer_jobs", "Jobs in 7 days", labels=["job", "status"])
        for name, status, count in count_jobs_by_status(self.database):
            jobs.add_metric([name, status.lower()], count)
        yield jobs
        calls, tokens, seconds = (
            CounterMetricFamily(f"localizer_llm_{name}", f"Language model {name}", labels=labels)
            for name, labels in _LLM_METRIC_LABELS.items()
        )
        for outcome, usage in load_usage_by_outcome(self.database).items():
            calls.add_metric([outcome], usage.calls)
            tokens.add_metric([outcome, "prompt"], usage.prompt_tokens)
            tokens.add_metric([outcome, "reply"], usage.reply_tokens)
            seconds.add_metric([outcome], usage.seconds)
        yield from (calls, tokens, seconds)


def _create_parsers(settings: Settings, database: Database) -> dict[str, _Parser]:
    parsers: dict[str, _Parser] = {}
    if settings.github:
        parsers["github"] = partial(github.parse_delivery, settings=settings.github)
    if settings.gitlab:
        load_secret = partial(load_hook_secret, database, host := settings.gitlab.host)
        parsers["gitlab"] = lambda head, body: gitlab.parse_delivery(head, body, host, load_secret)
    return parsers


def _enqueue_events(forge: str, parse_delivery: _Parser, queue: catalog.JobQueue) -> _JsonResponse:
    try:
        events = parse_delivery(cast(Mapping[str, str], request.headers), request.get_data())
        for event in events:
            queue.enqueue(catalog.create_event_job(event))
    except UnauthenticatedError as error:
        return {"error": str(error)}, 401
    except MalformedPayloadError as error:
        return {"error": str(error)}, 400
    except RequestEntityTooLarge:
        return {"error": f"The payload exceeds the {MAX_PAYLOAD_BYTES >> 20} MiB limit."}, 413
    except SQLAlchemyError as error:
        return _handle_database_error(error)
    status = 202 if forge == "github" else 200  # GitLab's documentation requires 200 or 201.
    return ({"status": "queued"}, status) if events else ({"status": "ignored"}, 200)


def _has_bearer_token(expected_token: str) -> bool:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    is_equal = hmac.compare_digest(token.strip().encode(), expected_token.encode())
    return is_equal and scheme.lower() == "bearer"


def _handle_database_error(error: Exception) -> _JsonResponse:
    log.error("Cannot use the database: %s", getattr(error, "orig", error))
    return {"error": "The database is unavailable. Check its disk and its server."}, 503
