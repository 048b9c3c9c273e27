"""The home directory, atomic writes, cache keys and the translation of storage errors."""

import errno
import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_data_path

from localizer.core.errors import DamagedCacheError, StorageError

_LAYOUT_ERRNOS = (errno.ENOENT, errno.EEXIST, errno.EISDIR, errno.ENOTDIR)
_DEFAULT_HINT = "Check the disk's space and permissions."


def data_home(folder: str | os.PathLike[str] | None = None) -> Path:
    """Create and return `folder`, else `LOCALIZER_HOME`, else the user's data directory."""
    directory = folder or os.environ.get("LOCALIZER_HOME") or user_data_path("localizer", False)
    return create_private_directory(Path(directory).expanduser().absolute())


def create_private_directory(directory: Path) -> Path:
    """Create and return `directory` with mode 0700, since it will hold private code."""
    hint = "Set LOCALIZER_HOME to a writable directory."
    with translate_storage_errors(directory, is_cache=False, hint=hint):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def get_source_directory(home: Path, kind: str, source: str) -> Path:
    """Return the directory under `home/kind` for the repository path or URL `source`."""
    name = hashlib.sha256(os.fsencode(source)).hexdigest()[:20]
    return create_private_directory(home / kind) / name


def compute_cache_key(*values: object) -> str:
    """Hash the `repr` of `values`, which includes the names of classes and their fields."""
    return hashlib.blake2b(ascii(values).encode(), digest_size=16).hexdigest()


def write_atomically(file: Path, content: bytes) -> None:
    """Sync `content` to a temporary file and rename that to `file`, or raise `StorageError`."""
    temporary_file = file.with_name(f"{file.name}.{threading.get_native_id()}.tmp")
    with translate_storage_errors(file, is_cache=False):
        try:
            with temporary_file.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            temporary_file.replace(file)
        finally:
            temporary_file.unlink(missing_ok=True)


@contextmanager
def translate_storage_errors(
    path: Path, *, is_cache: bool = True, hint: str = _DEFAULT_HINT
) -> Iterator[None]:
    """Convert an `OSError` from work on `path` to a `StorageError` that ends with `hint`.

    If `is_cache`, an entry under `path` that is missing or of the wrong type gives a
    `DamagedCacheError`, which allows the caller to delete `path`.
    """
    try:
        yield
    except OSError as error:
        if error.errno is None or isinstance(error, ConnectionError):  # Raised by a callback.
            raise
        is_under_path = Path(str(error.filename)).is_relative_to(path)
        if is_cache and is_under_path and error.errno in _LAYOUT_ERRNOS:
            raise create_corruption_error(error, path) from error
        raise create_storage_error(error, path, hint) from error


def create_storage_error(cause: object, path: Path, hint: str = _DEFAULT_HINT) -> StorageError:
    return StorageError(f"Cannot use {path} ({cause}). {hint}")


def create_corruption_error(
    cause: object, path: Path | str = "its directory under LOCALIZER_HOME"
) -> DamagedCacheError:
    return DamagedCacheError(
        f"The repository's cache is corrupt ({cause}). Delete {path} to rebuild it."
    )
