"""Many epochs over little data, one loop each, where starting a loop is the cost."""

from functools import partial
from itertools import chain, islice

from bench.contenders import batcher, np_take
from bench.harness import Contender, compare
from bench.workloads import Workload, check_epoch

WORKLOAD = Workload(1797, 64, "float32", 32)
EPOCHS, CHECKED_EPOCHS = 2000, 20


def batcher_loops(*job):
    loader = batcher.batches(*job)
    return chain.from_iterable(loader for _ in range(EPOCHS))


def numpy_loops(*job):
    return chain.from_iterable(np_take.batches(*job) for _ in range(EPOCHS))


def run():
    print(f"{WORKLOAD}, {EPOCHS:,} epochs")
    job = *WORKLOAD.make(), WORKLOAD.batch_size
    steps = len(range(0, WORKLOAD.rows, WORKLOAD.batch_size))

    def check(batches):
        for _ in range(CHECKED_EPOCHS):
            check_epoch(*job, islice(batches, steps))

    ours = Contender("batcher", partial(batcher_loops, *job), check)
    rival = Contender("np.take", partial(numpy_loops, *job), check)
    compare(EPOCHS * WORKLOAD.rows, ours, {rival: 1})
