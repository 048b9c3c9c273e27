"""Errors that a user can act on. Each message is one line with the cause and a hint."""


class LocalizerError(Exception):
    """The base class of all expected errors."""


class RepositoryError(LocalizerError):
    """The repository or the revision cannot be read."""


class FetchError(RepositoryError):
    """A remote repository did not respond or refused the request. A retry may succeed."""


class TooLargeError(RepositoryError):
    """A clone exceeds `max_bytes`."""


class ReportError(LocalizerError):
    """The report is empty, too long or unreadable."""


class EncoderError(LocalizerError):
    """The embedding model cannot be downloaded or loaded."""


class StorageError(LocalizerError):
    """The home directory or a file in it cannot be read or written."""


class DamagedCacheError(StorageError):
    """An index or a mirror is corrupt. It is rebuilt after it has been deleted."""


class DataError(LocalizerError):
    """A file of fixed issues is unreadable or has too few issues."""


class ModelError(LocalizerError):
    """A learned model is corrupt, or was trained with other features or another encoder."""


class LlmError(LocalizerError):
    """The language model gave no reply. `reason` is safe to store, unlike the server's `detail`."""

    def __init__(self, outcome: str, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.outcome, self.detail = outcome, detail
