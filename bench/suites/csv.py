"""One shuffled epoch of a CSV file, streamed, from opening the file."""

from functools import partial

import numpy as np
import pyarrow.csv
import tensorflow as tf

from batcher import read_csv
from bench import files, headlines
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


def pyarrow_loop(path):
    """It shuffles each block of the file, with the rows that the block before left over."""
    rng = np.random.default_rng()
    numbers, values = np.zeros(0, np.int64), np.zeros((0, len(COLUMNS[1])))
    for block in pyarrow.csv.open_csv(path, pyarrow.csv.ReadOptions(block_size=READ_BYTES)):
        first, *others = (column.to_numpy() for column in block.columns)
        numbers, values = np.append(numbers, first), np.vstack([values, np.transpose(others)])
        order = rng.permutation(len(numbers))
        *batches, rest = np.split(order, range(BATCH_SIZE, len(order), BATCH_SIZE))
        for rows in batches:
            yield numbers.take(rows), values.take(rows, axis=0)
        numbers, values = numbers[rest], values[rest]
    yield numbers, values


def run():
    print(f"{ROWS:,} rows of {len(CSV_COLUMNS)} numbers, batch {BATCH_SIZE}")
    with files.temporary(files.write_csv, ROWS) as (path, values):
        check = partial(files.check_epoch, values, tuple)
        rivals = {Contender("tf.data", partial(tensorflow, path), check): 3}
        rivals[Contender("pyarrow loop", partial(pyarrow_loop, path), check)] = None
        seconds = compare(ROWS, Contender("streamed", partial(streamed, path), check), rivals)
    job = "CSV of 24 numbers, streamed"
    headlines.record(
        "Files", job, "k rows/s", ROWS / 1e3, seconds, "streamed", [r.name for r in rivals]
    )
