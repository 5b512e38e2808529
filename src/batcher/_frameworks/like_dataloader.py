"""What a dataset offers to code that takes it for a `DataLoader`, or for the dataset of one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from batcher._frameworks.callers import calling_module
from batcher._loops.base_dataset import BaseDataset


class Sampler:
    """The part of a PyTorch sampler that training frameworks call."""

    def __init__(self, set_epoch: Callable[[int], None]) -> None:
        self.set_epoch = set_epoch


class LikeDataLoader(BaseDataset):
    set_epoch: Callable[[int], None]

    @property
    def sampler(self) -> Sampler:
        """An object with `set_epoch`, for code that was written for PyTorch's `DataLoader`.

        Examples
        --------
        >>> from batcher import Batcher
        >>> loader = Batcher(range(100), 100, shuffle=True, seed=0)
        >>> (first,) = loader
        >>> loader.sampler.set_epoch(0)
        >>> loader.peek().tolist() == first.tolist()
        True
        """
        if calling_module().endswith("fabric.utilities.data"):
            from batcher._frameworks import lightning

            return Sampler(partial(lightning.set_epoch, self._tracker))
        return Sampler(self.set_epoch)

    @property
    def batch_sampler(self) -> None:
        """None, as for a `DataLoader` over ready batches. Lightning reads this attribute.

        Examples
        --------
        >>> from batcher import Batcher
        >>> Batcher(range(6), 2).batch_sampler is None
        True
        """

    def __getitems__(self, rows: Any) -> Any:
        """How a `DataLoader` asks its dataset for a batch."""
        self._refuse_dataloader()
        return [self[row] for row in rows]  # type: ignore[index]

    def _refuse_dataloader(self) -> None:
        """Raise unless a user's subclass gives rows by number, as a `DataLoader` needs."""
        if not hasattr(self, "__getitem__"):
            raise TypeError(
                "a batcher dataset takes the place of a DataLoader, and cannot be the dataset of "
                "one; loop over Batcher(data, batch_size).as_torch() itself. For transformers, "
                "use batcher.huggingface.Trainer"
            )
