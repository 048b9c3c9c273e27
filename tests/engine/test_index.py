"""The index is content-keyed and resumable, and its state never changes a ranking."""

import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import faiss
import pytest

from localizer import EMBEDDING_TASK, Encoder, Localizer, StorageError
from tests.support.repos import SHOP, get_file_paths
from tests.support.tiny_encoder import save_tiny_encoder

REPORT = "The discount makes the total price negative"


class ProgressRecorder(dict):
    def __call__(self, task, done, total):
        self[task] = total


@pytest.fixture
def large_repo(repo):
    padding = "# A comment that makes the file large enough to be parsed in parallel.\n" * 600
    body = "".join(f"def step_{n}(order):\n    return order.price\n" for n in range(2))
    repo.commit(SHOP | {f"lib/part{n}.py": f"{padding}{body}# {n}\n" for n in range(120)})
    return repo


def test_only_new_content_is_parsed_and_embedded(localizer, shop):
    localizer(shop).index()
    edited = SHOP["shop/text.py"].replace("[:limit]", "[: limit - 1]")
    shop.commit({"shop/text.py": f"\n\n{edited}", "README.md": None, "ABOUT.md": SHOP["README.md"]})
    tasks = ProgressRecorder()
    localizer(shop, progress=tasks).index()
    assert tasks == {"Indexing files": 1, "Reading history": 1, "Embedding functions": 1}


def test_other_commits_and_queries_do_not_change_a_ranking(localizer, shop, tmp_path):
    first = shop.git("rev-parse", "HEAD")
    expected = localizer(shop, home=tmp_path / "fresh").locate(REPORT)
    shop.commit({"shop/discount.py": "def negative_total_price(): pass\n"}, f"Fix: {REPORT}")
    engine = localizer(shop)
    engine.index()
    engine.locate("slugify and send_receipt", ref=first)
    result = engine.locate(REPORT, ref=first)
    assert (result.files, result.methods) == (expected.files, expected.methods)
    assert expected.embeddings == "on-demand"


def test_index_without_literal_columns_keeps_embeddings_and_history(localizer, shop, home):
    localizer(shop).index()
    expected = localizer(shop).locate(REPORT)
    [index] = home.glob("indexes/*/index-1.sqlite")
    with closing(sqlite3.connect(index)) as database, database:
        database.execute("ALTER TABLE documents_3 RENAME TO documents")
        for column in ("literal_lines", "messages", "message_words", "literal_keys"):
            database.execute(f"ALTER TABLE documents DROP COLUMN {column}")
    tasks = ProgressRecorder()
    assert localizer(shop, progress=tasks).locate(REPORT) == expected
    assert (list(tasks), expected.embeddings) == (["Indexing files"], "complete")


def test_faiss_finds_a_function_without_matching_terms(localizer, repo):
    distractors = {f"app/{n:02}.py": f"def fail_{n}(): error()\n" for n in range(60)}
    repo.commit(distractors | {"zq.py": "def xqzvjkwxqzvjkw(): xqzvjkwxqzvjkwxqzvjkw\n"})
    engine = localizer(repo)

    def get_state_and_reason():
        result = engine.locate("error xqzvjkwxqzvjkwxqzvjkwxqzvjkw", top=100)
        return result.embeddings, result.files[get_file_paths(result).index("zq.py")].reasons[0]

    assert get_state_and_reason() == ("on-demand", "nothing in the report points here")
    engine.index()
    state, reason = get_state_and_reason()
    assert state == "complete"
    assert reason.startswith("`xqzvjkwxqzvjkw` reads like the report")


def test_a_gpu_is_index_types_a_flat_index_with_the_same_answers(
    localizer, large_repo, monkeypatch
):
    localizer(large_repo).index()
    has_gpu, copy_to_gpu, index_types = faiss.get_num_gpus(), faiss.index_cpu_to_all_gpus, []

    def record_copy(index, ngpu):
        index_types.append(type(index))
        return copy_to_gpu(index, ngpu=ngpu) if has_gpu else index

    monkeypatch.setattr(faiss, "index_cpu_to_all_gpus", record_copy)
    results = []
    for count in (0, 1):
        monkeypatch.setattr(faiss, "get_num_gpus", lambda count=count: count)
        results.append(localizer(large_repo).locate(REPORT))
    assert (index_types, results[0]) == ([faiss.IndexFlatIP], results[1])


def test_each_encoder_has_its_own_vectors(localizer, shop, tmp_path):
    localizer(shop).index()
    other = Encoder(save_tiny_encoder(tmp_path / "other", seed=1))
    expected = Localizer(shop, home=tmp_path / "fresh", encoder=other).locate(REPORT)
    assert Localizer(shop, encoder=other).locate(REPORT) == expected


@pytest.mark.parametrize("task", ["Indexing files", "Embedding functions"])
def test_killed_build_resumes(localizer, large_repo, tmp_path, task):
    script = f"""
import os, sys, localizer
def kill_group(task, done, total):
    if task == {task!r} and done:
        os.killpg(0, 9)
localizer.Localizer(sys.argv[1], progress=kill_group).index()
"""
    assert (
        subprocess.run([sys.executable, "-c", script, large_repo], process_group=0).returncode == -9
    )
    resumed, fresh = ProgressRecorder(), ProgressRecorder()
    engines = (
        localizer(large_repo, progress=resumed),
        localizer(large_repo, home=tmp_path, progress=fresh),
    )
    for engine in engines:
        engine.index()
    assert 0 < resumed[task] < fresh[task]
    assert engines[0].locate(REPORT) == engines[1].locate(REPORT)


