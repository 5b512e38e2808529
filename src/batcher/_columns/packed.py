"""The columns of packed rows, which read their pieces where those lie."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column, Plan, Spec
from batcher._columns.dense import DENSE, ArrayColumn
from batcher._columns.padded import Rule, padding_value
from batcher._core import Collator, Listed, PackedCollator, Pieces, RangeCollator, aligned_empty
from batcher._values.arrays import blank_of


class PackedColumn(ArrayColumn):
    """Each of `pieces` has the scalars of `values` from its entry in `firsts` on."""

    def __init__(
        self, values: Column, rule: Rule, firsts: NDArray[np.int64], pieces: Pieces
    ) -> None:
        self.values, self.rule = values, rule
        self.spec, self.length = Spec((pieces.width,), values.spec.dtype, DENSE), pieces.count
        self.finishes_slowly = not values.is_plain()
        source: Collator
        if self.finishes_slowly:
            # The core packs the numbers of the values, counted from 1 so that padding is 0.
            source, blank = RangeCollator(range(1, values.length + 1)), bytes(8)
        else:
            source, blank = values.plan().collators[0], rule.fill_bytes(values.spec.dtype)
        self.collator = PackedCollator(pieces, source, firsts, blank)

    def plan(self) -> Plan:
        plan = Plan.of(self.collator)
        return Plan.call(self._look_up, plan) if self.finishes_slowly else plan

    def some_values(self) -> NDArray[Any]:
        return self.values.some_values()

    def _look_up(self, numbers: NDArray[np.int64]) -> NDArray[Any]:
        batch, is_value = aligned_empty(numbers.shape, self.spec.dtype), numbers > 0
        like = self.some_values()
        fill, name = self.rule.fill, self.rule.name
        batch[...] = blank_of(like) if fill is None else padding_value(fill, like, name)
        batch[~is_value.any(axis=1)] = blank_of(like)  # These rows only fill a last batch up.
        batch[is_value] = self.values.take(Listed(numbers[is_value] - 1))
        return batch
