"""Other threads use or close an iterator, and its source is taken away."""

import contextlib
import gc
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from process import isolated
from sources import BATCH_SIZE, COUNT, THREADED, WIDTH, batches_of, dense, numbers, ragged

from batcher import Batcher, Dataset, Permutation


@pytest.mark.parametrize("name", THREADED)
@isolated
def test_threads_that_share_an_iterator_get_each_row_once(name):
    batches = iter(batches_of(name).repeat(3))

    def drain(_):
        taken = []
        while True:
            try:
                taken.append(next(batches))
            except StopIteration:
                return taken
            except RuntimeError as error:
                assert "in use" in str(error)
            time.sleep(0)

    with ThreadPoolExecutor(3) as pool:
        rows = [row for taken in pool.map(drain, range(3)) for row in numbers(taken)]
    assert sorted(rows) == sorted([*range(COUNT)] * 3)


@pytest.mark.parametrize("name", THREADED)
@isolated
def test_close_from_another_thread_ends_a_busy_loop(name):
    for delay in np.linspace(0, 0.004, 5):
        batches = iter(batches_of(name).repeat())
        threading.Timer(delay, batches.close).start()
        rows = numbers(batches)
        assert rows == numbers(batches_of(name).repeat().take(len(rows) // BATCH_SIZE))


@pytest.mark.parametrize(("calls", "ahead"), [(2, 0), (None, 2), (2, 2)])
@isolated
def test_close_from_another_thread_ends_a_wait_for_a_stuck_function(calls, ahead):
    entered = threading.Event()

    def stuck(row):
        entered.set()
        threading.Event().wait()

    rows = iter(Dataset.range(9).map(stuck, calls).prefetch(ahead))
    with ThreadPoolExecutor(1) as pool:
        taken = pool.submit(list, rows)
        entered.wait()
        rows.close()
    assert taken.result() == []


def assert_outlives(holder, take_away):
    """A loop over `holder[0]` is whole, though `take_away(holder)` comes after its first batch."""
    batches = iter(Batcher(holder[0], BATCH_SIZE, shuffle=True, seed=0, num_threads=2))
    first = next(batches)
    take_away(holder)
    gc.collect()
    litter = [np.full((COUNT, WIDTH), -1) for _ in range(3)]  # takes over any freed memory
    assert numbers([first, *batches]) == Permutation(COUNT, 0)[:].tolist()
    del litter


@pytest.mark.parametrize("make", [dense, ragged])
@isolated
def test_a_loop_outlives_its_array(make):
    assert_outlives([make()], list.clear)


def close_map(holder):
    with contextlib.suppress(BufferError):
        holder.pop()._mmap.close()


def remove_file(holder):
    os.remove(holder.pop().filename)


@pytest.mark.parametrize("take_away", [list.clear, close_map, remove_file])
@pytest.mark.parametrize("mode", ["r", "c"])
@isolated
def test_a_loop_outlives_its_memmap(mode, take_away, tmp_path):
    path = shutil.copy("rows.bin", tmp_path)
    assert_outlives([np.memmap(path, "int64", mode, shape=(COUNT, WIDTH))], take_away)
