"""Times the real service from an empty home, against a fake forge on loopback. Needs Linux."""

import argparse
import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import select

from benchmarks.speed.measure import print_row, print_timings, time_call
from bot.store.tables import Suggestion
from localizer.core.issues import PastIssue
from localizer.replay.datasets import group_by_repository, read_datasets, sample_items
from tests.support.fake_forge import FakeForge
from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.repos import git
from tests.support.service import Service

FORGES: dict[str, type[FakeForge]] = {"github": FakeGitHub, "gitlab": FakeGitLab}
_REPORT_COUNT = 100
_REPOSITORY_COUNT = 50
_PUSH_COUNT = 5
_PAST_FIX_COUNT = 150
_ACKNOWLEDGEMENTS_PER_ISSUE = 10
UNLIMITED_RUNS = {
    "LOCALIZER_RUNS_PER_AUTHOR": "1000000",
    "LOCALIZER_RUNS_PER_REPOSITORY": "1000000",
}
ALWAYS_COMMENT = UNLIMITED_RUNS | {"LOCALIZER_THRESHOLD": "0"}


class ServiceProbe:
    def __init__(self, forge: FakeForge, service: Service) -> None:
        self.forge, self.service = forge, service
        self.peak_megabytes = {"receiver": 0.0, "live": 0.0, "worker": 0.0}
        threading.Thread(target=self._monitor_memory, daemon=True).start()

    def time_comment(self, repository, report: PastIssue) -> float | None:
        """Return the seconds from webhook to comment, or None if the issue is skipped."""
        posted, log_offset = threading.Event(), self.service.get_log_offset()
        self.forge.after["create_comment"][:] = [posted.set]
        issue = self.forge.open_issue(repository, report.title, report.body)
        [delivery] = self.forge.take_deliveries()
        start = time.perf_counter()
        self.service.send_webhook(delivery).raise_for_status()
        while not posted.wait(5):
            messages = (
                record["message"] for record in self.service.read_log_records()[log_offset:]
            )
            if any(
                re.search(f"#{issue.number}: (skipped|failed permanently)", text)
                for text in messages
            ):
                return None
        elapsed = time.perf_counter() - start
        self.service.wait_for_outcome(issue, log_offset)
        self.service.send_pending_webhooks(self.forge)
        return elapsed

    def load_last_result(self) -> dict:
        query = select(Suggestion.result).order_by(Suggestion.id.desc())
        return self.service.bot.database.fetch_first(query)

    def is_busy(self) -> bool:
        return bool(self.service.list_job_ids("ENQUEUED", "PENDING", "DELAYED"))

    def wait_until_idle(self) -> None:
        while self.is_busy():
            time.sleep(1)

    def _monitor_memory(self) -> None:
        """Track peak PSS, in which the pages that torch processes share count once."""
        receiver_pid, live_pid = self.service.process.pid, self.service.wait_for_process("live")
        while self.service.process.poll() is None:
            sizes = {pid: read_pss_megabytes(pid) for pid in self.service.list_processes()}
            usage = {"receiver": sizes.get(receiver_pid, 0), "live": sizes.get(live_pid, 0)}
            usage["worker"] = sum(sizes.values()) - usage["receiver"]
            self.peak_megabytes = {
                name: max(size, usage[name]) for name, size in self.peak_megabytes.items()
            }
            time.sleep(2)


def measure_latency(
    probe: ServiceProbe, clones: Sequence[Path], sample_reports: Callable[[Path], list[PastIssue]]
) -> None:
    forge, service, reports = probe.forge, probe.service, sample_reports(clones[0])
    served = service.home.with_name("served.git")
    git(service.home, "clone", "-q", "--bare", "--shared", clones[0].resolve(), served)
    head = git(served, "symbolic-ref", "HEAD")
    pushes = git(served, "rev-list", "--first-parent", f"-{_PUSH_COUNT + 1}", "HEAD").split()
    git(served, "update-ref", head, pushes.pop())

    start = time.perf_counter()
    repository = forge.add_repository("owner/name", served)
    _close_past_fixes(forge, repository)
    service.connect_repository(forge, repository)
    busy_latencies, webhook_latencies = [probe.time_comment(repository, reports[0])], []
    print_timings("First comment, with clone and index", busy_latencies)
    closed_issue = forge.open_issue(
        repository, reports[0].title, reports[0].body, closed_at=forge.now()
    )
    for report in cycle(reports):
        if not probe.is_busy():
            break
        for number in range(_ACKNOWLEDGEMENTS_PER_ISSUE):
            forge.set_labels(closed_issue, f"label {len(webhook_latencies) + number}")
            webhook_latencies.append(time_call(service.send_webhook, forge.take_deliveries()[-1]))
            time.sleep(1)
        busy_latencies.append(probe.time_comment(repository, report))
        time.sleep(1)
    print_row("Embedding and first training", f"{time.perf_counter() - start:.0f} s")
    print_row("That training", service.wait_for_log(r"(?:kept its|promoted a new) model.*")[0])
    print_timings("Meanwhile: webhook acknowledged", webhook_latencies)
    print_timings("Meanwhile: comment posted", filter(None, busy_latencies[1:]))

    results = [
        (probe.time_comment(repository, report), probe.load_last_result()["embeddings"])
        for report in reports
    ]
    print_timings(
        "Embedded: comment posted, all reports", [latency for latency, _ in results if latency]
    )
    for state, label in (("complete", "about the head"), ("on-demand", "naming an old commit")):
        if latencies := [
            latency for latency, embeddings in results if latency and embeddings == state
        ]:
            print_timings(f"Embedded: reports {label}", latencies)
    push_latencies = []
    head_reports = [
        report for report, (_, state) in zip(reports, results, strict=True) if state == "complete"
    ]
    for commit, report in zip(reversed(pushes), head_reports, strict=False):
        git(served, "update-ref", head, commit)
        forge.notify_push(repository)
        service.send_pending_webhooks(forge)
        probe.wait_until_idle()
        push_latencies.append(probe.time_comment(repository, report))
    print_timings("Embedded: first comment after a push", filter(None, push_latencies))


