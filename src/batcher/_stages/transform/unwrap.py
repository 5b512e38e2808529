"""A tuple of one column as that column, which is how TF1 batches it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from batcher._core import Tree
from batcher._stages.facts import ElementSpec
from batcher._stages.stage import Stage
from batcher._stages.transform.elementwise import Recasting
from batcher._tables.columnar import Columns
from batcher._tables.table import Block


class Unwrap(Recasting):
    name = "unwrap"

    def __init__(self, parent: Stage) -> None:
        super().__init__(parent)
        row = parent.facts.spec
        spec = row and ElementSpec(unwrapped(row.tree), row.specs)
        self.facts = self.facts.with_new_elements(spec, self.facts.masks)

    def on_columns(self, masks: int, table: Columns) -> Columns:
        return Columns(unwrapped(table.tree), table.columns, table.numbers)

    def on_elements(self, block: Block) -> Iterator[Any]:
        return (row[0] if isinstance(row, tuple) and len(row) == 1 else row for row in block)


def unwrapped(tree: Tree) -> Tree:
    children = tree.children or ()
    return children[0] if tree.keys is None and len(children) == 1 else tree
