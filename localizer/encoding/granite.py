"""The default encoder's network, a small ModernBERT, with int8 matrix products on a CPU.

Texts are packed without padding, and the last layers skip tokens that cannot affect the result.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from localizer.core.batching import batch_by_weight
from localizer.encoding.adapter import Tensors
from localizer.encoding.model_files import ModelFiles

_DIMENSION, _HEAD_COUNT, _LAYER_COUNT = 384, 12, 12
_HEAD_DIMENSION = _DIMENSION // _HEAD_COUNT
_GLOBAL_LAYER_INTERVAL = 3
_WINDOW_RADIUS = 64  # Of the local layers' attention, in tokens.
_GLOBAL_THETA, _LOCAL_THETA = 80_000, 10_000
_MAX_TOKENS = 8192
_TOKENS_PER_BATCH = 384  # A larger batch exceeds the CPU cache.
_MAX_INPUT, _INPUT_ZERO_POINT = 127, 128
_MAX_WEIGHT = 63  # Without VNNI, two products are added in 16 bits, where 127 would overflow.

# The quantization error was measured only for this architecture, which fine-tuned copies share.
_EXPECTED_CONFIG = {
    "architectures": ["ModernBertModel"],
    "hidden_size": _DIMENSION,
    "num_attention_heads": _HEAD_COUNT,
    "num_hidden_layers": _LAYER_COUNT,
    "global_attn_every_n_layers": _GLOBAL_LAYER_INTERVAL,
    "local_attention": 2 * _WINDOW_RADIUS,
    "global_rope_theta": _GLOBAL_THETA,
    "local_rope_theta": _LOCAL_THETA,
    "rope_scaling": None,
    "rope_parameters": None,
    "hidden_activation": "gelu",
    "norm_eps": 1e-5,
    "norm_bias": False,
    "attention_bias": False,
    "mlp_bias": False,
}


def is_int8_supported() -> bool:
    has_avx2 = bool(torch.cpu.get_capabilities().get("avx2"))
    return has_avx2 and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]


def load_granite(files: ModelFiles, adapt: Callable[[Tensors], Tensors]) -> GraniteNetwork | None:
    """Return None if there is a GPU, the CPU lacks int8 support, or `files` is another model."""
    if torch.cuda.is_available() or not is_int8_supported():
        return None
    config = files.read_json("config.json")
    if any(config.get(key) != value for key, value in _EXPECTED_CONFIG.items()):
        return None
    tokenizer, weights = files.find_file("tokenizer.json"), files.find_file("model.safetensors")
    if not (tokenizer and weights and files.pools_first_token()):
        return None
    return GraniteNetwork(tokenizer, adapt(load_file(weights)))


class GraniteNetwork:
    dimension = _DIMENSION

    def __init__(self, tokenizer_file: Path, weights: Tensors) -> None:
        self._tokenizer = Tokenizer.from_file(str(tokenizer_file))
        self._tokenizer.no_padding()
        self._embeddings = weights["embeddings.tok_embeddings.weight"].clone()
        self._embedding_norm = weights["embeddings.norm.weight"].float()
        self._layers = [_GraniteLayer(weights, index) for index in range(_LAYER_COUNT)]
        self._final_norm = weights["final_norm.weight"].float()

    def tokenize(self, texts: list[str], max_tokens: int) -> list[list[int]]:
        self._tokenizer.enable_truncation(min(max_tokens, _MAX_TOKENS))
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts)]

    def split_batches(self, lengths: Sequence[int]) -> Iterator[Sequence[int]]:
        """Yield indices in order of length, so that equal lengths share one attention call."""
        indices = sorted(range(len(lengths)), key=lengths.__getitem__)
        return batch_by_weight(indices, lengths.__getitem__, _TOKENS_PER_BATCH)

    def __call__(self, texts: Sequence[list[int]]) -> Tensor:
        lengths = [len(text) for text in texts]
        positions = torch.cat([torch.arange(length) for length in lengths])
        token_ids = torch.tensor([token for text in texts for token in text])
        states = _apply_layer_norm(self._embeddings[token_ids].float(), self._embedding_norm)
        for layer in self._layers:
            attention = layer.compute_attention(states, lengths, positions)
            if max(lengths) > layer.max_output_tokens:
                mask = positions < layer.max_output_tokens
                states, attention, positions = states[mask], attention[mask], positions[mask]
                lengths = [min(length, layer.max_output_tokens) for length in lengths]
            layer.update_states(states, attention)
        return _apply_layer_norm(states, self._final_norm)


class _GraniteLayer:
    def __init__(self, weights: Tensors, index: int) -> None:
        def get_weight(name: str) -> Tensor:
            return weights[f"layers.{index}.{name}.weight"]

        self._is_global = index % _GLOBAL_LAYER_INTERVAL == 0
        self.max_output_tokens = _MAX_TOKENS
        # After the last global layer, only nearby tokens affect the first token.
        if (remaining_layers := _LAYER_COUNT - 1 - index) < _GLOBAL_LAYER_INTERVAL:
            self.max_output_tokens = 1 + remaining_layers * _WINDOW_RADIUS
        self._attention_norm = get_weight("attn_norm").float() if index else None
        queries_and_keys, values = torch.split(get_weight("attn.Wqkv"), 2 * _DIMENSION)
        # Interleave the dimensions that RoPE rotates together, so each pair is a complex number.
        paired = queries_and_keys.view(-1, 2, _HEAD_DIMENSION // 2, _DIMENSION).transpose(1, 2)
        self._attention_input = Int8Linear(torch.cat([paired.reshape(-1, _DIMENSION), values]))
        self._attention_output = Int8Linear(get_weight("attn.Wo"))
        self._mlp_norm = get_weight("mlp_norm").float()
        self._mlp_input = Int8Linear(get_weight("mlp.Wi"))
        self._mlp_output = Int8Linear(get_weight("mlp.Wo"))

    def compute_attention(self, states: Tensor, lengths: list[int], positions: Tensor) -> Tensor:
        norm = self._attention_norm
        inputs = states.clone() if norm is None else _apply_layer_norm(states, norm)
        projected, scales = self._attention_input(inputs)
        heads = projected.mul_(scales).view(len(states), 3 * _HEAD_COUNT, _HEAD_DIMENSION)
        rotations = _build_rope_table(_GLOBAL_THETA if self._is_global else _LOCAL_THETA)
        heads.view(torch.complex64)[:, : 2 * _HEAD_COUNT].mul_(rotations[positions])
        shapes = [(len(list(group)), length) for length, group in groupby(lengths)]
        groups, outputs = torch.split(heads, [count * length for count, length in shapes]), []
        for group, (count, length) in zip(groups, shapes, strict=True):
            texts = group.view(count, length, 3, _HEAD_COUNT, _HEAD_DIMENSION)
            queries, keys, values = texts.permute(2, 0, 3, 1, 4)
            mask = None if self._is_global else _build_window_mask(length)
            output = functional.scaled_dot_product_attention(queries, keys, values, mask)
            outputs.append(output.transpose(1, 2).reshape(-1, _DIMENSION))
        return torch.cat(outputs)

    def update_states(self, states: Tensor, attention: Tensor) -> None:
        """Add the projected `attention` and then the MLP's output to `states`, in place."""
        states.addcmul_(*self._attention_output(attention))
        hidden, scales = self._mlp_input(_apply_layer_norm(states, self._mlp_norm))
        inputs, gates = hidden.chunk(2, dim=1)
        outputs, output_scales = self._mlp_output(functional.gelu(inputs * scales).mul_(gates))
        states.addcmul_(outputs, output_scales * scales)


