"""The bot's settings, from environment variables."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from bot.core.errors import StartupError
from localizer import LlmSettings, data_home, is_loopback

_GITHUB_APP_VARIABLES = {
    "LOCALIZER_GITHUB_APP_ID": "the App ID on the GitHub App's settings page",
    "LOCALIZER_GITHUB_PRIVATE_KEY": "the App's private key, or the path of its .pem file",
    "LOCALIZER_GITHUB_WEBHOOK_SECRET": "the App's webhook secret",
}
_GITHUB_COM_HOSTS = ("github.com", "www.github.com", "api.github.com")
_GIGABYTE = 10**9


@dataclass(frozen=True)
class ForgeSettings:
    """`client_id` and `client_secret` enable OAuth sign-in through this forge."""

    web_url: str
    client_id: str = field(default="", kw_only=True)
    client_secret: str = field(default="", kw_only=True, repr=False)

    @property
    def host(self) -> str:
        return urlsplit(self.web_url).netloc.lower()


@dataclass(frozen=True)
class GitHubSettings(ForgeSettings):
    """An App's credentials or, in an Action, the run's `token`."""

    api_url: str
    git_url: str
    app_id: str = ""
    private_key: str = field(default="", repr=False)
    webhook_secret: str = field(default="", repr=False)
    token: str = field(default="", repr=False)


@dataclass(frozen=True)
class GitLabSettings(ForgeSettings):
    token: str = field(repr=False)


@dataclass(frozen=True)
class Limits:
    """Runs and commands are counted over the last hour, in one repository."""

    runs_per_author: int = 10
    runs_per_repository: int = 100
    commands_per_user: int = 10
    repository_bytes: int = 5 * _GIGABYTE
    cache_bytes: int = 20 * _GIGABYTE


@dataclass(frozen=True)
class Settings:
    directory: Path
    database_url: str = field(repr=False)
    github: GitHubSettings | None
    gitlab: GitLabSettings | None
    limits: Limits
    url: str = ""  # The bot's public URL.
    metrics_token: str = field(default="", repr=False)  # If empty, /metrics is disabled.
    llm: LlmSettings | None = None
    llm_reads_confidential: bool = False  # Also internal notes.


def validate_url(name: str, url: str) -> str:
    """Return `url` without a trailing slash. `name` is its variable or option, for the error."""
    url = url.strip().rstrip("/")
    with suppress(ValueError):
        parts = urlsplit(url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        # Credentials in the URL would appear in every link that the bot posts.
        if is_http and not re.search("[@?# ]", url):
            return url
    raise StartupError(f"{name} is not a plain URL. Write it as https://HOST.")


def _validate_url_field(url: str, info: ValidationInfo) -> str:
    return validate_url(f"LOCALIZER_{info.field_name}".upper(), url)


# A field's description is its error message. Only that of a number shows the value.
_NUMBER_ERROR = "is {value!r:.42}. Set it to a number above 0."
_Count = Annotated[float, Field(ge=1, lt=1e100, description=_NUMBER_ERROR)]
_Gigabytes = Annotated[float, Field(ge=1 / _GIGABYTE, lt=1e100, description=_NUMBER_ERROR)]
_Url = Annotated[str, AfterValidator(_validate_url_field)]


class _GitHubUrlVariables(BaseSettings):
    """The only variables that `setup github` reads, since the others may not be valid yet."""

    model_config = SettingsConfigDict(
        alias_generator=lambda name: f"LOCALIZER_{name}".upper(),
        case_sensitive=True,
        validate_default=False,
        hide_input_in_errors=True,
    )

    github_url: _Url = ""
    github_api_url: _Url = ""
    github_git_url: _Url = ""

    @model_validator(mode="before")
    @classmethod
    def drop_blank_values(cls, values: dict[str, str]) -> dict[str, str]:
        return {name: value.strip() for name, value in values.items() if value.strip()}

    @classmethod
    def read_environment(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            [name], value = error.errors()[0]["loc"], error.errors()[0]["input"]
            messages = {field.alias: field.description for field in cls.model_fields.values()}
            message = messages[str(name)] or "is not valid text."
            raise StartupError(f"{name} {message.format(value=value)}") from None


class _Variables(_GitHubUrlVariables):
    url: _Url = ""
    database_url: str = ""
    metrics_token: str = Field(
        "",
        pattern="^[!-~]{16,}$",
        description="needs at least 16 ASCII characters and no spaces. "
        "Generate one with `openssl rand -hex 24`.",
    )
    github_app_id: str = ""
    github_private_key: str = ""
    github_webhook_secret: str = ""
    github_client_id: str = ""
    github_client_secret: str = ""
    gitlab_url: _Url = ""
    # An HTTP library's error would quote a token that is not a valid header value.
    gitlab_token: str = Field("", pattern="^[!-~]+$", description="is not a valid access token.")
    gitlab_client_id: str = ""
    gitlab_client_secret: str = ""
    llm_send_confidential: bool = Field(False, description="is not true or false.")
    runs_per_author: _Count = Limits.runs_per_author
    runs_per_repository: _Count = Limits.runs_per_repository
    commands_per_user: _Count = Limits.commands_per_user
    repository_gb: _Gigabytes = Limits.repository_bytes / _GIGABYTE
    cache_gb: _Gigabytes = Limits.cache_bytes / _GIGABYTE


def read_settings(github: GitHubSettings | None = None, *, require_forge: bool = True) -> Settings:
    """Read and validate the environment. `github` replaces the App's variables."""
    env = _Variables.read_environment()
    gitlab = read_gitlab_settings() if env.gitlab_token or env.gitlab_url else None
    github = github or _build_app_settings(env)
    if require_forge and not (github or gitlab):
        raise StartupError(
            "No forge is set. Run `localizer-bot setup github` for the LOCALIZER_GITHUB_ settings, "
            "or set LOCALIZER_GITLAB_TOKEN."
        )
    if env.url and not is_secure_url(env.url):
        raise StartupError(
            "LOCALIZER_URL would send cookies in clear. Use https, or an address on loopback."
        )
    directory = data_home(data_home() / "bot")
    counts = env.runs_per_author, env.runs_per_repository, env.commands_per_user
    return Settings(
        directory,
        _parse_database_url(env.database_url) or build_sqlite_url(directory / "bot.sqlite"),
        _add_client(github, "GITHUB", env.github_client_id, env.github_client_secret, env.url),
        _add_client(gitlab, "GITLAB", env.gitlab_client_id, env.gitlab_client_secret, env.url),
        Limits(*map(int, (*counts, env.repository_gb * _GIGABYTE, env.cache_gb * _GIGABYTE))),
        urlsplit(env.url).geturl(),  # With the scheme in lower case.
        env.metrics_token,
        LlmSettings.from_environment(),
        env.llm_send_confidential,
    )


