"""The column of arrays that differ beyond their first axis, which only padding can batch."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from batcher._columns.column import Spec
from batcher._columns.dense import ObjectColumn
from batcher._values.arrays import object_array


class UnevenColumn(ObjectColumn):
    def __init__(self, rows: list[NDArray[Any]]) -> None:
        super().__init__(object_array(rows))
        self.spec = Spec((None,) * rows[0].ndim, rows[0].dtype, "uneven")
