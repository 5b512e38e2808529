"""Rows that have failed under `on_error="skip"`.

A `Failure` keeps the place of its row, so no other row moves and no length changes. Whatever leaves
it out in the end, which is usually a batch, warns of it.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from batcher._columns.kinds import as_column
from batcher._core import Listed, Order
from batcher._values.notes import add_note
from batcher._values.structure import flatten

if TYPE_CHECKING:
    from batcher._tables.columnar import Columns
    from batcher._tables.schema import Schema
    from batcher._tables.table import Block

# For a batch that is all blank, at most this many rows are tried to learn the types of a row.
MOST_ROWS_TRIED = 1000


class Failure:
    """Stands for an element that raised `error`. `problem` names the row and the cause."""

    __slots__ = ("error", "problem")

    def __init__(self, error: Exception, problem: str) -> None:
        self.error, self.problem = error, problem

    def warn(self) -> None:
        warnings.warn(f"{self.problem}; it is skipped", stacklevel=2)


class Salvaged(NamedTuple):
    """Whole batches, or one batch less its `failures`, which are listed by their position in it."""

    table: Columns | None  # None if no row is there to show the columns.
    rows: Order
    failures: dict[int, Failure]


class SoundRows:
    """Finds a table whose columns show what blank rows are like, for a batch that has no others.

    `elsewhere` gives further blocks of the pass to search.
    """

    def __init__(self, schema: Schema, elsewhere: Callable[[], Iterable[Block]]) -> None:
        self.schema, self.elsewhere = schema, elsewhere
        self.latest: Columns | None = None

    def any(self, near: Block) -> Columns:
        if self.latest is None:
            self.latest = self._search(chain([near], self.elsewhere()))
        return self.latest

    def _search(self, blocks: Iterable[Block]) -> Columns:
        rows = (row for each in blocks for row in each.table.salvage(each.rows, 1, self.schema))
        for table, _, failures in islice(rows, MOST_ROWS_TRIED):
            if table is not None:
                return table
            error = failures[0].error
        add_note(error, "no row was found that does not fail, to show what a blank one is like")
        raise error


def failures_in(batch: Iterable[Any]) -> dict[int, Failure]:
    """The failures among the rows of a batch, by their position in it."""
    return {at: row for at, row in enumerate(batch) if isinstance(row, Failure)}


def report(failures: Mapping[int, Failure], leave_nothing: bool) -> None:
    """Warn of the failures of one batch, or if they `leave_nothing` of it, raise the first."""
    if leave_nothing:
        error = failures[min(failures)].error
        add_note(
            error, "every row of its batch failed, which only pad_last or pad_remainder allows"
        )
        raise error
    for position in sorted(failures):
        failures[position].warn()


def in_place(failed: Collection[int], size: int, batch: Any) -> Any:
    """Move blank rows from the end of `batch` to the positions that have `failed`."""
    is_failed = np.isin(range(size), list(failed))
    rows = Listed(is_failed.argsort(kind="stable").argsort())
    tree, columns = flatten(batch)
    return tree.build(as_column(column, "data").take(rows) for column in columns)
