"""Plans that pad the rows of one column to one shape."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import ArrayRows, Column, Plan, Shape, Spec
from batcher._columns.dense import DENSE, real_rows, row_numbers
from batcher._columns.ragged import RaggedColumn
from batcher._core import Order, PaddedCollator, Tree, aligned_empty
from batcher._values.arguments import LARGEST
from batcher._values.arrays import blank_of, fill_value
from batcher._values.structure import LEAF

Lengths = TypeVar("Lengths", int, NDArray[np.int64])


class Rule(NamedTuple):
    """How one column is padded."""

    name: str
    shape: Shape  # None in it stands for the longest row of each batch.
    fill: Any  # None stands for zero, or for empty text.
    with_lengths: bool
    is_sorted: bool  # True if the rows of a batch are of about one length.
    # These three are about the first axis alone.
    on_left: bool = False
    multiple: int = 1  # A free length is rounded up to a multiple of this.
    kept: int = LARGEST  # A row is cut to this many values.

    def width(self, longest: Lengths) -> Lengths:
        """The padded length of a batch whose longest row, once it is cut, has that length."""
        if (fixed := self.shape[0]) is not None:
            return fixed if isinstance(longest, int) else np.full_like(longest, fixed)
        return longest if self.multiple == 1 else -(-longest // self.multiple) * self.multiple

    def fill_bytes(self, dtype: np.dtype[Any]) -> bytes:
        """The padding value, for a dtype that the core copies."""
        blank = np.zeros(1, dtype)
        if self.fill is not None:
            blank[:] = padding_value(self.fill, blank, self.name)
        return blank.tobytes()

    def too_long(self, shape: Shape, row: int) -> ValueError:
        return ValueError(
            f"{self.name} has shape {shape} in row {row}, which does not fit its padded shape "
            f"{self.shape}; raise padded_shapes, or shorten the rows with truncate_to"
        )


def padding_value(fill: Any, like: NDArray[Any], name: str) -> Any:
    """`fill` as a scalar for the column `name`, whose values are `like` those."""
    return fill_value(fill, like, f"the padding value of {name}", "cast the column first")


def padded_specs(spec: Spec, rule: Rule | None) -> tuple[Tree, list[Spec]]:
    """What one row of a column becomes: itself, a padded row, or that and its length."""
    if rule is None:
        return LEAF, [spec]
    shape = [own if n is None else n for own, n in zip(spec.shape, rule.shape, strict=True)]
    if spec.shape[0] is not None:
        shape[0] = rule.width(min(spec.shape[0], rule.kept))
    padded = Spec(tuple(shape), spec.dtype, DENSE)
    if rule.with_lengths:
        return Tree((LEAF, LEAF)), [padded, Spec((), np.dtype(np.int64), DENSE)]
    return LEAF, [padded]


def is_native(column: Column, rule: Rule) -> bool:
    """Whether the core can pad it: its values are plain, and only the first axis is padded."""
    if not isinstance(column, RaggedColumn) or not column.values.is_plain():
        return False
    further_axes = zip(rule.shape[1:], column.values.spec.shape, strict=True)
    return all(length in (None, own) for length, own in further_axes)


def padded_plan(column: Column, rule: Rule, numbers: Order) -> Plan:
    """`numbers` are those that errors give the rows."""
    if isinstance(column, RaggedColumn) and is_native(column, rule):
        return _native_plan(column, rule, numbers)
    blank = blank_of(column.some_values()) if rule.fill is None else None
    pad = partial(_pad_with_numpy, rule, column.spec, blank, numbers)
    return Plan.call(pad, column.plan(), row_numbers(column.length))


def _native_plan(column: RaggedColumn, rule: Rule, numbers: Order) -> Plan:
    shape, dtype = column.values.spec.shape, column.values.spec.dtype
    padded = PaddedCollator(
        column.values.plan().collators[0],
        column.offsets,
        -1 if rule.shape[0] is None else rule.shape[0],
        rule.multiple,
        rule.kept,
        rule.on_left,
        rule.is_sorted,
        rule.fill_bytes(dtype) * math.prod(length or 0 for length in shape),
        lambda row, length: rule.too_long((length, *shape), numbers[row]),
    )
    if rule.with_lengths:
        lengths = Plan.call(partial(_lengths, rule.kept), column.bounds_plan())
        return Plan.call(None, Plan.of(padded), lengths)
    return Plan.of(padded)


def _lengths(kept: int, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    lengths = aligned_empty((len(offsets) - 1,), np.int64)
    np.subtract(offsets[1:], offsets[:-1], out=lengths)
    return lengths if kept == LARGEST else np.minimum(lengths, kept, out=lengths)


def _pad_with_numpy(
    rule: Rule, spec: Spec, blank: Any, numbers: Order, batch: Any, chosen: NDArray[np.int64]
) -> Any:
    kind, rows = spec.kind, real_rows(chosen)
    assert isinstance(kind, ArrayRows)
    shapes = kind.row_shapes(batch, spec, len(rows))
    shapes[:, 0] = np.minimum(shapes[:, 0], rule.kept)
    pairs = zip(rule.shape, shapes.max(axis=0).tolist(), strict=True)
    shape = [longest if length is None else length for length, longest in pairs]
    shape[0] = rule.width(shape[0])
    too_long = np.flatnonzero((shapes[: len(rows)] > shape).any(axis=1))
    if len(too_long):
        at = too_long[0]
        raise rule.too_long(tuple(shapes[at].tolist()), numbers[rows[at]])

    padded = aligned_empty((len(chosen), *shape), spec.dtype)
    padded[...] = blank if rule.fill is None else padding_value(rule.fill, padded, rule.name)
    starts = (shape[0] - shapes[: len(rows), 0]) * rule.on_left
    kind.write_padded(batch, shapes[: len(rows)], starts, padded)
    if not rule.with_lengths:
        return padded
    lengths = aligned_empty((len(chosen),), np.int64)
    lengths[:] = shapes[:, 0]
    return padded, lengths
