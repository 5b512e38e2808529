"""Block-shuffled epochs of HDF5, Zarr and Parquet: their speed, and what they read and hold."""

import re
import time
from functools import partial
from itertools import islice

import h5py  # noqa: F401
import numpy as np
import pyarrow  # noqa: F401
import zarr  # noqa: F401

from batcher import Batcher
from bench.harness import Contender, race, report, require, speedups
from bench.stores import (
    BATCH_SIZE,
    OPEN_BLOCKS,
    ROW_BYTES,
    Hdf5,
    Parquet,
    Zarr,
    check_epoch,
    epoch,
    written,
)
from bench.suites.memory import PROCESS, in_new_processes, peak_megabytes, reset_peak

# Each store, and its target as a share of the speed of reading it whole.
TARGETS = {Hdf5(): 0.9, Zarr(128, "Zarr"): 0.6, Parquet(): 0.5, Parquet(128, "Parquet"): None}
ROWS, RANDOM_ROWS, BLOCKS, RANKS = 128_000, 300, 1000, 8
SAME = 1.2  # what allocators add to a ratio of peaks that is 1 by design
SETTLING_SECONDS = 0.5


def speed(store, path, target):
    numbers = np.random.default_rng(0).integers(ROWS, size=RANDOM_ROWS).tolist()

    def check_whole(loop):
        require(len(*loop) == ROWS, "rows are lost")

    def check_rows(rows):
        require([row[0] for row in rows] == numbers, "the rows are wrong")

    seconds = race(
        [
            Contender("batcher", lambda: epoch(store.lazy(path)), partial(check_epoch, ROWS)),
            Contender("whole", lambda: [store.whole(path)], check_whole),
            Contender("random rows", lambda: store.rows(path, numbers), check_rows),
        ]
    )
    seconds["random rows"] = [each * ROWS / RANDOM_ROWS for each in seconds["random rows"]]
    for name, samples in seconds.items():
        report(name, [ROWS / 1e3 / each for each in samples], "k rows/s")
    report("batcher / whole", speedups(seconds, "batcher", "whole"), "x", at_least=target)
    report("batcher / random rows", speedups(seconds, "batcher", "random rows"), "x", at_least=50)


def bytes_read(loop):
    """What the process reads from files during `loop`, and what its threads read ahead after it."""

    def so_far():
        return int(re.search(r"rchar: (\d+)", (PROCESS / "io").read_text())[1])

    before = so_far()
    for _ in loop:
        pass
    time.sleep(SETTLING_SECONDS)
    return so_far() - before


def reads(store, path):
    """A share is of the bytes that one pass in the stored order reads."""
    whole = bytes_read(Batcher(store.lazy(path), BATCH_SIZE))
    ranks = [bytes_read(epoch(store.lazy(path), rank=n, world_size=RANKS)) for n in range(RANKS)]
    shares = [each * RANKS / whole for each in ranks]
    report(f"a rank of {RANKS} / its share", shares, "x", at_most=1.25)
    blocks, saving = [], epoch(store.lazy(path))
    states = [saving.state_dict() for _ in saving]
    for state in states[len(states) // 8 :: len(states) // 4]:
        resumed = epoch(store.lazy(path))
        resumed.load_state_dict(state)
        with iter(resumed) as loop:
            blocks.append(bytes_read(islice(loop, 1)) * BLOCKS / whole)
    report(f"read to resume, of {OPEN_BLOCKS} open", blocks, "blocks")


def peak(store, path, small_path, rows):
    """An epoch of a few rows comes first, so that imports and libraries' threads do not count."""
    for _ in epoch(store.lazy(small_path)):
        pass
    loader, before = epoch(store.lazy(path)), reset_peak()
    require(sum(map(len, loader)) == rows, "rows are lost or doubled")
    return peak_megabytes() - before


def memory(store):
    open_megabytes, peaks = OPEN_BLOCKS * store.chunk_rows * ROW_BYTES / 1e6, []
    with written(store, 2 * store.chunk_rows) as small_path:
        for blocks in BLOCKS // 4, 10 * BLOCKS // 4:
            with written(store, rows := blocks * store.chunk_rows) as path:
                peaks.append(np.array(in_new_processes(peak, store, path, small_path, rows)))
            report(f"peak / open, {blocks:,} blocks", peaks[-1] / open_megabytes, "x", at_most=3)
    report("larger / smaller", peaks[1] / peaks[0], "x", at_most=SAME)


def run():
    for store, target in TARGETS.items():
        print(f"{store.name}: {ROWS:,} rows of 1 KB in chunks of {store.chunk_rows:,}")
        with written(store, ROWS) as path:
            speed(store, path, target)
        if target is not None and (PROCESS / "clear_refs").exists():
            with written(store, BLOCKS * store.chunk_rows) as path:
                reads(store, path)
            memory(store)
