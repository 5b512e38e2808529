"""Shuffling a memory-mapped file of 1 GB, out of the page cache and in it."""

import gc
import os
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from bench.contenders import batcher, np_take
from bench.harness import Contender, compare, time_loop
from bench.workloads import Workload, check_epoch, check_prefix

WORKLOAD = Workload(330_000, 3072, "uint8", 256)
COLD_BATCHES = 8
WITHIN_15_PERCENT = 1 / 1.15


def evict(path):
    gc.collect()  # pages stay cached while any map of them lives
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cold(path, features, labels):
    def start(module):
        mapped = np.load(path, mmap_mode="r")
        return islice(module.batches(mapped, labels, WORKLOAD.batch_size), COLD_BATCHES)

    def clock(start):
        evict(path)
        return time_loop(start)

    print(f"Cold, the first {COLD_BATCHES} batches: {WORKLOAD}")
    check = partial(check_prefix, features, labels, WORKLOAD.batch_size, COLD_BATCHES)
    ours, rival = (Contender(m.NAME, partial(start, m), check, clock) for m in (batcher, np_take))
    compare(COLD_BATCHES * WORKLOAD.batch_size, ours, {rival: 5})


def warm(path, features, labels):
    def contender(name, source):
        start = partial(batcher.batches, source, labels, WORKLOAD.batch_size)
        return Contender(name, start, partial(check_epoch, features, labels, WORKLOAD.batch_size))

    print(f"Warm, one epoch: {WORKLOAD}")
    mapped = contender("memmap", np.load(path, mmap_mode="r"))
    compare(WORKLOAD.rows, mapped, {contender("array", features): WITHIN_15_PERCENT})


def run():
    features, labels = WORKLOAD.make()
    # The system's temporary folder may be in memory, where no file is ever cold.
    with tempfile.TemporaryDirectory(prefix="memmap-", dir=Path.cwd()) as folder:
        path = Path(folder) / "features.npy"
        np.save(path, features)
        warm(path, features, labels)
        if hasattr(os, "posix_fadvise"):
            cold(path, features, labels)
        else:
            print("Cold is not measured: evicting a file needs posix_fadvise.")
