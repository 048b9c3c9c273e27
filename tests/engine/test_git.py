"""The commit of a branch at a date, and the object store in a worker process."""

import pickle
from datetime import UTC, datetime

import pytest

from localizer import RepositoryError
from localizer.git.log import find_commit_at
from localizer.git.objects import ObjectStore
from localizer.git.repository import Repository
from tests.support.repos import SHOP


def test_find_commit_at_skips_a_commit_whose_ancestor_is_dated_later(repo, tmp_path):
    commits = [repo.commit({}, date=f"2024-01-{day}T00:00:00Z") for day in (10, 20, 12, 14, 25)]
    objects = ObjectStore(Repository(repo.path), tmp_path / "objects.git")

    def find_commit_on(day):
        return find_commit_at(objects, commits[-1], datetime(2024, 1, day, tzinfo=UTC))

    expected = [commits[0], commits[0], commits[3], commits[4]]
    assert [find_commit_on(day) for day in (10, 15, 20, 31)] == expected
    with pytest.raises(RepositoryError, match="older than the history"):
        find_commit_on(9)


def test_an_object_store_is_pickled_without_its_cached_trees(shop, tmp_path):
    objects = ObjectStore(Repository(shop.path), tmp_path / "objects.git")
    head = shop.git("rev-parse", "HEAD")
    assert objects.read_tree(head).keys() == SHOP.keys()
    pickled = pickle.dumps(objects)
    assert b"cart.py" not in pickled
    assert pickle.loads(pickled).read_texts(head, SHOP, 1000) == SHOP
