"""`localizer train-encoder`."""

import json
import sys
from argparse import Namespace
from dataclasses import fields

from localizer.cli.tables import format_json_tables, format_markdown_tables
from localizer.core.errors import DataError
from localizer.core.stderr_progress import StderrProgress
from localizer.core.storage import create_private_directory
from localizer.encoding.adapter import Adapter
from localizer.evaluation.summary import ResultRow, ResultTable
from localizer.replay.metrics import estimate_mean
from localizer.training.encoder.options import EncoderTrainingOptions
from localizer.training.encoder.sources import DataSplit, mine_sources, read_sources, split_sources
lazy from localizer.training.encoder.run import EncoderTrainingResult, run_training


def run_train_encoder(arguments: Namespace) -> int:
    initial_adapter = Adapter.read(arguments.init) if arguments.init else None
    split = _read_data(arguments, initial_adapter)
    work_directory = create_private_directory(arguments.work.absolute())
    values = {field.name: vars(arguments)[field.name] for field in fields(EncoderTrainingOptions)}
    with StderrProgress() as progress:
        sources = [*split.validation, *(source for source, _ in split.training)]
        if arguments.mine_only:  # The clones need not all fit on the disk at once.
            cloned = [source for source in sources if (arguments.repos / source.repo).is_dir()]
            mine_sources(cloned, arguments.repos, work_directory, progress)
        mine_sources(sources, arguments.repos, work_directory, progress)
        if arguments.mine_only:
            return 0
        options = EncoderTrainingOptions(**values)
        result = run_training(split, initial_adapter, options, work_directory, progress)
    _print_result(result, arguments.json)
    return 0


def _read_data(arguments: Namespace, initial_adapter: Adapter | None) -> DataSplit:
    weights, commit_count = arguments.weights or [1.0] * len(arguments.data), arguments.commits
    weighted_files = zip(arguments.data, weights, strict=True)
    split = split_sources(
        [(s, weight) for file, weight in weighted_files for s in read_sources(file, commit_count)],
        [source for file in arguments.validate for source in read_sources(file, commit_count)],
        [source.repo for file in arguments.exclude for source in read_sources(file, commit_count)],
        arguments.sample,
    )
    if initial_adapter:
        trained_on = set(map(str.casefold, initial_adapter.manifest.repositories))
        if leaked := [s.repo for s in split.validation if s.repo.casefold() in trained_on]:
            raise DataError(
                f"The adapter of --init was trained on {leaked[0]}. Validate on other repositories."
            )
    return split


def _print_result(result: EncoderTrainingResult, as_json: bool) -> None:
    base, adapted = result.base_scores, result.adapter_scores
    means: dict[str, ResultRow] = {
        label: {"n": len(scores["MRR"]), **{name: float(v.mean()) for name, v in scores.items()}}
        for label, scores in (("Base encoder", base), ("With the adapter", adapted))
    }
    changes: ResultRow = {name: estimate_mean(adapted[name] - base[name]) for name in base}
    curve = result.state.learning_curve
    tables = [
        ResultTable("Epoch", {str(epoch): {**row} for epoch, row in enumerate(curve, 1)}),
        ResultTable("Validation", means),
        ResultTable("Paired change", {"With the adapter": changes}, is_difference=True),
    ]
    if as_json:
        summary = {"adapter": str(result.adapter_file), "converged": result.state.has_converged}
        print(json.dumps(summary | json.loads(format_json_tables(tables))))
        return
    print(format_markdown_tables(tables))
    print(f"\nTo use it, set LOCALIZER_ADAPTER={result.adapter_file}")
    if not result.state.has_converged:
        print("localizer: Raise --max-epochs or --max-steps to continue this run.", file=sys.stderr)
