"""The argument parser. It imports no command, so that `--help` starts fast."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from localizer.core.settings import DEFAULT_MAX_EXAMPLES, OPTIONAL_SIGNAL_NAMES, REWARD_NAMES
from localizer.training.encoder.options import (
    COMMITS_PER_REPOSITORY,
    VALIDATION_SAMPLE,
    EncoderTrainingOptions,
)

_DEFAULT_SUFFIX = " (default: %(default)s)"
_NO_LLM_HELP = "do not call the language model at LOCALIZER_LLM_URL"
_OPTIONS_REQUIRING_SPLIT = ("ablate", "no_entropy", "reward", "with_signal")


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    description = "Find the files and methods that an issue's fix will change."
    parser = ArgumentParser(prog="localizer", description=description)
    add_command = parser.add_subparsers(dest="command", required=True).add_parser
    _add_locate_arguments(add_command("locate", help="rank the code for a report"))
    _add_index_arguments(add_command("index", help="build the index ahead of time"))
    _add_mcp_arguments(add_command("mcp", help="serve locate to a coding agent, on stdio"))
    _add_learn_arguments(add_command("learn", help="adapt the model to a repository's fixes"))
    evaluate = add_command("evaluate", help="score rankings on fixed issues")
    _add_evaluate_arguments(evaluate)
    train_encoder = add_command("train-encoder", help="train an adapter for the encoder")
    _add_train_encoder_arguments(train_encoder)
    arguments = parser.parse_args(argv)
    if (weights := vars(arguments).get("weights")) and len(weights) != (n := len(arguments.data)):
        train_encoder.error(f"--weights needs {n} number(s), one for each DATA file")
    if arguments.command == "evaluate" and not arguments.split:
        for name in filter(vars(arguments).get, _OPTIONS_REQUIRING_SPLIT):
            evaluate.error(f"--{name.replace('_', '-')} trains a model, so it needs --split")
    return arguments


def _add_locate_arguments(parser: ArgumentParser) -> None:
    _add_repo_argument(parser)
    ref_help = "a branch, tag or commit (default: the one that the report names, else HEAD)"
    parser.add_argument("--ref", metavar="REV", help=ref_help)
    good_help = "a revision that worked: only later commits are suspects (default: the report's)"
    parser.add_argument("--good", metavar="REV", help=good_help)
    add_source = parser.add_mutually_exclusive_group().add_argument
    text_help = "the report; its first line is the title (default: standard input)"
    add_source("text", nargs="?", metavar="TEXT", help=text_help)
    add_source("--file", type=Path, metavar="F", help="read the report from a file")
    batch_help = 'rows of {"id", "title", "body", "ref"}; prints one JSON object for each'
    add_source("--batch", type=Path, metavar="FILE.jsonl", help=batch_help)
    _add_count_argument(parser, "--top", 10, "print N files and N methods")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.add_argument("--no-llm", action="store_true", help=_NO_LLM_HELP)


def _add_index_arguments(parser: ArgumentParser) -> None:
    _add_repo_argument(parser)
    add = parser.add_argument
    add("--ref", metavar="REV", help="a branch, tag or commit (default: HEAD)")
    add("--no-embeddings", action="store_true", help="skip embedding every function, the slow part")


def _add_mcp_arguments(parser: ArgumentParser) -> None:
    _add_repo_argument(parser)
    parser.add_argument("--no-llm", action="store_true", help=_NO_LLM_HELP)


def _add_learn_arguments(parser: ArgumentParser) -> None:
    _add_repo_argument(parser)
    fixes_help = "fixed issues (default: the repository's own fix commits)"
    parser.add_argument("--fixes", type=Path, metavar="FILE.jsonl", help=fixes_help)
    _add_training_arguments(parser)


def _add_evaluate_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, nargs="+", metavar="DATA.jsonl[.gz]", help="fixed issues")
    add("--repos", type=Path, required=True, metavar="DIR", help="clones, at DIR/owner/name")
    at_help = "read the fix's parent (default) or the code at the report's date"
    add("--at", choices=("fix", "report"), default="fix", help=at_help)
    parse_fraction = partial(_parse_number, "between 0 and 1", lambda number: 0 < number < 1)
    split_help = "score each repository's newest SHARE, with a model adapted to older issues"
    add("--split", type=parse_fraction, metavar="SHARE", help=split_help)
    add("--sample", type=_parse_count, metavar="N", help="score a seeded N of each repository")
    add("--by", choices=("repo", "language"), default="repo", help="group the tables by this")
    add("--count-unfindable", action="store_true", help="a fix with no file to find is a miss")
    add("--no-methods", action="store_true", help="score files only, which is faster")
    group = parser.add_mutually_exclusive_group()
    add_mode = partial(group.add_argument, dest="embedding_mode", action="store_const")
    add_mode("--embed", const="all", help="embed each commit in full first")
    add_mode("--no-embeddings", const="none", help="rank without the encoder, which is faster")
    add("--ablate", action="store_true", help="remove one signal at a time")
    add("--no-entropy", action="store_true", help="train the reranker without the entropy bonus")
    reward_help = f"the reranker's reward (default: {REWARD_NAMES[0]})"
    add("--reward", choices=REWARD_NAMES, help=reward_help)
    add("--no-llm", action="store_true", help=_NO_LLM_HELP)
    requests_help = "write each request for a language model to DIR/NAME.json, and send nothing"
    add("--llm-requests", type=Path, metavar="DIR", help=requests_help)
    add("--llm-replies", type=Path, metavar="DIR", help="read each reply from DIR/NAME.txt")
    _add_training_arguments(parser)


def _add_train_encoder_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    parse_positive = partial(_parse_number, "above 0", lambda number: 0 < number < math.inf)
    data_help = "fixed issues (.jsonl[.gz]), or repositories whose commits are mined (.txt)"
    add("data", type=Path, nargs="+", metavar="DATA", help=data_help)
    add("--repos", type=Path, required=True, metavar="DIR", help="clones, at DIR/owner/name")
    add("--work", type=Path, required=True, metavar="DIR", help="the cache and the checkpoints")
    for name, help_text in {
        "--validate": "issues to validate on (default: those of a tenth of DATA's repositories)",
        "--exclude": "data whose repositories must not be trained on",
    }.items():
        add(name, type=Path, nargs="+", action="extend", default=[], metavar="DATA", help=help_text)
    weights_help = "passes over each DATA file in an epoch (default: 1 each)"
    add("--weights", type=parse_positive, nargs="+", metavar="W", help=weights_help)
    sample_help = "validate on a seeded N of each repository"
    _add_count_argument(parser, "--sample", VALIDATION_SAMPLE, sample_help)
    commits_help = "commits to mine from each repository of a .txt file"
    _add_count_argument(parser, "--commits", COMMITS_PER_REPOSITORY, commits_help)
    add("--init", metavar="ADAPTER", help='start from this adapter, or from "shipped"')
    add("--mine-only", action="store_true", help="fill the cache, and stop before training")
    add("--json", action="store_true", help="print JSON")
    group = parser.add_argument_group("training")
    for option in fields(EncoderTrainingOptions):
        parsing: dict[str, Any] = {"type": parse_positive, "metavar": "N"}
        if choices := option.metadata.get("choices"):
            parsing = {"choices": choices}
        elif isinstance(option.default, int):
            parsing["type"] = partial(_parse_count, minimum=option.metadata["minimum"])
        name, help_text = option.name.replace("_", "-"), option.metadata["help"] + _DEFAULT_SUFFIX
        group.add_argument(f"--{name}", default=option.default, help=help_text, **parsing)


def _add_training_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_count_argument(parser, "--most", DEFAULT_MAX_EXAMPLES, "learn from the newest N fixes")
    parse_days = partial(_parse_number, "from 0 to 3650", lambda days: 0 <= days <= 3650)
    margin_help = "stop history this long before each created_at (default: 0)"
    add("--margin-days", type=parse_days, default=0, metavar="DAYS", help=margin_help)
    help_text = "also learn from a signal that is off by default"
    add("--with-signal", choices=OPTIONAL_SIGNAL_NAMES, action="append", default=[], help=help_text)
    add("--json", action="store_true", help="print JSON")


def _add_repo_argument(parser: ArgumentParser) -> None:
    help_text = "the repository (default: the current directory)"
    parser.add_argument("--repo", default=".", metavar="PATH_OR_URL", help=help_text)


def _add_count_argument(parser: ArgumentParser, name: str, default: int, help_text: str) -> None:
    help_text += _DEFAULT_SUFFIX
    parser.add_argument(name, type=_parse_count, default=default, metavar="N", help=help_text)


def _parse_number(bounds: str, is_valid: Callable[[float], bool], text: str) -> float:
    with suppress(ValueError):
        if is_valid(number := float(text)):
            return number
    raise ArgumentTypeError(f"expected a number {bounds}, got {text!r}")


def _parse_count(text: str, minimum: int = 1) -> int:
    if not text.isdecimal() or int(text) < minimum:
        raise ArgumentTypeError(f"expected an integer of {minimum} or more, got {text!r}")
    return int(text)
