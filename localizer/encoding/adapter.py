"""A low-rank adapter for the encoder: its safetensors file, its manifest and weight merging."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

lazy import torch
lazy from safetensors import SafetensorError, safe_open
lazy from safetensors.torch import save

from localizer.core.errors import EncoderError
from localizer.encoding.text_formats import TEXT_FORMATS, TextFormat

SHIPPED_ADAPTER = Path(__file__).with_name("adapter.safetensors")
DOWN, UP = ".down", ".up"  # The key suffixes of a weight's two factors.
_FORMAT_VERSION = 1

type Tensors = Mapping[str, torch.Tensor]


@dataclass(frozen=True)
class AdapterManifest:
    """The field names are stored in adapter files."""

    base_model: str
    base_revision: str | None  # None if `base_model` is a directory.
    base_fingerprint: str
    text_format: str
    report_tokens: int
    function_tokens: int
    repositories: list[str]  # The training data.
    runs: list[dict[str, Any]] = field(default_factory=list)  # Options and learning curves.
    format: int = _FORMAT_VERSION

    def get_text_format(self) -> TextFormat:
        base = TEXT_FORMATS[self.text_format]
        return replace(base, report_tokens=self.report_tokens, function_tokens=self.function_tokens)


@dataclass(frozen=True)
class Adapter:
    manifest: AdapterManifest
    factors: Tensors

    @classmethod
    def read(cls, name: str) -> Adapter:
        """`name` is a path, or `shipped` for the adapter in the package."""
        file = SHIPPED_ADAPTER if name == "shipped" else Path(name)
        try:
            factors, fields = read_safetensors(file, "manifest")
            if fields["format"] > _FORMAT_VERSION or fields["text_format"] not in TEXT_FORMATS:
                raise EncoderError(f"A newer Localizer made the adapter {file}. Upgrade Localizer.")
            return cls(AdapterManifest(**fields), factors)
        except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
            cause = "it has no manifest" if isinstance(error, KeyError) else error
            raise EncoderError(
                f"Cannot read the adapter {file} ({cause}). "
                'Give "shipped", or a file that `localizer train-encoder` wrote.'
            ) from error

    def to_bytes(self) -> bytes:
        factors = {name: factor.detach().half().cpu() for name, factor in self.factors.items()}
        return save(factors, {"manifest": json.dumps(asdict(self.manifest))})

    def compute_digest(self) -> str:
        """Hash everything that determines a vector, except the base model."""
        manifest = self.manifest
        text_format = manifest.text_format, manifest.report_tokens, manifest.function_tokens
        digest = hashlib.sha256(repr(text_format).encode())
        for name in sorted(self.factors):
            digest.update(self.factors[name].numpy().data)
        return digest.hexdigest()

    def check_base(self, weights: Tensors) -> None:
        """Raise `EncoderError` unless the adapter was trained on `weights`."""
        manifest = self.manifest
        if compute_fingerprint(weights, self.factors) != manifest.base_fingerprint:
            revision = f" at revision {manifest.base_revision}" if manifest.base_revision else ""
            raise EncoderError(
                f"The adapter was trained on {manifest.base_model}{revision}, and the encoder has "
                "other weights. Set LOCALIZER_ENCODER to that model."
            )

    def merge_into(self, weights: Tensors) -> dict[str, torch.Tensor]:
        """Return `weights` with the adapter added, so that inference has no extra cost."""
        self.check_base(weights)
        return {**weights, **add_factors(weights, self.factors)}


def read_safetensors(file: Path, metadata_key: str) -> tuple[dict[str, torch.Tensor], Any]:
    """Return the tensors of `file`, and the JSON value of `metadata_key`."""
    with safe_open(file, "pt") as reader:
        tensors = {key: reader.get_tensor(key) for key in reader.keys()}  # noqa: SIM118
        return tensors, json.loads((reader.metadata() or {})[metadata_key])


def _list_adapted_weights(factors: Tensors) -> list[str]:
    return sorted(name.removesuffix(UP) for name in factors if name.endswith(UP))


def add_factors(weights: Tensors, factors: Tensors) -> dict[str, torch.Tensor]:
    """Return `weight + up @ down` in float32, for each weight that has factors."""
    return {
        name: weights[name].float().addmm(factors[name + UP].float(), factors[name + DOWN].float())
        for name in _list_adapted_weights(factors)
    }


def compute_fingerprint(weights: Tensors, factors: Tensors | None = None) -> str:
    """Hash the first row of each weight that `factors` adapts, by default of all `weights`.

    Unlike a revision, this also identifies a copy of the model.
    """
    names = sorted(weights) if factors is None else _list_adapted_weights(factors)
    rows = (weights[name][0].detach().float().cpu() for name in names if name in weights)
    return hashlib.sha256(b"".join(row.numpy().tobytes() for row in rows)).hexdigest()
