"""Trains the reranker by advantage actor-critic (A2C), with an entropy bonus."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from localizer.core.arrays import BoolArray, FloatArray
from localizer.ranking.features import ROW_FEATURE_COUNT
from localizer.ranking.policy import (
    NO_PARENT,
    ROW_COST,
    Episode,
    Observation,
    ObservationBatch,
    Policy,
)

REWARD_SCALE = 3  # RLocator's M.
_BATCH_SIZE, _EPISODES_PER_REPORT = 32, 4
_CRITIC_WEIGHT = 0.5
_RANK_DISCOUNT = 0.95  # For each earlier row of the same kind, so that the order matters too.
_MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class A2CParameters:
    reward: str = "rows"
    entropy: float = 0.01
    epochs: float = 4
    learning_rate: float = 2e-3
    weight_decay: float = 0.5


def compute_rlocator_rewards(relevance: Tensor, gold_count: Tensor) -> Tensor:
    """RLocator's equations 1 and 3. Equation 2 penalizes repeats, which masking rules out."""
    steps = torch.arange(1, relevance.shape[1] + 1, device=relevance.device)
    hits = relevance.cumsum(dim=1)
    # The misses since the first hit, divided by the number of gaps between hits.
    distance = (steps - (hits == 0).sum(dim=1, keepdim=True) - hits) / (hits - 1).clamp(min=1)
    discount = torch.log2(steps + 1) * torch.where(distance > 0, distance, 1)
    return REWARD_SCALE * relevance / discount


def compute_precision_rewards(relevance: Tensor, gold_count: Tensor) -> Tensor:
    """An episode's rewards sum to `REWARD_SCALE` times its average precision."""
    steps = torch.arange(1, relevance.shape[1] + 1, device=relevance.device)
    return REWARD_SCALE * relevance * relevance.cumsum(dim=1) / steps / gold_count[:, None]


# These rank files only, with no stop. `relevance` and the rewards have the shape (episode, step).
RANKING_REWARDS = {"precision": compute_precision_rewards, "rlocator": compute_rlocator_rewards}


def compute_row_rewards(is_shown: Tensor, relevance: Tensor) -> Tensor:
    """Reward the first hit among files and the first among functions, and charge for each row.

    The arguments have the shape (episode, step, kind of row).
    """
    is_first_hit = relevance * (relevance.cumsum(dim=1) == 1)
    discounts = _RANK_DISCOUNT ** (is_shown.cumsum(dim=1) - 1)
    return REWARD_SCALE * (is_first_hit * discounts - ROW_COST * is_shown).sum(dim=2)


class _LabeledEpisode(NamedTuple):
    """`gold` has a value for each action, and the others one for each step and kind of row."""

    gold: Tensor
    is_shown: Tensor
    relevance: Tensor

    @classmethod
    def from_actions(
        cls, actions: Tensor, batch: ObservationBatch, gold: Tensor
    ) -> _LabeledEpisode:
        is_file = batch.parents == NO_PARENT
        kinds = pad(torch.stack([is_file, ~is_file], dim=2).float(), (0, 0, 0, 1))
        is_shown, gold = kinds.gather(1, actions[..., None].expand(-1, -1, 2)), pad(gold, (0, 1))
        return cls(gold, is_shown, is_shown * gold.gather(1, actions)[..., None])

    def compute_rewards(self, name: str, batch: ObservationBatch) -> Tensor:
        if name not in RANKING_REWARDS:
            return compute_row_rewards(self.is_shown, self.relevance)
        gold_count = (self.gold[:, :-1] * (batch.parents == NO_PARENT)).sum(dim=1)
        return RANKING_REWARDS[name](self.relevance[..., 0], gold_count.clamp(min=1))


def create_policy() -> Policy:
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return Policy(ROW_FEATURE_COUNT)


def _stack_examples(
    observations: Sequence[Observation], labels: Sequence[BoolArray], device: torch.device
) -> tuple[ObservationBatch, Tensor]:
    gold = pad_sequence([torch.tensor(is_gold) for is_gold in labels], batch_first=True)
    return ObservationBatch.from_observations(observations, device), gold.to(device).float()


