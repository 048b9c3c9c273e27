"""Corruption in the home directory gives the correct result or a `DamagedCacheError`."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from localizer import DamagedCacheError, StorageError
from tests.engine.faults import (
    create_packed_mirror,
    flip_file_bits,
    limit_file_size,
    overwrite_file,
    truncate_file,
)
from tests.support.repos import SHOP

REPORT = "The discount makes the total price negative"


@pytest.fixture
def clone(shop, home):
    shop.commit({"shop/cart.py": SHOP["shop/cart.py"] + "# Vouchers\n"}, "Fix the discount")
    return create_packed_mirror(shop, home / "clone")


@pytest.mark.parametrize("corrupt", [overwrite_file, truncate_file])
def test_a_corrupt_index(localizer, shop, home, corrupt):
    (engine := localizer(shop)).index()
    corrupt(next(home.rglob("*.sqlite")))
    for operation in (lambda: engine.locate(REPORT), lambda: localizer(shop).index()):
        with pytest.raises(DamagedCacheError):
            operation()


@pytest.mark.parametrize(
    ("table", "assignment"),
    [
        ("documents", "content = randomblob(length(content))"),
        ("documents", "functions = NULL"),
        ("documents", "definitions_json = '{oops'"),
        ("commits", "changed_json = '7'"),
        ("vectors", "vector = randomblob(length(vector))"),
    ],
)
def test_a_corrupt_row(localizer, clone, home, table, assignment):
    localizer(clone).index()
    with closing(sqlite3.connect(next(home.rglob("*.sqlite")))) as database, database:
        query = "SELECT name FROM sqlite_master WHERE name LIKE ?"
        [(name,)] = database.execute(query, [f"{table}%"])
        database.execute(f"UPDATE {name} SET {assignment}")
    with pytest.raises(DamagedCacheError):
        localizer(clone).locate(REPORT)


def test_a_corrupt_object_store_is_repaired(localizer, clone, home):
    expected = localizer(clone).locate(REPORT)
    for name, corrupt in [
        ("*.graph", flip_file_bits),
        ("config", overwrite_file),
        ("alternates", overwrite_file),
    ]:
        corrupt(next((home / "indexes").rglob(name)))
        assert localizer(clone).locate(REPORT) == expected


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [("*.pack", truncate_file), ("*.pack", flip_file_bits), ("HEAD", overwrite_file)],
)
def test_a_corrupt_mirror(localizer, clone, name, corrupt):
    corrupt(next(clone.rglob(name)))
    with pytest.raises(DamagedCacheError):
        localizer(clone).locate(REPORT)


def test_an_index_deleted_under_a_running_instance(localizer, shop, home):
    engine = localizer(shop)
    shutil.rmtree(home)
    with pytest.raises(DamagedCacheError):
        engine.locate(REPORT)


@pytest.mark.parametrize("max_file_bytes", [0, 100, 30_000])
def test_a_full_disk_is_not_reported_as_corruption(localizer, shop, tmp_path, max_file_bytes):
    expected = localizer(shop, home=tmp_path / "unlimited").locate(REPORT)
    with limit_file_size(max_file_bytes), pytest.raises(StorageError) as error:
        localizer(shop).index()
    assert not isinstance(error.value, DamagedCacheError)
    assert localizer(shop).locate(REPORT).files[0] == expected.files[0]
