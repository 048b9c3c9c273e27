"""Scores issues after `learn` on each repository's commits from before its first issue."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from localizer.api import Localizer
from localizer.cli.build_model import add_dataset_arguments, run_dataset_command
from localizer.cli.tables import format_markdown_tables
from localizer.core.progress import Progress
from localizer.core.settings import DEFAULT_MAX_EXAMPLES, DEFAULT_SHORTLIST_SIZE
from localizer.evaluation.evaluator import Evaluator
from localizer.evaluation.summary import summarize_outcomes
from localizer.git.command import run_git
from localizer.git.log import find_commit_at
from localizer.ranking.bundle import load_shipped_model
from localizer.replay.datasets import read_datasets, sample_items
from localizer.replay.runner import ReplayOptions
from localizer.training.example_cache import load_examples
from localizer.training.outcomes import compute_outcome


def score_commit_training(arguments: Namespace, evaluator: Evaluator, progress: Progress) -> str:
    encoder, outcomes = evaluator.encoder, []
    for source in evaluator.create_sources(read_datasets(arguments.data)):
        first = min(source.issues, key=lambda issue: issue.created_at)
        objects = source.indexer.objects
        head = find_commit_at(objects, first.base_revision, first.created_at)
        # The clone shares the source's objects, but has no ref to a later commit.
        run_git("init", "--quiet", "--bare", clone := arguments.work / first.repo)
        alternates = "objects/info/alternates"
        (objects.directory / alternates).copy(clone / alternates)
        run_git("-C", clone, "update-ref", "HEAD", head)
        lesson = Localizer(clone, encoder=encoder, progress=progress).learn(most=arguments.most)
        learned = lesson.bundle.load_model(encoder.identity)
        print(f"{first.repo}: {'learned' if learned else 'shipped'} model. {lesson.reason}")
        model = learned or load_shipped_model(encoder.identity)
        issues = sample_items(source.issues, arguments.sample)
        examples = load_examples(issues, source, ReplayOptions(), progress)
        outcomes += [compute_outcome(e, model, DEFAULT_SHORTLIST_SIZE) for e in examples]
    return format_markdown_tables(summarize_outcomes(outcomes, {}))


def main(argv: Sequence[str] | None = None) -> None:
    add_dataset_arguments(parser := ArgumentParser(description=__doc__))
    parser.add_argument("--work", type=Path, required=True, help="a directory for the clones")
    parser.add_argument("--most", type=int, default=DEFAULT_MAX_EXAMPLES, help="as for `learn`")
    run_dataset_command(score_commit_training, parser.parse_args(argv))


if __name__ == "__main__":
    main()
