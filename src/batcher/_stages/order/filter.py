"""The elements that a user's function accepts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, compress
from typing import Any

import numpy as np

from batcher._core import Listed
from batcher._runtime.runs import in_runs
from batcher._stages.calling import caller, located
from batcher._stages.stage import Downstream, Request, Stage, UnknownLength
from batcher._tables.objects import ElementTable, Objects
from batcher._tables.table import Block
from batcher._values.arguments import function


class Filter(UnknownLength):
    name = "filter"

    def __init__(self, parent: Stage, fn: Callable[..., Any]) -> None:
        super().__init__(parent)
        self.call = caller(self, function("fn", fn))
        self.arguments = (fn,)

    def whole_pass(self, request: Request) -> Iterator[Block]:
        parts = (block.table.in_memory(block.rows) for block in self.parent.blocks(request))
        for block in chain.from_iterable(parts):
            done = 0
            elements = located(block.iter_owned(), block)
            for run in in_runs((each[0], bool(self.call(each))) for each in elements):
                made, verdicts = zip(*run, strict=True)
                accepted = block.pick(Listed(np.flatnonzero(verdicts) + done))
                done += len(run)
                # Such a table would call a user's function again if it were asked again.
                if isinstance(block.table, ElementTable):
                    accepted = Objects(list(compress(made, verdicts)), accepted.numbers).whole()
                yield accepted

    def downstream_of_parents(self, downstream: Downstream) -> Downstream:
        return super().downstream_of_parents(downstream)._replace(counts_by_rank=True)
