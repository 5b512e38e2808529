"""The inputs of a running `zip` or `mix`, from which elements are taken at any pace."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from batcher._core import Span, list_orders
from batcher._runtime.marks import Mark, Marks, Trail
from batcher._stages.stage import Request, Stage
from batcher._tables.table import Block
from batcher._values.arguments import LARGEST

# A block of a combination costs time for every input, so it should have this many elements for
# each, and this many in all. Inputs whose passes are shorter are read several passes ahead.
ELEMENTS_PER_INPUT = 1024
FEWEST_ELEMENTS = 1 << 16
# A block weighs more than a few elements do, so no input holds more than this many.
MOST_BLOCKS_AHEAD = 1024
# A block of up to this many rows that is read ahead gets its own list of row numbers.
FEW_ROWS = 4096

NO_ROWS = Span(range(0))


class Input:
    """The elements of `blocks`, which follow `taken` others and the mark `start`."""

    def __init__(self, blocks: Iterator[Block], taken: int, start: Mark | None, lazy: bool) -> None:
        self.taken = taken
        self.ready = 0  # How many elements can be taken without asking the input for more.
        self._blocks, self._start, self._lazy = blocks, start, lazy
        self._queue: deque[Block] = deque()
        self._marks: deque[tuple[int, Marks]] = deque()
        self._stored: Block | None = None  # No rows of the latest table, if that is stored.

    def refill(self) -> bool:
        """Ask for the next block if no element is ready. False if the input has ended."""
        return self.ready > 0 or self._read_block()

    def read_ahead(self, wanted: int) -> None:
        """Have `wanted` elements ready, as far as that reads no row and keeps none in memory."""
        if not (wanted and self._lazy and self.refill()):
            return
        while self.ready < wanted and self._stored is not None:
            if len(self._queue) == MOST_BLOCKS_AHEAD or not self._read_block():
                return
            # A few rows may be a slice of a long list of row numbers, which they would keep alive.
            if len(block := self._queue[-1]) <= FEW_ROWS:
                self._queue[-1] = Block(block.table, list_orders([block.rows]), block.marks)

    def _read_block(self) -> bool:
        block = next(self._blocks, None)
        if block is None:
            return False
        self._queue.append(block)
        self._marks.append((self.taken + self.ready, block.marks))
        self.ready += len(block)
        self._stored = Block(block.table, NO_ROWS) if block.table.stored else None
        return True

    def take(self, count: int) -> list[Block]:
        """The next `count` elements, which must be ready.

        For none, a stored table is still given, so that every block of a mix has the same tables.
        """
        if not count:
            return [] if self._stored is None else [self._stored]
        self.taken, self.ready, blocks = self.taken + count, self.ready - count, []
        while count:
            block = self._queue.popleft()
            if count < len(block):
                self._queue.appendleft(block.slice(count))
                block = block.slice(0, count)
            blocks.append(block)
            count -= len(block)
        return blocks

    def trail(self) -> Trail:
        """The marks from the last element that was taken to the last that is ready."""
        while len(self._marks) > 1 and self._marks[1][0] < self.taken:
            self._marks.popleft()
        return Trail(self._start, tuple(self._marks))


def elements_ahead(stage: Stage, request: Request, made: int) -> int:
    """How long the next block of a combination should be, after `made` elements.

    An indexed pass is one block. Other blocks start small, so that the first element comes soon.
    """
    left = LARGEST if stage.facts.length is None else stage.facts.length - made
    if stage.facts.indexed:
        return left
    most = max(FEWEST_ELEMENTS, ELEMENTS_PER_INPUT * len(stage.parents))
    return min(request.demand + made - request.offset, most, left)


def marks_of(
    inputs: Sequence[Input], epoch: int, made: int, taken_at: Callable[[int], Sequence[int]]
) -> Marks:
    """The marks of elements that come after `made` others, and are ready in `inputs`.

    `taken_at(offset)` says how many elements each input has given by then.
    """
    trails = [each.trail() for each in inputs]
    return Marks(epoch, made, 1, partial(_marks_of_inputs, trails, taken_at))


def _marks_of_inputs(
    trails: Sequence[Trail], taken_at: Callable[[int], Sequence[int]], offset: int
) -> tuple[Mark | None, ...]:
    return tuple(map(Trail.after, trails, taken_at(offset)))
