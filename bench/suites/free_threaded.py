"""A pure-Python `map` on two threads against one, which needs a Python without the GIL."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from batcher import Dataset
from bench.harness import Contender, race, report, require, speedups

ROWS = 400


def count_words(row):
    return row, len({word.upper() for word in (f"{row} a quick brown fox " * 600).split()})


def checksum(row):
    total = int(row)
    for step in range(6000):
        total = (31 * total + step) % 65_521
    return row, total


def mapped(function, threads):
    return Dataset.range(ROWS).shuffle().map(function, threads).batch(64)


def by_hand(function, threads):
    """Each thread makes its whole share in one go, which shows what the machine allows."""

    def share(first):
        return np.transpose([function(row) for row in range(first, ROWS, threads)])

    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(share, range(threads))


def check(function, batches):
    results = sorted(pair for batch in batches for pair in zip(*batch, strict=True))
    require(results == list(map(function, range(ROWS))), "rows are lost, doubled or wrong")


def run():
    if getattr(sys, "_is_gil_enabled", lambda: True)():
        print("Left out: this Python has a GIL")
        return
    for function in count_words, checksum:
        print(f"{ROWS} calls of {function.__name__}")
        checked = partial(check, function)
        contenders = [
            Contender(f"{name} {threads}", partial(loop, function, threads), checked)
            for name, loop in {"map": mapped, "by hand": by_hand}.items()
            for threads in (1, 2)
        ]
        seconds = race(contenders, rounds=21)
        report("a call", [1e3 * elapsed / ROWS for elapsed in seconds["by hand 1"]], "ms")
        report("map, 2 threads / 1", speedups(seconds, "map 2", "map 1"), "x", at_least=1.7)
        report("by hand, 2 threads / 1", speedups(seconds, "by hand 2", "by hand 1"), "x")
