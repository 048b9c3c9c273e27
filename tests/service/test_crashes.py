"""`kill -9` at each step of a job, on both forges at once, and jobs that hang."""

import logging
import os
import signal
import threading
from unittest.mock import patch

import pytest
from dbos import DBOS
from sqlalchemy import select, text

from bot.queue import catalog, runner
from bot.service import queues, worker
from bot.store.jobs import get_jobs_table
from bot.store.repositories import upsert_repository
from bot.store.tables import ClosedIssueRecord, CommentRevision, RepositoryRecord
from bot.tasks import auto_comments, nightly
from localizer import Encoder
from tests.service.forked_worker import fork_worker
from tests.service.helpers import (
    FIX,
    RECEIVER_COMMAND,
    TITLE,
    RequestBlocker,
    create_fixed_issues,
    is_answered,
    list_visible_comments,
    open_issue,
)
from tests.support.fake_llm import FakeLlm
from tests.support.inline_bot import connect_project
from tests.support.service import Service, wait_until
from tests.support.tracker import create_training_project


@pytest.fixture
def service(receiver, forges):
    """The shared receiver, whose jobs and repositories are deleted after each test."""
    yield receiver
    database = receiver.bot.database
    receiver.delete_jobs(database.fetch_all(select(get_jobs_table(database).c.workflow_uuid)))
    database.delete_where(RepositoryRecord)
    for forge in forges:
        forge.git_hooks.clear()
        for repository in forge.repositories.values():
            repository.installed = False
    assert "ailed unexpectedly" not in receiver.read_log()


@pytest.fixture(scope="module")
def receiver(forges, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("crashes"), *forges, command=RECEIVER_COMMAND) as service:
        yield service


def add_repository(service, forge, shop):
    """Add a repository without background jobs, whose requests would be blocked by mistake."""
    repository = forge.add_repository(f"acme/shop-{len(forge.repositories)}-{forge.name}", shop)
    connect_project(database := service.bot.database, forge, repository)
    record = upsert_repository(database, forge.get_repository_ref(repository), forge.now())
    database.update_row(record, is_initialized=True)
    forge.take_deliveries()
    return repository


def kill_at_request(service, forges, role, route, when="after"):
    blockers = [RequestBlocker(getattr(forge, when)[route]) for forge in forges]
    with fork_worker(service, role):
        for blocker in blockers:
            blocker.wait_for_request(service)
    # Otherwise the job would be deferred after the second kill.
    service.execute_sql("UPDATE workflow_status SET recovery_attempts = 0")


def test_an_answer_and_a_later_command_survive_a_kill_at_each_request(service, forges, shop):
    issues = {
        forge: open_issue(service, forge, add_repository(service, forge, shop)) for forge in forges
    }
    for route in ("get_repository", "get_issue", "list_comments", "get_file", "git"):
        kill_at_request(service, forges, "live", route)
    for when in ("before", "after"):
        kill_at_request(service, forges, "live", "create_comment", when)
    with fork_worker(service, "live"):
        for forge, issue in issues.items():
            assert is_answered(service, forge, issue)
        wait_until(lambda: not service.list_job_ids("PENDING"), service.read_log)

    since, commands = service.get_log_offset(), []
    for forge, issue in issues.items():
        forge.post_comment(issue, "Same here.", "reader")
        commands.append(forge.post_comment(issue, "/localize", "member"))
        service.send_pending_webhooks(forge)
    for route in ["get_role", "create_reaction", "git", "list_reactions"]:
        kill_at_request(service, forges, "live", route)
    for route in ("create_comment", "edit_comment"):
        for when in ("before", "after"):
            kill_at_request(service, forges, "live", route, when)
    with fork_worker(service, "live"):
        for forge, issue in issues.items():
            assert is_answered(service, forge, issue, since)
            key = forge.get_repository_ref(issue.repository).key
            revisions = service.bot.database.select_rows(CommentRevision, repository=key)
            stored_ids = sorted(revision.comment_id for revision in revisions)
            assert stored_ids == [comment.id for comment in forge.get_bot_comments(issue)]
            assert len(stored_ids) == 2
    assert [len(command.reactions) for command in commands] == [1, 1]


