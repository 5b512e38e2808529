"""The elements that a user's function accepts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import compress
from typing import Any

import numpy as np

from batcher._core import Listed
from batcher._runtime.loop import Loop
from batcher._runtime.runs import in_runs
from batcher._stages.calling import caller, located
from batcher._stages.stage import Stage, UnknownLength
from batcher._tables.objects import ElementTable, Objects
from batcher._tables.table import Block
from batcher._values.arguments import function


class Filter(UnknownLength):
    name = "filter"
    parent: Stage

    def __init__(self, parent: Stage, fn: Callable[..., Any]) -> None:
        super().__init__(parent)
        self.call = caller(self, function("fn", fn))
        self.arguments = (fn,)

    def select(self, loop: Loop, epoch: int) -> Iterator[Block]:
        for block in self.parent.blocks(loop, epoch, None):
            done = 0
            judged = (
                (each[0], bool(self.call(each))) for each in located(block.iter_owned(), block)
            )
            for run in in_runs(judged):
                elements, verdicts = zip(*run, strict=True)
                accepted = block.pick(Listed(np.flatnonzero(verdicts) + done))
                done += len(run)
                if isinstance(block.table, ElementTable):  # which must not make them again
                    accepted = Objects(list(compress(elements, verdicts)), accepted.numbers).whole()
                yield accepted
