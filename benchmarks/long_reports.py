"""Times `locate` on the longest real report, and on longer ones made of many real reports."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from localizer import Localizer, ReportError, quiet_model_libraries
from localizer.core.settings import MAX_REPORT_CHARACTERS
from localizer.replay.datasets import group_by_repository, read_issues


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("data", type=Path, help="issues, as .jsonl.gz; only their text is used")
    arguments = parser.parse_args()
    quiet_model_libraries()
    groups = group_by_repository(read_issues(arguments.data)).values()
    bodies = sorted((issue.body for group in groups for issue in group), key=len)[::-1]
    # Use distinct reports, since the parser deduplicates repeated text.
    text, max_length = "\n\n".join(bodies), len(bodies[0])
    with TemporaryDirectory() as home:
        engine = Localizer(arguments.clone, home=home)
        for length in (max_length, 10 * max_length, MAX_REPORT_CHARACTERS + 1):
            seconds, outcome = [], "answered"
            for _ in range(4):
                start = time.perf_counter()
                try:
                    engine.locate("", text[:length])
                except ReportError:
                    outcome = "rejected"
                seconds.append(time.perf_counter() - start)
            # The first run also indexes and embeds.
            print(f"{length:,} characters: {outcome} in {np.median(seconds[1:]):.3f} s")


if __name__ == "__main__":
    main()
