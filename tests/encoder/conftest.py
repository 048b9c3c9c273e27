"""Repositories whose reports describe a function only through synonyms of its name."""

import pytest

from localizer.cli.main import main
from tests.support.repos import Repo
from tests.support.tracker import write_rows

SYNONYMS = {
    "erase": "wipe",
    "fetch": "download",
    "sort": "arrange",
    "merge": "combine",
    "verify": "audit",
    "render": "display",
    "encrypt": "cipher",
    "resize": "zoom",
}


def create_repository(repos, name):
    """Return the rows of its issues, one for each function."""
    repo, stem = Repo(repos / name), name.partition("/")[2]
    source = "".join(f"def {function}(x):\n    return x\n" for function in SYNONYMS)
    commit = repo.commit({f"{stem}.py": source, "tests/test_all.py": "def test_all(): pass\n"})
    return [
        {
            "id": function,
            "repo": name,
            "title": f"{synonym} {synonym}",
            "base_commit": commit,
            "files": [f"{stem}.py"],
            "lines": {f"{stem}.py": [[2 * index + 2, 2 * index + 2]]},
        }
        for index, (function, synonym) in enumerate(SYNONYMS.items())
    ]


def run_command(data, work_directory, *options):
    return main(
        [
            *("train-encoder", str(data / "training.jsonl"), "--repos", str(data)),
            *("--validate", str(data / "validation.jsonl"), "--work", str(work_directory)),
            *("--rank", "16", "--learning-rate", "0.01", "--temperature", "0.1"),
            *("--batches-per-step", "1", "--weights", "10", *map(str, options)),
        ]
    )


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A directory with the clones and the files of issues."""
    directory = tmp_path_factory.mktemp("encoder_data")
    rows = [*create_repository(directory, "acme/ox"), *create_repository(directory, "acme/elk")]
    write_rows(directory / "training.jsonl", rows)
    write_rows(directory / "validation.jsonl", create_repository(directory, "other/emu"))
    return directory


@pytest.fixture(scope="session")
def trained_directory(data, tmp_path_factory, encoder_directory):
    """The work directory of a finished run."""
    work_directory = tmp_path_factory.mktemp("work")
    assert run_command(data, work_directory) == 0
    return work_directory


@pytest.fixture(scope="session")
def adapter_file(trained_directory):
    [file] = trained_directory.glob("runs/*/adapter.safetensors")
    return file
