"""`Batcher`: the usual chain, in DataLoader's words."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from batcher._loops.base_dataset import assemble, derive, stage_of, tracker_of
from batcher._stages.batching.distribute import Distribute
from batcher._values.arguments import flag, integer, optional_integer
from batcher._values.seeds import check_seed
from batcher.dataset import Dataset


class _Default(int):
    """A default that can be told from the same number when that is given."""


_ONE_PROCESS = _Default(1)


class Batcher(Dataset):
    """Batches of `data`, in which every row comes exactly once an epoch.

    It is a `Dataset`, and has all the methods of one.

    Parameters
    ----------
    data
        A column, or tuples and dicts of columns, as in `Dataset.from_tensor_slices`. It may also be
        a `Dataset` of rows.
    batch_size
        The number of rows in a batch, on each rank. No batch spans two epochs.
    shuffle
        Whether each epoch has a new random order.
    seed
        The seed that reproduces the order. `None` draws one. Several ranks need the same seed.
    epochs
        The number of epochs in one loop. `None` never ends.
    drop_last, pad_last
        Whether to leave out a short last batch, or to fill it up with zero or empty rows. With
        `pad_last`, every element is `(batch, mask)`, and `mask` is `False` for those rows.
    buffer_size
        If given, rows are shuffled through a buffer of this many, as a generator or a streamed file
        needs. By default all the rows are permuted.
    rank, world_size
        The number of this process, from 0, and the number of processes. Each gets its own part of
        every global batch. Without `world_size`, a loop warns if it is in one of several ranks or
        DataLoader workers.
    num_threads
        The number of background threads. 0 does all the work in the caller, and `None` picks a
        number from the usable CPUs.
    block_size
        Shuffle in blocks of this many rows, or in a file's own "chunks", as in `Dataset.shuffle`.
        Each rank then gets every `world_size`-th row, as with `strided` in `Dataset.distribute`.
    collate_fn
        A function that makes each batch from the list of this rank's rows, in place of stacking
        them.

    Examples
    --------
    >>> import numpy as np
    >>> from batcher import Batcher
    >>> X, y = np.zeros((10, 3)), np.arange(10)
    >>> [x.shape for x, _ in Batcher((X, y), 4, shuffle=True, seed=0)]
    [(4, 3), (4, 3), (2, 3)]
    """

    def __init__(
        self,
        data: Any,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int | None = None,
        epochs: int | None = 1,
        drop_last: bool = False,
        pad_last: bool = False,
        buffer_size: int | None = None,
        rank: int = 0,
        world_size: int = _ONE_PROCESS,
        num_threads: int | None = None,
        block_size: int | str | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        size = integer("batch_size", batch_size, 1) * integer("world_size", world_size, 1)
        epochs = optional_integer("epochs", epochs)
        drop_last, pad_last = flag("drop_last", drop_last), flag("pad_last", pad_last)
        if drop_last and pad_last:
            raise ValueError("drop_last and pad_last exclude each other; pass only one")
        if seed is not None:
            check_seed(seed)
        rows = data if isinstance(data, Dataset) else Dataset.from_tensor_slices(data)
        if flag("shuffle", shuffle):
            rows = rows.shuffle(buffer_size, seed, block_size=block_size)
        elif buffer_size is not None or block_size is not None:
            name = "buffer_size" if block_size is None else "block_size"
            raise ValueError(f"{name} has no effect without shuffle=True")
        batches = rows.batch(
            size, drop_last, pad_remainder=pad_last, num_threads=num_threads, collate_fn=collate_fn
        )
        is_default, strided = world_size is _ONE_PROCESS, block_size is not None
        share = Distribute(stage_of(batches), rank, world_size, is_default, strided)
        part = derive(Dataset, share, batches)
        chain = part.repeat(epochs)
        assemble(self, stage_of(chain), tracker_of(chain))
