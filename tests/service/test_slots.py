import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from bot.queue.slots import SlotPool, release_current_slot


def test_a_job_waits_for_a_free_slot_after_its_fetch_even_if_the_fetch_fails():
    pool, fetch_started, fetch_ended = SlotPool(1), threading.Event(), threading.Event()

    def run_job():
        with pool.acquire_slot(), release_current_slot():
            fetch_started.set()
            fetch_ended.wait()
            raise TimeoutError

    with ThreadPoolExecutor() as executor:
        job = executor.submit(run_job)
        fetch_started.wait()
        with pool.acquire_slot():
            stalled_counts = [pool.count_stalled_jobs(seconds) for seconds in (0, 3600)]
            fetch_ended.set()
            assert not wait([job], timeout=0.1).done
        with pytest.raises(TimeoutError):
            job.result()
    assert stalled_counts == [1, 0]
    assert pool.count_stalled_jobs(0) == 0
