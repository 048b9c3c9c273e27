"""Times Localizer and its peers side by side. The first run installs the peers into WORK."""

import argparse
import compileall
import os
import platform
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import localizer
from benchmarks.speed import embedding, indexing, queries, scaling
from benchmarks.speed.peers import Peers
from benchmarks.speed.workload import Workload
from localizer.replay.datasets import group_by_repository, read_issues, sample_items

_REPORT_COUNT = 30
_BENCHMARKS = {
    "index": indexing.benchmark_cold_index,
    "move": indexing.benchmark_index_updates,
    "embed": embedding.benchmark_embedding,
    "query": queries.benchmark_library,
    "command": queries.benchmark_command_line,
    "scale": scaling.benchmark_scaling,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", metavar="OWNER/NAME", help="the first is also scaled")
    parser.add_argument("--repos", type=Path, required=True, help="clones, at REPOS/owner/name")
    parser.add_argument(
        "--data", type=Path, nargs="+", required=True, help="issues; only their text is used"
    )
    parser.add_argument(
        "--work", type=Path, required=True, help="caches the peers and scaled clones"
    )
    parser.add_argument("--only", nargs="+", choices=_BENCHMARKS, default=_BENCHMARKS)
    arguments = parser.parse_args()
    localizer.quiet_model_libraries()
    localizer.Encoder().load()  # Downloads are not timed.
    compileall.compile_dir(Path(localizer.__file__).parent, quiet=1)  # As pip does for the peers.
    peers = Peers(arguments.work.resolve())
    print(_describe_machine(), peers.prepare_model(), sep="\n")
    issues = {}
    for file in arguments.data:
        issues |= {
            name: sample_items(group, _REPORT_COUNT)
            for name, group in group_by_repository(read_issues(file)).items()
        }
    for name in arguments.names:
        # Pad with other repositories' reports if this one has too few.
        reports = [*issues.get(name, ()), *(issue for group in issues.values() for issue in group)]
        print(f"\n{name}", flush=True)
        with TemporaryDirectory(dir=peers.work_directory) as temp_directory:
            clone = (arguments.repos / name).resolve()
            workload = Workload(clone, reports[:_REPORT_COUNT], Path(temp_directory), peers)
            for benchmark in arguments.only:
                if benchmark != "scale" or name == arguments.names[0]:
                    _BENCHMARKS[benchmark](workload)


def _describe_machine() -> str:
    cpu = torch.cpu.get_capabilities()
    features = [
        name for name in ("avx2", "avx512_vnni", "avx512_bf16", "amx_int8") if cpu.get(name)
    ]
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return (
        f"{cpu.get('cpu_name')} ({', '.join(features)}), {os.cpu_count()} cores, {gpu}, "
        f"Python {platform.python_version()} on {sys.platform}"
    )


if __name__ == "__main__":
    main()
