"""The history that a replay sees, and its gold files and functions."""

from dataclasses import replace

import numpy as np
import pytest

from localizer.git.log import find_reverted_commits
from localizer.ranking.bundle import load_shipped_model
from localizer.replay.fixes import iterate_fix_commits, label_fix
from localizer.replay.past_issues import resolve_dataset_issues
from localizer.signals.registry import ABLATION_GROUPS, OPTIONAL_NAMES
from localizer.training.examples import deserialize_example, serialize_example
from localizer.training.outcomes import METHOD_RANKER, RERANKER, compute_outcome
from tests.support.repos import SHOP, get_file_paths

CART, MAIL, TEXT = (f"shop/{name}.py" for name in ("cart", "mail", "text"))


def create_edits(*names):
    return {name: f"{SHOP[name]}edited = True\n" for name in names}


def test_the_future_cannot_change_a_ranking(shop, create_issue, replay_example):
    before = shop.commit(create_edits(TEXT), "Fix the kettle", "2024-02-01T00:00:00Z")
    report = create_issue(base_commit=before, files=[CART])
    expected = replay_example(shop, report, at_report=True)

    intermediate = shop.commit(
        create_edits(MAIL) | {"kettle.py": "def leak(): 1"},
        "Fix kettle leaks",
        "2024-03-02T00:00:00Z",
    )
    fix = shop.commit(create_edits(CART), "Fix kettle leaks", "2024-03-03T00:00:00Z")
    known = [
        create_issue(base_commit=before, fix_commit=commit, fixed_at="2024-03-02", files=[MAIL])
        for commit in (before, intermediate, fix)
    ]
    later = replay_example(shop, replace(report, base_commit=intermediate), known, at_report=True)
    assert serialize_example(later) == serialize_example(expected)
    past = [
        create_issue(base_commit=before, fix_commit=before, fixed_at="2024-02-02", files=[MAIL])
    ]
    assert serialize_example(
        replay_example(shop, report, past, at_report=True)
    ) != serialize_example(expected)


def test_history_ends_at_the_report_even_at_the_base_commit(shop, create_issue, replay_example):
    start = shop.git("rev-parse", "HEAD")

    def replay_with_message(message):
        shop.git("reset", "--hard", start)
        shop.commit(create_edits(MAIL), message, "2024-03-02T00:00:00Z")
        base = shop.commit({MAIL: SHOP[MAIL]}, message, "2024-03-03T00:00:00Z")
        known = [
            create_issue(base_commit=start, fix_commit=base, fixed_at="2024-03-03", files=[MAIL])
        ]
        return serialize_example(
            replay_example(shop, create_issue(base_commit=base, files=[CART]), known)
        )

    assert replay_with_message("Fix kettle leaks") == serialize_example(
        replay_example(shop, create_issue(base_commit=start, files=[CART]))
    )


def test_a_cached_example_ranks_as_locate_does(
    shop, create_issue, replay_example, localizer, encoder
):
    report = create_issue(
        title="The price of a receipt",
        base_commit=shop.git("rev-parse", "HEAD"),
        files=[MAIL],
        lines={MAIL: [[2, 2]]},
    )
    example = deserialize_example(report, serialize_example(replay_example(shop, report)))
    scored = compute_outcome(example, load_shipped_model(encoder.identity), 31)
    live = localizer(shop).locate(report.title, history_until=report.created_at)
    assert scored.confidence == live.confidence
    assert scored.files[RERANKER] == [get_file_paths(live).index(MAIL) + 1]
    assert scored.methods[METHOD_RANKER] == [
        [m.name for m in live.methods].index("send_receipt") + 1
    ]


def test_gold_files_existed_before_the_fix_and_are_not_prose(shop, create_issue, replay_example):
    base = shop.commit({"vendor/lib.py": "x = 1"})
    files = [CART, "README.md", "new.py", "vendor/lib.py"]
    example = replay_example(shop, create_issue(base_commit=base, files=files))
    assert np.array(example.candidates.paths)[example.is_gold].tolist() == [CART]
    assert example.other_ranks.tolist() == [np.inf]


