"""Elements into their rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from batcher._columns.column import ArrayRows
from batcher._stages.facts import ElementSpec
from batcher._stages.stage import Downstream, Request, Stage, UnknownLength
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.structure import names


class Unbatch(UnknownLength):
    name = "unbatch"

    def __init__(self, parent: Stage) -> None:
        super().__init__(parent)
        facts = self.facts
        row = facts.spec and _row_of(facts.spec, is_batch=facts.batch_axes > 0)
        facts = facts.with_new_elements(row, facts.masks)
        self.facts = facts._replace(batch_axes=max(0, facts.batch_axes - 1))

    def whole_pass(self, request: Request) -> Iterator[Block]:
        element = self.parent.facts.spec
        # An endless parent whose elements have no rows would be searched for one for ever.
        if element is not None and element.specs[0].shape[0] == 0:
            return iter(())
        return rows_of(self.parent.blocks(request.with_demand(1)))

    def downstream_of_parents(self, downstream: Downstream) -> Downstream:
        return super().downstream_of_parents(downstream)._replace(counts_by_rank=True)


def _row_of(element: ElementSpec, is_batch: bool) -> ElementSpec:
    for name, spec in zip(names(element.tree), element.specs, strict=True):
        if not (is_batch or isinstance(spec.kind, ArrayRows)):
            raise ValueError(f"unbatch cannot split {name}, which is one {spec.kind.name} row")
        if not spec.shape:
            raise ValueError(f"unbatch needs elements with rows, but {name} is a scalar")
    return ElementSpec(element.tree, [spec.kind.without_first_axis(spec) for spec in element.specs])


def rows_of(blocks: Iterable[Block]) -> Iterator[Block]:
    """The rows inside the elements of `blocks`."""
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
