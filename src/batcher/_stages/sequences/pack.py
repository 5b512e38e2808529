"""Several rows to a row of one length: whole ones that are fitted, or all laid end to end."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Spec
from batcher._columns.dense import DENSE
from batcher._columns.padded import Rule
from batcher._columns.ragged import RaggedColumn
from batcher._core import Listed, Span, Tree, best_fit
from batcher._runtime.marks import Mark, Marks, Trail
from batcher._stages.batching.padded_batch import known_row, padding_for
from batcher._stages.facts import ElementSpec
from batcher._stages.sequences.pools import (
    Pool,
    Pooling,
    Regrouping,
    as_columns,
    pool_mark,
    resumed_pool,
)
from batcher._stages.stage import Request, Stage
from batcher._tables.columnar import Columns
from batcher._tables.packed import Line, Packed, Tokens
from batcher._tables.padding import LONGEST, Padding, PaddingOptions
from batcher._tables.schema import Schema
from batcher._tables.table import Block, Table
from batcher._values.arguments import integer
from batcher._values.structure import LEAF, names


class Measured(NamedTuple):
    """Where the values of some rows lie."""

    tokens: Tokens
    firsts: NDArray[np.int64]  # By column and row.
    lengths: NDArray[np.int64]


class Packing(Pooling):
    name = "pack"

    def __init__(
        self, parent: Stage, length: int, pool_size: int, values: Any, truncate_to: int | None
    ) -> None:
        super().__init__(parent)
        self.length = integer("length", length, 1, LONGEST)
        self.pool_size = integer("pool_size", pool_size, 1)
        self.options = PaddingOptions(values=values, truncate_to=truncate_to).checked()
        self.arguments = self.length, self.pool_size, values, self.options.truncate_to
        row = known_row(parent.facts)
        spec = row and self._packed(row)
        self.facts = self.facts.with_new_elements(spec)._replace(batch_axes=0)

    def padding(self) -> Padding:
        return padding_for(self.parent.facts, self.options, stacked_vary=True)

    def _packed(self, row: ElementSpec) -> ElementSpec:
        rules = self.padding().rules(row.tree, row.specs, stacked=False)
        for name, spec, rule in zip(names(row.tree), row.specs, rules, strict=True):
            _checked(name, spec, rule)
        dtypes = [*(spec.dtype for spec in row.specs), *[np.dtype(np.int32)] * 2]
        specs = [Spec((self.length,), dtype, DENSE) for dtype in dtypes]
        return ElementSpec(Tree((row.tree, LEAF, LEAF)), specs)

    def measured(self, pool: Pool, padding: Padding) -> Measured:
        table, columns, spans = pool.table, [], []
        for name, (column, rule) in zip(names(table.tree), padding.columns(table), strict=True):
            rule = _checked(name, column.spec, rule)
            assert isinstance(column, RaggedColumn)
            columns.append((column.values, rule))
            spans.append(column.offsets.spans(pool.rows))
        firsts, lengths = np.array(spans).swapaxes(0, 1)
        if len(columns) > 1 and (differ := lengths != lengths[0]).any():
            at, other = np.argwhere(differ.T)[0]
            raise ValueError(
                f"pack needs the columns of a row to be of one length, but in row "
                f"{pool.number(at)} {columns[0][1].name} has {lengths[0, at]} values and "
                f"{columns[other][1].name} has {lengths[other, at]}; give each a value for every "
                "token, or leave that column out"
            )
        tokens = Tokens(table.tree, columns, table.stored)
        return Measured(tokens, firsts, np.minimum(lengths[0], columns[0][1].kept))

    def settings(self) -> dict[str, Any]:
        truncate_to = self.options.truncate_to
        return {"length": self.length} | ({"truncate_to": truncate_to} if truncate_to else {})


def _checked(name: str, spec: Spec, rule: Rule | None) -> Rule:
    if rule is None or len(spec.shape) != 1:
        raise ValueError(
            f"pack needs columns that have one axis and vary in length, such as a Ragged, but "
            f"{name} is {spec}; leave it out, or give it one value for every token"
        )
    return rule


class PackWhole(Packing, Regrouping):
    """Fits each pool by best-fit decreasing, and cuts no row."""

    def regrouped(self, request: Request) -> Iterator[tuple[Pool, NDArray[np.int64], list[Table]]]:
        padding, made = self.padding(), request.offset - resumed_pool(request).offset
        for pool in self.pools(request, Schema(ragged=padding.ragged)):
            tokens, firsts, lengths = self.measured(pool, padding)
            if lengths.max() > self.length:
                at = int((lengths > self.length).argmax())
                raise ValueError(
                    f"row {pool.number(at)} has {lengths[at]} values, more than a packed row's "
                    f"{self.length}; pass split=True to carry the rest over, or truncate_to to "
                    "leave it out"
                )
            positions, bounds = best_fit(lengths, self.length)
            count, fitted = len(bounds) - 1, lengths[positions]
            starts = fitted.cumsum() - fitted
            # The pieces lie end to end so far, and each group now moves to its own packed row.
            starts += (np.arange(count) * self.length - starts[bounds[:-1]]).repeat(np.diff(bounds))
            line = Line(self.length, starts, starts + fitted, firsts[:, positions])
            yield pool, lengths, [Packed(tokens, line, Span(range(made, made + count)))]
            made += count

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"pool_size": self.pool_size}


class PackSplit(Packing):
    """Lays rows end to end. Those that do not fill a packed row are carried into the next pool.

    Its pool marks are at the row that a packed row ends in. They count the values of that row that
    are used, and their check is its length. So the size of the pool has no say in them.
    """

    def blocks(self, request: Request) -> Iterator[Block]:
        padding, made, width = self.padding(), request.offset, self.length
        schema, (check, used, _) = Schema(ragged=padding.ragged), resumed_pool(request)
        carried: list[Block] = []  # Of the first of these rows, `used` values have been used.
        for arrived in self.pools(request, schema):
            pool = self._after(carried, arrived, padding, schema)
            tokens, firsts, lengths = self.measured(pool, padding)
            if check and (lengths[0] != check or used > check):
                raise self.other_lengths()
            ends = lengths.cumsum() - used
            starts = np.maximum(ends - lengths, 0)
            firsts[:, 0] += used
            is_piece, count, check = starts < ends, int(ends[-1]) // width, 0
            line = Line(width, starts[is_piece], ends[is_piece], firsts[:, is_piece])
            if count:
                older = len(pool.rows) - len(arrived.rows)
                marks_at = partial(_split_marks, pool.trail, older, ends, lengths, width, made)
                marks = Marks(request.epoch, made, 1, marks_at)
                yield Packed(tokens, line, Span(range(made, made + count))).whole(marks)
                made += count
            left = np.flatnonzero(is_piece & (ends > count * width))
            carried = [Block(pool.table, pool.rows.pick(Listed(left)))] if len(left) else []
            used = max(0, count * width - int((ends - lengths)[left[0]])) if len(left) else 0
        if check:
            raise self.other_lengths()
        if carried:
            end = pool_mark(arrived.trail.after(len(arrived.rows)))
            last = Packed(tokens, line.pick(np.array([count]), 0), Span(range(made, made + 1)))
            yield last.whole(Marks(request.epoch, made, 1, lambda _: (end,)))

    def _after(self, carried: list[Block], pool: Pool, padding: Padding, schema: Schema) -> Pool:
        """`pool` with the `carried` rows before its own. Its trail is still that of its own."""
        if not carried:
            return pool
        blocks = [*carried, Block(pool.table, pool.rows)]
        if carried[0].table is not pool.table:
            blocks = [Block(_as_ragged(each.table, padding), each.rows) for each in blocks]
        return Pool(*as_columns(blocks, schema), pool.trail)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"split": True}


def _as_ragged(table: Table, padding: Padding) -> Columns:
    """Ragged columns are joined as wholes, where those of two kinds would be joined row by row."""
    assert isinstance(table, Columns)
    return Columns(table.tree, [column for column, _ in padding.columns(table)], table.numbers)


def _split_marks(
    trail: Trail,
    carried: int,
    ends: NDArray[np.int64],
    lengths: NDArray[np.int64],
    width: int,
    made_before: int,
    offset: int,
) -> tuple[Mark]:
    """The `carried` rows do not fill a packed row, so none ends in them."""
    end = (offset - made_before) * width
    at = int(ends.searchsorted(end))
    length = int(lengths[at])
    return (pool_mark(trail.after(at - carried), length - int(ends[at] - end), length),)
