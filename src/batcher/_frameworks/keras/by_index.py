"""Batches for a caller that knows only a `PyDataset`'s indices, such as a user's wrapper."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from enum import Enum, auto
from itertools import chain, islice
from typing import Any

from batcher._loops.base_dataset import BaseDataset, stage_of, tracker_of
from batcher._loops.iterator import iterate
from batcher._runtime.loop import Loop

# Keras looks at this many batches to learn their shapes.
SHAPE_BATCHES = 2


class Phase(Enum):
    """What an index means. Each comment also names the event that leaves the phase."""

    # An index names that batch of the next loop. An epoch's start leads to SERVING.
    OUTSIDE = auto()
    # The index is ignored, and batches come in order. The epoch's end leads to PROBED or OUTSIDE.
    SERVING = auto()
    # One step has built the model, and an index means what it does in OUTSIDE. An epoch's start
    # leads to SERVING_AGAIN.
    PROBED = auto()
    # Batches come in order, from the one that built the model. The epoch's end leads to OUTSIDE.
    SERVING_AGAIN = auto()


class ByIndex:
    """Serves a loop's batches in order within an epoch, and by their index outside one."""

    def __init__(self, dataset: BaseDataset, length: int | None) -> None:
        self.dataset, self.length = dataset, length
        self.phase = Phase.OUTSIDE
        self.steps = length  # the steps of the present epoch
        self.served = 0  # the batches that the present loop has served
        self._batches: Iterator[Any] | None = None
        self._first: Any = None
        self._looked: tuple[Iterator[Any], int] | None = None
        self._lock = threading.Lock()  # TensorFlow asks from threads of its own.

    @property
    def num_batches(self) -> int | None:
        return self.steps if self._in_epoch else self.length

    def begin_epoch(self) -> None:
        self.end_epoch()  # Before 3.7, Keras does not end the epoch that builds the model.
        with self._lock:
            self._looked = None
            if self.phase is Phase.PROBED and self._batches is not None:
                self.phase, self.served = Phase.SERVING_AGAIN, 0
                self._batches = chain([self._first], self._batches)
                return
            self.phase = Phase.SERVING
            if self.length is not None:
                self.steps, self._batches, self.served = self._steps_of_next_loop(), None, 0

    def end_epoch(self) -> None:
        if self._in_epoch:
            was_a_probe = self.phase is Phase.SERVING and self.served == 1 != self.steps
            self.phase = Phase.PROBED if was_a_probe else Phase.OUTSIDE

    def batch(self, index: int) -> Any:
        with self._lock:
            # Between its epochs, TensorFlow reads on in a loop that is under way.
            reads_on = 1 < self.served != self.steps and index >= SHAPE_BATCHES and not self._looked
            return self._next() if self._in_epoch or reads_on else self._look(index)

    @property
    def _in_epoch(self) -> bool:
        return self.phase in (Phase.SERVING, Phase.SERVING_AGAIN)

    def _steps_of_next_loop(self) -> int | None:
        """The number of batches in the next loop, which is smaller if a state resumes it."""
        loop, stage = Loop(), stage_of(self.dataset)
        tracker_of(self.dataset).preview(loop)
        if loop.start is None:
            return self.length
        known = stage.remaining(loop.epoch, loop.start)
        if steps := sum(map(len, stage.open(loop))) if known is None else known:
            return steps
        list(self.dataset)  # The state is from after a loop's last batch, so the next loop is due.
        return self.length

    def _look(self, index: int) -> Any:
        """Batch `index` of the next loop, which is not claimed. Rising indices share one pass."""
        batches, taken = self._looked or (iter(()), index + 1)
        if index < taken:
            batches, taken = (
                iterate(stage_of(self.dataset), tracker_of(self.dataset).preview_whole),
                0,
            )
        self._looked = batches, index + 1
        for batch in islice(batches, index - taken, None):
            return batch
        raise IndexError(f"there is no batch {index}")

    def _next(self) -> Any:
        if self._batches is None or self.served == self.steps:
            self._batches, self.served = iter(self.dataset), 0
        self.served += 1
        # Asking for one more after the last batch is what ends the loop.
        batches = list(islice(self._batches, 2 if self.served == self.steps else 1))
        if len(batches) != 1:
            raise ValueError(
                f"Keras was promised {self.steps} batches, but this loop has another number; "
                "pass the result of as_keras() to Keras itself, or call cache()"
            )
        self._first = batches[0] if self.served == 1 else None
        return batches[0]
