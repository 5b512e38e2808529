"""The column of sparse rows: two ragged columns that share their offsets."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher.columns.base import Column, Plan, Spec
from batcher.columns.dense import TransformedColumn, array_column
from batcher.columns.ragged import Call, RaggedColumn
from batcher.ragged import checked_offsets
from batcher.scaling import Scaling

LARGEST_INT32 = 2**31 - 1


class SparseColumn(Column):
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
        if matrix.format in ("csc", "bsr"):  # scipy converts them without looking at their indices
            _check_compressed(matrix, name)
        elif matrix.format == "coo":
            _check_indices(matrix.row, matrix.shape[0], name, np.arange(matrix.nnz))
        csr = matrix.tocsr()
        offsets = _check_compressed(csr, name)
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
            yield self._matrix(batch.data[start:stop], batch.indices[start:stop], bounds)

    def concatenate(self, batches: list[Any]) -> Any:
        from scipy.sparse import vstack

        return self.flavour(vstack(batches, format="csr"))

    def cast(self, scaling: Scaling) -> Column:
        return TransformedColumn(self, scaling)


def _check_compressed(matrix: Any, name: str) -> NDArray[np.int64]:
    lines, width = matrix.shape[::-1] if matrix.format == "csc" else matrix.shape
    height, breadth = getattr(matrix, "blocksize", (1, 1))
    indptr, stored = matrix.indptr, min(len(matrix.data), len(matrix.indices))
    if indptr.shape != (lines // height + 1,):
        raise ValueError(f"{name} is corrupt: it has {lines} rows, but {len(indptr)} in indptr")
    # scipy allows unused room after the last row.
    offsets = checked_offsets(indptr, min(stored, indptr[-1]), f"the indptr of {name}")
    _check_indices(matrix.indices[: offsets[-1]], width // breadth, name, offsets)
    return offsets


def _check_indices(indices: NDArray[Any], width: int, name: str, offsets: NDArray[Any]) -> None:
    if indices.size and (indices.min() < 0 or indices.max() >= width):
        at = ((indices < 0) | (indices >= width)).argmax()
        raise ValueError(
            f"{name} is corrupt: row {np.searchsorted(offsets, at, 'right') - 1} has index "
            f"{indices[at]}, outside range({width})"
        )
