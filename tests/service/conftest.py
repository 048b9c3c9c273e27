import pytest

from tests.support.fake_github import FakeGitHub
from tests.support.fake_gitlab import FakeGitLab
from tests.support.postgres import Postgres


@pytest.fixture(scope="module")
def forges():
    with FakeGitHub(False).serve() as github, FakeGitLab(False).serve() as gitlab:
        yield github, gitlab


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server
