"""Every stage at ten times the rows, over an array and over a streamed file.

Each sample is one loop in a new process. `cache` and `split` hold their rows or row numbers by
design, so they are made before the measuring starts. Memory is the process's whole peak, less
what it had before the loop, and counts as `LEAST_MEGABYTES` if it is less.
"""

import time

import numpy as np

from batcher import Dataset, image, read_fixed_length
from bench import files
from bench.harness import report, require
from bench.suites.memory import PROCESS, in_new_processes, peak_megabytes, reset_peak

ROW_BYTES, BATCH_SIZE = 256, 32
# Enough for a loop to take far longer than its start, by whether Python runs for each element.
ROWS, PYTHON_ROWS = 200_000, 20_000
MOST_GROWTH = 1.5
LEAST_MEGABYTES = 2


def same(row, *_):
    return row


def as_image(row):
    return row.reshape(16, -1)


def always(_):
    return True


STAGES = {
    "batch": lambda rows: rows,
    "unbatch": lambda rows: rows.batch(4).unbatch(),
    "distribute": lambda rows: rows.batch(4).distribute(0, 2).unbatch(),
    "shuffle(1000)": lambda rows: rows.shuffle(1000),
    "repeat": lambda rows: rows.repeat(2),
    "cast": lambda rows: rows.cast("float32"),
    "prefetch": lambda rows: rows.prefetch(64),
    "take": lambda rows: rows.take(10**9),
    "skip": lambda rows: rows.skip(0),
    "shard": lambda rows: rows.shard(2, 0),
    "concatenate": lambda rows: rows.concatenate(rows),
    "mix": lambda rows: Dataset.mix([rows, rows], [1, 1]),
    "cache": Dataset.cache,
}
PYTHON_STAGES = {
    "padded_batch": lambda rows: rows.padded_batch(64, [ROW_BYTES + 1]).unbatch(),
    "collated batch": lambda rows: rows.batch(64, collate_fn=np.stack).unbatch(),
    "batch_by_length": lambda rows: rows.map(same).batch_by_length(64, pool_size=1024).unbatch(),
    "pack": lambda rows: rows.map(same).pack(ROW_BYTES, pool_size=1024).map(same),
    "map": lambda rows: rows.map(same),
    "map on threads": lambda rows: rows.map(same, 2),
    "map_images": lambda rows: rows.map(as_image).map_images(image.RandomHorizontalFlip()),
    "random_map": lambda rows: rows.random_map(same),
    "zip": lambda rows: rows.zip(rows).map(same),
    "filter": lambda rows: rows.filter(always),
}
INDEXED_STAGES = {
    "shuffle()": lambda rows: rows.shuffle(),
    "shuffle(block_size=1000)": lambda rows: rows.shuffle(block_size=1000),
    "sample": lambda rows: rows.sample(),
    "split": lambda rows: rows.split([0.5, 0.5])[0],
    "windows": lambda rows: rows.windows(1),
    "select": lambda rows: rows.select(slice(None, None, -1)),
}
# How many rows come for each of the source's, where that is not 1.
SHARES = {"distribute": 0.5, "shard": 0.5, "split": 0.5, "repeat": 2, "concatenate": 2, "mix": 2}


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
    batches = (STAGES | PYTHON_STAGES | INDEXED_STAGES)[stage](source).batch(BATCH_SIZE)
    before = reset_peak()
    batches.peek()  # for its imports
    began = time.perf_counter()
    count = sum(map(len, batches))
    seconds = time.perf_counter() - began
    require(count == rows * SHARES.get(stage, 1), "rows are lost or doubled")
    return 1e9 * seconds / rows, peak_megabytes() - before


def measure(stages, rows, few_path=None, many_path=None):
    source = "a streamed file" if few_path else "an array"
    print(f"{10 * rows:,} rows of {ROW_BYTES} bytes against {rows:,}, in {source}")
    for stage in stages:
        few_time, few_memory = np.transpose(in_new_processes(one_loop, stage, rows, few_path))
        time_a_row, memory = np.transpose(in_new_processes(one_loop, stage, 10 * rows, many_path))
        label = f"{stage}: {np.median(time_a_row):.0f} ns a row"
        report(label, time_a_row / few_time, "x", at_most=MOST_GROWTH)
        ratios = memory.clip(LEAST_MEGABYTES) / few_memory.clip(LEAST_MEGABYTES)
        report(f"{stage}: {np.median(memory):.1f} MB", ratios, "x", at_most=MOST_GROWTH)


def run():
    if not (PROCESS / "clear_refs").exists():
        print("Not measured: peak memory is read from Linux's /proc.")
        return

    measure(INDEXED_STAGES, ROWS)
    for stages, rows in (STAGES, ROWS), (PYTHON_STAGES, PYTHON_ROWS):
        measure(stages, rows)
        with (
            files.temporary(write_rows, rows) as (few_path, _),
            files.temporary(write_rows, 10 * rows) as (many_path, _),
        ):
            measure(stages, rows, few_path, many_path)
