"""PyTorch's `DataLoader`, which gathers whole batches where the dataset is made of tensors."""

from __future__ import annotations

from typing import Any, TypeVar

import torch.utils.data

from batcher._frameworks.torch.iterator import gathering_iterator

__all__ = ["DataLoader"]

_Row = TypeVar("_Row", covariant=True)


class DataLoader(torch.utils.data.DataLoader[_Row]):  # type: ignore[misc]
    """torch's own class, with its arguments, its batches and its use of the random generators.

    It gathers each batch in the core if the collate function is the default, and the dataset is a
    `TensorDataset` of CPU tensors, or a `Subset`, `ConcatDataset` or `StackDataset` of such. It
    then starts no workers and calls no `worker_init_fn`. Anything else, subclasses of those
    datasets too, goes through torch's own code.
    """

    def _get_iterator(self) -> Any:
        iterator = gathering_iterator(self)
        return super()._get_iterator() if iterator is None else iterator
