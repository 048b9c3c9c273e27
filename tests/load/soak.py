"""Soak test: under forge, worker and repository faults, each issue gets its expected comment."""

import argparse
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

from bot.queue import catalog
from bot.store.jobs import count_jobs_by_status
from localizer import quiet_model_libraries
from tests.load.soak_faults import FaultInjector
from tests.load.soak_scenarios import SCENARIO_WEIGHTS, SoakCase
from tests.support.fake_forge import Delivery
from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.postgres import Postgres
from tests.support.repos import SHOP, Repo
from tests.support.service import Service
from tests.support.tiny_encoder import save_tiny_encoder

_DELIVERY_PROBABILITIES = {"dropped": 0.05, "duplicated": 0.1, "delayed": 0.1, "on time": 0.75}
_MAX_ACTIVE_SCENARIOS = 40
_MAX_BACKLOG = 60  # Throttles new issues, so that edits arrive after comments were posted.


class Soak:
    def __init__(self, directory: Path, stack: ExitStack, options: argparse.Namespace) -> None:
        self._directory, self._stack, self._options = directory, stack, options
        self._rng, self.counts = random.Random(options.seed), Counter[str]()
        self.forges = [stack.enter_context(f(False).serve()) for f in (FakeGitHub, FakeGitLab)]
        self._environment = {
            "LOCALIZER_DATABASE_URL": stack.enter_context(Postgres()).create_database(),
            "LOCALIZER_ENCODER": str(save_tiny_encoder(directory / "encoder")),
            "LOCALIZER_RUNS_PER_REPOSITORY": str(10 * options.issues),
        }
        self.services: list[Service] = []
        self.receiver = self._start_service("serve", "--port", "0", "--no-worker")
        self._workers = [self._start_service("worker"), self._start_service("worker")]
        self._delayed: list[Delivery] = []
        for worker in self._workers:
            worker.wait_for_process("live")
            worker.wait_for_process("background")
        self.faults = FaultInjector(self.receiver, directory, self.read_logs)
        self._next_kill_time = 0.0

    def read_logs(self) -> str:
        return "".join(service.read_log() for service in self.services)

    def run(self) -> list[SoakCase]:
        cases = self._create_cases()
        self.faults.start_faults()
        self._next_kill_time = time.monotonic() + self._options.kill_every
        for forge in self.forges:
            forge.failure_rate = self._options.failure_rate
        scenarios = [case.scenario(case) for case in cases]
        while scenarios:
            scenario = scenarios[self._rng.randrange(min(len(scenarios), _MAX_ACTIVE_SCENARIOS))]
            if next(scenario, StopIteration) is StopIteration:
                scenarios.remove(scenario)
            self._deliver_webhooks()
            self._wait_for_backlog(_MAX_BACKLOG)
        self._deliver_webhooks(flush=True)
        self._wait_for_backlog(0)
        self.receiver.bot.queue.enqueue(
            catalog.create_catch_up_job(uuid4().hex)
        )  # The hourly scan.
        self._wait_for_backlog(0)
        self.faults.resume_fetches()
        return cases + self.faults.cases

    def _create_cases(self) -> list[SoakCase]:
        targets = [*self.faults.crashing]
        for number in range(self._options.repositories):
            forge, repo = self.forges[number % 2], Repo(self._directory / f"shop-{number}")
            repo.commit(SHOP)
            targets.append(
                (forge, self.receiver.install_repository(forge, f"acme/shop-{number}", repo))
            )
        time.sleep(1)  # An issue must not appear older than its installation, in whole seconds.
        scenarios = self._rng.choices(
            [*SCENARIO_WEIGHTS], [*SCENARIO_WEIGHTS.values()], k=self._options.issues
        )
        return [
            SoakCase(*self._rng.choice(targets), s, f"user{n}") for n, s in enumerate(scenarios)
        ]

    def _start_service(self, *command: str) -> Service:
        directory = self._directory / f"service-{len(self.services)}"
        self.services.append(Service(directory, *self.forges, command=command, **self._environment))
        return self._stack.enter_context(self.services[-1])

    def _deliver_webhooks(self, *, flush: bool = False) -> None:
        for delivery in (delivery for forge in self.forges for delivery in forge.take_deliveries()):
            [outcome] = self._rng.choices(*zip(*_DELIVERY_PROBABILITIES.items(), strict=True))
            self.counts[f"deliveries {outcome}"] += 1
            if outcome in ("on time", "duplicated"):
                self._send_webhook(delivery)
            if outcome in ("delayed", "duplicated"):
                self._delayed.append(delivery)
        while len(self._delayed) > (0 if flush else 5):
            self._send_webhook(self._delayed.pop(self._rng.randrange(len(self._delayed))))

    def _send_webhook(self, delivery: Delivery) -> None:
        # A stale GitLab delivery is rejected, which is equivalent to dropping it.
        self.counts[f"webhook responses {self.receiver.send_webhook(delivery).status_code}"] += 1

    def _wait_for_backlog(self, max_job_count: int) -> None:
        while True:
            if time.monotonic() > self._next_kill_time:
                self._kill_worker()
            job_ids = self.receiver.list_job_ids("ENQUEUED", "PENDING", "DELAYED")
            if sum(not self.faults.is_hanging(job_id) for job_id in job_ids) <= max_job_count:
                return
            time.sleep(0.5)

    def _kill_worker(self) -> None:
        number = self._rng.randrange(len(self._workers))
        self._workers[number].kill()
        if self._rng.random() < 1 / 3:
            self.counts["workers killed, and replaced in a new home"] += 1
            self._workers[number] = self._start_service("worker")
        else:
            self.counts["workers killed, and restarted"] += 1
            self._workers[number].start()
        self._next_kill_time = time.monotonic() + self._rng.uniform(0, 2 * self._options.kill_every)


