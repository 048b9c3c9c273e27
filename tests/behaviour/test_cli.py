"""The commands other than `serve` and `worker`."""

import io
import json
import shutil

import pytest

from bot.cli.main import main
from bot.queue.durable import DurableQueue
from bot.store.models import record_training_run
from bot.store.tables import RepositoryRecord, Suggestion, TrainingRun
from localizer import Bundle, Lesson
from tests.behaviour.conftest import OTHER_TITLE, TITLE, VAGUE_TITLE, restrict_to_forge


@pytest.fixture
def run_command(harness, monkeypatch, capsys):
    """Return a function that runs a command, whose jobs go to the harness's queue."""
    for name, value in harness.forge.get_environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(DurableQueue, "enqueue", lambda _, job: harness.bot.queue.enqueue(job))
    monkeypatch.setattr("bot.cli.main.configure_logging", lambda **_: None)

    def run_main(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return "".join(capsys.readouterr())

    return run_main


def save_payload(harness, tmp_path):
    (file := tmp_path / "payload.json").write_bytes(harness.forge.take_deliveries()[-1].body)
    return file


def test_replay_previews_and_enqueues_a_payload(harness, run_command, tmp_path):
    issue = harness.forge.open_issue(harness.repository, TITLE, labels=("question",))
    output = run_command("replay", save_payload(harness, tmp_path), "--dry-run")
    assert "1. [`shop/text.py`]" in output
    assert "would not post this automatically, as it is marked 'question'" in output

    harness.forge.post_comment(issue, "/localize mian")
    payload = save_payload(harness, tmp_path)
    payload.write_text(payload.read_text(), "utf-16")  # As PowerShell saves it.
    assert "Did you mean `main`?" in run_command("replay", payload, "--dry-run")
    assert (harness.list_bot_comments(issue), harness.bot.list_rows(Suggestion)) == ([], [])

    run_command("replay", payload)
    harness.run_pending_jobs()
    assert "Did you mean `main`?" in harness.get_visible_text(issue)


@restrict_to_forge("github")
def test_replay_reports_an_invalid_file(run_command, tmp_path):
    cases = {"": "not a JSON object", "[]": "not a JSON object", "{}": "ignores"}
    cases |= {'{"object_kind": "issue"}': "from GitLab", '{"issue": 1}': "payload.json: "}
    for text, cause in cases.items():
        (tmp_path / "payload.json").write_text(text)
        assert cause in run_command("replay", tmp_path / "payload.json", "--dry-run", status=1)
    assert "Cannot read" in run_command("replay", tmp_path / "absent.json", status=1)


def test_pause_and_resume(harness, run_command):
    run_command("pause")
    issue = harness.open_issue()
    assert harness.list_bot_comments(issue) == []
    assert "Posting is paused" in run_command("doctor")
    run_command("resume")
    harness.bot.run_jobs()
    assert harness.list_bot_comments(issue)


@restrict_to_forge("github")
def test_a_command_in_the_wrong_home_fails(run_command, monkeypatch, tmp_path):
    monkeypatch.setenv("LOCALIZER_HOME", str(tmp_path / "other"))
    assert "No bot has run with the database" in run_command("pause", status=1)


def test_remove_deletes_and_excludes_a_repository(harness, run_command):
    harness.open_issue()
    assert "No repository is named" in run_command("remove", "acme/shpo", status=1)
    run_command("remove", "Acme/Shop")
    assert harness.bot.bot.caches.measure_sizes() == {}
    issue = harness.open_issue()
    harness.run_maintenance()
    assert harness.bot.list_rows(RepositoryRecord) == harness.bot.list_rows(Suggestion) == []
    assert harness.list_bot_comments(issue) == []

    if harness.forge.name == "github":
        run_command("add", "acme/shop")
    else:
        assert "setup gitlab" in run_command("add", "acme/shop", status=1)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                "sys.stdin", io.StringIO(harness.forge.get_hook_token(harness.repository))
            )
            run_command("setup", "gitlab", "acme/shop", "--by-hand")
    harness.bot.run_jobs()
    assert harness.list_bot_comments(harness.open_issue())


@restrict_to_forge("gitlab")
def test_setup_gives_a_project_a_hook_with_its_own_secret(harness, run_command, monkeypatch):
    project = harness.forge.add_repository("acme/group/new", harness.shop, extra={"hooks": []})
    monkeypatch.setenv("LOCALIZER_GITLAB_ADMIN_TOKEN", harness.forge.admin_token)
    assert "not a plain URL" in run_command(
        "setup", "gitlab", "x", "--url", "bot.example", status=1
    )
    output = run_command("setup", "gitlab", "acme/group/new", "--url", "https://bot.example/")
    [hook] = project.extra["hooks"]
    assert hook["url"] == "https://bot.example/webhooks/gitlab"
    assert harness.forge.get_hook_token(project) not in output
    assert harness.list_bot_comments(harness.open_issue(repository=project))


@restrict_to_forge("github")
def test_rollback_pins_and_retrain_unpins(harness, run_command):
    def promote_model():
        lesson = Lesson(True, "Better.", 1, 1, Bundle.from_model(None))
        record_training_run(harness.bot.database, get_record(), lesson)
        return max(training.id for training in harness.bot.list_rows(TrainingRun))

    def get_record():
        return harness.bot.get_repository_row(harness.repository)

    first, second = promote_model(), promote_model()
    assert get_record().model_id == second
    assert f"pinned to model {first}" in run_command("rollback", "acme/shop")
    for _ in range(6):
        promote_model()
    assert get_record().model_id == first
    assert f"model {first} (pinned)" in run_command("doctor")
    assert "pinned to the shipped model" in run_command("rollback", "acme/shop")
    assert "already pinned" in run_command("rollback", "acme/shop", status=1)

    run_command("retrain", "acme/shop")
    run_count = len(harness.bot.list_rows(TrainingRun))
    harness.bot.run_jobs()
    assert not get_record().is_pinned
    assert len(harness.bot.list_rows(TrainingRun)) == run_count + 1


