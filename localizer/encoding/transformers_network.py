"""Runs any model that transformers can load, on a GPU or a CPU."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from localizer.encoding.adapter import Adapter
from localizer.encoding.model_files import ModelFiles

_PADDING_MULTIPLE = 8
_TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 32_768}


def select_device() -> tuple[torch.device, bool]:
    """Return the GPU if there is one, else the CPU, and whether it supports bfloat16."""
    if torch.cuda.is_available():
        return torch.device("cuda"), torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.device("cpu"), bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def load_transformer(
    files: ModelFiles, dtype: torch.dtype, adapter: Adapter | None = None
) -> tuple[Any, Any]:
    """Return the tokenizer and the model, with `adapter` merged into its weights."""
    source = str(files.find_directory()) if files.offline else files.name
    options: dict[str, Any] = {
        "local_files_only": files.offline,
        "revision": files.pinned_revision,
        "trust_remote_code": False,
    }
    tokenizer = AutoTokenizer.from_pretrained(source, **options)
    # The adapter identifies its base model by the unrounded weights.
    model = AutoModel.from_pretrained(source, dtype=torch.float32 if adapter else dtype, **options)
    if adapter:
        model.load_state_dict(adapter.merge_into(model.state_dict()))
        for parameter in model.parameters():  # Buffers, such as RoPE's frequencies, stay float32.
            parameter.data = parameter.data.to(dtype)
    return tokenizer, model


def compute_padded_length(length: int, max_length: int) -> int:
    """Padding depends only on `length`, so that a text's vector does not depend on its batch."""
    return min(max_length, length + -length % _PADDING_MULTIPLE)


def pool_states(states: Tensor, mask: Tensor, pools_first_token: bool) -> Tensor:
    return states[:, 0].float() if pools_first_token else (states.float() * mask[..., None]).sum(1)


class TransformersNetwork:
    def __init__(self, files: ModelFiles, adapter: Adapter | None) -> None:
        self._pools_first_token = files.pools_first_token()
        device, has_bfloat16 = select_device()
        dtype = torch.bfloat16 if has_bfloat16 else torch.float32
        self._tokenizer, model = load_transformer(files, dtype, adapter)
        self._model = model.to(device).eval()
        self._max_tokens: int = self._tokenizer.model_max_length
        self.dimension: int = model.config.hidden_size

    def tokenize(self, texts: list[str], max_tokens: int) -> list[list[int]]:
        limit = min(max_tokens, self._max_tokens)
        return list(self._tokenizer(texts, truncation=True, max_length=limit)["input_ids"])

    def split_batches(self, lengths: Sequence[int]) -> Iterator[Sequence[int]]:
        by_length = defaultdict(list)
        for index, length in enumerate(lengths):
            by_length[compute_padded_length(length, self._max_tokens)].append(index)
        for length, indices in by_length.items():
            size = max(1, _TOKENS_PER_BATCH[self._model.device.type] // length)
            yield from batched(indices, size, strict=False)

    def __call__(self, texts: Sequence[list[int]]) -> Tensor:
        length = compute_padded_length(len(texts[0]), self._max_tokens)
        padding_id, device = self._tokenizer.pad_token_id or 0, self._model.device
        inputs = torch.tensor([ids + [padding_id] * (length - len(ids)) for ids in texts])
        mask = (torch.arange(length) < torch.tensor([[len(ids)] for ids in texts])).to(device)
        states: Tensor = self._model(input_ids=inputs.to(device), attention_mask=mask.long())[0]
        return pool_states(states, mask, self._pools_first_token)
