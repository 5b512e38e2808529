"""The uneven kind: rows that differ beyond their first axis."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import ArrayRows, Column, Spec
from batcher._columns.dense import ObjectColumn
from batcher._core import Order
from batcher._values.arrays import object_array


class UnevenKind(ArrayRows):
    """Its batch is an object array of the rows, which users see only once it is padded."""

    name = "uneven"
    varies_in_shape = needs_padding = True

    def stack(self, rows: list[Any], dtype: np.dtype[Any]) -> Column:
        return UnevenColumn([row.astype(dtype, copy=False) for row in rows])

    def row_shapes(self, batch: Any, spec: Spec, real: int) -> NDArray[np.int64]:
        shapes = np.zeros((len(batch), len(spec.shape)), np.int64)
        shapes[:real] = np.reshape([row.shape for row in batch[:real]], (-1, len(spec.shape)))
        return shapes

    def write_padded(
        self, batch: Any, shapes: NDArray[np.int64], starts: NDArray[np.int64], out: NDArray[Any]
    ) -> None:
        for at, shape in enumerate(shapes):
            box = tuple(map(slice, shape))
            out[at, starts[at] :][box] = batch[at][box]


UNEVEN = UnevenKind()


class UnevenColumn(ObjectColumn):
    def __init__(self, rows: list[NDArray[Any]]) -> None:
        super().__init__(object_array(rows))
        self.spec = Spec((None,) * rows[0].ndim, rows[0].dtype, UNEVEN)

    def lengths(self, rows: Order) -> NDArray[np.int64]:
        return np.fromiter(map(len, self.array[rows.to_array()]), np.int64, len(rows))

    def some_values(self) -> NDArray[Any]:
        largest: NDArray[Any] = max(self.array, key=np.size)
        return largest
