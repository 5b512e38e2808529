"""What the stages that have several inputs have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from batcher._runtime.marks import Mark, Marks
from batcher._stages.facts import Facts, combined
from batcher._stages.stage import CountsElements, Request, Stage, no_position
from batcher._tables.table import UNMARKED, Block
from batcher._values.arguments import LARGEST

INPUTS_SHOWN = 4


class Combination(CountsElements):
    """A stage whose parents are inputs, each of which gives what it would give alone.

    Its pass in epoch `n` reads loop `n` of every input, however many epochs those use up. Each of
    its marks holds one for every input, so that each resumes as cheaply as it would alone.
    """

    combines = True

    def __init__(self, parents: Sequence[Stage]) -> None:
        super().__init__(*parents)

    @classmethod
    def build(cls, parents: Sequence[Stage], arguments: Sequence[Any]) -> Stage:
        return cls(parents, *arguments)

    def inherited_facts(self) -> Facts:
        return combined([parent.facts for parent in self.parents])

    def request_for(self, at: int, request: Request) -> Request:
        """What `request` asks of input `at`."""
        start = request.start
        mark = start.parents[at] if start and start.parents else None
        return request.at(request.epoch * self.parents[at].facts.epochs, mark)

    def counting_stage(self, parents: Sequence[Stage]) -> Stage:
        return self.build(parents, self.arguments)

    def holds_marks_of_inputs(self) -> bool:
        return True

    def remaining(self, epoch: int, mark: Mark) -> int | None:
        inputs = self.parents if self.holds_marks_of_inputs() else ()
        if len(mark.parents) != len(inputs) or mark.offset > LARGEST:
            raise no_position(self, mark)
        for parent, parent_mark in zip(inputs, mark.parents, strict=True):
            if parent_mark is not None:
                parent.remaining(epoch * parent.facts.epochs, parent_mark)
        return super().remaining(epoch, mark)

    def __repr__(self) -> str:
        shown = [parent.describe_chain() for parent in self.parents[:INPUTS_SHOWN]]
        if len(self.parents) > INPUTS_SHOWN:
            shown.append(f"and {len(self.parents) - INPUTS_SHOWN} more")
        shown += [f"{key}={value!r}" for key, value in self.settings().items()]
        return f"{self.name}({', '.join(shown)})"


class Trail(NamedTuple):
    """The marks of an input: `mark` after `taken` of its elements, and `marks` from there on."""

    taken: int
    mark: Mark | None
    marks: Marks

    def after(self, taken: int) -> Mark | None:
        return self.marks.after(taken - self.taken) if taken > self.taken else self.mark


class Input:
    """One input of a running combination, from which any number of elements can be taken."""

    def __init__(self, blocks: Iterator[Block], taken: int, mark: Mark | None) -> None:
        self.blocks, self.taken = blocks, taken
        self.block: Block | None = None  # What is left of the latest block.
        self.trail = Trail(taken, mark, UNMARKED)

    @property
    def ready(self) -> int:
        """How many elements can be taken without asking the input for more."""
        return 0 if self.block is None else len(self.block)

    def refill(self) -> bool:
        """Ask for the next block if no element is ready. False if the input has ended."""
        if not self.ready and (block := next(self.blocks, None)) is not None:
            self.block = block
            self.trail = Trail(self.taken, self.trail.after(self.taken), block.marks)
        return self.ready > 0

    def take(self, count: int) -> Block:
        assert self.block is not None
        taken, self.block = self.block.slice(0, count), self.block.slice(count)
        self.taken += count
        return taken


def marks_of(
    inputs: Sequence[Input], epoch: int, made: int, taken_at: Callable[[int], Sequence[int]]
) -> Marks:
    """The marks of elements that come after `made` others, and from the inputs' present blocks.

    `taken_at(offset)` says how many elements each input has given by then.
    """
    trails = [each.trail for each in inputs]
    return Marks(epoch, made, 1, partial(_marks_of_inputs, trails, taken_at))


def _marks_of_inputs(
    trails: Sequence[Trail], taken_at: Callable[[int], Sequence[int]], offset: int
) -> tuple[Mark | None, ...]:
    return tuple(map(Trail.after, trails, taken_at(offset)))
