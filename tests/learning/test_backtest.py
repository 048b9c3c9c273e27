"""The backtest's cases, and the past that each of them sees."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from localizer import Bundle, FixedReport, PastIssue
from localizer.ranking.bundle import load_shipped_model
from localizer.replay import backtest
from localizer.training.outcomes import RERANKER, Outcome
from localizer.training.promotion import compute_mean_scores
from tests.support.repos import SHOP, Repo, get_file_paths, remove_details

TITLE = "`slugify` leaves a trailing hyphen"
TEXT = "shop/text.py"


def format_date(day):
    return f"2024-01-{day:02}T00:00:00Z"


def create_issue(
    opened_day, closed_day, fix=None, *, title=TITLE, body="", files=(TEXT,), name="1"
):
    dates = (datetime(2024, 1, day, 12, tzinfo=UTC) for day in (opened_day, closed_day))
    return PastIssue(name, title, body, *dates, files if fix else (), None, fix)


def commit_edit(repo, day, path=TEXT, message="Change"):
    content = (repo.path / path).read_text()
    return repo.commit({path: f"{content}# day {day}\n"}, message, format_date(day))


def create_tag(repo, name, commit, day):
    repo.git("tag", "--message", name, name, commit, env={"GIT_COMMITTER_DATE": format_date(day)})


def test_a_case_equals_the_result_of_locate_at_its_date(shop, localizer, tmp_path):
    start = shop.git("rev-parse", "HEAD")
    create_tag(shop, "v1.0.0", start, 1)
    old = create_issue(
        2, 3, commit_edit(shop, 3, "shop/cart.py"), files=["shop/cart.py"], name="old"
    )
    head = commit_edit(shop, 4, "shop/mail.py")
    past_clone = shutil.copytree(shop.path, tmp_path / "then" / shop.path.name)

    template = {".github/ISSUE_TEMPLATE/bug.md": "The receipt has the wrong address.\n"}
    shop.commit(template, "Fix the trailing hyphen of slugs", format_date(6))
    moved = shop.commit(
        {TEXT: "def first():\n    pass\n" * 9 + SHOP[TEXT]}, "Move it", format_date(7)
    )
    backdated = commit_edit(shop, 2, "shop/cart.py")
    shop.git("tag", "v3.0.0", backdated)
    create_tag(shop, "v2.0.0", start, 8)
    fix = commit_edit(shop, 9)
    bodies = {
        "head": "The receipt has the wrong address.",
        "release": "Version 1.0.0",
        "tagged later": "Version 2.0.0",
        "backdated": "Version 3.0.0",
        "link": f"https://github.com/acme/repo/blob/{moved}/{TEXT}#L24",
    }
    cases = [create_issue(5, 9, fix, body=body, name=name) for name, body in bodies.items()]
    # Its fix precedes the cases, but was linked to it after them.
    linked_later = create_issue(3, 8, head, files=["shop/mail.py"], name="late")
    engine = localizer(shop)
    results = {r.issue.id: r for r in engine.backtest(cases, earlier=[old, linked_later])}

    reports = [FixedReport.from_issue(old)]
    live = localizer(past_clone, fixed_reports=reports)
    for case in cases:
        expected = live.locate(case.title, case.body, history_until=case.created_at)
        assert replace(results[case.id].result, commit_reason="") == replace(
            remove_details(expected), commit_reason=""
        )
        assert results[case.id].fixed == (TEXT,)
    assert [results[name].result.commit for name in bodies] == [head, start, head, head, head]
    [without_earlier] = engine.backtest(cases[:1])
    assert without_earlier.result != results["head"].result  # The earlier issue was evidence.


def test_worker_processes_give_the_same_cases(shop, localizer, monkeypatch):
    cases = [create_issue(2, 3, commit_edit(shop, 3)), create_issue(2, 3, title="", name="empty")]
    engine = localizer(shop)
    expected = list(engine.backtest(cases))
    monkeypatch.setattr("localizer.replay.runner.MIN_PARALLEL_ISSUES", 1)
    assert list(engine.backtest(cases)) == expected


def test_fixed_paths_are_mapped_across_renames(shop, localizer):
    shop.commit({TEXT: None, "shop/slugs.py": SHOP[TEXT]}, "Move", format_date(3))
    cart = SHOP["shop/cart.py"]
    shop.commit(
        {"shop/cart.py": None, "shop/basket.py": f"{cart}# Moved.\n"}, "Move", format_date(4)
    )
    files = ["shop/slugs.py", "shop/basket.py", "shop/new.py"]
    fix = shop.commit(dict.fromkeys(files, "fixed = True\n"), "Fix", format_date(5))
    [case] = localizer(shop).backtest([create_issue(2, 5, fix, files=files)], top=1)
    assert set(case.fixed) == {TEXT, "shop/cart.py", "shop/new.py"}
    assert get_file_paths(case.result) == [TEXT]


def test_invalid_cases_have_a_reason_and_no_result(shop, localizer, encoder, monkeypatch):
    first, second, trained_fix = commit_edit(shop, 2), commit_edit(shop, 4), commit_edit(shop, 6)
    model = replace(load_shipped_model(encoder.identity), trained_on={trained_fix[:10]})
    monkeypatch.setattr(backtest, "load_shipped_model", lambda _: model)
    early = datetime(2020, 1, 1, tzinfo=UTC)
    cases = {
        "fix is older": create_issue(3, 5, first),
        "fix is older than": replace(create_issue(3, 5, second), base_commit=f"{second}~2"),
        "trained on": create_issue(5, 6, trained_fix),
        "clone lacks": create_issue(3, 5, "f" * 40),
        "older than the history": replace(create_issue(3, 5, second), created_at=early),
        "empty": create_issue(3, 5, title=""),
        "": create_issue(3, 5),
    }
    progress_calls = []
    engine = localizer(shop, progress=lambda *call: progress_calls.append(call))
    results = list(engine.backtest([replace(case, id=name) for name, case in cases.items()]))
    assert len(results) == len(cases)
    assert all(result.issue.id in result.left_out for result in results)
    assert [(result.issue.id, result.fixed) for result in results if result.result] == [("", ())]
    assert progress_calls == [("Replaying closed issues", done, 5) for done in range(6)]


def test_fix_commits_are_ranked_at_their_parents_by_the_shipped_model(shop, localizer, encoder):
    parent = commit_edit(shop, 20, "shop/mail.py", "Fix the receipt")
    fix = commit_edit(shop, 21, message=f"Fix: {TITLE}")
    commit_edit(shop, 22, "README.md", "Fix the manual")
    commit_edit(shop, 23, message="Add a note")
    shipped = load_shipped_model(encoder.identity)
    learned = Bundle.from_model(
        replace(shipped, gate=replace(shipped.gate, intercept=-99, threshold=0.25))
    )
    engine = localizer(shop, bundle=learned)
    [case] = engine.backtest(last=1, ignore=lambda path: path.startswith("tests/"))
    assert (case.issue.id, case.result.commit, case.fixed) == (fix, parent, (TEXT,))
    assert case.issue.created_at == datetime.fromisoformat(format_date(21))
    assert get_file_paths(case.result)[0] == TEXT
    assert "tests/test_text.py" not in get_file_paths(case.result)
    assert case.result.confidence > 0.1 > engine.locate(TITLE).confidence
    assert (engine.threshold, localizer(shop, threshold=0).threshold) == (0.25, 0)
    with pytest.raises(ValueError, match="at least 1"):
        next(engine.backtest(last=0))


def test_a_fix_that_renames_its_file_is_scored_under_the_old_path(shop, localizer):
    content = (shop.path / TEXT).read_text()
    changes = {TEXT: None, "shop/slugs.py": content, "shop/mail.py": "from shop import slugs\n"}
    fix = shop.commit(changes, f"Fix: {TITLE}", date=format_date(21))
    [case] = localizer(shop).backtest(last=1)
    assert (case.issue.id, set(case.fixed)) == (fix, {TEXT, "shop/mail.py"})


def test_a_lesson_scores_both_models():
    fix = create_issue(1, 2, "f" * 40)
    current, new = ([Outcome(fix, {RERANKER: np.array([r])}, {}, 1, True, True)] for r in (2, 1))
    assert compute_mean_scores(current, new) == {"Top-1": (0, 1), "Top-5": (1, 1), "MAP": (0.5, 1)}


def test_read_preserves_the_line_numbers_of_suggestions(tmp_path, localizer):
    repo = Repo(tmp_path / "odd")
    source = b"\xef\xbb\xbf# \xff \x0c \xe2\x80\xa8\r\ndef slugify():\r\n    pass\r\n"
    commit = repo.commit({"a.py": source, "large.txt": "x" * (5 << 20)})
    repo.commit({"a.py": None, "b.py": "b = 1\n"})
    engine = localizer(repo)
    [method] = engine.locate(TITLE, ref=commit).methods
    texts = engine.read(["a.py", "b.py", "large.txt", "../a.py"], commit)
    assert list(texts) == ["a.py"]
    assert texts["a.py"].split("\n")[method.start_line - 1] == "def slugify():\r"