def read_github_urls(default_url: str = "https://github.com") -> GitHubSettings:
    env = _GitHubUrlVariables.read_environment()
    web_url = validate_url("LOCALIZER_GITHUB_URL", env.github_url or default_url)
    web_url = web_url.removesuffix("/api/v3")
    api_url, hostname = f"{web_url}/api/v3", urlsplit(web_url).hostname or ""
    if hostname in _GITHUB_COM_HOSTS:
        web_url, api_url = "https://github.com", "https://api.github.com"
    elif tenant := re.fullmatch(r"(?:api\.)?([^.]+\.ghe\.com)", hostname):
        web_url, api_url = f"https://{tenant[1]}", f"https://api.{tenant[1]}"
    return GitHubSettings(web_url, env.github_api_url or api_url, env.github_git_url or web_url)


def read_gitlab_settings() -> GitLabSettings:
    if not (env := _Variables.read_environment()).gitlab_token:
        raise StartupError("A setting is missing. Set LOCALIZER_GITLAB_TOKEN to an access token.")
    url = env.gitlab_url or "https://gitlab.com"
    return GitLabSettings(url.removesuffix("/api/v4"), env.gitlab_token)


def is_secure_url(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" or is_loopback(parts.hostname or "")


def build_sqlite_url(path: Path) -> str:
    return URL.create("sqlite", database=str(path.absolute())).render_as_string()


def _parse_database_url(raw_url: str) -> str | None:
    if not raw_url:
        return None
    with suppress(ArgumentError, ValueError):
        url = make_url(raw_url)
        if url.get_backend_name() in ("postgres", "postgresql") and url.database:
            return url.set(drivername="postgresql+psycopg").render_as_string(hide_password=False)
    raise StartupError(
        "LOCALIZER_DATABASE_URL is not like postgresql://USER:PASSWORD@HOST/DATABASE. "
        "Correct it, or unset it to use SQLite."
    )


def _build_app_settings(env: _Variables) -> GitHubSettings | None:
    app_id, key, secret = env.github_app_id, env.github_private_key, env.github_webhook_secret
    if not (app_id or key or secret):
        return None
    pairs = zip(_GITHUB_APP_VARIABLES.items(), (app_id, key, secret), strict=True)
    if hints := [f"{name} to {meaning}" for (name, meaning), value in pairs if not value]:
        raise StartupError(f"A setting is missing. Set {'; '.join(hints)}.")
    return replace(
        read_github_urls(), app_id=app_id, private_key=_load_private_key(key), webhook_secret=secret
    )


def _add_client[Forge: ForgeSettings](
    forge: Forge | None, forge_name: str, client_id: str, secret: str, public_url: str
) -> Forge | None:
    if not (client_id or secret):
        return forge
    names = f"LOCALIZER_{forge_name}_CLIENT_ID", f"LOCALIZER_{forge_name}_CLIENT_SECRET"
    if not (client_id and secret):
        present, missing = names if client_id else reversed(names)
        raise StartupError(f"A setting is missing. Set {missing} too, or unset {present}.")
    if not forge:
        required = _GITHUB_APP_VARIABLES if forge_name == "GITHUB" else ["LOCALIZER_GITLAB_TOKEN"]
        hint = f"Set {', '.join(required)}, or unset it and its secret."
        raise StartupError(f"{names[0]} needs its forge. {hint}")
    if not public_url:
        hint = "Set LOCALIZER_URL, such as to https://localizer.example.com."
        raise StartupError(f"Signing in needs the bot's public URL. {hint}")
    return replace(forge, client_id=client_id, client_secret=secret)


def _load_private_key(value: str) -> str:
    """`value` is a PEM key, with real or escaped line breaks, or the path of one."""
    name = "LOCALIZER_GITHUB_PRIVATE_KEY"
    try:
        is_pem = "-----BEGIN" in value
        pem = value.replace("\\n", "\n") if is_pem else Path(value).read_text("utf-8-sig")
        if isinstance(load_pem_private_key(pem.encode(), password=None), RSAPrivateKey):
            return pem
    except OSError as error:  # `value` is not shown, since it may be a malformed key.
        raise StartupError(
            f"{name} is neither a PEM key nor a readable file ({error.strerror}). "
            f"Set it to {_GITHUB_APP_VARIABLES[name]}."
        ) from None
    except ValueError, TypeError, UnsupportedAlgorithm:
        pass
    raise StartupError(f"{name} is not an unencrypted RSA key. Use the .pem file from GitHub.")
