"""Adapters in the encoder, and the one in the package."""

import json
from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer

from localizer import Encoder, EncoderError, Localizer
from localizer.cli.main import main
from localizer.core.progress import ignore_progress
from localizer.encoding.adapter import SHIPPED_ADAPTER, Adapter
from localizer.encoding.encoder import DEFAULT_ENCODER
from localizer.encoding.model_files import ModelFiles
from localizer.index.indexer import Indexer
from localizer.replay import runner
from localizer.replay.datasets import UNKNOWN_DATE, read_issues
from tests.support.tiny_encoder import save_tiny_encoder
from tests.support.tracker import write_rows


def test_locate_finds_a_function_by_meaning_with_the_adapter(data, adapter_file, monkeypatch):
    monkeypatch.setenv("LOCALIZER_ADAPTER", str(adapter_file))
    engine = Localizer(data / "other/emu")
    engine.index()
    results = [engine.locate(f"{word} {word}") for word in ("wipe", "cipher", "zoom")]
    assert [result.methods[0].name for result in results] == ["erase", "encrypt", "resize"]


def test_each_adapter_has_its_own_stored_vectors(encoder, adapter_file, tmp_path):
    adapter = Adapter.read(str(adapter_file))
    variants = {
        "copy": adapter,
        "factors": replace(adapter, factors={k: v * 2 for k, v in adapter.factors.items()}),
        "tokens": replace(adapter, manifest=replace(adapter.manifest, function_tokens=32)),
    }
    identities = {}
    for name, variant in variants.items():
        (tmp_path / name).write_bytes(variant.to_bytes())
        identities[name] = Encoder(adapter=tmp_path / name).identity
    assert identities["copy"] == Encoder(adapter=adapter_file).identity
    assert len({encoder.identity, *identities.values()}) == 4


def test_a_worker_process_loads_its_parents_adapter(data, adapter_file, home, monkeypatch):
    def get_identity(issue, request, pipeline):
        return pipeline.encoder.identity

    monkeypatch.setattr(runner, "MIN_PARALLEL_ISSUES", 1)
    encoder = Encoder(adapter=adapter_file)
    issues = read_issues(data / "validation.jsonl", UNKNOWN_DATE)[:1]
    source = runner.ReplaySource(
        Indexer(data / "other/emu", home, ignore_progress), home, encoder, []
    )
    options = runner.ReplayOptions()
    results = runner.replay_issues(get_identity, issues, source, options, ignore_progress, "")
    assert list(results) == [(issues[0].id, encoder.identity)]


def test_an_adapter_accepts_only_a_copy_of_its_base_model(adapter_file, tmp_path):
    assert Encoder(save_tiny_encoder(tmp_path / "copy"), adapter_file).dimension == 128
    with pytest.raises(EncoderError, match=r"^The adapter was trained on .* other weights"):
        Encoder(save_tiny_encoder(tmp_path / "other", seed=1), adapter_file).load()


def test_an_unreadable_adapter_is_rejected(adapter_file, tmp_path):
    adapter = Adapter.read(str(adapter_file))
    newer = replace(adapter, manifest=replace(adapter.manifest, text_format="words-99"))
    (tmp_path / "newer").write_bytes(newer.to_bytes())
    (tmp_path / "truncated").write_bytes(adapter_file.read_bytes()[:-1])
    save_file({"weight": torch.zeros(1)}, tmp_path / "no_manifest")
    for name, message in {
        "newer": "Upgrade Localizer",
        "truncated": "Cannot read the adapter",
        "no_manifest": "it has no manifest",
        "missing": "No such file",
    }.items():
        with pytest.raises(EncoderError, match=message):
            Encoder(adapter=tmp_path / name).load()


def test_evaluate_counts_issues_of_the_adapters_repositories(
    data, adapter_file, tmp_path, monkeypatch, capfd
):
    monkeypatch.setenv("LOCALIZER_ADAPTER", str(adapter_file))
    lines = [
        (data / f"{name}.jsonl").read_text().split("\n")[0] for name in ("training", "validation")
    ]
    rows = [json.loads(line) | {"created_at": "2024-06-01"} for line in lines]
    file = write_rows(tmp_path / "rows.jsonl", rows)
    assert main(["evaluate", str(file), "--repos", str(data)]) == 0
    assert "1 issue(s) were in the training data" in capfd.readouterr().err


def test_the_shipped_adapter_is_small_and_names_its_base():
    manifest = Adapter.read("shipped").manifest
    assert SHIPPED_ADAPTER.stat().st_size < 15_000_000
    assert manifest.base_model == DEFAULT_ENCODER and len(manifest.base_revision) == 40
    assert "pandas-dev/pandas" in manifest.repositories


def test_the_shipped_adapter_merges_as_transformers_would_run_it():
    texts = ["Customers never get the confirmation email", " mail / . send receipt : smtp deliver"]
    texts.append(" geometry / circle . area : radius pi")
    vectors = Encoder(DEFAULT_ENCODER, "shipped").embed(texts, 64).astype(float)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2]

    adapter = Adapter.read("shipped")
    files = ModelFiles(DEFAULT_ENCODER, True, adapter.manifest.base_revision)
    model = AutoModel.from_pretrained(files.find_directory(), dtype=torch.float32).requires_grad_(
        False
    )
    for name, weight in model.named_parameters():
        if f"{name}.up" in adapter.factors:
            weight += (
                adapter.factors[f"{name}.up"].float() @ adapter.factors[f"{name}.down"].float()
            )
    batch = AutoTokenizer.from_pretrained(files.find_directory(), pad_token="[PAD]")(
        texts, padding=True, return_tensors="pt"
    )
    expected = torch.nn.functional.normalize(model(**batch)[0][:, 0]).numpy()
    assert (vectors * expected).sum(axis=1).min() > 0.99
