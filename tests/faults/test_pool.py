"""The one pool of threads that gathers for all the loops of a process."""

import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import wide_rows
from process import eventually, isolated, on_linux, thread_ids, with_two_cpus

from batcher import Batcher, Permutation

pytestmark = on_linux


def threaded(num_threads=2, **options):
    return Batcher(wide_rows(400), 3, num_threads=num_threads, **options)


def rows_of(batches):
    batches = list(batches)
    assert all((batch == batch[:, :1]).all() for batch in batches)
    return [row for batch in batches for row in batch[:, 0].tolist()]


@pytest.mark.parametrize("num_threads", [0, 1, 3])
@isolated
def test_num_threads_counts_background_threads(num_threads):
    before = thread_ids()
    with iter(threaded(num_threads)) as batches:
        next(batches)
        assert len(thread_ids() - before) == num_threads


@isolated
def test_small_data_starts_no_thread():
    before = thread_ids()
    for _ in Batcher(np.zeros((1797, 64)), 32, shuffle=True, num_threads=4):
        assert thread_ids() <= before


@isolated
def test_loops_at_once_and_in_turn_have_the_same_threads():
    before = thread_ids()
    next(iter(threaded(3)))
    pool = thread_ids() - before
    assert len(pool) == 3
    for _ in zip(threaded(3), threaded(2), threaded(1), strict=True):
        assert thread_ids() - before <= pool


@isolated
def test_idle_threads_end_and_come_back_for_a_loop_that_goes_on():
    before, closed, dropped, paused = thread_ids(), *(iter(threaded()) for _ in range(3))
    first = next(paused)
    next(closed), next(dropped), closed.close(), list(threaded())
    del dropped
    assert eventually(lambda: thread_ids() == before)
    assert rows_of([first, *paused]) == [*range(400)]
    assert len(thread_ids() - before) == 2


def test_loops_on_many_threads_get_their_own_rows():
    """Some are dropped half-way. It is not isolated, as ThreadSanitizer cannot follow a fork."""
    together = threading.Barrier(4)

    def run(seed):
        rng = random.Random(seed)
        loader = threaded([1, 2, 5, 99][seed], shuffle=True, seed=seed)
        together.wait()
        for epoch in range(12):
            steps = zip(range(rng.choice([1, 9, 200])), loader, strict=False)
            rows = rows_of(batch for _, batch in steps)
            assert rows == Permutation(400, seed, epoch)[: len(rows)].tolist()

    with ThreadPoolExecutor(4) as callers:
        list(callers.map(run, range(4)))


@isolated
def test_the_pool_shrinks_to_what_is_still_used():
    before = thread_ids()
    list(threaded(5))
    assert eventually(lambda: list(threaded(1)) and len(thread_ids() - before) == 1)


@with_two_cpus
@isolated
def test_a_pinned_thread_does_not_take_the_pool_with_it():
    before, cpus = thread_ids(), os.sched_getaffinity(0)

    def pinned():
        os.sched_setaffinity(0, {min(cpus)})
        list(threaded())
        pool = thread_ids() - before - {threading.get_native_id()}
        return [os.sched_getaffinity(each) for each in pool]

    with ThreadPoolExecutor(1) as side:
        assert side.submit(pinned).result() == [cpus - {min(cpus)}] * 2


@with_two_cpus
@isolated
def test_the_threads_follow_the_cpus_of_the_process():
    before, cpus = thread_ids(), os.sched_getaffinity(0)
    for cpu in sorted(cpus)[:2]:
        os.sched_setaffinity(0, {cpu})
        list(threaded())
        assert [os.sched_getaffinity(each) for each in thread_ids() - before] == [{cpu}] * 2
