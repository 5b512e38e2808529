"""A dataset as Keras 3 takes it. Importing this module imports Keras."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
from keras import distribution
from keras.utils import PyDataset

from batcher.epochs import Tracker
from batcher.iterator import iterate
from batcher.loop import Loop
from batcher.stages.base import Stage
from batcher.stages.batch import Batch


class KerasDataset(PyDataset):  # type: ignore[misc]
    """Gives the batches of one loop in each epoch, in the loop's order, whatever index is asked.

    Keras needs their number first, so a dataset of unknown length is read once to count them.
    """

    def __init__(self, stage: Stage, tracker: Tracker, start: Callable[[], Iterator[Any]]) -> None:
        super().__init__()
        if not hasattr(PyDataset, "on_epoch_begin"):
            raise ImportError("as_keras needs a later Keras 3: pip install --upgrade keras")
        strategy = distribution.distribution()
        if (
            getattr(strategy, "auto_shard_dataset", False)
            and getattr(strategy, "num_data_shards", 1) > 1
        ):
            raise ValueError(
                "Keras would shard these batches by index, and give every process the same ones; "
                "set the distribution's auto_shard_dataset=False, and use distribute()"
            )
        self._stage, self._tracker, self._start = stage, tracker, start
        self._padded = any(isinstance(each, Batch) and each.pad for each in stage.chain())
        self._lock = threading.Lock()  # TensorFlow asks from threads of its own
        self._in_epoch = self._replayed = False
        self._batches: Iterator[Any] | None = None
        self._first: Any = None
        self._looked: tuple[Iterator[Any], int] | None = None
        self._served = 0
        self._length = self._steps = None if stage.endless else self._count(whole=True)

    def _count(self, whole: bool) -> int:
        loop, stage = Loop(), self._stage
        self._tracker.preview(loop)
        loop.start = None if whole else loop.start
        known = stage.length if loop.start is None else stage.remaining(loop.epoch, loop.start)
        return sum(map(len, stage.open(loop))) if known is None else known

    @property
    def num_batches(self) -> int | None:
        return self._steps if self._in_epoch else self._length

    def __len__(self) -> int:
        if self._length is None:
            raise TypeError("an endless dataset has no length")
        return self._length

    def on_epoch_begin(self) -> None:
        with self._lock:
            self._in_epoch, self._looked = True, None
            if self._length is not None and not self._replay():
                resumed = self._tracker.loaded is not None and self._tracker.loaded.mark
                self._steps = self._count(whole=False) if resumed else self._length
                self._batches, self._served, self._replayed = None, 0, False
                if resumed and not self._steps:  # saved after the last batch
                    list(self._start())
                    self._steps = self._length

    def on_epoch_end(self) -> None:
        self._in_epoch = False

    def _replay(self) -> bool:
        """Undo an epoch of one step, which is how Keras builds a model on some backends."""
        if self._batches is None or self._served != 1 or self._steps == 1 or self._replayed:
            return False
        self._batches, self._served, self._replayed = chain([self._first], self._batches), 0, True
        return True

    def __getitem__(self, index: int) -> Any:
        with self._lock:
            # Outside an epoch, Keras learns the shapes from batches 0 and 1, TensorFlow reads
            # ahead in a loop that is under way, and users look at what the next epoch holds.
            under_way = 1 < self._served != self._steps
            if not self._in_epoch and (index < 2 or self._looked or not under_way):
                return self._for_keras(self._look(index))
            if self._length is None and index == 0:
                self._replay()
            return self._for_keras(self._next())

    def __iter__(self) -> Iterator[Any]:
        return map(self._for_keras, self._start())

    def _look(self, index: int) -> Any:
        """Batch `index` of the next whole loop, which is not started."""

        def from_the_top(loop: Loop) -> None:
            self._tracker.preview(loop)
            loop.start = None

        batches, taken = self._looked or (iter(()), index + 1)
        if index < taken:
            batches, taken = iterate(self._stage, from_the_top), 0
        self._looked = batches, index + 1
        for batch in islice(batches, index - taken, None):
            return batch
        raise IndexError(f"there is no batch {index}")

    def _next(self) -> Any:
        if self._batches is None or self._served == self._steps:
            self._batches, self._served = self._start(), 0
        self._served += 1
        # Asking for one more after the last batch is what ends the loop.
        batches = list(islice(self._batches, 2 if self._served == self._steps else 1))
        if len(batches) != 1:
            raise ValueError(
                f"Keras was promised {self._steps} batches, but this loop has another number; "
                "call cache(), or repeat() and give Keras the steps"
            )
        self._first = batches[0] if self._served == 1 else None
        return batches[0]

    def _for_keras(self, element: Any) -> Any:
        if not (self._stage.masks or (self._padded and _looks_masked(element))):
            return element
        batch, mask = element
        if not isinstance(batch, tuple) or len(batch) not in (2, 3):
            return batch
        weights = mask.astype(np.float32)
        if len(batch) == 3:
            weights = np.expand_dims(weights, tuple(range(1, np.ndim(batch[2])))) * batch[2]
        return batch[0], batch[1], weights


def _looks_masked(element: Any) -> bool:
    """Whether a function that came after the padding returned `((x, y), mask)`."""
    if not (isinstance(element, tuple) and len(element) == 2 and isinstance(element[0], tuple)):
        return False
    mask = element[1]
    return isinstance(mask, np.ndarray) and mask.dtype == bool and mask.ndim == 1
