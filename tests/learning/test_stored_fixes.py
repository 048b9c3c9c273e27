"""Stored fixes persist across calls of `learn`, and belong to a repository and not to a path."""

import json
import os
import shutil
from unittest.mock import Mock

import pytest

from localizer import Bundle, StorageError
from localizer.core.storage import get_source_directory
from localizer.replay.datasets import parse_stored_issues
from localizer.training.bundle_store import BundleStore
from tests.support.repos import SHOP, Repo
from tests.support.tracker import to_past_issue, write_rows

TITLE = "Discount makes the total price negative"


def commit_fix(repo, issue_id, title=TITLE):
    base_commit = repo.git("rev-parse", "HEAD")
    fix_commit = repo.commit({"shop/cart.py": f"{SHOP['shop/cart.py']}x = {issue_id!r}\n"})
    return {
        "id": issue_id,
        "title": title,
        "body": "A voucher is above the subtotal.",
        "created_at": "2024-01-01",
        "fixed_at": "2024-01-02",
        "base_commit": base_commit,
        "fix_commit": fix_commit,
        "files": ["shop/cart.py"],
    }


def get_titles(lesson):
    return {issue.id: issue.title for issue in parse_stored_issues(lesson.bundle.examples)}


def store_without_owner(home, repo, rows):
    """Write the oldest layout: rows in the model directory, no `origin`, no owner record."""
    examples = "".join(f"{json.dumps(row)}\n" for row in rows)
    directory = get_source_directory(home, "models", str((repo.path / ".git").resolve()))
    (model_directory := directory / "bundle-old").mkdir(parents=True)
    for name, content in Bundle.from_model(None, examples).files.items():
        (model_directory / name).write_bytes(content)
    (directory / "current").write_text(model_directory.name)
    return directory


@pytest.fixture
def learn_file(localizer, tmp_path):
    return lambda repo, *rows: localizer(repo).learn(write_rows(tmp_path / "fixes.jsonl", rows))


@pytest.fixture
def find_similar_ids(localizer):
    return lambda repo: [report.id for report in localizer(repo).similar(TITLE)]


@pytest.fixture(params=["with an owner", "without an owner"])
def learned_shop(request, shop, home, localizer, learn_file):
    row = commit_fix(shop, "original")
    if request.param == "with an owner":
        learn_file(shop, row)
    else:
        localizer(shop)
        store_without_owner(home, shop, [row])
    return shop


def test_a_sequence_replaces_only_the_rows_of_sequences(shop, localizer, learn_file):
    from_file, from_sequence = commit_fix(shop, "file"), commit_fix(shop, "sequence")
    learn_file(shop, from_file)
    sequence = [to_past_issue(from_sequence), to_past_issue(from_file | {"title": "Edited"})]
    lesson = localizer(shop).learn(sequence)
    assert get_titles(lesson) == {"file": TITLE, "sequence": TITLE}
    assert "2 usable fixes" in lesson.reason
    assert get_titles(localizer(shop).learn([])) == {"file": TITLE}
    assert get_titles(learn_file(shop, from_file | {"title": "Edited"})) == {"file": "Edited"}


def test_a_row_without_an_origin_stays_unless_a_sequence_has_its_id(shop, home, localizer):
    rows = [commit_fix(shop, "file"), commit_fix(shop, "sequence")]
    store_without_owner(home, shop, rows)
    assert get_titles(localizer(shop).learn([to_past_issue(rows[1])])).keys() == {
        "file",
        "sequence",
    }
    assert get_titles(localizer(shop).learn([])).keys() == {"file"}


def test_an_old_store_opens_and_the_next_save_separates_its_examples(shop, home, learn_file):
    directory = store_without_owner(home, shop, [commit_fix(shop, "old")])
    assert get_titles(learn_file(shop, commit_fix(shop, "new"))).keys() == {"old", "new"}
    [examples_file] = directory.rglob("examples.jsonl")
    assert examples_file.parent == directory
    model_files = set(directory.glob("bundle-*/*"))
    lesson = learn_file(shop, commit_fix(shop, "third"))
    assert set(directory.glob("bundle-*/*")) == model_files  # An unchanged model is not rewritten.
    assert BundleStore(directory).load() == lesson.bundle


@pytest.mark.parametrize("completed_writes", [0, 1, 2, 3])
def test_an_interrupted_save_keeps_the_old_model_and_whole_examples(
    tmp_path, monkeypatch, completed_writes
):
    store, old = BundleStore(tmp_path / "models"), Bundle.from_model(None, "old")
    new = Bundle({**old.files, "weights": b"new"}).with_examples("new")
    store.save(old)
    with monkeypatch.context() as patch:
        results = [*[None] * completed_writes, OSError(28, "No space")]
        patch.setattr(os, "fsync", Mock(side_effect=results))
        with pytest.raises(StorageError, match="No space"):
            store.save(new)
    assert store.load() == old.with_examples("new" if completed_writes else "old")
    store.save(new.with_examples(""))
    assert store.load() == new.with_examples("")
    assert len(list(tmp_path.glob("models/bundle-*"))) == 1


def test_unusable_rows_are_logged_by_id(shop, learn_file, caplog):
    windows_row = commit_fix(shop, "windows") | {"files": ["shop\\cart.py"]}
    misspelled_row = commit_fix(shop, "misspelled") | {"files": ["shop/crat.py"]}
    foreign_row = windows_row | {"id": "foreign", "base_commit": "f" * 40}
    assert "1 usable fixes" in learn_file(shop, windows_row, misspelled_row, foreign_row).reason
    foreign_warning, misspelled_warning = caplog.messages
    assert "'foreign'" in foreign_warning
    assert "'misspelled'" in misspelled_warning and "'shop/crat.py'" in misspelled_warning


def test_a_repository_is_moved_and_another_is_created_at_its_path(
    learned_shop, tmp_path, learn_file, find_similar_ids
):
    moved = learned_shop.path.rename(tmp_path / "moved")
    replacement = Repo(learned_shop.path)
    replacement.commit(SHOP, "Start the shop")  # The same root commit.
    assert find_similar_ids(replacement) == []
    assert get_titles(learn_file(replacement, commit_fix(replacement, "new"))).keys() == {"new"}
    assert (find_similar_ids(moved), find_similar_ids(replacement)) == (["original"], ["new"])


def test_a_second_clone_does_not_take_the_fixes(learned_shop, tmp_path, find_similar_ids):
    assert find_similar_ids(learned_shop.clone(tmp_path / "second")) == []
    assert find_similar_ids(learned_shop) == ["original"]


@pytest.mark.parametrize("options", [("--filter=blob:none",), ("--depth=1",)], ids=" ".join)
def test_a_new_clone_at_the_same_path_keeps_the_fixes(
    learned_shop, tmp_path, find_similar_ids, options
):
    learned_shop.commit({"later.py": "x = 1\n"})
    clone = learned_shop.clone(tmp_path / "clone", *options)
    shutil.rmtree(learned_shop.path)
    assert find_similar_ids(clone.rename(learned_shop.path)) == ["original"]
