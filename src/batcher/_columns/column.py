"""What every column offers, and what every kind of column does.

A `Column` is where rows are stored. Its `Kind` is what its batches are: arrays, `Ragged` or sparse
matrices. One kind may be stored in many ways, as an array is by a range, a file or a cast.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._columns.scaling import Scaling
from batcher._core import Collator, Gather, Order, Tree
from batcher._values.structure import LEAF, graft

Shape = tuple[int | None, ...]
OnArray = Callable[[NDArray[Any]], Any]


class Spec(NamedTuple):
    """The type of one column in one element. `None` in `shape` is a length that varies."""

    shape: Shape
    dtype: np.dtype[Any]
    kind: Kind
    holds_lists: bool = False  # True if the Python objects in it are lists.
    list_size: int | None = None  # The length of all its lists, if their source declares one.

    @property
    def is_even(self) -> bool:
        """Whether all rows have a first axis of one length."""
        return self.list_size is not None or (bool(self.shape) and self.shape[0] is not None)

    def matches(self, other: Spec) -> bool:
        """Whether rows of both fit in one column. One with only nulls may yet hold lists."""
        return self == other._replace(holds_lists=self.holds_lists, list_size=self.list_size)

    def __str__(self) -> str:
        kind = "" if self.kind.is_array else f"{self.kind.name} "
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
    source: Any = None  # What a pickle holds, from which `as_column` makes the column again.
    finishes_slowly = False  # True if numpy or scipy has real work to do after the gather.

    @abstractmethod
    def plan(self) -> Plan: ...

    @abstractmethod
    def cast(self, scaling: Scaling) -> Column: ...

    def is_plain(self) -> bool:
        """Whether one collator makes its batches, with no help from Python."""
        return self.plan().tree is LEAF

    def some_values(self) -> NDArray[Any]:
        """An array that shows what pads this column, which for Python objects the dtype cannot."""
        return np.empty(0, self.spec.dtype)

    def lengths(self, rows: Order) -> NDArray[np.int64]:
        """The length of the first axis of each of `rows`."""
        return np.full(len(rows), self.spec.shape[0], np.int64)

    def provenance(self, row: int) -> str | None:
        """Where `row` comes from, if that helps more to find it than its number does."""
        return None

    def detached(self) -> Column:
        """The same rows, in a column whose Python objects keep no other rows in memory."""
        return self

    def concatenate(self, columns: Sequence[Column]) -> Column | None:
        """Read `columns`, of which this is the first, in place. None if it has no way to."""
        return None

    def take(self, rows: Order, threads: int = 0) -> Any:
        """`rows` as one batch."""
        return next(Gather(*self.plan(), rows, max(1, len(rows)), False, threads))


class Kind(ABC):
    """How the rows and batches of one kind are stacked, split, joined and padded.

    Each kind has one instance. The defaults are for a kind whose batch is a numpy array of rows.
    """

    name: str
    is_array = False  # True if a batch is one array, whose rows have one shape.
    varies_in_shape = False  # True if `padded_batch` pads it without being given a shape.
    needs_padding = False  # True if only `padded_batch` can make a batch of it.

    def spec_of_row(self, row: Any, first: Any, name: str, number: int) -> Spec:
        """The spec of `row`, which has that `number` and is to be stacked with `first`."""
        return Spec(row.shape, row.dtype, self)

    @abstractmethod
    def stack(self, rows: list[Any], dtype: np.dtype[Any]) -> Column:
        """A column of `rows`, whose specs have been checked against each other."""

    def split(self, batch: Any, spec: Spec) -> Iterable[Any]:
        """The rows of `batch`, none of which keeps it in memory."""
        are_views = spec.shape or spec.dtype.type is np.void
        return map(methodcaller("copy"), batch) if are_views else iter(batch)

    def concatenate(self, batches: list[Any], dtype: np.dtype[Any]) -> Any:
        """One batch of the rows of `batches`."""
        return np.concatenate(batches, dtype=dtype)

    def concatenate_columns(self, columns: Sequence[Any]) -> Column | None:
        """One column that reads `columns` in place. None if the core cannot gather from them so."""
        return None

    def empty(self, row_shape: Shape, dtype: np.dtype[Any]) -> Any:
        """A batch of no rows."""
        return np.empty([0, *(length or 0 for length in row_shape)], dtype)

    def without_first_axis(self, spec: Spec) -> Spec:
        """The spec of the rows that `unbatch` makes of an element."""
        return spec._replace(shape=spec.shape[1:])

    def check_cast(self, scaling: Scaling, name: str) -> None:  # noqa: B027
        """Raise if rows of this kind cannot be cast in that way."""

    def cast(self, batch: Any, scaling: Scaling) -> Any:
        return scaling(batch)


class ArrayRows(Kind):
    """A kind whose rows are arrays, so that they can be padded."""

    @abstractmethod
    def row_shapes(self, batch: Any, spec: Spec, real: int) -> NDArray[np.int64]:
        """The shape of each row. Those after the first `real` only fill the batch up."""

    @abstractmethod
    def write_padded(
        self, batch: Any, shapes: NDArray[np.int64], starts: NDArray[np.int64], out: NDArray[Any]
    ) -> None:
        """Copy the first rows, cut to `shapes`, into `out`.

        Each goes from its entry in `starts` on along its first axis, and from 0 along the others.
        """


class OwnType(Kind):
    """A kind whose batches have a type of their own, which users may also pass or return."""

    @abstractmethod
    def holds(self, value: object) -> bool:
        """Whether `value` is of that type."""

    @abstractmethod
    def column(self, value: Any, name: str) -> Column:
        """A column of the rows of `value`, which errors call `name`."""

    @abstractmethod
    def dtype_of(self, value: Any) -> np.dtype[Any]: ...

    @abstractmethod
    def row_shape(self, value: Any, batch_axes: int) -> Shape:
        """The shape of `value`, less the leading axes that batching added."""

    @abstractmethod
    def copy(self, value: Any, copy_array: OnArray) -> Any:
        """A copy that shares no memory with `value`."""

    @abstractmethod
    def to_torch(self, value: Any, to_tensor: OnArray) -> Any: ...
