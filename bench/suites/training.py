"""A whole PyTorch training run of a small MLP, in which only the loader differs."""

from functools import partial

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from batcher import Batcher
from bench.contenders import dataloader
from bench.harness import Contender, race, report, require, speedups

ROWS, WIDTH, HIDDEN, CLASSES = 60_000, 784, 128, 10
BATCH_SIZE, EPOCHS = 128, 2


def make_data():
    """Noise around one centre for each class."""
    rng = np.random.default_rng(0)
    labels = rng.integers(CLASSES, size=ROWS)
    centres = 0.1 * rng.standard_normal((CLASSES, WIDTH), np.float32)
    return rng.standard_normal((ROWS, WIDTH), np.float32) + centres[labels], labels


def train(make_loader):
    """Yields the rows and the loss of each step."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(WIDTH, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, CLASSES))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = make_loader()
    for _ in range(EPOCHS):
        for x, y in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            yield len(y), loss.item()


def check(steps):
    rows, losses = zip(*steps, strict=True)
    require(sum(rows) == EPOCHS * ROWS, "rows are lost or doubled")
    require(np.mean(losses[-50:]) < losses[0] / 2, "the model does not learn")


def run():
    print(f"{WIDTH}-{HIDDEN}-{CLASSES}, {ROWS:,} rows, batch {BATCH_SIZE}, {EPOCHS} epochs")
    data = make_data()
    rows = TensorDataset(*map(torch.from_numpy, data))
    loaders = {
        "batcher": lambda: Batcher(data, BATCH_SIZE, shuffle=True).as_torch(),
        "usual DataLoader": partial(DataLoader, rows, BATCH_SIZE, shuffle=True),
        "tuned DataLoader": partial(dataloader.batches, *data, BATCH_SIZE),
    }
    field = [Contender(name, partial(train, loader), check) for name, loader in loaders.items()]
    seconds = race(field)
    for name, samples in seconds.items():
        report(name, samples, "s")
    for rival in field[1:]:
        report(f"batcher / {rival.name}", speedups(seconds, of="batcher", over=rival.name), "x")
