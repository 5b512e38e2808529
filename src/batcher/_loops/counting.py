"""The number of elements in a loop, found by running only the stages that decide it."""

from __future__ import annotations

from batcher._loops.tracker import Tracker
from batcher._runtime.loop import Loop, released_on_error
from batcher._stages.placeholders import placeholders_for
from batcher._stages.stage import Stage, without_failures

# Rows from a generator are counted this many at a time, to share the cost of a block.
COUNTED_AT_ONCE = 64


@released_on_error()
def count_elements(stage: Stage, tracker: Tracker, at_most: int | None = None) -> int:
    """The elements in the whole of the next loop. One that has to be read stops at `at_most`."""
    stage = without_failures(stage)
    if stage.facts.length is not None:
        return stage.facts.length
    loop, total = Loop(), 0
    tracker.preview_whole(loop)
    for block in placeholders_for(stage).open(loop, COUNTED_AT_ONCE if at_most is None else 1):
        total += len(block)
        if at_most is not None and total >= at_most:
            return at_most
    return total
