"""Embedding throughput, compared with sentence-transformers in float32."""

import json
import random
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed.measure import print_row, run_command
from benchmarks.speed.workload import RandomEncoder, Workload
from localizer import Encoder, Localizer
from localizer.encoding.encoder import Vectors

_RUNNER = Path(__file__).with_name("run_encoder.py")
_SAMPLE_SIZE = 384
_AVX2_ONLY = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}


class _RecordingEncoder(RandomEncoder):
    def __init__(self) -> None:
        super().__init__()
        self.texts: list[str] = []

    def embed(self, texts: Sequence[str], max_tokens: int) -> Vectors:
        self.texts += texts
        return super().embed(texts, max_tokens)


def benchmark_embedding(workload: Workload) -> None:
    recorder = _RecordingEncoder()
    Localizer(
        workload.clone, home=workload.create_directory(workload.indexed_home), encoder=recorder
    ).index()
    texts = random.Random(0).sample(recorder.texts, min(_SAMPLE_SIZE, len(recorder.texts)))
    (texts_file := workload.temp_directory / "functions.json").write_text(json.dumps(texts))

    def measure_rate(
        python: str | Path, system: str, env: dict[str, str]
    ) -> tuple[float, np.ndarray]:
        """Return the functions embedded per second, and their vectors."""
        vectors_file = workload.temp_directory / "vectors.npy"
        max_tokens = str(recorder.text_format.function_tokens)
        arguments = system, Encoder().name, max_tokens, texts_file, vectors_file
        seconds = float(run_command(python, _RUNNER, *arguments, **env))
        return len(texts) / seconds, np.load(vectors_file)

    settings = {f"Embedding, of {len(recorder.texts):,} functions": {}}
    if torch.cpu.get_capabilities().get("avx512_bf16"):
        settings["  with AVX2 alone"] = _AVX2_ONLY
    for label, env in settings.items():
        peer_rate, peer_vectors = measure_rate(workload.peers.python, "peer", env)
        rate, vectors = measure_rate(sys.executable, "localizer", env)
        cosines = (vectors * peer_vectors).sum(axis=1)
        print_row(
            label,
            f"{rate:.1f} a second; peer {peer_rate:.1f}: {rate / peer_rate:.1f}x; "
            f"cosine {cosines.mean():.4f}, minimum {cosines.min():.4f}",
        )
