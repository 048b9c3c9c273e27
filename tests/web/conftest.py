"""Serves the pages in this process, on the inline bot of the behaviour tests."""

import re
from collections import defaultdict
from types import SimpleNamespace

import pytest

from bot.context.bot import Bot
from bot.queue.durable import JobState
from bot.service.server import create_dispatcher
from bot.store.tables import Suggestion
from bot.web.app import create_web_app
from tests.behaviour.conftest import empty_database, forge, harness
from tests.support.browser import start_chromium
from tests.support.inline_bot import InlineBot
from tests.support.web_client import WebClient

__all__ = ["empty_database", "forge", "harness"]

URL = "https://localizer.example"


class WebHarness:
    def __init__(self, harness, url=URL):
        self.harness, self.url, bot = harness, url, harness.bot
        settings = InlineBot(harness.forge, **harness.forge.register_oauth_client(url)).settings
        self.bot = Bot(settings, bot.database, bot.queue)
        self.job_states = defaultdict(JobState)  # By job name.
        self.job_state_reads = []
        queue = SimpleNamespace(
            enqueue=bot.queue.enqueue,
            list_failures=lambda key: [],
            get_job_state=self._get_job_state,
        )
        self.app = create_web_app(url, self.bot, queue)
        self.wsgi = create_dispatcher(bot.client.application, self.app, url)

    @property
    def root(self):
        return self.get_root(self.harness.repository)

    def get_root(self, repository):
        return f"/{self.harness.forge.name}/{repository.id}"

    def get_url(self, issue):
        """Return the path of the page of the latest suggestion for `issue`."""
        rows = self.harness.bot.list_rows(Suggestion)
        suggestion_id = max(row.id for row in rows if row.issue_id == issue.id)
        return f"{self.get_root(issue.repository)}/suggestions/{suggestion_id}"

    def create_client(self, login=None):
        client = WebClient(self.wsgi, self.url)
        if login:
            client.sign_in(self.harness.forge, login)
        return client

    def run_task(self, client, path, /, **form):
        """Submit `form`, run its web task, and return the response that shows the result."""
        task_url = client.post(path, **form).location
        self.harness.run_pending_jobs()
        response = client.get(task_url)
        return client.get(response.location) if response.location else response

    def post_suggestion(self, client, url):
        """Request a comment, accept its preview if there is one, and return the last response."""
        response = self.run_task(client, f"{url}/post")
        if digest := re.search(r'name="digest" value="(\w+)"', response.text):
            return self.run_task(client, f"{url}/post", digest=digest[1])
        return response

    def _get_job_state(self, key, name):
        self.job_state_reads.append(name)
        return self.job_states[name]


@pytest.fixture(scope="module")
def browser():
    with start_chromium() as browser:
        yield browser


@pytest.fixture
def web(harness, monkeypatch):
    monkeypatch.setattr("bot.web.web_tasks._POLL_TIMEOUT_SECONDS", 0)
    return WebHarness(harness)
