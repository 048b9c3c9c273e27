"""The commands that build the shipped model, on a small generated data set."""

import re

import pytest

from benchmarks import commit_training
from localizer import Bundle
from localizer.cli import build_model
from localizer.ranking.bundle import SHIPPED_MODEL_DIRECTORY
from localizer.signals.registry import FILE_WEIGHTS, METHOD_WEIGHTS
from localizer.training import shipped_model
from localizer.training.intent import LabeledText
from tests.support.tracker import create_training_project, write_rows

REPOSITORIES = ("acme/shop", "acme/store")


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    """Two repositories, each with six issues whose fix changes the function that they name."""
    directory, issues = tmp_path_factory.mktemp("dataset"), []
    for name in REPOSITORIES:
        _, rows = create_training_project(directory / name)
        for row in rows[:6]:
            path = f"views/{row['id']}.py"
            labels = {"files": [path], "functions": [f"{path}:show_{row['id']}"]}
            issues.append(row | labels | {"id": f"{name}#{row['id']}", "repo": name})
    write_rows(directory / "issues.jsonl", issues)
    return directory


@pytest.fixture
def run_command(dataset_directory, monkeypatch, capsys):
    monkeypatch.setenv("LOCALIZER_HOME", str(dataset_directory / "home"))  # Shares the examples.
    texts = [LabeledText("It crashes", "", True), LabeledText("How do I start?", "", False)] * 3
    monkeypatch.setattr(shipped_model, "read_written_texts", lambda: texts)

    def run(*options, main=build_model.main):
        data = dataset_directory / "issues.jsonl"
        main(list(map(str, [*options, "--repos", dataset_directory, data])))
        return capsys.readouterr().out

    return run


def test_ship_writes_a_model_with_the_shipped_files_and_features(run_command, tmp_path, encoder):
    output = run_command("ship", "--embed", REPOSITORIES[0], "--output", tmp_path / "model")
    assert output.startswith("Threshold ") and "The gain of complete embeddings" in output
    bundle, shipped = map(Bundle.from_directory, (tmp_path / "model", SHIPPED_MODEL_DIRECTORY))
    assert bundle.files.keys() == shipped.files.keys()
    model, expected = bundle.load_model(encoder.identity), shipped.load_model(None)
    for stage in ("shortlist", "methods"):
        [booster], [expected_booster] = (getattr(m, stage).boosters for m in (model, expected))
        assert booster.feature_names == expected_booster.feature_names
    [booster], [expected_booster] = (m.gate.trees.boosters for m in (model, expected))
    assert booster.feature_names == expected_booster.feature_names


def test_weights_prints_a_positive_weight_for_each_signal(run_command):
    output = run_command("weights", "--only", *REPOSITORIES)
    weights = re.findall(r"^  (\w+) (\S+)$", output, re.MULTILINE)
    assert [name for name, _ in weights] == [*FILE_WEIGHTS, *METHOD_WEIGHTS]
    assert all(float(weight) > 0 for _, weight in weights)
    assert output.count("Top-1 1.000") == 2


def test_the_commit_benchmark_does_not_train_on_commits_after_the_first_issue(
    run_command, tmp_path
):
    output = run_command("--work", tmp_path / "clones", "--sample", 2, main=commit_training.main)
    assert all(f"{name}: shipped model" in output for name in REPOSITORIES)
    assert "Top-1" in output


def test_the_intent_data_has_every_class():
    assert {text.is_defect for text in shipped_model.read_written_texts()} == {True, False}
    assert set(shipped_model.read_issue_kinds().values()) == {"defect", "request", "question"}


def test_ship_rejects_an_unknown_repository_to_embed(run_command):
    with pytest.raises(SystemExit, match="no issues: acme/shpo"):
        run_command("ship", "--embed", "acme/shpo")
