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
from batcher._values.notes import add_note

# Endless data of which nothing else comes would otherwise hang its loop.
MOST_FAILURES_IN_A_ROW = 50_000


class SkipFailed(Stage):
    """Each element keeps its own mark, so resuming costs what it does with none left out."""

    name = "skip_failed"
    takes_failures = True

    def __init__(self, parent: Stage) -> None:
        super().__init__(parent)
        facts = self.facts.with_unknown_length()
        self.facts = facts._replace(lazy=False, has_failures=False, skips=facts.skips + 1)

    @property
    def title(self) -> str:
        return "on_error='skip'"

    def blocks(self, request: Request) -> Iterator[Block]:
        in_a_row = 0
        for block in self.parent.blocks(request):
            for part in _parts_of(block):
                request.loop.check_open()
                if isinstance(part, Block):
                    in_a_row = 0
                    yield part
                    continue
                part.warn()
                in_a_row += 1
                if self.facts.endless and in_a_row == MOST_FAILURES_IN_A_ROW:
                    add_note(part.error, f"{in_a_row:,} rows in a row failed, so the loop gave up")
                    raise part.error

    def remaining(self, epoch: int, mark: Mark) -> None:
        self.parent.remaining(epoch, mark)

    def fingerprint_entry(self, downstream: Downstream) -> None:
        """Add nothing, so that a run that stopped at an error can be resumed skipping it."""

    def downstream_of_parents(self, downstream: Downstream) -> Downstream:
        return downstream._replace(counts_by_rank=True)


def _parts_of(block: Block) -> Iterator[Block | Failure]:
    """The failures in `block`, and between them blocks of the other elements, with their marks."""
    if not isinstance(block.table, ElementTable):
        yield block
        return
    done = 0
    for run in in_runs(block.iter_owned()):
        for has_failed, group in groupby(run, lambda each: isinstance(each, Failure)):
            elements = list(group)
            part = block.slice(done, done + len(elements))
            done += len(elements)
            yield from (
                elements if has_failed else [Objects(elements, part.numbers).whole(part.marks)]
            )
