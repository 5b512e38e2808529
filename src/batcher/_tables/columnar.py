"""The table that the core reads directly: columns side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from batcher._columns.column import Column, Plan, Spec
from batcher._columns.kinds import as_column
from batcher._core import Gather, Order, Span, Tree, list_orders
from batcher._tables.schema import Schema
from batcher._tables.table import Block, Table
from batcher._values.structure import NESTED, flatten, names, paths

# Single rows are cut from batches of about this size.
ROW_BATCH_BYTES = 1 << 16
UNBATCH_BYTES = 1 << 20
# The column that names each row, as in a WebDataset.
KEY = "__key__"


class Columns(Table):
    """Columns of equal length, nested as `tree`."""

    typical_bytes: int

    def __init__(
        self,
        tree: Tree,
        columns: Sequence[Column],
        numbers: Order | None = None,
        stacked: bool = False,
    ) -> None:
        self.tree, self.columns = tree, columns
        # True if it was stacked from a few rows, whose shapes say nothing of later rows.
        self.stacked = stacked
        self.numbers = Span(range(columns[0].length)) if numbers is None else numbers
        self.specs = [column.spec for column in columns]
        self.plans = [column.plan() for column in columns]
        self.plan = Plan.nest(tree, self.plans)
        self.typical_bytes = max(1, sum(each.typical_bytes for each in self.plan.collators))

    @staticmethod
    def of(data: Any, first_row: int = 0) -> Columns:
        tree, leaves = flatten(data)
        if not leaves:
            raise ValueError(f"data must have at least one column, got {data!r}")
        labels = names(tree)
        # An array that is given twice becomes one column, so that a pickle holds it once.
        by_identity: dict[int, Column] = {}
        for leaf, label in zip(leaves, labels, strict=True):
            if id(leaf) not in by_identity:
                by_identity[id(leaf)] = as_column(leaf, label)
        columns = [by_identity[id(leaf)] for leaf in leaves]
        for label, column in zip(labels, columns, strict=True):
            if column.length != columns[0].length:
                raise ValueError(
                    f"columns differ in length: {labels[0]} has {columns[0].length} rows, "
                    f"{label} has {column.length}"
                )
        return Columns(tree, columns, Span(range(first_row, first_row + columns[0].length)))

    @cached_property
    def _flat_plan(self) -> Plan:
        return Plan.call(None, *self.plans)

    def pieces(self, rows: Order) -> Iterator[Iterator[Any]]:
        size = max(1, ROW_BATCH_BYTES // self.typical_bytes)
        for batches in Gather(*self._flat_plan, rows, size):
            pairs = zip(self.specs, batches, strict=True)
            split = [spec.kind.split(batch, spec) for spec, batch in pairs]
            yield map(self.tree.build, zip(*split, strict=True))

    def runs(
        self, rows: Order, size: int, schema: Schema, threads: int = 0
    ) -> Iterator[tuple[Columns, Order]]:
        schema.admit(self.tree, self.specs, self.numbers[rows[0]])
        yield self, rows

    def provenance(self, row: int) -> str | None:
        if (KEY,) in (found := list(paths(self.tree))):
            return f"key {self.columns[found.index((KEY,))].take(Span(range(row, row + 1)))[0]!r}"
        return next(filter(None, (column.provenance(row) for column in self.columns)), None)

    def unbatch(self, rows: Order) -> Iterator[Block] | None:
        lengths = {spec.shape[0] if spec.shape and spec.kind.is_array else 0 for spec in self.specs}
        return self._unbatch_dense(rows) if len(lengths) == 1 and lengths != {0} else None

    def _unbatch_dense(self, rows: Order) -> Iterator[Block]:
        size = max(1, UNBATCH_BYTES // self.typical_bytes)
        for batches in Gather(*self._flat_plan, rows, size):
            flat = [each.reshape(len(each) * each.shape[1], *each.shape[2:]) for each in batches]
            yield Columns(self.tree, [as_column(each, "data") for each in flat]).whole()

    def recast(self, cast: Callable[[Columns], Columns]) -> Table:
        recast = cast(self)
        recast.stored = self.stored
        return recast

    def compact(self, rows: Order) -> Block | None:
        return self.merge([Block(self, rows)]) if len(rows) < len(self.numbers) else None

    def is_like(self, other: Columns) -> bool:
        """Whether it has the same columns, if perhaps with the keys of a dict in another order."""
        if other.tree == self.tree:
            return other.specs == self.specs or all(map(Spec.matches, other.specs, self.specs))
        ours, theirs = (dict(zip(paths(t.tree), t.specs, strict=True)) for t in (self, other))
        return ours.keys() == theirs.keys() and all(ours[at].matches(theirs[at]) for at in ours)

    def merge(self, blocks: Sequence[Block]) -> Block | None:
        parts = []
        for block in blocks:
            table = block.table
            assert isinstance(table, Columns)
            if not self.is_like(table):
                return None
            parts.append(next(Gather(*table.plan, block.rows, len(block))))
        columns = [column.detached() for column in concatenate(self, parts).columns]
        return Columns(self.tree, columns, list_orders([each.numbers for each in blocks])).whole()


def concatenate(like: Columns, batches: list[Any]) -> Columns:
    """A table of the rows of `batches`, which have the columns of `like`."""
    if not batches:
        return like
    leaves, _ = like.tree.transpose(batches, NESTED)
    columns = [
        as_column(spec.kind.concatenate(parts, spec.dtype), "data")
        for spec, parts in zip(like.specs, leaves, strict=True)
    ]
    return Columns(like.tree, columns)
