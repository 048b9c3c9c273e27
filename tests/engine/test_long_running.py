"""Memory release and concurrent indexing in a long-running process."""

import gc
import threading
from collections import Counter

import pytest

from localizer import EMBEDDING_TASK
from localizer.index.commits import CommitStore
from localizer.index.dense import DenseIndex
from localizer.index.snapshot import Snapshot
from localizer.pipeline.retriever import Retriever
from tests.support.repos import SHOP

REPORT = "The discount makes the total price negative"
TRACE = 'Traceback (most recent call last):\n  File "shop/cart.py", line 6, in total_price\n'


def count_large_objects():
    types = {Retriever, Snapshot, DenseIndex, CommitStore}
    return Counter(
        object_type for object_type in map(type, gc.get_objects()) if object_type in types
    )


def test_deleted_instance_is_freed_without_garbage_collection(localizer, shop):
    shop.commit({"shop/cart.py": None, "shop/basket.py": SHOP["shop/cart.py"]})
    gc.disable()
    try:
        before, threads = count_large_objects(), set(threading.enumerate())
        engine = localizer(shop)
        engine.index()
        engine.locate(REPORT, TRACE, ignore=lambda path: False)
        assert engine.locate(REPORT, TRACE, "HEAD~").head
        search_threads = [t for t in set(threading.enumerate()) - threads if "faiss" in t.name]
        del engine
        assert count_large_objects() == before
    finally:
        gc.enable()
    [search_thread] = search_threads
    search_thread.join(5)
    assert not search_thread.is_alive()


def test_reader_answers_during_embedding_and_detects_completion(localizer, shop):
    reader, states = localizer(shop), []

    def progress(task, done, total):
        states.append(reader.locate(REPORT).embeddings)

    shop.commit({"many.py": "".join(f"def f{n}(): return {n}\n" for n in range(150))})
    localizer(shop, progress=lambda *args: args[0] == EMBEDDING_TASK and progress(*args)).index()
    assert set(states) == {"on-demand"}
    assert reader.locate(REPORT).embeddings == "complete"


@pytest.mark.parametrize("stopped_task", ["Indexing files", EMBEDDING_TASK])
def test_progress_callback_stops_indexing_by_raising(localizer, shop, stopped_task):
    errors = [TimeoutError()]

    def progress(task, done, total):
        if task == stopped_task and errors:
            raise errors.pop()

    engine = localizer(shop, progress=progress)
    with pytest.raises(TimeoutError):
        engine.index()
    assert engine.locate(REPORT).embeddings == "on-demand"
    engine.index()
    assert engine.locate(REPORT).embeddings == "complete"


def test_cached_vectors_do_not_change_a_ranking_after_a_push(localizer, shop):
    shop.commit({"many.py": "".join(f"def f{n}(): return {n}\n" for n in range(150))})
    (engine := localizer(shop)).index()
    engine.locate(REPORT)
    shop.commit({"a.py": "def discount(price): return -price\n", "shop/mail.py": None})
    engine.index()
    assert engine.locate(REPORT, top=200) == localizer(shop).locate(REPORT, top=200)
