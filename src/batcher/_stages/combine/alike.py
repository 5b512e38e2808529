"""The check that the inputs of `concatenate` or `mix` have the same columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from operator import eq
from typing import Any

import numpy as np

from batcher._columns.column import Spec
from batcher._columns.dense import DENSE
from batcher._columns.scaling import Scaling
from batcher._core import Tree
from batcher._stages.facts import ElementSpec
from batcher._stages.stage import Request, Stage
from batcher._stages.transform.elementwise import Recasting
from batcher._tables.columnar import Columns
from batcher._tables.failures import Failure
from batcher._tables.mapped import Mapped
from batcher._tables.objects import ElementTable
from batcher._tables.schema import Schema
from batcher._tables.table import Block
from batcher._values.arrays import NUMBERS
from batcher._values.structure import flatten, names, paths, render

# The spec of a value that shows nothing of its column, such as None or a list. It fits any other.
_ANYTHING = Spec((), np.dtype(object), DENSE)
_END = object()


class AlikeInputs:
    """The inputs of the stage `name`, which errors call by their `labels`.

    Those whose spec is known are compared at once. The others are compared in each pass, by their
    first elements.
    """

    def __init__(self, name: str, parents: Sequence[Stage], labels: Sequence[int]) -> None:
        self.name, self.labels = name, labels
        facts = [parent.facts for parent in parents]
        self.batch_axes = max(each.batch_axes for each in facts)
        # This is the label of the first input whose spec is known, and the spec that fits all such.
        self.expected: tuple[int, ElementSpec] | None = None
        for label, each in zip(labels, facts, strict=True):
            if each.spec is not None:
                first, spec = self.expected or (label, each.spec)
                if each.spec != spec:
                    spec = self.common_spec(first, spec, label, each.spec, is_exact=True)
                self.expected = first, spec
        common = self.expected and self.expected[1]
        is_known = all(each.spec and each.batch_axes == self.batch_axes for each in facts)
        self.spec = common if is_known else None
        ragged = (item for each in facts for item in each.ragged_columns().items())
        self.ragged = dict(() if is_known else ragged)
        self.stages = [_aligned(parent, common) for parent in parents]

    def common_spec(
        self, first: int, ours: ElementSpec, other: int, theirs: ElementSpec, *, is_exact: bool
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
            list_size = a.list_size if a.list_size == b.list_size else None
            specs.append(Spec(shape, dtype, a.kind, a.holds_lists or b.holds_lists, list_size))
        return ElementSpec(ours.tree, specs)

    def _remedy(self, a: Spec, b: Spec, is_exact: bool) -> str | None:
        """What would make these two fit, or None if they do."""
        if not is_exact and object in (a.dtype, b.dtype):
            return None
        if is_exact and a.kind is not b.kind:
            return "store it in one way in both, such as with Ragged.from_rows for lists"
        is_text_of_two_widths = a.dtype.kind == b.dtype.kind and a.dtype.kind in "SU"
        if a.dtype != b.dtype and not is_text_of_two_widths:
            return "convert one of them, as with cast"
        lengths = zip(a.shape[self.batch_axes :], b.shape[self.batch_axes :], strict=False)
        differ = any(m != n and (is_exact or None not in (m, n)) for m, n in lengths)
        if differ or len(a.shape) != len(b.shape):
            return "give their rows one shape, or make the column Ragged in both"
        return None


class FirstElements:
    """Compares the first element that each input of unknown spec gives in one pass."""

    def __init__(self, alike: AlikeInputs) -> None:
        self.alike, self.expected = alike, alike.expected
        # For each input that has been compared, the nesting to give it, or None if it has that.
        self.new_trees: dict[int, Tree | None] = {}

    def blocks(self, at: int, request: Request) -> Iterator[Block]:
        """The blocks of input `at`, with their keys in the order of the other inputs'."""
        stage = self.alike.stages[at]
        blocks = stage.blocks(request)
        return blocks if stage.facts.spec else map(partial(self._checked_block, at), blocks)

    def _checked_block(self, at: int, block: Block) -> Block:
        table = block.table
        if at in self.new_trees and self.new_trees[at] is None:
            return block
        if isinstance(table, ElementTable):
            # A user's function must not run for the check alone, so it waits for an element.
            checking = Mapped(partial(self._checked_elements, at), [block], table.borrowed)
            return checking.whole(block.marks)
        if at not in self.new_trees:
            columns, _ = next(table.runs(block.rows.slice(0, 1), 1, Schema()))
            found = ElementSpec(columns.tree, columns.specs)
            self._compare(at, found, found)
        tree = self.new_trees[at]
        reordered = tree and table.recast(partial(_reordered_columns, tree))
        return Block(reordered or table, block.rows, block.marks)

    def _checked_elements(self, at: int, block: Block) -> Iterator[Any]:
        elements = iter(block)
        while at not in self.new_trees and (first := next(elements, _END)) is not _END:
            if isinstance(first, Failure):
                yield first
                continue
            tree, leaves = flatten(first)
            specs = list(map(_spec_of, leaves))
            # One element cannot show which of its lengths vary, so others may differ in them all.
            loose = [spec._replace(shape=(None,) * len(spec.shape)) for spec in specs]
            self._compare(at, ElementSpec(tree, specs), ElementSpec(tree, loose))
            elements = chain([first], elements)
        new_tree = self.new_trees.get(at)
        yield from elements if new_tree is None else map(partial(_reordered, new_tree), elements)

    def _compare(self, at: int, found: ElementSpec, to_expect: ElementSpec) -> None:
        label = self.alike.labels[at]
        self.expected = self.expected or (label, to_expect)
        tree = self.alike.common_spec(*self.expected, label, found, is_exact=False).tree
        self.new_trees[at] = None if tree == found.tree else tree


class Aligned(Recasting):
    """An input with its keys in the order of the others', and its text as wide as theirs."""

    name = "aligned"

    def __init__(self, parent: Stage, common: ElementSpec) -> None:
        super().__init__(parent)
        self.common = common

    def on_columns(self, masks: int, table: Columns) -> Columns:
        tree = self.common.tree
        for _ in range(self.facts.masks - masks):  # The columns under a batch lack its mask.
            tree = (tree.children or ())[0]
        columns = [
            column if column.spec.dtype == spec.dtype else column.cast(Scaling.exact(spec.dtype))
            for column, spec in zip(
                _reordered_columns(tree, table).columns, self.common.specs, strict=False
            )
        ]
        return Columns(tree, columns, table.numbers)

    def on_elements(self, block: Block) -> Iterator[Any]:
        return map(partial(_reordered, self.common.tree), block)


def _reordered_columns(tree: Tree, table: Columns) -> Columns:
    by_path = dict(zip(paths(table.tree), table.columns, strict=True))
    return Columns(tree, [by_path[path] for path in paths(tree)], table.numbers)


def _reordered(tree: Tree, element: Any) -> Any:
    """`element`, nested as `tree`. One with other columns is left for `batch` to refuse."""
    own_tree, leaves = flatten(element)
    by_path, wanted = dict(zip(paths(own_tree), leaves, strict=True)), list(paths(tree))
    return tree.build(map(by_path.get, wanted)) if by_path.keys() == set(wanted) else element


def _aligned(parent: Stage, common: ElementSpec | None) -> Stage:
    spec = parent.facts.spec
    if spec is None or common is None or spec == common:
        return parent
    dtypes = ([column.dtype for column in each.specs] for each in (spec, common))
    return parent if spec.tree == common.tree and eq(*dtypes) else Aligned(parent, common)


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
