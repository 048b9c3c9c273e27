"""One real `serve`, on SQLite, for both forges."""

import base64
import json
import os
import resource
import signal
import subprocess
from contextlib import contextmanager

import pytest

from bot.core import clock
from bot.tasks.nightly import get_last_nightly_date
from tests.service.helpers import (
    METRICS_ENVIRONMENT,
    TITLE,
    RequestBlocker,
    fetch_metrics,
    install_repository,
    is_answered,
    list_visible_comments,
    open_issue,
)
from tests.support.fake_forge import make_error_responder
from tests.support.service import Service, wait_until


@pytest.fixture(scope="module")
def shared_service(forges, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("serving"), *forges, **METRICS_ENVIRONMENT) as service:
        yield service


@pytest.fixture
def service(shared_service):
    if not shared_service.is_running():
        shared_service.start()
    yield shared_service
    assert all("message" in json.loads(line) for line in shared_service.read_log().split("\n")[:-1])
    assert "ailed unexpectedly" not in shared_service.read_log()


@contextmanager
def simulate_full_disk(service):
    def set_size_limit(size):
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    pids = service.process.pid, *map(service.wait_for_process, ("live", "background"))
    set_size_limit(0)
    try:
        yield
    finally:
        set_size_limit(resource.RLIM_INFINITY)


def test_a_webhook_leads_to_a_comment_on_both_forges(service, forges, shop):
    for forge in forges:
        repository = install_repository(service, forge, shop)
        issue = open_issue(service, forge, repository)
        assert is_answered(service, forge, issue)
        blob = f"blob/{shop.git('rev-parse', 'HEAD')}/shop/text.py"
        assert blob in list_visible_comments(forge, issue)[0]
        service.wait_for_log(f"{repository.name}: 0 closed issues scored")
        service.wait_for_log(f"{service.get_repository_record(forge, repository).key}: embedded")

    assert service.get("/healthz").json() == {"status": "ok"}
    metrics = fetch_metrics(service)
    assert metrics["localizer_workers"] == 1
    assert metrics["localizer_comments_written"] >= 2
    assert metrics['localizer_jobs{job="learn",status="success"}'] >= 1
    assert metrics['localizer_webhook_seconds_count{forge="gitlab",status="200"}'] >= 1
    assert "acme" not in str(metrics)


def test_an_oversized_payload_is_rejected(service):
    response = service.send_webhook(("/webhooks/github", {}, b" " * (26 << 20)))
    assert response.status_code == 413
    assert response.json() == {"error": "The payload exceeds the 25 MiB limit."}


def test_a_rate_limit_delays_no_other_job(service, forges, shop):
    for forge in forges:
        repository = install_repository(service, forge, shop)
        service.wait_until_idle()
        forge.before["create_comment"].append(forge.make_rate_limit_responder(3000))
        limited_issue = open_issue(service, forge, repository)
        delay = service.wait_for_log(rf"{repository.name}#1: retrying in (\d+) s")[1]
        assert 2800 < int(delay) <= 3001
        assert is_answered(service, forge, open_issue(service, forge, repository))
        assert limited_issue.comments == []

        statement = "UPDATE workflow_status SET delay_until_epoch_ms = 0 WHERE status = 'DELAYED'"
        service.execute_sql(statement)
        assert is_answered(service, forge, limited_issue)


def test_no_token_is_in_a_log_a_job_a_file_or_an_argument(service, forges, shop):
    github, gitlab = forges
    haystack = ""
    for forge in forges:
        repository = install_repository(service, forge, shop)
        service.wait_until_idle()
        fetch_blocker = RequestBlocker(forge.before["git"])
        error_message = f"No entry for\n{[*github.tokens, gitlab.token][-1 - (forge is github)]}"
        forge.before["create_comment"].append(make_error_responder(422, error_message))
        issue = open_issue(service, forge, repository)
        fetch_blocker.wait_for_request(service)
        haystack += (arguments := str(service.list_processes()))
        assert "fetch" in arguments
        fetch_blocker.release()
        assert service.wait_for_outcome(issue).startswith("failed permanently")
    wait_until(lambda: len(service.list_job_ids("ERROR")) == 2, service.read_log)
    service.wait_until_idle()

    files = [service.log_file, *filter(os.path.isfile, service.home.rglob("*"))]
    # Closing the database file in this process would release its SQLite connections' locks.
    haystack += subprocess.check_output(["cat", *files], encoding="latin-1")
    assert "No entry for" in haystack
    for token in [*github.tokens, gitlab.token]:
        assert token not in haystack
        for user in ("x-access-token", "oauth2"):
            assert base64.b64encode(f"{user}:{token}".encode()).decode() not in haystack


