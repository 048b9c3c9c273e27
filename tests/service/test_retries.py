from types import SimpleNamespace

import pytest

from bot.forges.errors import ForgeError, TemporaryForgeError
from bot.queue import catalog
from bot.queue.catalog import Job
from bot.queue.runner import recover_job, run_job
from tests.support.fake_forge import make_error_responder
from tests.support.service import Service


def list_retry_delays(queue_name, error):
    def raise_error():
        raise error

    jobs = [Job("job", "job", queue_name)]
    while not run_job(jobs[-1], raise_error, SimpleNamespace(enqueue=jobs.append)):
        assert jobs[-1].sequence_number == len(jobs) - 1
    return [job.delay for job in jobs[1:]]


def test_a_live_job_is_retried_quickly_and_for_two_days():
    delays = list_retry_delays(catalog.LIVE_QUEUE, TemporaryForgeError("502"))
    assert delays[:5] == [1, 1, 1, 2, 4]
    assert round(sum(delays) / 3600) == 48


def test_other_jobs_and_unexpected_errors_get_fewer_retries():
    assert (
        round(sum(list_retry_delays(catalog.LEARNING_QUEUE, TemporaryForgeError("502"))) / 3600)
        == 2
    )
    assert round(sum(list_retry_delays(catalog.LIVE_QUEUE, KeyError())) / 3600) == 2
    assert list_retry_delays(catalog.LIVE_QUEUE, ForgeError("403")) == []


def test_a_job_is_resumed_after_one_crash_and_deferred_after_more():
    jobs, runs = [Job("job", "job", catalog.LIVE_QUEUE)], []
    queue = SimpleNamespace(enqueue=jobs.append)
    assert recover_job(jobs[0], 1, lambda: runs.append("resumed"), queue) is None
    assert recover_job(jobs[0], 2, runs.clear, queue) is None
    while not (error := recover_job(jobs[-1], 1, runs.clear, queue)):
        assert jobs[-1].delay > jobs[-2].delay
    assert runs == ["resumed"]
    assert [job.crash_count for job in jobs] == [0, 2, 3, 4, 5, 6]
    assert "7 consecutive" in error


def test_a_run_that_ends_without_a_crash_resets_the_crash_count():
    jobs = []
    job = Job("job", "job", catalog.LIVE_QUEUE, crash_count=5)
    run_job(job, {}.popitem, SimpleNamespace(enqueue=jobs.append))
    assert [(job.failure_count, job.crash_count) for job in jobs] == [(1, 0)]


@pytest.mark.parametrize("index", [0, 1], ids=["github", "gitlab"])
def test_a_read_is_retried_twice_and_a_write_never(forges, index, shop, tmp_path):
    forge = forges[index]
    repository = forge.add_repository("acme/shop", shop)
    forge.open_issue(repository, "Broken")
    ref = forge.get_repository_ref(repository)
    with Service(tmp_path, forge).bot.get_forge(ref.host).open_project(ref) as project:
        forge.before["get_issue"] += [make_error_responder(502)] * 5
        with pytest.raises(TemporaryForgeError):
            project.fetch_issue(1)
        assert project.fetch_issue(1).title == "Broken"
        forge.before["create_comment"].append(make_error_responder(502))
        with pytest.raises(TemporaryForgeError):
            project.create_comment(1, "Here", internal=False)
    assert [forge.calls.count(route) for route in ("get_issue", "create_comment")] == [6, 1]
