"""Blocks of equal length as one, side by side. No row is copied to make it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from batcher._columns.column import Column
from batcher._columns.dense import PickedColumn
from batcher._columns.kinds import as_column
from batcher._core import Order, Tree, list_orders
from batcher._tables.columnar import Columns
from batcher._tables.fetched import Fetched
from batcher._tables.mapped import Mapped
from batcher._tables.objects import ElementTable
from batcher._tables.table import Block, Table, TableCache, reach_of
from batcher._values.structure import graft


class Zipper:
    """Makes one lazy table whose elements are `tree`, with an element of a block at each leaf."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self._zip_elements = tree, partial(_zip_elements, tree)
        self._whole_tables = TableCache(partial(_side_by_side, tree))

    def __call__(self, blocks: Sequence[Block]) -> Table:
        """The fastest table that can read all of `blocks`."""
        if any(isinstance(block.table, ElementTable) for block in blocks):
            return Mapped(self._zip_elements, blocks, borrowed=False)
        if all(block.is_whole and isinstance(block.table, Columns) for block in blocks):
            return self._whole_tables.of([block.table for block in blocks])
        picked = list(map(_in_place, blocks))
        return (
            _side_by_side(self._tree, picked) if all(picked) else ZippedCopies(self._tree, blocks)
        )


def _zip_elements(tree: Tree, *blocks: Block) -> Iterator[Any]:
    # Two inputs may share a function that writes each result over the last, so all are copied.
    return map(tree.build, zip(*(block.iter_owned() for block in blocks), strict=True))


def _side_by_side(tree: Tree, tables: Sequence[Any]) -> Columns:
    columns = [column for table in tables for column in table.columns]
    return Columns(graft(tree, [table.tree for table in tables]), columns, tables[0].numbers)


def _in_place(block: Block) -> Columns | None:
    """Columns that read the rows of `block` where they lie. None if the core cannot do that."""
    table = block.table
    if not isinstance(table, Columns):
        return None
    if block.is_whole:
        return table
    # A few rows of a stream must not keep all of its table in memory.
    return _picked(block) if table.stored else None


def _picked(block: Block) -> Columns | None:
    table = block.table
    assert isinstance(table, Columns)
    if not all(column.is_plain() for column in table.columns):
        return None
    columns: list[Column] = [PickedColumn(column, block.rows) for column in table.columns]
    return Columns(table.tree, columns, block.numbers)


class ZippedCopies(Fetched):
    """Blocks in different orders that the core cannot read as one, such as ragged rows or text."""

    def __init__(self, tree: Tree, blocks: Sequence[Block]) -> None:
        self.tree, self.blocks, self.numbers = tree, blocks, blocks[0].numbers
        self.typical_bytes = sum(block.table.typical_bytes or 1 for block in blocks)
        self.reach = reach_of((block.table for block in blocks), min)

    def expect(self, rows: Order) -> object:
        return [block.pick(rows).expect() for block in self.blocks]

    def fetch(self, rows: Order, threads: int) -> Block:
        fetched = [self._fetched(block.pick(rows), threads) for block in self.blocks]
        return _side_by_side(self.tree, fetched).whole()

    def _fetched(self, block: Block, threads: int) -> Columns:
        """Beside a store, plain rows stay where they lie, since their chunks are held anyway."""
        table, rows = block.table.expected_run(block.rows, threads)
        if self.reach and (picked := _picked(Block(table, rows))):
            return picked
        taken = (column.take(rows, threads) for column in table.columns)
        columns = [as_column(batch, "data").detached() for batch in taken]
        return Columns(table.tree, columns, list_orders([block.numbers]))
