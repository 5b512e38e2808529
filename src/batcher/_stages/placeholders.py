"""A chain with the length of another and none of its values, which is what `count` runs.

Stages that keep the number of elements, such as `map`, drop out of it. Those that must see values
to decide the number, such as `filter`, run as they are.
"""

from __future__ import annotations

from collections.abc import Iterator

from batcher._core import Span
from batcher._stages.facts import ElementSpec
from batcher._stages.sources.slices import Range
from batcher._stages.stage import Request, Stage
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.arguments import LARGEST

# All placeholders are rows of one table, so that joining or combining them moves only numbers.
NUMBERS = Columns.of(range(LARGEST))
NUMBERS.stored = True


def placeholders_for(stage: Stage) -> Stage:
    length = stage.facts.length
    if length is not None and length <= LARGEST:
        return Placeholders(Range(range(length)))
    parents = list(map(placeholders_for, stage.parents))
    counting = stage.counting_stage(parents) or stage
    return counting if counting in parents else Placeholders(counting)


class Placeholders(Stage):
    """A number in place of each of its parent's elements, which are never asked for."""

    name = "placeholders"

    def __init__(self, parent: Stage) -> None:
        super().__init__(parent)
        spec = ElementSpec(NUMBERS.tree, NUMBERS.specs)
        self.facts = self.facts._replace(spec=spec, batch_axes=0, masks=0)

    def blocks(self, request: Request) -> Iterator[Block]:
        for block in self.parent.blocks(request):
            yield Block(NUMBERS, Span(range(len(block))), block.marks)
