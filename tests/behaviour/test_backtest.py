"""The backtest: the cases that the nightly job stores, and the `backtest` command."""

import json
import subprocess
import sys
from datetime import timedelta

import pytest

from bot.cli.main import main
from bot.core.settings import read_settings
from bot.store.schema import migrate_database
from bot.store.tables import BacktestRecord
from bot.tasks.backtest import load_backtest, update_backtest
from bot.tasks.collection import collect_closed_issues
from tests.behaviour.conftest import TITLE, VAGUE_TITLE, restrict_to_forge
from tests.support.inline_bot import connect_project

MARKUP_TITLE = "[bold]`slugify`[/] :smile: \x1b[2J\u202e leaves a hyphen"


def create_closed_issue(forge, repository, shop, title, path=None):
    issue = forge.open_issue(repository, title)
    forge.time += timedelta(hours=1)
    if path:
        change = {path: f"{(shop.path / path).read_text()}# {issue.number}\n"}
        forge.close_issue(issue, shop.commit(change, date=forge.time.isoformat()))
    else:
        forge.close_issue(issue, reason="not_planned")
    forge.time += timedelta(hours=1)
    return issue


@pytest.fixture
def run_backtest(monkeypatch, capsys):
    monkeypatch.setattr("bot.cli.main.configure_logging", lambda **_: None)

    def run_command(*arguments, status=0):
        assert main(["backtest", *map(str, arguments)]) == status
        return capsys.readouterr()[status]

    return run_command


@restrict_to_forge("github")
def test_cases_are_stored_once_under_the_configuration(harness, monkeypatch):
    bot, forge, progress_calls = harness.bot.bot, harness.forge, []

    def update_and_load(**options):
        progress_calls.clear()
        with bot.open_repository(harness.repository_row.ref) as context:
            collect_closed_issues(context)
            update_backtest(context, lambda *arguments: progress_calls.append(arguments), **options)
        return load_backtest(bot.database, context.repository, **options)

    assert update_and_load().summary == "No closed issue has been replayed."
    harness.commit_config("files: 1\nthreshold: 0")
    resolutions = [
        (TITLE, "shop/text.py"),
        (TITLE, "shop/mail.py"),
        (TITLE, None),
        (VAGUE_TITLE, "shop/cart.py"),
        ("Security vulnerability: XSS in `slugify`", "shop/text.py"),
        (TITLE, "shop/text.py"),
    ]
    issues = [
        create_closed_issue(forge, harness.repository, harness.shop, *resolution)
        for resolution in resolutions
    ]
    forge.edit_issue(issues.pop(), body="Fixed in shop/text.py.")
    report = update_and_load()
    assert report.summary == (
        "On your last 5 closed issues, fixed or not, "
        "Localizer would have commented on 3 and been right on 1."
    )
    expected = [(str(issue.number), issue.title) for issue in reversed(issues)]
    assert [(case.id, case.title) for case in report.cases] == expected
    blocked, vague, unchanged, miss, hit = report.cases
    assert (blocked.is_hit, blocked.objection) == (True, "it reads as a vulnerability report")
    assert (vague.files, unchanged.fix_commit, miss.fixed) == ((), None, ("shop/mail.py",))
    assert hit.files == hit.fixed == ("shop/text.py",)
    assert "slugify" not in str([row.case for row in harness.list_rows(BacktestRecord)])

    with monkeypatch.context() as patch:
        patch.delattr("bot.context.bot.RepositoryContext.fetch_clone")
        assert (update_and_load(), progress_calls) == (report, [])

    harness.commit_config("ignore_paths: [text.py]")
    monkeypatch.setattr("bot.tasks.backtest.DEFAULT_CASE_COUNT", 1)
    [case] = update_and_load(last=1).cases
    assert "shop/text.py" not in case.files
    assert [row.issue_number for row in harness.list_rows(BacktestRecord)] == [issues[-1].number]


def test_command_works_before_the_service_has_run(forge, shop, run_backtest, monkeypatch):
    repository = forge.add_repository("acme/shop", shop)
    issue = create_closed_issue(forge, repository, shop, TITLE, "shop/text.py")
    for name, value in forge.get_environment().items():
        monkeypatch.setenv(name, value)
    connect_project(migrate_database(read_settings().database_url), forge, repository)
    open_issue = forge.open_issue(repository, TITLE)
    [case] = json.loads(run_backtest("acme/shop", "--json"))["cases"]
    assert (case["id"], case["is_hit"]) == (str(issue.number), True)
    assert forge.get_bot_comments(issue) == forge.get_bot_comments(open_issue) == []
    assert "No repository is named" in run_backtest("acme/other", status=1)


def test_local_backtest_needs_no_forge_and_escapes_control_codes(shop, run_backtest, home):
    path = "shop/[red]slug\x1b[0m.py"
    config = {".gitlab/localizer.yml": "threshold: 0\nignore_paths: [text.py, tests]"}
    shop.commit({path: "def slugify():\n    pass\n", **config})
    shop.commit({path: "def slugify():\n    return 1\n"}, f"Fix {MARKUP_TITLE}")
    output = run_backtest("--repo", shop.path, "--last", 1)
    assert "Fix [bold]`slugify`[/] :smile: \ufffd[2J\ufffd leaves a hyphen" in output
    assert "file 1: shop/[red]slug\ufffd[0m.py" in output
    assert "(an optimistic test), Localizer would have commented on 1 and been right on 1" in output
    assert not (home / "bot").exists()


def test_import_does_not_load_numpy_or_torch():
    script = "import sys, bot.tasks.backtest; print({'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