@torch.inference_mode()
def compute_returns(
    policy: Policy, observations: Sequence[Observation], labels: Sequence[BoolArray], reward: str
) -> FloatArray:
    """Return the total reward of each observation's greedy episode."""
    batch, gold = _stack_examples(observations, labels, policy.mean.device)
    episode = _LabeledEpisode.from_actions(policy.run_episode(batch).actions, batch, gold)
    return episode.compute_rewards(reward, batch).sum(dim=1).double().cpu().numpy()


def fit_policy(
    initial: Policy,
    observations: Sequence[Observation],
    labels: Sequence[BoolArray],
    parameters: A2CParameters,
) -> Policy:
    """Return a trained copy of `initial`. `labels` marks each observation's gold rows."""
    policy, device = deepcopy(initial), initial.mean.device
    policy.can_stop.fill_(parameters.reward not in RANKING_REWARDS)
    if not observations:
        return policy
    data, gold = _stack_examples(observations, labels, device)
    if not policy.actor.weight.any():  # It is untrained, so its input scaling can still change.
        signals = data.signals[data.is_row]
        policy.mean, policy.std = signals.mean(dim=0), signals.std(dim=0) + 0.05
    policy.correction_scale.fill_(1)

    update_count = int(np.ceil(parameters.epochs * len(gold) / _BATCH_SIZE))
    optimizer = torch.optim.AdamW(
        policy.parameters(), parameters.learning_rate, weight_decay=parameters.weight_decay
    )
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, update_count)
    rng = torch.Generator(device).manual_seed(0)
    for _ in range(update_count):
        rows = torch.randint(len(gold), (_BATCH_SIZE,), generator=rng, device=device)
        rows = rows.repeat_interleave(_EPISODES_PER_REPORT)
        batch = ObservationBatch(*(tensor[rows] for tensor in data))
        episode = policy.run_episode(batch, rng)
        loss = _compute_loss(policy, episode, batch, gold[rows], parameters)
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(policy.parameters(), _MAX_GRADIENT_NORM)
        optimizer.step()
        scheduler.step()
    return policy


def _compute_loss(
    policy: Policy,
    episode: Episode,
    batch: ObservationBatch,
    gold: Tensor,
    parameters: A2CParameters,
) -> Tensor:
    actions, log_probabilities, hidden_states = episode
    steps = torch.arange(actions.shape[1], device=gold.device).expand_as(actions)
    labeled = _LabeledEpisode.from_actions(actions, batch, gold)
    is_step = steps <= labeled.is_shown.sum(dim=(1, 2))[:, None]  # The stop is a step too.
    returns = labeled.compute_rewards(parameters.reward, batch).flip(1).cumsum(dim=1).flip(1)

    probabilities = log_probabilities.exp()
    hit_probability = (probabilities.detach() * labeled.gold[:, None]).sum(dim=2, keepdim=True)
    has_hit = (labeled.relevance.cumsum(dim=1) - labeled.relevance).clamp(max=1)
    inputs = hidden_states.detach(), hit_probability, has_hit, 1 / (steps[..., None] + 1)
    values = REWARD_SCALE * policy.critic(torch.cat(inputs, dim=2))[..., 0] * is_step
    advantages = (returns - values).detach()
    # A leave-one-out baseline over the same report's other episodes reduces the variance.
    grouped = advantages.view(-1, _EPISODES_PER_REPORT, advantages.shape[1])
    baseline = (grouped.sum(dim=1, keepdim=True) - grouped) / (_EPISODES_PER_REPORT - 1)
    advantages = advantages - baseline.view_as(advantages)

    action_log_probabilities = log_probabilities.gather(2, actions[..., None])[..., 0]
    entropy = -(probabilities * log_probabilities).sum(dim=2) / (steps + 1)
    losses = _CRITIC_WEIGHT * (returns - values) ** 2 - advantages * action_log_probabilities
    total: Tensor = ((losses - parameters.entropy * entropy) * is_step).sum(dim=1).mean()
    return total
