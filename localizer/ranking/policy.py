"""The reranker: an actor-critic policy that selects files and functions in turn, and then stops."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Thread
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from localizer.core.arrays import IntArray, factorize
from localizer.ranking.candidates import Candidates, Matrix

RELATION_COUNT = 9
NO_PARENT = -1
ROW_COST = 0.04  # As a fraction of the reward for a hit. So a row must be about this probable.
_MAX_STEPS, _HIDDEN_SIZE = 12, 32
# Scales the logits, so that sampled episodes stay close to the greedy one that users get.
_INVERSE_TEMPERATURE = 2
_MASKED_LOGIT, _MAX_Z_SCORE = -1e9, 5
_AFFIX = re.compile(r"^(?:test_|Test|Abstract|I(?=[A-Z][a-z]))|(?:[_.](?:test|spec)|Tests?|Impl)$")


class Observation(NamedTuple):
    """A row for each file of the shortlist and then for its best functions, by descending score."""

    log_probabilities: Matrix  # The softmax of the scores, among files or among functions.
    signals: Matrix
    parents: IntArray  # The row of a function's file, or NO_PARENT for a file.
    relations: Matrix  # Shape: (selected row, candidate row, RELATION_COUNT).


class ObservationBatch(NamedTuple):
    """Observations, padded to the same length."""

    log_probabilities: Tensor
    signals: Tensor
    parents: Tensor
    relations: Tensor
    is_row: Tensor

    @classmethod
    def from_observations(
        cls, observations: Sequence[Observation], device: torch.device
    ) -> ObservationBatch:
        lengths = [len(observation.parents) for observation in observations]

        def pad_field(field: int, axis_count: int = 1) -> Tensor:
            first = observations[0][field]
            shape = (max(lengths),) * axis_count + first.shape[axis_count:]
            padded = np.zeros((len(observations), *shape), first.dtype)
            for row, observation, length in zip(padded, observations, lengths, strict=True):
                row[(slice(length),) * axis_count] = observation[field]
            return torch.from_numpy(padded).to(device)

        is_row = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        log_probabilities, signals, parents = map(pad_field, range(3))
        relations = pad_field(3, axis_count=2)
        return cls(log_probabilities, signals, parents, relations, is_row.to(device))


class Episode(NamedTuple):
    """The first two axes of each tensor are (report, step). The last action index is the stop."""

    actions: Tensor
    log_probabilities: Tensor  # For every action.
    hidden_states: Tensor


class Policy(nn.Module):
    """Adds a correction to the rows' scores. Without one, it is a fixed cut-off at `ROW_COST`."""

    mean: Tensor
    std: Tensor
    correction_scale: Tensor
    can_stop: Tensor  # If false, it ranks files only, as in RLocator's decision process.

    def __init__(self, input_size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(input_size))
        self.register_buffer("std", torch.ones(input_size))
        self.register_buffer("correction_scale", torch.ones(()))
        self.register_buffer("can_stop", torch.tensor(True))
        self.input_projection = nn.Linear(input_size, _HIDDEN_SIZE)
        self.convolution = nn.Conv1d(_HIDDEN_SIZE, _HIDDEN_SIZE, 3, padding=1)
        self.lstm = nn.LSTMCell(_HIDDEN_SIZE, _HIDDEN_SIZE)
        self.state_projection = nn.Linear(_HIDDEN_SIZE, _HIDDEN_SIZE)
        self.relation_projection = nn.Linear(2 * RELATION_COUNT, _HIDDEN_SIZE, bias=False)
        self.actor = nn.Linear(_HIDDEN_SIZE, 1, bias=False)
        self.relation_head = nn.Linear(2 * RELATION_COUNT, 1, bias=False)
        # The critic is used only in training, so its 4 extra inputs can depend on the labels.
        self.critic = nn.Sequential(
            nn.Linear(_HIDDEN_SIZE + 4, _HIDDEN_SIZE), nn.ReLU(), nn.Linear(_HIDDEN_SIZE, 1)
        )
        nn.init.zeros_(self.actor.weight)
        nn.init.zeros_(self.relation_head.weight)
        self.to("cuda" if torch.cuda.is_available() else "cpu")

    @torch.inference_mode()
    def select_rows(self, observations: Sequence[Observation]) -> list[IntArray]:
        """Return, for each observation, the rows that are selected before the stop, in order."""
        batch = ObservationBatch.from_observations(observations, self.mean.device)
        actions = self.run_episode(batch).actions.cpu().numpy()
        return [rows[rows < batch.is_row.shape[1]] for rows in actions]

    def run_episode(self, batch: ObservationBatch, rng: torch.Generator | None = None) -> Episode:
        """Take the most probable action at each step, or sample one if `rng` is given.

        The first action is a file, and a function becomes available once its file is selected.
        """
        z_scores = ((batch.signals - self.mean) / self.std).clamp(-_MAX_Z_SCORE, _MAX_Z_SCORE)
        rows = self.input_projection(z_scores).relu() * batch.is_row[..., None]
        rows = rows + self.convolution(rows.transpose(1, 2)).transpose(1, 2)

        report_count, stop = batch.is_row.shape
        reports, indices = (torch.arange(n, device=rows.device) for n in (report_count, stop))
        state = cell = rows.new_zeros(report_count, _HIDDEN_SIZE)
        # Each row's relations to the last selected row, and to all, weighted by their probability.
        to_last = to_all = rows.new_zeros((report_count, stop, RELATION_COUNT))
        stop_logits = rows.new_full((report_count, 1), math.log(ROW_COST))
        is_available, steps = batch.is_row & (batch.parents == NO_PARENT), []
        for step in range(_MAX_STEPS):
            relations = torch.cat([to_last, to_all], dim=2)
            hidden = rows + self.relation_projection(relations)
            hidden = (hidden + self.state_projection(state)[:, None]).relu()
            correction = (self.actor(hidden) + self.relation_head(relations))[..., 0]
            logits = batch.log_probabilities + self.correction_scale * correction
            may_stop = ~is_available.any(dim=1, keepdim=True) | (self.can_stop & (step > 0))
            logits = _INVERSE_TEMPERATURE * torch.cat([logits, stop_logits], dim=1)
            is_masked = ~torch.cat([is_available, may_stop], dim=1)
            log_probabilities = logits.masked_fill(is_masked, _MASKED_LOGIT).log_softmax(dim=1)
            if rng:
                action = log_probabilities.exp().multinomial(1, generator=rng)
            else:
                action = log_probabilities.argmax(dim=1, keepdim=True)
            steps.append((action[:, 0], log_probabilities, state))
            if (action == stop).all():
                break
            is_child = batch.is_row & (batch.parents == action) & self.can_stop
            is_available = (is_available | is_child) & (indices != action) & (action != stop)
            row = action[:, 0].clamp(max=stop - 1)
            to_last = batch.relations[reports, row]
            to_all = to_all + 3 * batch.log_probabilities[reports, row, None, None].exp() * to_last
            state, cell = self.lstm(rows[reports, row], (state, cell))
        return Episode(*(torch.stack(parts, dim=1) for parts in zip(*steps, strict=True)))


def compute_relations(candidates: Candidates, files: IntArray) -> Matrix:
    """Return the relations between rows. `files` holds each row's index in `candidates`."""
    pairs = np.ix_(files, files)
    co_changes = candidates.co_change_counts[pairs].astype(np.float32)
    rates = co_changes / (co_changes.diagonal()[:, None] + 2)
    uses = np.log1p(candidates.uses[pairs], dtype=np.float32) / 2
    paths = (candidates.paths[index].rpartition("/") for index in files)
    directories, _, names = zip(*paths, strict=True)
    stems = [_AFFIX.sub("", name.rpartition(".")[0] or name) for name in names]
    equalities = [i[:, None] == i for i in (files, *map(factorize, (directories, names, stems)))]
    relations = [rates, rates.T, np.log1p(co_changes) / 3, uses, uses.T, *equalities]
    return np.stack(relations, axis=2, dtype=np.float32)


@contextmanager
def use_single_thread() -> Iterator[None]:
    """For small tensors: more threads gain little, and spin for minutes if the cores are shared."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        # That call also set the default for new threads, so another thread restores the default.
        (thread := Thread(target=torch.set_num_threads, args=(thread_count,))).start()
        thread.join()
        yield
    finally:
        torch.set_num_threads(thread_count)
