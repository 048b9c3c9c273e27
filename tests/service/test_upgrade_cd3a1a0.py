"""A database, a home and pending jobs that commit cd3a1a0 wrote. See `data/generate_cd3a1a0.py`."""

import hashlib
import json
import re
import sqlite3
import tarfile
import time
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from urllib.parse import quote

import pytest

from bot.store.models import load_active_bundle
from bot.store.tables import ClosedIssueRecord, Feedback, TableRow, WebTask
from bot.tasks import nightly
from localizer import Bundle, Encoder, Localizer
from localizer.cli.main import main
from localizer.serving import background_upgrade
from tests.service.forked_worker import fork_worker
from tests.service.helpers import create_fixed_issues, list_visible_comments
from tests.support.fake_github import FakeGitHub
from tests.support.service import Service, wait_until

TITLE = "`show_balf` gives half the price"
LEARNED_PATH = "prices/balf.yaml"  # The shipped model ranks views/balf.py first.
UNFINISHED_STATUSES = "DELAYED", "ENQUEUED", "PENDING"


@pytest.fixture
def manifest(tmp_path):
    with tarfile.open(Path(__file__).with_name("data") / "cd3a1a0.tar.xz") as archive:
        archive.extractall(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    manifest["fixes"] = list(map(json.loads, (tmp_path / "fixes.jsonl").read_text().splitlines()))
    return manifest


def relocate_home(home, old_git_dir, new_git_dir):
    """Update the paths in `home`, since the archive was written in another directory."""
    old_id, new_id = (hashlib.sha256(bytes(p)).hexdigest()[:20] for p in (old_git_dir, new_git_dir))
    for parent in (home / "indexes", home / "models"):
        (parent / old_id).rename(parent / new_id)
    alternates_path = home / "indexes" / new_id / "objects.git/objects/info/alternates"
    alternates_path.write_text(f"{new_git_dir}/objects\n")


def relocate_bot(root, manifest, host):
    """Replace the old forge's host and port, and shift the jobs' timestamps to the present."""
    old_host, directory = manifest["host"], root / "home/bot"
    old_cache = Path("home/bot/repositories", quote(f"{old_host}/1000", safe=""))
    cache = (root / old_cache).rename(directory / "repositories" / quote(f"{host}/1000", safe=""))
    relocate_home(cache, manifest["root"] / old_cache / "clone.git", cache / "clone.git")
    for name in ("config", "localizer.set-up"):
        path = cache / "clone.git" / name
        path.write_text(path.read_text().replace(old_host, host))
    with closing(sqlite3.connect(directory / "bot.sqlite")) as connection:
        dump = "\n".join(connection.iterdump()).replace(old_host, host)
    (directory / "bot.sqlite").unlink()
    with closing(sqlite3.connect(directory / "bot.sqlite")) as connection, connection:
        connection.executescript(dump)
        connection.execute("UPDATE errands SET created_at = CURRENT_TIMESTAMP")
        connection.execute("UPDATE workflow_status SET created_at = ?", [int(time.time() * 1000)])
        connection.execute("UPDATE workflow_status SET delay_until_epoch_ms = 0")


def read_tables(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.row_factory = sqlite3.Row
        query = "SELECT name FROM sqlite_master WHERE type = 'table'"
        names = {row["name"] for row in connection.execute(query)} & TableRow.metadata.tables.keys()
        return {name: [*map(dict, connection.execute(f"SELECT * FROM {name}"))] for name in names}


def restore_issue(github, repository, fields):
    issue = github.open_issue(repository, fields["title"], None, fields["author"])
    assert issue.number == fields["number"]
    issue.id = fields["id"]
    for comment in fields["comments"]:
        github.post_comment(issue, comment["body"], comment["author"]).id = comment["id"]
    issue.updated_at = datetime(
        2024, 1, 1, tzinfo=UTC
    )  # So that no scan enqueues another job for it.
    return issue


def prepare_worker():
    nightly.update_backtest = partial(nightly.update_backtest, last=2)  # Instead of 85 replays.


@pytest.fixture
def open_engine(manifest, tmp_path, monkeypatch):
    relocate_home(tmp_path / "home", Path(manifest["root"], "repo/.git"), tmp_path / "repo/.git")
    monkeypatch.setenv("LOCALIZER_ENCODER", str(tmp_path / "encoder"))
    return lambda: Localizer(tmp_path / "repo")


def test_a_query_starts_retraining_and_embedding_in_the_background(
    manifest, open_engine, tmp_path, capfd, monkeypatch
):
    monkeypatch.setattr(background_upgrade, "_NICENESS", 0)  # Other tests would starve it.
    assert open_engine().similar(TITLE)[0].id == "balf"
    assert main(["locate", "--json", "--repo", str(tmp_path / "repo"), TITLE]) == 0
    assert json.loads(capfd.readouterr().out)["embeddings"] == "on-demand"
    wait_until(lambda: time.sleep(1) or not open_engine().needs_upgrade)

    result, expected = (engine := open_engine()).locate(TITLE), manifest["result"]
    assert result.embeddings == "complete"
    assert result.files[0].path == expected["files"][0]["path"] == LEARNED_PATH
    assert result.methods[0].name == expected["methods"][0]["name"]
    assert engine.upgrade() is None
    examples = engine.learn(most=1).bundle.examples
    stored_ids = {json.loads(line)["id"] for line in examples.splitlines()}
    assert stored_ids >= {fix["id"] for fix in manifest["fixes"]}


def test_every_row_is_kept_and_every_pending_job_runs(manifest, tmp_path):
    with FakeGitHub(False).serve() as github:
        repository = github.add_repository("acme/tracked", tmp_path / "repo")
        create_fixed_issues(github, repository, manifest["fixes"])
        stored_issues = manifest["issues"].values()
        issues = [restore_issue(github, repository, fields) for fields in stored_issues]
        service = Service(tmp_path, github, LOCALIZER_ENCODER=str(tmp_path / "encoder"))
        relocate_bot(tmp_path, manifest, github.get_settings().host)

        old_tables = read_tables(database_path := service.home / "bot/bot.sqlite")
        database, queue = service.bot.database, service.bot.queue
        new_tables = read_tables(database_path)
        # Revision 0004 resets the cursor, to read all closed issues again.
        old_tables["repositories"][0].update(collected_until=None, collecting=None)
        for name, old_rows in old_tables.items():
            for old_row, new_row in zip(old_rows, new_tables[name], strict=True):
                assert new_row.items() >= old_row.items(), name

        key = service.get_repository_record(github, repository).key
        delayed, failed = queue.list_failures(key)
        assert ("422" in failed.cause, failed.retry_at) == (True, None)
        assert (delayed.job.sequence_number, delayed.job.failure_count) == (1, 1)
        assert queue.retry_job(key, failed.id)
        job_ids = set(service.list_job_ids(*UNFINISHED_STATUSES))
        assert len({job_id.partition(":")[0] for job_id in job_ids}) == 13

        with (
            fork_worker(service, "live", prepare_worker),
            fork_worker(service, "background", prepare_worker),
        ):
            wait_until(lambda: not service.list_job_ids(*UNFINISHED_STATUSES), service.read_log)

    assert job_ids <= set(service.list_job_ids("SUCCESS"))
    assert not re.search('"ERROR"|retrying', log := service.read_log()), log
    for issue in issues:
        [text] = list_visible_comments(github, issue)
        assert re.search(r"1\. \[`\w+/balf\.", text)  # The shipped model ranks until retraining.
    assert "/balf." in database.get_row(WebTask, "try").answer["result"]["files"][0]["path"]
    record = service.get_repository_record(github, repository)
    assert record.is_pinned
    bundle = load_active_bundle(database, record)
    engine = Localizer(
        tmp_path / "repo", encoder=Encoder(tmp_path / "encoder"), bundle=Bundle.from_bytes(bundle)
    )
    assert engine.locate(TITLE).files[0].path == LEARNED_PATH
    assert database.count_rows(ClosedIssueRecord) == len(manifest["fixes"])
    assert database.count_rows(Feedback) == 1
