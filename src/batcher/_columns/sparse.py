"""The sparse kind: rows of a scipy matrix."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column, OnArray, OwnType, Plan, Shape, Spec
from batcher._columns.dense import TransformedColumn
from batcher._columns.memmap import ByPath, Call
from batcher._columns.ragged import RAGGED, RaggedColumn
from batcher._columns.scaling import Scaling
from batcher._values.arrays import is_sparse
from batcher._values.bfloat16 import is_bfloat16
from batcher.ragged import checked_offsets

LARGEST_INT32 = 2**31 - 1


class SparseKind(OwnType):
    """Rows that are each a matrix of one row, whose batch is a CSR matrix."""

    name = "sparse"

    def holds(self, value: object) -> bool:
        return is_sparse(value)

    def column(self, value: Any, name: str) -> Column:
        if value.ndim != 2:
            raise TypeError(f"{name} must have two axes to be sparse, got shape {value.shape}")
        # This comes first, because scipy converts a matrix without looking at its indices.
        check_sparse(value, name)
        return SparseColumn.of(value.tocsr())

    def dtype_of(self, value: Any) -> np.dtype[Any]:
        dtype: np.dtype[Any] = value.dtype
        return dtype

    def row_shape(self, value: Any, batch_axes: int) -> Shape:
        return (value.shape[-1],)

    def spec_of_row(self, row: Any, first: Any, name: str, number: int) -> Spec:
        row, width = _as_matrix(row), first.shape[-1]
        if row.shape != (1, width):
            raise ValueError(
                f"{name} has shape {row.shape} in row {number}, but a sparse row must be "
                f"one row of a matrix: (1, {width})"
            )
        check_sparse(row, f"{name} in row {number}")
        return Spec((width,), row.dtype, self)

    def stack(self, rows: list[Any], dtype: np.dtype[Any]) -> Column:
        from scipy.sparse import vstack

        return SparseColumn.of(vstack(list(map(_as_matrix, rows)), format="csr"))

    def split(self, batch: Any, spec: Spec) -> Iterator[Any]:
        for row in range(batch.shape[0]):
            start, stop = batch.indptr[row : row + 2]
            data, indices = batch.data[start:stop].copy(), batch.indices[start:stop].copy()
            yield _csr(type(batch), batch.shape[1], data, indices, np.array([0, stop - start]))

    def concatenate(self, batches: list[Any], dtype: np.dtype[Any]) -> Any:
        from scipy.sparse import vstack

        return type(batches[0])(vstack(batches, format="csr"))

    def concatenate_columns(self, columns: Sequence[Any]) -> Column | None:
        # A column that is cast is no SparseColumn, and scipy has indices of two dtypes.
        if not all(isinstance(column, SparseColumn) for column in columns):
            return None
        if len({column.indices.spec.dtype for column in columns}) > 1:
            return None
        data = RAGGED.concatenate_columns([column.data for column in columns])
        indices = RAGGED.concatenate_columns([column.indices for column in columns])
        first = columns[0]
        return data and indices and SparseColumn(first.flavour, data, indices, first.width)

    def empty(self, row_shape: Shape, dtype: np.dtype[Any]) -> Any:
        from scipy.sparse import csr_array

        return csr_array(super().empty(row_shape, dtype))

    def copy(self, value: Any, copy_array: OnArray) -> Any:
        return value.copy()

    def check_cast(self, scaling: Scaling, name: str) -> None:
        if scaling.dtype == np.float16 or is_bfloat16(scaling.dtype):
            raise ValueError(f"{name} is sparse, and scipy has no sparse {scaling.dtype}")
        if scaling.offset.any():
            raise ValueError(f"{name} is sparse, and an offset would fill in all its zeros")

    def cast(self, batch: Any, scaling: Scaling) -> Any:
        csr = batch.tocsr()
        data = csr.data.astype(scaling.dtype)
        if scaling.scales:
            data *= np.broadcast_to(scaling.scale, csr.shape[-1:])[csr.indices]
        return type(csr)((data, csr.indices, csr.indptr), csr.shape)

    def to_torch(self, value: Any, to_tensor: OnArray) -> Any:
        import torch

        if value.ndim != 2:
            raise TypeError(
                f"as_torch got a sparse array of shape {value.shape}, but a sparse CSR tensor "
                "needs two axes; call batch first, or use map to reshape it or make it dense"
            )
        csr = value.tocsr()
        if not csr.has_canonical_format:  # torch needs each row's indices sorted and distinct.
            csr = csr.copy()
            csr.sum_duplicates()
        arrays = map(to_tensor, (csr.indptr, csr.indices, csr.data))
        return torch.sparse_csr_tensor(*arrays, size=csr.shape, check_invariants=False)


SPARSE = SparseKind()


class SparseColumn(Column):
    """Two ragged columns that share their offsets. `flavour` is `csr_array` or `csr_matrix`."""

    finishes_slowly = True

    def __init__(
        self, flavour: type, data: RaggedColumn, indices: RaggedColumn, width: int
    ) -> None:
        self.flavour, self.data, self.indices, self.width = flavour, data, indices, width
        self.spec, self.length = Spec((width,), data.spec.dtype, SPARSE), data.length

    @staticmethod
    def of(csr: Any) -> SparseColumn:
        offsets = np.require(csr.indptr, np.int64, ["C", "A"])
        data = RaggedColumn.of(csr.data[: offsets[-1]], offsets)
        indices = RaggedColumn.of(csr.indices[: offsets[-1]], offsets)
        column = SparseColumn(type(csr), data, indices, csr.shape[1])
        arrays = data.values.source, indices.values.source, ByPath(offsets)
        column.source = Call(type(csr), arrays, csr.shape)
        return column

    def plan(self) -> Plan:
        plans = self.data.values_plan(), self.indices.values_plan(), self.data.bounds_plan()
        return Plan.call(partial(_csr, self.flavour, self.width), *plans)

    def cast(self, scaling: Scaling) -> Column:
        return TransformedColumn(self, scaling)


def _csr(
    flavour: type, width: int, data: NDArray[Any], indices: NDArray[Any], offsets: NDArray[Any]
) -> Any:
    rows = len(offsets) - 1
    index = np.int32 if max(rows, width, len(data)) <= LARGEST_INT32 else np.int64
    arrays = data, indices.astype(index, copy=False), offsets.astype(index, copy=False)
    return flavour(arrays, (rows, width))


def _as_matrix(row: Any) -> Any:
    return row.reshape(1, -1) if row.ndim == 1 else row


def check_sparse(matrix: Any, name: str) -> None:
    """Raise if an index of `matrix` lies outside it, which scipy would read without a check."""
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
