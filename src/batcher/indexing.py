"""The permutation and the gather, for loops written by hand."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from batcher._columns.dense import array_column
from batcher._core import Gather, Listed, permutation
from batcher._runtime.cpus import background_threads
from batcher._values.arguments import describe, integer
from batcher._values.arrays import as_array, positions_in
from batcher._values.seeds import LARGEST_SEED, check_seed, derive_key

# `out` is filled from batches small enough to stay in cache.
OUT_BATCH_BYTES = 1 << 18


class Permutation:
    """The order in which `Dataset.shuffle` gives rows, for loops written by hand.

    It has a `len`, can be looped over, and takes an integer, a slice or an array as an index. Only
    the part that is asked for is computed.

    Parameters
    ----------
    n
        The number of rows, which may be anything below 2**63.
    seed
        The seed, as given to `Dataset.shuffle`.
    epoch
        The epoch, from 0. Each has its own order.

    Examples
    --------
    >>> from batcher import Permutation
    >>> list(Permutation(6, seed=0))
    [1, 3, 2, 5, 0, 4]
    >>> len(Permutation(10**12, seed=0)[10**11 : 10**11 + 4])
    4
    """

    def __init__(self, n: int, seed: int, epoch: int = 0) -> None:
        n, seed, epoch = integer("n", n), check_seed(seed), integer("epoch", epoch, 0, LARGEST_SEED)
        self._arguments = n, seed, epoch
        self._order = permutation(n, derive_key("shuffle", 0, seed, epoch))

    def __len__(self) -> int:
        return len(self._order)

    @overload
    def __getitem__(self, index: int) -> int: ...
    @overload
    def __getitem__(self, index: slice | list[int] | NDArray[Any]) -> NDArray[np.int64]: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._order.slice(index.start, index.stop, index.step).to_array()
        positions = positions_in(index, len(self))
        rows = self._order.pick(Listed(positions)).to_array().reshape(positions.shape)
        return rows if rows.ndim else int(rows)

    def __iter__(self) -> Iterator[int]:
        for start in range(0, len(self), 4096):
            yield from self[start : start + 4096].tolist()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Permutation holds no array, so it cannot avoid making one")
        return np.asarray(self[:], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Permutation, self._arguments

    def __repr__(self) -> str:
        return "Permutation({}, seed={}, epoch={})".format(*self._arguments)


def gather(array: ArrayLike, indices: ArrayLike, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Return `array[indices]`, copied without the GIL, and on threads if it is large.

    Parameters
    ----------
    array
        The array to take rows from, along its first axis.
    indices
        The positions of the rows. Negative ones count from the end, and any out of range are an
        `IndexError`.
    out
        An array to fill and return. It must have the result's shape and dtype.

    Examples
    --------
    >>> import numpy as np
    >>> from batcher import gather
    >>> gather(np.array([10, 20, 30]), [2, 0, -1])
    array([30, 10, 30])
    """
    source = as_array(array, "array")
    positions = positions_in(indices, len(source))
    shape = positions.shape + source.shape[1:]
    column, rows, threads = array_column(source), Listed(positions), background_threads(None)
    if out is None:
        return np.reshape(column.take(rows, threads), shape)
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be an array, got {describe(out)}")
    if out.shape != shape or out.dtype != source.dtype:
        raise ValueError(
            f"out must have shape {shape} and dtype {source.dtype}, got {describe(out)}"
        )
    if not out.flags.writeable:
        raise ValueError("out must be writable, but it is read-only")
    if positions.ndim != 1 or np.may_share_memory(out, source):
        out[...] = np.reshape(column.take(rows, threads), shape)
        return out
    size = max(1, OUT_BATCH_BYTES * len(out) // max(1, out.nbytes))
    for i, batch in enumerate(Gather(*column.plan(), rows, size, False, threads)):
        out[i * size : (i + 1) * size] = batch
    return out
