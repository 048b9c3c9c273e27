"""A receiver and two workers, each with its own home, on a real PostgreSQL."""

import os
import signal
from contextlib import ExitStack
from datetime import timedelta

import pytest
from sqlalchemy import select, text

from bot.core import clock
from bot.queue import catalog
from bot.store import models
from bot.store.tables import ClosedIssueRecord, Feedback, TableRow, WorkerRecord
from bot.store.workers import expire_heartbeats
from localizer import Bundle, Lesson
from tests.service.forked_worker import ForkedService
from tests.service.helpers import (
    FIX,
    METRICS_ENVIRONMENT,
    RECEIVER_COMMAND,
    TITLE,
    RequestBlocker,
    fetch_metrics,
    install_repository,
    list_visible_comments,
    open_issue,
)
from tests.support.service import Service, wait_until


def get_live_id(service):
    return f"{service.bot.caches.home}-1-live"


class Cluster:
    def __init__(self, receiver, workers):
        self.receiver, self.workers = receiver, workers
        self.database = receiver.bot.database

    def read_log(self):
        return "".join(service.read_log() for service in (self.receiver, *self.workers))

    def wait_until(self, condition):
        return wait_until(condition, self.read_log)

    def wait_until_idle(self):
        self.wait_until(lambda: not self.receiver.list_job_ids("ENQUEUED", "PENDING", "DELAYED"))

    def start_workers(self):
        for worker in self.workers:
            if not worker.is_running():
                worker.kill()
                worker.start()
        for worker in self.workers:
            worker.wait_for_process("live")

    def find_busy_worker(self):
        """Return the worker that has a pending live job, and the other one."""
        list_pending_ids = self.receiver.bot.queue.list_pending_ids
        return sorted(self.workers, key=lambda worker: not list_pending_ids(get_live_id(worker)))

    def expire_heartbeats(self, **equalities):
        """Also end stalled heartbeat transactions, as the server's idle timeout would."""
        stalled = "FROM pg_stat_activity WHERE state = 'idle in transaction' AND query LIKE"
        self.database.execute(text(f"SELECT pg_terminate_backend(pid) {stalled} 'UPDATE workers%'"))
        expire_heartbeats(self.database, **equalities)


@pytest.fixture(scope="module")
def cluster(postgres, forges, tmp_path_factory):
    environment = METRICS_ENVIRONMENT | {"LOCALIZER_DATABASE_URL": postgres.create_database()}

    def start_service(command, service_type=Service):
        directory = tmp_path_factory.mktemp(command[0])
        service = service_type(directory, *forges, command=command, **environment)
        return stack.enter_context(service)

    with ExitStack() as stack:
        workers = [start_service(("worker",)), start_service(("worker",), ForkedService)]
        cluster = Cluster(start_service(RECEIVER_COMMAND), workers)
        cluster.start_workers()
        yield cluster
    assert postgres.password not in cluster.read_log()


def test_two_workers_enqueue_one_nightly_job(cluster):
    for worker in cluster.workers:
        worker.wait_for_process("background")
    cluster.wait_until_idle()
    assert cluster.receiver.get("/healthz").status_code == 200
    assert fetch_metrics(cluster.receiver)["localizer_workers"] == 2
    finished_ids = cluster.receiver.list_job_ids("SUCCESS")
    nightly_ids = [job_id for job_id in finished_ids if job_id.startswith("start_night")]
    assert len(nightly_ids) == len({job_id.partition("~")[0] for job_id in nightly_ids}) > 0


def test_invalid_text_is_stored_and_uninstalling_deletes_all_data(cluster, forges, shop):
    github, receiver, database = forges[0], cluster.receiver, cluster.database
    repository = install_repository(receiver, github, shop)
    cluster.wait_until_idle()
    issue = open_issue(receiver, github, repository, body="NUL \0, lone surrogate \ud83d.")
    github.post_comment(issue, "/localize", "member")
    receiver.send_pending_webhooks(github)
    cluster.wait_until_idle()
    comment = github.get_bot_comments(issue)[-1]
    github.time = comment.updated_at + timedelta(seconds=2)  # A reaction must postdate the edit.
    github.add_reaction(comment, "up")
    github.time = None
    wait_until(lambda: github.now() > comment.updated_at)  # So must the fix.
    github.close_issue(issue, shop.commit(FIX))
    github.take_deliveries()

    receiver.bot.queue.enqueue(catalog.create_nightly_job(clock.now().date() + timedelta(days=1)))
    cluster.wait_until_idle()
    assert f"{repository.name}: 1 closed issues scored" in cluster.read_log()
    record = receiver.get_repository_record(github, repository)
    assert (
        database.get_row(ClosedIssueRecord, record.key, issue.number).body
        == "NUL  , lone surrogate ?."
    )
    assert database.count_rows(Feedback) == 1

    # A real training run would need 80 fixes.
    lesson = Lesson(True, "Better.", 30, 50, Bundle.from_model(None))
    models.record_training_run(database, record, lesson)
    record = receiver.get_repository_record(github, repository)
    assert Bundle.from_bytes(models.load_active_bundle(database, record))

    github.uninstall_repository(repository)
    receiver.send_pending_webhooks(github)
    cluster.wait_until_idle()
    for table in TableRow.metadata.tables.values():
        if "repository" in table.c:
            assert database.fetch_rows(select(table).filter_by(repository=record.key)) == []
    assert database.count_rows(Feedback) == 0
    assert not any(worker.bot.caches.has_cache(record.key) for worker in cluster.workers)


