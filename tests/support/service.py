"""Runs the real `localizer-bot serve` or `localizer-bot worker`."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import requests
from dbos import DBOSClient
from sqlalchemy import select, text

from bot.context.bot import Bot
from bot.core.settings import read_settings
from bot.queue.catalog import get_cache_queue_name
from bot.queue.durable import DurableQueue
from bot.store.jobs import get_jobs_table
from bot.store.schema import migrate_database
from bot.store.tables import RepositoryRecord, WorkerRecord
from tests.support.inline_bot import connect_project

_OUTCOMES = "posted|updated|already|removed|recorded|skipped|failed permanently"


def wait_until(condition, get_diagnostics=str, timeout=300):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out\n{get_diagnostics()[-6000:]}"
        time.sleep(0.02)
    return value


class Service:
    """The home and the log file are in `directory`, and persist across restarts."""

    def __init__(self, directory, *forges, command=("serve", "--port", "0"), **environment):
        directory.mkdir(parents=True, exist_ok=True)
        self.home, self.forges, self.command = directory / "home", forges, command
        self.environment = {k: v for forge in forges for k, v in forge.get_environment().items()}
        self.environment |= {**environment, "LOCALIZER_HOME": str(self.home)}
        self.log_file = directory / "service.log"
        self.log_file.touch()
        self.certificate = None  # Of a reverse proxy at `url`.

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.kill()

    def start(self):
        """Return once the server listens. The worker processes may still be starting."""
        since = self.get_log_offset()
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "bot", *self.command],
                env=os.environ | self.environment,
                stderr=log,
                start_new_session=True,
            )
        if self.command[0] == "serve":
            self.url = self.wait_for_log(r"Listening on (\S+)", since)[1]
        return self

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def is_running(self):
        return self.process.poll() is None

    def list_processes(self):
        """Return the command line of each running process in the service's session, by pid."""
        command = ["ps", "-ww", "--sid", str(self.process.pid), "-o", "pid=,state=,args="]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        rows = (line.split(maxsplit=2) for line in lines)
        return {int(pid): arguments for pid, state, arguments in rows if state != "Z"}

    def wait_for_process(self, role):
        """Wait until the "live" or the "background" process is ready, and return its pid."""
        message = f"The {role} process is ready"

        def find_pid():
            pids = [r["process"] for r in self.read_log_records() if r["message"] == message]
            return pids and Path(f"/proc/{pids[-1]}").exists() and pids[-1]

        return wait_until(find_pid, self.read_log)

    @cached_property
    def bot(self):
        """A `Bot` in the test process that shares the service's database and queue."""
        url = self._settings.database_url
        return Bot(self._settings, migrate_database(url), DurableQueue(url))

    @cached_property
    def _settings(self):
        with patch.dict(os.environ, self.environment):
            return read_settings()

    def install_repository(self, forge, name, directory, **fields):
        return self.connect_repository(forge, forge.add_repository(name, directory, **fields))

    def connect_repository(self, forge, repository):
        if record := connect_project(self.bot.database, forge, repository):
            self.bot.initialize_repository(record)
        self.send_pending_webhooks(forge)
        wait_until(lambda: self.get_repository_record(forge, repository), self.read_log)
        return repository

    def get_repository_record(self, forge, repository):
        key = forge.get_repository_ref(repository).key
        return self.bot.database.get_row(RepositoryRecord, key)

    def list_job_ids(self, *statuses):
        """Return the ids of the jobs in `statuses`, except those in unserved cache queues."""
        database = self.bot.database
        jobs, homes = get_jobs_table(database).c, database.fetch_all(select(WorkerRecord.home))
        cache_queues = [get_cache_queue_name(home) for home in homes]
        is_served = jobs.queue_name.in_(cache_queues) | ~jobs.queue_name.like("cache-%")
        query = select(jobs.workflow_uuid).where(jobs.status.in_(statuses), is_served)
        return database.fetch_all(query)

    def execute_sql(self, statement, **parameters):
        self.bot.database.execute(text(statement).bindparams(**parameters))

    def delete_jobs(self, ids):
        client = DBOSClient(system_database_url=self._settings.database_url)
        client.delete_workflows(ids)
        client.destroy()

    def wait_until_idle(self):
        """Wait until no job is running or enqueued."""
        wait_until(lambda: not self.list_job_ids("ENQUEUED", "PENDING"), self.read_log)

    def send_webhook(self, delivery):
        path, headers, body = delivery
        return requests.post(
            self.url + path, body, headers=headers, timeout=60, verify=self.certificate
        )

    def send_pending_webhooks(self, forge):
        for delivery in forge.take_deliveries():
            self.send_webhook(delivery).raise_for_status()

    def get(self, path):
        return requests.get(self.url + path, timeout=60)

    def read_log(self):
        return self.log_file.read_text()

    def read_log_records(self):
        complete_lines = self.read_log().split("\n")[:-1]
        return [json.loads(line) for line in complete_lines if line.startswith("{")]

    def get_log_offset(self):
        """Return the current number of log records, to pass as `since`."""
        return len(self.read_log_records())

    def wait_for_log(self, pattern, since=0):
        def search_log():
            records = self.read_log_records()[since:]
            return next(filter(None, (re.search(pattern, r["message"]) for r in records)), None)

        return wait_until(search_log, self.read_log)

    def wait_for_outcome(self, issue, since=0):
        """Wait until a job for `issue` finishes, and return its logged outcome."""
        prefix = re.escape(f"{issue.repository.name}#{issue.number}")
        return self.wait_for_log(rf"^{prefix}: ((?:{_OUTCOMES}).*)", since)[1]
