"""Which columns of a table are padded, and to what shape."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import ArrayRows, Column, Plan, Spec
from batcher._columns.dense import DENSE, DenseColumn, ObjectColumn
from batcher._columns.lists import ListColumn, is_blank
from batcher._columns.padded import Rule, is_native, padded_plan, padding_value
from batcher._columns.ragged import RaggedColumn
from batcher._columns.uneven import UnevenColumn
from batcher._core import Span, Tree
from batcher._tables.columnar import Columns
from batcher._tables.schema import UNTYPED, Schema
from batcher._values.arguments import LARGEST, describe, flag, optional_integer
from batcher._values.structure import match, names, parse_shape

# Positions in a packed row are int32, and no padded row has reason to be longer.
LONGEST = 2**31 - 1
# So many rows of shape (1, n) are unlikely to have that first length by chance.
TELLING_LINES = 8


class PaddingOptions(NamedTuple):
    """What a user asks of padding, in the order in which pickles hold it."""

    shapes: Any = None
    values: Any = None
    lengths: bool = False
    side: str = "right"
    multiple: int = 1
    truncate_to: int | None = None

    def checked(self) -> PaddingOptions:
        if not isinstance(self.side, str) or self.side not in ("left", "right"):
            raise ValueError(f'padding_side must be "left" or "right", got {describe(self.side)}')
        return self._replace(
            lengths=flag("lengths", self.lengths),
            multiple=optional_integer("pad_to_multiple_of", self.multiple, 1, LONGEST) or 1,
            truncate_to=optional_integer("truncate_to", self.truncate_to, 1),
        )


class KnownColumns(NamedTuple):
    """What the facts of a chain say of its columns. One table cannot show all of it."""

    has_spec: bool  # False if only the arguments can tell a vector from a row that varies.
    may_hold_lists: bool
    ragged: Mapping[str, NDArray[Any]]  # These are ragged even when they are stacked.
    even: Collection[str]  # All rows of these have one length.


class Padding:
    """The options of a stage that pads, and what one pass has shown of its columns so far.

    For a stage that goes `by_length`, every column that is not known to be even counts as varying.
    No rule depends on the lengths that were seen, since another rank or a resumed loop sees others.
    """

    def __init__(self, options: PaddingOptions, known: KnownColumns, by_length: bool) -> None:
        self.options, self.known, self.by_length = options, known, by_length
        # Otherwise it makes no difference whether rows of one length count as varying.
        self.needs_lengths = by_length or options.multiple > 1 or options.truncate_to is not None
        self.narrowest = 0  # A free length is at least this, where a batch has only blank rows.
        self.list_schema = Schema()  # The columns of lists, as earlier tables had them.

    def for_blank_rows(self) -> Padding:
        """The padding of a batch that has no real row, since a model takes no length of 0."""
        padding = copy(self)
        padding.narrowest = 1
        return padding

    def columns(self, table: Columns) -> list[tuple[Column, Rule | None]]:
        """Each column of `table` in the form in which it is padded, and its rule."""
        table = self._as_paddable(table)
        rules = self.rules(table.tree, table.specs, table.stacked)
        columns = []
        for column, rule in zip(table.columns, rules, strict=True):
            if rule and self.needs_lengths:
                _warn_of_rows_of_one_line(column, rule.name)
            is_alike_by_chance = rule and self._is_alike_by_chance(rule.name, table.stacked)
            columns.append((_as_ragged(column) if is_alike_by_chance else column, rule))
        return columns

    def plan(self, table: Columns) -> Plan:
        plans = [
            column.plan() if rule is None else padded_plan(column, rule, table.numbers)
            for column, rule in self.columns(table)
        ]
        return Plan.nest(table.tree, plans)

    def is_native(self, table: Columns) -> bool:
        """Whether the core does all the padding of `table`."""
        return all(rule is None or is_native(column, rule) for column, rule in self.columns(table))

    # Rules

    def rules(self, tree: Tree, specs: Sequence[Spec], stacked: bool) -> list[Rule | None]:
        """A rule for each column, or None for one that is not padded."""
        columns = zip(names(tree), specs, *self._arguments_by_column(tree), strict=True)
        rules = [
            self._rule(name, spec, shape, fill, stacked) for name, spec, shape, fill in columns
        ]
        if self.options.truncate_to is not None and not self.known.has_spec:
            rules = _with_vectors_whole(rules, self.options.truncate_to)
        if self.options.lengths and not any(rule and rule.with_lengths for rule in rules):
            if not (self.by_length and any(rules)):
                raise ValueError(
                    "lengths=True needs a Ragged column, or one that has None first in "
                    "padded_shapes"
                )
            # Every length is fixed, and the rows are then sorted by the first column.
            first = next(filter(None, rules))
            return [first._replace(with_lengths=True) if rule is first else rule for rule in rules]
        return rules

    def _arguments_by_column(self, tree: Tree) -> tuple[list[Any], list[Any]]:
        shapes, values, *_ = self.options
        return match(tree, shapes, "padded_shapes"), match(tree, values, "padding_values")

    def _is_alike_by_chance(self, name: str, stacked: bool) -> bool:
        """Whether a table's rows of one length say nothing of those in other tables."""
        return stacked or (self.needs_lengths and name not in self.known.even)

    def _rule(self, name: str, spec: Spec, given: Any, fill: Any, stacked: bool) -> Rule | None:
        has_shape, can_be_padded = given is not None, isinstance(spec.kind, ArrayRows)
        shape = parse_shape(given, f"padded_shapes for {name}") if has_shape else None
        if shape is not None and (len(shape) != len(spec.shape) or not can_be_padded):
            raise ValueError(f"padded_shapes gives {name} shape {shape}, but its rows are {spec}")
        is_ragged = name in self.known.ragged or (spec.kind.varies_in_shape and not stacked)
        is_padded = has_shape or is_ragged or self._is_alike_by_chance(name, stacked)
        if not (spec.shape and can_be_padded and is_padded):
            return None
        if fill is not None and not stacked and spec.dtype != object:
            padding_value(fill, np.empty(0, spec.dtype), name)
        shape, options = shape or (None,) * len(spec.shape), self.options
        is_free = shape[0] is None
        varies = name not in self.known.even or (has_shape and is_free)
        with_lengths = is_ragged or (is_free and varies and (has_shape or self.by_length))
        on_left = options.side == "left"
        rule = Rule(name, shape, fill, options.lengths and with_lengths, self.by_length, on_left)
        if not varies:
            return rule
        rule = rule._replace(multiple=options.multiple, kept=options.truncate_to or LARGEST)
        if self.narrowest and is_free:
            return rule._replace(shape=(rule.width(self.narrowest), *shape[1:]))
        return rule

    # Columns that have to be converted first

    def _as_paddable(self, table: Columns) -> Columns:
        if table.stacked and any(map(_is_untyped, table.columns)):
            arguments = self._arguments_by_column(table.tree)
            columns = list(map(_with_guessed_type, table.columns, *arguments))
        elif self.known.may_hold_lists and not table.stacked:
            pairs = zip(table.columns, names(table.tree), strict=True)
            columns = [self._unpacked(column, name, table.numbers[0]) for column, name in pairs]
        else:
            return table
        return Columns(table.tree, columns, table.numbers, table.stacked)

    def _unpacked(self, column: Column, name: str, row: int) -> Column:
        """A column of lists as a column of their values. Any other column is left as it is."""
        if not isinstance(column, ObjectColumn) or column.spec.shape:
            return column
        unpacked = column.paddable if isinstance(column, ListColumn) else column
        if not is_blank(column.array):
            self._note_type(name, unpacked, row)
            return unpacked
        # Nulls and empty lists show no type, so they take the one that earlier tables had.
        earlier = self.list_schema.specs.get(name)
        if earlier is None:
            return unpacked
        if not earlier.shape:
            return column
        empty_rows = np.zeros(column.length + 1, np.int64)
        return RaggedColumn.of(self.list_schema.samples[name], empty_rows)

    def _note_type(self, name: str, column: Column, row: int) -> None:
        schema, shape = self.list_schema, column.spec.shape
        schema.admit_column(name, column.spec, row)
        if shape and name not in schema.samples:
            values = column.some_values()
            sample = values[:1].copy() if values.size else DENSE.empty(shape[1:], values.dtype)
            schema.samples[name] = sample


