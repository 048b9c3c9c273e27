"""`localizer train-encoder`, from files of issues to an adapter."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from filelock import FileLock

from localizer import Encoder
from localizer.cli.main import main
from localizer.core.errors import DataError
from localizer.core.storage import compute_cache_key
from localizer.encoding.adapter import Adapter
from localizer.encoding.text_formats import TEXT_FORMATS
from localizer.training.encoder import trainer
from localizer.training.encoder.batches import BatchSampler
from localizer.training.encoder.options import EncoderTrainingOptions
from localizer.training.encoder.sources import CorpusSource, read_sources, split_sources
from tests.encoder.conftest import run_command
from tests.support.tracker import write_rows


@pytest.fixture
def work_directory(trained_directory, tmp_path):
    """Holds the mined corpora, and no run."""
    shutil.copytree(trained_directory / "corpora", tmp_path / "work/corpora")
    return tmp_path / "work"


@pytest.fixture
def train(data, work_directory, capfd):
    def run_json(*options):
        capfd.readouterr()
        assert run_command(data, work_directory, "--json", *options) == 0
        return json.loads(capfd.readouterr().out)

    return run_json


def test_the_adapter_learns_synonyms_and_stops_on_a_plateau(data, trained_directory, capfd):
    assert run_command(data, trained_directory, "--json") == 0
    result = json.loads(capfd.readouterr().out)
    assert result["Validation"]["Base encoder"]["n"] == 8
    assert result["Validation"]["With the adapter"]["MRR"] > 0.9
    assert result["Paired change"]["With the adapter"]["MRR"]["low"] > 0.2
    assert result["converged"] and 3 < len(result["Epoch"]) < 30


def test_the_manifest_names_the_text_format_and_the_repositories(adapter_file, encoder_directory):
    manifest = Adapter.read(str(adapter_file)).manifest
    assert (manifest.base_model, manifest.base_revision) == (str(encoder_directory), None)
    assert (manifest.text_format, manifest.function_tokens) == ("words-1", 64)
    assert manifest.repositories == ["acme/elk", "acme/ox"]


def test_each_text_format_trains_from_the_same_cache_and_is_served(train, work_directory):
    corpora = set(work_directory.glob("corpora/*"))
    for name in EncoderTrainingOptions.__dataclass_fields__["text_format"].metadata["choices"]:
        result = train("--text-format", name, "--function-tokens", 40, "--max-steps", 1)
        served = Encoder(adapter=result["adapter"]).text_format
        assert served == replace(TEXT_FORMATS[name], report_tokens=256, function_tokens=40)
    assert set(work_directory.glob("corpora/*")) == corpora


def test_the_same_weights_are_validated_once(work_directory, train):
    expected = train("--max-steps", 1)
    base_and_adapter = list(work_directory.glob("scores/*"))
    assert len(base_and_adapter) == 2
    mtimes = [file.stat().st_mtime_ns for file in base_and_adapter]
    shutil.rmtree(work_directory / "runs")
    assert train("--max-steps", 1) == expected
    assert [file.stat().st_mtime_ns for file in base_and_adapter] == mtimes


def test_an_interrupted_run_resumes_to_the_same_adapter(data, work_directory, train, monkeypatch):
    expected = train("--max-epochs", 2)
    expected_factors = Adapter.read(expected["adapter"]).factors
    shutil.rmtree(work_directory / "runs")

    steps, train_step = [], trainer.AdapterTrainer._train_step

    def interrupt_once(self, step):
        steps.append(step)
        if len(steps) == 26:
            raise KeyboardInterrupt
        train_step(self, step)

    monkeypatch.setattr(trainer, "_CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(trainer.AdapterTrainer, "_train_step", interrupt_once)
    assert run_command(data, work_directory, "--max-epochs", 2) == 130
    assert train("--max-epochs", 2) == expected
    assert len(steps) == 41  # Two epochs of 20 steps, and the interrupted one.
    torch.testing.assert_close(
        Adapter.read(expected["adapter"]).factors, expected_factors, rtol=0, atol=0
    )


def test_more_epochs_extend_a_run_and_other_options_start_another(train):
    first, extended = train("--max-epochs", 1), train("--max-epochs", 2)
    assert not first["converged"] and extended["adapter"] == first["adapter"]
    assert list(extended["Epoch"]) == ["1", "2"]
    assert train("--max-epochs", 1, "--siblings", 0)["adapter"] != first["adapter"]


def test_max_steps_validates_an_unfinished_epoch(train):
    assert [row["Reports"] for row in train("--max-steps", 3)["Epoch"].values()] == [24]
    assert [row["Reports"] for row in train("--max-steps", 5)["Epoch"].values()] == [24, 40]


def test_negatives_are_refreshed_once_for_each_corpus_and_epoch(train, monkeypatch):
    repos, find = [], BatchSampler.find_nearest_negatives

    def record(self, generator):
        repos.append(self.repo)
        return find(self, generator)

    monkeypatch.setattr(BatchSampler, "find_nearest_negatives", record)
    train("--max-epochs", 2)
    assert sorted(repos) == ["acme/elk", "acme/elk", "acme/ox", "acme/ox"]


def test_init_continues_from_an_adapter(train, adapter_file):
    options = ("--max-epochs", 1, "--learning-rate", 1e-9)
    assert train(*options)["Epoch"]["1"]["MRR"] < 0.7
    assert train(*options, "--init", adapter_file)["Epoch"]["1"]["MRR"] > 0.9


def test_init_rejects_validation_on_the_adapters_repositories(data, adapter_file, tmp_path, capfd):
    arguments = [data / "validation.jsonl", "--validate", data / "training.jsonl"]
    arguments += ["--repos", data, "--work", tmp_path, "--init", adapter_file]
    assert main(["train-encoder", *map(str, arguments)]) == 1
    assert "was trained on acme/ox. Validate on other" in capfd.readouterr().err


def test_a_clone_is_needed_only_until_it_is_mined(data, work_directory, tmp_path, capfd):
    options = ("--repos", tmp_path / "deleted", "--mine-only")
    assert run_command(data, work_directory, *options) == 0
    assert not (work_directory / "runs").exists()
    shutil.copytree(data / "other", tmp_path / "deleted/other")
    assert run_command(data, tmp_path / "new", *options) == 1
    assert "lacks 2 clone(s), such as acme/" in capfd.readouterr().err
    assert len(list(tmp_path.glob("new/corpora/other+emu-*"))) == 1


@pytest.mark.parametrize("pattern", ["corpora/acme+ox-*", "runs/*/checkpoint.safetensors"])
def test_the_error_names_a_corrupt_file(data, trained_directory, tmp_path, capfd, pattern):
    [file] = shutil.copytree(trained_directory, tmp_path / "copy").glob(pattern)
    file.write_bytes(file.read_bytes()[:100])
    assert run_command(data, tmp_path / "copy") == 1
    assert str(file) in capfd.readouterr().err


def test_two_processes_cannot_share_a_run(data, trained_directory, adapter_file, capfd):
    with FileLock(adapter_file.with_name("lock")):
        assert run_command(data, trained_directory) == 1
    assert "Another process is training" in capfd.readouterr().err


@pytest.mark.parametrize(
    "options", [("--weights", 1, 2), ("--weights", "nan"), ("--rank", 0), ("--siblings", -1)]
)
def test_invalid_options_are_usage_errors(data, tmp_path, options):
    with pytest.raises(SystemExit, match="2"):
        run_command(data, tmp_path, *options)


def test_no_validation_or_excluded_repository_is_trained_on(data, caplog):
    ox, elk = read_sources(data / "training.jsonl", 0)
    commits = [CorpusSource(repo, (), 5) for repo in ("ACME/Ox", "report/set", "acme/yak")]
    split = split_sources([(s, 1) for s in (ox, elk, *commits)], [ox], ["Report/Set"], 3)
    assert [source.repo for source, _ in split.training] == ["acme/elk", "acme/yak"]
    assert [(s.repo, len(s.issues)) for s in split.validation] == [("acme/ox", 3)]
    assert "Not training on ACME/Ox, acme/ox, report/set" in caplog.text


def test_without_validation_data_whole_repositories_are_held_out(data):
    ox, elk = read_sources(data / "training.jsonl", 0)
    commits = [CorpusSource(source.repo, (), 5) for source in (ox, elk)]
    split = split_sources([(source, 1) for source in (ox, elk, *commits)], [], [], 100)
    [held_out] = split.validation
    assert {source.repo for source, _ in split.training} == {ox.repo, elk.repo} - {held_out.repo}
    with pytest.raises(DataError, match="No repository is left"):
        split_sources([(ox, 1)], [], [], 100)


@pytest.mark.parametrize(
    "content", [b"a/b\nc/d\n", b"\xef\xbb\xbfa/b\r\n\r\n  c/d \r\n", b"a/b\rc/d\ra/b"]
)
def test_a_list_of_repositories_accepts_a_bom_and_any_line_ends(tmp_path, content):
    (file := tmp_path / "repositories.TXT").write_bytes(content)
    assert read_sources(file, 7) == [CorpusSource("a/b", (), 7), CorpusSource("c/d", (), 7)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "names no repository"),
        (b"../outside", "is not like"),
        (b"https://github.com/a/b", "is not like"),
        ("a/b".encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_invalid_list_of_repositories_is_rejected(tmp_path, content, message):
    (file := tmp_path / "repositories.txt").write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_sources(file, 7)


def test_the_keys_of_stored_corpora_and_runs_are_stable(tmp_path):
    """A changed key would discard the mined corpora and the checkpoints of existing users."""
    row = {"id": "1", "repo": "a/b", "title": "Größe", "base_commit": "a" * 40}
    row |= {"files": ["a.py"], "lines": {"a.py": [[1, 2]]}}
    file = write_rows(tmp_path / "rows.jsonl", [row])
    sources = [*read_sources(file, 0), CorpusSource("a/b", (), 400)]
    assert [source.get_cache_file(tmp_path) for source in sources] == [
        tmp_path / "corpora/a+b-12e0ea646ca5d9e8529155b093edfa87.json.xz",
        tmp_path / "corpora/a+b-63e4cb961c3ad02a7d75c774c8fb557e.json.xz",
    ]
    assert compute_cache_key(EncoderTrainingOptions()) == "7b5f587e2a3fd7912092ca41679f436a"
