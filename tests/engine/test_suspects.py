"""Suspect commits and later fixes."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import suspects as benchmark
from localizer import Localizer, ReportError
from localizer.cli.main import main
from localizer.pipeline.regression import _find_mentions
from tests.support.repos import SHOP, Repo

TITLE = "`Cart.total_price` subtracts the discount twice"
BROKEN = SHOP["shop/cart.py"].replace("- self.discount", "- self.discount - self.rebate")
REFORMATTED = BROKEN.replace(
    "sum(item.price for item in self.items)",
    "sum(\n  item.price\n  for item in self.items\n        )",
)


@pytest.fixture(scope="module")
def history(tmp_path_factory, encoder):
    """The cause is followed by a reformatting, a sibling's change, a comment and a rename."""
    directory, commits = tmp_path_factory.mktemp("suspects"), {}
    repo = Repo(directory / "shop")

    def commit(name, files, message, tag=None):
        commits[name] = repo.commit(files, message, f"2024-01-{len(commits) + 1:02}T00:00:00Z")
        if tag:
            repo.git("tag", tag)

    commit(
        "root",
        SHOP | {"shop/cart.py": SHOP["shop/cart.py"].replace("price for", "cost for")},
        "Start",
    )
    commit("old", SHOP, "Rename a field", "v1.0.0")
    commit("cause", {"shop/cart.py": BROKEN}, "Support rebates (#12)")
    commit("format", {"shop/cart.py": REFORMATTED}, "Tidy up")
    text = REFORMATTED.replace("append(item)", "insert(0, item)")
    commit("sibling", {"shop/cart.py": text}, "List new items first")
    commit(
        "mail",
        {"shop/mail.py": SHOP["shop/mail.py"] + "    connection.close()\n"},
        "Close it",
        "v1.1.0",
    )
    commit("comment", {"shop/cart.py": (text := text + "        # In cents.\n")}, "Explain")
    commit("rename", {"shop/cart.py": None, "store/cart.py": text}, "Move", "v1.2.0")
    engine = Localizer(repo, home=directory / "home", encoder=encoder)
    names = {commit_id: name for name, commit_id in commits.items()}

    def list_suspects(body="", **options):
        return [names[c.commit] for c in engine.locate(TITLE, body, **options).suspect_commits]

    return SimpleNamespace(repo=repo, engine=engine, commits=commits, list_suspects=list_suspects)


def test_the_commit_that_edited_the_function_comes_first_through_a_rename(history):
    result = history.engine.locate(TITLE, "", good="v1.0.0")
    first = result.suspect_commits[0]
    assert (first.commit, first.subject) == (history.commits["cause"], "Support rebates (#12)")
    assert (
        first.reasons[0] == "changed `Cart.total_price`" and "came after `v1.0.0`" in first.reasons
    )
    scores = [suspect.score for suspect in result.suspect_commits]
    assert result.is_regression and scores == sorted(scores, reverse=True) and sum(scores) <= 1


def test_without_a_range_formatting_comments_and_moves_are_skipped(history):
    assert set(history.list_suspects()) == {"cause", "old", "sibling", "mail"}
    assert not history.engine.locate(TITLE).is_regression


@pytest.mark.parametrize(
    "body",
    [
        "It worked in 1.0.0, and is broken in 1.2.0.",
        "It broke after upgrading from 1.0.0 to 1.2.0.",
        "It fails since shop 1.1.0.",
        "This is a regression in v1.1.",
        "Downgrading to 1.0 helps.",
        "`1.0.0` works, the newest does not.",
        "Last working version: 1.0.0",
        "It did not happen with 1.0.0.",
        "It worked fine before 1.1.0.",
        "It works at {old}.",
    ],
)
def test_the_reports_range_excludes_older_commits(history, body):
    suspects = history.list_suspects(body.format(**history.commits))
    assert suspects[0] == "cause" and "old" not in suspects


@pytest.mark.parametrize(
    "body",
    [
        "It does not work in 1.1.0.",
        "It broke after upgrading numpy from 1.0.0.",
        "It works with Python 1.0.0.",
        "That option is deprecated since 1.1.0.",
        "It worked in 9.0.0.",
    ],
)
def test_other_versions_give_no_range(history, body):
    assert "old" in history.list_suspects(body)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("I bisected it to {mail}.", "mail"),
        ("{format} is the first bad commit", "format"),
        ("Caused by https://github.com/acme/shop/commit/{sibling}", "sibling"),
        ("It was introduced in #12.", "cause"),
        ("Broken by https://gitlab.com/acme/shop/-/merge_requests/12", "cause"),
    ],
)
def test_a_blamed_commit_comes_first(history, body, expected):
    [first, *_] = history.engine.locate(TITLE, body.format(**history.commits)).suspect_commits
    assert (first.commit, first.reasons[0]) == (history.commits[expected], "the report blames it")


@pytest.mark.parametrize(
    "body",
    ["Caused by https://github.com/acme/other/pull/12", "Caused by acme/other#12", "See #12"],
)
def test_another_reference_is_not_blamed(history, body):
    assert not history.engine.locate(TITLE, body).is_regression


