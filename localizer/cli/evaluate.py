"""`localizer evaluate`."""

import sys
from argparse import Namespace
from dataclasses import replace

from localizer.cli.tables import format_json_tables, format_markdown_tables
from localizer.core.errors import DataError
from localizer.core.settings import resolve_shortlist_size, resolve_threshold
from localizer.core.stderr_progress import StderrProgress
from localizer.core.storage import data_home
from localizer.evaluation.evaluator import EvaluationOptions, Evaluator
from localizer.evaluation.summary import summarize_llm_outcomes, summarize_outcomes
from localizer.llm.files import FileExchange
from localizer.llm.language_model import AnswerSource, LanguageModel
from localizer.llm.settings import LlmSettings, read_prompt_tokens
from localizer.replay.datasets import read_datasets
from localizer.replay.runner import ReplayOptions
from localizer.training.a2c import A2CParameters
from localizer.training.stages import RankerTrainingOptions


def run_evaluate(arguments: Namespace) -> int:
    options = _build_options(arguments)
    issues = read_datasets(arguments.data)
    with StderrProgress() as progress:
        results = Evaluator(arguments.repos, data_home(), progress).run(issues, options)
    if len(results.outcomes) == results.failed_count:
        raise DataError("No issue could be scored. Check the rows' base_commit and files.")
    tables = summarize_outcomes(results.outcomes, results.ablations, arguments.by)
    tables += summarize_llm_outcomes(results.llm_outcomes)
    print(format_json_tables(tables) if arguments.json else format_markdown_tables(tables))

    treatment = "count as misses" if options.unfindable_is_miss else "are not scored"
    notes = {
        f"have no file to find, and {treatment}": results.no_gold_count,
        "could not be replayed, and count as misses": results.failed_count,
        "were in the training data, which inflates their scores": results.contaminated_count,
    }
    for note, count in notes.items():
        if count:
            print(f"localizer: {count} issue(s) {note}.", file=sys.stderr)
    return 0


def _build_options(arguments: Namespace) -> EvaluationOptions:
    a2c = A2CParameters(reward=arguments.reward) if arguments.reward else A2CParameters()
    if arguments.no_entropy:
        a2c = replace(a2c, entropy=0)
    replay = ReplayOptions(
        at_report=arguments.at == "report",
        margin_days=arguments.margin_days,
        with_methods=not arguments.no_methods,
        embedding_mode=arguments.embedding_mode,
        extra_signals=tuple(sorted(set(arguments.with_signal))),
    )
    return EvaluationOptions(
        replay,
        RankerTrainingOptions(resolve_shortlist_size(), a2c),
        arguments.sample,
        arguments.split,
        arguments.most,
        arguments.ablate,
        arguments.count_unfindable,
        resolve_threshold(),
        _create_answer_source(arguments),
    )


def _create_answer_source(arguments: Namespace) -> AnswerSource | None:
    if arguments.llm_requests or arguments.llm_replies:
        return FileExchange(arguments.llm_requests, arguments.llm_replies, read_prompt_tokens())
    settings = None if arguments.no_llm else LlmSettings.from_environment()
    return LanguageModel.from_settings(settings) if settings else None
