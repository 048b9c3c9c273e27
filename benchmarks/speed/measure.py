"""Measures time, memory and disk usage, and prints the results."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

# A child's peak memory starts at its parent's, so a small process starts the measured one.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


class ProcessUsage(NamedTuple):
    seconds: float
    megabytes: float  # The peak of its largest process.


def run_command(*command: str | Path, **env: str | Path) -> str:
    environment = os.environ | {name: str(value) for name, value in env.items()}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{process.stderr}")
    return process.stdout


def measure_process(*command: str | Path, **env: str | Path) -> ProcessUsage:
    elapsed, peak_rss = run_command(sys.executable, "-c", _LAUNCHER, *command, **env).split()
    return ProcessUsage(float(elapsed), int(peak_rss) * _RSS_UNIT_BYTES / 1e6)


def time_call(function: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def measure_disk_megabytes(directory: Path) -> float:
    return sum(file.stat().st_size for file in directory.rglob("*") if file.is_file()) / 1e6


def print_row(label: str, text: str) -> None:
    print(f"  {label:52}{text}", flush=True)


def print_timings(label: str, seconds: Iterable[float], peer_seconds: float | None = None) -> float:
    """Print the median and 95th percentile of `seconds`, and return the median."""
    seconds = list(seconds)
    median = float(np.median(seconds))
    comparison = (
        f"; peer {peer_seconds:.3f} s: {peer_seconds / median:.1f}x" if peer_seconds else ""
    )
    print_row(
        label,
        f"{median:.3f} s (n={len(seconds)}, p95 {np.percentile(seconds, 95):.3f} s){comparison}",
    )
    return median
