"""Columns of text, which are not stored as a Python object for each row."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column, Plan, Spec
from batcher._columns.dense import DENSE, ArrayColumn
from batcher._core import DenseCollator, Offsets, TextCollator, labels_of
from batcher._values.arrays import object_array


class TextColumn(ArrayColumn):
    """UTF-8 or bytes, end to end as Arrow holds them. A row becomes an object only in its batch."""

    def __init__(self, buffers: Sequence[NDArray[Any]], offsets: Offsets, is_binary: bool) -> None:
        self.buffers, self.offsets, self.is_binary = buffers, offsets, is_binary
        self.collator = TextCollator(buffers, offsets, is_binary)
        self.spec, self.length = Spec((), np.dtype(object), DENSE), offsets.length

    def plan(self) -> Plan:
        return Plan.call(self.collator.objects, Plan.of(self.collator))

    def some_values(self) -> NDArray[Any]:
        return object_array([b"" if self.is_binary else ""])

    def concatenate(self, columns: Sequence[Column]) -> Column | None:
        texts = [each for each in columns if isinstance(each, TextColumn)]
        if [each.is_binary for each in texts] != [self.is_binary] * len(columns):
            return None
        buffers = [buffer for each in texts for buffer in each.buffers]
        arrays = [array for each in texts for array in each.offsets.arrays]
        return TextColumn(buffers, Offsets(arrays, map(len, buffers)), self.is_binary)


class CategoricalColumn(ArrayColumn):
    """Each row is the entry of `labels` that its code gives, so no batch makes an object.

    The first label is empty text, because the code of padding is 0.
    """

    def __init__(self, codes: NDArray[Any], labels: Iterable[str | bytes]) -> None:
        self.codes, self.labels = codes, tuple(labels)
        self.spec, self.length = Spec((), np.dtype(object), DENSE), len(codes)

    def plan(self) -> Plan:
        return Plan.call(partial(labels_of, self.labels), Plan.of(DenseCollator(self.codes)))

    def some_values(self) -> NDArray[Any]:
        return object_array([self.labels[0]])
