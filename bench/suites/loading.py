"""Loading CSV, JSON Lines and Parquet: the time against pyarrow alone, and the memory."""

import gc
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, json, parquet

from batcher import read_csv, read_jsonl, read_parquet
from bench.files import mixed_frame
from bench.harness import Contender, compare, report, require
from bench.suites.file_memory import own_bytes
from bench.suites.memory import PROCESS, in_new_processes, peak_megabytes, reset_peak

TIMED_ROWS, MEASURED_BYTES = 500_000, 500e6

FORMATS = {
    "CSV": (partial(pd.DataFrame.to_csv, index=False), read_csv, csv.read_csv, 0.8),
    "JSON Lines": (
        partial(pd.DataFrame.to_json, orient="records", lines=True),
        read_jsonl,
        json.read_json,
        0.8,
    ),
    "Parquet": (pd.DataFrame.to_parquet, read_parquet, parquet.read_table, None),
}


def numbers_frame(rows):
    values = np.random.default_rng(0).integers(10**6, size=(23, rows)) / 1000
    return pd.DataFrame({"row": range(rows)} | {f"x{n}": each for n, each in enumerate(values)})


def speed(path, frame, save, read, read_by_pyarrow, target):
    save(frame, path)

    def check(column_of, loaded):
        for name in frame:
            found = np.asarray(column_of(*loaded, name))
            require(np.array_equal(found, np.asarray(frame[name])), f"column {name} is wrong")

    def ours(dataset, name):
        return np.concatenate([batch[name] for batch in dataset.batch(100_000)])

    theirs = Contender("pyarrow", lambda: [read_by_pyarrow(path)], partial(check, pa.Table.column))
    compare(
        len(frame),
        Contender("batcher", lambda: [read(path)], partial(check, ours)),
        {theirs: target},
    )


def megabytes_of_a_load(path, columns):
    """The peak, and what is held afterwards. Libraries are started first, on a tiny file."""
    read_parquet(f"{path}.tiny", columns)
    before, held_before = reset_peak(), own_bytes()
    dataset = read_parquet(path, columns)
    gc.collect()
    costs = peak_megabytes() - before, (own_bytes() - held_before) / 1e6
    require(len(dataset) == parquet.read_metadata(path).num_rows, "rows are lost or doubled")
    return costs


def memory(path, name, make, columns=None):
    rows = int(MEASURED_BYTES / pa.table(make(1000)).nbytes * 1000)
    table = pa.table(make(rows))
    print(
        f"Memory of loading Parquet, {name}, as a share of its {table.nbytes / 1e6:.0f} MB in Arrow"
    )
    parquet.write_table(table, path)
    parquet.write_table(table[:10], f"{path}.tiny")
    peaks, held = np.array(in_new_processes(megabytes_of_a_load, path, columns)).T * 1e6
    report("peak", peaks / table.nbytes, "x", at_most=1.3)
    report("held afterwards", held / table.nbytes, "x", at_most=1.1)


def token_lists(rows):
    lengths = np.random.default_rng(0).integers(1, 500, rows)
    values = np.random.default_rng(0).integers(50_000, size=lengths.sum(), dtype="int32")
    return {"tokens": pa.ListArray.from_arrays(np.r_[0, lengths.cumsum()], values)}


def run():
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "data")
        for kind, make in {"24 numbers": numbers_frame, "numbers and text": mixed_frame}.items():
            for name, form in FORMATS.items():
                print(f"{name}: {TIMED_ROWS:,} rows of {kind}")
                speed(path, make(TIMED_ROWS), *form)
        if PROCESS.exists():
            memory(path, "24 numbers", numbers_frame)
            memory(path, "the same as a vector", numbers_frame, (range(1, 24), 0))
            memory(path, "numbers and text", mixed_frame)
            memory(path, "lists of tokens", token_lists)
