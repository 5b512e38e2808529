"""One run over a dataset."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple

from batcher._core import LoopBase, release_frames
from batcher._runtime.marks import Mark
from batcher._values.seeds import Seed


class Stats(NamedTuple):
    """The counts and times of one loop, as `Dataset.stats` gives them.

    If the wait is much of the total, then the data is the bottleneck.

    Parameters
    ----------
    elements
        The number of elements that the loop has handed out.
    wait_seconds
        How long it has waited for them.
    total_seconds
        How long it has run.

    Examples
    --------
    >>> from batcher import Batcher
    >>> loader = Batcher(range(6), 2)
    >>> batches = list(loader)
    >>> loader.stats.elements, loader.stats.wait_seconds <= loader.stats.total_seconds
    (3, True)
    """

    elements: int = 0
    wait_seconds: float = 0.0
    total_seconds: float = 0.0


class Loop(LoopBase):
    """Where a loop starts, and how far it has got.

    It holds no stage. Threads hold their loop, so if that held a user's function which
    held the iterator, the iterator would never be freed and the threads would never end.
    """

    epoch = 0
    start: Mark | None = None
    has_several = True  # False if it is known to have one element at most.
    is_resumed = False  # True if it took a loaded position, which the next loop will not have.
    is_nested = False  # True if another loop over its dataset was open when it began.
    chunk_cache: Any = None  # What it has read of stores. Its iterator lets go of this at the end.
    # A loop keeps the seeds that it began with, even if a state is loaded while it runs.
    seeds: Mapping[Seed, int] = MappingProxyType({})

    @property
    def is_look(self) -> bool:
        """Whether it was dropped after one element of several, as by `next(iter(dataset))`."""
        if self.used != 1 or not self.has_several:
            return False
        return self.closed and not (self.is_used_up or self.failed)

    @property
    def mark(self) -> Mark | None:
        """The position just after the last element handed out."""
        marks, taken = self.progress
        return self.start if marks is None else marks.after(taken)

    # A state stands after the last *used* element. A plain loop uses each as it hands it out.

    used: Any = property(attrgetter("elements"))
    is_used_up: Any = property(attrgetter("ended"))

    @property
    def used_mark(self) -> Mark | None:
        return self.mark

    @property
    def counts(self) -> dict[str, int]:
        """What a framework counts of this loop."""
        return {}


@contextmanager
def released_on_error() -> Iterator[None]:
    """Close the files and threads of failed work at once, even if the error is kept."""
    try:
        yield
    except BaseException as error:
        release_frames(error)
        raise
