"""The elements of one input after those of another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from batcher._core import Cuts
from batcher._runtime.marks import Mark, Marks
from batcher._stages.combine.alike import AlikeInputs, FirstElements
from batcher._stages.combine.combination import Combination
from batcher._stages.stage import Request, Stage
from batcher._tables.concatenated import Concatenator, require_numberable
from batcher._tables.store import Chunking
from batcher._tables.table import Block


class Concatenate(Combination):
    name = "concatenate"

    def __init__(self, parents: Sequence[Stage]) -> None:
        # `a.concatenate(b).concatenate(c)` is one stage, so a loop that adds shards nests nothing.
        nested = (each.parents if isinstance(each, Concatenate) else [each] for each in parents)
        super().__init__([parent for group in nested for parent in group])
        facts = [parent.facts for parent in self.parents]
        for number, each in enumerate(facts[:-1]):
            if each.endless:
                raise ValueError(
                    f"input {number} of concatenate is endless, so those after it would never "
                    "come; give it an end with take(), or use mix"
                )
        self.alike = AlikeInputs(self.name, self.parents, range(len(facts)))
        lengths = [each.length for each in facts]
        length = None if None in lengths else sum(filter(None, lengths))
        self.facts = self.facts._replace(
            length=length, endless=facts[-1].endless, spec=self.alike.spec, ragged=self.alike.ragged
        )
        if self.facts.indexed:
            require_numberable(self.facts.length or 0)
        self._concatenate = Concatenator(numbers_end_to_end=True)

    def chunking(self) -> Chunking | None:
        """An input that is in memory is cut as the largest chunk of the others is."""
        of_inputs = [parent.chunking() for parent in self.parents]
        if not (stored := [each for each in of_inputs if each]):
            return None
        largest = max(each.cuts.largest for each in stored)
        sizes = [
            (chunks.cuts if chunks else Cuts(parent.facts.length or 0, largest)).sizes()
            for parent, chunks in zip(self.parents, of_inputs, strict=True)
        ]
        largest_bytes = max(each.largest_bytes for each in stored)
        return Chunking(Cuts.of_sizes(np.concatenate(sizes)), largest_bytes)

    def holds_marks_of_inputs(self) -> bool:
        return not self.facts.indexed

    def taken_from_inputs(self, mark: Mark) -> list[int | None]:
        counts: list[int | None] = [None] * len(self.parents)
        at = _input_being_read(mark)
        before = [parent.facts.length for parent in self.parents[:at]]
        if None not in before:
            counts[at] = mark.offset - sum(filter(None, before))
        return counts

    def blocks(self, request: Request) -> Iterator[Block]:
        return self._as_one_block(request) if self.facts.indexed else self._in_turn(request)

    def _as_one_block(self, request: Request) -> Iterator[Block]:
        firsts, inputs = FirstElements(self.alike), range(len(self.parents))
        blocks = [
            block for at in inputs for block in firsts.blocks(at, self.request_for(at, request))
        ]
        skipped = request.offset
        if skipped < sum(map(len, blocks)):
            whole = self._concatenate(blocks)
            yield Block(whole.table, whole.rows, Marks(request.epoch, 0)).slice(skipped)

    def _in_turn(self, request: Request) -> Iterator[Block]:
        """Only the input that is being read has a mark, and those before it are not opened."""
        loop, epoch, start, *_ = request
        firsts, count = FirstElements(self.alike), len(self.parents)
        made = request.offset
        for at in range(_input_being_read(start) if start else 0, count):
            for block in firsts.blocks(at, self.request_for(at, request)):
                loop.check_open()
                parents_at = partial(_mark_of_one_input, at, count, block.marks, made)
                yield Block(block.table, block.rows, Marks(epoch, made, 1, parents_at))
                made += len(block)


def _input_being_read(mark: Mark) -> int:
    return next((at for at, of_input in enumerate(mark.parents) if of_input), 0)


def _mark_of_one_input(
    at: int, count: int, marks: Marks, made_before: int, offset: int
) -> tuple[Mark | None, ...]:
    return (None,) * at + (marks.after(offset - made_before),) + (None,) * (count - at - 1)
