"""An end-to-end test with an independent GitHub emulator, which signs and sends the webhook."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import requests
from werkzeug.wrappers import Request

from tests.service.forked_worker import fork_worker
from tests.service.helpers import RECEIVER_COMMAND
from tests.support.fake_github import FakeGitHub
from tests.support.git_http import serve_app, serve_git_request
from tests.support.github_app import SECRET, get_app_key_pem
from tests.support.github_records import APP_ID, MANIFEST
from tests.support.postgres import find_free_port
from tests.support.service import Service, wait_until

TESTS_DIRECTORY = Path(__file__).parents[1]
REPORTER_HEADERS = {"Authorization": "Bearer reporter-token"}


@contextmanager
def run_emulator(port, webhook_url):
    app = {
        "app_id": APP_ID,
        "slug": "localizer",
        "name": MANIFEST["name"],
        "private_key": get_app_key_pem(),
        "permissions": MANIFEST["default_permissions"],
        "events": MANIFEST["default_events"],
        "webhook_url": webhook_url,
        "webhook_secret": SECRET,
        "installations": [{"installation_id": 9, "account": "acme"}],
    }
    seed = {
        "tokens": {"reporter-token": {"login": "acme", "scopes": ["repo"]}},
        "github": {
            "users": [{"login": "acme"}],
            "repos": [{"owner": "acme", "name": "shop"}],
            "apps": [app],
        },
    }
    options = {"service": "github", "hostname": "127.0.0.1", "port": port, "seed": seed}
    options["baseUrl"] = f"http://127.0.0.1:{port}"
    command = ["node", TESTS_DIRECTORY / "support" / "emulator.mjs", json.dumps(options)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        yield


def test_an_issue_opened_on_the_emulator_gets_a_comment(shop, tmp_path):
    @Request.application
    def serve_git(request):  # The emulator does not serve git.
        assert request.authorization.password.startswith("ghs_")
        return serve_git_request(request, shop, request.path.removeprefix("/acme/shop.git/"))

    port = find_free_port()
    api_url = f"http://127.0.0.1:{port}"
    app = FakeGitHub(False).get_environment() | {"LOCALIZER_GITHUB_API_URL": api_url}
    with (
        serve_app(serve_git) as web_url,
        Service(
            tmp_path, command=RECEIVER_COMMAND, **app | {"LOCALIZER_GITHUB_URL": web_url}
        ) as bot,
        fork_worker(bot, "live"),
        run_emulator(port, f"{bot.url}/webhooks/github"),
    ):
        report = {"title": "The discount makes the cart's total price negative"}
        issues_url = f"{api_url}/repos/acme/shop/issues"
        number = requests.post(
            issues_url, json=report, headers=REPORTER_HEADERS, timeout=10
        ).json()["number"]
        url = f"{issues_url}/{number}/comments"
        [comment] = wait_until(
            lambda: requests.get(url, headers=REPORTER_HEADERS, timeout=10).json(), bot.read_log
        )

    blob = f"{web_url}/acme/shop/blob/{shop.git('rev-parse', 'HEAD')}"
    assert comment["user"]["login"] == "localizer[bot]"
    assert f"1. [`shop/cart.py`]({blob}/shop/cart.py)" in comment["body"]
    assert f"[`Cart.total_price`]({blob}/shop/cart.py#L5-L7)" in comment["body"]
