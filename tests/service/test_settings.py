import traceback

import pytest

from bot.core.errors import StartupError
from bot.core.logs import redact_secrets
from bot.core.settings import Limits, read_github_urls, read_settings
from bot.store.schema import migrate_database
from tests.support.github_app import get_app_key_pem

APP_VARIABLES = [
    "LOCALIZER_GITHUB_APP_ID",
    "LOCALIZER_GITHUB_PRIVATE_KEY",
    "LOCALIZER_GITHUB_WEBHOOK_SECRET",
]


@pytest.fixture(autouse=True)
def set_app_variables(monkeypatch):
    for name, value in zip(APP_VARIABLES, ("1", get_app_key_pem(), "a secret"), strict=True):
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        *((name, " ", f"Set {name} to") for name in APP_VARIABLES),
        ("LOCALIZER_GITLAB_URL", "https://git.example", "Set LOCALIZER_GITLAB_TOKEN"),
        (
            "LOCALIZER_GITLAB_TOKEN",
            "hidden\nwords",
            "LOCALIZER_GITLAB_TOKEN is not a valid access token",
        ),
        ("LOCALIZER_DATABASE_URL", "mysql://me:hidden@db/bot", "is not like postgresql://"),
        ("LOCALIZER_DATABASE_URL", "postgresql://me:hidden@db", "is not like postgresql://"),
        ("LOCALIZER_URL", "http://bot.example", "cookies in clear"),
        ("LOCALIZER_URL", "http://127.0.0.1.example", "cookies in clear"),
        ("LOCALIZER_URL", "http://0.0.0.0:8000", "cookies in clear"),
        ("LOCALIZER_URL", "https://me:hidden@bot.example", "LOCALIZER_URL is not a plain URL"),
        ("LOCALIZER_GITHUB_CLIENT_ID", "1", "Set LOCALIZER_GITHUB_CLIENT_SECRET too"),
        ("LOCALIZER_GITLAB_CLIENT_SECRET", "hidden", "Set LOCALIZER_GITLAB_CLIENT_ID too"),
        ("LOCALIZER_METRICS_TOKEN", "hidden", "at least 16 ASCII characters"),
        ("LOCALIZER_RUNS_PER_AUTHOR", "0", "LOCALIZER_RUNS_PER_AUTHOR is '0'"),
        ("LOCALIZER_CACHE_GB", "inf", "LOCALIZER_CACHE_GB is 'inf'"),
        ("LOCALIZER_CACHE_GB", "nan", "LOCALIZER_CACHE_GB is 'nan'"),
        ("LOCALIZER_REPOSITORY_GB", "5 GB", "LOCALIZER_REPOSITORY_GB is '5 GB'"),
        ("LOCALIZER_GITLAB_TOKEN", "hidden\udcff", "LOCALIZER_GITLAB_TOKEN is not a valid"),
    ],
)
def test_an_invalid_setting_is_named(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(StartupError, match=message) as error:
        read_settings()
    assert "hidden" not in "".join(traceback.format_exception(error.value))


def test_blank_and_lower_case_variables_are_ignored(monkeypatch):
    monkeypatch.setenv("LOCALIZER_CACHE_GB", " ")
    monkeypatch.setenv("localizer_runs_per_author", "1")
    assert read_settings().limits == Limits()


def test_github_urls_are_read_without_the_other_settings(monkeypatch):
    monkeypatch.setenv("LOCALIZER_URL", "invalid")
    assert read_github_urls().host == "github.com"


def test_either_forge_is_sufficient(monkeypatch):
    for name in APP_VARIABLES:
        monkeypatch.delenv(name)
    with pytest.raises(StartupError, match="No forge is set"):
        read_settings()
    monkeypatch.setenv("LOCALIZER_GITLAB_TOKEN", "hidden")
    assert (read_settings().github, read_settings().gitlab.host) == (None, "gitlab.com")
    monkeypatch.setenv("LOCALIZER_GITLAB_URL", "https://git.example/lab/api/v4/")
    assert read_settings().gitlab.web_url == "https://git.example/lab"
    assert "hidden" not in repr(read_settings())


@pytest.mark.parametrize(
    "url",
    ["", "HTTPS://example.com/bot/", "http://localhost:8000", "http://127.0.0.2", "http://[::1]:1"],
)
def test_the_public_url_is_normalized(monkeypatch, url):
    monkeypatch.setenv("LOCALIZER_URL", url)
    assert read_settings().url == url.lower().rstrip("/")


def test_an_oauth_client_requires_the_public_url_and_its_forge(monkeypatch):
    for forge in ("GITHUB", "GITLAB"):
        monkeypatch.setenv(f"LOCALIZER_{forge}_CLIENT_ID", forge)
        monkeypatch.setenv(f"LOCALIZER_{forge}_CLIENT_SECRET", f"hidden-{forge}")
    for name, value in (("LOCALIZER_URL", "https://bot.example"), ("LOCALIZER_GITLAB_TOKEN", "t")):
        with pytest.raises(StartupError, match=f"Set {name}"):
            read_settings()
        monkeypatch.setenv(name, value)
    github, gitlab = read_settings().github, read_settings().gitlab
    assert (github.client_id, gitlab.client_secret) == ("GITHUB", "hidden-GITLAB")
    assert "hidden" not in repr(read_settings())
    assert redact_secrets(f"{github.client_secret} {gitlab.client_secret}") == "*** ***"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sent ghu_X and gloas-X", "Sent *** and ***"),
        ("{'Authorization': 'Bearer X'}", "{'Authorization': 'Bearer ***'}"),
        ("{'access_token': 'X'}", "{'access_token': '***'}"),
        ('{"refresh_token":"X"}', '{"refresh_token":"***"}'),
        ("code_verifier=X&client_secret=X&a=1", "code_verifier=***&client_secret=***&a=1"),
        ("/callback?code=X&state=1", "/callback?code=***&state=1"),
        ("The digest is X", None),
    ],
)
def test_oauth_secrets_are_redacted(text, expected):
    text = text.replace("X", "0f" * 32)
    assert redact_secrets(text) == (expected or text)


