"""The shared harness. A test that uses `forge` runs against both forges."""

import shutil
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from bot.core import clock
from bot.queue import catalog
from bot.store.schema import migrate_database
from bot.tasks.examples import load_past_issues
from localizer import data_home
from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.inline_bot import InlineBot

TITLE = "`slugify` leaves a trailing hyphen"
OTHER_TITLE = "`Cart.total_price` goes negative with a discount"
TWO_FILE_TITLE = "`slugify` leaves a trailing hyphen in `send_receipt`"
VAGUE_TITLE = "Zzyzx qwfp"


class BotHarness:
    """A fake forge with the sample repository `shop`, and the bot. The clock is manual."""

    def __init__(self, forge, bot, shop):
        self.forge, self.bot, self.shop = forge, bot, shop
        self.repository = bot.install_repository("acme/shop", shop)

    @property
    def database(self):
        return self.bot.database

    @property
    def repository_row(self):
        return self.bot.get_repository_row(self.repository)

    def list_rows(self, table):
        return self.bot.list_rows(table)

    def load_examples(self):
        return load_past_issues(self.database, self.repository_row)

    def advance_clock(self, **duration):
        self.forge.time += timedelta(**duration)

    def run_pending_jobs(self):
        self.bot.run_pending_jobs()
        self.advance_clock(seconds=5)

    def open_issue(self, title=TITLE, body=None, *, repository=None, **fields):
        issue = self.forge.open_issue(repository or self.repository, title, body, **fields)
        self.run_pending_jobs()
        return issue

    def edit_issue(self, issue, **text):
        self.forge.edit_issue(issue, **text)
        self.run_pending_jobs()

    def set_labels(self, issue, *labels):
        self.forge.set_labels(issue, *labels)
        self.run_pending_jobs()

    def post_comment(self, issue, body, author="reporter", **options):
        comment = self.forge.post_comment(issue, body, author, **options)
        self.run_pending_jobs()
        return comment

    def commit_config(self, text):
        self.shop.commit({f".{self.forge.name}/localizer.yml": text})

    def list_bot_comments(self, issue):
        return self.forge.get_bot_comments(issue)

    def count_bot_comments(self, issues):
        return [len(self.list_bot_comments(issue)) for issue in issues]

    def get_visible_text(self, issue):
        """Return the text of the one visible comment."""
        [visible] = [c for c in self.list_bot_comments(issue) if "<details>" not in c.body]
        return visible.body

    def run_nightly_jobs(self):
        self.advance_clock(days=1)
        self.bot.run_job(catalog.create_nightly_job(self.forge.time.date()))

    def run_maintenance(self):
        self.advance_clock(seconds=5)
        self.bot.run_job(catalog.create_catch_up_job(uuid4().hex))


@pytest.fixture(params=[FakeGitHub, FakeGitLab], ids=["github", "gitlab"])
def forge(request, monkeypatch):
    """Validating against the API specifications is slow, so only `checked` tests do it."""
    with request.param(checks="checked" in request.keywords).serve() as fake:
        fake.time = datetime.now(UTC).replace(microsecond=0)
        monkeypatch.setattr(clock, "now", fake.now)
        yield fake
    assert fake.violations == []
    assert not any([*fake.before.values(), *fake.after.values()]), "an injected responder never ran"


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    file = tmp_path_factory.mktemp("database") / "bot.sqlite"
    migrate_database(f"sqlite:///{file}").close()
    return file


@pytest.fixture
def harness(forge, shop, encoder, caplog, home, empty_database, monkeypatch):
    shutil.copy(empty_database, data_home(home / "bot"))  # Faster than a migration.
    monkeypatch.setattr("bot.forges.errors._RETRY_DELAYS_SECONDS", (0, 0))
    caplog.set_level("INFO", "bot")
    bot = InlineBot(forge, encoder)
    yield BotHarness(forge, bot, shop)
    bot.database.close()
    assert [repr(r.exc_info[1]) for r in caplog.get_records("call") if r.exc_info] == []


def restrict_to_forge(name):
    fake = {"github": FakeGitHub, "gitlab": FakeGitLab}[name]
    return pytest.mark.parametrize("forge", [fake], ids=[name], indirect=True)