def test_a_suspended_worker_whose_job_was_reassigned_posts_nothing(cluster, forges, shop):
    gitlab, receiver = forges[1], cluster.receiver
    cluster.start_workers()
    repository = install_repository(receiver, gitlab, shop)
    cluster.wait_until_idle()
    gitlab.calls.clear()
    gitlab.after["get_issue"].append(lambda: None)
    blocker = RequestBlocker(gitlab.after["get_issue"])
    issue = open_issue(receiver, gitlab, repository)
    blocker.wait_for_request(cluster)
    suspended, other = cluster.find_busy_worker()
    since = suspended.get_log_offset()
    os.kill(pid := suspended.wait_for_process("live"), signal.SIGSTOP)
    cluster.expire_heartbeats(id=get_live_id(suspended))
    assert other.wait_for_outcome(issue).startswith("posted")
    cluster.wait_until(lambda: not cluster.database.get_row(WorkerRecord, get_live_id(suspended)))

    # With a record, the heartbeat does not stop the process, so the job must stop itself.
    home = suspended.bot.caches.home
    record = WorkerRecord(
        id=get_live_id(suspended), home=home, role="live", heartbeat_at=clock.now()
    )
    record = cluster.database.save_row(record)
    blocker.release()
    os.kill(pid, signal.SIGCONT)
    suspended.wait_for_log("#1: (skipped, as another worker has taken over|posted|retrying)", since)
    assert gitlab.calls.count("create_comment") == len(issue.comments) == 1
    cluster.database.delete_rows([record])
    suspended.wait_for_log("This worker's heartbeat expired")
    cluster.wait_until(lambda: pid not in suspended.list_processes())


def test_the_job_of_a_killed_worker_is_recovered_by_the_other(cluster, forges, shop):
    github, receiver = forges[0], cluster.receiver
    cluster.start_workers()
    repository = install_repository(receiver, github, shop)
    cluster.wait_until_idle()
    blocker = RequestBlocker(github.after["create_comment"])
    issue = open_issue(receiver, github, repository)
    blocker.wait_for_request(cluster)
    killed, other = cluster.find_busy_worker()
    killed.kill()
    cluster.expire_heartbeats(home=killed.bot.caches.home)
    assert other.wait_for_outcome(issue).startswith("already has comment")
    assert len(list_visible_comments(github, issue)) == 1


def test_a_database_restart_loses_no_job(cluster, postgres, forges, shop):
    gitlab, receiver = forges[1], cluster.receiver
    repository = install_repository(receiver, gitlab, shop)
    cluster.wait_until_idle()
    blocker = RequestBlocker(gitlab.after["create_comment"])
    running_issue = open_issue(receiver, gitlab, repository)
    blocker.wait_for_request(cluster)
    worker = cluster.find_busy_worker()[0]
    pid, since = worker.wait_for_process("live"), worker.get_log_offset()
    postgres.stop()
    blocker.release()
    rejected_issue = gitlab.open_issue(repository, TITLE)
    assert receiver.send_webhook(gitlab.take_deliveries()[-1]).status_code == 503
    assert receiver.get("/healthz").status_code == 503
    worker.wait_for_log(": waiting for the database", since)
    worker.wait_for_log("Waiting for the database", since)
    postgres.start()

    assert worker.wait_for_outcome(running_issue, since).startswith("already has comment")
    cluster.wait_until(lambda: rejected_issue.comments)
    assert [
        len(list_visible_comments(gitlab, issue)) for issue in (running_issue, rejected_issue)
    ] == [1, 1]
    assert worker.wait_for_process("live") == pid
    assert "ailed unexpectedly" not in cluster.read_log()
