"""OAuth sign-in on both forges, through Authlib as in the web pages."""

from urllib.parse import parse_qsl, urlsplit

import pytest
import requests
from authlib.integrations.requests_client import OAuth2Session, OAuthError

from bot.core.settings import read_settings
from bot.forges.errors import ForgeError
from bot.forges.github.forge import GitHub
from bot.forges.gitlab.forge import GitLab
from bot.forges.interface import User, build_callback_url
from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab

BOT_URL = "https://bot.example.com/localizer"
VERIFIER = "v" * 43
FORGES = {"github": GitHub, "gitlab": GitLab}


@pytest.fixture(params=[FakeGitHub, FakeGitLab])
def fake(request):
    with request.param().serve() as fake:
        yield fake
    assert fake.violations == []


@pytest.fixture
def provider(fake, monkeypatch):
    for name, value in (fake.get_environment() | fake.register_oauth_client(BOT_URL)).items():
        monkeypatch.setenv(name, value)
    return FORGES[fake.name](getattr(read_settings(), fake.name)).oauth_provider


def create_session(provider, **changes):
    options = {
        "client_secret": provider.client_secret,
        "scope": provider.scope,
        "redirect_uri": build_callback_url(BOT_URL, provider.name),
        "code_challenge_method": "S256",
        "token_endpoint_auth_method": "client_secret_post",
    }
    return OAuth2Session(provider.client_id, **options | changes)


def authorize(provider, **changes):
    """Return the query of the redirect to the callback, or {} if there is no redirect."""
    with create_session(provider, **changes) as session:
        url, _ = session.create_authorization_url(provider.authorize_url, "a state", VERIFIER)
    response = requests.get(url, allow_redirects=False, timeout=10)
    return dict(parse_qsl(urlsplit(response.headers.get("Location", "")).query))


def test_the_signed_in_user_has_the_same_id_as_in_the_api(fake, provider):
    assert authorize(provider) == {"error": "access_denied", "state": "a state"}
    fake.signed_in = "ann"
    with create_session(provider) as session:
        code = authorize(provider)["code"]
        session.fetch_token(provider.token_url, code=code, code_verifier=VERIFIER)
        user = provider.parse_user(session.get(provider.user_url).json())
        with pytest.raises(OAuthError):
            session.fetch_token(provider.token_url, code=code, code_verifier=VERIFIER)
    assert user == User(fake.user_ids["ann"], "ann", is_bot=False)
    assert provider.client_secret not in repr(provider)
    assert FORGES[fake.name](fake.get_settings()).oauth_provider is None


def test_invalid_requests_and_responses_sign_in_no_user(fake, provider):
    fake.signed_in = "ann"
    other_redirect = {"redirect_uri": f"{build_callback_url(BOT_URL, provider.name)}/"}
    assert authorize(provider, **other_redirect) == {}
    invalid_cases = [
        ({}, "w" * 43),
        ({}, None),
        ({"client_secret": "x"}, VERIFIER),
        (other_redirect, VERIFIER),
    ]
    for changes, verifier in invalid_cases:
        code = authorize(provider)["code"]
        with create_session(provider, **changes) as session, pytest.raises(OAuthError):
            session.fetch_token(provider.token_url, code=code, code_verifier=verifier)
    rejection = requests.get(provider.user_url, headers={"Authorization": "Bearer x"}, timeout=10)
    invalid_user = {"id": 0, "login": "ann", "username": "ann", "type": "User"}
    for response in (rejection.json(), {}, ["ann"], invalid_user):
        with pytest.raises(ForgeError, match="signed-in user"):
            provider.parse_user(response)


def test_github_reports_oauth_errors_form_encoded_with_status_200():
    with FakeGitHub(checks=False).serve() as fake:
        response = requests.post(f"{fake.url}/login/oauth/access_token", timeout=10)
    assert response.status_code == 200
    assert response.text.startswith("error=incorrect_client_credentials&")
