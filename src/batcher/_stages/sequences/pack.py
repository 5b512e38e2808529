"""Several rows to a row of one length, and the way to pack them that cuts none."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from batcher._columns.column import Spec
from batcher._columns.dense import DENSE
from batcher._columns.padded import Rule
from batcher._columns.ragged import RaggedColumn
from batcher._core import Span, Tree, best_fit
from batcher._stages.facts import ElementSpec
from batcher._stages.padding import known_row
from batcher._stages.sequences.pools import Intake, Integers, Pooling, T
from batcher._stages.sequences.regrouping import Grouped, Measured, Regrouping
from batcher._stages.stage import Request, Stage
from batcher._tables.packed import Line, Packed, Values
from batcher._tables.padding import LONGEST, Padding, PaddingOptions
from batcher._tables.table import Table
from batcher._values.arguments import LARGEST, integer
from batcher._values.structure import LEAF, names

# An endless input is refused after so many empty rows in a row, since it may have no others.
MOST_EMPTY_ROWS = 100_000


class Located(NamedTuple):
    """Where the values of some rows lie."""

    values: Values
    firsts: Integers  # By column and row.
    lengths: Integers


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

    def _packed(self, row: ElementSpec) -> ElementSpec:
        rules = self.padding().rules(row.tree, row.specs, stacked=False)
        for name, spec, rule in zip(names(row.tree), row.specs, rules, strict=True):
            _checked(name, spec, rule)
        dtypes = [*(spec.dtype for spec in row.specs), *[np.dtype(np.int32)] * 2]
        specs = [Spec((self.length,), dtype, DENSE) for dtype in dtypes]
        return ElementSpec(Tree((row.tree, LEAF, LEAF)), specs)

    def intakes(
        self, request: Request, measure: Callable[[Padding, Intake], T]
    ) -> Iterator[tuple[Intake, T]]:
        empty_rows = 0
        for intake, found in super().intakes(request, measure):
            yield intake, found
            count = len(intake.rows)  # Rows that were carried over stand before these.
            empty_rows = 0 if found.lengths[-count:].any() else empty_rows + count
            if empty_rows >= MOST_EMPTY_ROWS and self.facts.endless:
                raise ValueError(
                    f"pack() has read {empty_rows} empty rows in a row of a dataset without end; "
                    "check what makes the rows, or leave the empty ones out"
                )

    def locate(self, padding: Padding, intake: Intake) -> Located:
        table, columns, spans = intake.table, [], []
        for name, (column, rule) in zip(names(table.tree), padding.columns(table), strict=True):
            rule = _checked(name, column.spec, rule)
            assert isinstance(column, RaggedColumn)
            columns.append((column.values, rule))
            spans.append(column.offsets.spans(intake.rows))
        firsts, lengths = np.array(spans).swapaxes(0, 1)
        if len(columns) > 1 and (differ := lengths != lengths[0]).any():
            at, other = np.argwhere(differ.T)[0]
            raise ValueError(
                f"pack needs the columns of a row to be of one length, but in row "
                f"{intake.number(at)} {columns[0][1].name} has {lengths[0, at]} values and "
                f"{columns[other][1].name} has {lengths[other, at]}; give each a value for every "
                "token, or leave that column out"
            )
        kept = np.minimum(lengths[0], self.options.truncate_to or LARGEST)
        return Located(Values(table.tree, columns, table.stored), firsts, kept)

    def settings(self) -> dict[str, Any]:
        truncate_to = self.options.truncate_to
        return {"length": self.length} | ({"truncate_to": truncate_to} if truncate_to else {})


def _checked(name: str, spec: Spec, rule: Rule | None) -> Rule:
    if rule is None or len(spec.shape) != 1:
        raise ValueError(
            f"pack needs columns that have one axis and vary in length, such as a Ragged, but "
            f"{name} is {spec}; tokenise text, leave out labels, take [0] of rows of shape (1, n), "
            "give flat tokens their offsets with Ragged, and batch only after pack"
        )
    return rule


class PackWhole(Packing, Regrouping):
    """Fits each pool by best-fit decreasing, and cuts no row."""

    def measure(self, padding: Padding, intake: Intake) -> Measured:
        located = self.locate(padding, intake)
        lengths = located.lengths
        if lengths.max() > self.length:
            at = int((lengths > self.length).argmax())
            raise ValueError(
                f"row {intake.number(at)} has {lengths[at]} values, more than a packed row's "
                f"{self.length}; pass split=True to carry the rest over, or truncate_to to leave "
                "it out"
            )
        fit = partial(best_fit, capacity=self.length)
        return Measured(lengths, fit, partial(self._packed_rows, located))

    def _packed_rows(self, located: Located, grouped: Grouped, first_number: int) -> list[Table]:
        positions, bounds = grouped
        count, fitted = len(bounds) - 1, located.lengths[positions]
        starts = fitted.cumsum() - fitted
        # The pieces lie end to end so far, and each group now moves to its own packed row.
        starts += (np.arange(count) * self.length - starts[bounds[:-1]]).repeat(np.diff(bounds))
        line = Line(self.length, starts, starts + fitted, located.firsts.take(positions, axis=1))
        return [Packed(located.values, line, Span(range(first_number, first_number + count)))]

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"pool_size": self.pool_size}
