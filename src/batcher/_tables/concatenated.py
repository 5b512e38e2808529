"""Several tables as one, whose rows are numbered end to end. No row is copied to make it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._core import ConcatenatedOrder, Listed, Order
from batcher._tables.columnar import Columns
from batcher._tables.fetched import Fetched
from batcher._tables.joining import join
from batcher._tables.objects import ElementTable
from batcher._tables.table import Block, Table, TableCache, cut, reach_of
from batcher._values.arguments import LARGEST

# Elements are sorted out to their tables this many at a time.
SORTED_ELEMENTS = 4096


class Concatenator:
    """Makes one lazy block of the elements of several.

    An error gives a row the number that it has in its own source. With `numbers_end_to_end`, the
    rows of the sources before it are counted too.
    """

    def __init__(self, numbers_end_to_end: bool = False) -> None:
        self._tables = TableCache(partial(concatenated, numbers_end_to_end=numbers_end_to_end))

    def __call__(self, blocks: Sequence[Block]) -> Block:
        if len(blocks) == 1:
            return blocks[0]
        tables = list(dict.fromkeys(block.table for block in blocks))
        first_rows = dict(zip(tables, _starts(len(table.numbers) for table in tables), strict=True))
        table = tables[0] if len(tables) == 1 else self._tables.of(tables)
        if len(tables) == len(blocks) and all(block.is_whole for block in blocks):
            return table.whole()
        bases = [first_rows[block.table] for block in blocks]
        require_numberable(sum(map(len, blocks)))
        return Block(table, ConcatenatedOrder([block.rows for block in blocks], bases))


def concatenated(tables: Sequence[Table], numbers_end_to_end: bool = False) -> Table:
    """The fastest table that can read all of `tables`."""
    if len(tables) == 1:
        return tables[0]
    bases = _starts(table.numbers.limit * numbers_end_to_end for table in tables)
    numbers = ConcatenatedOrder([table.numbers for table in tables], bases)
    if any(isinstance(table, ElementTable) for table in tables):
        return ConcatenatedElements(tables, numbers)
    columnar = [table for table in tables if isinstance(table, Columns)]
    # Columns are paired by their index, so the keys must also be in one order.
    is_one_tree = len(columnar) == len(tables) and len({table.tree for table in columnar}) == 1
    if is_one_tree and all(map(columnar[0].is_like, columnar)):
        by_column = zip(*(table.columns for table in columnar), strict=True)
        joined = [each[0].spec.kind.concatenate_columns(each) for each in by_column]
        if all(joined):
            return Columns(columnar[0].tree, list(filter(None, joined)), numbers)
    return ConcatenatedCopies(tables, numbers)


def _starts(lengths: Iterable[int]) -> list[int]:
    """Where each of these lengths starts, if they are laid end to end."""
    *starts, total = accumulate(lengths, initial=0)
    require_numberable(total)
    return starts


def require_numberable(rows: int) -> None:
    if rows > LARGEST:
        raise ValueError(
            f"the inputs have {rows} rows between them, but row numbers must be under 2**63; "
            "make their sources smaller"
        )


class Concatenated(Table):
    """The base of the concatenations that Python has to sort out."""

    def __init__(self, tables: Sequence[Table], numbers: Order) -> None:
        self.tables, self.numbers = tables, numbers
        self.first_rows = np.array(_starts(len(table.numbers) for table in tables))
        self.reach = reach_of(tables, max)

    def expect(self, rows: Order) -> object:
        return [block.expect() for block in self.by_table(rows)[0]]

    def provenance(self, row: int) -> str | None:
        at = int(self.first_rows.searchsorted(row, "right")) - 1
        return self.tables[at].provenance(row - int(self.first_rows[at]))

    def by_table(self, rows: Order) -> tuple[list[Block], NDArray[np.intp], Order]:
        """`sort_by_part`, with a block for each table that `rows` has rows of."""
        parts, turns, positions = sort_by_part(rows, self.first_rows)
        return [Block(self.tables[at], part) for at, part in parts.items()], turns, positions


def sort_by_part(
    rows: Order, first_rows: NDArray[np.int64]
) -> tuple[dict[int, Listed], NDArray[np.intp], Order]:
    """The rows within each part that has some, by its number. The parts start at `first_rows`.

    With them come, for each row, which of those parts has it and its position in all of them.
    """
    wanted = rows.to_array()
    parts = first_rows.searchsorted(wanted, "right") - 1
    wanted -= first_rows[parts]
    # numpy's stable sort is a radix sort, and so far faster, for integers of up to 16 bits.
    by_part = parts.astype(np.min_scalar_type(len(first_rows))).argsort(kind="stable")
    counts = np.bincount(parts)
    used = np.flatnonzero(counts)
    within = map(Listed, np.split(wanted[by_part], np.cumsum(counts[used])[:-1]))
    positions = np.empty_like(by_part)
    positions[by_part] = np.arange(len(by_part))
    turns = (np.cumsum(counts > 0) - 1)[parts]
    return dict(zip(used.tolist(), within, strict=True)), turns, Listed(positions)


class ConcatenatedCopies(Concatenated, Fetched):
    """Tables of columns that no one collator can read, such as Python objects or TFRecords."""

    def __init__(self, tables: Sequence[Table], numbers: Order) -> None:
        super().__init__(tables, numbers)
        self.typical_bytes = max(table.typical_bytes or 1 for table in tables)

    def fetch(self, rows: Order, threads: int) -> Block:
        blocks, _, positions = self.by_table(rows)
        if self.reach is None:
            return join(blocks).pick(positions)
        # Once their chunks are in memory, one collator may well read the rows where they lie.
        fetched = [Block(*block.table.expected_run(block.rows, threads)) for block in blocks]
        return Concatenator()(fetched).pick(positions)


class ConcatenatedElements(Concatenated, ElementTable):
    """Tables of which some make their elements one by one. Each is asked only when it is due."""

    def pieces(self, rows: Order) -> Iterator[Iterator[Any]]:
        for run in cut(rows, SORTED_ELEMENTS):
            blocks, turns, _ = self.by_table(run)
            elements = [block.iter_owned() for block in blocks]
            yield map(next, map(elements.__getitem__, turns.tolist()))

    def compact(self, rows: Order) -> Block:
        blocks, _, positions = self.by_table(rows)
        return Concatenator()([block.compacted() for block in blocks]).pick(positions)
