"""Scores "already fixed" on issues that name an old commit or release, and fits its weights.

Each issue is replayed twice: with the fix's parent as the head, where any claim is wrong, and with
the head a month after the fix, where only a commit of that fix is right.
"""

import json
from argparse import ArgumentParser
from datetime import timedelta
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.special import expit

from benchmarks.suspects import collect_evidence
from localizer import Encoder, RepositoryError, quiet_model_libraries
from localizer.cli.build_model import add_dataset_arguments
from localizer.core.progress import ignore_progress
from localizer.git import log
from localizer.index.indexer import Indexer
from localizer.pipeline import later_fix
from localizer.pipeline.commit_evidence import stack_features
from localizer.pipeline.head_mapping import map_to_head
from localizer.pipeline.pipeline import Pipeline
from localizer.replay.datasets import group_by_repository, read_datasets
from localizer.training.fitting import fit_logistic

_L2_PENALTY = 0.05


def replay_issue(pipeline, issue):
    """Return a row for each head, or none if the issue is about the head or its fix is lost."""
    indexer, base = pipeline.indexer, issue.base_commit
    request = pipeline.create_request(issue.title, issue.body, as_of=issue.created_at, head=base)
    old, objects = request.choice.commit, indexer.objects
    if old == base or not issue.fix_commit or not issue.fixed_at:
        return []
    tip = indexer.repository.resolve_commit(None)
    later = log.find_commit_at(objects, tip, issue.fixed_at + timedelta(days=30))
    fix = set(log.list_commits_between(objects, base, issue.fix_commit))
    if not fix or log.find_unreachable_commits(objects, fix, [later]):
        return []
    result, evidence = collect_evidence(pipeline, request)
    rows, files_only = [], result.select_rows(range(len(result.files)), [])
    for head in (base, later):
        candidates = later_fix.find_candidates(
            evidence, map_to_head(files_only, head, indexer), indexer
        )
        features, is_fix = [c.features for c in candidates], [c.commit in fix for c in candidates]
        rows.append({"has_landed": head == later, "features": features, "is_fix": is_fix})
    return rows


def iterate_replays(clone, issues, encoder):
    pipeline = Pipeline(Indexer(clone, None, ignore_progress), encoder)
    for issue in sorted(issues, key=lambda issue: issue.created_at, reverse=True):
        try:
            if rows := replay_issue(pipeline, issue):
                yield rows
        except RepositoryError as error:
            print(f"{issue.id}: {error}")


def fit_weights(rows):
    landed = [row for row in rows if row["has_landed"]]  # They include the other head's candidates.
    features = stack_features([f for row in landed for f in row["features"]], later_fix.WEIGHTS)
    return fit_logistic(
        features, np.array([x for row in landed for x in row["is_fix"]]), _L2_PENALTY
    )


def list_claims(rows, weights):
    """Return the probability of each row's best candidate, and whether it is the fix."""
    claims = []
    for row in filter(lambda row: row["features"], rows):
        probabilities = expit(stack_features(row["features"], later_fix.WEIGHTS) @ weights)
        claims.append((probabilities.max(), row["is_fix"][probabilities.argmax()]))
    return claims


def print_scores(rows_by_repository):
    """Each repository is scored with the weights that are fitted on the others."""
    claims, all_rows = [], [row for rows in rows_by_repository.values() for row in rows]
    for name, rows in rows_by_repository.items():
        others = [r for n, rs in rows_by_repository.items() if n != name for r in rs]
        claims += list_claims(rows, fit_weights(others))
    scores, hits = np.array(claims).T
    print(f"{len(all_rows) // 2} issues")
    for threshold in np.arange(0.3, 0.95, 0.1):
        right, count = hits[scores > threshold].sum(), (scores > threshold).sum()
        print(f"Above {threshold:.1f}: {right:.0f} of {count} claims are right")
    print(dict(zip(later_fix.WEIGHTS, fit_weights(all_rows).round(2).tolist(), strict=True)))


def main():
    add_dataset_arguments(parser := ArgumentParser(description=__doc__), 12)
    parser.add_argument("--work", type=Path, required=True, help="caches each repository's rows")
    arguments, encoder, rows = parser.parse_args(), Encoder(), {}
    quiet_model_libraries()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for name, issues in group_by_repository(read_datasets(arguments.data)).items():
        if not (file := arguments.work / f"{name.replace('/', '+')}.json").exists():
            replays = islice(
                iterate_replays(arguments.repos / name, issues, encoder), arguments.sample
            )
            file.write_text(json.dumps([row for pair in replays for row in pair]))
        rows[name] = json.loads(file.read_text())
    print_scores(rows)


if __name__ == "__main__":
    main()
