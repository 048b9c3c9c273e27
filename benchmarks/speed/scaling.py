"""How time, memory and disk grow, on copies of a repository with more files or more commits."""

import os
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.speed.measure import measure_disk_megabytes, print_row, run_command
from benchmarks.speed.workload import RandomEncoder, Workload
from localizer import Encoder
from localizer.git.diff import read_changes
from localizer.index.commits import MAX_FILES_PER_CHANGE

_FACTOR = 10
_FIRST_TIMESTAMP = 1_000_000_000


def benchmark_scaling(workload: Workload) -> None:
    sizes = {"1x": (1, 1), f"{_FACTOR}x files": (_FACTOR, 1), f"{_FACTOR}x commits": (1, _FACTOR)}
    measurements = [
        _measure_workload(replace(workload, clone=_create_scaled_copy(workload, *size)))
        for size in sizes.values()
    ]
    print_row("Scaling", "".join(f"{label:>20}" for label in sizes))
    for name, baseline in measurements[0].items():
        print_row(
            f"  {name}",
            "".join(f"{row[name]:12.3f} {row[name] / baseline:6.1f}x" for row in measurements),
        )


def _measure_workload(workload: Workload) -> dict[str, float]:
    index = workload.measure_index(home := workload.create_directory())
    workload.indexed_home = home
    embedded_home = workload.embedded_home
    locate = workload.measure_locate(embedded_home, workload.texts[0])
    return {
        "cold index, s": index.seconds,
        "its largest process, MB": index.megabytes,
        "disk, MB": measure_disk_megabytes(home),
        "disk with embeddings, MB": measure_disk_megabytes(embedded_home),
        "second locate, s": locate.seconds,
        "its memory, MB": locate.megabytes,
        "warm locate, s": np.median(workload.time_warm_queries(embedded_home, Encoder())),
        "without the report's embedding, s": np.median(
            workload.time_warm_queries(embedded_home, RandomEncoder())
        ),
    }


def _create_scaled_copy(workload: Workload, file_factor: int, commit_factor: int) -> Path:
    head = workload.run_git("rev-parse", "HEAD")
    directory = (
        workload.peers.work_directory / f"scaled-{head[:12]}-{file_factor}-{commit_factor}.git"
    )
    if not (directory / "refs/heads/main").exists():
        run_command("git", "init", "--bare", "--initial-branch=main", directory)
        with subprocess.Popen(
            ["git", "-C", directory, "fast-import", "--quiet", "--done"], stdin=subprocess.PIPE
        ) as git:
            assert git.stdin
            git.stdin.writelines(
                _generate_import_stream(workload, head, file_factor, commit_factor)
            )
    return directory


def _generate_import_stream(
    workload: Workload, head: str, file_factor: int, commit_factor: int
) -> Iterator[bytes]:
    """Yield `git fast-import` input: the real messages and paths, then copies of the head."""
    tree = workload.objects.read_tree(head)
    contents = workload.objects.read_blobs(set(tree.values()))
    commits = workload.run_git(
        "rev-list", "--reverse", "--min-parents=1", "--max-parents=1", head
    ).split()
    history = [*read_changes(workload.objects, commits).values()] * commit_factor
    for number, change in enumerate(history):
        yield _encode_commit(number, change.message)
        for path in [path for path in change.paths if path in tree][: MAX_FILES_PER_CHANGE + 1]:
            yield _encode_file(f"copy0/{path}", b"%d" % number)
    yield _encode_commit(len(history), "Add the files")
    for copy in range(file_factor):
        for path, blob in tree.items():
            yield _encode_file(f"copy{copy}/{path}", contents.get(blob, b"") + b"\n" * copy)
    yield b"done\n"


def _encode_commit(number: int, message: str) -> bytes:
    header = b"commit refs/heads/main\ncommitter A <a@example.org> %d +0000\n"
    return header % (_FIRST_TIMESTAMP + 600 * number) + _encode_data(message.encode())


def _encode_file(path: str, content: bytes) -> bytes:
    return b"M 644 inline %s\n%s" % (os.fsencode(path), _encode_data(content))


def _encode_data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)
