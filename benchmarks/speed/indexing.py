"""Building the index, and updating it to another commit."""

from itertools import cycle, pairwise
from pathlib import Path

import numpy as np

from benchmarks.speed.measure import measure_disk_megabytes, print_row, print_timings, time_call
from benchmarks.speed.workload import RUN_COUNT, RandomEncoder, Workload
from localizer import Localizer

_DAY_SECONDS = 86_400
_WEEK_COUNT = 5


def benchmark_cold_index(workload: Workload) -> None:
    peer_seconds = workload.semble_index_seconds
    runs = [workload.measure_index(workload.create_directory()) for _ in range(RUN_COUNT)]
    print_timings("Cold index", (run.seconds for run in runs), peer_seconds)
    print_row("Its disk", f"{measure_disk_megabytes(workload.indexed_home):.1f} MB")

    search = (workload.peers.python.with_name("semble"), "search", "--")
    seconds, semble_seconds = [], []
    for text in workload.texts[:RUN_COUNT]:
        semble_seconds.append(workload.measure_semble(*search, text, workload.tree).seconds)
        seconds.append(workload.measure_locate(workload.create_directory(), text).seconds)
    print_timings(
        "Cold index with the first query (first locate)", seconds, float(np.median(semble_seconds))
    )


def benchmark_index_updates(workload: Workload) -> None:
    head_timestamp = int(workload.run_git("log", "-1", "--format=%ct"))
    weekly_commits = _list_weekly_commits(workload, head_timestamp)
    if len(weekly_commits) < 2:
        print_row("Moves", "skipped: the history is shorter than a week")
        return
    workload.measure_index(initial_home := workload.create_directory(), weekly_commits[0])
    added_megabytes = _measure_updates(workload, "a week on", initial_home, weekly_commits)
    changed_megabytes = sum(
        _measure_changed_megabytes(workload, *pair) for pair in pairwise(weekly_commits)
    )
    print_row(
        "Disk for those weeks",
        f"{added_megabytes:.2f} MB, for {changed_megabytes:.2f} MB of changed files",
    )

    tags = workload.run_git(
        *("for-each-ref", "--sort=-creatordate", "refs/tags"),
        "--format=%(creatordate:unix) %(refname:short)",
    )
    dated_tags = map(str.split, tags.splitlines())
    if tag := next(
        (name for time, name in dated_tags if int(time) <= head_timestamp - 365 * _DAY_SECONDS),
        None,
    ):
        changed_megabytes = _measure_changed_megabytes(workload, "HEAD", tag)
        _measure_updates(workload, "to a year-old tag", workload.indexed_home, ["HEAD", tag])
        print_row("That tag", f"{tag}, with {changed_megabytes:.1f} MB of changed files")


def _measure_updates(workload: Workload, label: str, initial_home: Path, refs: list[str]) -> float:
    """Index each of `refs` from `initial_home`, which has the first. Return the MB added."""
    command_seconds, update_seconds, query_seconds = [], [], []
    while len(command_seconds) < RUN_COUNT:
        home = workload.create_directory(initial_home)
        command_seconds += [workload.measure_index(home, ref).seconds for ref in refs[1:]]
        engine = Localizer(
            workload.clone, home=workload.create_directory(initial_home), encoder=RandomEncoder()
        )
        engine.locate(workload.texts[0], ref=refs[0])
        for ref, text in zip(refs[1:], cycle(workload.texts), strict=False):
            update_seconds.append(time_call(engine.index, ref, embeddings=False))
            query_seconds.append(update_seconds[-1] + time_call(engine.locate, text, ref=ref))
    peer_seconds = workload.semble_index_seconds
    print_timings(f"Move {label}: command", command_seconds, peer_seconds)
    print_timings(f"Move {label}: library", update_seconds, peer_seconds)
    print_timings("  with the first query, without embedding", query_seconds, peer_seconds)
    return measure_disk_megabytes(home) - measure_disk_megabytes(initial_home)


def _list_weekly_commits(workload: Workload, head_timestamp: int) -> list[str]:
    """Return the last commit of each recent week that has one, oldest first."""
    commits: dict[str, None] = {}
    for time in range(head_timestamp, head_timestamp - 365 * _DAY_SECONDS, -7 * _DAY_SECONDS):
        commit = workload.run_git("rev-list", "-1", "--first-parent", f"--before={time}", "HEAD")
        commits[commit] = None
    return [commit for commit in commits if commit][_WEEK_COUNT::-1]


def _measure_changed_megabytes(workload: Workload, old: str, new: str) -> float:
    commits = workload.run_git("rev-parse", f"{old}^{{commit}}", f"{new}^{{commit}}").split()
    before, after = (set(workload.objects.read_tree(commit).values()) for commit in commits)
    return sum(workload.objects.read_sizes(after - before).values()) / 1e6