def _print_results(soak: Soak, cases: list[SoakCase], max_latency: float) -> bool:
    counts, forges = soak.counts, soak.forges
    counts["calls to the forges"] = sum(len(forge.calls) for forge in forges)
    for _, status, number in count_jobs_by_status(soak.receiver.bot.database):
        counts[f"jobs {status.lower()}"] += number
    for pattern in (
        "retrying in",
        "Took over",
        "deferred for",
        "failed permanently",
        "failed unexpectedly",
    ):
        counts[f"log lines with {pattern!r}"] = soak.read_logs().count(pattern)
    for case in cases:
        expected, visible = case.expected_comment_count, case.visible_comment_count
        counts[f"issues with {expected} expected and {visible} visible"] += 1
    for name, number in sorted(counts.items()):
        print(f"{number:7,}  {name}")
    for fault, seconds in soak.faults.latencies.items():
        print(f"{seconds:7.1f}  seconds to a comment during {fault}")
    for forge_name, call_count in soak.faults.calls_per_command.items():
        print(f"{call_count:7.1f}  calls for each refused command on {forge_name}")
    for violation in (violations := soak.faults.find_violations(max_latency)):
        print(f"Failed: {violation}")
    failed_cases = [
        case for case in cases if case.visible_comment_count != case.expected_comment_count
    ]
    for case in failed_cases:
        print(f"Failed: {case.repository.name}#{case.issue.number}, {case.scenario.__name__}")
    return not failed_cases and not violations


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.load.soak", description=__doc__)
    defaults = {"issues": 1000, "repositories": 20, "seed": 0, "failure-rate": 0.1}
    for name, default in (defaults | {"kill-every": 30.0, "max-latency": 5.0}).items():
        parser.add_argument(f"--{name}", type=type(default), default=default, help="%(default)s")
    options, start_time = parser.parse_args(), time.monotonic()
    for name in [name for name in os.environ if name.startswith("LOCALIZER_")]:
        del os.environ[name]
    quiet_model_libraries()
    directory = Path(tempfile.mkdtemp(prefix="localizer-soak-"))
    print(f"The logs are in {directory}, which is kept if the soak fails.", flush=True)
    with ExitStack() as stack:
        soak = Soak(directory, stack, options)
        has_passed = _print_results(soak, soak.run(), options.max_latency)
    print(f"{'Passed' if has_passed else 'Failed'} in {time.monotonic() - start_time:.0f} s.")
    if has_passed:
        shutil.rmtree(directory)
    return int(not has_passed)


if __name__ == "__main__":
    sys.exit(main())