def test_gold_is_followed_back_through_renames(shop, create_issue, replay_example):
    shop.commit({CART: None, "shop/basket.py": SHOP[CART]}, date="2024-03-02T00:00:00Z")
    moved = {"shop/basket.py": None, "core/basket.py": f"\n\n{SHOP[CART]}"}
    base = shop.commit(moved, date="2024-03-03T00:00:00Z")
    report = create_issue(
        base_commit=base, files=["core/basket.py"], lines={"core/basket.py": [[5, 5]]}
    )
    example = replay_example(shop, report, at_report=True)
    assert np.array(example.candidates.paths)[example.is_gold].tolist() == [CART]
    assert (example.methods.count, (example.methods.changed >= 0).sum()) == (1, 1)


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [
        ("return subtotal", "return 2 * subtotal", 1),
        ("        return subtotal", "        check()\n        return subtotal", 1),
        ("item", "thing", 2),
        ("    def total_price", "    def clear(self): pass\n\n    def total_price", 0),
        ("subtotal - self", "subtotal-self", 0),
    ],
)
def test_changed_functions_come_from_the_diff(shop, create_issue, replay_example, old, new, count):
    base, fix = shop.git("rev-parse", "HEAD"), shop.commit({CART: SHOP[CART].replace(old, new)})
    methods = replay_example(
        shop, create_issue(base_commit=base, fix_commit=fix, files=[CART])
    ).methods
    assert (methods.count if methods else 0) == count


def test_only_the_changed_overload_is_gold(repo, create_issue, replay_example):
    base = repo.commit({"A.java": "class A {\nvoid f() {}\nvoid f(int leak) {}\n}"})
    report = create_issue(base_commit=base, files=["A.java"], lines={"A.java": [[3, 3]]})
    assert replay_example(repo, report).methods.changed.tolist() == [-1, 0]


def test_every_signal_is_in_an_ablation_group(shop, create_issue, replay_example):
    report = create_issue(base_commit=shop.git("rev-parse", "HEAD"))
    signals = replay_example(shop, report, extra_signals=OPTIONAL_NAMES).candidates.signals
    assert {*signals, "uses"} <= {name for names in ABLATION_GROUPS.values() for name in names}


def get_labels(repo, create_indexer):
    indexer = create_indexer(repo)
    reverted = find_reverted_commits(indexer.objects, repo.git("rev-parse", "HEAD"))
    labeled = filter(
        None, (label_fix(fix, indexer.objects, reverted) for fix in iterate_fix_commits(indexer))
    )
    return {fix.title: list(fix.files) for fix in labeled}


def test_labels_exclude_prose_new_files_and_tests_beside_source(shop, create_indexer):
    shop.commit(
        create_edits(CART, "README.md", "tests/test_text.py") | {"new.py": "1"}, "Fix totals"
    )
    shop.commit({"tests/test_text.py": "flaky = False"}, "Fix a flaky test")
    shop.commit({"README.md": "New"}, "Fix the manual")
    shop.commit(create_edits(TEXT), "Add a feature")
    shop.commit(
        {MAIL: None, "post/mail.py": create_edits(MAIL)[MAIL]}, "Fix the date format in mails"
    )
    assert get_labels(shop, create_indexer) == {
        "Fix totals": [CART],
        "Fix a flaky test": ["tests/test_text.py"],
        "Fix the date format in mails": [MAIL],
    }


def test_a_partial_clone_gives_the_same_labels(shop, create_indexer, tmp_path):
    shop.commit(create_edits(CART), "Fix totals")
    shop.commit({CART: create_edits(CART)[CART].replace(" = ", "=")}, "Fix the build")
    shop.commit({CART: "later = True"})
    indexer = create_indexer(shop.clone(tmp_path / "partial", "--bare", "--filter=blob:none"))
    labeled = [label_fix(fix, indexer.objects, frozenset()) for fix in iterate_fix_commits(indexer)]
    assert [fix and fix.files for fix in labeled] == [None, (CART,)]


def test_bulk_formatting_and_reverted_fixes_have_no_labels(shop, create_indexer):
    bulk_paths = [f"lib/m{n}.py" for n in range(31)]
    shop.commit(dict.fromkeys(bulk_paths, "a = 1"))
    shop.commit(dict.fromkeys(bulk_paths, "a = 2"), "Fix everything")
    shop.commit({TEXT: SHOP[TEXT].replace('"-", ', "\n  '-',\n  ")}, "Fix the build")
    shop.commit(create_edits(MAIL), "Fix lint errors")
    shop.commit(create_edits(CART), "Fix totals")
    shop.git("revert", "--no-edit", "HEAD")
    assert get_labels(shop, create_indexer) == {}


def test_a_row_without_its_fix_gets_the_next_commit_to_change_its_files(
    shop, create_issue, create_indexer
):
    base = shop.git("rev-parse", "HEAD")
    shop.commit(create_edits(MAIL))
    fix = shop.commit(create_edits(CART), date="2024-05-01T00:00:00Z")
    shop.commit({CART: "later = True"})
    dataset_rows = [
        create_issue(base_commit=base[:8], files=[CART]),
        create_issue(base_commit="f" * 40),
    ]
    [resolved] = resolve_dataset_issues(dataset_rows, create_indexer(shop), "rows")
    assert (resolved.base_commit, resolved.fix_commit, resolved.fixed_at.month) == (base, fix, 5)
