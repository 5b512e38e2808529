"""One shuffled epoch of a CSR matrix."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from batcher import Batcher
from bench.harness import Contender, compare, require
from bench.workloads import check_order, shuffled_rows

ROWS, COLUMNS, PER_ROW, BATCH_SIZE = 500_000, 100_000, 50, 256


def make_matrix():
    """Sorted indices, and values that hold their own row number."""
    band = COLUMNS // PER_ROW
    indices = np.random.default_rng(0).integers(band, size=(ROWS, PER_ROW), dtype=np.int32)
    indices += np.arange(0, COLUMNS, band)
    values = np.repeat(np.arange(ROWS, dtype=np.float32), PER_ROW)
    offsets = np.arange(ROWS + 1, dtype=np.int32) * PER_ROW
    return csr_array((values, indices.ravel(), offsets), shape=(ROWS, COLUMNS))


def index_loop(matrix):
    return (matrix[rows] for rows in shuffled_rows(ROWS, BATCH_SIZE))


def check_epoch(matrix, batches):
    order = []
    for batch in batches:
        order.append(batch.data[::PER_ROW].astype(np.int64))
        require((batch != matrix[order[-1]]).nnz == 0, "rows are damaged")
    check_order(order, ROWS, BATCH_SIZE)


def run():
    print(f"{ROWS:,} x {COLUMNS:,} float32 with {PER_ROW} values a row, batch {BATCH_SIZE}")
    matrix = make_matrix()
    check = partial(check_epoch, matrix)
    ours = Contender("batcher", partial(Batcher, matrix, BATCH_SIZE, shuffle=True), check)
    compare(ROWS, ours, {Contender("X[rows]", partial(index_loop, matrix), check): 2})
