"""Parses and runs one command. Lazy imports keep `--help` and the receiver fast to start."""

import argparse
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from bot.core.logs import configure_logging, redact_secrets
from bot.forges.errors import ForgeError
from localizer import LocalizerError
lazy from bot.cli import action, backtest, backup, control, doctor, replay, setup
lazy from bot.service import server

# Each returns the exit status, or None for 0.
_COMMANDS: dict[str, Callable[[Namespace], int | None]] = {
    "serve": lambda args: (
        server.run_local_server(args.repo, args.host, args.port)
        if args.repo
        else server.run_server(args.host, args.port, with_worker=not args.no_worker)
    ),
    "worker": lambda _: server.run_worker(),
    "setup": lambda args: setup.set_up_forge(args),
    "doctor": lambda _: doctor.run_diagnostics(),
    "check": lambda args: doctor.check_config(args.file),
    "replay": lambda args: replay.replay_payload(args.payload, dry_run=args.dry_run),
    "backtest": lambda args: backtest.run_backtest(args),
    "retrain": lambda args: control.schedule_retraining(args.repository),
    "rollback": lambda args: control.pin_previous_model(args.repository),
    "pause": lambda _: control.pause_posting(),
    "resume": lambda _: control.resume_posting(),
    "remove": lambda args: control.remove_repository(args.repository),
    "add": lambda args: control.add_repository(args.repository),
    "backup": lambda args: backup.back_up_database(args.file, overwrite=args.force),
    "restore": lambda args: backup.restore_database(args.file, overwrite=args.force),
    "action": lambda _: action.run_action(),
}

_MAX_CASE_COUNT = 2000
_REPOSITORY_HELP = "its name, such as acme/shop"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    configure_logging(structured=arguments.command in ("serve", "worker"))
    try:
        return _COMMANDS[arguments.command](arguments) or 0
    except (LocalizerError, ForgeError) as error:
        print(f"localizer-bot: {redact_secrets(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="localizer-bot", description="Comment on new issues with the code to look at."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text)

    serve = add_command("serve", "receive webhooks, and run a worker")
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    serve.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    serve.add_argument("--no-worker", action="store_true", help="run no worker")
    serve.add_argument("--repo", metavar="PATH_OR_URL", help="serve a clone's pages, with no forge")
    add_command("worker", "run jobs; any number of workers may share a database")
    _add_setup_arguments(add_command("setup", "set up a GitHub App or a GitLab project"))
    add_command("doctor", "check credentials, permissions, configurations, models and disk")
    replay = add_command("replay", "handle a saved webhook payload")
    replay.add_argument("payload", type=Path, help="a JSON file")
    replay.add_argument("--dry-run", action="store_true", help="print the comment; post nothing")
    _add_backtest_arguments(add_command("backtest", "replay closed issues; post nothing"))
    for name, text in (
        ("retrain", "unpin a repository's model, and retrain it now"),
        ("rollback", "pin a repository's previous model"),
        ("remove", "delete all stored data of a repository"),
        ("add", "serve a removed GitHub repository again"),
    ):
        add_command(name, text).add_argument("repository", help=_REPOSITORY_HELP)
    add_command("pause", "stop all posting")
    add_command("resume", "resume posting, and process missed events")
    backup = add_command("backup", "write the database to a file, while the bot runs or not")
    backup.add_argument("file", type=Path)
    backup.add_argument("--force", action="store_true", help="replace the file if it exists")
    restore = add_command("restore", "load a backup into the database, SQLite or PostgreSQL")
    restore.add_argument("file", type=Path, help="the backup, or - for standard input")
    restore.add_argument("--force", action="store_true", help="replace the database's data")
    add_command("check", "check a localizer.yml").add_argument("file", type=Path)
    add_command("action", "handle the event of a GitHub Actions run")
    return parser


def _add_backtest_arguments(backtest: argparse.ArgumentParser) -> None:
    source = backtest.add_mutually_exclusive_group(required=True)
    source.add_argument("repository", nargs="?", help=_REPOSITORY_HELP)
    source.add_argument("--repo", metavar="PATH_OR_URL", help="use a clone's fix commits instead")
    last_help = "number of cases; default: %(default)s"
    backtest.add_argument("--last", type=_parse_count, default=100, metavar="N", help=last_help)
    backtest.add_argument("--json", action="store_true", help="print JSON instead of a table")


def _parse_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MAX_CASE_COUNT):
        raise argparse.ArgumentTypeError(f"expected a number from 1 to {_MAX_CASE_COUNT}")
    return int(text)


def _add_setup_arguments(setup: argparse.ArgumentParser) -> None:
    forges = setup.add_subparsers(dest="forge", required=True)
    url_help = "the URL at which the forge reaches this bot, such as https://localizer.example.com"
    github = forges.add_parser("github", help="register the App from app.yml")
    github.add_argument("--url", required=True, help=url_help)
    github.add_argument("--organization", help="its owner; default: your account")
    github.add_argument("--name", help="unique on GitHub; you can also change it there")
    github.add_argument("--port", type=int, default=0, help="of the local page; default: any")
    github.add_argument("--output", type=Path, default=Path(), help="directory for the credentials")
    gitlab = forges.add_parser("gitlab", help="add a project's hook")
    gitlab.add_argument("project", help="its path or its id")
    hook_source = gitlab.add_mutually_exclusive_group(required=True)
    hook_source.add_argument("--url", help=url_help)
    hook_source.add_argument("--by-hand", action="store_true", help="ask for your hook's token")
