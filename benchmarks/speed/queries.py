"""Query latency on an existing index."""

import asyncio
import json
import os
import time

import numpy as np
from mcp import Client, StdioServerParameters

from benchmarks.speed.measure import measure_process, print_row, print_timings, run_command
from benchmarks.speed.peers import SEMBLE_RUNNER
from benchmarks.speed.workload import COMMAND, RUN_COUNT, RandomEncoder, Workload
from localizer import Encoder
from localizer.serving.resident_client import stop_resident_processes

_COMMAND_RUN_COUNT, _IDLE_SECONDS = 9, 600


def benchmark_library(workload: Workload) -> None:
    (reports_file := workload.temp_directory / "reports.json").write_text(
        json.dumps(workload.texts)
    )
    environment = workload.peers.build_semble_environment(workload.create_directory())
    search = (workload.peers.python, SEMBLE_RUNNER, "search", workload.tree, reports_file)
    peer_seconds = float(np.median(json.loads(run_command(*search, **environment))))
    embedded_home, encoder = workload.embedded_home, Encoder()
    print_timings(
        "Warm, without the report's embedding",
        workload.time_warm_queries(embedded_home, RandomEncoder()),
        peer_seconds,
    )
    print_timings("Warm locate, fully embedded", workload.time_warm_queries(embedded_home, encoder))
    unembedded_home = workload.create_directory(workload.indexed_home)
    print_timings(
        "Warm locate, no stored embeddings", workload.time_warm_queries(unembedded_home, encoder)
    )
    chosen_commit_seconds = workload.time_warm_queries(
        workload.create_directory(embedded_home), encoder, ref=None
    )
    print_timings("Warm locate, head embedded, commit by the report", chosen_commit_seconds)


def benchmark_command_line(workload: Workload) -> None:
    """Time whole processes. Each query follows one with another report, and has a warm peer."""
    first_text, *texts = workload.texts[: _COMMAND_RUN_COUNT + 1]
    search = (workload.peers.python.with_name("semble"), "search", "--")
    environment = workload.peers.build_semble_environment(workload.create_directory())
    run_command(*search, first_text, workload.tree, **environment)
    peer_runs = [measure_process(*search, text, workload.tree, **environment) for text in texts]
    peer_seconds = float(np.median([run.seconds for run in peer_runs]))
    unembedded_home = workload.create_directory(workload.indexed_home)
    for label, home in (
        ("a new report, no stored embeddings", unembedded_home),
        ("the same report again", unembedded_home),
        ("fully embedded", workload.embedded_home),
    ):
        workload.measure_locate(home, first_text, _IDLE_SECONDS)
        seconds = [workload.measure_locate(home, text, _IDLE_SECONDS).seconds for text in texts]
        print_timings(f"Second locate, {label}", seconds, peer_seconds)
    stop_resident_processes()
    runs = [workload.measure_locate(workload.embedded_home, text) for text in texts[:RUN_COUNT]]
    print_timings("  with no resident process", (run.seconds for run in runs), peer_seconds)
    print_row("  peak memory", f"{max(run.megabytes for run in runs):.0f} MB")
    print_timings("MCP call, fully embedded", asyncio.run(_time_mcp_calls(workload))[1:])


async def _time_mcp_calls(workload: Workload) -> list[float]:
    command = StdioServerParameters(
        command=str(COMMAND),
        args=["mcp", "--repo", str(workload.clone)],
        env=os.environ | {"LOCALIZER_HOME": str(workload.embedded_home)},
    )
    seconds = []
    async with Client(command) as client:
        for text in workload.texts[: _COMMAND_RUN_COUNT + 1]:
            start = time.perf_counter()
            if (result := await client.call_tool("locate", {"report": text})).is_error:
                raise RuntimeError(result.content)
            seconds.append(time.perf_counter() - start)
    return seconds
