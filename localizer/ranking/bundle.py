"""A model and its training issues as named files, in a directory or a ZIP archive."""

import atexit
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

lazy import torch
lazy from safetensors.torch import load, save
lazy from xgboost import Booster

from localizer.core.errors import ModelError
from localizer.ranking.candidates import FEATURE_VERSION
lazy from localizer.ranking.gate import Gate
lazy from localizer.ranking.model import Model
lazy from localizer.ranking.policy import Policy
lazy from localizer.ranking.trees import TreeEnsemble

FORMAT = 2
SHIPPED_MODEL_DIRECTORY = Path(__file__).parents[1] / "model"
_MANIFEST, _EXAMPLES = "manifest.json", "examples.jsonl"
# XGBoost raises ValueError, and torch raises RuntimeError.
_CORRUPTION_ERRORS = (LookupError, TypeError, ValueError, AttributeError, RuntimeError)
_TENSOR_FILE, _LINEAR_WEIGHTS_FILE, _INTENT_KEY = "weights.safetensors", "{}-slopes.json", "intent"


@dataclass(frozen=True)
class Bundle:
    """If a bundle has examples but no model, the shipped model is used."""

    files: Mapping[str, bytes]

    @classmethod
    def from_model(cls, model: Model | None, examples: str = "") -> Bundle:
        files, metadata = _serialize_model(model) if model else ({}, None)
        manifest = json.dumps({"format": FORMAT, "model": metadata}, indent=1)
        return cls({_MANIFEST: f"{manifest}\n".encode(), **files}).with_examples(examples)

    @classmethod
    def from_directory(cls, directory: Path) -> Bundle:
        return cls({file.name: file.read_bytes() for file in directory.iterdir() if file.is_file()})

    @classmethod
    def from_bytes(cls, content: bytes) -> Bundle:
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                return cls({name: archive.read(name) for name in archive.namelist()})
        except (zipfile.BadZipFile, zlib.error) as error:
            raise ModelError(f"The bundle is corrupt ({error}). Restore or retrain it.") from None

    def to_bytes(self) -> bytes:
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for name in sorted(self.files):
                archive.writestr(zipfile.ZipInfo(name), self.files[name], zipfile.ZIP_DEFLATED)
        return content.getvalue()

    def with_examples(self, examples: str) -> Bundle:
        files = {name: content for name, content in self.files.items() if name != _EXAMPLES}
        return Bundle(files | ({_EXAMPLES: examples.encode()} if examples else {}))

    @property
    def examples(self) -> str:
        """The training issues, as JSON Lines."""
        self._check_format()
        return self.files.get(_EXAMPLES, b"").decode(errors="replace")

    @property
    def is_outdated(self) -> bool:
        """Whether it has a model that was trained on an earlier release's features."""
        with suppress(*_CORRUPTION_ERRORS):
            return bool(self._manifest["model"]["features"]["version"] < FEATURE_VERSION)
        return False

    @property
    def extra_signals(self) -> tuple[str, ...]:
        """The optional signals that its model was trained with, even if it is outdated."""
        with suppress(*_CORRUPTION_ERRORS):
            return tuple(self._manifest["model"]["features"]["optional_signals"])
        return ()

    def load_model(self, encoder: str | None) -> Model | None:
        """Raise `ModelError` if the model is corrupt, or does not fit this release or `encoder`."""
        self._check_format()
        try:
            if not (metadata := self._manifest["model"]):
                return None
            if metadata["features"]["version"] != FEATURE_VERSION:
                raise ModelError("The model was trained on another release's features.")
            if encoder not in (None, metadata["encoder"]):
                raise ModelError("The model was trained with another encoder.")
            return _deserialize_model(self.files, metadata)
        except _CORRUPTION_ERRORS as error:
            raise ModelError("The model is corrupt.") from error

    def _check_format(self) -> None:
        if self._manifest["format"] > FORMAT:
            raise ModelError("A newer Localizer made this repository's model. Upgrade Localizer.")

    @cached_property
    def _manifest(self) -> dict[str, Any]:
        try:
            manifest = json.loads(self.files[_MANIFEST])
            return {**manifest, "format": int(manifest["format"])}
        except _CORRUPTION_ERRORS:
            return {"format": FORMAT}  # The examples stay readable, and `load_model` raises.


@cache
def load_shipped_model(encoder: str) -> Model:
    """It reads only scaled cosines, so it works with any `encoder`."""
    if not (model := Bundle.from_directory(SHIPPED_MODEL_DIRECTORY).load_model(None)):
        raise ModelError(f"{SHIPPED_MODEL_DIRECTORY} contains no model. Reinstall Localizer.")
    return replace(model, encoder=encoder)


atexit.register(load_shipped_model.cache_clear)  # XGBoost cannot free boosters after it unloads.


def _serialize_model(model: Model) -> tuple[dict[str, bytes], dict[str, Any]]:
    """Return the files of `model`, and the `model` entry of the manifest."""
    gate = model.gate
    stages = {"shortlist": model.shortlist, "gate": gate.trees, "methods": model.methods}
    stages["files"] = model.files
    files: dict[str, bytes] = {}
    tree_files, columns = {}, {}
    for stage, trees in stages.items():
        boosters = {f"{stage}-{n}.json": booster for n, booster in enumerate(trees.boosters, 1)}
        files |= {name: bytes(booster.save_raw("json")) for name, booster in boosters.items()}
        tree_files[stage] = list(boosters)
        columns[stage] = sorted({name for b in trees.boosters for name in b.feature_names or ()})
    for stage, trees in stages.items():
        if trees.linear_weights:
            files[_LINEAR_WEIGHTS_FILE.format(stage)] = json.dumps(trees.linear_weights).encode()
    tensors = {key: value.cpu() for key, value in model.policy.state_dict().items()}
    tensors[_INTENT_KEY] = torch.tensor(gate.intent_weights)
    files[_TENSOR_FILE] = save(tensors)
    return files, {
        "encoder": model.encoder,
        "features": {
            "version": FEATURE_VERSION,
            "optional_signals": model.extra_signals,
            **columns,
        },
        "trees": tree_files,
        "gate": {key: getattr(gate, key) for key in ("stage", "slope", "intercept", "threshold")},
        "crc32": {name: zlib.crc32(content) for name, content in files.items()},
        "trained_on": " ".join(sorted(model.trained_on)),
    }


def _deserialize_model(files: Mapping[str, bytes], metadata: Mapping[str, Any]) -> Model:
    for name, checksum in metadata["crc32"].items():
        if zlib.crc32(files[name]) != checksum:  # XGBoost aborts the process on some corrupt files.
            raise ValueError(f"{name} does not match its CRC-32 checksum")

    def load_trees(stage: str) -> TreeEnsemble:
        boosters = tuple(Booster(model_file=bytearray(files[n])) for n in metadata["trees"][stage])
        weights = json.loads(files.get(_LINEAR_WEIGHTS_FILE.format(stage), b"{}"))
        return TreeEnsemble(boosters, weights)

    tensors = load(files[_TENSOR_FILE])
    policy = Policy(len(tensors["mean"]))
    policy.load_state_dict({key: tensors[key] for key in policy.state_dict()})
    return Model(
        load_trees("shortlist"),
        load_trees("methods"),
        load_trees("files"),
        policy,
        Gate(load_trees("gate"), intent_weights=tensors[_INTENT_KEY].numpy(), **metadata["gate"]),
        metadata["encoder"],
        tuple(metadata["features"]["optional_signals"]),
        frozenset(metadata["trained_on"].split()),
    )
