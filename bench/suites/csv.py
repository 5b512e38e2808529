"""One shuffled epoch of a CSV file, loaded and streamed, from opening the file.

pyarrow and pandas only load the file: they neither shuffle nor batch it.
"""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow.csv
import tensorflow as tf

from batcher import Dataset, read_csv
from bench import files
from bench.files import BATCH_SIZE, BUFFER_SIZE, CSV_COLUMNS
from bench.harness import Contender, compare, require
from bench.suites.records import READ_BYTES, batch_then_parse

ROWS = 300_000
COLUMNS = CSV_COLUMNS[0], CSV_COLUMNS[1:]


def loaded(path):
    return read_csv(path, COLUMNS).shuffle().batch(BATCH_SIZE)


def streamed(path):
    return read_csv(path, COLUMNS, stream=True).shuffle(BUFFER_SIZE).batch(BATCH_SIZE)


def tensorflow(path):
    def parse(lines):
        defaults = [np.int64(0)] + [np.float64(0)] * len(COLUMNS[1])
        row, *values = tf.io.decode_csv(lines, defaults)
        return row, tf.stack(values, axis=1)

    return batch_then_parse(tf.data.TextLineDataset(path, buffer_size=READ_BYTES).skip(1), parse)


def loader(name, read, path, values, columns=lambda table: table):
    def check(tables):
        table = columns(tables[0])
        found = np.column_stack([table[column] for column in COLUMNS[1]])
        require(np.allclose(found, values), "rows are damaged")

    return Contender(name, lambda: [read(path)], check)


def run():
    print(f"{ROWS:,} rows of {len(CSV_COLUMNS)} numbers, batch {BATCH_SIZE}")
    with files.temporary(files.write_csv, ROWS) as (path, values):
        check = partial(files.check_epoch, values, tuple)
        rivals = {
            loader("pyarrow", pyarrow.csv.read_csv, path, values): 0.7,
            loader("pandas", pd.read_csv, path, values): 1,
        }
        compare(ROWS, Contender("loaded", partial(loaded, path), check), rivals)
        print("The load alone, which is all that pyarrow and pandas do")
        compare(ROWS, loader("read_csv", read_csv, path, values, Dataset.to_arrays), rivals)
        rivals = {Contender("tf.data", partial(tensorflow, path), check): 3}
        compare(ROWS, Contender("streamed", partial(streamed, path), check), rivals)
