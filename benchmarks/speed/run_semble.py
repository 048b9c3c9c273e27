"""Runs in the peers' environment: `prepare MODEL`, `index TREE` or `search TREE REPORTS.json`."""

import json
import sys
import time
from importlib.metadata import version
from pathlib import Path

# Lazy, so that `index` is timed with only the imports that it needs.
lazy from huggingface_hub import hf_hub_download
lazy from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
lazy from model2vec import StaticModel
lazy from safetensors.numpy import load_file
lazy from semble import SembleIndex
lazy from semble.cache import save_index_to_cache
lazy from semble.utils import DEFAULT_MODEL_NAME
lazy from tokenizers import Tokenizer

_SUBSTITUTE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_DIMENSION = 256


def prepare_model(directory: str) -> None:
    try:
        model, origin = StaticModel.from_pretrained(DEFAULT_MODEL_NAME), DEFAULT_MODEL_NAME
    except HfHubHTTPError, LocalEntryNotFoundError:
        # A static model's speed depends on its dimension and tokenizer, not on its values.
        weights = load_file(hf_hub_download(_SUBSTITUTE_MODEL, "model.safetensors"))
        vectors = weights["embeddings.word_embeddings.weight"][:, :_DIMENSION].copy()
        tokenizer = Tokenizer.from_file(hf_hub_download(_SUBSTITUTE_MODEL, "tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        model = StaticModel(vectors, tokenizer, normalize=True)
        origin = f"a substitute of dimension {_DIMENSION}, cut from {_SUBSTITUTE_MODEL}"
    model.save_pretrained(directory)
    print(f"semble {version('semble')} with {origin}")
    print(f"sentence-transformers {version('sentence-transformers')}")


def build_index(tree: str) -> None:
    """Build and cache the index, as `semble search` does before its query."""
    save_index_to_cache(SembleIndex.from_path(tree), tree)


def time_searches(tree: str, reports_file: str) -> None:
    semble_index, seconds = SembleIndex.from_path(tree), []
    semble_index.search("warm up")
    for text in json.loads(Path(reports_file).read_text()):
        start = time.perf_counter()
        semble_index.search(text)
        seconds.append(time.perf_counter() - start)
    print(json.dumps(seconds))


if __name__ == "__main__":
    {"prepare": prepare_model, "index": build_index, "search": time_searches}[sys.argv[1]](
        *sys.argv[2:]
    )