def test_limits_and_the_database_url_are_parsed(monkeypatch):
    monkeypatch.setenv("LOCALIZER_CACHE_GB", "0.5")
    monkeypatch.setenv("LOCALIZER_COMMANDS_PER_USER", "3")
    monkeypatch.setenv("LOCALIZER_DATABASE_URL", "postgres://me:p%40ss@db/bot")
    assert read_settings().limits == Limits(commands_per_user=3, cache_bytes=500_000_000)
    assert read_settings().database_url == "postgresql+psycopg://me:p%40ss@db/bot"


def test_the_key_may_be_text_escaped_text_or_a_file(monkeypatch, tmp_path):
    pem, file = get_app_key_pem(), tmp_path / "app.pem"
    file.write_text(pem, "utf-8-sig", newline="\r\n")
    for value in (pem, pem.replace("\n", "\\n"), str(file)):
        monkeypatch.setenv("LOCALIZER_GITHUB_PRIVATE_KEY", value)
        assert read_settings().github.private_key.strip() == pem.strip()


@pytest.mark.parametrize("key", ["MIIEsecret", "-----BEGIN RSA PRIVATE KEY-----\nMIIEsecret"])
def test_an_invalid_key_is_rejected_without_being_shown(monkeypatch, key):
    monkeypatch.setenv("LOCALIZER_GITHUB_PRIVATE_KEY", key)
    with pytest.raises(StartupError, match="LOCALIZER_GITHUB_PRIVATE_KEY is") as error:
        read_settings()
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("url", "web_url", "api_url"),
    [
        ("", "https://github.com", "https://api.github.com"),
        ("https://api.github.com/", "https://github.com", "https://api.github.com"),
        ("https://Acme.ghe.com/", "https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://api.acme.ghe.com", "https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://git.myghe.com", "https://git.myghe.com", "https://git.myghe.com/api/v3"),
        ("https://git.example/", "https://git.example", "https://git.example/api/v3"),
        ("https://git.example/api/v3", "https://git.example", "https://git.example/api/v3"),
    ],
)
def test_github_urls_are_derived(monkeypatch, url, web_url, api_url):
    monkeypatch.setenv("LOCALIZER_GITHUB_URL", url)
    github = read_settings().github
    assert (github.web_url, github.api_url) == (web_url, api_url)


@pytest.mark.parametrize("url", ["git.example", "https://me:pw@git.example", "https://git:x"])
def test_an_invalid_github_url_is_rejected(monkeypatch, url):
    monkeypatch.setenv("LOCALIZER_GITHUB_URL", url)
    with pytest.raises(StartupError, match="LOCALIZER_GITHUB_URL is not a plain URL"):
        read_settings()


def test_the_home_path_may_contain_url_characters(monkeypatch, tmp_path):
    monkeypatch.setenv("LOCALIZER_HOME", str(tmp_path / "a b?c%20#"))
    migrate_database(read_settings().database_url)
    [database] = [file for file in tmp_path.rglob("*") if file.is_file() and "-" not in file.name]
    assert database == tmp_path / "a b?c%20#" / "bot" / "bot.sqlite"
