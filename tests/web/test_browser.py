"""End-to-end tests of the service and the local app, in headless Chromium."""

from pathlib import Path

import pytest
from selenium.webdriver import Keys
from werkzeug.test import Client

from bot.cli.main import build_parser, main
from bot.tasks import nightly
from bot.web.local import LocalRepository, create_local_app
from localizer import DataError, Localizer
from tests.behaviour.conftest import OTHER_TITLE, TITLE
from tests.service.forked_worker import fork_worker
from tests.support.fake_forge import make_error_responder
from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.git_http import serve_app
from tests.support.nginx import run_nginx
from tests.support.postgres import Postgres, find_free_port
from tests.support.service import Service
from tests.support.web_client import extract_text


@pytest.fixture
def deployment(tmp_path):
    """The service on PostgreSQL, behind nginx with TLS and a path prefix, for both forges."""
    port, proxy_port = find_free_port(), find_free_port()
    url = f"https://127.0.0.1:{proxy_port}/bot"
    with (
        FakeGitHub(False).serve() as github,
        FakeGitLab(False).serve() as gitlab,
        Postgres() as postgres,
        run_nginx(tmp_path / "nginx", proxy_port, port) as certificate,
    ):
        settings = github.register_oauth_client(url) | gitlab.register_oauth_client(url)
        settings["LOCALIZER_DATABASE_URL"] = postgres.create_database()
        command = "serve", "--no-worker", "--port", str(port)
        service = Service(tmp_path, github, gitlab, command=command, **settings)
        with service, fork_worker(service, "live"):
            service.url, service.certificate = url, certificate
            yield service


def test_keyboard_verdicts_reach_the_nightly_training(browser, shop, deployment, monkeypatch):
    service, url, (github, gitlab) = deployment, deployment.url, deployment.forges
    shop.commit(
        {f".{name}/localizer.yml": "mode: shadow\nfiles: 2" for name in ("github", "gitlab")}
    )
    project = service.install_repository(gitlab, "acme/lab", shop)
    repository = github.add_repository("acme/shop", shop, public=False)
    github.take_deliveries()
    issues = []
    for title in (OTHER_TITLE, TITLE, "`send_receipt` fails"):
        if len(issues) == 2:
            github.before["list_comments"].append(make_error_responder(403, "Not today"))
        issues.append(github.open_issue(repository, title, "<b>bold</b>"))
        service.send_pending_webhooks(github)
        service.wait_for_outcome(issues[-1])
    older, newer, failed = issues

    github.signed_in = gitlab.signed_in = "maintainer"
    browser.get(url)
    browser.navigate_by_click("a[href$='/sign-in/github']")
    browser.navigate_by_click("a.title")
    browser.navigate_by_keys(f"j{Keys.ENTER}")
    assert "def slugify(value)" in browser.get_text()
    assert "<b>bold</b>" in browser.get_text()
    browser.navigate_by_keys("c")
    post_suggestion(browser)
    assert "shop/text.py" in github.get_bot_comments(newer)[0].body
    browser.navigate_by_keys("y")
    browser.press_keys(f"amail.py{Keys.ENTER}")
    browser.wait_for_text("Confirmed shop/mail.py")
    browser.navigate_by_keys("n")
    assert "Nothing left to review" in browser.get_text()

    training_issues, learn = [], Localizer.learn

    def record_issues(engine, issues, **options):
        training_issues.extend(issues)
        return learn(engine, issues, **options)

    monkeypatch.setattr(Localizer, "learn", record_issues)
    nightly.run_nightly_job(service.bot, service.get_repository_record(github, repository).ref)
    assert [(issue.title, issue.files) for issue in training_issues] == [
        (older.title, ("shop/mail.py",)),
        (newer.title, ("shop/text.py",)),
    ]
    assert "shop/cart.py" in training_issues[0].rejected
    assert "shop/text.py" in training_issues[1].approved

    root, log_offset = f"{url}/github/{repository.id}", service.get_log_offset()
    browser.get(f"{root}/status")
    assert "Not today" in browser.query_selector("#jobs").text
    assert browser.list_serious_violations() == []
    browser.navigate_by_click("#jobs button")
    assert "None in the last seven days" in browser.get_text()
    assert service.wait_for_outcome(failed, log_offset) == "skipped, as the mode is shadow"

    browser.get(f"{root}/models")
    browser.navigate_by_click("main .primary")
    assert "Queued" in browser.get_text()
    with fork_worker(service, "background", make_training_fail):
        browser.wait_for_text("The disk is full")
        assert "Failed" in browser.get_text()
        assert "Queued" not in browser.get_text()

    issue = gitlab.open_issue(project, f"Ошибка: {TITLE}")
    service.send_pending_webhooks(gitlab)
    service.wait_for_outcome(issue)
    browser.navigate_by_click(".account button")
    browser.navigate_by_click("a[href$='/sign-in/gitlab']")
    assert "acme/shop" not in browser.get_text()
    browser.navigate_by_click("a.title")
    browser.navigate_by_keys(f"/ошибка{Keys.ENTER}")
    browser.navigate_by_click("a.title")
    post_suggestion(browser)
    assert "shop/text.py" in gitlab.get_bot_comments(issue)[0].body
    assert browser.list_console_errors() == []
    assert "torch" not in Path(f"/proc/{service.process.pid}/maps").read_text()


