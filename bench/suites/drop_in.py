"""`batcher.torch.DataLoader` against torch's own, with only the import changed."""

from functools import partial

import torch
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    SubsetRandomSampler,
    TensorDataset,
    random_split,
)

import batcher.torch
from bench.harness import Contender, race, report, require, speedups

ROWS, FEATURES, BATCH_SIZE, ROUNDS = 200_000, 20, 64, 7


class Subclassed(TensorDataset):
    """A subclass might give other rows, so it goes through torch's code."""


def seeded(loader_class, dataset, options):
    torch.manual_seed(0)
    return loader_class(dataset, BATCH_SIZE, **options)


def compare(label, dataset, target=None, rounds=ROUNDS, **options):
    expected = list(seeded(DataLoader, dataset, options))

    def check(batches):
        for batch, wanted in zip(batches, expected, strict=True):
            require(all(map(torch.equal, batch, wanted)), "a batch differs from torch's")

    classes = {"batcher": batcher.torch.DataLoader, "torch": DataLoader}
    field = [
        Contender(name, partial(seeded, loader_class, dataset, options), check)
        for name, loader_class in classes.items()
    ]
    seconds = race(field, rounds)
    print(label)
    for name, samples in seconds.items():
        report(name, [len(dataset) / 1e6 / each for each in samples], "M rows/s")
    report("batcher / torch", speedups(seconds, of="batcher", over="torch"), "x", at_least=target)


def run():
    tensors = torch.randn(ROWS, FEATURES), torch.arange(ROWS)
    dataset = TensorDataset(*tensors)
    compare(f"TensorDataset, {ROWS:,} x {FEATURES}, batch {BATCH_SIZE}", dataset, 25, shuffle=True)
    compare("A part from random_split", random_split(dataset, [0.9, 0.1])[0], shuffle=True)
    compare(
        "A sampler that is read index by index", dataset, sampler=SubsetRandomSampler(range(ROWS))
    )
    parts = [TensorDataset(*part) for part in zip(*(t.chunk(500) for t in tensors), strict=True)]
    compare("A ConcatDataset of 500 parts", ConcatDataset(parts), shuffle=True)
    # Only many short rounds can tell a difference of 2% from the noise.
    tenth = Subclassed(*(tensor[: ROWS // 10] for tensor in tensors))
    compare("A subclass, which is not sped up", tenth, 0.98, rounds=101, shuffle=True)
    images = torch.randint(256, (20_000, 3, 64, 64), dtype=torch.uint8), torch.arange(20_000)
    compare("Rows of 12 KB", TensorDataset(*images), shuffle=True)
