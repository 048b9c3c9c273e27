"""The soak's faulty repositories. After each fault starts, a healthy repository is timed."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import text

from tests.load.soak_scenarios import SoakCase, open_bug
from tests.support.fake_forge import Repository
from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.repos import SHOP, Repo
from tests.support.service import Service, wait_until

_CRASH_PATH = "shop/nested.py"
_CRASH_SOURCE = "".join(f"{' ' * depth}if x == 'a':\n" for depth in range(520))
_CRASH_SOURCE += f"{' ' * 520}y = 'b'\n"
_HANGING_COUNT = 6  # Three live slots in each of two workers.
_THREAD_LENGTH = 1000
_FLOOD_COMMAND_COUNT, _FLOOD_AUTHOR_COUNT = 40, 2
_MAX_CALLS_PER_COMMAND = 6  # Reading the thread alone takes 10.

Target = tuple[FakeGitHub | FakeGitLab, Repository]


class FaultInjector:
    def __init__(self, receiver: Service, directory: Path, read_logs: Callable[[], str]) -> None:
        self._receiver, self._directory, self._read_logs = receiver, directory, read_logs
        self.cases: list[SoakCase] = []
        self.latencies: dict[str, float] = {}  # From webhook to comment, in seconds, by fault.
        self.calls_per_command: dict[str, float] = {}  # By forge.
        self._git_available = threading.Event()
        self._hanging_keys: list[str] = []
        self._healthy = self._install_repositories("healthy", 2)
        self._flooded = self._install_repositories("flooded", 2)
        self._hanging = self._install_repositories("hanging", _HANGING_COUNT)
        receiver.wait_until_idle()
        self.crashing = self._install_repositories("crashing", 2, {_CRASH_PATH: _CRASH_SOURCE})
        time.sleep(1)  # An issue must not appear older than its installation, in whole seconds.

    def start_faults(self) -> None:
        """Call this before random failures start, since they would distort the measurements."""
        for target in self._healthy:
            self._wait_for_comment(self._open_issue(target))  # Load the engines.
        self._crash_parser()
        for flooded, healthy in zip(self._flooded, reversed(self._healthy), strict=True):
            self._flood_commands(flooded, healthy)
        self._hang_fetches()

    def is_hanging(self, job_id: str) -> bool:
        return any(f":{key}:" in job_id for key in self._hanging_keys)

    def resume_fetches(self) -> None:
        """Also cancel the backoff of their jobs, which every killed worker has increased."""
        self._git_available.set()
        statement = text(
            "UPDATE dbos.workflow_status SET delay_until_epoch_ms = 0 WHERE status = 'DELAYED'"
        )

        def is_drained() -> bool:
            self._receiver.bot.database.execute(statement)
            job_ids = self._receiver.list_job_ids("ENQUEUED", "PENDING", "DELAYED")
            return not any(map(self.is_hanging, job_ids))

        wait_until(is_drained, self._read_logs)

    def find_violations(self, max_latency: float) -> list[str]:
        violations = [
            f"a comment took {seconds:.1f} s during {fault}"
            for fault, seconds in self.latencies.items()
            if seconds > max_latency
        ]
        violations += [
            f"a refused command cost {call_count:.1f} calls on {forge_name}"
            for forge_name, call_count in self.calls_per_command.items()
            if call_count > _MAX_CALLS_PER_COMMAND
        ]
        if _CRASH_PATH not in self._read_logs():
            violations.append(f"no log names {_CRASH_PATH}")
        return violations

    def _crash_parser(self) -> None:
        cases = [self._open_issue(target) for target in self.crashing]
        self._measure_latency("a file that crashes the parser", self._healthy[0])
        for case in cases:
            self._wait_for_comment(case)

    def _flood_commands(self, flooded: Target, healthy: Target) -> None:
        """`healthy` is on the other forge, so that its calls are not counted."""
        self._wait_for_comment(case := self._open_issue(flooded))
        self._receiver.wait_until_idle()
        forge = case.forge
        for _ in range(_THREAD_LENGTH):
            forge.post_comment(case.issue, "Same here.", "reader")
        forge.take_deliveries()
        for index in range(_FLOOD_COMMAND_COUNT):
            forge.post_comment(case.issue, "/localize", f"outsider{index % _FLOOD_AUTHOR_COUNT}")
        initial_call_count = len(forge.calls)
        self._receiver.send_pending_webhooks(forge)
        self._measure_latency(f"refused commands on {forge.name}", healthy)
        self._receiver.wait_until_idle()
        call_count = len(forge.calls) - initial_call_count
        self.calls_per_command[forge.name] = call_count / _FLOOD_COMMAND_COUNT

    def _hang_fetches(self) -> None:
        for forge, repository in self._hanging:
            forge.git_hooks[repository.name] = self._git_available.wait
            self._hanging_keys.append(forge.get_repository_ref(repository).key)
            self._open_issue((forge, repository))
        self._measure_latency(f"{_HANGING_COUNT} hanging fetches", self._healthy[0])

    def _measure_latency(self, fault: str, target: Target) -> None:
        start_time = time.monotonic()
        self._wait_for_comment(self._open_issue(target))
        self.latencies[fault] = time.monotonic() - start_time

    def _wait_for_comment(self, case: SoakCase) -> None:
        def has_comment() -> bool:
            if "process exited with status" in self._read_logs():
                raise SystemExit("Failed: a worker process crashed.")
            return bool(case.visible_comment_count)

        wait_until(has_comment, self._read_logs)

    def _open_issue(self, target: Target) -> SoakCase:
        self.cases.append(case := SoakCase(*target, open_bug, f"reporter{len(self.cases)}"))
        case.open_issue()
        self._receiver.send_pending_webhooks(case.forge)
        return case

    def _install_repositories(
        self, kind: str, repository_count: int, extra_files: dict[str, str] | None = None
    ) -> list[Target]:
        targets = []
        for index in range(repository_count):
            forge, name = self._receiver.forges[index % 2], f"{kind}-{index}"
            (repo := Repo(self._directory / name)).commit(SHOP | (extra_files or {}))
            targets.append((forge, self._receiver.install_repository(forge, f"acme/{name}", repo)))
        return targets
