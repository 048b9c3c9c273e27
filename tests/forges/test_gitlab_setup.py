"""Registering a GitLab hook, and GitLab's diagnostics."""

from datetime import UTC, datetime, timedelta

import pytest

from bot.core.errors import StartupError
from bot.forges.gitlab.setup import register_hook, resolve_project
from bot.forges.gitlab.webhook import HookSecret, parse_delivery
from tests.support.gitlab_case import serve_gitlab

URL = "https://bot.invalid"


@pytest.fixture
def gitlab(repo):
    with serve_gitlab(repo) as gitlab:
        yield gitlab


def format_problems(gitlab):
    diagnostics = gitlab.create_forge().run_diagnostics([gitlab.ref])
    return "\n".join(f"{level}: {text}" for level, text in diagnostics if level != "ok")


@pytest.mark.parametrize(("version", "supports_signing"), [("19.2.0", True), ("17.0.0", False)])
def test_registering_twice_leaves_one_hook_with_a_new_secret(repo, version, supports_signing):
    with serve_gitlab(repo, version, extra={"hooks": []}) as gitlab:
        fake = gitlab.fake
        _, old_secret = register_hook(
            fake.get_settings(), "acme/web/shop", URL, admin_token=fake.admin_token
        )
        ref, new_secret = register_hook(
            fake.get_settings(), str(gitlab.repository.id), f"{URL}/", admin_token=fake.admin_token
        )
        assert (ref, bool(new_secret.signing_token)) == (gitlab.ref, supports_signing)
        assert (
            old_secret
            != new_secret
            == HookSecret.from_token(fake.get_hook_token(gitlab.repository))
        )
        gitlab.open_issue(confidential=True)
        ((path, headers, body),) = fake.take_deliveries()
        assert path == "/webhooks/gitlab"
        assert parse_delivery(headers, body, ref.host, {ref.id: new_secret}.get)


@pytest.mark.parametrize(
    ("project", "url", "admin_token", "hint"),
    [
        ("acme/web/shop", URL, None, "LOCALIZER_GITLAB_ADMIN_TOKEN"),
        ("acme/web/shop", URL, "glpat-wrong", "LOCALIZER_GITLAB_ADMIN_TOKEN"),
        ("acme/web/shop", URL, "glpat-wrong\nline", "Copy it again"),
        ("acme/web/shop", "http://localhost", "glpat-of-the-owner", "Outbound requests"),
        ("acme/web/shop", "bot.invalid", None, "https://HOST"),
        ("acme/none", URL, None, "Check the project's path"),
    ],
)
def test_a_failed_registration_includes_a_hint(gitlab, project, url, admin_token, hint):
    with pytest.raises(StartupError, match=hint) as raised:
        register_hook(gitlab.fake.get_settings(), project, url, admin_token=admin_token)
    assert "glpat" not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_resolve_project(gitlab):
    settings = gitlab.fake.get_settings()
    gitlab.fake.rename_repository(gitlab.repository, "acme/store")
    assert resolve_project(settings, "acme/store") == gitlab.ref
    with pytest.raises(StartupError, match="current"):
        resolve_project(settings, "acme/web/shop")
    gitlab.repository.extra["levels"] = {gitlab.fake.bot_login: 10}
    with pytest.raises(StartupError, match="Reporter"):
        resolve_project(settings, "acme/store")


def test_the_minimum_server_version_is_checked(gitlab):
    gitlab.fake.version = "15.11.13-ee"
    assert format_problems(gitlab).startswith("warning: GitLab 15.11 is not supported")
    assert format_problems(gitlab).endswith("Upgrade to 16.0 or later.")
    gitlab.fake.version = "16.0.0"
    assert not format_problems(gitlab)


def test_token_diagnostics(gitlab):
    today, fields = datetime.now(UTC).date(), gitlab.fake.token_fields
    fields["expires_at"] = str(today + timedelta(days=40))
    assert not format_problems(gitlab)
    fields["expires_at"] = str(today + timedelta(days=30))
    assert format_problems(gitlab).startswith("warning: The GitLab token expires")
    fields["scopes"] = ["read_api"]
    assert format_problems(gitlab).startswith("error: The GitLab token lacks the scope")
    gitlab.fake.expire_tokens()
    assert "revoked or expired" in format_problems(gitlab)


def test_role_and_hook_diagnostics(gitlab):
    levels = gitlab.repository.extra["levels"] = {gitlab.fake.bot_login: 40}
    hooks = gitlab.repository.extra["hooks"]
    assert not format_problems(gitlab)
    hooks[0]["confidential_note_events"] = False
    assert "lacks confidential_note_events" in format_problems(gitlab)
    hooks[0]["alert_status"] = "disabled"
    assert "disabled the hook" in format_problems(gitlab)
    hooks.clear()
    assert "has no hook" in format_problems(gitlab)
    levels[gitlab.fake.bot_login] = 10
    assert "role is too low" in format_problems(gitlab)
    gitlab.fake.uninstall_repository(gitlab.repository)
    assert "not a member" in format_problems(gitlab)
