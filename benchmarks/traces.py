"""Counts the reports that appear to contain a stack trace, but parse to no frame."""

import argparse
import re
from pathlib import Path

from localizer.replay.datasets import group_by_repository, read_issues
from localizer.report.parser import normalize_report, parse_report
from localizer.report.templates import Templates

# Independent of the parsers, and less strict: one header or frame-like line matches.
_TRACE_INDICATOR = re.compile(
    r"Traceback \(most recent|goroutine \d+ \[|panicked at|stack backtrace:|Stack trace returned"
    r"""|\bFile ["“][^\n]+, line \d|\bat\s+[\w$]+(?:\.[\w$<>]+){2,}\s*\(|\(\w+\.java:\d+\)"""
    r"|\.\w{1,4}:\d+:in |\.go:\d+ \+0x|\bat [^\n]{1,200}\.[jt]sx?:\d+:\d+|#\d+:?\s+0x[0-9a-f]+"
    r"|frame #\d|\.cs:line \d|#\d+ \S+\.php\(\d|\) line: \d+|runtime/panic\.go|Thread \d+ Crashed"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="issues, as .jsonl.gz")
    parser.add_argument("--oldest", type=float, default=1, help="the fraction of each repository")
    arguments = parser.parse_args()
    issues = [
        issue
        for file in arguments.data
        for group in group_by_repository(read_issues(file)).values()
        for issue in group[: int(len(group) * arguments.oldest)]
    ]
    with_trace = [issue for issue in issues if _TRACE_INDICATOR.search(issue.body)]
    missed_ids = [
        issue.id
        for issue in with_trace
        if not parse_report(normalize_report(issue.title, issue.body), Templates()).frames
    ]
    print(f"{len(issues)} reports, {len(with_trace)} with a trace, {len(missed_ids)} not parsed")
    print(f"{len(missed_ids) / len(with_trace):.1%}:", *missed_ids)


if __name__ == "__main__":
    main()
