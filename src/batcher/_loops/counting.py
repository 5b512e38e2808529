"""The number of elements in a loop, found by running only the stages that decide it.

The chain is made again with placeholders for its elements. Stages that keep the number, such as
`map`, drop out of it. Those that must see values to decide, such as `filter`, run as they are.
"""

from __future__ import annotations

from collections.abc import Iterator

from batcher._core import Span
from batcher._loops.tracker import Tracker
from batcher._runtime.loop import Loop
from batcher._stages.facts import ElementSpec
from batcher._stages.sources.slices import Range
from batcher._stages.stage import Request, Stage
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.arguments import LARGEST

# Rows from a generator are counted this many at a time, to share the cost of a block.
COUNTED_AT_ONCE = 64

# All placeholders are rows of one table, so that joining or combining them moves only numbers.
_NUMBERS = Columns.of(range(LARGEST))
_NUMBERS.stored = True


def count_elements(stage: Stage, tracker: Tracker, at_most: int | None = None) -> int:
    """The elements in the whole of the next loop. A stream is read no further than `at_most`."""
    if stage.facts.length is not None:
        return stage.facts.length
    loop, total = Loop(), 0
    tracker.preview_whole(loop)
    for block in _placeholders_for(stage).open(loop, COUNTED_AT_ONCE if at_most is None else 1):
        total += len(block)
        if at_most is not None and total >= at_most:
            return at_most
    return total


def _placeholders_for(stage: Stage) -> Stage:
    length = stage.facts.length
    if length is not None and length <= LARGEST:
        return Placeholders(Range(range(length)))
    parents = list(map(_placeholders_for, stage.parents))
    counting = stage.counting_stage(parents) or stage
    return counting if counting in parents else Placeholders(counting)


class Placeholders(Stage):
    """A number in place of each of its parent's elements, which are never asked for."""

    name = "placeholders"

    def __init__(self, parent: Stage) -> None:
        super().__init__(parent)
        spec = ElementSpec(_NUMBERS.tree, _NUMBERS.specs)
        self.facts = self.facts._replace(spec=spec, batch_axes=0, masks=0)

    def blocks(self, request: Request) -> Iterator[Block]:
        for block in self.parent.blocks(request):
            yield Block(_NUMBERS, Span(range(len(block))), block.marks)