class Int8Linear:
    """A linear layer on oneDNN. Each token has its own scale, so a batch does not affect it."""

    def __init__(self, weight: Tensor) -> None:
        weight = weight.float()
        scales = _compute_max_magnitudes(weight) / _MAX_WEIGHT
        packed = torch.ops.onednn.qlinear_prepack((weight / scales).round_().to(torch.int8), None)
        self._weight_arguments = packed, scales.flatten(), torch.zeros(len(weight)).long()

    def __call__(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Overwrite `tokens`, and return the unscaled product and a column of row scales.

        Callers fuse the scales into their next operation, which saves a pass over the matrix.
        """
        scales = _compute_max_magnitudes(tokens) / _MAX_INPUT
        # Casting directly to uint8 is eight times slower.
        signed = tokens.mul_(scales.reciprocal()).round_().to(torch.int8)
        unsigned = signed.view(torch.uint8).bitwise_xor_(_INPUT_ZERO_POINT)
        arguments = unsigned, 1.0, _INPUT_ZERO_POINT, *self._weight_arguments, None
        output_options = 1.0, 0, torch.float32, "none", list[float](), ""
        return torch.ops.onednn.qlinear_pointwise(*arguments, *output_options), scales


def _compute_max_magnitudes(rows: Tensor) -> Tensor:
    magnitudes = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    return magnitudes.clamp_(min=1e-20)  # A zero row must not divide by zero.


def _apply_layer_norm(states: Tensor, weight: Tensor) -> Tensor:
    return functional.layer_norm(states, (_DIMENSION,), weight)


@lru_cache(16)
def _build_window_mask(length: int) -> Tensor:
    return torch.ones(length, length).triu_(-_WINDOW_RADIUS).tril_(_WINDOW_RADIUS).log_()


@cache
def _build_rope_table(theta: int) -> Tensor:
    """Return the complex rotation for each position and pair of dimensions."""
    frequencies = theta ** -(torch.arange(0, _HEAD_DIMENSION, 2) / _HEAD_DIMENSION)
    angles = torch.arange(_MAX_TOKENS)[:, None, None] * frequencies
    return torch.polar(torch.ones_like(angles), angles)
