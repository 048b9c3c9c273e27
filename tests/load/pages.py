"""Times each page of the real service, with many suggestions stored for one repository.

A few real reports are answered, and their rows are copied with other dates, titles and outcomes.
"""

import argparse
import gc
import random
import re
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import requests
from sqlalchemy import insert, select, text
from sqlalchemy.orm import undefer

from bot.store.database import Database
from bot.store.tables import CommentRevision, Feedback, SkipRecord, Suggestion
from localizer.replay.datasets import group_by_repository, read_issues
from tests.load.service import ALWAYS_COMMENT, FORGES, read_pss_megabytes
from tests.service.forked_worker import fork_worker
from tests.support.inline_bot import connect_project
from tests.support.postgres import find_free_port
from tests.support.service import Service

_REAL_REPORT_COUNT = 20
_BATCH_SIZE = 1000
_REPEAT_COUNT = 20
_HISTORY_DAYS = 700


def insert_suggestions(database: Database, titles: list[str], count: int) -> None:
    real_rows = database.fetch_all(select(Suggestion).options(undefer(Suggestion.code)))
    names = Suggestion.__mapper__.column_attrs.keys()
    templates = [{name: getattr(row, name) for name in names} for row in real_rows]
    rng, now = random.Random(0), datetime.now(UTC)
    for start in range(len(real_rows) + 1, count + 1, _BATCH_SIZE):
        rows = {table: [] for table in (Suggestion, CommentRevision, SkipRecord, Feedback)}
        for number in range(start, min(start + _BATCH_SIZE, count + 1)):
            row, confidence = rng.choice(templates), round(rng.random() ** 0.2, 4)
            issue = {"repository": row["repository"], "issue_number": number}
            timestamp = {"created_at": now - timedelta(days=_HISTORY_DAYS * (1 - number / count))}
            row = row | issue | timestamp | {"id": number, "title": rng.choice(titles)}
            row |= {"confidence": confidence, "is_confident": confidence > 0.8}
            if rng.random() < 0.9:
                row |= {"is_first": True, "is_hit": rng.random() < confidence}
                row |= {"fix_commit": row["result"]["commit"], "fix_files": row["files"][:1]}
            rows[Suggestion].append(row)
            ids = {"suggestion_id": number, "comment_id": number}
            if row["is_confident"]:
                flags = {"is_internal": False, "for_maintainer": False, "overridden_reasons": []}
                rows[CommentRevision].append({**issue, **ids, **flags, "token": str(number)})
            else:
                rows[SkipRecord].append(
                    {**issue, **timestamp, "is_command": False, "reason": "low confidence"}
                )
            if rng.random() < 0.3:
                rows[Feedback].append({**ids, **timestamp, "user_id": 1, "approves": True})
        with database.begin_transaction() as session:
            for table, values in rows.items():
                session.execute(insert(table), values)
    if not database.is_sqlite:
        database.execute(text("ANALYZE"))  # Autovacuum would do this within a minute.


def list_page_urls(root: str, count: int) -> list[str]:
    """Return the URLs to time. A search without matches is the worst case: it reads every row."""
    queries = ["", "state=all", f"state=all&before={count // 50}", "state=wrong&posting=posted"]
    queries += ["state=all&q=error", "state=all&q=zzyzx", "state=reviewed&posting=withheld&q=zzyzx"]
    middle = f"suggestions/{count // 2}"
    queries += ["state=all&q=ошибка", f"state=all&at={count // 2}", "state=all&posting=deleted"]
    paths = [middle, f"{middle}?q=zzyzx", "record", "backtest", "models", "status", "try"]
    paths += ["paths?q=test"]
    return ["/", *(f"{root}/?{query}" for query in queries), *(f"{root}/{path}" for path in paths)]


def time_request(name: str, send_request) -> None:
    milliseconds = []
    for _ in range(_REPEAT_COUNT):
        start = time.perf_counter()
        send_request().raise_for_status()
        milliseconds.append(1000 * (time.perf_counter() - start))
    print(
        f"{name:66} first {milliseconds[0]:4.0f}, median {np.median(milliseconds):4.0f}, ", end=""
    )
    print(f"maximum of the rest {max(milliseconds[1:]):4.0f} ms", flush=True)


def main() -> None:
    arguments = _build_parser().parse_args()
    reports = group_by_repository(read_issues(arguments.data))[arguments.name]
    url = f"http://127.0.0.1:{(port := find_free_port())}"
    with TemporaryDirectory() as temp_directory, FORGES[arguments.forge](False).serve() as forge:
        settings = ALWAYS_COMMENT | forge.register_oauth_client(url)
        if arguments.database_url:
            settings["LOCALIZER_DATABASE_URL"] = arguments.database_url
        command = "serve", "--no-worker", "--port", str(port)
        service = Service(Path(temp_directory), forge, command=command, **settings)
        with service, fork_worker(service, "live"):  # A background process would embed for long.
            repository = forge.add_repository(arguments.name, arguments.repos / arguments.name)
            connect_project(service.bot.database, forge, repository)
            for report in (real_reports := reports[-_REAL_REPORT_COUNT:]):
                issue = forge.open_issue(repository, report.title, report.body)
                service.send_pending_webhooks(forge)
                service.wait_for_outcome(issue)
            insert_suggestions(
                service.bot.database, [report.title for report in reports], arguments.count
            )
            for number in range(
                len(real_reports) + 1, arguments.count + 1
            ):  # Read for non-members.
                repository.issues[number] = replace(issue, id=number, number=number)

            gc.freeze()  # Collections would delay the fake forge, which runs in this process.
            root = f"/{forge.name}/{repository.id}"
            for forge.signed_in in ("maintainer", "non-member"):
                print(f"As a {forge.signed_in}:")
                (client := requests.Session()).get(f"{url}/sign-in/{forge.name}")
                for page_url in list_page_urls(root, arguments.count):
                    time_request(page_url, partial(client.get, url + page_url))
                if forge.signed_in == "maintainer":
                    _time_forms(client, url + root, reports, arguments.count)
            print(f"The receiver uses {read_pss_megabytes(service.process.pid):.0f} MB.")


def _time_forms(client, root: str, reports, count: int) -> None:
    token = re.search(r'name="csrf_token" value="([^"]+)', client.get(root).text)[1]
    verdict, next_reports = f"{root}/suggestions/{count // 2}/verdict", cycle(reports)

    def submit_form(page_url: str, **form: str):
        return client.post(page_url, {"csrf_token": token, **form})

    def submit_next_report():
        report = next(next_reports)
        response = submit_form(
            f"{root}/try", title=report.title, body=report.body[:60_000], ref="HEAD"
        )
        while "/errands/" in response.url and 'http-equiv="refresh"' in response.text:
            response = client.get(response.url)
        return response

    time_request(
        "A verdict, and the next suggestion", partial(submit_form, verdict, verdict="confirm")
    )
    time_request("A tried report, before the code is embedded", submit_next_report)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", metavar="OWNER/NAME")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--repos", type=Path, required=True, help="clones, at REPOS/owner/name")
    parser.add_argument("--count", type=int, default=50_000)
    parser.add_argument("--forge", choices=FORGES, default="github")
    parser.add_argument("--database-url", help="of an empty PostgreSQL database; default: SQLite")
    return parser


if __name__ == "__main__":
    main()
