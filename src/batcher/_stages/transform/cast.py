"""One column in another dtype, fused into the gather wherever the rows are still columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from batcher._columns.column import Kind
from batcher._columns.kinds import kind_of
from batcher._columns.scaling import Scaling
from batcher._columns.torch import Tensors
from batcher._core import Tree
from batcher._stages.facts import ElementSpec
from batcher._stages.stage import Stage
from batcher._stages.transform.elementwise import Recasting
from batcher._tables.columnar import Columns
from batcher._tables.failures import Failure
from batcher._tables.table import Block
from batcher._values.arguments import describe
from batcher._values.arrays import to_numpy
from batcher._values.bfloat16 import bfloat16
from batcher._values.foreign import is_instance
from batcher._values.structure import find_data_column, flatten


class Cast(Recasting):
    name = "cast"
    goes_by_position = True

    def __init__(self, parent: Stage, dtype: Any, column: Any, scale: Any, offset: Any) -> None:
        super().__init__(parent)
        if isinstance(dtype, str) and dtype == "bfloat16":
            dtype = bfloat16()
        if dtype is None or np.dtype(dtype).kind in "OSUT" or np.dtype(dtype).shape:
            raise TypeError(f"cast needs the dtype of a number, got {describe(dtype)}")
        self.scaling, self.column = Scaling(dtype, scale, offset), column
        self.arguments = self.scaling.dtype, column, self.scaling.scale, self.scaling.offset
        if parent.facts.spec is not None:
            tree, specs = parent.facts.spec
            at, name = self._find(tree, self.facts.masks)
            self._check(specs[at].kind, specs[at].shape[self.facts.batch_axes :], name)
            specs = [*specs[:at], specs[at]._replace(dtype=self.scaling.dtype), *specs[at + 1 :]]
            self.facts = self.facts._replace(spec=ElementSpec(tree, specs))

    def _check(self, kind: Kind, row_shape: Sequence[int | None], name: str) -> None:
        self.scaling.check(row_shape, name)
        kind.check_cast(self.scaling, name)

    def settings(self) -> dict[str, Any]:
        return {"dtype": self.scaling.dtype.name}

    def _find(self, tree: Tree, masks: int) -> tuple[int, str]:
        return find_data_column(tree, self.column, masks, self.name)

    def on_columns(self, masks: int, table: Columns) -> Columns:
        at, name = self._find(table.tree, masks)
        columns = list(table.columns)
        self._check(columns[at].spec.kind, columns[at].spec.shape, name)
        columns[at] = columns[at].cast(self.scaling)
        return Columns(table.tree, columns, table.numbers)

    def on_elements(self, block: Block) -> Iterator[Any]:
        numbers = block.numbers
        for i, element in enumerate(block):
            if isinstance(element, Failure):
                yield element
                continue
            tree, leaves = flatten(element)
            at, name = self._find(tree, self.facts.masks)
            leaves[at] = self._cast_leaf(leaves[at], f"{name} in element {numbers[i]}")
            yield tree.build(leaves)

    def _cast_leaf(self, value: Any, name: str) -> Any:
        if value is None:
            raise TypeError(f"{name} is None, which cannot be cast to {self.scaling.dtype}")
        if is_instance(value, "torch", "Tensor"):
            return Tensors(None).dense(np.asarray(self._cast_leaf(to_numpy(value, name), name)))
        if (kind := kind_of(value)) is not None:
            self._check(kind, kind.row_shape(value, self.facts.batch_axes), name)
            return kind.cast(value, self.scaling)
        array = to_numpy(value, name)
        array = np.asarray(value) if array is None else array
        self.scaling.check(array.shape[self.facts.batch_axes :], name)
        return self.scaling(array) if array.ndim else self.scaling(array)[()]
