"""Rows that have failed under `on_error="skip"`.

A `Failure` keeps the place of its row, so no other row moves and no length changes. Whatever leaves
it out in the end, which is usually a batch, warns of it.
"""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from batcher._columns.kinds import as_column
from batcher._core import Listed, Order
from batcher._values.structure import flatten

if TYPE_CHECKING:
    from batcher._tables.columnar import Columns


class Failure:
    """Stands for an element that raised `error`. `problem` names the row and the cause."""

    __slots__ = ("error", "problem")

    def __init__(self, error: Exception, problem: str) -> None:
        self.error, self.problem = error, problem

    def warn(self) -> None:
        warnings.warn(f"{self.problem}; it is skipped", stacklevel=2)


class Salvaged(NamedTuple):
    """Whole batches, or one batch less its `failures`, which are listed by their position in it."""

    table: Columns | None  # None if every row has failed.
    rows: Order
    failures: dict[int, Failure]


def report(failures: Mapping[int, Failure], is_fatal: bool) -> None:
    """Warn of the failures of one batch, or if they leave nothing of it, raise the first."""
    if is_fatal:
        raise failures[min(failures)].error
    for position in sorted(failures):
        failures[position].warn()


def in_place(failed: Collection[int], size: int, batch: Any) -> Any:
    """Move blank rows from the end of `batch` to the positions that have `failed`."""
    is_failed = np.isin(range(size), list(failed))
    rows = Listed(is_failed.argsort(kind="stable").argsort())
    tree, columns = flatten(batch)
    return tree.build(as_column(column, "data").take(rows) for column in columns)
