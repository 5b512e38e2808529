"""A buffered shuffle, `repeat().batch()` and `prefetch`, against the plain chain."""

import numpy as np

from batcher import Dataset
from bench.harness import Contender, compare, compare_each
from bench.workloads import WORKLOADS, check_order, checked_rows, chosen

EPOCHS, BUFFER_SIZE = 2, 10_000
WITHIN_A_QUARTER = 1 / 1.25


def measure(workload):
    print(f"{workload}, {EPOCHS} epochs, a buffer of {BUFFER_SIZE:,}")
    data, size = workload.make(), workload.batch_size
    rows = Dataset.from_tensor_slices(data)

    def check(batches):
        for epoch in np.split(np.concatenate(checked_rows(*data, batches)), EPOCHS):
            check_order([epoch], workload.rows, size)

    plain = Contender("plain", lambda: rows.shuffle().batch(size).repeat(EPOCHS), check)
    variants = [
        Contender("buffered", lambda: rows.shuffle(BUFFER_SIZE).batch(size).repeat(EPOCHS), check),
        Contender("repeat, batch", lambda: rows.shuffle().repeat(EPOCHS).batch(size), check),
    ]
    compare_each(EPOCHS * workload.rows, variants, {plain: WITHIN_A_QUARTER})
    prefetched = Contender("prefetch(2)", lambda: plain.start().prefetch(2), check)
    compare(EPOCHS * workload.rows, prefetched, {plain: 0.7})


def run():
    for workload in chosen(WORKLOADS[0], WORKLOADS[1], WORKLOADS[3]):
        measure(workload)
