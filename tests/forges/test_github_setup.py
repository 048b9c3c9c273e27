"""Registering the GitHub App, and its diagnostics."""

import html
import os
import re
import shlex
import socket
import subprocess
import sys
from dataclasses import replace
from email.utils import formatdate

import pytest
import requests
from flask import jsonify

from bot.core.errors import StartupError
from bot.core.settings import read_settings
from bot.forges.github.forge import GitHub
from bot.forges.github.setup import register_app
from tests.support.fake_forge import make_error_responder
from tests.support.github_case import GitHubCase
from tests.support.github_records import INSTALLATION_ID, MANIFEST


def submit_manifest(url):
    """Submit the manifest form at `url`, as a browser does."""
    page = requests.get(url, timeout=10).text
    action, manifest = map(html.unescape, re.findall(r'(?:action|value)="([^"]*)"', page))
    requests.post(action, {"manifest": manifest}, timeout=10).raise_for_status()


class TestRegistration(GitHubCase):
    @pytest.fixture(autouse=True)
    def set_output_directory(self, tmp_path):
        self.output_directory, self.messages = tmp_path / "my settings", []

    def register(self, open_page=submit_manifest, url="https://bot.example.com/", **options):
        def record_message(text):
            self.messages.append(text)
            if text.startswith("Open"):
                open_page(text.split()[1])

        options = {"organization": None, "name": None, "port": 0, **options}
        register_app(
            self.github.get_settings(),
            url,
            output_directory=self.output_directory,
            print_message=record_message,
            **options,
        )

    def load_written_settings(self, monkeypatch):
        for line in shlex.split((self.output_directory / "localizer.env").read_text()):
            monkeypatch.setenv(*line.split("=", 1))
        return read_settings()

    def test_the_command_configures_sign_in(self, monkeypatch):
        url = "https://example.com/bot"
        command = [
            sys.executable,
            "-m",
            "bot",
            "setup",
            "github",
            "--output",
            self.output_directory,
        ]
        with subprocess.Popen(
            [*command, "--url", f"{url}/"],
            env=os.environ | {"LOCALIZER_GITHUB_URL": self.github.url},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            try:
                submit_manifest(process.stdout.readline().split()[1])
                output, _ = process.communicate(timeout=60)
            finally:
                process.kill()
        assert process.returncode == 0, output
        assert self.github.client_secret not in output
        assert self.github.callbacks == [f"{url}/sign-in/github/callback"]
        settings = self.load_written_settings(monkeypatch)
        assert (settings.url, settings.github.client_secret) == (url, self.github.client_secret)

    def test_an_http_url_disables_sign_in(self, monkeypatch):
        self.register(url="http://bot.example.com")
        settings = self.load_written_settings(monkeypatch)
        assert (settings.url, settings.github) == ("", self.github.get_settings())
        assert self.github.callbacks == []
        assert self.messages[-2].startswith("Sign-in is not configured")

    def test_the_written_files_are_valid_settings(self, monkeypatch):
        self.register(organization="acme", name='Our "bot"')
        [(organization, manifest)] = self.github.registrations
        assert (organization, manifest["name"], manifest["public"]) == ("acme", 'Our "bot"', False)
        assert manifest["hook_attributes"]["url"] == "https://bot.example.com/webhooks/github"
        assert manifest["default_events"] == MANIFEST["default_events"]
        assert [file.stat().st_mode & 0o777 for file in self.output_directory.iterdir()] == [
            0o600
        ] * 2
        client = {"client_id": self.github.client_id, "client_secret": self.github.client_secret}
        assert self.load_written_settings(monkeypatch).github == replace(
            self.github.get_settings(), **client
        )
        assert self.messages[-1].endswith("/github-apps/localizer-test/installations/new")
        with pytest.raises(requests.ConnectionError):
            requests.get(self.messages[0].split()[1], timeout=10)

    def test_the_page_requires_its_secret_path_and_state(self):
        def open_page(url):
            assert url.startswith("http://127.0.0.1:")
            assert requests.get(url[:-1], timeout=10).status_code == 404
            assert requests.get(f"{url}/created?code=1&state=é", timeout=10).status_code == 403
            submit_manifest(url)

        self.register(open_page)
        assert self.github.calls.count("convert_manifest") == 1

    @pytest.mark.parametrize("name", ["github-app.pem", "localizer.env"])
    def test_existing_files_are_not_overwritten(self, name):
        self.output_directory.mkdir()
        (self.output_directory / name).write_text("mine")
        with pytest.raises(StartupError, match=f"{name} exists"):
            self.register()
        assert self.messages == self.github.calls == []

    def test_each_failure_includes_a_hint(self, monkeypatch):
        with pytest.raises(StartupError, match="https://HOST"):
            self.register(url="bot.example.com")
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            pytest.raises(StartupError, match="Choose another"),
        ):
            self.register(port=listener.getsockname()[1])
        self.github.before["convert_manifest"].append(make_error_responder(502))
        with pytest.raises(StartupError, match="generate a private key"):
            self.register()
        monkeypatch.setattr("bot.forges.github.setup._TIMEOUT_SECONDS", 0)
        with pytest.raises(StartupError, match="within an hour"):
            self.register(open_page=str)
        assert [*self.output_directory.iterdir()] == []