def test_a_full_disk_loses_neither_a_running_job_nor_a_rejected_delivery(service, forges, shop):
    github = forges[0]
    repository = install_repository(service, github, shop)
    service.wait_until_idle()
    post_blocker = RequestBlocker(github.after["create_comment"])
    running_issue = open_issue(service, github, repository)
    post_blocker.wait_for_request(service)
    pids, since = (
        [service.wait_for_process("live"), service.wait_for_process("background")],
        service.get_log_offset(),
    )
    with simulate_full_disk(service):
        retry_blocker = RequestBlocker(github.before["list_comments"])
        post_blocker.release()
        # The job restarts in place, as neither the comment's id nor the retry can be stored.
        retry_blocker.wait_for_request(service)
        rejected_issue = github.open_issue(repository, TITLE)
        response = service.send_webhook(github.take_deliveries()[-1])
        assert (response.status_code, "disk" in response.text) == (503, True)
    retry_blocker.release()
    assert is_answered(service, github, running_issue, since)
    assert is_answered(service, github, rejected_issue, since)
    assert [service.wait_for_process("live"), service.wait_for_process("background")] == pids


def test_sigterm_lets_an_answer_finish_and_the_next_start_catches_up(service, forges, shop):
    gitlab = forges[1]
    repository = install_repository(service, gitlab, shop)
    service.wait_until_idle()
    blocker = RequestBlocker(gitlab.before["list_comments"])
    issue = open_issue(service, gitlab, repository)
    blocker.wait_for_request(service)
    background_pid = service.wait_for_process("background")
    service.process.terminate()
    wait_until(lambda: background_pid not in service.list_processes(), service.read_log)
    blocker.release()
    assert service.process.wait(120) == 0
    assert len(list_visible_comments(gitlab, issue)) == 1
    wait_until(lambda: not service.list_processes(), lambda: str(service.list_processes()))

    # Simulate several weeks of downtime.
    old_ids = service.list_job_ids("SUCCESS")
    service.delete_jobs(
        [job for job in old_ids if job.endswith(f":{get_last_nightly_date(clock.now())}~0")]
    )
    service.execute_sql("UPDATE workflow_status SET created_at = 1")
    missed_issue, since = gitlab.open_issue(repository, TITLE), service.get_log_offset()
    gitlab.take_deliveries()
    service.start()
    assert is_answered(service, gitlab, missed_issue, since)
    service.wait_for_log(f"{repository.name}: 0 closed issues scored", since)
    old_ids = {job for job in old_ids if job.startswith("answer_issue")}
    assert old_ids
    wait_until(lambda: old_ids.isdisjoint(service.list_job_ids("SUCCESS")), service.read_log)


def test_a_killed_child_is_restarted_and_a_killed_parent_leaves_no_child(service, forges, shop):
    gitlab, old_pid = forges[1], service.wait_for_process("background")
    service.wait_for_process("live")
    os.kill(old_pid, signal.SIGKILL)
    service.wait_for_log("The background process exited with status -9")
    wait_until(lambda: service.get("/healthz").status_code == 503, service.read_log, timeout=15)
    assert service.wait_for_process("background") != old_pid
    assert service.get("/healthz").status_code == 200

    fetch_blocker = RequestBlocker(gitlab.before["git"])
    install_repository(service, gitlab, shop)
    fetch_blocker.wait_for_request(service)
    service.process.kill()
    service.process.wait()
    wait_until(lambda: not service.list_processes(), lambda: str(service.list_processes()))
