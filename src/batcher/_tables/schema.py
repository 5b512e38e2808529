"""The check that every row of a pass is of the same type as the first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Spec
from batcher._core import Tree
from batcher._values.structure import names, paths, render

# The dtype of rows that have all been `[]`. It is float64, as numpy has it, but can be told apart.
UNTYPED = np.dtype(np.float64, metadata={"untyped": True})


class SameShape(Enum):
    """Which rows must have one shape."""

    IN_PASS = auto()
    IN_BATCH = auto()
    NOT_NEEDED = auto()  # The rows will be padded, or are not batched at all.


class Schema:
    """The nesting, dtypes and shapes of the rows seen so far.

    The columns that `ragged` names are stacked as ragged, even if their rows have one length.
    It has an empty array of each one's type, for a batch whose rows are all `[]`.
    """

    def __init__(
        self,
        same_shape: SameShape = SameShape.NOT_NEEDED,
        ragged: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        self.same_shape, self.ragged = same_shape, ragged or {}
        self.tree: Tree | None = None
        self.specs: dict[str, Spec] = {}
        # One value of each column is kept, so that padding can infer the type of empty rows.
        self.samples: dict[str, NDArray[Any]] = {}
        self.latest: Sequence[Spec] = ()

    def unused(self) -> Schema:
        """A schema with the same rules that has seen no row."""
        return Schema(self.same_shape, self.ragged)

    def admit(self, tree: Tree, specs: Sequence[Spec], row: int) -> None:
        if tree is self.tree and specs == self.latest:
            return
        if self.tree is None:
            self.tree = tree
        if tree is not self.tree and set(paths(tree)) != set(paths(self.tree)):
            raise nesting_error(self.tree, tree, row)
        for name, spec in zip(names(tree), specs, strict=True):
            self.admit_column(name, spec, row)
        self.latest = specs if tree is self.tree else ()

    def admit_column(self, name: str, spec: Spec, row: int) -> None:
        first = self.specs.setdefault(name, spec)
        same_text = first.dtype.kind == spec.dtype.kind and spec.dtype.kind in "SU"
        if first.dtype != spec.dtype and not same_text:
            raise ValueError(
                f"{name} has dtype {spec.dtype} in row {row}, but {first.dtype} in the rows "
                "before; give every row the same dtype"
            )
        if len(first.shape) != len(spec.shape):
            raise shape_error(name, first, spec, row, "give every row the same number of axes")
        if self.same_shape is SameShape.IN_PASS and first.shape != spec.shape:
            raise shape_error(name, first, spec, row)


def nesting_error(expected: Tree, found: Tree, row: int) -> ValueError:
    return ValueError(
        f"row {row} is {render(found)}, but the rows before are {render(expected)}; "
        "give every row the same keys and nesting"
    )


def shape_error(
    name: str, first: Spec, spec: Spec, row: int, remedy: str = "use padded_batch to pad them"
) -> ValueError:
    return ValueError(
        f"{name} has shape {spec.shape} in row {row}, but {first.shape} in the rows "
        f"before; {remedy}"
    )
