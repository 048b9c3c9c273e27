"""Compares ranking at the commit that a report names with always ranking at the head.

The head is the fix's parent, and only the tags that existed at the report's date are visible.
Suggestions at an older commit are mapped to the head and scored there. A deleted file keeps its
rank.
"""

from argparse import ArgumentParser
from collections import Counter
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from localizer import Encoder, quiet_model_libraries
from localizer.cli.build_model import add_dataset_arguments
from localizer.core.issues import PastIssue
from localizer.core.progress import ignore_progress
from localizer.core.settings import resolve_shortlist_size
from localizer.index.indexer import Indexer
from localizer.pipeline.commit_choice import LocateRequest
from localizer.pipeline.pipeline import Pipeline
from localizer.ranking.bundle import load_shipped_model
from localizer.replay.datasets import group_by_repository, read_datasets, sample_items
from localizer.replay.gold import select_gold_files
from localizer.replay.metrics import compute_metric_columns, estimate_mean
from localizer.training.shipped_model import TRAINING_REPLAY

_TOP = 20

# The source of the choice and, unless it is the head, the gold ranks at the head and at the choice.
RankComparison = tuple[str, list[np.ndarray]]


def rank_at_both_commits(clone: Path, issues: list[PastIssue]) -> list[RankComparison]:
    pipeline = Pipeline(Indexer(clone, None, ignore_progress), Encoder())
    comparisons: list[RankComparison] = []
    for issue in issues:
        head, as_of = issue.base_revision, TRAINING_REPLAY.compute_as_of(issue)
        chosen = pipeline.create_request(issue.title, issue.body, as_of=issue.created_at, head=head)
        gold_paths = select_gold_files(issue, pipeline.indexer.objects.read_tree(head))
        ranks = []
        if chosen.choice.commit != head and gold_paths:
            at_head = pipeline.create_request(issue.title, issue.body, "HEAD", head=head)
            ranks = [
                _rank_gold_paths(pipeline, request._replace(as_of=as_of), gold_paths)
                for request in (at_head, chosen)
            ]
        comparisons.append((chosen.choice.source, ranks))
    return comparisons


def _rank_gold_paths(pipeline: Pipeline, request: LocateRequest, gold: list[str]) -> np.ndarray:
    model = load_shipped_model(pipeline.encoder.identity)
    result = pipeline.rank(request, model, _TOP, resolve_shortlist_size(None)).local_result
    paths = result.head.files if result.head else [file.path for file in result.files]
    return np.array([paths.index(path) + 1 if path in paths else np.inf for path in gold])


def main() -> None:
    add_dataset_arguments(parser := ArgumentParser(description=__doc__))
    arguments = parser.parse_args()
    quiet_model_libraries()
    batches = Parallel(n_jobs=-1)(
        delayed(rank_at_both_commits)(arguments.repos / name, sample_items(group, arguments.sample))
        for name, group in group_by_repository(read_datasets(arguments.data)).items()
    )
    comparisons = [comparison for batch in batches for comparison in batch]
    print("Chosen by:", dict(Counter(source for source, _ in comparisons)))
    rank_pairs = [ranks for _, ranks in comparisons if ranks]
    print(f"{len(rank_pairs)} are not the head")
    head, chosen = map(compute_metric_columns, zip(*rank_pairs, strict=True))
    for name in ("Top-1", "Top-5", "MRR"):
        gain = "{:+.3f} ({:+.3f} to {:+.3f})".format(*estimate_mean(chosen[name] - head[name]))
        print(f"{name}: head {head[name].mean():.3f}, chosen {chosen[name].mean():.3f}, {gain}")


if __name__ == "__main__":
    main()
