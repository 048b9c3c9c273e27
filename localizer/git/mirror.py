"""Maintains a bare clone of a remote repository."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from localizer.core.errors import FetchError, RepositoryError, TooLargeError
from localizer.core.progress import Progress
from localizer.core.storage import get_source_directory, translate_storage_errors
from localizer.git import managed_directory
from localizer.git.command import GitError, run_git

FETCH_ARGUMENTS = (
    *("-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=300", "fetch", "--quiet"),
    *("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"),
)
# A detached `git gc` would outlive our lock, and the index has its own commit graph.
_GC_OPTIONS = ("-c", "gc.autoDetach=false", "-c", "gc.writeCommitGraph=false")
_URL = re.compile(r"[A-Za-z][\w+.-]*://|[\w.-]+@[\w.-]+:")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_REMOTE_HEAD = "refs/localizer/head"
_REFSPECS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", f"+HEAD:{_REMOTE_HEAD}")
_MARKER_FILE = "localizer.set-up"
_NO_COMMITS = "couldn't find remote ref HEAD"
# The messages of protocol versions 2 and 0.
_FORMAT_MISMATCH = re.compile(r"mismatched algorithms|support this repository's object format")
# These errors do not indicate a corrupt clone, so they skip the slow integrity check.
_REMOTE_ERROR = re.compile(
    rf"{_NO_COMMITS}|unable to access|RPC failed|Authentication failed|could not read Username"
    r"|Could not read from remote|repository '.*' not found|unable to connect|timed out after"
)


def is_url(source: str) -> bool:
    return bool(_URL.match(source))


def resolve_clone(source: str, home: Path, progress: Progress) -> Path:
    """Return the path `source`, or for a URL the path of its updated clone under `home`."""
    if not is_url(source):
        return Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises on `~typo`)
    progress("Fetching the repository", 0, 1)
    path = mirror(source, get_source_directory(home, "clones", strip_credentials(source)))
    progress("Fetching the repository", 1, 1)
    return path


def is_mirror(directory: Path) -> bool:
    """Return whether `mirror` created `directory`. If so, a missing object means corruption."""
    return (directory / _MARKER_FILE).exists()


def strip_credentials(text: str) -> str:
    return _CREDENTIALS.sub("", text)


def mirror(
    url: str,
    folder: str | os.PathLike[str],
    *,
    authorization: str | None = None,
    max_bytes: int | None = None,
) -> Path:
    """Create, update or repair a bare clone in `folder`, with HEAD at the default branch of `url`.

    `authorization` is the value of an HTTP Authorization header. It is sent only to `url` and is
    never stored. A clone that exceeds `max_bytes` is emptied.
    """
    directory = Path(folder)
    config = {
        f"http.{url}.extraHeader": f"Authorization: {authorization}",
        f"http.{url}.followRedirects": "false",  # git would send the header to the new address.
    }
    env = _build_config_environment(config if authorization else {})
    with translate_storage_errors(directory), managed_directory.lock_directory(directory):
        try:
            _MirrorUpdater(url, directory, env, max_bytes).update_or_recreate()
        except GitError as error:
            raise _create_fetch_error(url, error.cause) from None
        except TooLargeError:
            managed_directory.clear_directory(directory)
            raise
    return directory


def _build_config_environment(config: Mapping[str, str]) -> dict[str, str]:
    """Return variables that pass `config` to git, which keeps secrets out of files and argv."""
    first_index = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    env = {"GIT_CONFIG_COUNT": str(first_index + len(config))}
    for index, (key, value) in enumerate(config.items(), first_index):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env


def _create_fetch_error(url: str, cause: str) -> RepositoryError:
    url, cause = strip_credentials(url), strip_credentials(cause)
    if _NO_COMMITS in cause:
        return RepositoryError(f"{url} has no commits on its default branch. Push one first.")
    return FetchError(f"Cannot fetch {url} ({cause}). Check the URL, the network and your access.")


class _MirrorUpdater:
    def __init__(self, url: str, git_dir: Path, env: dict[str, str], max_bytes: int | None) -> None:
        self._url, self._public_url = url, strip_credentials(url)
        self._git_dir, self._env, self._max_bytes = git_dir, env, max_bytes
        self._run_git = partial(run_git, "--git-dir", git_dir)

    def update_or_recreate(self) -> None:
        try:
            self._update_in_remote_format()
        except GitError as error:
            if _REMOTE_ERROR.search(error.cause) or not managed_directory.is_corrupt(self._git_dir):
                raise
            managed_directory.clear_directory(self._git_dir)
            self._update_in_remote_format()

    def _update_in_remote_format(self) -> None:
        """Retry after a mismatch, since querying the object format would cost an extra request."""
        try:
            self._fetch_refs()
        except GitError as error:
            if not _FORMAT_MISMATCH.search(error.cause):
                raise
            object_format = "sha256" if self._read_object_format() == "sha1" else "sha1"
            managed_directory.clear_directory(self._git_dir)
            self._fetch_refs(object_format)

    def _fetch_refs(self, object_format: str | None = None) -> None:
        try:
            self._initialize_clone(object_format)
            previous_size = managed_directory.measure_disk_usage(self._git_dir)
            options = *FETCH_ARGUMENTS, "--prune", "--update-shallow", "--end-of-options"
            poll = None if self._max_bytes is None else self._check_size
            self._run_git(*options, self._url, *_REFSPECS, env=self._env, online=True, on_poll=poll)
            if self._check_size() != previous_size:
                with suppress(GitError):  # Packing is only an optimization.
                    self._run_git("pack-refs", "--all")
                    self._run_git(*_GC_OPTIONS, "gc", "--auto", "--quiet")
        except BaseException:
            managed_directory.remove_stale_files(self._git_dir)
            raise

    def _initialize_clone(self, object_format: str | None) -> None:
        """Configure the clone, unless the marker file matches its URL, HEAD and config."""
        with suppress(FileNotFoundError):
            if (self._git_dir / _MARKER_FILE).read_bytes() == self._build_marker():
                return
        # Explicit, since the user's default (GIT_DEFAULT_HASH) need not be the remote's format.
        object_format = object_format or self._read_object_format()
        self._run_git("init", "--quiet", "--bare", f"--object-format={object_format}")
        self._run_git("symbolic-ref", "HEAD", _REMOTE_HEAD)
        # Only `Repository.list_project_names` reads this remote.
        self._run_git("config", "--", "remote.origin.url", self._public_url)
        (self._git_dir / _MARKER_FILE).write_bytes(self._build_marker())

    def _read_object_format(self) -> str:
        """Return the clone's object format, or SHA-1 if there is no readable clone."""
        with suppress(GitError):
            return self._run_git("rev-parse", "--show-object-format").decode().strip()
        return "sha1"

    def _build_marker(self) -> bytes:
        contents = [(self._git_dir / name).read_bytes() for name in ("HEAD", "config")]
        return b"\n".join([self._public_url.encode(errors="replace"), *contents])

    def _check_size(self) -> int:
        """Return the clone's size in bytes, or raise `TooLargeError`."""
        size = managed_directory.measure_disk_usage(self._git_dir)
        if self._max_bytes is not None and size > self._max_bytes:
            raise TooLargeError(
                f"{self._public_url} is over the limit of {self._max_bytes:,} bytes for a clone. "
                "Raise the limit."
            )
        return size