def test_concurrent_builds_give_equal_results(localizer, large_repo, tmp_path):
    command = [sys.executable, "-m", "localizer", "index", "--no-embeddings", "--repo", large_repo]
    builds = [subprocess.Popen(command) for _ in range(3)]
    shared_engine = localizer(large_repo)
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(shared_engine.locate, [REPORT] * 3))
    assert [build.wait() for build in builds] == [0, 0, 0]
    assert results == [localizer(large_repo, home=tmp_path / "fresh").locate(REPORT)] * 3


def test_workers_import_nothing_from_the_working_directory(large_repo, tmp_path):
    marker_source = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    large_repo.commit(
        dict.fromkeys(["loky.py", "pickle.py", "random.py", "numpy.py"], marker_source)
    )
    script = """
import sys, threading, localizer
threading.Thread(target=threading.Event().wait, daemon=True).start()  # Prevents forking.
localizer.Localizer().index(embeddings=False)
print("loky" in sys.modules)
"""
    output = subprocess.check_output(
        [sys.executable, "-P", "-c", script], cwd=large_repo, text=True
    )
    assert not (tmp_path / "ran").exists()
    assert output == "True\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.parametrize("statement", ["os.kill(os.getpid(), 9)", "os.killpg(0, 2)"])
def test_forked_workers_exit_silently_with_their_parent(large_repo, statement):
    script = f"""
import multiprocessing, os, signal, sys, localizer
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
def stop_process(task, done, total):
    if done:
        print({{type(child).__name__ for child in multiprocessing.active_children()}}, flush=True)
        {statement}
try:
    localizer.Localizer(sys.argv[1], progress=stop_process).index(embeddings=False)
except KeyboardInterrupt:
    pass
"""
    # A surviving worker would keep the pipes open, and cause a timeout.
    process = subprocess.run(
        [sys.executable, "-c", script, large_repo],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        process_group=0,
        timeout=60,
    )
    assert (process.stdout, process.stderr) == ("{'ForkProcess'}\n", "")


def test_corruption_error_names_the_index_file(localizer, shop, home):
    localizer(shop).index(embeddings=False)
    [index] = home.rglob("*.sqlite")
    index.write_bytes(b"corrupt" * 1000)
    with pytest.raises(StorageError, match=r"Delete .*index-1.sqlite"):
        localizer(shop)
    index.unlink()
    assert get_file_paths(localizer(shop).locate(REPORT))[0] == "shop/cart.py"


def test_index_directory_is_private(localizer, shop, home):
    home.mkdir(mode=0o755)
    localizer(shop)
    assert (home / "indexes").stat().st_mode & 0o777 == 0o700


def test_commits_with_equal_content_use_no_disk_space(localizer, shop, home):
    commits = [shop.git("rev-parse", "HEAD")]
    for _ in range(5):
        shop.git("commit", "--allow-empty", "-m", "Nothing")
        commits.append(shop.git("rev-parse", "HEAD"))
    engine = localizer(shop)
    engine.locate(REPORT)
    before = {path: path.stat().st_size for path in home.rglob("*") if path.is_file()}
    for commit in commits:
        engine.locate(REPORT, ref=commit)
    assert {path: path.stat().st_size for path in home.rglob("*") if path.is_file()} == before


def test_switching_commits_matches_a_fresh_index(localizer, shop, tmp_path):
    commits = [shop.git("rev-parse", "HEAD")]
    for change in (
        {"shop/cart.py": f"{SHOP['shop/cart.py']}\n"},
        {"shop/cart.py": None, "shop/basket/cart.py": SHOP["shop/cart.py"]},
        {"shop/text.py": None, "tests/text.py": SHOP["shop/text.py"]},
    ):
        shop.commit(change, "Fix the negative discount")
        commits.append(shop.git("rev-parse", "HEAD"))
    engine = localizer(shop)
    for n in (1, 3, 0, 2):
        fresh = localizer(shop, home=tmp_path / str(n))
        assert engine.locate(REPORT, ref=commits[n]) == fresh.locate(REPORT, ref=commits[n])


@pytest.mark.parametrize("fault", ["pruned", "killed", "corrupt"])
def test_commit_graph_faults_do_not_change_a_ranking(localizer, shop, home, tmp_path, fault):
    shop.commit({"shop/cart.py": "def total(): pass\n"}, "Fix the price")
    localizer(shop).index(embeddings=False)
    [graph] = home.rglob("*.graph")
    if fault == "pruned":
        shop.git("reset", "--hard", "HEAD~")
        shop.git("reflog", "expire", "--expire=now", "--all")
        shop.git("gc", "--prune=now")
    elif fault == "killed":
        graph.with_name("commit-graph-chain.lock").touch()
    else:
        graph.unlink()
        graph.write_bytes(b"corrupt" * 500)
    for n in range(3):
        shop.commit({"shop/text.py": f"def slugify{n}(): pass\n"}, "Fix the discount")
    assert localizer(shop).locate(REPORT) == localizer(shop, home=tmp_path / "new").locate(REPORT)
    assert not list(home.rglob("*.lock"))


def test_only_the_products_functions_are_embedded(repo, localizer):
    paths = "shop/cart.py", "tests/test_cart.py", "examples/demo.py"
    repo.commit({path: f"def total_{n}():\n    pass\n" for n, path in enumerate(paths)})
    updates = []
    (engine := localizer(repo, progress=lambda *update: updates.append(update))).index()
    assert {total for task, _, total in updates if task == EMBEDDING_TASK} == {1}
    assert not engine.needs_upgrade
