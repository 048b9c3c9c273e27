import gc
import os

import pytest
from hypothesis import settings

from localizer import Encoder, Localizer, quiet_model_libraries
from tests.support.repos import SHOP, Repo
from tests.support.tiny_encoder import save_tiny_encoder

quiet_model_libraries()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)


def pytest_collection_modifyitems(items):
    """Run the slow directories first, so that parallel workers finish together."""
    order = {"service": 0, "learning": 1, "encoder": 1, "behaviour": 2, "web": 3, "engine": 4}
    items.sort(key=lambda item: order.get(item.path.parent.name, len(order)))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """The bot runs `gc.collect` after its jobs, which would traverse torch and the API specs."""
    if item.get_closest_marker("hypothesis"):
        gc.unfreeze()  # Hypothesis warns if `gc.get_referrers` misses a frozen reference.
    else:
        gc.collect()
        gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def encoder_directory(tmp_path_factory):
    """Save a tiny encoder, and isolate the tests from the user's Localizer and git settings."""
    directory = save_tiny_encoder(tmp_path_factory.mktemp("encoder"))
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("LOCALIZER_", "GIT_"))]:
            patch.delenv(name)
        patch.setenv("LOCALIZER_IDLE_SECONDS", "0")
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("LOCALIZER_ENCODER", str(directory))
        yield directory


@pytest.fixture(scope="session", autouse=True)
def replay_in_this_process():
    """Workers take seconds to import torch. Commands run as subprocesses still use them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("localizer.replay.runner.MIN_PARALLEL_ISSUES", 10_000)
        yield


@pytest.fixture(scope="session")
def encoder(encoder_directory):
    return Encoder(encoder_directory)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCALIZER_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


@pytest.fixture
def shop(repo):
    repo.commit(SHOP, "Start the shop")
    return repo


@pytest.fixture
def localizer(encoder):
    """A factory of `Localizer`s that share the tiny encoder."""
    return lambda source, **options: Localizer(source, encoder=encoder, **options)
