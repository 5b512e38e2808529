"""The time a row at ten times the rows. The memory suite has the loop's own memory.

Cache misses are gauged by `np.take` on row numbers drawn beforehand, which does nothing else.
"""

from functools import partial

import numpy as np

from bench.contenders import batcher
from bench.harness import Contender, race, report
from bench.workloads import Workload, check_epoch, checked_rows

SMALL, LARGE = (Workload(rows, 10, "float32", 1000) for rows in (500_000, 5_000_000))
GAUGE_BATCHES = 500


def nanoseconds_a_row(workload):
    print(workload)
    features, labels = workload.make()
    job = features, labels, workload.batch_size
    drawn = np.random.default_rng(0).integers(workload.rows, size=(GAUGE_BATCHES, job[-1]))

    def gauge():
        return ((features.take(rows, axis=0), labels.take(rows)) for rows in drawn)

    field = {
        Contender("batcher", partial(batcher.batches, *job), partial(check_epoch, *job)): len(
            labels
        ),
        Contender("bare np.take", gauge, partial(checked_rows, features, labels)): drawn.size,
    }
    seconds = race(field)
    costs = {each.name: 1e9 * np.array(seconds[each.name]) / rows for each, rows in field.items()}
    for name, samples in costs.items():
        report(name, samples, "ns a row")
    return costs


def run():
    small, large = nanoseconds_a_row(SMALL), nanoseconds_a_row(LARGE)
    print("Growth of the time a row")
    explained = report("bare np.take", large["bare np.take"] / small["bare np.take"], "x")
    report("batcher", large["batcher"] / small["batcher"], "x", at_most=round(explained, 2))
