"""The object that `as_keras` gives."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from keras import distribution
from keras.utils import PyDataset

from batcher._frameworks.keras.batches import for_keras
from batcher._frameworks.keras.by_index import ByIndex
from batcher._frameworks.keras.call import take_over_call
from batcher._loops.base_dataset import BaseDataset, has_own_loop, stage_of, tracker_of
from batcher._loops.counting import count_elements


class KerasDataset(PyDataset):  # type: ignore[misc]
    """Gives the batches of one loop in each of Keras's epochs, in the loop's order.

    A `Call` serves `fit`, `evaluate` and `predict`. `ByIndex` serves its other uses.
    """

    def __init__(self, dataset: BaseDataset) -> None:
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
        self._dataset, self._stage = dataset, stage_of(dataset)
        self._length = (
            None if self._stage.facts.endless else count_elements(self._stage, tracker_of(dataset))
        )
        self._by_index = ByIndex(dataset, self._length)

    @property
    def num_batches(self) -> int | None:
        """The number of batches. Keras asks this first in each call, so a `Call` starts here."""
        if not has_own_loop(self._dataset):  # A `Call` would bypass a subclass's own loop.
            take_over_call(self, self._stage, tracker_of(self._dataset))
        return self._by_index.num_batches

    def __len__(self) -> int:
        if self._length is None:
            raise TypeError("an endless dataset has no length")
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return (for_keras(element, self._stage) for element in self._dataset)

    def __getitem__(self, index: int) -> Any:
        return for_keras(self._by_index.batch(index), self._stage)

    def on_epoch_begin(self) -> None:
        self._by_index.begin_epoch()

    def on_epoch_end(self) -> None:
        self._by_index.end_epoch()
