"""A pure-Python `map` on two threads against one, which needs a Python without the GIL."""

import sys
from functools import partial

import numpy as np

from batcher import Dataset
from bench.harness import Contender, compare, require

STEPS = {20_000: 500, 1000: 10_000}  # The steps of a call, and the rows of an epoch.


def checksum(steps, row):
    total = int(row)
    for step in range(steps):
        total = (31 * total + step) % 65_521
    return row, total


def mapped(steps, rows, threads):
    return Dataset.range(rows).shuffle().map(partial(checksum, steps), threads).batch(64)


def check(steps, rows, batches):
    numbers, totals = map(np.concatenate, zip(*batches, strict=True))
    require(sorted(numbers) == [*range(rows)], "rows are lost or doubled")
    require(totals[-1] == checksum(steps, numbers[-1])[1], "a result is wrong")


def run():
    if getattr(sys, "_is_gil_enabled", lambda: True)():
        print("Left out: this Python has a GIL")
        return
    for steps, rows in STEPS.items():
        print(f"{rows:,} calls of {steps:,} steps")
        two, one, none = (
            Contender(name, partial(mapped, steps, rows, threads), partial(check, steps, rows))
            for name, threads in {"2 threads": 2, "1 thread": 1, "no thread": None}.items()
        )
        compare(rows, two, {one: 1.7, none: 1.7}, rounds=7)
