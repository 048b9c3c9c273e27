import pytest

from tests.behaviour.conftest import empty_database, forge, harness
from tests.support.fake_llm import FakeLlm
from tests.web.conftest import web

__all__ = ["empty_database", "forge", "harness", "web"]


@pytest.fixture
def llm(monkeypatch):
    """Request it before `harness`, which reads the environment."""
    with FakeLlm().serve() as fake:
        for name, value in fake.get_environment().items():
            monkeypatch.setenv(name, value)
        yield fake
    assert fake.responders == []
