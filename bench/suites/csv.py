"""One shuffled epoch of a CSV file, streamed, from opening the file."""

from functools import partial

import numpy as np
import tensorflow as tf

from batcher import read_csv
from bench import files
from bench.files import BATCH_SIZE, BUFFER_SIZE, CSV_COLUMNS
from bench.harness import Contender, compare
from bench.suites.records import READ_BYTES, batch_then_parse

ROWS = 300_000
COLUMNS = CSV_COLUMNS[0], CSV_COLUMNS[1:]


def streamed(path):
    return read_csv(path, COLUMNS, stream=True).shuffle(BUFFER_SIZE).batch(BATCH_SIZE)


def tensorflow(path):
    def parse(lines):
        defaults = [np.int64(0)] + [np.float64(0)] * len(COLUMNS[1])
        row, *values = tf.io.decode_csv(lines, defaults)
        return row, tf.stack(values, axis=1)

    return batch_then_parse(tf.data.TextLineDataset(path, buffer_size=READ_BYTES).skip(1), parse)


def run():
    print(f"{ROWS:,} rows of {len(CSV_COLUMNS)} numbers, batch {BATCH_SIZE}")
    with files.temporary(files.write_csv, ROWS) as (path, values):
        check = partial(files.check_epoch, values, tuple)
        rivals = {Contender("tf.data", partial(tensorflow, path), check): 3}
        compare(ROWS, Contender("streamed", partial(streamed, path), check), rivals)
