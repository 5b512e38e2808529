"""No threads, awkward layouts and no shuffle, each against the numpy loop."""

from functools import partial

import numpy as np

from batcher import Batcher
from bench.contenders import np_take
from bench.harness import Contender, compare_each, require
from bench.workloads import WORKLOADS, Workload, check_epoch, checked_rows, chosen, shuffled_rows

TABLE = Workload(100_000, 50, "float32", 256)


def against(title, rival, data, workload, *, shuffle=True, threads=(0, None)):
    print(f"{title}: {workload}")
    loader = partial(Batcher, data, workload.batch_size, shuffle=shuffle)
    ours = [
        Contender(f"num_threads={n}", partial(loader, num_threads=n), rival.check) for n in threads
    ]
    compare_each(workload.rows, ours, {rival: 1})


def contiguous(workload, *data):
    job = *data, workload.batch_size
    rival = Contender("np.take", partial(np_take.batches, *job), partial(check_epoch, *job))
    against("C order", rival, data, workload, threads=[0])


def strided(title, workload, features, labels):
    """The rival indexes, because `np.take` would copy the whole array for each batch."""

    def index_loop():
        for rows in shuffled_rows(workload.rows, workload.batch_size):
            yield features[rows], labels.take(rows, axis=0)

    check = partial(check_epoch, np.ascontiguousarray(features), labels, workload.batch_size)
    against(title, Contender("x[rows]", index_loop, check), (features, labels), workload)


def in_order(workload, features, labels):
    """The rival copies too: a slice is free, but shares the source's memory."""
    order, size = np.arange(workload.rows), workload.batch_size

    def take_loop():
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            yield features.take(rows, axis=0), labels.take(rows, axis=0)

    def check(batches):
        rows = np.concatenate(checked_rows(features, labels, batches))
        require(np.array_equal(rows, order), "rows are out of order")

    rival = Contender("np.take", take_loop, check)
    against("No shuffle", rival, (features, labels), workload, shuffle=False)


def many_columns():
    features, labels = TABLE.make()
    features[:, 0] = labels
    table = {f"column {place}": column.copy() for place, column in enumerate(features.T)}

    def take_loop():
        for rows in shuffled_rows(TABLE.rows, TABLE.batch_size):
            yield {name: column.take(rows) for name, column in table.items()}

    def check(batches):
        stacked = (np.column_stack([batch[name] for name in table]) for batch in batches)
        pairs = ((x, x[:, 0].astype(labels.dtype)) for x in stacked)
        check_epoch(features, labels, TABLE.batch_size, pairs)

    against("A dict of one-value columns", Contender("np.take", take_loop, check), table, TABLE)


def run():
    for workload in chosen(*WORKLOADS[:2], *WORKLOADS[3:5]):
        features, labels = workload.make()
        contiguous(workload, features, labels)
        if workload in chosen(WORKLOADS[1], WORKLOADS[3]):
            strided("Fortran order", workload, np.asfortranarray(features), labels)
            strided("The view x[:, 1:-1]", workload, features[:, 1:-1], labels)
            in_order(workload, features, labels)
    many_columns()
