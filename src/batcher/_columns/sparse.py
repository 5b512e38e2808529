"""The column of sparse rows: two ragged columns that share their offsets."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column, Plan, Spec
from batcher._columns.dense import TransformedColumn, array_column
from batcher._columns.memmap import Call
from batcher._columns.ragged import RaggedColumn
from batcher._columns.scaling import Scaling
from batcher.ragged import checked_offsets

LARGEST_INT32 = 2**31 - 1


class SparseColumn(Column):
    finishes_slowly = True

    def __init__(
        self, flavour: type, data: RaggedColumn, indices: RaggedColumn, width: int
    ) -> None:
        self.flavour, self.data, self.indices, self.width = flavour, data, indices, width
        self.spec, self.length = Spec((width,), data.spec.dtype, "sparse"), data.length
        arrays = data.values.source, indices.values.source, data.source.arguments[1]
        self.source = Call(flavour, arrays, (self.length, width))

    @staticmethod
    def of(matrix: Any, name: str) -> SparseColumn:
        if matrix.ndim != 2:
            raise TypeError(f"{name} must have two axes to be sparse, got shape {matrix.shape}")
        check_sparse(matrix, name)  # first, as scipy converts without looking at the indices
        csr = matrix.tocsr()
        offsets = np.require(csr.indptr, np.int64, ["C", "A"])
        data, indices = (
            RaggedColumn(array_column(each[: offsets[-1]]), offsets)
            for each in (csr.data, csr.indices)
        )
        return SparseColumn(type(csr), data, indices, csr.shape[1])

    def plan(self) -> Plan:
        data, indices = self.data, self.indices
        return Plan.call(
            self._matrix, data.values_plan(), indices.values_plan(), data.bounds_plan()
        )

    def _matrix(self, data: NDArray[Any], indices: NDArray[Any], offsets: NDArray[Any]) -> Any:
        rows = len(offsets) - 1
        index = np.int32 if max(rows, self.width, len(data)) <= LARGEST_INT32 else np.int64
        arrays = data, indices.astype(index, copy=False), offsets.astype(index, copy=False)
        return self.flavour(arrays, (rows, self.width))

    def split(self, batch: Any) -> Iterator[Any]:
        """Each row is a matrix of one row."""
        for row in range(batch.shape[0]):
            start, stop = batch.indptr[row : row + 2]
            bounds = np.array([0, stop - start])
            yield self._matrix(
                batch.data[start:stop].copy(), batch.indices[start:stop].copy(), bounds
            )

    def concatenate(self, batches: list[Any]) -> Any:
        from scipy.sparse import vstack

        return self.flavour(vstack(batches, format="csr"))

    def cast(self, scaling: Scaling) -> Column:
        return TransformedColumn(self, scaling)


def check_sparse(matrix: Any, name: str) -> None:
    if matrix.format == "coo":
        _check_indices(matrix.row, matrix.shape[0], name, lambda at: f"entry {at}")
        _check_indices(matrix.col, matrix.shape[1], name, lambda at: f"row {matrix.row[at]}")
    if matrix.format not in ("csr", "csc", "bsr"):
        return
    line, (lines, width) = (
        ("column", matrix.shape[::-1]) if matrix.format == "csc" else ("row", matrix.shape)
    )
    height, breadth = getattr(matrix, "blocksize", (1, 1))
    indptr, stored = matrix.indptr, min(len(matrix.data), len(matrix.indices))
    if indptr.shape != (lines // height + 1,):
        raise ValueError(f"{name} is corrupt: it has {lines} {line}s, but {len(indptr)} in indptr")
    # scipy allows unused room after the last row.
    offsets = checked_offsets(indptr, min(stored, indptr[-1]), f"the indptr of {name}")
    indices = matrix.indices[: offsets[-1]]
    _check_indices(
        indices,
        width // breadth,
        name,
        lambda at: f"{line} {offsets.searchsorted(at, 'right') - 1}",
    )


def _check_indices(
    indices: NDArray[Any], width: int, name: str, place: Callable[[int], str]
) -> None:
    if indices.size and (indices.min() < 0 or indices.max() >= width):
        at = int(((indices < 0) | (indices >= width)).argmax())
        raise ValueError(
            f"{name} is corrupt: {place(at)} has index {indices[at]}, outside range({width})"
        )
