"""A loop in the form in which accelerate's `skip_first_batches` can cut it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any


class SkippableSteps:
    """Both the batch sampler and the dataset of the `DataLoader` that accelerate makes.

    As the sampler it numbers the steps, of which accelerate drops the first few. As the dataset it
    then learns how many from the first number that arrives, so no skipped batch is ever made.
    """

    def __init__(self, batches: Callable[[int], Iterator[Any]], length: Callable[[], int]) -> None:
        self.batches, self.length = batches, length

    def __len__(self) -> int:
        return self.length()

    def __iter__(self) -> Iterator[tuple[int, list[Iterator[Any]]]]:
        loop: list[
            Iterator[Any]
        ] = []  # which the steps of one loop share, and which ends with them
        return ((number, loop) for number in count())

    def __getitems__(self, step: tuple[int, list[Iterator[Any]]]) -> Any:
        """The loop's `StopIteration` ends the `DataLoader`'s too."""
        number, loop = step
        if not loop:
            loop.append(self.batches(number))
        return next(loop[0])
