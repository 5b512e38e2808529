"""Elements into their rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from batcher._columns.column import Spec
from batcher._runtime.loop import Loop
from batcher._stages.stage import ElementSpec, Stage, UnknownLength
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.structure import names


class Unbatch(UnknownLength):
    name = "unbatch"
    parent: Stage

    def __init__(self, parent: Stage) -> None:
        super().__init__(parent)
        self.batch_axes = max(0, parent.batch_axes - 1)
        if parent.form is not None:
            tree, specs = parent.form
            for name, spec in zip(names(tree), specs, strict=True):
                if spec.kind == "sparse" and not parent.batch_axes:
                    raise ValueError(f"unbatch cannot split {name}, which is one sparse row")
                if not spec.shape:
                    raise ValueError(f"unbatch needs elements with rows, but {name} is a scalar")
            self.form = ElementSpec(tree, [_row_spec(spec) for spec in specs])

    def demand(self, elements: int) -> int:
        return 1

    def select(self, loop: Loop, epoch: int) -> Iterator[Block]:
        if self.parent.form is not None and self.parent.form.specs[0].shape[0] == 0:
            return iter(())  # and an endless parent would be searched for a row for ever
        return rows_of(self.parent.blocks(loop, epoch, None))


def _row_spec(spec: Spec) -> Spec:
    shape = spec.shape[1:]
    is_dense = spec.kind == "ragged" and None not in shape
    return spec._replace(shape=shape, kind="dense" if is_dense else spec.kind)


def rows_of(blocks: Iterable[Block]) -> Iterator[Block]:
    count = 0
    for block in blocks:
        direct = block.table.unbatch(block.rows)
        if direct is not None:
            yield from direct
            continue
        for element in block.iter_owned():
            table = Columns.of(element, first_row=count)
            count += len(table.numbers)
            yield table.whole()
