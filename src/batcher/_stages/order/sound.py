"""The elements that have not failed, for a stage that has no place for one that has."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from batcher._runtime.marks import Mark
from batcher._runtime.runs import in_runs
from batcher._stages.stage import Downstream, Request, Stage
from batcher._tables.failures import Failure
from batcher._tables.objects import ElementTable, Objects
from batcher._tables.table import Block


class SkipFailed(Stage):
    """Each element keeps its own mark, so resuming costs what it does with none left out."""

    name = "skip_failed"
    takes_failures = True

    def __init__(self, parent: Stage) -> None:
        super().__init__(parent)
        facts = self.facts._replace(length=None, knows_length=False, lazy=False)
        self.facts = facts._replace(has_failures=False, skips_rows=True)

    def blocks(self, request: Request) -> Iterator[Block]:
        for block in self.parent.blocks(request):
            if not isinstance(block.table, ElementTable):
                yield block
                continue
            done = 0
            for run in in_runs(block.iter_owned()):
                request.loop.check_open()
                for has_failed, group in groupby(run, lambda each: isinstance(each, Failure)):
                    elements = list(group)
                    part = block.slice(done, done := done + len(elements))
                    if not has_failed:
                        yield Objects(elements, part.numbers).whole(part.marks)
                    for failure in elements if has_failed else ():
                        failure.warn()

    def remaining(self, epoch: int, mark: Mark) -> None:
        self.parent.remaining(epoch, mark)

    def fingerprint_entry(self, downstream: Downstream) -> None:
        """Add nothing, so that a run that stopped at an error can be resumed skipping it."""

    def downstream_of_parents(self, downstream: Downstream) -> Downstream:
        return downstream._replace(counts_by_rank=True)
