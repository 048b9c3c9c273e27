"""Opens a repository, and reads its refs and config."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from localizer.core.errors import RepositoryError
from localizer.core.storage import create_corruption_error
from localizer.git.command import GitError, run_git_text
from localizer.git.mirror import is_mirror


class Ref(NamedTuple):
    name: str
    target: str  # For an annotated tag, the id of the tagged object.
    timestamp: int


class Repository:
    """A work tree, or a bare, shallow or partial clone. `ObjectStore` reads its objects."""

    def __init__(self, path: Path) -> None:
        self._path, self.is_mirror = path.absolute(), is_mirror(path)
        # For a corrupt mirror, `-C` would open an enclosing repository.
        option = "--git-dir" if self.is_mirror else "-C"
        try:
            self._git_dir = run_git_text(option, path, "rev-parse", "--absolute-git-dir")
        except GitError as error:
            if self.is_mirror:
                raise create_corruption_error(error.cause, path) from None
            raise RepositoryError(
                f"Cannot open {str(self._path)!r} as a git repository ({error.cause}). "
                "Give the path or URL of one with --repo."
            ) from None
        # Linked work trees share this directory, and therefore an index.
        common_dir = self._run_git("rev-parse", "--path-format=absolute", "--git-common-dir")
        self.common_dir = Path(common_dir).resolve()
        self.object_format = self._run_git("rev-parse", "--show-object-format")

    def find_work_tree(self) -> Path | None:
        """Return the root of the work tree, or None for a bare repository."""
        with suppress(GitError):
            if not self.is_mirror:
                return Path(run_git_text("-C", self._path, "rev-parse", "--show-toplevel"))
        return None

    def get_path_prefix(self) -> str:
        """Return `path` relative to the work tree, such as `web/`. It is empty at the root."""
        if self.is_mirror:
            return ""
        return run_git_text("-C", self._path, "rev-parse", "--show-prefix")

    def resolve_commit(self, ref: str | None) -> str:
        """Return the full id of the commit that `ref` names, HEAD by default."""
        name = ref or "HEAD"
        # A leading ^ would make rev-parse print a negated id.
        if name.isprintable() and not name.startswith(("-", "^")) and len(name) < 4096:
            with suppress(GitError):
                revision = f"{name}^{{commit}}"
                return self._run_git("rev-parse", "--verify", "--end-of-options", revision)
        if not self._run_git("for-each-ref", "--count=1"):
            raise RepositoryError("The repository has no commits. Commit something first.")
        if self.is_mirror:  # Its HEAD always names a commit, so this fails only on corruption.
            self._run_git("rev-parse", "--verify", "HEAD^{commit}")
        raise RepositoryError(
            f"Unknown revision {name[:200]!r}. Name a branch, tag or commit of this repository, "
            "or fetch it first."
        )

    def find_head(self) -> str | None:
        with suppress(RepositoryError):  # A bare repository's HEAD may name a missing branch.
            return self.resolve_commit(None)
        return None

    def list_refs(self) -> list[Ref]:
        """Return the local branches, the remote-tracking branches and the tags, in that order."""
        fields = "--format=%(refname) %(objectname) %(*objectname) %(creatordate:unix)"
        output = self._run_git("for-each-ref", fields, "refs/heads", "refs/remotes", "refs/tags")
        rows = (line.split(" ") for line in output.split("\n") if line)
        return [Ref(name, peeled or target, int(time or 0)) for name, target, peeled, time in rows]

    def list_project_names(self) -> list[str]:
        """Return the last path component of the remotes `origin` and `upstream` and of the root."""
        config = self._read_config()
        root = self.common_dir.parent if self.common_dir.name == ".git" else self.common_dir
        # The name of a symlink to the root counts, but not that of a subdirectory.
        directories = [root, self._path] if self._path.resolve() == root else [root]
        urls = (config.get(f"remote.{remote}.url", "") for remote in ("origin", "upstream"))
        return [
            re.split("[/:]", location.rstrip("/").removesuffix("/.git"))[-1].removesuffix(".git")
            for location in (*urls, *map(str, directories))
        ]

    def read_state(self) -> tuple[object, ...]:
        """Return what affects a commit's ranking, apart from the objects and the refs."""
        shallow_file = self.common_dir / "shallow"
        boundary = shallow_file.read_bytes() if shallow_file.exists() else b""
        return self._path, self._git_dir, self._read_config(), boundary

    def list_promisor_urls(self) -> list[str]:
        """Return the URLs from which a partial clone's missing objects can be fetched."""
        config = self._read_config()
        keys = [key for key in config if key.startswith("remote.") and key.endswith(".url")]
        return [config[k] for k in keys if config.get(k.removesuffix("url") + "promisor") == "true"]

    def _read_config(self) -> dict[str, str]:
        entries = self._run_git("config", "--list", "-z").split("\0")
        return dict(entry.partition("\n")[::2] for entry in entries)

    def _run_git(self, *arguments: str) -> str:
        return run_git_text("--git-dir", self._git_dir, *arguments)
