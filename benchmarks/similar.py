"""Measures how often `Localizer.similar` lists an issue, and how often their fixes share a file."""

import argparse
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from localizer.core.arrays import argsort_descending
from localizer.core.issues import PastIssue, select_fixed_issues
from localizer.index.similar_reports import SIMILARITY_THRESHOLD, SimilarReports
from localizer.replay.datasets import group_by_repository, read_issues
from localizer.report.templates import Templates

THRESHOLDS = sorted({0.0, 0.2, 0.3, 0.4, 0.5, 0.6, SIMILARITY_THRESHOLD})
MAX_MATCHES = 3
SMALL_HISTORY_SIZE = 5
TIMED_REPORT_COUNT = 2000

Matches = list[tuple[float, bool]]  # Pairs of (score, shares a fixed file).


def find_matches(issues: Sequence[PastIssue], max_history: int | None) -> Iterator[Matches]:
    """Yield the matches of each issue among the last `max_history` fixed before it was opened."""
    for group in group_by_repository(issues).values():
        reports = sorted(
            select_fixed_issues(group), key=lambda report: report.known_at, reverse=True
        )
        for issue in group:
            earlier = [
                report
                for report in reports
                if report.known_at < issue.created_at and report.fix_commit != issue.fix_commit
            ][:max_history]
            if earlier:
                scores = SimilarReports(earlier, Templates()).compute_scores(
                    issue.title, issue.body
                )
                yield [
                    (scores[index], not set(issue.files).isdisjoint(earlier[index].files))
                    for index in argsort_descending(scores, MAX_MATCHES)
                ]


def print_table(issue_matches: Sequence[Matches]) -> None:
    print("| Threshold | Issues with a match | Matches | Share a fixed file |\n|---|---|---|---|")
    for threshold in THRESHOLDS:
        listed_matches = [
            [shares_file for score, shares_file in matches if score >= threshold]
            for matches in issue_matches
        ]
        hits = [shares_file for matches in listed_matches for shares_file in matches]
        match_rate = np.mean([bool(matches) for matches in listed_matches])
        print(
            f"| {threshold} | {match_rate:.1%} | {len(hits)} | {sum(hits) / (len(hits) or 1):.0%} |"
        )


def print_times(reports: Sequence[PastIssue]) -> None:
    start = time.perf_counter()
    similar = SimilarReports(reports[:TIMED_REPORT_COUNT], Templates())
    print(f"Reading {TIMED_REPORT_COUNT} reports: {time.perf_counter() - start:.2f} s")
    seconds = []
    for report in reports[TIMED_REPORT_COUNT:]:
        start = time.perf_counter()
        similar.find_similar(report.title, report.body, MAX_MATCHES)
        seconds.append(time.perf_counter() - start)
    print(f"Median query: {statistics.median(seconds) * 1000:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="fixed issues, as .jsonl.gz")
    issues = read_issues(parser.parse_args().data)
    print_times(select_fixed_issues(issues))
    for max_history in (SMALL_HISTORY_SIZE, None):
        issue_matches = list(find_matches(issues, max_history))
        print(f"\n{len(issue_matches)} issues, against {max_history or 'all'} earlier reports")
        print_table(issue_matches)


if __name__ == "__main__":
    main()
