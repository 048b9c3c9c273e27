"""Scores the suspect commits on fix commits that name their cause, and fits their weights.

The report is the fix's issue if a data file has it, else its message without the cause. Each is
ranked at the fix's parent: with no range, and with the last release before the cause as good.
"""

import json
import re
from argparse import ArgumentParser
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from localizer import Encoder, RepositoryError, quiet_model_libraries, title_and_body
from localizer.core.arrays import argsort_descending
from localizer.core.progress import ignore_progress
from localizer.core.settings import DEFAULT_SHORTLIST_SIZE
from localizer.git import log
from localizer.index.commits import strip_trailers
from localizer.index.indexer import Indexer
from localizer.pipeline import suspects
from localizer.pipeline.answer import build_localization
from localizer.pipeline.commit_evidence import CommitEvidence, stack_features
from localizer.pipeline.pipeline import Pipeline
from localizer.pipeline.regression import Regression
from localizer.pipeline.versions import Releases
from localizer.ranking.bundle import load_shipped_model
from localizer.replay.datasets import read_datasets
from localizer.replay.metrics import compute_metric_columns, estimate_mean

_CAUSE = re.compile(
    r"(?im)(?:\b(?:regress\w+|introduced|caused|broken?)(?: \w+){0,2}?\s(?:in|by|from|with|since)"
    r"\s(?:commit\s|PR\s)?|^Fixes:? (?=[0-9a-f]{7}))(?:https://\S+/(?:commit|pull)/)?#?"
    r"(?:(?P<id>[0-9a-f]{7,40})|(?<=[#/])(?P<number>\d{1,6}))\b"
    r"(?:\s?\((?:[^()]|\([^()]*\))*\))?"  # The cause's subject would give it away.
)
_MIN_REPORT_WORDS, _MIN_AGE_SECONDS, _L2_PENALTY = 12, 86_400, 0.3


def find_labeled_fixes(indexer):
    """Return (fix, parent, timestamp, message, match) for the commits that name one cause."""
    head, words = indexer.repository.resolve_commit(None), "regress|introduced|caused|broke|^fixes"
    options = "--no-merges", "-i", "-E", f"--grep={words}", "--format=%P %ct%n%B%x00"
    records = indexer.objects.run_git("rev-list", *options, head).decode(errors="replace")
    fixes = []
    for record in records.split("\0\n")[:-1]:
        header, details, message = record.split("\n", 2)
        causes, fields = list(_CAUSE.finditer(message)), details.split()
        if len(causes) == 1 and len(fields) == 2 and not message.lower().startswith("revert"):
            fixes.append((header.split()[1], fields[0], int(fields[1]), message, causes[0]))
    return fixes


def resolve_causes(objects, match, parent, timestamp):
    """A cause from the last day is a follow-up, which no user has reported."""
    ids = [match["id"]]
    if match["number"]:
        ids = log.find_pull_request_commits(objects, int(match["number"]), parent)
    resolved = log.resolve_commits(objects, ids)
    commits = {each.commit for each in resolved if each.timestamp < timestamp - _MIN_AGE_SECONDS}
    return commits - log.find_unreachable_commits(objects, commits, [parent])


def find_range(indexer, project, causes, parent, as_of):
    tags = log.list_tags(indexer.repository, as_of)
    for tag in reversed(Releases(tags, project.names, project.directories).list_final_tags()):
        commits = frozenset(log.list_commits_between(indexer.objects, tags[tag], parent))
        if causes <= commits:
            return commits
    return None


def collect_evidence(pipeline, request):
    retrieval, model = pipeline.retrieve(request), load_shipped_model(pipeline.encoder.identity)
    counts = DEFAULT_SHORTLIST_SIZE, 1, 1
    result = build_localization(retrieval, model, request.choice, *counts, with_method_files=False)
    return result, CommitEvidence(retrieval.context, result, pipeline.indexer.objects)


def replay_fix(pipeline, title, body, parent, as_of, causes):
    """Yield a row without a range, and one with a range if a release precedes the cause."""
    request = pipeline.create_request(title, body, parent, as_of=as_of, head=parent)
    result, evidence = collect_evidence(pipeline, request)
    context, events = evidence.context, evidence.context.history.commits
    commit_range = find_range(pipeline.indexer, context.project, causes, parent, as_of)
    first_file = context.snapshot.index_by_path[result.files[0].path]
    baselines = {
        "BM25 over commit messages": argsort_descending(context.commit_match.scores),
        "Last commit to the first file": np.sort(events.get_file_events(first_file)),
    }
    for commits in [None, commit_range] if commit_range else [None]:
        candidates = suspects.find_candidates(
            evidence, Regression(True, (), commits), context.project
        )
        orders = {
            name: [c for row in rows if (c := events.commits[row]) in (commits or (c,))]
            for name, rows in baselines.items()
        }
        yield {
            "range_size": len(commits or ()),
            "features": [candidate.features for candidate in candidates],
            "is_cause": [candidate.commit in causes for candidate in candidates],
            "ranks": {name: find_rank([c in causes for c in o]) for name, o in orders.items()},
        }


