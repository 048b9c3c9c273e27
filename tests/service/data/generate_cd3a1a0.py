"""Write `cd3a1a0.tar.xz` by running the code of commit cd3a1a0, whose modules this file imports.

mkdir /tmp/old && git archive cd3a1a0 | tar -x -C /tmp/old
cd /tmp/old && PYTHONPATH=. python PATH/TO/generate_cd3a1a0.py OUTPUT.tar.xz
"""

import json
import os
import shutil
import sqlite3
import sys
import tarfile
from contextlib import closing
from dataclasses import asdict
from datetime import date
from itertools import count
from pathlib import Path
from string import ascii_lowercase
from tempfile import TemporaryDirectory

from bot.jobs import catalog
from transformers import BertConfig, BertModel, BertTokenizer

from bot.forges.events import AccessChanged, Pushed
from bot.store import models
from bot.store.tables import Errand
from localizer import Encoder, Localizer
from tests.service.scenes import Hold, close_as_fixed, report
from tests.support.fake_forge import failure
from tests.support.fake_github import FakeGitHub
from tests.support.inline_bot import reference
from tests.support.service import Service, wait_for
from tests.support.tracker import tracked_project, write_rows

TITLE = "`show_balf` gives half the price"
FIX_COUNT = 85  # Just above the minimum for a promotion.


def save_encoder(directory):
    """The archive holds the encoder, since stored vectors and models are keyed by its digest."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *ascii_lowercase]
    tokens += [f"##{letter}" for letter in ascii_lowercase]
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = BertConfig(vocab_size=len(tokens), num_hidden_layers=1, **sizes)
    BertModel(config).save_pretrained(directory)
    BertTokenizer(vocab={token: n for n, token in enumerate(tokens)}).save_pretrained(directory)


def run_bot(service, github, repo, fixes):
    """Leave a job in each DBOS status and one of each name. Return the issues by label."""
    repository = github.add_repository("acme/tracked", repo)
    deliveries = github.take_deliveries()
    github._ids = count(5000)  # The test's forge generates ids from 1000.
    close_as_fixed(github, repository, fixes)
    github.outbox = deliveries
    service.connect(github, repository)
    service.wait_for_log("promoted a new model")
    service.settle()
    bot, issues = service.bot, {}
    models.pin(bot.database, row := service.row(github, repository), row.model_id)

    def open_issue(label):
        issues[label] = report(service, github, repository, TITLE)
        return issues[label]

    service.outcome(open_issue("answered"))
    since = service.mark()
    github.comment(issues["answered"], "/localize confirm prices/balf.yaml", "maintainer")
    service.deliver_all(github)
    service.outcome(issues["answered"], since)
    github.before["create_comment"].append(failure(422, "Unprocessable"))
    service.outcome(open_issue("failed"))
    github.before["create_comment"].append(github.rate_limited(3000))
    service.wait_for_log(f"#{open_issue('delayed').number}: trying again")
    wait_for(lambda: service.jobs("ERROR"))
    service.settle()
    hold = Hold(github.after["create_comment"])
    open_issue("pending")
    hold.wait(service)
    open_issue("enqueued")
    github.comment(open_issue("command"), "/localize", "member")
    service.deliver_all(github)
    service.kill()

    ref, home = reference(github, repository), bot.caches.home
    request = {"title": TITLE, "body": "", "ref": ""}
    bot.database.save(Errand(id="try", repository=ref.key, user_id=1, kind="try", request=request))
    for job in (
        catalog.run_errand(ref.key, "try"),
        catalog.for_event(Pushed(ref)),
        catalog.for_event(AccessChanged(ref.host, "stored")),
        catalog.catch_up("stored"),
        catalog.sweep_issues(ref, "stored"),
        catalog.fetch_head(ref, home, "stored", if_cached=True),
        catalog.embed_commit(ref.key, repo.git("rev-parse", "HEAD"), home, "stored"),
        catalog.tidy_caches(home, "stored"),
        catalog.start_night(date(2024, 1, 1)),
        catalog.prune_jobs(date(2024, 1, 1)),
        catalog.learn(ref, "stored"),
    ):
        bot.queue.enqueue(job)
    return issues


def describe_issue(issue):
    comments = [{"id": c.id, "author": c.author, "body": c.body} for c in issue.comments]
    fields = {name: getattr(issue, name) for name in ("id", "number", "title", "author")}
    return fields | {"comments": comments}


def write_archive(root, output_path):
    save_encoder(root / "encoder")
    os.environ["LOCALIZER_ENCODER"] = str(root / "encoder")
    repo, fixes = tracked_project(root / "repo")
    fixes = fixes[:FIX_COUNT]
    repo.git("reset", "--hard", fixes[-1]["fix_commit"])
    repo.commit({".github/localizer.yml": "threshold: 0\nfiles: 1"})

    engine = Localizer(repo, home=root / "home")
    assert engine.learn(write_rows(root / "fixes.jsonl", fixes)).promoted
    engine.index()
    with FakeGitHub(False).running() as github, Service(root, github) as service:
        issues = run_bot(service, github, repo, fixes)
        manifest = {
            "root": str(root),
            "host": github.settings().host,
            "issues": {label: describe_issue(issue) for label, issue in issues.items()},
            "encoder": Encoder().identity,
            "result": asdict(engine.locate(TITLE)),
        }
    (root / "manifest.json").write_text(json.dumps(manifest, default=str))
    with closing(sqlite3.connect(root / "home/bot/bot.sqlite")) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    repo.git("repack", "-adq")
    for directory in list(root.rglob("hooks")):
        shutil.rmtree(directory)
    for directory in root.rglob("examples"):  # These caches would double the archive's size.
        for path in sorted(directory.glob("*-*"))[3:]:
            path.unlink()
    with tarfile.open(output_path, "w:xz", preset=9) as archive:
        for name in ("encoder", "repo/.git", "home", "fixes.jsonl", "manifest.json"):
            archive.add(root / name, name)


if __name__ == "__main__":
    with TemporaryDirectory() as root_directory:
        write_archive(Path(root_directory), sys.argv[1])
