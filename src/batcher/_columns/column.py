"""What every column offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from batcher._columns.scaling import Scaling
from batcher._core import Collator, Gather, Order, Tree
from batcher._values.structure import LEAF, graft


class Spec(NamedTuple):
    """The type of one column in one element. `None` in `shape` is a length that varies."""

    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]
    kind: str = "dense"
    holds_lists: bool = False  # whether the objects seen in it are lists

    def matches(self, other: Spec) -> bool:
        """Whether rows of both can be in one column. Nulls alone do not show that it has lists."""
        return self == other._replace(holds_lists=self.holds_lists)

    def __str__(self) -> str:
        kind = "" if self.kind == "dense" else f"{self.kind} "
        return f"{kind}{self.dtype}{list(self.shape)}"


class Plan(NamedTuple):
    """How the core makes a batch: the collators' outputs are the leaves of `tree`."""

    tree: Tree
    collators: tuple[Collator, ...]

    @staticmethod
    def of(collator: Collator) -> Plan:
        return Plan(LEAF, (collator,))

    @staticmethod
    def nest(tree: Tree, plans: Sequence[Plan]) -> Plan:
        collators = tuple([collator for plan in plans for collator in plan.collators])
        return Plan(graft(tree, [plan.tree for plan in plans]), collators)

    @staticmethod
    def call(finish: Callable[..., Any] | None, *plans: Plan) -> Plan:
        """Pass the batches of `plans` to `finish`, on the loop's thread, or make them a tuple."""
        return Plan.nest(Tree((LEAF,) * len(plans), None, finish), plans)


class Column(ABC):
    """Rows of one type that can be reached by number, and never change."""

    spec: Spec
    length: int
    source: Any = None  # what a pickle holds, to make the column from
    finishes_slowly = False  # whether numpy or scipy has real work to do after the gather

    @abstractmethod
    def plan(self) -> Plan: ...

    @abstractmethod
    def concatenate(self, batches: list[Any]) -> Any:
        """One batch of the rows of `batches`, which come from columns of this spec."""

    @abstractmethod
    def cast(self, scaling: Scaling) -> Column: ...

    def split(self, batch: Any) -> Iterable[Any]:
        """The rows of one of this column's batches, which do not hold on to it."""
        are_views = self.spec.shape or self.spec.dtype.type is np.void
        return map(methodcaller("copy"), batch) if are_views else iter(batch)

    def detached(self) -> Column:
        """The same rows, in a column whose objects keep no other rows in memory."""
        return self

    def take(self, rows: Order, threads: int = 0) -> Any:
        """`rows` as one batch."""
        return next(Gather(*self.plan(), rows, max(1, len(rows)), False, threads))
