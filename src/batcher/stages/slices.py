"""The source that gives the rows of columns."""

from __future__ import annotations

from typing import Any

from batcher.loop import Loop
from batcher.stages.base import Counting, Form
from batcher.tables.base import Block
from batcher.tables.columnar import Columns


class Slices(Counting):
    name = "from_tensor_slices"

    def __init__(self, data: Any) -> None:
        super().__init__(None)
        table = Columns.of(data)
        self.block = table.whole()
        self.length, self.indexed, self.form = len(self.block), True, Form(table.tree, table.specs)
        self.arguments = (table.tree.build(column.source for column in table.columns),)

    def settings(self) -> dict[str, Any]:
        return {"rows": self.length}

    def select(self, loop: Loop, epoch: int) -> list[Block]:
        return [self.block]


class Range(Slices):
    name = "range"

    def settings(self) -> dict[str, Any]:
        (values,) = self.arguments
        return {"start": values.start, "stop": values.stop, "step": values.step}
