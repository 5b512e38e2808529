"""The rows at positions that the user gives."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._core import Listed, Order, Span
from batcher._stages.checks import first_stage, require_indexed
from batcher._stages.keys import pin_seeds
from batcher._stages.stage import Request, ResumesBySkipping, Stage, chunking_of_subset
from batcher._tables.store import Chunking
from batcher._tables.table import Block
from batcher._values.arguments import describe
from batcher._values.arrays import to_numpy
from batcher._values.seeds import digest

Positions = range | NDArray[np.int64]


class Select(ResumesBySkipping):
    name = "select"
    takes_failures = True

    def __init__(self, parent: Stage, rows: Any) -> None:
        super().__init__(parent)
        length = require_indexed(parent, "select")
        if parent.facts.reorders:
            cause = first_stage(parent, lambda facts: facts.reorders)
            raise ValueError(
                f"the order of rows changes every epoch after {cause.name}(), so select would give "
                f"other rows each time; call select first, and {cause.name} on its result"
            )
        positions = _positions(rows, length)
        self.arguments = (positions,)
        self.rows: Order = Span(positions) if isinstance(positions, range) else Listed(positions)
        self.which = _name_of(positions)
        branch = (*self.facts.branch, self.name, self.which)
        self.facts = self.facts._replace(length=len(positions), indexed=True, branch=branch)
        pin_seeds(self.facts)

    def settings(self) -> dict[str, Any]:
        return {"rows": len(self.rows), "which": self.which}

    def chunking(self) -> Chunking | None:
        (rows,) = self.arguments
        goes_down = rows.step < 0 if isinstance(rows, range) else (rows[1:] < rows[:-1]).any()
        return None if goes_down else chunking_of_subset(self.parent, self.rows)

    def whole_pass(self, request: Request) -> Iterator[Block]:
        return (block.pick(self.rows) for block in self.parent.blocks(request))


def _positions(rows: Any, length: int) -> Positions:
    """Positions from 0 up: a range if they are evenly spaced, and otherwise a private array."""
    if isinstance(rows, slice):
        return range(length)[rows]
    if isinstance(rows, range) and rows:
        _check_in_range([rows[0], rows[-1]], length)
        if min(rows[0], rows[-1]) >= 0:
            return rows
    array = _as_vector(rows)
    if array.dtype == bool:
        if len(array) != length:
            raise IndexError(
                f"select got a mask of {len(array)} values for {length} rows; give one for each row"
            )
        array = np.flatnonzero(array)
    _check_in_range([int(array.min()), int(array.max())] if len(array) else [], length)
    positions = array.astype(np.int64)
    positions[positions < 0] += length
    return _as_range(positions) or positions


def _as_vector(rows: Any) -> NDArray[Any]:
    is_listed = isinstance(rows, list | tuple)
    array = np.array(rows) if is_listed else to_numpy(rows, "rows")
    if array is None or not array.ndim:
        raise TypeError(f"select takes row numbers or a mask, such as [0, 2], got {describe(rows)}")
    is_huge = array.dtype == object and all(type(each) is int for each in array.flat)
    if not (array.dtype.kind in "biu" or is_huge or not array.size):
        raise TypeError(f"select takes integers or bools, got {describe(array)}; convert them")
    if array.ndim > 1:
        raise ValueError(
            f"select takes a vector of rows, got shape {array.shape}; flatten it with ravel()"
        )
    return array


def _check_in_range(extremes: list[int], length: int) -> None:
    for row in extremes:
        if not -length <= row < length:
            raise IndexError(
                f"select got row {row}, but the dataset has {length} rows; pass positions in this "
                "dataset, which count from 0"
            )


def _as_range(positions: NDArray[np.int64]) -> range | None:
    steps = np.diff(positions)
    step = int(steps[0]) if len(steps) else 1
    if not (len(positions) and step and (steps == step).all()):
        return None
    return range(int(positions[0]), int(positions[-1]) + step, step)


def _name_of(positions: Positions) -> str:
    """A short text that is the same for the same rows, however they were given."""
    if isinstance(positions, range) and len(positions) > 1:
        return f"from {positions[0]} by {positions.step}"
    return digest(np.array(positions, "<i8"))
