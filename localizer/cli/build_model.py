"""Maintainers' commands that build the shipped model: `python -m localizer.cli.build_model`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from localizer.cli.tables import format_markdown_tables
from localizer.core.progress import Progress, quiet_model_libraries
from localizer.core.stderr_progress import StderrProgress
from localizer.core.storage import data_home
from localizer.evaluation.evaluator import Evaluator
from localizer.evaluation.summary import (
    ResultTable,
    compare_outcomes,
    summarize_gate,
    summarize_outcomes,
)
from localizer.pipeline.pipeline import EmbeddingMode
from localizer.ranking.bundle import SHIPPED_MODEL_DIRECTORY, Bundle
from localizer.replay.datasets import read_datasets
from localizer.replay.metrics import compute_metric_columns
from localizer.signals.registry import FILE_WEIGHTS, METHOD_WEIGHTS
from localizer.training import shipped_model
from localizer.training.outcomes import Outcome, compute_outcome
from localizer.training.stages import RankerTrainingOptions, train_model

_WEIGHT_REPOSITORIES = (
    *("containerd/containerd", "deepforge-dev/deepforge", "helm/helm", "tensorflow/addons"),
    *("Lightning-AI/pytorch-lightning", "prometheus/prometheus", "rlworkgroup/garage", "tikv/tikv"),
)


def ship_model(arguments: Namespace, evaluator: Evaluator, progress: Progress) -> str:
    """Train the shipped model, and score it on held-out folds."""
    options, examples = RankerTrainingOptions(), []
    issues = read_datasets(arguments.data)
    if unknown := set(arguments.embed or ()) - {issue.repo for issue in issues}:
        raise SystemExit(f"--embed names repositories with no issues: {', '.join(sorted(unknown))}")
    for source in evaluator.create_sources(issues):
        modes: tuple[EmbeddingMode, ...] = ("none",)
        if not arguments.embed or source.issues[0].repo in arguments.embed:
            modes = "all", "on-demand"  # The first stores the vectors that the second needs.
        for mode in modes:
            examples += shipped_model.load_training_examples(
                source, arguments.sample, mode, progress
            )
    kinds = shipped_model.read_issue_kinds()
    intent_data = {key: kinds[key] == "defect" for key in kinds}, shipped_model.read_written_texts()
    identity = evaluator.encoder.identity
    model, fold_models = train_model(examples, *intent_data, identity, options, progress)
    arguments.output.mkdir(parents=True, exist_ok=True)
    for name, content in Bundle.from_model(model).files.items():
        (arguments.output / name).write_bytes(content)

    runs: dict[bool, dict[str, Outcome]] = {False: {}, True: {}}  # By `is_fully_embedded`.
    for example, fold_model in zip(examples, fold_models, strict=True):
        run = runs[bool(example.candidates.statistics["is_fully_embedded"])]
        run[example.issue.id] = compute_outcome(example, fold_model, options.shortlist)
    outcomes = list(runs[False].values())
    importances = model.gate.trees.boosters[0].get_score(importance_type="total_gain")
    gains = sorted(((g, n) for n, g in importances.items() if isinstance(g, float)), reverse=True)
    total = sum(gain for gain, _ in gains)
    table = ResultTable("Gate features", {n: {"Fraction of gain": g / total} for g, n in gains})
    tables = summarize_outcomes(outcomes, {}, "language") + ([table] if gains else [])
    by_kind = {
        kind: [outcome for outcome in outcomes if kinds.get(outcome.issue.id) == kind]
        for kind in sorted(set(kinds.values()))
    }
    if any(by_kind.values()):
        tables.append(summarize_gate("The gate by the report's kind", by_kind))
    if paired_ids := sorted(runs[False].keys() & runs[True].keys()):
        on_demand, complete = ([run[key] for key in paired_ids] for run in runs.values())
        tables.append(compare_outcomes("The gain of complete embeddings", on_demand, complete))
    slope, intercept = shipped_model.fit_file_probability(outcomes)
    return (
        f"Threshold {model.gate.threshold}, reranker correction scale "
        f"{model.policy.correction_scale:.2f}, file probability slope {slope:.2f} and intercept "
        f"{intercept:.2f}\n\n{format_markdown_tables(tables)}"
    )


def fit_weights(arguments: Namespace, evaluator: Evaluator, progress: Progress) -> str:
    """Fit the weights for signals/registry.py, and cross-validate them by repository."""
    issues = [issue for issue in read_datasets(arguments.data) if issue.repo in arguments.only]
    examples, lines = [], []
    for source in evaluator.create_sources(issues):
        examples += shipped_model.load_training_examples(
            source, arguments.sample, "on-demand", progress
        )
    files, methods = shipped_model.build_signal_rows(examples)
    tables = ("File", files, list(FILE_WEIGHTS)), ("Method", methods, list(METHOD_WEIGHTS))
    for title, reports, names in tables:
        metrics = compute_metric_columns(shipped_model.cross_validate_weights(reports, names))
        means = (f"{key} {metrics[key].mean():.3f}" for key in ("Top-1", "Top-5", "Top-10", "MRR"))
        lines.append(f"{title} weights. Cross-validation: {', '.join(means)}, n={len(reports)}")
        weights = shipped_model.fit_signal_weights(reports, names)
        lines += map("  {} {:.2f}".format, names, weights, strict=True)
    return "\n".join(lines)


def add_dataset_arguments(parser: ArgumentParser, default_sample: int | None = None) -> None:
    parser.add_argument("data", type=Path, nargs="+", help="issues, as .jsonl or .jsonl.gz")
    parser.add_argument("--repos", type=Path, required=True, help="clones, at REPOS/owner/name")
    parser.add_argument("--sample", type=int, default=default_sample, help="issues per repository")


def run_dataset_command(command: Callable[..., str], arguments: Namespace) -> None:
    """Print the result of `command(arguments, evaluator, progress)`."""
    quiet_model_libraries()
    with StderrProgress() as progress:
        evaluator = Evaluator(arguments.repos, data_home(), progress)
        output = command(arguments, evaluator, progress)
    print(output)


def main(argv: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(required=True)

    def add_command(name: str, run: Callable[..., str], sample: int | None) -> ArgumentParser:
        add_dataset_arguments(command := subparsers.add_parser(name, help=run.__doc__), sample)
        command.set_defaults(run=run)
        return command

    ship, weights = add_command("ship", ship_model, None), add_command("weights", fit_weights, 120)
    ship.add_argument("--output", type=Path, default=SHIPPED_MODEL_DIRECTORY, help="a directory")
    embed_help = "embed only these repositories (default: all, which takes days on two cores)"
    ship.add_argument("--embed", nargs="+", metavar="OWNER/NAME", help=embed_help)
    weights.add_argument("--only", nargs="+", default=_WEIGHT_REPOSITORIES, metavar="OWNER/NAME")
    arguments = parser.parse_args(argv)
    run_dataset_command(arguments.run, arguments)


if __name__ == "__main__":
    main()
