"""The transformer that embeds reports and functions. torch is imported on first use."""

import hashlib
import os
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
lazy from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
lazy import torch

from localizer.core.errors import EncoderError
from localizer.core.progress import Progress, ignore_progress
from localizer.encoding.adapter import Adapter, AdapterManifest
from localizer.encoding.text_formats import CODE_FORMAT, TextFormat, truncate_text
lazy from localizer.encoding.granite import GraniteNetwork, load_granite
lazy from localizer.encoding.model_files import DEFAULT_REVISION, ModelFiles
lazy from localizer.encoding.transformers_network import TransformersNetwork  # Takes seconds.

DEFAULT_ENCODER = "ibm-granite/granite-embedding-small-english-r2"
Vectors = NDArray[np.float16]


class Encoder:
    """A Hugging Face model, by name or directory. Threads and `Localizer`s may share one.

    `adapter` is a file that `train-encoder` wrote, `shipped` or `none`. By default, the default
    model has the shipped adapter, and other models have none.
    """

    def __init__(
        self,
        name: str | os.PathLike[str] | None = None,
        adapter: str | os.PathLike[str] | None = None,
    ) -> None:
        adapter = os.environ.get("LOCALIZER_ADAPTER", "").strip() if adapter is None else adapter
        self.name = _expand_home(name or os.environ.get("LOCALIZER_ENCODER") or DEFAULT_ENCODER)
        self.adapter = _expand_home(adapter)
        self._model: _LoadedModel | None = None
        self._lock = threading.Lock()

    def load(self, progress: Progress = ignore_progress) -> None:
        """Download and load the model now instead of on first use."""
        self._ensure_loaded(progress)

    @property
    def identity(self) -> str:
        """A hash of the weights and the adapter, which keys stored vectors and learned models."""
        return self._ensure_loaded().identity

    @property
    def dimension(self) -> int:
        return self._ensure_loaded().network.dimension

    @property
    def text_format(self) -> TextFormat:
        manifest = self._ensure_loaded().manifest
        return manifest.get_text_format() if manifest else CODE_FORMAT

    @property
    def training_repositories(self) -> Sequence[str]:
        manifest = self._ensure_loaded().manifest
        return manifest.repositories if manifest else ()

    def embed(self, texts: Sequence[str], max_tokens: int) -> Vectors:
        """Return a unit vector for the first `max_tokens` tokens of each of `texts`."""
        network = self._ensure_loaded().network
        truncated_texts = [truncate_text(text, max_tokens) for text in texts]
        with self._lock:  # The truncation length is state of the shared tokenizer.
            token_ids = network.tokenize(truncated_texts, max_tokens)
        return embed_token_ids(network, token_ids)

    def _ensure_loaded(self, progress: Progress = ignore_progress) -> _LoadedModel:
        with self._lock:
            if self._model is None:
                progress("Loading the encoder", 0, 1)
                adapter = Adapter.read(self.adapter) if self.adapter not in ("", "none") else None
                load = partial(_LoadedModel, adapter=adapter, use_default=not self.adapter)
                self._model = load_model(self.name, adapter, load)
                progress("Loading the encoder", 1, 1)
            return self._model


class _LoadedModel:
    def __init__(self, files: ModelFiles, adapter: Adapter | None, use_default: bool) -> None:
        revision = files.compute_revision()
        if use_default and revision == DEFAULT_REVISION:
            adapter = Adapter.read("shipped")
        granite = load_granite(files, adapter.merge_into if adapter else dict)
        self.network = granite or TransformersNetwork(files, adapter)
        self.manifest: AdapterManifest | None = adapter.manifest if adapter else None
        adapter_digests = [adapter.compute_digest()] if adapter else []
        key = revision, files.pools_first_token(), *adapter_digests
        self.identity = hashlib.sha256(repr(key).encode()).hexdigest()[:16]


def load_model[Model](
    name: str, adapter: Adapter | None, load: Callable[[ModelFiles], Model]
) -> Model:
    """Call `load` with the files of model `name`, at the revision that `adapter` was trained on."""
    revision = DEFAULT_REVISION if name == DEFAULT_ENCODER else None
    if adapter and adapter.manifest.base_model == name:
        revision = adapter.manifest.base_revision
    try:
        if name.startswith(("/", ".")) and not Path(name).is_dir():
            raise FileNotFoundError("no such directory")
        # transformers prefers a directory to a hub name, and the working directory is untrusted.
        if name == DEFAULT_ENCODER and Path(name).exists():
            raise FileExistsError(f"./{name} shadows the hub's model")
        try:  # Offline first, so that a downloaded model causes no request to the hub.
            return load(ModelFiles(name, True, revision))
        except EncoderError:
            raise
        except Exception:
            return load(ModelFiles(name, False, revision))
    except EncoderError:
        raise
    except Exception as error:  # The hub, HTTP and model libraries share no base class.
        raise EncoderError(
            f"Cannot download or load the encoder {name!r} ({_describe_root_cause(error)}). "
            "Check the network, or set LOCALIZER_ENCODER to a directory that contains the model."
        ) from error


def embed_token_ids(
    network: GraniteNetwork | TransformersNetwork, token_ids: Sequence[list[int]]
) -> Vectors:
    """Embed one batch on each core, which is faster than parallelizing each operation."""

    def embed_batch(indices: Sequence[int]) -> None:
        with torch.inference_mode():
            pooled = network([token_ids[index] for index in indices])
            vectors[list(indices)] = torch.nn.functional.normalize(pooled).half().cpu().numpy()

    vectors = np.empty((len(token_ids), network.dimension), np.float16)
    batches = list(network.split_batches([len(ids) for ids in token_ids]))
    core_count = torch.get_num_threads()
    if len(batches) > 1 and core_count > 1 and not torch.cuda.is_available():
        list(_get_thread_pool(core_count).map(embed_batch, batches))
    else:
        list(map(embed_batch, batches))
    return vectors


@cache
def _get_thread_pool(thread_count: int) -> ThreadPoolExecutor:
    """Return a pool in each of whose threads torch uses one core."""
    barrier = threading.Barrier(thread_count)

    def limit_thread(_: int) -> None:
        torch.get_num_threads()  # A thread's first call applies the default, so it comes first.
        torch.set_num_threads(1)
        barrier.wait()

    pool = ThreadPoolExecutor(thread_count, "encoder")
    try:
        list(pool.map(limit_thread, range(thread_count)))
    finally:
        barrier.abort()  # After Ctrl-C, no thread waits for one that never starts.
        torch.set_num_threads(thread_count)  # The last setting is the default of later threads.
    return pool


os.register_at_fork(after_in_child=_get_thread_pool.cache_clear)  # A fork copies no threads.


def _expand_home(path: str | os.PathLike[str]) -> str:
    text = os.fspath(path)
    return str(Path(text).expanduser()) if text.startswith("~/") else text


def _describe_root_cause(error: BaseException) -> str:
    while error.__cause__ and str(error.__cause__):
        error = error.__cause__
    return str(error).strip().partition("\n")[0].rstrip(".")[:200]