@pytest.mark.parametrize(("index", "fix_route"), [(0, "get_commit"), (1, "list_state_events")])
def test_the_backfill_survives_a_kill(service, forges, shop, index, fix_route):
    forge = forges[index]
    fix = shop.commit(FIX)
    repository = add_repository(service, forge, shop)
    for _ in range(3):
        forge.close_issue(forge.open_issue(repository, "`slugify` fails"), fix, "commit")
    forge.take_deliveries()
    service.bot.queue.enqueue(
        catalog.create_training_job(forge.get_repository_ref(repository), "backfill")
    )
    for route in ("list_closed", fix_route):
        kill_at_request(service, [forge], "background", route)
    with fork_worker(service, "background"):
        service.wait_for_log(f"{repository.name}: 0 closed issues scored")
    records = service.bot.database.select_rows(ClosedIssueRecord)
    assert [(record.fix_commit, record.files) for record in records] == [
        (fix, ["shop/text.py"])
    ] * 3


def block_engine_calls():
    def block_forever(task):
        logging.getLogger("bot").info("%s hangs", task)
        threading.Event().wait()

    def embed_or_block(*arguments, embed=Encoder.embed):
        if DBOS.workflow_id.startswith("embed_commit"):  # The training's replays also embed.
            block_forever("Embedding")
        return embed(*arguments)

    nightly.update_backtest = lambda *_: None  # It would replay every issue a second time.
    for name in ("MIN_HELD_OUT", "MIN_EXAMPLE_COUNT"):
        patch(f"localizer.training.learner.{name}", 3).start()  # So that 12 fixes start a training.
    Encoder.embed = embed_or_block
    patch("localizer.training.learner.adapt_model", lambda *_: block_forever("Training")).start()


def test_answers_continue_while_backfill_training_and_embedding_hang(service, forges, tmp_path):
    github, since = forges[0], service.get_log_offset()
    repo, rows = create_training_project(tmp_path / "tracked")
    repository = add_repository(service, github, repo)
    create_fixed_issues(github, repository, rows[:12])
    ref = github.get_repository_ref(repository)
    service.bot.queue.enqueue(catalog.create_training_job(ref, "backfill"))

    def is_posted():
        issue = open_issue(service, github, repository, rows[-1]["title"])
        return service.wait_for_outcome(issue).startswith("posted")

    backfill = RequestBlocker(github.before["list_closed"])
    with fork_worker(service, "live"), fork_worker(service, "background", block_engine_calls):
        backfill.wait_for_request(service)
        assert is_posted()
        backfill.release()
        for task in ("Embedding", "Training"):
            service.wait_for_log(f"{task} hangs", since)
        assert is_posted()


def test_a_slow_language_model_delays_no_other_repository(service, forges, shop, monkeypatch):
    github = forges[0]
    with FakeLlm().serve() as llm:
        llm.picks = {"slugify": None}
        monkeypatch.setattr(service, "environment", service.environment | llm.get_environment())
        blockers = [RequestBlocker(llm.responders) for _ in range(3)]  # One for each slot.
        with fork_worker(service, "live"):
            waiting = [
                open_issue(service, github, add_repository(service, github, shop)) for _ in blockers
            ]
            for blocker in blockers:
                blocker.wait_for_request(service)
            other = open_issue(service, github, add_repository(service, github, shop))
            assert is_answered(service, github, other)
            assert [issue.comments for issue in waiting] == [[]] * 3
            for blocker in blockers:
                blocker.release()
            assert all(is_answered(service, github, issue) for issue in waiting)


def shorten_heartbeat_interval():
    worker._HEARTBEAT_INTERVAL_SECONDS = 0.05


def test_a_job_whose_completion_was_not_stored_runs_again(service, forges, shop):
    gitlab, since = forges[1], service.get_log_offset()
    repository = add_repository(service, gitlab, shop)
    with fork_worker(service, "live", shorten_heartbeat_interval) as process:
        service.wait_for_log("The live process is ready", since)
        issue = gitlab.open_issue(repository, TITLE)
        gitlab.take_deliveries()
        ref = gitlab.get_repository_ref(repository).build_issue_ref(issue.id, issue.number)
        service.bot.queue.enqueue(catalog.create_answer_job(ref, "opened", delay=3600, is_new=True))
        statement = "UPDATE workflow_status SET status = 'PENDING', executor_id = :id"
        service.execute_sql(statement, id=f"{service.bot.caches.home}-1-live")
        service.wait_for_log("is PENDING but idle for 4 heartbeats", since)
        process.join()
    assert list_visible_comments(gitlab, issue) == []
    with fork_worker(service, "live"):
        assert is_answered(service, gitlab, issue)


