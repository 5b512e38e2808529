"""Tables, and the lazy blocks of them that flow between stages."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from batcher._columns.snapshot import snapshot
from batcher._core import Order, Span
from batcher._runtime.marks import Marks
from batcher._tables.failures import Salvaged
from batcher._tables.schema import Schema

if TYPE_CHECKING:
    from batcher._tables.chunk_cache import ChunkCache
    from batcher._tables.columnar import Columns

UNMARKED = Marks(0, 0)
ROWS_SHOWN = 8


class Reach(NamedTuple):
    """How many rows early a table wants to know which will be due, and where it then holds them.

    The cache is the loop's, and is referred to weakly because stages keep tables after a loop.
    """

    rows: int
    cache: Callable[[], ChunkCache | None]


def reach_of(tables: Iterable[Table], choose: Callable[..., Any]) -> Reach | None:
    """The reach of a table that reads `tables`: the one that `min` or `max` chooses of theirs."""
    reaches = [table.reach for table in tables if table.reach]
    return choose(reaches, key=lambda reach: reach.rows) if reaches else None


class Table(ABC):
    """Elements that can be reached by number. Nothing is read until it is asked for."""

    numbers: Order  # The row number that errors give each element.
    typical_bytes: int | None = None  # The size of an element, if it is known.
    borrowed = False  # True if a user's function may write over an element when it makes the next.
    stored = False  # True if a dataset holds it anyway, so that holding rows of it costs nothing.
    reach: Reach | None = None  # None unless some of it is read from a store.

    @abstractmethod
    def pieces(self, rows: Order) -> Iterator[Iterator[Any]]:
        """The elements at `rows`, as a series of iterators. A `Gather` among them is fastest."""

    @abstractmethod
    def runs(
        self, rows: Order, size: int, schema: Schema, threads: int = 0
    ) -> Iterator[tuple[Columns, Order]]:
        """The elements at `rows` as rows of columns, in runs of whole batches of `size`."""

    def one_run(self, rows: Order, threads: int = 0) -> tuple[Columns, Order]:
        """The elements at `rows` as rows of one table of columns."""
        (run,) = self.runs(rows, len(rows), Schema(), threads)
        return run

    def expect(self, rows: Order) -> object:
        """Start to read what `rows` need of a store. It stays in memory while the result does."""
        return None

    def expected_run(self, rows: Order, threads: int = 0) -> tuple[Columns, Order]:
        """`one_run`, for a table that reads this one and has seen to `expect` itself."""
        return self.one_run(rows, threads)

    def in_memory(self, rows: Order) -> Iterable[Block]:
        """The elements at `rows`, in blocks whose second reading needs nothing of a store."""
        return [Block(self, rows)]

    def salvage(
        self, rows: Order, size: int, schema: Schema, threads: int = 0
    ) -> Iterator[Salvaged]:
        """`runs`, for elements of which some may be failures."""
        return (Salvaged(table, run, {}) for table, run in self.runs(rows, size, schema, threads))

    @property
    def has_columns(self) -> bool:
        """Whether its rows are columns before anything stacks them."""
        return True

    def provenance(self, row: int) -> str | None:
        """The file or the key that an element comes from, if it is known."""
        return None

    def iter_owned(self, rows: Order) -> Iterator[Any]:
        """The elements at `rows`, in a form that can be held while later ones are made."""
        elements = chain.from_iterable(self.pieces(rows))
        return map(snapshot, elements) if self.borrowed else elements

    def compact(self, rows: Order) -> Block | None:
        """A copy of the elements at `rows` alone. None if that would free no memory."""
        return None

    def merge(self, blocks: Sequence[Block]) -> Block | None:
        """One block of `blocks`, whose tables are of this class. None if there is no short cut."""
        return None

    def unbatch(self, rows: Order) -> Iterable[Block] | None:
        """The rows of the elements at `rows`. None if there is no short cut."""
        return None

    def recast(self, cast: Callable[[Columns], Columns]) -> Table | None:
        """This table with `cast` applied to the columns under it. None if there are none."""
        return None

    def rows_in(self, elements: Order) -> Order | None:
        """The row numbers inside `elements`, if those are batches whose rows are still known."""
        return None

    def working_ahead(self) -> Table | None:
        """This table, with the core's threads ahead of the loop. None if Python does the work."""
        return None

    def whole(self, marks: Marks = UNMARKED) -> Block:
        return Block(self, Span(range(self.numbers.length)), marks)


class TableCache:
    """Keeps what was last made of some stored tables.

    Two blocks of one table are joined by their row numbers alone, so a combination of stored
    tables has to be the same table in every pass.
    """

    def __init__(self, combine: Callable[[Sequence[Table]], Table]) -> None:
        self._combine = combine
        self._latest: tuple[Sequence[Table], Table] | None = None

    def of(self, tables: Sequence[Table]) -> Table:
        latest = self._latest
        if latest is not None and latest[0] == tables:
            return latest[1]
        combined = self._combine(tables)
        if all(table.stored for table in tables):
            combined.stored, self._latest = True, (tables, combined)
        return combined


class Block:
    """The elements of `table` at `rows`. Stages pass on no empty ones."""

    __slots__ = ("marks", "rows", "table")

    def __init__(self, table: Table, rows: Order, marks: Marks = UNMARKED) -> None:
        self.table, self.rows, self.marks = table, rows, marks

    def __len__(self) -> int:
        return self.rows.length

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self.table.pieces(self.rows))

    def iter_owned(self) -> Iterator[Any]:
        return self.table.iter_owned(self.rows)

    def expect(self) -> object:
        return self.table.reach and self.table.expect(self.rows)

    def compacted(self) -> Block:
        """The same elements, in a block that keeps no others in memory."""
        compact = None if self.table.stored else self.table.compact(self.rows)
        return self if compact is None else Block(compact.table, compact.rows, self.marks)

    @property
    def is_whole(self) -> bool:
        """Whether it is known to be all of its table, in order."""
        return self.rows.is_range(len(self.table.numbers))

    @property
    def numbers(self) -> Order:
        return self.table.numbers.pick(self.rows)

    def describe(self, position: int, noun: str = "row") -> str:
        """What errors call one element: its number, and its file or the rows inside it."""
        place = f"{noun} {self.numbers[position]}"
        if rows := self.table.rows_in(self.rows.slice(position, position + 1)):
            shown = ", ".join(map(str, rows.slice(0, ROWS_SHOWN).to_array()))
            more = f" and {len(rows) - ROWS_SHOWN} more" if len(rows) > ROWS_SHOWN else ""
            return f"{place}, which has rows {shown}{more}"
        provenance = self.table.provenance(self.rows[position])
        return place if provenance is None else f"{place} ({provenance})"

    def slice(self, start: int, stop: int | None = None) -> Block:
        return Block(self.table, self.rows.slice(start, stop), self.marks.skip(start))

    def pick(self, positions: Order) -> Block:
        """The elements at `positions`, which have no marks yet."""
        return Block(self.table, self.rows.pick(positions))


def cut(rows: Order, length: int) -> Iterator[Order]:
    """`rows` in runs of `length`, and a shorter last one."""
    return (rows.slice(start, start + length) for start in range(0, len(rows), length))
