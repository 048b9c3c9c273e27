"""Finds the files of a model in a directory or on the Hugging Face hub."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError

DEFAULT_REVISION = "2ab6fa8ea2d674564defd37171ae19079b864b33"
_DEFAULT_WEIGHTS_SHA256 = "dcbfaf2ee50d358763cbc0c08e5b045ecbf6aeb02dc0e86ffb910029bf9ebb5f"


@dataclass(frozen=True)
class ModelFiles:
    """If `offline`, only the cache is read: `local_files_only` would still send requests."""

    name: str
    offline: bool
    pinned_revision: str | None = None  # By default, the main branch.

    def find_file(self, file: str) -> Path | None:
        """Return the local path of `file`, or None if the model does not have it."""
        if Path(self.name).is_dir():
            return path if (path := Path(self.name, file)).exists() else None
        # The cache also records which files the hub does not have.
        cached = try_to_load_from_cache(self.name, file, revision=self.pinned_revision)
        if cached is not None and not isinstance(cached, str):
            return None
        if self.offline:
            if cached is None:
                raise FileNotFoundError(f"{file} has not been downloaded")
            return Path(cached)
        try:
            return Path(hf_hub_download(self.name, file, revision=self.pinned_revision))
        except RemoteEntryNotFoundError:
            return None

    def find_directory(self) -> Path:
        if not (config := self.find_file("config.json")):
            raise FileNotFoundError("it has no config.json")
        return config.parent

    def read_json(self, file: str) -> dict[str, Any]:
        return dict(json.loads(path.read_bytes())) if (path := self.find_file(file)) else {}

    def pools_first_token(self) -> bool:
        """Read the sentence-transformers pooling mode. The default is mean pooling."""
        pooling = self.read_json("1_Pooling/config.json")
        return bool(pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls")

    def compute_revision(self) -> str:
        """Return the hub's commit, or for a directory a hash of its weights."""
        if not Path(self.name).is_dir():
            return self.find_directory().name
        digests = []
        for file in sorted(Path(self.name).iterdir()):
            if file.suffix in (".safetensors", ".bin"):
                with file.open("rb") as stream:
                    digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
        # A copy of the default model shares its stored vectors and its learned models.
        return DEFAULT_REVISION if _DEFAULT_WEIGHTS_SHA256 in digests else " ".join(digests)
