"""The check of TF1's `shapes` argument."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from batcher._core import Tree
from batcher._stages.stage import OneToOne, Request, Stage
from batcher._tables.columnar import Columns
from batcher._tables.mapped import Mapped
from batcher._tables.table import Block
from batcher._values.structure import flatten, match, names, parse_shape


class CheckShapes(OneToOne):
    """Checks the rows whose shapes were not known in advance, before padding hides them."""

    name = "check_shapes"

    def __init__(self, parent: Stage, shapes: Any, pads: bool) -> None:
        super().__init__(parent)
        self.arguments = shapes, pads

    def blocks(self, request: Request) -> Iterator[Block]:
        for block in self.parent.blocks(request):
            table = block.table
            if isinstance(table, Columns):
                check_shapes(table.tree, [spec.shape for spec in table.specs], *self.arguments)
                yield block
            else:
                yield Mapped(self._checked, [block], table.borrowed).whole(block.marks)

    def _checked(self, block: Block) -> Iterator[Any]:
        passed = None
        for row in block:
            tree, leaves = flatten(row)
            if (found := list(map(np.shape, leaves))) != passed:
                check_shapes(tree, found, *self.arguments)
                passed = found
            yield row


def check_shapes(
    tree: Tree, found: Sequence[tuple[int | None, ...]], shapes: Any, pads: bool
) -> None:
    if tree.leaf_count == 1 and isinstance(shapes, list | tuple):
        given = list(shapes) if any(isinstance(s, Iterable) for s in shapes) else [shapes]
        if len(given) != 1:
            raise ValueError(f"shapes must have one shape for the one array, got {shapes}")
    else:
        # TF1 takes a list for a dict too, in the order of the sorted keys.
        if tree.keys and isinstance(shapes, list | tuple) and len(shapes) == len(tree.keys):
            shapes = dict(zip(sorted(tree.keys, key=str), shapes, strict=True))
        given = match(tree, shapes, "shapes")
    for name, actual, each in zip(names(tree), found, given, strict=True):
        shape = parse_shape(each, f"shapes for {name}")
        if None in shape and not pads:
            raise ValueError(f"shapes gives {name} the open shape {shape}; pass dynamic_pad=True")
        if len(shape) != len(actual) or any(
            n not in (None, m) for n, m in zip(shape, actual, strict=True)
        ):
            raise ValueError(f"shapes gives {name} shape {shape}, but its rows have shape {actual}")
