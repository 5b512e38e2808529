"""The column of rows that differ in length."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column, Plan, Spec
from batcher._columns.memmap import ByPath, Call
from batcher._columns.scaling import Scaling
from batcher._core import BoundsCollator, ValuesCollator
from batcher.ragged import Ragged, offsets_of, unchecked_ragged


class RaggedColumn(Column):
    """Ranges of the rows of another column, whose collators must be of fixed width."""

    def __init__(self, values: Column, offsets: NDArray[np.int64]) -> None:
        self.values, self.offsets, self.length = values, offsets, len(offsets) - 1
        self.spec = Spec((None, *values.spec.shape), values.spec.dtype, "ragged")
        self.source = Call(Ragged, values.source, ByPath(offsets))
        self.finishes_slowly = values.finishes_slowly

    def plan(self) -> Plan:
        return Plan.call(unchecked_ragged, self.values_plan(), self.bounds_plan())

    def values_plan(self) -> Plan:
        tree, collators = self.values.plan()
        return Plan(tree, tuple(ValuesCollator(each, self.offsets) for each in collators))

    def bounds_plan(self) -> Plan:
        return Plan.of(BoundsCollator(self.offsets, self.values.length))

    def concatenate(self, batches: list[Any]) -> Ragged:
        values = self.values.concatenate([batch.values for batch in batches])
        return unchecked_ragged(values, offsets_of(np.concatenate([b.lengths for b in batches])))

    def cast(self, scaling: Scaling) -> Column:
        return RaggedColumn(self.values.cast(scaling), self.offsets)
