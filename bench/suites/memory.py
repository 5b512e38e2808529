"""What it costs to start a loop and to keep it running, however many rows there are.

Memory is the growth of peak resident size, which also sees native allocations and threads'
stacks. Each sample comes from a new process, where no freed memory waits to be reused.
"""

import multiprocessing
import re
import time
from pathlib import Path

import numpy as np

from batcher import Batcher, Dataset, Permutation
from bench.harness import each_round, report, require
from bench.workloads import WORKLOADS, chosen

PROCESS = Path("/proc/self")
# A loop may hold a few batches or a few megabytes, whichever is more.
FEW_BATCHES = 6
FEW_MEGABYTES = 8


def peak_megabytes():
    return int(re.search(r"VmHWM:\s+(\d+) kB", (PROCESS / "status").read_text())[1]) * 1024 / 1e6


def reset_peak():
    """Lower the peak to what is resident now, and return that."""
    (PROCESS / "clear_refs").write_text("5")
    return peak_megabytes()


def first_batch(rows, batch_size):
    """Milliseconds and megabytes, from making the dataset to holding its first batch."""
    before, began = reset_peak(), time.perf_counter()
    batch = next(iter(Dataset.range(rows).shuffle(seed=0).batch(batch_size)))
    costs = 1e3 * (time.perf_counter() - began), peak_megabytes() - before
    require(np.array_equal(batch, Permutation(rows, 0)[:batch_size]), "the first batch is wrong")
    return costs


def whole_loop(workload, scale):
    """Megabytes that one epoch adds to its data. Every row is a view of the same memory."""
    rows = workload.rows * scale
    features = np.broadcast_to(np.ones(workload.width, workload.dtype), (rows, workload.width))
    before = reset_peak()
    loader = Batcher((features, range(rows)), workload.batch_size, shuffle=True)
    require(sum(len(numbers) for _, numbers in loader) == rows, "rows are lost or doubled")
    return peak_megabytes() - before


def in_new_processes(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return [pool.apply(function, arguments) for _ in each_round()]


def run():
    if not (PROCESS / "clear_refs").exists():
        print("Not measured: peak memory is read from Linux's /proc.")
        return

    print("First batch of Dataset.range(10**12).shuffle().batch(1024)")
    milliseconds, megabytes = zip(*in_new_processes(first_batch, 10**12, 1024), strict=True)
    report("time", milliseconds, "ms", at_most=10)
    report("memory", megabytes, "MB", at_most=16)

    for workload in chosen(WORKLOADS[0], WORKLOADS[3], WORKLOADS[5]):
        print(f"A loop's own memory: {workload}")
        batch_bytes = workload.batch_size * workload.width * np.dtype(workload.dtype).itemsize
        allowed = round(max(FEW_MEGABYTES, FEW_BATCHES * batch_bytes / 1e6))
        for scale in (1, 10):
            megabytes = in_new_processes(whole_loop, workload, scale)
            report(f"{workload.rows * scale:,} rows", megabytes, "MB", at_most=allowed)