def test_a_replay_does_not_blame_a_later_commit(history):
    body, date = f"Caused by {history.commits['mail']}", datetime(2024, 1, 4, 12, tzinfo=UTC)
    assert "mail" not in history.list_suspects(body, history_until=date)


def test_an_empty_range_is_refused(history):
    with pytest.raises(ReportError, match=r"`v1\.2\.0` contains"):
        history.engine.locate(TITLE, ref="v1.1.0", good="v1.2.0")


def test_the_command_prints_suspects(history, capsys):
    command = ["locate", "--repo", str(history.repo.path), "--good", "v1.0.0", TITLE]
    main([*command, "--json"])
    [first, *_] = json.loads(capsys.readouterr().out)["suspect_commits"]
    assert list(first) == ["commit", "subject", "score", "reasons"]
    main(command)
    assert f"{first['commit'][:12]}  Support rebates" in capsys.readouterr().out


def test_a_merged_pull_request_is_blamed_by_its_commits(localizer, shop):
    shop.git("switch", "-c", "topic")
    cause = shop.commit({"shop/cart.py": BROKEN}, "Support rebates")
    other = shop.commit({"README.md": "Rebates.\n"}, "Describe them")
    shop.git("switch", "main")
    shop.git("merge", "--no-ff", "topic", "-m", "Merge pull request #7 from acme/topic")
    suspects = localizer(shop).locate(TITLE, "Introduced by #7").suspect_commits
    assert [suspect.commit for suspect in suspects[:2]] == [cause, other]


def test_ignored_revisions_and_moves_between_files_are_skipped(localizer, repo):
    function = "def compute_rebate(order):\n    return order.discount * order.multiplier\n"
    repo.commit(SHOP | {"shop/old.py": function + "def keep():\n    pass\n"})
    moved = repo.commit({"shop/old.py": "def keep():\n    pass\n", "shop/rebate.py": function})
    ignored = repo.commit({"shop/rebate.py": function + "import os\n"})
    changed = repo.commit({"shop/rebate.py": function + "import sys\n"})
    repo.commit({".git-blame-ignore-revs": f"\ufeff{ignored.upper()} # Imports\r\n"})
    suspects = [c.commit for c in localizer(repo).locate("`compute_rebate` fails").suspect_commits]
    assert suspects[0] == changed and not {moved, ignored} & set(suspects)


def test_a_partial_clone_without_its_remote_ranks_by_files(localizer, shop, tmp_path):
    cause = shop.commit({"shop/cart.py": BROKEN})
    clone = shop.clone(tmp_path / "clone", "--filter=blob:none")
    shop.path.rename(tmp_path / "gone")
    [suspect] = localizer(clone).locate(TITLE).suspect_commits
    assert (suspect.commit, suspect.reasons[0]) == (cause, "changed `shop/cart.py`")


def test_a_later_fix_is_named_with_its_first_release(localizer, repo):
    repo.commit(SHOP | {"shop/cart.py": BROKEN})
    repo.git("tag", "v1.0.0")
    repo.commit({"shop/cart.py": BROKEN.replace("append", "extend")}, "Accept several items")
    repo.git("tag", "v1.1.0")

    def find_fix():
        return localizer(repo).locate(TITLE, "Version: 1.0.0").already_fixed

    assert find_fix() is None
    fixed = {"shop/cart.py": SHOP["shop/cart.py"].replace("append", "extend")}
    fix = repo.commit(fixed, "Fix total_price subtracting the discount twice")
    assert (find_fix().commit, find_fix().release) == (fix, None)
    for tag in ("v1.2.0-rc1", "v1.2.0", "v1.10.0"):
        repo.commit({"README.md": tag})
        repo.git("tag", tag)
    assert find_fix().release == "v1.2.0"


@given(
    st.sampled_from([("worked in", "good"), ("fails since", "first_bad"), ("fails in", None)]),
    st.sampled_from(["", "shop ", "version ", "Shop version "]),
    st.sampled_from(["{}", "`{}`", "v{}", "**{}**", "{}."]),
    st.lists(st.integers(0, 99), min_size=2, max_size=3),
)
def test_a_versions_role_does_not_depend_on_its_markup(phrase, label, markup, numbers):
    text = f"It {phrase[0]} {label}{markup.format('.'.join(map(str, numbers)))}"
    assert [m.role for m in _find_mentions(text, {"shop"})] == [phrase[1]] * bool(phrase[1])


def test_the_benchmark_finds_the_cause_that_a_fix_names(shop, encoder):
    source = SHOP["shop/text.py"]
    cause = shop.commit({"shop/text.py": f"{source}\nLIMIT = 0\n"}, date="2024-03-01T00:00:00Z")
    report = "The slugify limit is zero, so every slug of every product page comes out empty today"
    shop.commit(
        {"shop/text.py": source}, f"{report}\n\nFixes: {cause}", date="2024-04-01T00:00:00Z"
    )
    [row] = benchmark.replay_repository(shop.path, [], 1, encoder)
    assert row["is_cause"].count(True) == 1