def post_suggestion(browser):
    browser.press_keys("p")
    browser.wait_for_text("Markdown source")
    browser.press_keys(Keys.ENTER)
    browser.wait_for_text("It is posted")


def make_training_fail():
    def raise_error(bot, ref):
        raise DataError("The disk is full.")

    nightly.run_nightly_job = raise_error


def test_local_app_localizes_a_report_and_runs_the_backtest(browser, shop):
    fixed_files = {"shop/text.py": "def slugify(value):\n    return value.strip('-')\n"}
    shop.commit(fixed_files, "Fix the trailing hyphen of `slugify`", date="2024-03-01T00:00:00Z")
    app = create_local_app(LocalRepository(shop.path), "127.0.0.1", 0)
    with serve_app(app) as origin:
        url = origin + app.config["APPLICATION_ROOT"]
        browser.set_color_scheme("dark")
        browser.get(url)
        dark_color = browser.query_selector("body").value_of_css_property("background-color")
        browser.query_selector("#theme").click()
        browser.query_selector("textarea").send_keys(TITLE, Keys.CONTROL, Keys.ENTER)
        browser.wait_for_text("def slugify(value)")
        assert (
            browser.query_selector("body").value_of_css_property("background-color") != dark_color
        )

        browser.get(f"{url}/backtest")
        browser.query_selector("main button").click()
        browser.wait_for_text("commented on 1 and been right on 1")
        assert "Optimistic" in browser.get_text()
        assert browser.list_serious_violations() == []
        assert browser.list_console_errors() == []

    client, root = app.test_client(), app.config["APPLICATION_ROOT"]
    assert client.get(root, base_url="http://rebound.example").status_code == 400
    assert client.post(root, base_url="http://localhost", data={"title": TITLE}).status_code == 400


def test_local_app_requires_a_loopback_host(shop, capsys, monkeypatch):
    monkeypatch.setattr("bot.cli.main.configure_logging", lambda **_: None)
    assert main(["serve", "--repo", str(shop.path), "--host", "0.0.0.0", "--port", "0"]) == 1
    assert "loopback" in capsys.readouterr().err


def test_local_app_for_a_url_shows_configuration_errors(shop):
    shop.commit({".github/localizer.yml": "fiels: 2"})
    repo = build_parser().parse_args(["serve", "--repo", shop.path.as_uri()]).repo
    app = create_local_app(LocalRepository(repo), "127.0.0.1", 0)
    for path in ("/", "/backtest"):
        response = Client(app).get(app.config["APPLICATION_ROOT"] + path)
        assert "Did you mean files?" in extract_text(response)
