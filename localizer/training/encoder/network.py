"""The encoder with a trainable adapter, on a GPU or a CPU."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched, chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from localizer.core.arrays import IntArray
from localizer.core.errors import EncoderError
from localizer.encoding import transformers_network
from localizer.encoding.adapter import DOWN, UP, Tensors, add_factors, compute_fingerprint
from localizer.encoding.encoder import embed_token_ids
from localizer.encoding.granite import load_granite
from localizer.encoding.model_files import ModelFiles
from localizer.encoding.text_formats import truncate_text

type TokenIds = NDArray[np.int32]

_LAYER_INDEX = re.compile(r"\.(\d+)\.")
_TOKENS_PER_CHUNK = {"cpu": 1024, "cuda": 65_536}
# A chunk's shortest length divided by its longest. A CPU needs little padding, a GPU few calls.
_MIN_LENGTH_RATIO = {"cpu": 0.8, "cuda": 0.5}
_TEXTS_PER_TOKENIZER_CALL = 20_000
# Activations beyond these limits are recomputed in the backward pass, which bounds the memory.
_MAX_STORED_TOKENS_ON_CPU = 8192
_GPU_BYTES_PER_STORED_TOKEN = 600_000  # Twice what the default encoder needs in bfloat16.


class _FactorGradient(torch.autograd.Function):
    """The identity on a linear layer's output, which computes the gradient of its factors.

    The gradient of the whole merged weight would cost more than twice as much.
    """

    @staticmethod
    def forward(context: Any, outputs: Tensor, inputs: Tensor, down: Tensor, up: Tensor) -> Tensor:
        context.save_for_backward(*(tensor.to(outputs.dtype) for tensor in (inputs, down, up)))
        return outputs.view_as(outputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor, Tensor]:
        inputs, down, up = context.saved_tensors
        inputs, rows = inputs.flatten(0, -2), gradient.flatten(0, -2)
        return gradient, None, (rows @ up).T @ inputs, rows.T @ (inputs @ down.T)


class TrainableNetwork:
    """`set_factors` writes merged weights into the model, so a forward pass has no extra cost."""

    def __init__(self, files: ModelFiles) -> None:
        self.files = files
        self.device, self._uses_bfloat16 = transformers_network.select_device()
        tokenizer, model = transformers_network.load_transformer(files, torch.float32)
        self._tokenizer = tokenizer.backend_tokenizer
        self._tokenizer.no_padding()
        self._max_tokens: int = tokenizer.model_max_length
        self._padding_id: int = tokenizer.pad_token_id or 0
        self._pools_first_token = files.pools_first_token()
        self._model: Any = model.to(self.device).eval().requires_grad_(False)
        self._weights: dict[str, Tensor] = {}
        for name, module in model.named_modules():
            if isinstance(module, torch.nn.Linear) and _LAYER_INDEX.search(name):
                self._weights[f"{name}.weight"] = module.weight
                module.register_forward_hook(partial(self._attach_factors, f"{name}.weight"))
        if not self._weights:
            raise EncoderError(f"{files.name} has no linear layers to adapt. Use a transformer.")
        self.base_weights = {name: weight.clone() for name, weight in self._weights.items()}
        self._factors: Tensors = {}
        self._max_stored_tokens = _MAX_STORED_TOKENS_ON_CPU
        if self.device.type == "cuda":
            memory_bytes = torch.cuda.get_device_properties(self.device).total_memory
            self._max_stored_tokens = memory_bytes // _GPU_BYTES_PER_STORED_TOKEN
            torch.backends.cuda.enable_cudnn_sdp(False)  # It plans again for each new shape.

    def create_factors(self, rank: int, layer_count: int) -> dict[str, Tensor]:
        """Return factors for the last `layer_count` layers. Their product is zero."""
        layers = {name: int(_LAYER_INDEX.findall(name)[0]) for name in self._weights}
        generator, factors = torch.Generator().manual_seed(0), {}
        for name, layer in layers.items():
            if layer > max(layers.values()) - layer_count:
                outputs, inputs = self._weights[name].shape
                factors[name + DOWN] = torch.randn(rank, inputs, generator=generator) / inputs**0.5
                factors[name + UP] = torch.zeros(outputs, rank)
        return factors

    @torch.no_grad()
    def set_factors(self, factors: Tensors) -> None:
        """Call it after each update of `factors`. Empty `factors` restore the base model."""
        self._factors = factors
        for name, weight in (self.base_weights | add_factors(self.base_weights, factors)).items():
            self._weights[name].copy_(weight)

    def compute_digest(self) -> str:
        """Identify the current weights and the device, whose rounding also affects a vector."""
        return f"{compute_fingerprint(self._weights)} {self.device.type}"

    def _attach_factors(
        self, name: str, _: object, inputs: Sequence[Tensor], outputs: Tensor
    ) -> Any:
        if name + UP not in self._factors or not torch.is_grad_enabled():
            return outputs
        factors = self._factors[name + DOWN], self._factors[name + UP]
        return _FactorGradient.apply(outputs, inputs[0], *factors)

    def tokenize(self, texts: Sequence[str], max_tokens: int) -> list[TokenIds]:
        self._tokenizer.enable_truncation(min(max_tokens, self._max_tokens))
        token_ids: list[TokenIds] = []
        for batch in batched(texts, _TEXTS_PER_TOKENIZER_CALL, strict=False):
            truncated = [truncate_text(text, max_tokens) for text in batch]
            rows = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(truncated)]
            joined = np.fromiter(chain.from_iterable(rows), np.int32)
            token_ids += np.split(joined, np.cumsum([len(row) for row in rows[:-1]]))
        return token_ids

    def embed(self, texts: Sequence[TokenIds]) -> Tensor:
        """Return a unit vector for each of `texts`, with a gradient unless that is disabled."""
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        order = np.argsort(-lengths, kind="stable")
        vectors, token_count = [], 0
        for chunk in self._split_by_length(order, lengths):
            length = transformers_network.compute_padded_length(lengths[chunk[0]], self._max_tokens)
            mask = np.arange(length) < lengths[chunk, None]
            ids = np.full(mask.shape, self._padding_id, np.int32)
            ids[mask] = np.concatenate([texts[index] for index in chunk.tolist()])
            inputs = [torch.from_numpy(array).to(self.device) for array in (ids, mask)]
            token_count += mask.size
            if torch.is_grad_enabled() and token_count > self._max_stored_tokens:
                vectors.append(checkpoint(self._run_model, *inputs, use_reentrant=False))
            else:
                vectors.append(self._run_model(*inputs))
        return torch.cat(vectors)[torch.from_numpy(order.argsort()).to(self.device)]

    def create_inference_function(self) -> Callable[[Sequence[TokenIds]], Tensor]:
        """Return an `embed` for the current factors, which uses int8 if `Encoder` would."""
        granite = load_granite(self.files, lambda weights: {**weights, **self._weights})
        if granite is None:
            return torch.no_grad()(self.embed)
        return lambda texts: torch.from_numpy(
            embed_token_ids(granite, [ids.tolist() for ids in texts])
        ).float()

    def _split_by_length(self, order: IntArray, lengths: IntArray) -> Iterator[IntArray]:
        """Split `order`, which sorts `lengths` descending, into chunks of similar length."""
        while len(order):
            longest = lengths[order[0]]
            chunk = order[: max(1, _TOKENS_PER_CHUNK[self.device.type] // longest)]
            chunk = chunk[lengths[chunk] >= _MIN_LENGTH_RATIO[self.device.type] * longest]
            yield chunk
            order = order[len(chunk) :]

    def _run_model(self, ids: Tensor, mask: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, self._uses_bfloat16):
            states = self._model(input_ids=ids, attention_mask=mask)[0]
        pooled = transformers_network.pool_states(states, mask, self._pools_first_token)
        return torch.nn.functional.normalize(pooled)
