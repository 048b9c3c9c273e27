import multiprocessing
import os
from contextlib import closing

import pytest

from localizer.index.process_pool import map_in_workers


def test_workers_handle_every_item_in_other_processes():
    results = dict(map_in_workers(lambda: lambda item: (item, os.getpid()), range(5)))
    assert sorted(results) == [0, 1, 2, 3, 4]
    assert os.getpid() not in results.values()


def test_handler_error_reaches_the_caller():
    with pytest.raises(ValueError, match="invalid literal"):
        list(map_in_workers(lambda: int, ["x"]))


def test_closing_the_generator_kills_the_workers():
    existing = set(multiprocessing.active_children())
    with closing(map_in_workers(lambda: abs, range(5))) as results:
        next(results)
        workers = set(multiprocessing.active_children()) - existing
    assert workers and not any(worker.is_alive() for worker in workers)
