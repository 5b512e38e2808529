"""A pure-Python `map` on two threads against one, which needs a Python without the GIL."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from batcher import Dataset
from bench.harness import Contender, race, report, require, speedups

STEPS = {6000: 400, 600: 4000}  # The steps of a call, and the rows of an epoch.


def checksum(steps, row):
    total = int(row)
    for step in range(steps):
        total = (31 * total + step) % 65_521
    return row, total


def mapped(steps, rows, threads):
    return Dataset.range(rows).shuffle().map(partial(checksum, steps), threads).batch(64)


def by_hand(steps, rows, threads):
    """Each thread makes its whole share in one go, which shows what the machine allows."""

    def share(first):
        return np.transpose([checksum(steps, row) for row in range(first, rows, threads)])

    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(share, range(threads))


def check(steps, rows, batches):
    numbers, totals = map(np.concatenate, zip(*batches, strict=True))
    require(sorted(numbers) == [*range(rows)], "rows are lost or doubled")
    require(list(totals) == [checksum(steps, row)[1] for row in numbers], "a result is wrong")


def run():
    if getattr(sys, "_is_gil_enabled", lambda: True)():
        print("Left out: this Python has a GIL")
        return
    for steps, rows in STEPS.items():
        print(f"{rows:,} calls of {steps:,} steps")
        checked = partial(check, steps, rows)
        contenders = [
            Contender(f"{name} {threads}", partial(loop, steps, rows, threads), checked)
            for name, loop in {"map": mapped, "by hand": by_hand}.items()
            for threads in (1, 2)
        ]
        seconds = race(contenders, rounds=21)
        report("a call", [1e3 * elapsed / rows for elapsed in seconds["by hand 1"]], "ms")
        report("map, 2 threads / 1", speedups(seconds, "map 2", "map 1"), "x", at_least=1.7)
        report("by hand, 2 threads / 1", speedups(seconds, "by hand 2", "by hand 1"), "x")
