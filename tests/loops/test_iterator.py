"""Iterators: their ends, and their use from several threads and processes."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import as_lists, assert_same, run_python, wide_rows

from batcher import Batcher, Dataset, OutOfRangeError, Permutation


def threaded(num_threads=2, **options):
    return Batcher(wide_rows(400), 3, num_threads=num_threads, **options)


@pytest.mark.parametrize("start", [iter, Dataset.as_numpy_iterator, Dataset.make_one_shot_iterator])
def test_an_iterator_ends_and_stays_ended(start):
    rows = start(Dataset.range(3))
    assert iter(rows) is rows
    assert [next(rows), rows.get_next(), next(rows)] == [0, 1, 2]
    for _ in range(2):
        with pytest.raises(OutOfRangeError):
            rows.get_next()
        with pytest.raises(StopIteration):
            next(rows)


@pytest.mark.parametrize("steps", [0, 1])
def test_close_ends_the_loop(steps):
    batches = iter(threaded())
    for _ in range(steps):
        next(batches)
    batches.close()
    batches.close()
    assert list(batches) == []


def test_a_batch_outlives_its_iterator():
    with iter(threaded()) as batches:
        first = next(batches)
    assert list(batches) == []
    del batches
    assert_same(first, wide_rows(3))


def test_live_iterators_are_independent():
    loader = threaded(shuffle=True, seed=0)
    orders = np.concatenate([(a[:, 0], b[:, -1]) for a, b in zip(loader, loader, strict=True)], 1)
    assert orders.tolist() == [np.asarray(Permutation(400, 0, epoch)).tolist() for epoch in (0, 1)]


def test_a_second_thread_gets_an_element_or_an_error():
    batches = iter(threaded())
    together = threading.Barrier(2)

    def drain():
        rows = []
        together.wait()
        while True:
            try:
                batch = next(batches)
            except StopIteration:
                return rows
            except (RuntimeError, ValueError):
                time.sleep(0)
            else:
                assert_same(batch[:, 0], batch[:, -1])
                rows += batch[:, 0].tolist()

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.submit(drain), pool.submit(drain)
    assert sorted(first.result() + second.result()) == list(range(400))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("num_threads", [0, 2])
def test_a_forked_child_refuses_old_loops_and_runs_new_ones(num_threads):
    loader = threaded(num_threads)
    batches = iter(loader)
    next(batches)
    if (child := os.fork()) == 0:
        status = 1
        try:
            with pytest.raises(RuntimeError, match="fork"):
                next(batches)
            batches.close()
            assert_same(np.concatenate(list(loader)), wide_rows(400))
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert_same(np.concatenate(list(batches)), wide_rows(400)[3:])


def test_the_interpreter_exits_with_a_loop_open():
    program = """
import numpy as np
from batcher import Batcher
batches = iter(Batcher(np.ones((400, 8192)), 3, epochs=None, num_threads=2))
print(len(next(batches)))
"""
    assert run_python("-c", program) == "3\n"


def test_stages_leave_their_parent_as_it_was():
    parent = Dataset.range(4)
    list(parent.skip(1).shuffle(seed=0).batch(2).repeat(2))
    assert as_lists(parent) == [0, 1, 2, 3]
