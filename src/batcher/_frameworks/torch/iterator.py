"""The iterator of a `DataLoader` whose batches the core gathers.

A batch is gathered when it is due and not ahead, because torch's next batch shows any write to the
tensors. Only the indices are drawn ahead, as far as torch would draw them for its workers.
"""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from itertools import islice
from typing import Any

import torch
from torch.utils.data import default_collate
from torch.utils.data._utils.collate import collate_tensor_fn, default_collate_fn_map
from torch.utils.data._utils.fetch import _MapDatasetFetcher
from torch.utils.data._utils.pin_memory import pin_memory
from torch.utils.data.dataloader import _BaseDataLoaderIter

from batcher._core import Gather, Order
from batcher._frameworks.torch.datasets import NeedsTorch, TensorSource
from batcher._frameworks.torch.indices import index_batches
from batcher._runtime.cpus import background_threads


def gathering_iterator(loader: Any) -> GatheringIterator | None:
    """None if `loader` needs torch's own code, be it only to raise torch's own error."""
    is_valid = loader.prefetch_factor if loader.num_workers else not loader.timeout
    if not (is_valid and loader.batch_sampler is not None and _collates_by_default(loader)):
        return None
    source = _source_of(loader.dataset)
    return None if source is None else GatheringIterator(loader, source)


def _collates_by_default(loader: Any) -> bool:
    """Users may also change what `default_collate` does with a type."""
    return (
        loader.collate_fn is default_collate
        and default_collate_fn_map.get(torch.Tensor) is collate_tensor_fn
        and not isinstance((), tuple(default_collate_fn_map))
        and not isinstance({}, tuple(default_collate_fn_map))
    )


def _source_of(dataset: Any) -> TensorSource | None:
    with suppress(NeedsTorch):
        return TensorSource(dataset)
    return None


class GatheringIterator(_BaseDataLoaderIter):  # type: ignore[misc]
    """Its base draws the seed for the workers, as it does for torch's own iterators."""

    def __init__(self, loader: Any, source: TensorSource) -> None:
        self._source: TensorSource | None = source
        self._threads = background_threads(None)
        self._fetcher = _MapDatasetFetcher(loader.dataset, True, default_collate, loader.drop_last)
        self._drawn: deque[Any] = deque()
        self._draws_ahead = loader.num_workers and loader.num_workers * loader.prefetch_factor
        super().__init__(loader)
        if self._draws_ahead:
            self._reset(loader, first_iter=True)

    @property
    def _index_sampler(self) -> _IndexBatches:
        """The base starts each pass from this attribute."""
        return self._index_batches

    @_index_sampler.setter
    def _index_sampler(self, batch_sampler: Any) -> None:
        self._index_batches = _IndexBatches(batch_sampler)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        """Begin a pass with workers. With persistent ones, torch calls this in each epoch."""
        super()._reset(loader, first_iter)
        if not first_iter:
            self._source = _source_of(self._dataset)
        self._drawn = deque(islice(self._sampler_iter, self._draws_ahead))

    def __next__(self) -> Any:
        if not self._draws_ahead:
            indices = next(self._sampler_iter)
        elif self._drawn:
            indices = self._drawn.popleft()
            self._drawn.extend(islice(self._sampler_iter, 1))
        else:
            raise StopIteration
        batch = self._batch_at(indices)
        self._num_yielded += 1
        return pin_memory(batch) if self._pin_memory else batch

    def _batch_at(self, indices: Any) -> Any:
        """torch makes the batch of any unusual indices, or raises its own error for them."""
        if not isinstance(indices, Order):
            return self._fetcher.fetch(indices)
        source = self._source
        if source is not None and source.can_gather(indices):
            size = indices.length
            return next(Gather(source.tree, source.collators, indices, size, False, self._threads))
        if source is not None:  # The dataset may have changed, so later batches need a new plan.
            self._source = _source_of(self._dataset)
        return self._fetcher.fetch(indices.to_array().tolist())

    def _shutdown_workers(self) -> None:
        """There are none, but scripts call this to end persistent workers."""


class _IndexBatches:
    def __init__(self, batch_sampler: Any) -> None:
        self.batch_sampler = batch_sampler

    def __iter__(self) -> Any:
        return index_batches(self.batch_sampler)

    def __len__(self) -> int:
        return len(self.batch_sampler)