def _with_vectors_whole(rules: list[Rule | None], truncate_to: int) -> list[Rule | None]:
    """A fixed length above `truncate_to` marks a vector, unless that leaves no column to cut."""
    lengths = {rule.name: rule.shape[0] for rule in rules if rule}
    longer = {name: n for name, n in lengths.items() if n is not None and n > truncate_to}
    if {None, truncate_to} & set(lengths.values()):
        return [
            rule._replace(kept=LARGEST) if rule and rule.name in longer else rule for rule in rules
        ]
    if len(set(longer.values())) > 1:
        raise ValueError(
            f"truncate_to={truncate_to} is below the padded lengths of {' and '.join(longer)}, so "
            "it cannot tell a vector from a row to cut; give the columns to cut a padded length "
            f"of None or {truncate_to}"
        )
    return rules


def _warn_of_rows_of_one_line(column: Column, name: str) -> None:
    if not isinstance(column, UnevenColumn) or column.length < TELLING_LINES:
        return
    if all(row.shape[:-1] == (1,) for row in column.array):
        warnings.warn(
            f"the rows of {name} have shape (1, n), as a tokenizer gives them with return_tensors, "
            "but lengths are those of the first axis; take [0] of each",
            stacklevel=2,
        )


def _is_untyped(column: Column) -> bool:
    return column.spec.dtype.metadata == UNTYPED.metadata


def _with_guessed_type(column: Column, shape: Any, fill: Any) -> Column:
    """If a pass begins with a batch of `[]`s, only the arguments can hint at their type."""
    if not (isinstance(column, RaggedColumn) and _is_untyped(column)):
        return column
    further_axes = () if shape is None else parse_shape(shape, "padded_shapes")[1:]
    is_text = isinstance(fill, str | bytes)
    dtype = np.dtype(object) if is_text else np.asarray(0 if fill is None else fill).dtype
    return RaggedColumn.of(DENSE.empty(further_axes, dtype), np.zeros(column.length + 1, np.int64))


def _as_ragged(column: Column) -> Column:
    """View rows that happen to be of one length as ragged ones, which the core can pad."""
    if not column.spec.kind.is_array:
        return column
    if isinstance(column, DenseColumn | ObjectColumn):
        array = column.array
    else:
        array = column.take(Span(range(column.length)))
    rows, length, *further_axes = array.shape
    values = array.reshape(rows * length, *further_axes)
    return RaggedColumn.of(values, np.arange(rows + 1) * length)
