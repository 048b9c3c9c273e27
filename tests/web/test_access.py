"""Authentication, authorization and CSRF protection."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from sqlalchemy import select

from bot.store.tables import Feedback, LoginSession, RepositoryRecord, Suggestion, WebTask
from tests.behaviour.conftest import OTHER_TITLE, TITLE, restrict_to_forge
from tests.support.fake_forge import make_error_responder
from tests.support.web_client import extract_text
from tests.web.conftest import URL, WebHarness

FORM = {"verdict": "confirm", "path": "shop/cart.py", "model": "shipped", "job": "x", "title": "x"}


def list_routes(web, issue):
    """Return (method, path) for every repository route, so that new routes are covered."""
    values = {
        "forge": web.harness.forge.name,
        "repository_id": issue.repository.id,
        "suggestion_id": int(web.get_url(issue).rpartition("/")[2]),
        "task_id": "unknown",
    }
    routes, other_rules = [], set()
    for rule in web.app.url_map.iter_rules():
        if "forge" in rule.arguments:
            path = rule.build(values, append_unknown=False)[1]
            routes += [(method, path) for method in rule.methods - {"HEAD", "OPTIONS"}]
        else:
            other_rules.add(rule.rule)
    sign_in_rules = {"/sign-in", "/sign-in/<name>", "/sign-in/<name>/callback", "/sign-out"}
    assert other_rules == {"/", "/static/<path:filename>", *sign_in_rules}
    assert len(routes) >= 14
    return routes


def send_request(client, method, path):
    return client.post(path, **FORM) if method == "POST" else client.get(path)


def assert_unchanged(harness):
    assert harness.list_rows(Feedback) == []
    assert [task.kind for task in harness.list_rows(WebTask) if task.kind != "try"] == []
    assert not any(row.is_pinned for row in harness.list_rows(RepositoryRecord))
    assert not [
        job for job in harness.bot.queue.pending_jobs if re.search(r"^learn.*:\w{32}$", job.id)
    ]


def test_every_route_enforces_access_levels(web, harness):
    private = harness.bot.install_repository("acme/secret", harness.shop, public=False)
    issue, public_issue = harness.open_issue(repository=private), harness.open_issue()
    anonymous, non_member, reader = (
        web.create_client(login) for login in (None, "non-member", "reader")
    )
    not_found = non_member.get(f"/{harness.forge.name}/1/")

    for method, path in [*list_routes(web, issue), ("GET", "/")]:
        assert send_request(anonymous, method, path).location == "/sign-in", path
    for method, path in list_routes(web, issue):
        response = send_request(non_member, method, path)
        assert (response.status_code, extract_text(response)) == (404, extract_text(not_found)), (
            path
        )
    for client, readable_issue in ((reader, issue), (non_member, public_issue)):
        for method, path in list_routes(web, readable_issue):
            post_status = 303 if path.endswith("/try") else 403
            expected = post_status if method == "POST" else 404 if "errands" in path else 200
            assert send_request(client, method, path).status_code == expected, path
        assert "<form" not in client.get(web.get_url(readable_issue)).text.partition("<main")[2]
    assert_unchanged(harness)

    assert "acme/secret" in reader.get_text("/")
    assert "acme/secret" not in non_member.get_text("/")
    assert "acme/" not in anonymous.get_text("/sign-in")
    # A public repository's URL must not expose another repository's suggestions.
    cross_repository_url = web.get_url(issue).replace(web.get_root(private), web.root)
    assert non_member.get(cross_repository_url).status_code == 404


@restrict_to_forge("github")
def test_forms_require_the_sessions_csrf_token(web, harness):
    issue, maintainer = harness.open_issue(), web.create_client("maintainer")
    foreign_token = web.create_client("non-member").get_csrf_token()
    cases = [
        ({}, None),
        ({"csrf_token": foreign_token}, None),
        ({}, "same-site"),
        ({}, "cross-site"),
    ]
    for method, path in [*list_routes(web, issue), ("POST", "/sign-out")]:
        for token, fetch_site in cases if method == "POST" else ():
            options = {
                "data": FORM | token,
                "headers": {"Sec-Fetch-Site": fetch_site} if fetch_site else {},
            }
            response = maintainer.open("POST", path, **options)
            assert (response.status_code, "Send it again" in response.text) == (400, False), path
    assert_unchanged(harness)
    assert harness.list_rows(WebTask) == []


def test_access_is_rechecked_on_writes_and_after_the_ttl(web, harness):
    harness.repository = harness.bot.install_repository("acme/secret", harness.shop, public=False)
    url, client = web.get_url(harness.open_issue()), web.create_client("maintainer")
    assert TITLE in client.get_text(url)
    harness.repository.roles["maintainer"] = harness.repository.roles["reader"]
    assert client.post(f"{url}/verdict", verdict="confirm").status_code == 403

    del harness.repository.roles["maintainer"]
    harness.advance_clock(seconds=61)
    harness.forge.before["get_role"].append(harness.forge.make_rate_limit_responder(60))
    assert client.get(url).status_code == 503
    assert client.get(url).status_code == 404


@restrict_to_forge("gitlab")
def test_confidential_issues_require_authorship_or_confidential_access(web, harness):
    confidential, initially_public = (
        harness.open_issue(confidential=True),
        harness.open_issue(OTHER_TITLE),
    )
    non_member, author, reader = (
        web.create_client(login) for login in ("member", "reporter", "reader")
    )
    assert non_member.get(web.get_url(confidential)).status_code == 404
    assert f"#{confidential.number}" not in non_member.get_text(web.root)
    assert "text.py" not in non_member.get_text(web.root, state="all", posting="posted")
    assert TITLE in author.get_text(web.get_url(confidential))
    assert TITLE in reader.get_text(web.get_url(confidential))

    assert OTHER_TITLE in non_member.get_text(web.root)
    initially_public.confidential = True  # No webhook is sent.
    assert OTHER_TITLE not in non_member.get_text(web.root)
    assert non_member.get(web.get_url(initially_public)).status_code == 404
    assert harness.database.fetch_all(select(Suggestion.title)) == ["", ""]


@restrict_to_forge("gitlab")
def test_suggestion_based_on_internal_notes_requires_confidential_access(web, harness):
    issue = harness.open_issue()
    harness.post_comment(issue, "/localize it is `send_receipt`", "maintainer", internal=True)
    assert web.create_client("reporter").get(web.get_url(issue)).status_code == 404
    assert web.create_client("reader").get(web.get_url(issue)).status_code == 200


@restrict_to_forge("github")
def test_security_issues_are_hidden_from_non_members(web, harness):
    issue, non_member, reader = (
        harness.open_issue(),
        web.create_client("non-member"),
        web.create_client("reader"),
    )
    assert TITLE in non_member.get_text(web.get_url(issue))
    harness.set_labels(issue, "security")
    assert non_member.get(web.get_url(issue)).status_code == 404
    assert "security" not in non_member.get_text(f"{web.root}/status")
    assert "it is marked 'security'" in reader.get_text(f"{web.root}/status")


@restrict_to_forge("github")
def test_non_members_have_an_hourly_quota(web, harness, monkeypatch):
    monkeypatch.setattr("bot.web.request_context._BASE_HOURLY_QUOTA", 0)
    harness.open_issue()
    non_member, reader = web.create_client("non-member"), web.create_client("reader")
    assert [non_member.get(web.root).status_code for _ in range(5)] == [200] * 4 + [429]
    assert web.create_client("non-member").get(web.root).status_code == 429
    for _ in range(6):
        harness.advance_clock(minutes=2)
        assert reader.get(web.root).status_code == 200


def test_sign_in_sign_out_and_session_expiry(web, harness):
    client = web.create_client()
    client.get(f"{web.root}/record?x=1")
    parameters = parse_qs(urlsplit(client.get(f"/sign-in/{harness.forge.name}").location).query)
    assert parameters["code_challenge_method"] == ["S256"]
    response = client.sign_in(harness.forge, "maintainer")
    assert response.location == f"{web.root}/record?x=1"
    cookie, *flags = response.headers["Set-Cookie"].split("; ")
    assert cookie.startswith("__Host-")
    assert {"Secure", "HttpOnly", "SameSite=Lax", "Path=/"} <= set(flags)
    headers = client.get(web.root).headers
    assert headers["Cache-Control"] == "no-store"
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]

    cookie_copy = web.create_client()
    cookie_copy.client.set_cookie(*cookie.split("=", 1), domain=urlsplit(URL).hostname)
    assert cookie_copy.get("/").status_code == 200
    client.post("/sign-out")
    assert client.post("/sign-out").location == "/sign-in"
    assert cookie_copy.get("/").location == client.get("/").location == "/sign-in"

    client.sign_in(harness.forge, "maintainer")
    harness.advance_clock(days=8)
    assert client.get("/").location == "/sign-in"


@pytest.mark.parametrize("fault", ["denied", "another browser", "wrong code", "outage"])
def test_failed_sign_in_creates_no_session(web, harness, fault):
    client = web.create_client()
    callback = client.authorize(harness.forge, None if fault == "denied" else "maintainer")
    if fault == "another browser":
        client = web.create_client()
    if fault == "outage":
        harness.forge.before["exchange_code"].append(make_error_responder(502))
    client.get(callback.replace("code=", "code=x") if fault == "wrong code" else callback)
    assert "failed. The bot's log has the cause" in client.get_text("/sign-in")
    assert harness.list_rows(LoginSession) == []


@restrict_to_forge("github")
def test_urls_keep_the_path_prefix(harness):
    web = WebHarness(harness, f"{URL}/bot")
    client = web.create_client()
    response = client.sign_in(harness.forge, "maintainer")
    assert response.location == "/bot/"
    assert "Path=/bot;" in response.headers["Set-Cookie"]
    urls = re.findall(r'(?:href|src|action)="(/[^"]*)', client.get(web.root).text)
    assert {url[:5] for url in urls} == {"/bot/"}


@pytest.mark.parametrize("has_webhook", [True, False])
def test_older_suggestion_omits_text_removed_by_an_edit(web, harness, has_webhook):
    issue = harness.open_issue(TITLE, "My password is hunter2. See /home/hunter2/shop/text.py")
    url, non_member = web.get_url(issue), web.create_client("non-member")
    assert "hunter2" in non_member.get_text(url)
    harness.forge.edit_issue(issue, body="My password is [removed].")
    if has_webhook:
        harness.run_pending_jobs()
    text = web.create_client("maintainer" if has_webhook else "non-member").get_text(url)
    assert "hunter2" not in text
    assert "This is its current text. My password is [removed]." in text
