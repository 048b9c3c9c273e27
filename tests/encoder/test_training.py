"""Batches, the loss, the validation metrics and the trainable network."""

import math
import random

import numpy as np
import pytest
import torch

from localizer import Encoder
from localizer.encoding.adapter import Adapter
from localizer.encoding.encoder import DEFAULT_ENCODER, load_model
from localizer.encoding.model_files import ModelFiles
from localizer.training.encoder.batches import BatchSampler, compute_contrastive_loss
from localizer.training.encoder.corpus import TrainingCorpus, TrainingReport
from localizer.training.encoder.network import TrainableNetwork
from localizer.training.encoder.options import EncoderTrainingOptions
from localizer.training.encoder.validation import compute_ranks, score_rankings

FUNCTIONS = ["erase disk", "erase disks", "erase cache", "render page", "sort rows"]
VERSION_GROUPS = [0, 0, 1, 2, 3]


@pytest.fixture
def network(encoder_directory):
    return TrainableNetwork(ModelFiles(str(encoder_directory), True))


def create_report(text, *fields):
    return TrainingReport({"words-1": text}, *fields)


def create_sampler(network, reports, weight=1, **options):
    corpus = TrainingCorpus("acme/shop", {"words-1": FUNCTIONS}, VERSION_GROUPS, reports)
    return BatchSampler(corpus, weight, network, EncoderTrainingOptions(**options))


def test_a_pair_beyond_max_rank_is_neither_a_positive_nor_a_negative(network):
    noisy = create_report("sort", [4], [11], [], [])
    mixed = create_report("erase", [0, 3], [10, 11], [2], [3])
    sampler = create_sampler(network, [noisy, mixed], max_rank=10)
    assert sampler.reports == [mixed]
    batch = sampler.sample_batch([0], None, random.Random(0))
    assert batch.is_positive.tolist() == [[True, False, False]]
    assert (batch.negative_weights > 0).tolist() == [[False, True, False]]


def test_a_negative_is_weighted_by_the_inverse_of_its_sampling_probability(network):
    reports = [create_report("erase", [0], [1], [2], [3, 4])]
    batch = create_sampler(network, reports, lexical_negatives=1).sample_batch(
        [0], None, random.Random(0)
    )
    assert batch.negative_weights.tolist() == [[0, 1, 2]]


def test_another_version_of_a_changed_function_is_not_a_negative(network):
    reports = [create_report("erase disk", [version], [1], [], [2]) for version in (0, 1)]
    sampler = create_sampler(network, reports)
    batch = sampler.sample_batch([0, 1], None, random.Random(0))
    assert (batch.negative_weights > 0).tolist() == [[False, False, True]] * 2
    assert sampler.find_nearest_negatives(random.Random(0))[:, 0].tolist() == [2, 2]


@pytest.mark.parametrize(("weight", "expected_count"), [(0.4, 4), (1, 10), (2.5, 25)])
def test_an_epoch_follows_the_weight_and_repeats_no_report_in_a_batch(
    network, weight, expected_count
):
    reports = [create_report("erase", [0], [1], [], [])] * 10
    batches = create_sampler(network, reports, weight, batch_size=4).split_epoch(random.Random(0))
    assert sum(map(len, batches)) == expected_count
    assert all(len(set(batch)) == len(batch) <= 4 for batch in batches)


def test_the_loss_is_the_cross_entropy_of_the_positives(network):
    sampler = create_sampler(network, [create_report("erase", [0], [1], [2], [3])])
    batch = sampler.sample_batch([0], None, random.Random(0))
    logits = (network.embed(batch.reports) @ network.embed(batch.functions).T)[0] / 0.5
    expected = -math.log(logits.softmax(0)[0])
    assert compute_contrastive_loss([batch], network, 0.5).item() == pytest.approx(expected, 0.02)


def test_training_and_serving_compute_the_same_vectors(network, adapter_file):
    texts = ["wipe", "erase the disk " * 30, "zoom in", "a report of a medium length, \ud800"]
    adapter = Adapter.read(str(adapter_file))
    network.set_factors({name: f.to(network.device) for name, f in adapter.factors.items()})
    trained = network.embed(network.tokenize(texts, 40)).detach().cpu().numpy()
    served = Encoder(adapter=adapter_file).embed(texts, 40)
    assert (trained * served).sum(axis=1).min() > 0.99
    assert (trained * Encoder().embed(texts, 40)).sum(axis=1).min() < 0.9


@pytest.mark.parametrize("max_stored_tokens", [0, 10_000], ids=["recomputed", "stored"])
def test_the_factors_gradient_predicts_the_change_of_the_output(network, max_stored_tokens):
    network._max_stored_tokens, network._uses_bfloat16 = max_stored_tokens, False
    generator = torch.Generator().manual_seed(0)

    def create_random(like):
        return 0.1 * torch.randn(like.shape, generator=generator).to(network.device)

    def compute_cosine(factors):
        network.set_factors(factors)
        first, second = network.embed(network.tokenize(FUNCTIONS[2:4], 16))
        return first @ second

    shapes = network.create_factors(rank=4, layer_count=1)
    factors = {name: create_random(like).requires_grad_() for name, like in shapes.items()}
    compute_cosine(factors).backward()
    steps = {name: 0.01 * create_random(factor) for name, factor in factors.items()}
    after, before = (
        compute_cosine({name: factors[name] + sign * steps[name] for name in factors}).item()
        for sign in (1, -1)
    )
    predicted = sum((factors[name].grad * steps[name]).sum().item() for name in factors)
    assert predicted == pytest.approx((after - before) / 2, rel=0.02)


def test_the_default_encoder_is_trained_as_it_is_served():
    """Serving it has its own tokenizer call and its own network, on a CPU."""
    texts = [" cart . total price : discount", "The total is wrong. " * 40]
    served = Encoder(DEFAULT_ENCODER, "none").embed(texts, 96)
    network = load_model(DEFAULT_ENCODER, None, TrainableNetwork)
    for embed in (network.embed, network.create_inference_function()):
        assert (embed(network.tokenize(texts, 96)).cpu().numpy() * served).sum(1).min() > 0.995


def test_a_tie_counts_against_the_changed_function():
    candidates = np.array([0.9, 0.8, 0.8, 0.5, 0.5, 0.1])
    assert compute_ranks(candidates, np.array([0.5, 0.8, 0.5])).tolist() == [3, 4, 5]


def test_recall_is_the_fraction_of_changed_functions_in_the_first_30():
    scores = score_rankings([np.array([2.0, 30, 31, 500]), np.array([31.0])])
    assert scores["MRR"].tolist() == [0.5, 1 / 31]
    assert (scores["Recall@30"].tolist(), scores["Top-30"].tolist()) == ([0.5, 0], [1, 0])
