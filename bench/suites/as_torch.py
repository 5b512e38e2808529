"""What `as_torch` adds to a batch, for each of its columns."""

from functools import partial

import numpy as np
import torch

from batcher import Batcher
from bench.harness import Contender, race, report, require, speedups

ROWS, BATCH_SIZE, ROUNDS = 640_000, 32, 7
MOST_MICROSECONDS = 2


def by_hand(data):
    for batch in Batcher(data, BATCH_SIZE):
        yield {name: torch.from_numpy(column) for name, column in batch.items()}


def with_as_torch(data):
    return Batcher(data, BATCH_SIZE).as_torch()


def check(kind, data, batches):
    last = [batch[len(data) - 1] for batch in batches]
    require(all(isinstance(column, kind) for column in last), f"a column is no {kind.__name__}")
    require(
        np.array_equal(np.concatenate([np.asarray(c) for c in last]), data[len(data) - 1]),
        "wrong rows",
    )


def run():
    for columns in (1, 2, 10):
        print(f"{columns} float32 column(s) in a dict, batch {BATCH_SIZE}")
        data = {name: np.arange(ROWS, dtype="float32") + name for name in range(columns)}
        of_arrays, of_tensors = partial(check, np.ndarray, data), partial(check, torch.Tensor, data)
        field = [
            Contender("arrays", partial(Batcher, data, BATCH_SIZE), of_arrays),
            Contender("as_torch", partial(with_as_torch, data), of_tensors),
            Contender("from_numpy", partial(by_hand, data), of_tensors),
        ]
        seconds = race(field, ROUNDS)
        converted = ROWS / BATCH_SIZE * columns
        pairs = zip(seconds["as_torch"], seconds["arrays"], strict=True)
        added = [1e6 * (tensors - arrays) / converted for tensors, arrays in pairs]
        report("added for a column", added, "µs", at_most=MOST_MICROSECONDS)
        report("as_torch / from_numpy", speedups(seconds, of="as_torch", over="from_numpy"), "x")
