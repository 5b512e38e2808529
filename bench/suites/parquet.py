"""Loading wide Parquet files, against pyarrow alone, which gauges what caches explain."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from batcher import read_parquet
from bench import files
from bench.harness import Contender, race, report, require, speedups

ROWS, NARROW, WIDE = 2000, 500, 5000


def write_columns(path, count):
    values = np.random.default_rng(0).random((count, ROWS))
    pq.write_table(pa.table({f"c{n}": column for n, column in enumerate(values)}), path)


def seconds_a_column(count):
    print(f"{ROWS:,} rows of {count:,} float64 columns")
    with files.temporary(write_columns, count) as (path, _):
        last = f"c{count - 1}"
        expected = pq.read_table(path)[last].to_numpy()

        def check(column_of, loaded):
            require(np.array_equal(column_of(*loaded), expected), "the last column is wrong")

        ours = partial(check, lambda dataset: dataset.to_arrays()[last])
        theirs = partial(check, lambda table: table[last])
        seconds = race(
            [
                Contender("batcher", lambda: [read_parquet(path)], ours),
                Contender("pyarrow", lambda: [pq.read_table(path)], theirs),
            ]
        )
    for name, samples in seconds.items():
        report(name, samples, "s")
    report("batcher / pyarrow", speedups(seconds, of="batcher", over="pyarrow"), "x")
    return {name: np.array(samples) / count for name, samples in seconds.items()}


def run():
    narrow, wide = map(seconds_a_column, (NARROW, WIDE))
    print("Growth of the time a column")
    for name in narrow:
        report(name, wide[name] / narrow[name], "x")
