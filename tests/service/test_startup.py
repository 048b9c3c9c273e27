import os
import socket
import subprocess
import sys
from unittest.mock import patch

import pytest
import requests

from bot.cli.main import main
from bot.core.errors import StartupError
from bot.service.supervisor import check_git_version
from tests.service.helpers import METRICS_ENVIRONMENT, RECEIVER_COMMAND, fetch_metrics
from tests.support.service import Service


@pytest.fixture
def get_startup_error(forges, monkeypatch, capsys):
    """Return a function that runs `serve` in this process, and returns its only line of output."""
    for name in ("bot.cli.main.configure_logging", "bot.service.server.limit_malloc_arenas"):
        monkeypatch.setattr(name, lambda **_: None)

    def run_server(port=0, **environment):
        environment |= forges[1].get_environment()
        with patch.dict(os.environ, environment), patch("signal.signal"):
            assert main(["serve", "--port", str(port)]) == 1
        [line] = capsys.readouterr().err.splitlines()
        return line

    return run_server


def test_a_model_that_cannot_be_loaded_stops_the_service(forges, tmp_path):
    environment = os.environ | forges[1].get_environment() | {"LOCALIZER_ENCODER": str(tmp_path)}
    command = [sys.executable, "-m", "bot", "serve", "--port", "0"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert process.returncode == 1
    [line] = [line for line in process.stderr.splitlines() if '"INFO"' not in line]
    assert "Cannot download or load the encoder" in line


def test_a_missing_git_is_reported(get_startup_error, tmp_path):
    assert "git was not found" in get_startup_error(PATH=str(tmp_path))


def test_an_old_git_is_reported(tmp_path, monkeypatch):
    (git := tmp_path / "git").write_text("#!/bin/sh\necho git version 2.30.9\n")
    git.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(StartupError, match=r"2\.30\.9 is too old\. Install git 2\.31"):
        check_git_version()


def test_a_port_in_use_is_reported(get_startup_error):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "Cannot listen on 127.0.0.1" in get_startup_error(listener.getsockname()[1])


def test_an_unreachable_database_is_reported_without_its_password(get_startup_error):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        url = f"postgresql://me:hidden@127.0.0.1:{bound_socket.getsockname()[1]}/bot"
        line = get_startup_error(LOCALIZER_DATABASE_URL=url)
    assert "Check LOCALIZER_DATABASE_URL" in line
    assert "hidden" not in line


def test_a_receiver_locks_its_home_and_reports_that_it_has_no_worker(
    get_startup_error, forges, tmp_path
):
    with Service(tmp_path, *forges, command=RECEIVER_COMMAND, **METRICS_ENVIRONMENT) as service:
        assert service.url.startswith("http://127.0.0.1:")
        assert "Another localizer-bot" in get_startup_error(LOCALIZER_HOME=str(service.home))
        health = service.get("/healthz")
        assert (health.status_code, health.json()) == (503, {"status": "no worker"})
        assert fetch_metrics(service)["localizer_workers"] == 0


def test_a_local_clone_is_served_only_under_the_logged_url(shop, tmp_path):
    with Service(tmp_path, command=("serve", "--port", "0", "--repo", str(shop.path))) as service:
        origin, token, _ = service.url.rsplit("/", 2)
        assert len(token) >= 32
        paths = "/", "/backtest", "/static/base.css", f"/{token[:-1]}/", f"/{token}x/", "/%C3%A9/"
        for path in paths:
            for method in ("GET", "POST"):
                response = requests.request(method, origin + path, timeout=60)
                assert response.status_code == 403
                assert token not in response.text + str(response.headers)

        response = service.get("")
        assert response.status_code == 200
        assert f'"/{token}/static/base.css' in response.text
        assert [cookie.path for cookie in response.cookies] == [f"/{token}"]
        assert service.get("static/base.css").status_code == 200
