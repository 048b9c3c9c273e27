"""Ranks all source functions of each validation issue's commit by cosine similarity."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from localizer.core.arrays import FloatArray, IntArray, factorize
from localizer.core.errors import DataError
from localizer.core.progress import Progress
from localizer.core.storage import compute_cache_key, create_private_directory, write_atomically
from localizer.encoding.text_formats import TextFormat
from localizer.replay.metrics import compute_metric_columns
from localizer.training.encoder.corpus import ValidationCorpus
from localizer.training.encoder.network import TokenIds, TrainableNetwork

type Scores = dict[str, FloatArray]  # By metric, a value for each issue.

_RECALL_CUTOFF = 30


class _TokenizedCorpus(NamedTuple):
    reports: list[TokenIds]
    functions: list[TokenIds]  # Distinct texts.
    indices: list[tuple[IntArray, IntArray]]  # Each report's candidates and positives.


class AdapterValidator:
    """Caches each corpus's scores in `work_directory`, since a CPU can take hours for all."""

    def __init__(
        self, files: list[Path], network: TrainableNetwork, work_directory: Path, progress: Progress
    ) -> None:
        self._network, self._progress = network, progress
        self._cache_directory = create_private_directory(work_directory / "scores")
        self._files = [file for file in files if ValidationCorpus.read(file).reports]
        self._corpora: dict[tuple[Path, TextFormat], _TokenizedCorpus] = {}
        if not self._files:
            raise DataError(
                "No validation issue changed a source function. Check the rows' lines and commits."
            )

    def compute_scores(self, text_format: TextFormat, task: str) -> Scores:
        """Score the network with its current factors, and report progress as `task`."""
        embed, parts = self._network.create_inference_function(), []
        token_limits = text_format.report_tokens, text_format.function_tokens
        model_key = self._network.compute_digest(), text_format.name, token_limits
        for done, file in enumerate(self._files):
            self._progress(task, done, len(self._files))
            scores_file = self._cache_directory / f"{compute_cache_key(model_key, file.name)}.json"
            if not scores_file.exists():
                if (file, text_format) not in self._corpora:
                    self._corpora[file, text_format] = self._tokenize_corpus(file, text_format)
                reports, functions, indices = self._corpora[file, text_format]
                cosines = (embed(reports) @ embed(functions).T).cpu().numpy()
                ranks = [
                    compute_ranks(row[candidates], row[positives])
                    for row, (candidates, positives) in zip(cosines, indices, strict=True)
                ]
                write_scores(scores_file, score_rankings(ranks))
            parts.append(read_scores(scores_file))
        self._progress(task, len(parts), len(parts))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _tokenize_corpus(self, file: Path, text_format: TextFormat) -> _TokenizedCorpus:
        corpus, name = ValidationCorpus.read(file), text_format.name
        reports, functions = [r.texts[name] for r in corpus.reports], corpus.functions[name]
        text_indices = factorize(functions)
        files = [text_indices[file_functions] for file_functions in corpus.files]
        return _TokenizedCorpus(
            self._network.tokenize(reports, text_format.report_tokens),
            self._network.tokenize(list(dict.fromkeys(functions)), text_format.function_tokens),
            [
                (np.concatenate([files[i] for i in report.files]), text_indices[report.positives])
                for report in corpus.reports
            ],
        )


def write_scores(file: Path, scores: Scores) -> None:
    write_atomically(file, json.dumps(scores, default=np.ndarray.tolist).encode())


def read_scores(file: Path) -> Scores:
    return {name: np.array(values) for name, values in json.loads(file.read_bytes()).items()}


def compute_ranks(candidate_scores: FloatArray, positive_scores: FloatArray) -> FloatArray:
    """Rank the positives among the candidates, which include them. Tied negatives rank first."""
    descending = -np.sort(-positive_scores)[:, None]
    negatives_ahead = (candidate_scores >= descending).sum(1) - (descending <= descending.T).sum(1)
    return np.asarray(negatives_ahead + np.arange(1.0, len(descending) + 1))


def score_rankings(rankings: Sequence[FloatArray]) -> Scores:
    metrics = compute_metric_columns(rankings)
    return {name: metrics[name] for name in ("MRR", "Top-1", "Top-10")} | {
        f"Top-{_RECALL_CUTOFF}": np.array([float(r[0] <= _RECALL_CUTOFF) for r in rankings]),
        f"Recall@{_RECALL_CUTOFF}": np.array([np.mean(r <= _RECALL_CUTOFF) for r in rankings]),
    }
