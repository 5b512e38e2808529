"""Runs of consecutive rows, each as one element. Only their starts are computed."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column
from batcher._columns.dense import PickedColumn
from batcher._columns.windows import windows_of
from batcher._core import Groups, Order, Ranges, Span
from batcher._stages.checks import first_stage, require_indexed
from batcher._stages.facts import ElementSpec
from batcher._stages.stage import Request, ResumesBySkipping, Stage, chunking_of_subset
from batcher._tables.batches import Batches, Collation
from batcher._tables.columnar import Columns
from batcher._tables.mapped import Mapped
from batcher._tables.padding import LONGEST
from batcher._tables.schema import SameShape, Schema
from batcher._tables.store import Chunking
from batcher._tables.table import Block, Table, TableCache
from batcher._values.arguments import describe, integer
from batcher._values.arrays import one_per_row
from batcher._values.foreign import is_null
from batcher._values.seeds import digest
from batcher._values.structure import name_of_column, names


class Windows(ResumesBySkipping):
    """`offsets` has the row at which each series starts, and then the number of rows."""

    name = "windows"

    def __init__(
        self, parent: Stage, size: int, step: int, offsets: NDArray[np.int64] | None
    ) -> None:
        super().__init__(parent)
        rows = require_indexed(self.parent, self.name)
        self.size, self.step = integer("size", size, 1, LONGEST), integer("step", step, 1)
        self.arguments = self.size, self.step, offsets
        self.series: dict[str, Any] = {}
        if offsets is None:
            self.starts: Order = Span(range(0, rows - self.size + 1, self.step))
        else:
            counts = np.maximum((np.diff(offsets) - self.size) // self.step + 1, 0)
            self.starts = Ranges(offsets[:-1].tolist(), counts.tolist(), self.step)
            self.series = {"groups": len(counts), "which": digest(offsets.astype("<i8"))}
        facts = self.facts.with_new_elements(self._spec())
        self.facts = facts._replace(length=len(self.starts), indexed=True)
        self._tables = TableCache(partial(_windows_of_table, self.size))

    def _spec(self) -> ElementSpec | None:
        facts = self.parent.facts
        if facts.batch_axes:
            raise ValueError("windows takes rows, but these are batches; call it before batch")
        uneven = list(map(name_of_column, facts.ragged))
        if facts.spec is not None:
            pairs = zip(names(facts.spec.tree), facts.spec.specs, strict=True)
            uneven = [name for name, spec in pairs if not spec.kind.is_array]
        if uneven:
            raise ValueError(
                f"windows needs dense columns, but {uneven[0]} is not one; leave it out or make it "
                "dense. For many series, pass their rows end to end, with groups"
            )
        if facts.spec is None:
            return None
        specs = [each._replace(shape=(self.size, *each.shape)) for each in facts.spec.specs]
        return ElementSpec(facts.spec.tree, [each._replace(holds_lists=False) for each in specs])

    def settings(self) -> dict[str, Any]:
        return {"size": self.size, "step": self.step, **self.series}

    def chunking(self) -> Chunking | None:
        return chunking_of_subset(self.parent, self.starts)

    def whole_pass(self, request: Request) -> Iterator[Block]:
        request = request.with_access(request.access.for_windows(self.size, self.step))
        return map(self._windows, self.parent.blocks(request)) if self.starts else iter(())

    def _windows(self, block: Block) -> Block:
        table, rows = block.table, block.rows
        if not isinstance(table, Columns):
            # Rows that have to be made are made for each window that they are in.
            members = block.pick(Groups(self.starts, self.size, 1, 0))
            collation = Collation(Schema(SameShape.IN_PASS), False, 0)
            batches = Batches(members, range(len(self.starts)), self.size, collation)
            return Mapped(Block.iter_owned, [batches.whole()], borrowed=False).whole()
        if isinstance(rows, Span) and rows[len(rows) - 1] - rows[0] == len(rows) - 1:
            return Block(self._tables.of([table]), rows.pick(self.starts))
        picked: list[Column] = [PickedColumn(column, rows) for column in table.columns]
        in_order = Columns(table.tree, picked, block.numbers)
        return Block(_windows_of_table(self.size, [in_order]), self.starts)


def _windows_of_table(size: int, tables: Sequence[Table]) -> Columns:
    """Errors give a window the number of its first row."""
    (table,) = tables
    assert isinstance(table, Columns)
    columns = [windows_of(column, size) for column in table.columns]
    return Columns(table.tree, columns, table.numbers.slice(0, columns[0].length))


def series_offsets(parent: Stage, groups: Any) -> NDArray[np.int64] | None:
    """Where each run of equal labels starts, and the last one ends. None if there is just one."""
    rows = require_indexed(parent, Windows.name)
    if groups is None:
        return None
    if parent.facts.reorders:
        cause = first_stage(parent, lambda facts: facts.reorders)
        raise ValueError(
            f"the order of rows changes every epoch after {cause.name}(), so groups cannot label "
            f"them; call windows first, and {cause.name} on its result"
        )
    try:
        labels = one_per_row(groups, "groups", rows)
    except (TypeError, ValueError) as error:
        given = describe(groups)
        if isinstance(groups, Collection) and getattr(groups, "shape", None) != ():
            _refuse_missing(enumerate(groups))
            given += f" of length {len(groups)}"
        raise type(error)(
            f"groups must be one column with a label for each of the {rows} rows, such as "
            f"frame['shop'], got {given}; for several keys, pass "
            "frame.groupby(keys).ngroup()"
        ) from error
    try:
        changes = np.flatnonzero(labels[1:] != labels[:-1]) + 1
    except TypeError:  # pandas' NA is neither equal nor unequal to a label.
        _refuse_missing(enumerate(labels.tolist()))
        raise
    starts = [0, *changes.tolist()][:rows]
    firsts = list(zip(starts, labels[starts].tolist(), strict=True))
    _refuse_missing(firsts)
    seen: dict[Any, int] = {}
    for row, label in firsts:
        if seen.setdefault(label, row) != row:
            raise ValueError(
                f"groups has the label {label!r} from row {seen[label]} on and again in row {row}, "
                "but the rows of a series must be consecutive; sort them by label and then by time"
            )
    return np.array([*starts, rows]) if len(starts) > 1 else None


def _refuse_missing(labelled_rows: Iterable[tuple[int, Any]]) -> None:
    for row, label in labelled_rows:
        if is_null(label):
            raise ValueError(f"groups has no label for row {row}; give it one, or leave it out")
