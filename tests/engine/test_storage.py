"""Atomic writes and the translation of storage errors."""

import pytest

from localizer import DamagedCacheError, StorageError
from localizer.core.storage import translate_storage_errors, write_atomically
from tests.engine.faults import limit_file_size


def test_a_failed_write_keeps_the_old_content_and_leaves_no_temporary_file(tmp_path):
    write_atomically(file := tmp_path / "model.json", b"old")
    with limit_file_size(100), pytest.raises(StorageError, match=r"model\.json"):
        write_atomically(file, bytes(1000))
    assert {entry: entry.read_bytes() for entry in tmp_path.iterdir()} == {file: b"old"}


@pytest.mark.parametrize(
    ("is_cache", "name", "expected_type"),
    [
        (True, "directory/missing", DamagedCacheError),
        (True, "missing", StorageError),
        (False, "directory/missing", StorageError),
    ],
)
def test_only_a_missing_file_inside_a_cache_is_corruption(tmp_path, is_cache, name, expected_type):
    with (
        pytest.raises(StorageError) as error,
        translate_storage_errors(tmp_path / "directory", is_cache=is_cache),
    ):
        (tmp_path / name).read_bytes()
    assert error.type is expected_type


def test_a_callbacks_connection_error_is_not_translated(tmp_path):
    with pytest.raises(BrokenPipeError), translate_storage_errors(tmp_path):
        raise BrokenPipeError(32, "Broken pipe")
