"""The resident process of `localizer locate`, and the engine that it keeps."""

import fcntl
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from localizer import Bundle, ReportError
from localizer.core import child_process
from localizer.core.progress import ignore_progress
from localizer.serving.engine_cache import EngineCache
from localizer.serving.query import Query
from localizer.serving.resident_client import get_socket_directory, query_resident_process
from localizer.training.bundle_store import ModelDirectories
from tests.support.fake_llm import FakeLlm
from tests.support.repos import SHOP
from tests.support.service import wait_until

TITLE = "`slugify` leaves a trailing hyphen"


@pytest.fixture
def processes(monkeypatch):
    """Enable the resident process. Return a function that lists the ids of those still running."""
    started, popen = [], subprocess.Popen

    def record_process(command, **options):
        process = popen(command, **options)
        if options.get("start_new_session"):
            started.append(process.pid)
        return process

    def list_running():
        options = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return [pid for pid in started if not os.waitid(os.P_PID, pid, options)]

    # `tmp_path` can exceed the length limit of a socket's path.
    with TemporaryDirectory(dir="/tmp") as directory:
        monkeypatch.setenv("XDG_RUNTIME_DIR", directory)
        monkeypatch.delenv("LOCALIZER_IDLE_SECONDS")
        monkeypatch.setattr(child_process, "Popen", record_process)
        # Other tests create caches in the checkout, which would count as an upgrade.
        root = Path(__file__).parents[2]
        monkeypatch.setattr(sys, "path", [path for path in sys.path if Path(path) != root])
        yield list_running
        for pid in list_running():
            os.killpg(pid, signal.SIGKILL)
        for pid in started:
            os.waitpid(pid, 0)


def create_query(repo, title=TITLE):
    return Query(str(repo), title, "", None, None, 10, True)


def send_query(query, progress=ignore_progress):
    return query_resident_process(query, progress)


def test_one_process_answers_as_a_new_engine_does(processes, shop, localizer, home, monkeypatch):
    tasks, query = set(), create_query(shop.path)
    assert send_query(query, lambda task, *_: tasks.add(task)) == query.locate(localizer(shop))
    assert "Loading the encoder" in tasks
    assert stat.S_IMODE(get_socket_directory().stat().st_mode) == 0o700
    [pid] = processes()

    commit = shop.commit({"shop/text.py": "\n" + SHOP["shop/text.py"]})
    (shop.path / "shop/text.py").write_text("\n\n" + SHOP["shop/text.py"])
    monkeypatch.chdir(shop.path / "shop")
    answer = send_query(create_query("."))
    assert (answer.result.commit, answer.work_tree.methods[0].start_line) == (commit, 6)

    with pytest.raises(ReportError, match="empty"):
        send_query(create_query(".", ""))
    monkeypatch.setenv("LOCALIZER_HOME", str(home / "other"))
    assert send_query(create_query(shop.path.as_uri())).result.commit == commit
    assert list(home.glob("other/clones/*")) and processes() == [pid]

    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not processes())
    with pytest.raises(ReportError):
        send_query(create_query(".", ""))
    assert len(processes()) == 1


def test_an_upgrade_or_a_setting_replaces_the_process(processes, shop, tmp_path, monkeypatch):
    (libraries := tmp_path / "site-packages").mkdir()
    monkeypatch.setattr(sys, "path", [*sys.path, str(libraries)])
    pids = set()
    for change in (
        lambda: None,
        lambda: (libraries / "upgraded.py").touch(),
        lambda: monkeypatch.setenv("LOCALIZER_IDLE_SECONDS", "2"),
    ):
        change()
        with pytest.raises(ReportError):
            send_query(create_query(shop.path, ""))
        wait_until(lambda: not pids.intersection(processes()))
        pids.update(processes())
    assert len(pids) >= 2
    wait_until(lambda: not processes())  # The last one is idle.


def test_the_process_stops_its_work_when_the_command_ends(processes, shop):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        send_query(create_query(shop.path), interrupt)
    wait_until(lambda: not processes())


def test_a_busy_or_shared_directory_is_not_used(processes, shop):
    (directory := get_socket_directory()).mkdir(0o700)
    descriptor = os.open(directory, os.O_DIRECTORY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    assert send_query(create_query(shop.path)) is None
    os.close(descriptor)
    directory.chmod(0o755)
    assert send_query(create_query(shop.path)) is None
    directory.rmdir()
    directory.symlink_to(Path(os.environ["XDG_RUNTIME_DIR"]))
    assert send_query(create_query(shop.path)) is None
    assert processes() == []


def test_an_engine_is_reused_until_its_model_or_clone_changes(shop, tmp_path, home, monkeypatch):
    shop.commit({"shop/new.py": "def create_order(): ...\n"})
    clone, engines = shop.clone(tmp_path / "clone", "--depth=1"), EngineCache()
    query = create_query(clone)

    def get_engine():
        return engines.call(query.repo, True, lambda engine: query.locate(engine) and engine)

    used = [get_engine()]
    shop.git("-C", str(clone), "commit", "--allow-empty", "--message", "Later")
    assert get_engine() is used[0]
    for change in (
        lambda: shop.git("-C", str(clone), "fetch", "--unshallow"),
        lambda: shutil.rmtree(home),
        lambda: monkeypatch.setattr(
            ModelDirectories, "load_bundle", lambda _: Bundle.from_model(None)
        ),
    ):
        change()
        used.append(get_engine())
        assert used[-1] is not used[-2] and get_engine() is used[-1]


def test_no_llm_applies_to_a_cached_engine(shop, monkeypatch):
    engines, query = EngineCache(), create_query(shop.path)
    with FakeLlm().serve() as llm:
        for name, value in llm.get_environment().items():
            monkeypatch.setenv(name, value)
        answers = [engines.call(query.repo, is_used, query.locate) for is_used in (True, False)]
    assert [answer.result.reranker for answer in answers] == ["llm", "local"]
