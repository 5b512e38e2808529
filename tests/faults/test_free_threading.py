"""Threads that use batcher at the same moment, as they really do where Python has no GIL."""

import itertools
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import IS_FREE_THREADED, run_python, wide_rows
from process import isolated

from batcher import Batcher, Dataset, Permutation

THREADS = 4

without_a_gil = pytest.mark.skipif(not IS_FREE_THREADED, reason="cannot fail with a GIL")


def at_once(*functions):
    together = threading.Barrier(len(functions))

    def run(function):
        together.wait()
        return function()

    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(run, functions))


@without_a_gil
def test_the_import_leaves_the_gil_off():
    program = (
        "import sys, batcher; list(batcher.Batcher(range(9), 2)); print(sys._is_gil_enabled())"
    )
    assert run_python("-W", "error", "-c", program).strip() == "False"


@without_a_gil
@isolated
def test_threads_never_get_the_same_spare_buffer():
    def run(value):
        loader = Batcher(np.broadcast_to(np.uint8(value), (2, 1 << 16)), 1, num_threads=0)
        return all(batch[0, 0] == batch[0, -1] == value for _ in range(3000) for batch in loader)

    assert all(at_once(*[lambda value=value: run(value) for value in range(THREADS)]))


@isolated
def test_loops_that_start_at_once_get_an_epoch_each():
    loader = Batcher(range(40), 16, shuffle=True, seed=0)

    def run():
        return [np.concatenate(list(loader)).tolist() for _ in range(200)]

    found = itertools.chain(*at_once(*[run] * THREADS))
    expected = [Permutation(40, 0, epoch)[:].tolist() for epoch in range(200 * THREADS)]
    assert sorted(found) == sorted(expected)


@isolated
def test_a_shared_iterator_hands_out_each_element_once():
    batches = iter(Dataset.range(50).batch(1).repeat(400))

    def run():
        taken = []
        while True:
            try:
                taken.append(int(next(batches)[0]))
            except StopIteration:
                return taken
            except RuntimeError as error:
                assert "in use" in str(error)

    assert sorted(itertools.chain(*at_once(*[run] * THREADS))) == sorted([*range(50)] * 400)


@isolated
def test_a_state_that_another_thread_saves_is_one_that_the_loop_had():
    sys.setswitchinterval(1e-5)
    loader, states = Batcher(range(7), 2, shuffle=True, seed=0, epochs=None), []
    batches = iter(loader)
    next(batches)

    def save():
        states.extend(loader.state_dict()["loop"]["mark"] for _ in range(2000))
        batches.close()

    at_once(save, lambda: sum(1 for _ in batches))
    assert states == sorted(states)
    assert {offset for _, offset in states} <= {2, 4, 6, 7}


@isolated
def test_closing_races_with_a_loop_on_threads():
    for _ in range(50):
        batches = iter(Batcher(wide_rows(400), 3, num_threads=2))
        rows, *_ = at_once(lambda: [b[0, -1] for b in batches], batches.close, batches.close)  # noqa: B023
        assert rows == [*range(0, 3 * len(rows), 3)]


def test_a_function_on_a_thread_warns_under_the_filters_of_the_loop():
    with pytest.warns(UserWarning, match="from a thread"):
        list(Dataset.range(3).map(lambda _: warnings.warn("from a thread", stacklevel=1), 2))
