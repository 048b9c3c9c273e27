from dataclasses import replace

import numpy as np
import pytest
import torch

from localizer.core.settings import REWARD_NAMES
from localizer.evaluation.row_comparison import score_selections
from localizer.ranking.features import ROW_FEATURE_COUNT
from localizer.ranking.policy import (
    NO_PARENT,
    RELATION_COUNT,
    ROW_COST,
    Observation,
    ObservationBatch,
)
from localizer.replay.metrics import compute_metric_columns
from localizer.training.a2c import (
    RANKING_REWARDS,
    REWARD_SCALE,
    A2CParameters,
    compute_precision_rewards,
    compute_rlocator_rewards,
    compute_row_rewards,
    create_policy,
    fit_policy,
)
from localizer.training.outcomes import RowOutcome

PARAMETERS = A2CParameters("precision", epochs=25, learning_rate=0.02)


def compute_episode_rewards(reward_function, relevance):
    [rewards] = reward_function(torch.tensor([relevance], dtype=float), torch.tensor([4.0]))
    return rewards.tolist()


def create_observation(probabilities, parents=None):
    size = len(probabilities)
    return Observation(
        np.log(probabilities, dtype=np.float32),
        np.zeros((size, ROW_FEATURE_COUNT), np.float32),
        np.array(parents or [NO_PARENT] * size),
        np.zeros((size, size, RELATION_COUNT), np.float32),
    )


def create_example(seed, size=8):
    """The first file is gold. So is one that only its relation to the first file identifies."""
    rng = np.random.default_rng(seed)
    related = rng.integers(2, size)
    observation = create_observation(np.exp([0, *(-3 - 0.05 * np.arange(size - 1))]))
    observation.relations[0, related, 0] = 1
    observation.signals[:, :4] = rng.normal(size=(size, 4))
    return observation, np.isin(np.arange(size), [0, related])


def train_policy(create=create_example, **overrides):
    observations, labels = zip(*map(create, range(64)), strict=True)
    return fit_policy(create_policy(), observations, labels, replace(PARAMETERS, **overrides))


def test_the_rlocator_reward_matches_the_example_in_the_paper():
    rewards = compute_episode_rewards(compute_rlocator_rewards, [0, 0, 1, 0, 1, 1])
    assert round(rewards[-1], 2) == 2.14


def test_consecutive_hits_have_distance_one_and_a_miss_has_no_reward():
    rewards = compute_episode_rewards(compute_rlocator_rewards, [1, 1, 0])
    assert rewards == pytest.approx([3, 3 / np.log2(3), 0])


def test_the_precision_rewards_sum_to_the_average_precision():
    [average_precision] = compute_metric_columns([np.array([3, 5, 6, np.inf])])["MAP"]
    rewards = compute_episode_rewards(compute_precision_rewards, [0, 0, 1, 0, 1, 1])
    assert sum(rewards) == pytest.approx(REWARD_SCALE * average_precision)


def test_the_command_line_offers_every_reward():
    assert set(REWARD_NAMES) == {"rows", *RANKING_REWARDS}
    assert REWARD_NAMES[0] == A2CParameters().reward


def test_each_row_is_charged_and_only_the_first_hit_of_each_kind_is_rewarded():
    file, function, stop = [1, 0], [0, 1], [0, 0]
    is_shown = torch.tensor([[file, function, file, function, stop]], dtype=float)
    relevance = is_shown * torch.tensor([1, 0, 1, 1, 0])[:, None]
    [rewards] = compute_row_rewards(is_shown, relevance) / REWARD_SCALE
    assert rewards.tolist() == pytest.approx(
        [1 - ROW_COST, -ROW_COST, -ROW_COST, 0.95 - ROW_COST, 0]
    )


@pytest.mark.parametrize(
    ("probabilities", "parents", "expected"),
    [
        ([0.6, 0.3, 0.03], None, [0, 1]),
        ([0.02, 0.01], None, [0]),
        ([1], None, [0]),
        ([0.6, 0.1, 0.03, 0.5, 0.3, 0.2], [-1, -1, -1, 1, 2, 0], [0, 5, 1, 3]),
    ],
)
def test_an_untrained_policy_is_a_cutoff_and_selects_a_function_only_after_its_file(
    probabilities, parents, expected
):
    [rows] = create_policy().select_rows([create_observation(probabilities, parents)])
    assert rows.tolist() == expected


def test_the_policy_learns_when_to_stop_and_beats_a_cutoff_of_the_same_length():
    def create_stop_example(seed):
        """The scores are always the same. A signal shows whether the first file is right."""
        observation = create_observation([0.8, 0.08, 0.06, 0.01])
        observation.signals[:, 0] = seed % 4 == 3
        return observation, np.arange(4) == (0, 0, 0, 2)[seed % 4]

    policy = train_policy(create_stop_example, reward="rows")
    observations, labels = zip(*map(create_stop_example, range(4)), strict=True)
    outcomes = [
        RowOutcome(observation.log_probabilities, observation.parents, is_gold, rows)
        for observation, is_gold, rows in zip(
            observations, labels, policy.select_rows(observations), strict=True
        )
    ]
    cutoff, reranker = score_selections(outcomes)
    assert reranker["Files"][:3].tolist() == [1, 1, 1]
    assert reranker["Files"].sum() <= cutoff["Files"].sum()
    assert reranker["File hit"].mean() == 1 > cutoff["File hit"].mean()


@pytest.mark.parametrize("reward", RANKING_REWARDS)
def test_the_papers_policy_ranks_every_file_and_learns_from_relations(reward):
    observations, labels = zip(*map(create_example, range(100, 120)), strict=True)
    orders = train_policy(reward=reward).select_rows(observations)
    assert all(sorted(order) == list(range(8)) for order in orders)
    assert all(is_gold[order[:2]].all() for is_gold, order in zip(labels, orders, strict=True))


def test_the_selected_rows_are_distinct_and_independent_of_the_batch():
    policy = train_policy()
    observations = [create_example(size, size)[0] for size in (3, 8, 31)]
    for observation, rows in zip(observations, policy.select_rows(observations), strict=True):
        assert len(set(rows)) == len(rows) == min(len(observation.parents), 12)
        assert rows.tolist() == policy.select_rows([observation])[0].tolist()


def test_the_entropy_bonus_increases_the_policys_entropy():
    def measure_entropy(bonus):
        policy = train_policy(entropy=bonus)
        batch = ObservationBatch.from_observations([create_example(100)[0]], policy.mean.device)
        log_probabilities = policy.run_episode(batch).log_probabilities
        return -(log_probabilities.exp() * log_probabilities)[0, :2].sum()

    assert measure_entropy(1) > 2 * measure_entropy(0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_policy_trained_on_the_gpu_gives_the_same_order_on_the_cpu():
    policy, observations = train_policy(), [create_example(100)[0]]
    assert policy.mean.is_cuda
    assert (
        policy.select_rows(observations)[0].tolist()
        == policy.cpu().select_rows(observations)[0].tolist()
    )
