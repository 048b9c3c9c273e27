import json

import pytest

from localizer.core.issues import select_fixed_issues
from localizer.core.progress import ignore_progress
from localizer.index.indexer import Indexer
from localizer.pipeline.pipeline import Pipeline
from localizer.replay import runner
from localizer.replay.datasets import parse_issues
from localizer.replay.runner import ReplayOptions, create_replay_request
from localizer.training.examples import build_example
from tests.support.tracker import create_training_project


@pytest.fixture(scope="session")
def training_project(tmp_path_factory):
    return create_training_project(tmp_path_factory.mktemp("repos") / "acme" / "shop")


@pytest.fixture(scope="session")
def project(training_project):
    return training_project[0]


@pytest.fixture(scope="session")
def rows(training_project):
    return training_project[1]


@pytest.fixture
def create_issue():
    def parse_row(**row):
        defaults = {"title": "The kettle leaks", "created_at": "2024-03-01", "files": []}
        return parse_issues([json.dumps(defaults | row)], "rows")[0]

    return parse_row


@pytest.fixture
def create_indexer(home):
    return lambda repo: Indexer(repo, home, ignore_progress)


@pytest.fixture
def replay_example(create_indexer, encoder):
    def replay(repo, issue, known=(), **options):
        pipeline = Pipeline(create_indexer(repo), encoder, select_fixed_issues(known))
        request = create_replay_request(issue, pipeline, ReplayOptions(**options))
        return build_example(issue, request, pipeline, ReplayOptions(**options))

    return replay


@pytest.fixture
def replayed_ids(monkeypatch):
    """The ids of the issues that are replayed in this process, in order."""
    ids = []

    def record_id(issue, *arguments):
        ids.append(issue.id)
        return create_replay_request(issue, *arguments)

    monkeypatch.setattr(runner, "create_replay_request", record_id)
    return ids