def _close_past_fixes(forge: FakeForge, repository) -> None:
    """Create a closed issue for each recent fix commit, as training data for the backfill."""
    installation_webhooks = forge.take_deliveries()
    options = "--first-parent", "--no-merges", "-i", "--grep=^fix", f"-{_PAST_FIX_COUNT}"
    for line in git(repository.directory, "log", *options, "--format=%H %cI %s").splitlines():
        commit, date, subject = line.split(" ", 2)
        forge.time = datetime.fromisoformat(date).astimezone(UTC)
        issue = forge.open_issue(repository, subject, created_at=forge.time - timedelta(days=1))
        forge.close_issue(issue, commit)
    forge.time, forge.outbox = None, installation_webhooks


def measure_memory(
    probe: ServiceProbe, clones: Sequence[Path], sample_reports: Callable[[Path], list[PastIssue]]
) -> None:
    """With fewer than 50 clones, some are served under two names."""
    served = []
    for number, clone in enumerate(islice(cycle(clones), _REPOSITORY_COUNT)):
        served.append(
            (
                probe.service.install_repository(probe.forge, f"owner/{number}", clone),
                sample_reports(clone),
            )
        )
        probe.time_comment(served[-1][0], served[-1][1][0])
    latencies = [probe.time_comment(repository, reports[1]) for repository, reports in served]
    print_timings(
        f"Comment posted, {_REPOSITORY_COUNT} repositories in turn", filter(None, latencies)
    )


def read_pss_megabytes(pid: int) -> float:
    with suppress(OSError, IndexError):  # The process has exited.
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        return int(re.findall(r"Pss: +(\d+)", rollup)[0]) * 1024 / 1e6
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["latency", "memory"], help="latency uses the first name")
    parser.add_argument("names", nargs="+", metavar="OWNER/NAME")
    parser.add_argument("--repos", type=Path, required=True, help="clones, at REPOS/owner/name")
    parser.add_argument("--data", type=Path, nargs="+", required=True, help="only text is used")
    parser.add_argument("--forge", choices=FORGES, default="github")
    arguments = parser.parse_args()
    issues = group_by_repository(read_datasets(arguments.data))

    def sample_reports(clone: Path) -> list[PastIssue]:
        """Sample the reports of `clone`, or of the largest repository if it has fewer than 2."""
        reports = issues.get(f"{clone.parent.name}/{clone.name}", [])
        return sample_items(
            reports if len(reports) > 1 else max(issues.values(), key=len), _REPORT_COUNT
        )

    with (
        TemporaryDirectory() as temp_directory,
        FORGES[arguments.forge](checks=False).serve() as forge,
        Service(Path(temp_directory), forge, **ALWAYS_COMMENT) as service,
    ):
        service.wait_for_process("live")
        probe = ServiceProbe(forge, service)
        clones = [arguments.repos / name for name in arguments.names]
        {"latency": measure_latency, "memory": measure_memory}[arguments.part](
            probe, clones, sample_reports
        )
        print_row("Peak memory: receiver", f"{probe.peak_megabytes['receiver']:.0f} MB")
        print_row(
            "Peak memory: the worker's live process", f"{probe.peak_megabytes['live']:.0f} MB"
        )
        print_row(
            "Peak memory: all of the worker's processes", f"{probe.peak_megabytes['worker']:.0f} MB"
        )


if __name__ == "__main__":
    main()
