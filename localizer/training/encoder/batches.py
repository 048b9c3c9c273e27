"""Batches of reports from one repository, with their positives and hard negatives."""

import math
import random
from collections.abc import Sequence
from itertools import batched, chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from localizer.core.arrays import BoolArray, FloatArray, IntArray
from localizer.training.encoder.corpus import TrainingCorpus
from localizer.training.encoder.network import TokenIds, TrainableNetwork
from localizer.training.encoder.options import EncoderTrainingOptions

_NEAREST_NEGATIVE_COUNT = 24
_MIN_INCLUSION_PROBABILITY = 0.01  # Bounds the variance of the negatives' weights.


class ContrastiveBatch(NamedTuple):
    """The arrays have a row for each report and a column for each function."""

    reports: list[TokenIds]
    functions: list[TokenIds]
    is_positive: BoolArray
    negative_weights: FloatArray  # 0 for a function that the report's fix changed.


class BatchSampler:
    """Samples `corpus`, excluding the pairs that no first stage ranks within `max_rank`."""

    def __init__(
        self,
        corpus: TrainingCorpus,
        weight: float,
        network: TrainableNetwork,
        options: EncoderTrainingOptions,
    ) -> None:
        self.repo, self._weight = corpus.repo, weight
        self._network, self._options = network, options
        self.reports = [r for r in corpus.reports if min(r.positive_ranks) <= options.max_rank]
        self._groups = np.array(corpus.version_groups)
        report_texts = [report.texts[options.text_format] for report in self.reports]
        function_texts = corpus.functions[options.text_format]
        self._report_ids = network.tokenize(report_texts, options.report_tokens)
        self._function_ids = network.tokenize(function_texts, options.function_tokens)
        self._mean_probabilities = np.zeros(self._groups.max(initial=0) + 1)  # By version group.
        for index in range(len(self.reports)):
            for pool, count in self._list_pools(index, None):
                probability = min(1, count / max(1, len(pool))) / len(self.reports)
                self._mean_probabilities[self._groups[pool]] += probability

    def split_epoch(self, generator: random.Random) -> list[tuple[int, ...]]:
        """Return the report indices of each batch. A report occurs `weight` times on average."""
        count = len(self.reports)
        batches: list[tuple[int, ...]] = []
        for remaining in range(round(self._weight * count), 0, -max(count, 1)):
            sampled = generator.sample(range(count), min(count, remaining))
            batch_count = math.ceil(len(sampled) / self._options.batch_size)
            batches += batched(sampled, math.ceil(len(sampled) / batch_count), strict=False)
        return batches

    def find_nearest_negatives(self, generator: random.Random) -> Tensor:
        """Return the unchanged functions that the current model ranks highest for each report."""
        # One version of each function, since its versions would otherwise fill the list.
        shuffled = np.array(generator.sample(range(len(self._groups)), len(self._groups)))
        candidates = shuffled[np.unique(self._groups[shuffled], return_index=True)[1]]
        embed = self._network.create_inference_function()
        functions = embed([self._function_ids[i] for i in candidates.tolist()])
        cosines = embed(self._report_ids) @ functions.T
        is_changed = self._mask_changed(range(len(self.reports)), self._groups[candidates])
        cosines[torch.from_numpy(is_changed).to(cosines.device)] = -torch.inf
        nearest = cosines.topk(min(_NEAREST_NEGATIVE_COUNT, len(candidates))).indices
        return torch.from_numpy(candidates)[nearest.cpu()]

    def sample_batch(
        self, indices: Sequence[int], nearest_negatives: Tensor | None, generator: random.Random
    ) -> ContrastiveBatch:
        """Sample functions for the reports at `indices`. Each is a negative for the others."""
        pools = [self._list_pools(index, nearest_negatives) for index in indices]
        samples = [
            [generator.sample(pool, min(count, len(pool))) for pool, count in report_pools]
            for report_pools in pools
        ]
        functions = np.unique([*chain.from_iterable(chain.from_iterable(samples))])
        groups = self._groups[functions]
        is_positive = np.zeros((len(indices), len(functions)), np.bool_)
        # The probability that a function is in a report's batch: through the others, or itself.
        shared = (len(indices) - 1) * self._mean_probabilities[groups]
        probabilities = np.tile(shared, (len(indices), 1))
        for row, report_pools in enumerate(pools):
            is_positive[row, functions.searchsorted(samples[row][0])] = True
            for pool, count in report_pools[1:]:
                probabilities[row, np.isin(groups, self._groups[pool])] += count / max(1, len(pool))
        # Without these weights the model learns to prefer whatever is rarely sampled: weak matches.
        weights = 1 / probabilities.clip(_MIN_INCLUSION_PROBABILITY, 1)
        return ContrastiveBatch(
            [self._report_ids[index] for index in indices],
            [self._function_ids[function] for function in functions.tolist()],
            is_positive,
            np.where(self._mask_changed(indices, groups), 0, weights),
        )

    def _list_pools(
        self, index: int, nearest_negatives: Tensor | None
    ) -> list[tuple[list[int], int]]:
        """Return each list that a report samples from, with the count. Positives come first."""
        report, options = self.reports[index], self._options
        ranked = zip(report.positives, report.positive_ranks, strict=True)
        nearest = [] if nearest_negatives is None else nearest_negatives[index].tolist()
        return [
            (
                [function for function, rank in ranked if rank <= options.max_rank],
                options.positives,
            ),
            (report.siblings, options.siblings),
            (report.lexical_negatives, options.lexical_negatives),
            (nearest, options.model_negatives),
        ]

    def _mask_changed(self, indices: Sequence[int], groups: IntArray) -> BoolArray:
        """Mask every version of each report's changed functions, at any commit or path."""
        changed = (self._groups[self.reports[index].positives, None] for index in indices)
        return np.array([(groups == changed_groups).any(0) for changed_groups in changed])


def compute_contrastive_loss(
    batches: Sequence[ContrastiveBatch], network: TrainableNetwork, temperature: float
) -> Tensor:
    """Return the mean InfoNCE loss. A batch's weighted negatives stand for its whole corpus."""
    groups = [texts for batch in batches for texts in (batch.reports, batch.functions)]
    vectors = torch.split(network.embed(list(chain.from_iterable(groups))), list(map(len, groups)))
    losses = []
    for batch, reports, functions in zip(batches, vectors[::2], vectors[1::2], strict=True):
        logits = reports @ functions.T / temperature
        weights = np.array([batch.is_positive, batch.is_positive + batch.negative_weights])
        # One top-ranked positive is enough: a fix also changes functions that no report implies.
        positive, total = (logits + torch.from_numpy(weights).to(logits).log()).logsumexp(2)
        losses.append(total - positive)
    return torch.cat(losses).mean()
