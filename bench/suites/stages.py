"""Every stage at ten times the rows, over an array and over a streamed file.

Each sample is one loop in a new process. `cache` and `split` hold their rows or row numbers by
design, so they are made before the measuring starts. Memory is the process's whole peak, less
what it had before the loop, and no ratio is taken of less than `LEAST_MEGABYTES`.
"""

import time

import numpy as np

from batcher import Dataset, read_fixed_length
from bench import files
from bench.harness import report, require
from bench.suites.memory import PROCESS, in_new_processes, peak_megabytes, reset_peak

ROW_BYTES, BATCH_SIZE = 256, 32
ROWS = 40_000
MOST_GROWTH = 1.5
LEAST_MEGABYTES = 8


def same(row, *_):
    return row


def always(_):
    return True


# Each keeps all the rows, or a share of them that is given.
STAGES = {
    "batch": lambda rows: rows,
    "padded_batch": lambda rows: rows.padded_batch(4, [ROW_BYTES + 1]).unbatch(),
    "unbatch": lambda rows: rows.batch(4).unbatch(),
    "distribute": lambda rows: rows.batch(4).distribute(0, 2).unbatch(),
    "shuffle(1000)": lambda rows: rows.shuffle(1000),
    "repeat": lambda rows: rows.repeat(2),
    "map": lambda rows: rows.map(same),
    "map on threads": lambda rows: rows.map(same, 2),
    "random_map": lambda rows: rows.random_map(same),
    "filter": lambda rows: rows.filter(always),
    "cast": lambda rows: rows.cast("float32"),
    "prefetch": lambda rows: rows.prefetch(64),
    "take": lambda rows: rows.take(10**9),
    "skip": lambda rows: rows.skip(0),
    "shard": lambda rows: rows.shard(2, 0),
    "cache": Dataset.cache,
}
INDEXED_STAGES = {
    "shuffle()": lambda rows: rows.shuffle(),
    "sample": lambda rows: rows.sample(),
    "split": lambda rows: rows.split([0.5, 0.5])[0],
}
SHARES = {"distribute": 0.5, "shard": 0.5, "split": 0.5, "repeat": 2}


def write_rows(path, rows):
    np.ones((rows, ROW_BYTES), "uint8").tofile(path)


def one_loop(stage, rows, path):
    """Nanoseconds a row, and megabytes. An array's rows share their memory, so none misses."""
    if path:
        source = read_fixed_length(path, ROW_BYTES, stream=True)
    else:
        source = Dataset.from_tensor_slices(
            np.broadcast_to(np.ones(ROW_BYTES, "uint8"), (rows, ROW_BYTES))
        )
    batches = (STAGES | INDEXED_STAGES)[stage](source).batch(BATCH_SIZE)
    before, began = reset_peak(), time.perf_counter()
    count = sum(map(len, batches))
    seconds = time.perf_counter() - began
    require(count == rows * SHARES.get(stage, 1), "rows are lost or doubled")
    return 1e9 * seconds / rows, max(LEAST_MEGABYTES, peak_megabytes() - before)


def measure(stages, few_path=None, many_path=None):
    for stage in stages:
        few = np.array(in_new_processes(one_loop, stage, ROWS, few_path))
        many = np.array(in_new_processes(one_loop, stage, 10 * ROWS, many_path))
        for cost, ratios in zip(("time a row", "memory"), (many / few).T, strict=True):
            report(f"{stage}: {cost}", ratios, "x", at_most=MOST_GROWTH)


def run():
    if not (PROCESS / "clear_refs").exists():
        print("Not measured: peak memory is read from Linux's /proc.")
        return

    print(f"{10 * ROWS:,} rows of {ROW_BYTES} bytes against {ROWS:,}, in an array")
    measure(STAGES | INDEXED_STAGES)
    print("The same in a streamed file")
    with (
        files.temporary(write_rows, ROWS) as (few_path, _),
        files.temporary(write_rows, 10 * ROWS) as (many_path, _),
    ):
        measure(STAGES, few_path, many_path)
