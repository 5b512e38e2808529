"""The check that the inputs of `concatenate` or `mix` have the same columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from batcher._columns.column import Spec
from batcher._columns.dense import DENSE
from batcher._columns.scaling import Scaling
from batcher._core import Tree
from batcher._stages.facts import ElementSpec
from batcher._stages.stage import Stage
from batcher._stages.transform.elementwise import Recasting
from batcher._tables.columnar import Columns
from batcher._tables.mapped import Mapped
from batcher._tables.objects import ElementTable
from batcher._tables.schema import Schema
from batcher._tables.table import Block
from batcher._values.arrays import NUMBERS
from batcher._values.structure import flatten, names, paths, render

# The spec of a value that shows nothing of its column, such as None or a list. It fits any other.
_ANYTHING = Spec((), np.dtype(object), DENSE)


class AlikeInputs:
    """The inputs of the stage `name`, which errors call by their `numbers`.

    Those whose spec is known are compared at once. The others are compared in each pass, by their
    first elements.
    """

    def __init__(self, name: str, parents: Sequence[Stage], numbers: Sequence[int]) -> None:
        self.name, self.numbers = name, numbers
        self.batch_axes = max(parent.facts.batch_axes for parent in parents)
        specs = [parent.facts.spec for parent in parents]
        known = [(number, spec) for number, spec in zip(numbers, specs, strict=True) if spec]
        # This pair is the number of the first input whose spec is known, and what fits all such.
        self.expected = known[0] if known else None
        for number, spec in known[1:]:
            assert self.expected is not None
            if spec != self.expected[1]:
                self.expected = known[0][0], self.merged(*self.expected, number, spec, True)
        common = self.expected and self.expected[1]
        axes_agree = all(parent.facts.batch_axes == self.batch_axes for parent in parents)
        self.spec = common if all(specs) and axes_agree else None
        self.stages = [_aligned(parent, common) for parent in parents]

    def merged(
        self, first: int, ours: ElementSpec, other: int, theirs: ElementSpec, is_exact: bool
    ) -> ElementSpec:
        """The spec that fits both inputs. Unless `is_exact`, a length that varies fits any."""
        problem = f"{self.name} needs inputs with the same columns, but"
        if _nesting(ours.tree) != _nesting(theirs.tree):
            raise ValueError(
                f"{problem} input {first} has {render(ours.tree)} and input {other} has "
                f"{render(theirs.tree)}; give them the same keys and nesting, as with map"
            )
        their_specs = dict(zip(paths(theirs.tree), theirs.specs, strict=True))
        specs = []
        for name, path, a in zip(names(ours.tree), paths(ours.tree), ours.specs, strict=True):
            b = their_specs[path]
            if remedy := self._remedy(a, b, is_exact):
                raise ValueError(
                    f"{problem} {name} is {a} in input {first} and {b} in input {other}; {remedy}"
                )
            shape = tuple(m if m == n else None for m, n in zip(a.shape, b.shape, strict=False))
            dtype = b.dtype if b.dtype.itemsize > a.dtype.itemsize else a.dtype
            specs.append(Spec(shape, dtype, a.kind, a.holds_lists or b.holds_lists))
        return ElementSpec(ours.tree, specs)

    def _remedy(self, a: Spec, b: Spec, is_exact: bool) -> str | None:
        """What would make these two fit, or None if they do."""
        if not is_exact and object in (a.dtype, b.dtype):
            return None
        is_text_of_two_widths = a.dtype.kind == b.dtype.kind and a.dtype.kind in "SU"
        if a.dtype != b.dtype and not is_text_of_two_widths:
            return "convert one of them, as with cast"
        lengths = zip(a.shape[self.batch_axes :], b.shape[self.batch_axes :], strict=False)
        differ = any(m != n and (is_exact or None not in (m, n)) for m, n in lengths)
        if differ or len(a.shape) != len(b.shape):
            return "give their rows one shape, or make the column Ragged in both"
        return "store it in the same way in both" if is_exact and a.kind is not b.kind else None


class FirstElements:
    """Compares the first element that each input of unknown spec gives in one pass."""

    def __init__(self, inputs: AlikeInputs) -> None:
        self.inputs, self.expected = inputs, inputs.expected
        self.compared: set[int] = set()

    def checked(self, at: int, blocks: Iterator[Block]) -> Iterator[Block]:
        """`blocks`, which are those of input `at`."""
        is_known = self.inputs.stages[at].facts.spec is not None
        return blocks if is_known else map(partial(self._checked_block, at), blocks)

    def _checked_block(self, at: int, block: Block) -> Block:
        table = block.table
        if at in self.compared:
            return block
        if isinstance(table, ElementTable):
            # A user's function must not run for the check alone, so it waits for an element.
            checking = Mapped(partial(self._checked_elements, at), [block], table.borrowed)
            return checking.whole(block.marks)
        columns, _ = next(table.runs(block.rows.slice(0, 1), 1, Schema()))
        found = ElementSpec(columns.tree, columns.specs)
        self._compare(at, found, found)
        return block

    def _checked_elements(self, at: int, block: Block) -> Iterator[Any]:
        elements = iter(block)
        if at in self.compared:
            return elements
        tree, leaves = flatten(first := next(elements))
        specs = list(map(_spec_of, leaves))
        # One element cannot show which of its lengths vary, so others may differ in all of them.
        loose = [spec._replace(shape=(None,) * len(spec.shape)) for spec in specs]
        self._compare(at, ElementSpec(tree, specs), ElementSpec(tree, loose))
        return chain([first], elements)

    def _compare(self, at: int, found: ElementSpec, to_expect: ElementSpec) -> None:
        number = self.inputs.numbers[at]
        if self.expected is None:
            self.expected = number, to_expect
        else:
            self.inputs.merged(*self.expected, number, found, False)
        self.compared.add(at)


class Aligned(Recasting):
    """An input with its keys in the order of the others', and its text as wide as theirs."""

    name = "aligned"

    def __init__(self, parent: Stage, common: ElementSpec) -> None:
        super().__init__(parent)
        self.common = common

    def on_columns(self, masks: int, table: Columns) -> Columns:
        by_path = dict(zip(paths(table.tree), table.columns, strict=True))
        columns = []
        for path, spec in zip(paths(self.common.tree), self.common.specs, strict=True):
            column = by_path[path]
            is_narrow = column.spec.dtype != spec.dtype
            columns.append(column.cast(Scaling.exact(spec.dtype)) if is_narrow else column)
        return Columns(self.common.tree, columns, table.numbers)

    def on_elements(self, block: Block) -> Iterator[Any]:
        """Elements are stacked by their keys, and at the widest of their texts, as they are."""
        return iter(block)


def _aligned(parent: Stage, common: ElementSpec | None) -> Stage:
    spec = parent.facts.spec
    if spec is None or common is None or spec == common or parent.facts.batch_axes:
        return parent
    return Aligned(parent, common)


def _nesting(tree: Tree) -> Any:
    """What two trees must share. Dicts may differ in the order of their keys."""
    if tree.children is None:
        return None
    children = list(map(_nesting, tree.children))
    if tree.keys is not None:
        return dict(zip(tree.keys, children, strict=True))
    return getattr(tree.maker, "_fields", None), children


def _spec_of(value: Any) -> Spec:
    if isinstance(value, (np.ndarray, np.generic, str, bytes, *NUMBERS)):
        array = np.asarray(value)
        if array.size:
            return Spec(array.shape, array.dtype, DENSE)
    return _ANYTHING
