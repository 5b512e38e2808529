"""Ctrl-C stops any wait or long kernel, and the state saved afterwards resumes exactly."""

import contextlib
import itertools
import os
import random
import signal
import threading
import time
from collections import deque

import numpy as np
import pytest
from process import eventually, isolated, on_linux, threads
from resuming import loaded, saved
from sources import BATCH_SIZE, COUNT, READERS, THREADED, batches_of, numbers

from batcher import Batcher, Dataset, read_fixed_length

HUGE = 2**60


@contextlib.contextmanager
def interrupted(after=0.05):
    """The block is ended by Ctrl-C."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    begun = threading.Lock()
    begun.acquire()

    def press():
        with begun:
            time.sleep(after)
            os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt):
        begun.release()
        yield


def stuck(row):
    threading.Event().wait()


def stuck_rows():
    return Dataset.from_generator(lambda: map(stuck, range(9)))


# Each would go on for hours at least, most of them with no Python code of the user's.
ENDLESS_WORK = {
    "threaded map": lambda: Dataset.range(9).map(stuck, num_parallel_calls=2),
    "prefetch": lambda: stuck_rows().prefetch(2),
    "prefetched threaded map": lambda: Dataset.range(9).map(stuck, 2).batch(2).prefetch(2),
    "filter": lambda: Dataset.range(HUGE).filter(np.isnan),
    "skip in a buffer": lambda: Dataset.range(HUGE).shuffle(10).skip(HUGE - 1),
    "skip in a generator": lambda: Dataset.from_generator(itertools.count).skip(HUGE),
    "skip in files": lambda: READERS["tfrecord"](stream=True).repeat().skip(HUGE),
    "rows": lambda: Dataset.range(HUGE),
    "batches": lambda: Batcher(range(HUGE), 64, shuffle=True, num_threads=0),
    "threaded batches": lambda: Batcher(range(HUGE), 64, shuffle=True, num_threads=2),
}


@pytest.mark.parametrize("name", ENDLESS_WORK)
@isolated
def test_ctrl_c_ends_the_loop(name):
    elements = iter(ENDLESS_WORK[name]())
    with interrupted():
        deque(elements, maxlen=0)  # unlike `for`, it never looks at signals itself
    assert list(elements) == []


@isolated
def test_ctrl_c_ends_the_search_of_a_long_file(tmp_path):
    path = tmp_path / "sparse"
    path.touch()
    os.truncate(path, 2**40)
    with interrupted():
        read_fixed_length(path, 4096, stream=True).skip(HUGE).peek()


@pytest.mark.parametrize("name", THREADED)
@isolated
def test_the_state_after_ctrl_c_resumes_exactly(name):
    def build():
        return batches_of(name).repeat()

    dataset, steps = build(), 0
    for delay in np.linspace(0.005, 0.02, 3):
        batches, last = iter(dataset), deque(maxlen=1)
        last.append((steps + 1, next(batches)))
        with interrupted(after=delay):
            last.extend(enumerate(batches, steps + 2))  # no bytecode between taking and counting
        ((steps, _),) = last
        dataset = loaded(saved(dataset), build())
    epoch, step = divmod(steps, COUNT // BATCH_SIZE)
    expected = build()
    expected.set_epoch(epoch)
    assert numbers(itertools.islice(dataset, 9)) == numbers(
        itertools.islice(expected, step, step + 9)
    )


@on_linux
@pytest.mark.parametrize(
    "chain", ["map(abs, 2).prefetch(2)", "batch(4).map(abs, 2).prefetch(2).map(abs).prefetch(1)"]
)
@isolated
def test_an_interrupt_as_a_loop_starts_leaves_no_thread(chain):
    dataset, rng = eval(f"Dataset.range(HUGE).{chain}"), random.Random(0)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    before = threads()
    for _ in range(500):
        with contextlib.suppress(KeyboardInterrupt):
            # A timer is exact enough to land inside the start of a thread.
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 1e-3), 0.5)
            deque(dataset, maxlen=0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    assert eventually(lambda: threads() == before)


@isolated
def test_a_signal_handler_may_run_a_loop_while_another_starts():
    handled, rows, other = [], Dataset.range(2), Dataset.range(3)

    def evaluate(*_):
        handled.append(len(list(other)))
        signal.setitimer(signal.ITIMER_PROF, 1e-4)

    signal.signal(signal.SIGPROF, evaluate)
    signal.setitimer(signal.ITIMER_PROF, 1e-4)
    while len(handled) < 200:
        assert list(rows) == [0, 1]
    signal.signal(signal.SIGPROF, signal.SIG_IGN)
    assert set(handled) == {3}


@on_linux
@isolated
def test_an_interrupt_whose_traceback_is_kept_leaves_no_thread():
    """A notebook keeps the last error, and with it the frames of the loop."""
    dataset, rng = Dataset.range(HUGE).map(abs, 2).prefetch(2).map(abs, 2), random.Random(0)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    before, errors = threads(), []
    for _ in range(100):
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-4, 5e-3), 0.5)
            deque(dataset, maxlen=0)
        except KeyboardInterrupt as error:
            errors.append(error)
    signal.setitimer(signal.ITIMER_REAL, 0)
    assert eventually(lambda: threads() == before)
