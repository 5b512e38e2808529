"""Many epochs over little data, one loop each, where starting a loop is the cost."""

from functools import partial
from itertools import chain, islice

import numpy as np

from bench.contenders import batcher
from bench.harness import Contender, compare, require
from bench.workloads import Workload, checked_rows

TARGETS = {Workload(1797, 64, "float32", 32): 1.5, Workload(150, 4, "float32", 16): 0.6}
EPOCHS, CHECKED_EPOCHS = 2000, 20


def batcher_loops(*job):
    loader = batcher.batches(*job)
    return chain.from_iterable(loader for _ in range(EPOCHS))


def take_each_batch(features, labels, batch_size):
    rng = np.random.default_rng()
    for _ in range(EPOCHS):
        order = rng.permutation(len(features))
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            yield features.take(rows, axis=0), labels.take(rows, axis=0)


def copy_then_slice(features, labels, batch_size):
    """This needs a second copy of the data, which data so small can afford."""
    rng = np.random.default_rng()
    for _ in range(EPOCHS):
        order = rng.permutation(len(features))
        x, y = features.take(order, axis=0), labels.take(order, axis=0)
        for start in range(0, len(order), batch_size):
            yield x[start : start + batch_size], y[start : start + batch_size]


def check(features, labels, batch_size, batches):
    steps = len(range(0, len(labels), batch_size))
    epochs = [
        np.concatenate(checked_rows(features, labels, islice(batches, steps)))
        for _ in range(CHECKED_EPOCHS)
    ]
    require((np.sort(epochs) == np.arange(len(labels))).all(), "rows are lost or doubled")
    require(len(np.unique(epochs, axis=0)) == CHECKED_EPOCHS, "rows are not shuffled")


def run():
    for workload, target in TARGETS.items():
        print(f"{workload}, {EPOCHS:,} epochs")
        job = *workload.make(), workload.batch_size
        loops = {"batcher": batcher_loops, "np.take": take_each_batch, "copy": copy_then_slice}
        ours, take, copy = (
            Contender(name, partial(loop, *job), partial(check, *job))
            for name, loop in loops.items()
        )
        compare(EPOCHS * workload.rows, ours, {take: target, copy: None}, rounds=9)
