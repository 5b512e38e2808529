"""What the last stages of a chain do, worked out once for all its loops.

Stages such as `batch`, `distribute` and `cast` treat a row by its position alone. After an indexed
stage they therefore make the same gather in every pass, and only the order of the rows changes.
For small data, asking them again would take several times as long as the gather does.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from batcher._columns.column import Plan
from batcher._core import ConcatenatedOrder, Gather, Order, Span
from batcher._runtime.cpus import background_threads
from batcher._runtime.loop import Loop
from batcher._runtime.marks import Mark, Marks, Trail
from batcher._stages.batching.batch import Batch
from batcher._stages.order.repeat import Repeat
from batcher._stages.stage import Request, ResumesBySkipping, Stage, reads_a_store, rebuilt_on
from batcher._tables.batches import Batches
from batcher._tables.columnar import Columns
from batcher._tables.table import Block, Table


class Trace(NamedTuple):
    """The gather that the tail makes of a pass over `table`, of the rows at `positions` in it."""

    table: Table
    plan: Plan
    positions: Order
    size: int
    pads: bool
    is_threaded: bool
    trail: Trail  # The offset of each batch's mark is a count of positions.


class _RouteMarks:
    __slots__ = ("of_rows", "trail")

    def __init__(self, of_rows: Marks, trail: Trail) -> None:
        self.of_rows, self.trail = of_rows, trail

    def after(self, count: int) -> Mark | None:
        mark = self.trail.after(count)
        return mark and self.of_rows.after(mark.offset)


class Route:
    """The gather that `tail`, which starts with a `batch`, makes of each pass of `head`.

    The last stage of a chain keeps its route, so this holds copies of the stages after `head`.
    """

    def __init__(self, head: Stage, tail: Sequence[Stage], repeats: int | None) -> None:
        self._tail = rebuilt_on(head, tail).chain()[-len(tail) :]
        assert isinstance(self._tail[0], Batch)
        self._head, self._num_threads = head, self._tail[0].num_threads
        self._passes = head if repeats == 1 else Repeat(head, repeats)
        self._latest: Trace | None = None

    def pieces(self, loop: Loop) -> Iterator[tuple[Any, Gather]]:
        """The gathers of a loop that starts at the first element, each after its marks."""
        threads = None
        for block in self._passes.open(loop):
            trace = self.trace(block)
            assert trace is not None
            tree, collators = trace.plan
            if threads is None:
                threads = background_threads(self._num_threads) if trace.is_threaded else 0
            rows = block.rows.pick(trace.positions)
            gather = Gather(tree, collators, rows, trace.size, trace.pads, threads)
            yield _RouteMarks(block.marks, trace.trail), gather

    def trace(self, rows: Block) -> Trace | None:
        """None if the tail does more than gather. A source has a new table if a tensor moved."""
        trace = self._latest
        if trace is None or trace.table is not rows.table:
            trace = self._latest = self._trace_anew(rows)
        return trace

    def _trace_anew(self, rows: Block) -> Trace | None:
        """Run the tail over rows whose numbers are their positions.

        It gives a block of full batches, a block of one last batch, or both.
        """
        blocks = list(rebuilt_on(Positions(self._head, rows), self._tail).open(Loop()))
        tables = [each.table for each in blocks if isinstance(each.table, Batches)]
        only_gathers = 0 < len(tables) == len(blocks) <= 2
        if not only_gathers or not all(table.real for table in tables):  # A part may be all blank.
            return None
        parts = [table.rows_of(block.rows) for table, block in zip(tables, blocks, strict=True)]
        positions = parts[0] if len(parts) == 1 else ConcatenatedOrder(parts, [0, 0])
        if len(positions) == len(rows):
            positions = Span(range(len(rows)))
        collation, columns, size = tables[0].collation, tables[0].source.table, tables[0].size
        assert isinstance(columns, Columns)
        plan = collation.plan(columns)
        is_threaded = Gather(*plan, positions, size, collation.masked, threads=1).threads > 0
        counts_before = 0, len(blocks[0])
        trail = Trail(None, [(counts_before[at], block.marks) for at, block in enumerate(blocks)])
        return Trace(rows.table, plan, positions, size, collation.masked, is_threaded, trail)


class Positions(ResumesBySkipping):
    """Stands for `head`, with as many rows of the same table, but in their stored order."""

    name = "positions"

    def __init__(self, head: Stage, rows: Block) -> None:
        super().__init__()
        self.facts, self._block = head.facts, Block(rows.table, Span(range(len(rows))))

    def whole_pass(self, request: Request) -> list[Block]:
        return [self._block]


class NoRoute(Enum):
    YET = auto()  # One loop has begun.
    EVER = auto()


def route_of(stage: Stage) -> Route | None:
    """The route of a chain, if it has one. Finding it pays only from a second pass on."""
    route = stage.route
    if isinstance(route, Route):
        return route
    if route is None and stage.facts.epochs == 1:
        stage.route = NoRoute.YET
    elif route is None or route is NoRoute.YET:
        route = stage.route = _find_route(stage) or NoRoute.EVER
    return route if isinstance(route, Route) else None


def _find_route(stage: Stage) -> Route | None:
    repeats, last = (stage.count, stage.parent) if isinstance(stage, Repeat) else (1, stage)
    head, tail = last, list[Stage]()
    while head.goes_by_position and not head.facts.indexed:
        head, tail = head.parent, [head, *tail]
    facts = head.facts
    if sum(isinstance(each, Batch) for each in tail) != 1:
        return None
    if not (facts.indexed and facts.lazy and facts.length):
        return None
    if facts.is_combined or facts.has_failures or reads_a_store(head):
        return None
    (rows,) = head.open(Loop())
    table = rows.table
    if not (isinstance(table, Columns) and table.stored):
        return None
    if len(rows) > len(table.numbers):  # Some positions would be no rows of the table.
        return None
    route = Route(head, tail, repeats)
    return route if route.trace(rows) else None