class TestDiagnostics(GitHubCase):
    def list_problems(self):
        return [
            f"{level}: {text}" for level, text in self.forge.run_diagnostics([]) if level != "ok"
        ]

    def test_a_correct_app_has_no_problems(self):
        assert [item.level for item in self.forge.run_diagnostics([])] == ["ok"] * 6

    def test_the_minimum_server_version_is_checked(self):
        self.github.version = "3.9.2"
        [problem] = self.list_problems()
        assert problem.startswith("warning: GitHub Enterprise Server 3.9 is not supported")
        assert problem.endswith("Upgrade to 3.20 or later.")
        for self.github.version in ("3.20.0", "4.0.0", "ghe.com", ""):
            assert self.list_problems() == []

    def test_an_incomplete_registration_is_reported(self):
        self.github.events.remove("push")
        self.github.permissions["issues"] = "read"
        del self.github.installations[INSTALLATION_ID].permissions["pull_requests"]
        self.github.hook = {"url": "https://bot.example.com/"}
        permission, event, installation, url, secret = self.list_problems()
        assert permission.startswith("error: The App lacks issues: write.")
        assert event.startswith("warning: The App is not subscribed to: push.")
        assert installation.startswith("error: The installation on acme lacks pull_requests: read.")
        assert "/webhooks/github" in url
        assert "no secret" in secret

    def test_a_key_of_another_app_is_reported(self):
        self.forge = GitHub(replace(self.github.get_settings(), app_id="1"))
        [problem] = self.list_problems()
        assert problem.startswith("error: GitHub rejects the App's key.")

    def test_clock_skew_is_reported_instead_of_a_key_error(self, monkeypatch):
        date = "werkzeug.serving.WSGIRequestHandler.date_time_string"
        monkeypatch.setattr(date, lambda _: formatdate(0, usegmt=True))
        self.github.before["get_app"].append(lambda: (jsonify(message="'Issued at' claim"), 401))
        [problem] = self.list_problems()
        assert problem.startswith("error: The clock differs")

    def test_failed_deliveries_are_reported(self):
        attempts = [("c", 401), ("b", 202), ("b", 502), ("a", 0), ("a", 0)]
        self.github.attempts = [{"guid": guid, "status_code": code} for guid, code in attempts]
        [problem] = self.list_problems()
        assert problem.startswith("error: 2 of the last 3 deliveries failed")
        assert "LOCALIZER_GITHUB_WEBHOOK_SECRET" in problem
        del self.github.attempts[0]
        [problem] = self.list_problems()
        assert problem.startswith("warning: 1 of the last 2 deliveries failed")