def find_rank(is_cause):
    return is_cause.index(True) + 1 if True in is_cause else float("inf")


def replay_repository(clone, issues, sample_size, encoder):
    pipeline = Pipeline(indexer := Indexer(clone, None, ignore_progress), encoder)
    issues_by_fix, cases = {issue.fix_commit: issue for issue in issues}, []
    for fix, parent, timestamp, message, match in find_labeled_fixes(indexer):
        if issue := issues_by_fix.get(fix):
            message = f"{issue.title}\n{issue.body}"
        if len((report := strip_trailers(_CAUSE.sub("", message))).split()) >= _MIN_REPORT_WORDS:
            cases.append((report, parent, timestamp, match))
    rows = []
    for report, parent, timestamp, match in cases[:sample_size]:  # The newest share most files.
        if causes := resolve_causes(indexer.objects, match, parent, timestamp):
            as_of = datetime.fromtimestamp(timestamp, UTC)
            try:
                rows += replay_fix(pipeline, *title_and_body(report), parent, as_of, causes)
            except RepositoryError as error:
                print(f"{clone}: {error}")
    return rows


def compute_logits(row, weights):
    """The last is that of a commit outside the candidates."""
    return np.append(stack_features(row["features"], suspects.WEIGHTS) @ weights, 0)


def fit_weights(rows):
    tables = [stack_features(row["features"], suspects.WEIGHTS) for row in rows]
    masks = [np.array([*row["is_cause"], not any(row["is_cause"])]) for row in rows]
    tables = [np.vstack([table, np.zeros(table.shape[1])]) for table in tables]

    def compute_loss(weights):
        loss, gradient = _L2_PENALTY * weights @ weights, 2 * _L2_PENALTY * weights
        for table, mask in zip(tables, masks, strict=True):
            for sign, features in ((1, table), (-1, table[mask])):
                total = logsumexp(logits := features @ weights)
                loss, gradient = (
                    loss + sign * total,
                    gradient + sign * np.exp(logits - total) @ features,
                )
        return loss, gradient

    return minimize(compute_loss, np.zeros(len(suspects.WEIGHTS)), jac=True, method="L-BFGS-B").x


def print_scores(rows_by_repository):
    """Each repository is scored with the weights that are fitted on the others."""
    ranks, predictions = {}, []
    for name, rows in rows_by_repository.items():
        weights = fit_weights([r for n, rs in rows_by_repository.items() if n != name for r in rs])
        for row in rows:
            logits = compute_logits(row, weights)
            order = argsort_descending(logits[:-1], suspects.MAX_SUSPECTS)
            hits = [row["is_cause"][index] for index in order]
            predictions += zip(np.exp(logits - logsumexp(logits))[order], hits, strict=True)
            for system, rank in {**row["ranks"], "Localizer": find_rank(hits)}.items():
                ranks.setdefault(system, []).append(np.array([rank], float))
    for system, values in ranks.items():
        columns = compute_metric_columns(values)
        cells = (
            "{:.3f} ({:.2f}, {:.2f})".format(*estimate_mean(columns[m]))
            for m in ("Top-1", "Top-5", "MRR")
        )
        print(f"| {system} | {len(values)} | {' | '.join(cells)} |")
    scores, hits = np.array(predictions).T
    for low, high in ((0.15, 0.3), (0.3, 0.6), (0.6, 1)):
        if (mask := (low <= scores) & (scores < high)).any():
            means = f"average {scores[mask].mean():.2f}; {hits[mask].mean():.2f} are right"
            print(f"{mask.sum()} scores {means}")
    weights = fit_weights([row for rows in rows_by_repository.values() for row in rows])
    print(dict(zip(suspects.WEIGHTS, weights.round(2).tolist(), strict=True)))


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", metavar="OWNER/NAME")
    parser.add_argument("--issues", type=Path, nargs="*", default=[], help="data files")
    parser.add_argument("--repos", type=Path, required=True, help="clones, at REPOS/owner/name")
    parser.add_argument("--work", type=Path, required=True, help="caches each repository's rows")
    parser.add_argument("--newest", type=int, default=20, help="fixes per repository")
    arguments, encoder, rows = parser.parse_args(), Encoder(), {}
    quiet_model_libraries()
    issues = read_datasets(arguments.issues)
    arguments.work.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        if not (file := arguments.work / f"{name.replace('/', '+')}.json").exists():
            own = [issue for issue in issues if issue.repo == name]
            file.write_text(
                json.dumps(
                    replay_repository(arguments.repos / name, own, arguments.newest, encoder)
                )
            )
        rows[name] = json.loads(file.read_text())
    for has_range in (False, True):
        print("With a range" if has_range else "Without a range")
        print_scores(
            {n: [r for r in rs if bool(r["range_size"]) == has_range] for n, rs in rows.items()}
        )


if __name__ == "__main__":
    main()
