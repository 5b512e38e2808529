"""Several blocks as one, for a batch or a buffer that spans them."""

from __future__ import annotations

from collections.abc import Sequence

from batcher._core import list_orders
from batcher._tables.columnar import Columns
from batcher._tables.objects import ElementTable, Objects
from batcher._tables.table import Block


def join(blocks: Sequence[Block]) -> Block:
    """One unmarked block of the elements of `blocks`. Rows of several tables are copied."""
    table = blocks[0].table
    if len(blocks) == 1:
        return blocks[0]
    if all(block.table is table for block in blocks):
        return Block(table, list_orders([block.rows for block in blocks]))
    if not any(isinstance(block.table, ElementTable) for block in blocks):
        blocks = list(map(_as_columns, blocks))
    table = blocks[0].table
    shared_class = Columns if isinstance(table, Columns) else type(table)
    is_one_class = all(isinstance(block.table, shared_class) for block in blocks)
    if is_one_class and (merged := table.merge(blocks)):
        return merged
    numbers = list_orders([block.numbers for block in blocks])
    return Objects([element for block in blocks for element in block.iter_owned()], numbers).whole()


def _as_columns(block: Block) -> Block:
    """Read a table that makes its columns on demand, so that ragged rows stay ragged in a join."""
    if isinstance(block.table, Columns):
        return block
    return Block(*block.table.one_run(block.rows))