def test_doctor_reports_config_disk_and_model_errors(harness, run_command, monkeypatch):
    output = run_command("doctor")
    assert "ok      acme/shop: the shipped model" in output
    assert "ok      Git: git version" in output
    assert "warning No worker is active" in output

    harness.commit_config("fils: 3")
    database, record = harness.bot.database, harness.bot.get_repository_row(harness.repository)
    fields = {"promoted": True, "reason": "", "trained_on": 0, "tested_on": 0}
    run = database.save_row(TrainingRun(repository=record.key, bundle=b"garbage", **fields))
    database.update_row(record, model_id=run.id)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: type("Usage", (), {"free": 5}))
    output = run_command("doctor", status=1)
    assert "Did you mean `files`?" in output
    assert "error   Disk: 5 Bytes free" in output
    assert "The bundle is corrupt" in output
    harness.commit_config("files: 3")
    assert "shop/text.py" in harness.get_visible_text(harness.open_issue())


@restrict_to_forge("github")
def test_check_validates_a_config_file(run_command, tmp_path):
    (file := tmp_path / "localizer.yml").write_text("mode: shadow\n")
    assert "is valid" in run_command("check", file)
    file.write_text("mode: shadwo\n")
    assert "Did you mean `shadow`?" in run_command("check", file, status=1)


@pytest.fixture
def run_action(harness, run_command, monkeypatch, tmp_path):
    """As on GitHub, only runs that no issue event triggered save their home in the cache."""
    forge, repository, cache = harness.forge, harness.repository, tmp_path / "cache"
    for name in forge.get_environment():
        monkeypatch.delenv(name)
    settings = {
        "GITHUB_SERVER_URL": forge.url,
        "GITHUB_API_URL": f"{forge.url}/api/v3",
        "GITHUB_REPOSITORY": repository.name,
        "GITHUB_REPOSITORY_ID": str(repository.id),
        "GITHUB_EVENT_PATH": str(tmp_path / "event.json"),
        "LOCALIZER_GITHUB_TOKEN": forge.create_action_token(repository),
        "LOCALIZER_HOME": str(home := tmp_path / "runner"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)

    def handle_event(name=None):
        if not name:
            delivery = forge.take_deliveries()[-1]
            name, payload = delivery.headers["X-GitHub-Event"], json.loads(delivery.body)
            del payload["installation"]
            (tmp_path / "event.json").write_text(json.dumps(payload))
        monkeypatch.setenv("GITHUB_EVENT_NAME", name)
        harness.advance_clock(seconds=30)
        if cache.exists():
            shutil.copytree(cache, home, symlinks=True)
        run_command("action")
        (home.rename if name == "schedule" else lambda _: shutil.rmtree(home))(cache)

    return handle_event


@restrict_to_forge("github")
def test_the_action_needs_no_server_and_no_stored_state(harness, run_action):
    forge = harness.forge
    run_action("schedule")
    issue = forge.open_issue(harness.repository, TITLE)
    run_action()
    assert "1. [`shop/text.py`]" in harness.get_visible_text(issue)
    forge.post_comment(issue, "/localize")
    run_action()
    forge.edit_issue(issue, title=OTHER_TITLE)
    run_action()
    assert "[`Cart.total_price`]" in harness.get_visible_text(issue)
    assert forge.calls.count("create_reaction") == forge.calls.count("create_comment") == 1

    forge.post_comment(issue, "/localize confirm shop/cart.py", "maintainer")
    run_action()
    forge.edit_issue(issue, title=VAGUE_TITLE)
    run_action()
    assert "[`Cart.total_price`]" in harness.get_visible_text(issue)

    forge.post_comment(issue, "/localize reject text.py", "maintainer")
    forge.post_comment(issue, "/localize it is `slugify`")
    run_action()
    assert "1. [`shop/cart.py`]" in harness.get_visible_text(issue)
    assert "`shop/text.py`" not in harness.get_visible_text(issue)

    issue.comments.clear()
    forge.set_labels(issue, "bug")
    run_action()
    forge.edit_issue(issue, title=TITLE)
    run_action()
    assert harness.list_bot_comments(issue) == []

    harness.commit_config("require_labels: [triaged]")
    forge.set_labels(issue, "bug", "Triaged")
    run_action()
    assert harness.list_bot_comments(issue)

    harness.commit_config("fils: 3")
    forge.set_labels(issue, "security")
    run_action()
    assert harness.list_bot_comments(issue) == []


@restrict_to_forge("github")
@pytest.mark.parametrize("login", ["triage-app[bot]", "machine-user"])
def test_the_action_updates_and_removes_its_comment_with_any_token(
    harness, run_action, monkeypatch, login
):
    forge = harness.forge
    monkeypatch.setenv(
        "LOCALIZER_GITHUB_TOKEN", forge.create_action_token(harness.repository, login)
    )
    issue = forge.open_issue(harness.repository, TITLE)
    run_action()
    call_count = len(forge.calls)
    run_action()  # Unlike the default token's, this token's comment triggers a workflow.
    assert len(forge.calls) == call_count
    forge.edit_issue(issue, title=OTHER_TITLE)
    run_action()
    forge.post_comment(issue, "/localize")
    run_action()
    [comment] = harness.list_bot_comments(issue)
    assert "[`Cart.total_price`]" in comment.body
    forge.set_labels(issue, "security")
    run_action()
    assert harness.list_bot_comments(issue) == []
