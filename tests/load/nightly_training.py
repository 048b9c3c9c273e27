"""Replays a repository's fixed issues through a fake forge and the bot's own jobs, night by night.

The forge's default branch advances with the simulated clock, so the bot never sees later commits.
"""

import argparse
import logging
import os
import subprocess
import time
import zlib
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.core import clock
from bot.queue import catalog
from bot.store.tables import ClosedIssueRecord
from bot.tasks import maintenance
from bot.tasks.nightly import NIGHTLY_HOUR, get_last_nightly_date
from localizer import quiet_model_libraries
from localizer.core.issues import PastIssue
from localizer.replay.datasets import group_by_repository, read_issues
from tests.load.service import FORGES, UNLIMITED_RUNS
from tests.support.fake_forge import FakeForge
from tests.support.inline_bot import InlineBot
from tests.support.repos import git


class IssueTimeline:
    """Opens and closes `issues` on the forge at their recorded times."""

    def __init__(
        self,
        forge: FakeForge,
        clone: Path,
        git_dir: Path,
        issues: Sequence[PastIssue],
        margin: timedelta,
    ):
        self._forge, self._clone, self._git_dir = forge, clone, git_dir
        subprocess.run(["git", "init", "-q", "--bare", "-b", "main", git_dir], check=True)
        objects_directory = git(
            clone, "rev-parse", "--path-format=absolute", "--git-path", "objects"
        )
        (git_dir / "objects" / "info" / "alternates").write_text(f"{objects_directory}\n")
        _stub_missing_blobs(clone, git_dir / "objects")
        events = [(issue.created_at - margin, 0, issue) for issue in issues]
        events += [(issue.known_at, 1, issue) for issue in issues]
        self._events = sorted(events, key=lambda event: event[:2], reverse=True)
        self._forge_issues = {}

    def advance_to(self, end: datetime, repository) -> Iterator[None]:
        """Apply the events up to `end`, and yield after each issue is opened."""
        while self._events and self._events[-1][0] <= end:
            self._forge.time, is_closing, issue = self._events.pop()
            if is_closing:
                self._forge.close_issue(self._forge_issues[issue.id], issue.fix_commit)
            else:
                self._forge_issues[issue.id] = self._forge.open_issue(
                    repository, issue.title, issue.body
                )
                yield
        self._forge.time = end

    def update_branch(self) -> None:
        date_limit = f"--min-age={self._forge.now().timestamp():.0f}"
        head = git(self._clone, "rev-list", "-1", "--first-parent", date_limit, "HEAD")
        git(self._git_dir, "update-ref", "refs/heads/main", head)


def _stub_missing_blobs(clone: Path, objects_directory: Path) -> None:
    """Store an empty blob under each missing id. git cannot send these, so use alternates."""
    listing = git(clone, "rev-list", "--objects", "--missing=print", "--quiet", "HEAD")
    for blob in (line.removeprefix("?") for line in listing.split()):
        (objects_directory / blob[:2]).mkdir(exist_ok=True)
        (objects_directory / blob[:2] / blob[2:]).write_bytes(zlib.compress(b"blob 0\0"))
        os.environ["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = str(objects_directory)


def main() -> None:
    arguments = _build_parser().parse_args()
    quiet_model_libraries()
    logging.basicConfig(format="    %(message)s")
    issues = group_by_repository(read_issues(arguments.data))[arguments.name][: arguments.rows]
    issues = [issue for issue in issues if issue.fix_commit and issue.created_at <= issue.known_at]
    issues.sort(key=lambda issue: issue.known_at)
    install_time, *training_times = _list_training_times(
        issues, arguments.backfill, arguments.fixes_per_night
    )
    with (
        TemporaryDirectory() as temp_directory,
        FORGES[arguments.forge](checks=False).serve() as forge,
    ):
        os.environ["LOCALIZER_HOME"] = str(arguments.home or Path(temp_directory, "home"))
        clock.now = forge.now
        git_dir, margin = Path(temp_directory, "served.git"), timedelta(days=arguments.margin_days)
        timeline = IssueTimeline(forge, arguments.repos / arguments.name, git_dir, issues, margin)
        bot = InlineBot(forge, **UNLIMITED_RUNS)
        if arguments.no_embeddings:
            maintenance.embed_commit = lambda *_: None
        repository = forge.add_repository(arguments.name, git_dir)
        installation_webhooks = forge.take_deliveries()
        list(timeline.advance_to(install_time, repository))
        timeline.update_branch()
        forge.outbox = installation_webhooks
        bot.connect_repository(repository)
        _run_training(bot, f"{install_time:%F} installed")
        for training_time in training_times[: arguments.nights]:
            for _ in timeline.advance_to(training_time, repository):
                timeline.update_branch()
                bot.run_pending_jobs()
            timeline.update_branch()
            bot.run_pending_jobs()
            bot.queue.enqueue(catalog.create_nightly_job(get_last_nightly_date(training_time)))
            _run_training(bot, f"{training_time:%F} night")
        raise SystemExit("\n".join(bot.errors) or None)


def _list_training_times(
    issues: Sequence[PastIssue], backfill: int, fixes_per_night: int
) -> list[datetime]:
    """Return the nightly run after fix number `backfill`, and after every `fixes_per_night`."""
    last_fixes = issues[backfill - 1 :: fixes_per_night]
    next_days = (issue.known_at - timedelta(hours=NIGHTLY_HOUR - 24) for issue in last_fixes)
    hour = {"hour": NIGHTLY_HOUR, "minute": 0, "second": 0, "microsecond": 0}
    return [training_time for training_time, _ in groupby(day.replace(**hour) for day in next_days)]


def _run_training(bot: InlineBot, label: str) -> None:
    bot.run_jobs(catalog.BACKGROUND_QUEUE)
    bot.run_jobs(catalog.get_cache_queue_name(bot.bot.caches.home))
    logging.getLogger("bot").setLevel(logging.INFO)
    print(label, flush=True)
    start = time.perf_counter()
    bot.run_jobs(catalog.LEARNING_QUEUE)
    logging.getLogger("bot").setLevel(logging.WARNING)
    closed_count = bot.database.count_rows(ClosedIssueRecord)
    print(
        f"    {closed_count} closed issues stored; {time.perf_counter() - start:.0f} s", flush=True
    )


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", metavar="OWNER/NAME")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--repos", type=Path, required=True, help="clones, at REPOS/owner/name")
    parser.add_argument("--backfill", type=int, required=True, help="fixes before the installation")
    parser.add_argument("--nights", type=int, default=10)
    parser.add_argument(
        "--fixes-per-night", type=int, default=1, help="fixes between training runs"
    )
    parser.add_argument("--rows", type=int, help="use only the oldest ROWS issues")
    parser.add_argument("--margin-days", type=float, default=0, help="open each issue earlier")
    parser.add_argument("--no-embeddings", action="store_true", help="training needs none")
    parser.add_argument("--forge", choices=FORGES, default="github")
    parser.add_argument("--home", type=Path, help="the bot's data directory (default: temporary)")
    return parser


if __name__ == "__main__":
    main()
