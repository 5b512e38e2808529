"""The sources that give the rows of columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from batcher._columns.kinds import as_column
from batcher._columns.memmap import maps_in
from batcher._runtime.marks import Marks
from batcher._stages.facts import ElementSpec
from batcher._stages.stage import Request, ResumesBySkipping
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.foreign import is_instance
from batcher._values.structure import flatten
from batcher._values.tensors import lasting_view


class Slices(ResumesBySkipping):
    name = "from_tensor_slices"
    stores: Sequence[Any] = ()  # Those of its `Lazy` columns.

    def __init__(self, data: Any) -> None:
        super().__init__()
        self._table = table = Columns.of(data)
        table.stored, self._rows = True, table.whole().rows
        spec = ElementSpec(table.tree, table.specs)
        self.facts = self.facts._replace(length=len(table.numbers), indexed=True, spec=spec)
        self._maps = [each for column in table.columns for each in maps_in(column.source)]
        leaves = flatten(data)[1]
        # An array that is given twice is one column, at the first of its places.
        first_places: dict[int, int] = {}
        self._places = [first_places.setdefault(id(leaf), at) for at, leaf in enumerate(leaves)]
        self._tensors = {
            at: leaves[at].detach()
            for at in self._places
            if is_instance(leaves[at], "torch", "Tensor")
        }
        self._addresses: list[int] = []

    @property
    def table(self) -> Columns:
        """The columns, made again if a tensor has moved, as one does when a process shares it."""
        if not self._tensors:
            return self._table
        addresses = [each.data_ptr() for each in self._tensors.values()]
        if addresses != self._addresses:
            columns = list(self._table.columns)
            for at, tensor in self._tensors.items():
                columns[at] = as_column(lasting_view(tensor), "data")
            table = Columns(self._table.tree, [columns[at] for at in self._places])
            table.stored = True
            self._table, self._addresses = table, addresses
        return self._table

    @property
    def arguments(self) -> tuple[Any, ...]:  # type: ignore[override]
        return (self.table.tree.build(column.source for column in self.table.columns),)

    def settings(self) -> dict[str, Any]:
        return {"rows": self.facts.length}

    def file_groups(self) -> list[list[str]]:
        return [[each.path for each in self._maps if each.path]]

    def blocks(self, request: Request) -> Iterator[Block]:
        if request.start or self._maps or self.stores or not self._rows:
            return super().blocks(request)
        # With nothing to skip or check, this saves a twentieth of a loop over small data.
        return iter([Block(self.table, self._rows, Marks(request.epoch, 0))])

    def whole_pass(self, request: Request) -> list[Block]:
        for each in self._maps:
            each.check()
        return [self.table.whole()]


class Range(Slices):
    name = "range"

    def settings(self) -> dict[str, Any]:
        (values,) = self.arguments
        return {"start": values.start, "stop": values.stop, "step": values.step}
