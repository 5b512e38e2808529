"""Rows that cost pure Python, on 2 processes, against a DataLoader with 2 persistent workers."""

import time

import numpy as np
import torch
from torch.utils.data import DataLoader, default_collate

from batcher import Batcher, Dataset
from bench.harness import Contender, race, report, require, speedups

ROWS, BATCH_SIZE, WORKERS, ROUNDS = 2048, 64, 2, 7
ROW_SECONDS = 0.0005
ROW_BYTES_AND_TARGETS = {"small rows": (64, 0.95), "150 KB rows": (224 * 224 * 3, 0.8)}


def spin(steps):
    total = 0
    for step in range(steps):
        total += step * step
    return total


def steps_in(seconds):
    def timed():
        began = time.perf_counter()
        spin(100_000)
        return time.perf_counter() - began

    return round(100_000 * seconds / min(timed() for _ in range(10)))


class Costly(torch.utils.data.Dataset):
    def __init__(self, steps, row_bytes):
        self.steps, self.row_bytes = steps, row_bytes

    def __len__(self):
        return ROWS

    def __getitem__(self, row):
        spin(self.steps)
        return np.full(self.row_bytes, row % 256, np.uint8), row


def check(batches):
    seen = []
    for values, rows in batches:
        require(torch.equal(values[:, -1].long(), rows % 256), "a row has another's values")
        seen += rows.tolist()
    require(sorted(seen) == list(range(ROWS)), "rows were lost or doubled")


def run():
    steps = steps_in(ROW_SECONDS)
    for label, (row_bytes, target) in ROW_BYTES_AND_TARGETS.items():
        print(f"{label}, {ROW_SECONDS * 1e3} ms each, batch {BATCH_SIZE}")
        dataset = Costly(steps, row_bytes)
        rows = Dataset.from_sequence(dataset, num_parallel_calls=WORKERS, processes=True)
        loaders = {
            "stacked": Batcher(rows, BATCH_SIZE, shuffle=True).as_torch(),
            "collate_fn": Batcher(rows, BATCH_SIZE, shuffle=True, collate_fn=default_collate),
            "DataLoader": DataLoader(
                dataset, BATCH_SIZE, shuffle=True, num_workers=WORKERS, persistent_workers=True
            ),
        }
        # The first loop, which is checked and not timed, starts each side's workers.
        field = [Contender(name, loader.__iter__, check) for name, loader in loaders.items()]
        seconds = race(field, ROUNDS)
        for name, samples in seconds.items():
            report(name, [ROWS / 1e3 / each for each in samples], "k rows/s")
        for name in ("stacked", "collate_fn"):
            ratios = speedups(seconds, of=name, over="DataLoader")
            report(f"{name} / DataLoader", ratios, "x", at_least=target)
