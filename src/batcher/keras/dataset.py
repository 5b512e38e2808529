"""The object that `as_keras` gives."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice
from typing import Any

from keras import distribution
from keras.src.trainers.epoch_iterator import EpochIterator
from keras.utils import PyDataset

from batcher.epochs import Tracker
from batcher.feed import Feed, count_elements, open_feed
from batcher.iterator import iterate
from batcher.keras.batches import for_keras
from batcher.keras.call import take_over_call
from batcher.stages.base import Stage

# How many batches Keras looks at, by index, to learn their shapes.
SHAPE_BATCHES = 2


class Phase(Enum):
    """What an index means, to a caller that Keras does not know to be ours, such as a wrapper."""

    LOOKING = auto()  # that batch of the next loop. on_epoch_begin: to SERVING
    SERVING = auto()  # nothing, since batches come in the loop's order. on_epoch_end: to LOOKING


class KerasDataset(PyDataset):  # type: ignore[misc]
    """Gives the batches of one loop in each of Keras's epochs, in the loop's order.

    `fit`, `evaluate` and `predict` are served by a `Call`. The rest of this class is what any
    `PyDataset` offers.
    """

    def __init__(self, stage: Stage, tracker: Tracker) -> None:
        super().__init__()
        if not hasattr(EpochIterator, "_enumerate_iterator"):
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
        self._stage, self._tracker = stage, tracker
        self._length = None if stage.endless else count_elements(stage, tracker)
        self._lock = threading.Lock()  # TensorFlow asks from threads of its own
        self._phase = Phase.LOOKING
        self._feed: Feed | None = None
        self._served = 0
        self._looked: tuple[Iterator[Any], int] | None = None

    @property
    def num_batches(self) -> int | None:
        """The first thing that Keras asks in each call."""
        take_over_call(self, self._stage, self._tracker)
        return self._length

    def __len__(self) -> int:
        if self._length is None:
            raise TypeError("an endless dataset has no length")
        return self._length

    def __iter__(self) -> Iterator[Any]:
        stage, tracker = self._stage, self._tracker
        elements = iterate(stage, lambda loop: tracker.claim(loop, stage))
        return (for_keras(element, stage) for element in elements)

    def on_epoch_begin(self) -> None:
        with self._lock:
            self._phase, self._looked, feed = Phase.SERVING, None, self._feed
            # An epoch of one step is how Keras builds a model, so that batch comes again.
            was_a_probe = feed is self._tracker.feed and feed and not feed.used
            if was_a_probe:
                self._served = 0
            elif self._length is not None:
                self._feed = None

    def on_epoch_end(self) -> None:
        self._phase = Phase.LOOKING

    def __getitem__(self, index: int) -> Any:
        with self._lock:
            # Between its epochs, TensorFlow reads on in a loop that is under way.
            under_way = (
                self._feed is not None and not self._feed.loop.is_used_up and not self._looked
            )
            if self._phase is Phase.LOOKING and (index < SHAPE_BATCHES or not under_way):
                return for_keras(self._look(index), self._stage)
            return for_keras(self._next(), self._stage)

    def _look(self, index: int) -> Any:
        batches, taken = self._looked or (iter(()), index + 1)
        if index < taken:
            batches, taken = iterate(self._stage, self._tracker.preview_whole, owned=True), 0
        self._looked = batches, index + 1
        for batch in islice(batches, index - taken, None):
            return batch
        raise IndexError(f"there is no batch {index}")

    def _next(self) -> Any:
        if self._feed is None:
            self._feed = open_feed(self._stage, self._tracker)
            self._served = self._feed.used
        feed = self._feed
        for batch in feed.elements(self._served):
            self._served += 1
            if self._length is not None:
                feed.read_ahead(self._served + 1)
            if self._served > 1 or feed.loop.ended:
                feed.use(self._served)
            return batch
        raise ValueError(
            f"Keras was promised {self._length} batches, but this loop has {self._served}; "
            "pass the result of as_keras() to Keras itself, and not inside another PyDataset"
        )
