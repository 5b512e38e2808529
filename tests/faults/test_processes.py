"""Forked and spawned children, and the end of the interpreter."""

import itertools
import multiprocessing
import subprocess
import sys
from pathlib import Path

import pytest
from process import PATIENCE_SECONDS, end_if_stuck, isolated
from sources import BATCH_SIZE, COUNT, SOURCES, THREADED, batches_of, numbers


def in_a_fork(function):
    def run():
        end_if_stuck()
        function()

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize("name", [*THREADED, "csv stream", "parquet stream"])
@isolated
def test_a_fork_in_the_middle_of_a_loop_harms_neither_side(name):
    twin = batches_of(name)
    first_epoch, second_epoch = numbers(twin), numbers(twin)
    dataset = batches_of(name)
    batches, rows = iter(dataset), []

    def child():
        with pytest.raises(RuntimeError, match="fork"):
            next(batches)
        batches.close()
        assert numbers(dataset) == second_epoch

    for _ in range(2):
        rows += numbers(itertools.islice(batches, 10))
        in_a_fork(child)
    assert rows + numbers(batches) == first_epoch


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.thorough)])
@isolated
def test_a_pool_reads_every_kind_of_dataset(method):
    datasets = [batches_of(name) for name in SOURCES]
    expected = [numbers(batches_of(name)) for name in SOURCES]
    assert all(sorted(rows) == [*range(COUNT)] for rows in expected)
    live = [iter(batches_of(name).repeat()) for name in SOURCES]
    assert len(numbers(map(next, live))) == len(live) * BATCH_SIZE
    with multiprocessing.get_context(method).Pool(2, end_if_stuck) as pool:
        assert pool.map(numbers, datasets) == expected


LIVE_LOOPS = """
import collections, sys, threading
sys.path.insert(0, sys.argv[1])
from sources import THREADED, Dataset, batches_of
names = [*THREADED, "csv stream", "parquet stream"]
loops = [iter(batches_of(name).repeat().prefetch(50)) for name in names]
stuck = Dataset.range(9).map(lambda n: n and threading.Event().wait(), 2).prefetch(2)
loops.append(iter(stuck))
for loop in loops:
    next(loop)
"""
ENDINGS = {
    "an exit from a cycle": ("loops.append(loops); del loops, loop; sys.exit(3)", 3),
    "daemons in next": (
        "for loop in loops[0], loops[-1]:"
        " threading.Thread(target=collections.deque, args=(loop, 0), daemon=True).start()",
        0,
    ),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_interpreter_exits_silently_with_live_loops(ending):
    code, status = ENDINGS[ending]
    command = [sys.executable, "-c", LIVE_LOOPS + code, Path(__file__).parent]
    process = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert (process.returncode, process.stdout + process.stderr) == (status, "")
