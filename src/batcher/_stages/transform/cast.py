"""One column in another dtype, fused into the gather wherever the rows are still columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from batcher._columns.scaling import Scaling
from batcher._core import Tree
from batcher._stages.stage import ElementSpec, Stage
from batcher._stages.transform.elementwise import Recasting
from batcher._stages.transform.torch import Tensors
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.arguments import describe
from batcher._values.arrays import is_sparse, to_numpy
from batcher._values.bfloat16 import bfloat16
from batcher._values.foreign import is_instance
from batcher._values.structure import flatten, names, paths
from batcher.ragged import Ragged


class Cast(Recasting):
    name = "cast"

    def __init__(self, parent: Stage, dtype: Any, column: Any, scale: Any, offset: Any) -> None:
        super().__init__(parent)
        if isinstance(dtype, str) and dtype == "bfloat16":
            dtype = bfloat16()
        if dtype is None or np.dtype(dtype).kind in "OSUT" or np.dtype(dtype).shape:
            raise TypeError(f"cast needs the dtype of a number, got {describe(dtype)}")
        self.scaling, self.column = Scaling(dtype, scale, offset), column
        self.arguments = self.scaling.dtype, column, self.scaling.scale, self.scaling.offset
        if parent.form is not None:
            tree, specs = parent.form
            at, name = self._find(tree, self.masks)
            self.scaling.check(specs[at].shape[self.batch_axes :], specs[at].kind, name)
            cast = specs[at]._replace(dtype=self.scaling.dtype)
            self.form = ElementSpec(tree, [*specs[:at], cast, *specs[at + 1 :]])

    def settings(self) -> dict[str, Any]:
        return {"dtype": self.scaling.dtype.name}

    def _find(self, tree: Tree, masks: int) -> tuple[int, str]:
        """The place of the column among the leaves, and its name. Masks come after the data."""
        for _ in range(masks):
            tree = (tree.children or ())[0]
        found = list(paths(tree))
        if self.column is None and len(found) == 1:
            return 0, names(tree)[0]
        path = self.column if isinstance(self.column, tuple) else (self.column,)
        for at, (candidate, fields) in enumerate(zip(found, paths(tree, fields=True), strict=True)):
            if path in (candidate, fields):
                return at, names(tree)[at]
        choices = ", ".join(repr(each[0] if len(each) == 1 else each) for each in found)
        raise ValueError(f"cast needs column to be one of {choices}, got {self.column!r}")

    def on_columns(self, masks: int, table: Columns) -> Columns:
        at, name = self._find(table.tree, masks)
        columns = list(table.columns)
        self.scaling.check(columns[at].spec.shape, columns[at].spec.kind, name)
        columns[at] = columns[at].cast(self.scaling)
        return Columns(table.tree, columns, table.numbers)

    def on_elements(self, block: Block) -> Iterator[Any]:
        numbers = block.numbers
        for i, element in enumerate(block):
            tree, leaves = flatten(element)
            at, name = self._find(tree, self.masks)
            leaves[at] = self._cast_leaf(leaves[at], f"{name} in element {numbers[i]}")
            yield tree.build(leaves)

    def _cast_leaf(self, value: Any, name: str) -> Any:
        if value is None:
            raise TypeError(f"{name} is None, which cannot be cast to {self.scaling.dtype}")
        if is_instance(value, "torch", "Tensor"):
            return Tensors(None).dense(np.asarray(self._cast_leaf(to_numpy(value, name), name)))
        if isinstance(value, Ragged):
            shape = (len(value), None, *value.values.shape[1:])
            self.scaling.check(shape[self.batch_axes :], "ragged", name)
        elif is_sparse(value):
            self.scaling.check(value.shape[-1:], "sparse", name)
        else:
            array = to_numpy(value, name)
            value = np.asarray(value) if array is None else array
            self.scaling.check(value.shape[self.batch_axes :], "dense", name)
            if not value.ndim:
                return self.scaling(value)[()]
        return self.scaling(value)
