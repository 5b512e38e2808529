"""Resuming far into an epoch, one rank among many, and weighted sampling."""

import itertools
from functools import partial

import numpy as np

from batcher import Batcher, Dataset, Permutation
from bench.harness import Contender, compare, race, report, require
from bench.workloads import WORKLOADS, checked_rows

WORKLOAD = WORKLOADS[1]
WORLD_SIZE = 64


def resume(rows=10**12, position=10**11, batch_size=1000):
    loader = partial(Batcher, range(rows), batch_size, shuffle=True, seed=0)
    far = loader(world_size=position // batch_size)  # one step of these ranks reaches `position`
    next(iter(far))
    state = far.state_dict()

    def first_batch():
        resumed = loader()
        resumed.load_state_dict(state)
        return itertools.islice(resumed, 1)

    def check(batches):
        expected = Permutation(rows, 0)[position : position + batch_size]
        require(np.array_equal(next(batches), expected), "the loop resumes at the wrong row")

    print(f"First batch after resuming at row {position:,} of {rows:,}, shuffled")
    seconds = race([Contender("resume", first_batch, check)])["resume"]
    report("time", [1e3 * elapsed for elapsed in seconds], "ms", at_most=10)


def one_rank(features, labels):
    """Each contender runs as many epochs as there are ranks, so both get as many rows."""

    def contender(name, world_size):
        def check(batches):
            rows = np.concatenate(checked_rows(features, labels, batches))
            require(len(rows) == len(labels), "the rank gets the wrong number of rows")
            epochs = np.sort(rows.reshape(world_size, -1))
            require(np.diff(epochs).all(), "a row is doubled within an epoch")

        options = {"shuffle": True, "seed": 0, "epochs": world_size, "world_size": world_size}
        start = partial(Batcher, (features, labels), WORKLOAD.batch_size, **options)
        return Contender(name, start, check)

    print(f"One rank of {WORLD_SIZE}: {WORKLOAD}")
    targets = {contender("lone rank", 1): 0.8}
    compare(len(labels), contender("one of many", WORLD_SIZE), targets, rounds=21)


def weighted(features, labels):
    count, batch_size = len(labels), WORKLOAD.batch_size
    weights = np.random.default_rng(0).random(count)

    def sample():
        rows = Dataset.from_tensor_slices((features, labels))
        return rows.sample(weights=weights).batch(batch_size)

    def choice():
        drawn = np.random.default_rng().choice(count, count, p=weights / weights.sum())
        for start in range(0, count, batch_size):
            rows = drawn[start : start + batch_size]
            yield features.take(rows, axis=0), labels.take(rows, axis=0)

    def check(batches):
        rows = np.concatenate(checked_rows(features, labels, batches))
        require(len(rows) == count, "the number of draws is wrong")
        error = weights[rows].mean() - np.average(weights, weights=weights)
        require(abs(error) < 0.002, "draws do not follow the weights")

    print(f"Weighted sampling, set-up included: {WORKLOAD}")
    compare(count, Contender("sample", sample, check), {Contender("choice", choice, check): 5})


def run():
    resume()
    data = WORKLOAD.make()
    one_rank(*data)
    weighted(*data)