def shorten_stall_thresholds():
    queues._LIVE_STALL_SECONDS = queues._BACKGROUND_STALL_SECONDS = 0.05


def block_fetch(forge, repository_name):
    blocker = RequestBlocker(responders := [])
    [forge.git_hooks[repository_name]] = responders
    return blocker


def get_queue_limit(service, queue_name):
    query = text("SELECT coalesce(worker_concurrency, concurrency) FROM queues WHERE name = :name")
    return service.bot.database.fetch_rows(query.bindparams(name=queue_name))[0][0]


def test_hanging_fetches_do_not_block_answers_in_other_repositories(service, forges, shop):
    github = forges[0]
    *hanging, healthy = [add_repository(service, github, shop) for _ in range(5)]
    fetches = [block_fetch(github, repository.name) for repository in hanging]
    stalled_issues = [open_issue(service, github, repository) for repository in hanging]
    with fork_worker(service, "live", shorten_stall_thresholds):
        for fetch in fetches:
            fetch.wait_for_request(service)
        assert is_answered(service, github, open_issue(service, github, healthy))
        assert not any(issue.comments for issue in stalled_issues)
        for fetch in fetches:
            fetch.release()
        assert all(is_answered(service, github, issue) for issue in stalled_issues)
        wait_until(lambda: get_queue_limit(service, catalog.LIVE_QUEUE) == 3, service.read_log)


def test_hanging_fetches_do_not_block_indexing_or_training(service, forges, shop):
    github, home = forges[0], service.bot.caches.home
    refs = [github.get_repository_ref(add_repository(service, github, shop)) for _ in range(3)]
    fetches = [block_fetch(github, ref.name) for ref in refs[:2]]
    service.bot.queue.enqueue(catalog.create_fetch_job(refs[0], home, "hanging", if_cached=False))
    service.bot.queue.enqueue(catalog.create_training_job(refs[1], "hanging"))
    with fork_worker(service, "background", shorten_stall_thresholds):
        for fetch in fetches:
            fetch.wait_for_request(service)
        since = service.get_log_offset()
        service.bot.queue.enqueue(
            catalog.create_fetch_job(refs[2], home, "healthy", if_cached=False)
        )
        service.bot.queue.enqueue(catalog.create_training_job(refs[2], "healthy"))
        service.wait_for_log(f"{refs[2].key}: embedded")
        service.wait_for_log(f"{refs[2].name}: 0 closed issues scored", since)


def crash_on_first_issue():
    answer_issue = auto_comments.answer_issue

    def answer_or_crash(bot, ref, *arguments):
        if ref.number == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return answer_issue(bot, ref, *arguments)

    auto_comments.answer_issue = answer_or_crash
    runner._CRASH_DELAYS_SECONDS = (0, 3600)


def test_a_job_that_keeps_killing_its_worker_is_deferred_and_then_fails(service, forges, shop):
    github, queue, since = forges[0], service.bot.queue, service.get_log_offset()
    repository = add_repository(service, github, shop)
    key = github.get_repository_ref(repository).key
    crashing_issue, other_issue = (open_issue(service, github, repository) for _ in range(2))
    for _ in range(2):
        with fork_worker(service, "live", crash_on_first_issue) as process:
            process.join()
    with fork_worker(service, "live", crash_on_first_issue) as process:
        service.wait_for_log(rf"{repository.name}#1: deferred for \d+ s: .* of answer_issue", since)
        assert is_answered(service, github, other_issue)
        [deferred] = queue.list_failures(key)
        assert deferred.retry_at
        assert "2 consecutive" in deferred.cause
        wait_until(lambda: not service.list_job_ids("PENDING"), service.read_log)
        service.execute_sql("UPDATE workflow_status SET delay_until_epoch_ms = 0")
        process.join()

    with fork_worker(service, "live", crash_on_first_issue):
        outcome = service.wait_for_outcome(crashing_issue)
        assert outcome.startswith("failed permanently: The worker exited during 3")
        wait_until(lambda: service.list_job_ids("ERROR"), service.read_log)
    [failed] = queue.list_failures(key)
    since = service.get_log_offset()
    assert queue.retry_job(key, failed.id)
    with fork_worker(service, "live"):
        assert is_answered(service, github, crashing_issue, since)
