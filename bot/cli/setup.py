"""`setup`: registers the GitHub App, or adds a GitLab project."""

import os
import sys
from argparse import Namespace
from functools import partial
from getpass import getpass

from bot.cli.control import open_service_bot
from bot.core.errors import StartupError
from bot.core.settings import read_github_urls, read_gitlab_settings, validate_url
from bot.forges.github.setup import register_app
from bot.forges.gitlab.setup import register_hook, resolve_project
from bot.forges.gitlab.webhook import HookSecret
from bot.store.repositories import store_hook_secret

_MIN_TOKEN_LENGTH = 16


def set_up_forge(arguments: Namespace) -> None:
    if arguments.forge == "gitlab":
        _add_project(arguments.project, arguments.url and validate_url("--url", arguments.url))
        return
    register_app(
        read_github_urls(),
        arguments.url,
        organization=arguments.organization,
        name=arguments.name,
        port=arguments.port,
        output_directory=arguments.output,
        print_message=partial(print, flush=True),
    )


def _add_project(project: str, url: str | None) -> None:
    settings, bot = read_gitlab_settings(), open_service_bot(must_have_run=False)
    if url:
        admin_token = os.environ.get("LOCALIZER_GITLAB_ADMIN_TOKEN", "").strip() or None
        ref, secret = register_hook(settings, project, url, admin_token=admin_token)
    else:
        ref, secret = resolve_project(settings, project), HookSecret.from_token(_read_hook_token())
    bot.initialize_repository(store_hook_secret(bot.database, ref, secret))
    print(f"{ref.name} is set up, in the database {bot.database.name}.")


def _read_hook_token() -> str:
    """Read it from standard input, since other users can see command-line arguments."""
    prompt = "The hook's signing token, or its secret token: "
    token = (getpass(prompt) if sys.stdin.isatty() else sys.stdin.readline()).strip()
    if len(token) < _MIN_TOKEN_LENGTH:
        raise StartupError(f"Use a random token of at least {_MIN_TOKEN_LENGTH} characters.")
    return token
