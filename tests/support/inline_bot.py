"""The real receiver, jobs and database in this process, with a queue that the test runs."""

import os
from unittest.mock import patch

from bot.context.bot import Bot
from bot.core.settings import read_settings
from bot.forges.gitlab.webhook import HookSecret
from bot.queue import catalog
from bot.queue.runner import InlineQueue
from bot.service.handlers import create_handlers
from bot.service.receiver import create_receiver
from bot.store.repositories import store_hook_secret
from bot.store.schema import migrate_database
from bot.store.tables import RepositoryRecord


def connect_project(database, forge, repository):
    """Store the hook secret, as `setup gitlab` does. GitHub reports repositories by webhook."""
    if forge.name == "gitlab":
        secret = HookSecret.from_token(forge.get_hook_token(repository))
        return store_hook_secret(database, forge.get_repository_ref(repository), secret)
    return None


class _HarnessQueue(InlineQueue):
    def reset_debounce_windows(self):
        """Simulate a later time, at which an edit or a push gets a new job id."""
        self._enqueued_ids = {
            (name, sequence_number)
            for name, sequence_number in self._enqueued_ids
            if not (name.startswith(("answer", "note")) and name.rpartition(":")[2].isdigit())
        }


class InlineBot:
    def __init__(self, forge, encoder=None, **environment):
        with patch.dict(os.environ, forge.get_environment() | environment):
            self.settings = read_settings()
        self.forge, self.sleep_durations, self.errors = forge, [], []
        self.queue = _HarnessQueue(1000, self.sleep_durations.append)
        self.database = migrate_database(self.settings.database_url)
        self.bot = Bot(self.settings, self.database, self.queue)
        if encoder:
            self.bot.engines.encoder = encoder
        self.client = create_receiver(self.settings, self.database, self.queue, bool).test_client()

    def install_repository(self, name, directory, **fields):
        return self.connect_repository(self.forge.add_repository(name, directory, **fields))

    def connect_repository(self, repository):
        if row := connect_project(self.database, self.forge, repository):
            self.bot.initialize_repository(row)
        self.deliver_webhooks()
        self.run_jobs(catalog.BACKGROUND_QUEUE)
        return repository

    def deliver_webhooks(self, deliveries=None):
        deliveries = self.forge.take_deliveries() if deliveries is None else deliveries
        return [
            self.client.post(path, headers=headers, data=body).status_code
            for path, headers, body in deliveries
        ]

    def run_jobs(self, queue_name=None):
        self.errors += self.queue.run_jobs(create_handlers(self.bot), queue_name)
        self.queue.reset_debounce_windows()

    def run_pending_jobs(self):
        """Deliver all webhooks, and run the live queue until no webhook is left."""
        while True:
            self.deliver_webhooks()
            self.run_jobs(catalog.LIVE_QUEUE)
            if not self.forge.outbox:
                return

    def run_job(self, job):
        """Run `job`, all pending jobs, and every job that they enqueue."""
        self.queue.enqueue(job)
        self.deliver_webhooks()
        self.run_jobs()

    def get_repository_row(self, repository):
        key = self.forge.get_repository_ref(repository).key
        return self.database.get_row(RepositoryRecord, key)

    def list_rows(self, table):
        return self.database.select_rows(table)
