"""Elements into their rows."""

from __future__ import annotations

from collections.abc import Iterator

from batcher._core import Span
from batcher.loop import Loop
from batcher.stages.base import Counting, Form, Stage
from batcher.structure import names
from batcher.tables.base import Block
from batcher.tables.columnar import Columns


class Unbatch(Counting):
    name = "unbatch"
    parent: Stage

    def __init__(self, parent: Stage) -> None:
        super().__init__(parent)
        self.length, self.counted = None, False
        self.batch_axes = max(0, parent.batch_axes - 1)
        if parent.form is not None:
            tree, specs = parent.form
            for name, spec in zip(names(tree), specs, strict=True):
                if not spec.shape:
                    raise ValueError(f"unbatch needs elements with rows, but {name} is a scalar")
            self.form = Form(tree, [spec._replace(shape=spec.shape[1:]) for spec in specs])

    def select(self, loop: Loop, epoch: int) -> Iterator[Block]:
        count = 0
        for block in self.parent.blocks(loop, epoch, None):
            for table in map(Columns.of, block):
                rows = table.whole()
                table.numbers = Span(range(count, count + len(rows)))
                count += len(rows)
                yield rows
