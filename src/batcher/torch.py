"""PyTorch's `DataLoader`, which gathers whole batches where the dataset is made of tensors."""

from __future__ import annotations

from typing import Any, TypeVar

import torch.utils.data

from batcher._frameworks.torch.iterator import gathering_iterator

__all__ = ["DataLoader"]

_Row = TypeVar("_Row", covariant=True)


class DataLoader(torch.utils.data.DataLoader[_Row]):  # type: ignore[misc]
    """PyTorch's ``DataLoader``, made faster for datasets of tensors.

    It is a subclass of torch's, with the same arguments, batches and use of the random generators.
    It copies each batch in one step if the collate function is the default, and the dataset is a
    `TensorDataset` of CPU tensors, or a `Subset`, `ConcatDataset` or `StackDataset` of such.
    Anything else, subclasses of those datasets too, goes through torch's own code.

    Parameters
    ----------
    dataset, batch_size, shuffle, sampler, batch_sampler, collate_fn, drop_last, generator
        As in `torch.utils.data.DataLoader`.
    pin_memory, pin_memory_device
        As in `torch.utils.data.DataLoader`.
    num_workers, worker_init_fn, multiprocessing_context, persistent_workers
        As in `torch.utils.data.DataLoader`. Where batches are copied in one step, no worker is
        started and `worker_init_fn` is not called.
    timeout, prefetch_factor, in_order
        As in `torch.utils.data.DataLoader`, where they apply to the workers.

    Examples
    --------
    >>> import torch
    >>> from batcher.torch import DataLoader
    >>> dataset = torch.utils.data.TensorDataset(torch.arange(5))
    >>> list(DataLoader(dataset, batch_size=3))
    [[tensor([0, 1, 2])], [tensor([3, 4])]]
    """

    def _get_iterator(self) -> Any:
        iterator = gathering_iterator(self)
        return super()._get_iterator() if iterator is None else iterator
