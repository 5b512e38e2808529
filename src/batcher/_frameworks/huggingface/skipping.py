"""Lets accelerate's `skip_first_batches` cut a loader that is not a `DataLoader`.

That function makes a plain `DataLoader` of the loader's `dataset`, its `batch_sampler` less the
first few entries, and whatever other options of a `DataLoader` it has.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import count
from typing import Any

import torch

from batcher._frameworks.like_dataloader import Sampler

# A step is its number, and a list that holds the one loop that all the steps of a pass share.
Step = tuple[int, list[Iterator[Any]]]


class SkippableLoader(ABC):
    """A loader with the attributes from which `skip_first_batches` makes its `DataLoader`."""

    prefetch_factor = None

    @abstractmethod
    def batches(self, skip: int | None = None) -> Iterator[Any]:
        """The next loop, less `skip` batches."""

    @abstractmethod
    def set_epoch(self, epoch: int) -> None: ...

    @abstractmethod
    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Any]:
        return self.batches()

    @property
    def sampler(self) -> Sampler:
        return Sampler(self.set_epoch)

    @property
    def dataset(self) -> Steps:
        return Steps(self)

    batch_sampler = dataset

    @property
    def generator(self) -> Any:
        """A spare generator, so that a `DataLoader` draws its seed without moving torch's own."""
        return torch.Generator()

    @staticmethod
    def collate_fn(batch: Any) -> Any:
        return batch


class Steps:
    """Both the batch sampler and the dataset of the `DataLoader` that `skip_first_batches` makes.

    As the sampler it numbers the steps. As the dataset it learns how many were dropped from the
    first number that arrives, so no skipped batch is ever made.
    """

    def __init__(self, loader: SkippableLoader) -> None:
        self.loader, self.set_epoch = loader, loader.set_epoch

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Step]:
        loop: list[Iterator[Any]] = []
        return ((number, loop) for number in count())

    def __getitems__(self, step: Step) -> Any:
        """The next batch. At the end, the loop's `StopIteration` ends the `DataLoader` too."""
        number, loop = step
        if not loop:
            loop.append(self.loader.batches(number))
        return next(loop[0])
