import os
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from pathspec import GitIgnoreSpec

ROOT = Path(__file__).parent.parent
UNITS = {"localizer-bot.service": "serve", "localizer-worker@.service": "worker"}


def read_file(path):
    return (ROOT / path).read_text()


def load_action_steps():
    return yaml.safe_load(read_file("action.yml"))["runs"]["steps"]


def read_unit_lines(name):
    return read_file(f"deploy/{name}").replace("\\\n", " ").splitlines()


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(("app_id", "key"), [("7", "/key.pem"), ("", "unset")])
def test_a_unit_passes_the_key_only_to_a_github_app(unit, app_id, key, tmp_path):
    bot = tmp_path / "bot"
    bot.write_text('#!/bin/sh\necho "$1 ${LOCALIZER_GITHUB_PRIVATE_KEY-unset}"\n')
    bot.chmod(0o700)
    (line,) = (line for line in read_unit_lines(unit) if line.startswith("ExecStart="))
    line = line.replace("$$", "$").replace("/opt/localizer/bin/localizer-bot", str(bot))
    settings = {"LOCALIZER_GITHUB_APP_ID": app_id, "LOCALIZER_GITHUB_PRIVATE_KEY": "/key.pem"}
    output = subprocess.check_output(shlex.split(line.partition("=")[2]), env=settings, text=True)
    assert output.split() == [UNITS[unit], key]


def test_the_units_differ_only_in_their_command():
    server, worker = (set(read_unit_lines(unit)) for unit in UNITS)
    assert {line.partition("=")[0] for line in server ^ worker} == {"Description", "ExecStart"}


def test_compose_publishes_only_on_loopback_and_has_no_default_password():
    text = read_file("deploy/compose.yml")
    services = yaml.safe_load(text)["services"]
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published == {"receiver": ["127.0.0.1:8000:8000"]}
    assert set(re.findall(r"\$\{POSTGRES_PASSWORD(..)", text)) == {":?"}


def test_the_image_includes_the_wheels_files_and_no_secret():
    project = tomllib.loads(read_file("pyproject.toml"))
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    required_paths = [
        *wheel["packages"],
        *wheel.get("force-include", ()),
        project["project"]["readme"],
    ]
    lines = read_file(".dockerignore").splitlines()
    assert {f"!{path}" for path in required_paths} <= set(lines)
    is_ignored = GitIgnoreSpec.from_lines(lines).match_file
    assert all(map(is_ignored, ["deploy/.env", "app.pem", "bot/app.pem", ".git/config"]))


def test_nothing_is_templated_into_a_shell_step():
    scripts = [step["run"] for step in load_action_steps() if "run" in step]
    assert scripts
    assert not any("${{" in script for script in scripts)
    assert "github.event." not in read_file("action.yml")


def run_plan_step(directory, event):
    (step,) = (step for step in load_action_steps() if step.get("id") == "plan")
    output = directory / "output"
    environment = {
        "PATH": os.environ["PATH"],
        "GITHUB_ACTION_PATH": str(directory),
        "GITHUB_EVENT_NAME": event,
        "GITHUB_OUTPUT": str(output),
    }
    subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=environment, check=True)
    return dict(line.split("=", 1) for line in output.read_text().splitlines())


def test_the_action_saves_on_trusted_events_under_a_key_that_depends_on_its_code(tmp_path):
    for path in ("bot/a.py", "localizer/a.py", "pyproject.toml", "deploy/install"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).touch()
    push, issue = run_plan_step(tmp_path, "push"), run_plan_step(tmp_path, "issues")
    assert (push["saves"], issue["saves"]) == ("true", "false")
    assert push["environment"] == issue["environment"]
    (tmp_path / "bot/a.py").write_text("changed = True")
    assert run_plan_step(tmp_path, "push")["environment"] != push["environment"]
    assert set(re.findall(r"steps\.plan\.outputs\.(\w+)", read_file("action.yml"))) == set(push)
