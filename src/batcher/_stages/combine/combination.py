"""What the stages that have several inputs have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from batcher._runtime.marks import Mark
from batcher._stages.facts import Facts, combined
from batcher._stages.stage import CountsElements, Request, Stage, no_position
from batcher._values.arguments import LARGEST

INPUTS_SHOWN = 4
# Each level of nesting takes room on the stacks of Python and of the kernels.
DEEPEST = 64


class Combination(CountsElements):
    """A stage whose parents are inputs, each of which gives what it would give alone.

    Its pass in epoch `n` reads loop `n` of every input, however many epochs those use up. Each of
    its marks holds one for every input, so that each resumes as cheaply as it would alone.
    """

    combines = True
    takes_failures = True

    def __init__(self, parents: Sequence[Stage]) -> None:
        super().__init__(*parents)
        if self.facts.depth > DEEPEST:
            raise ValueError(
                f"combinations can lie {DEEPEST} deep inside each other; keep the inputs in a list "
                f"and pass them to one {self.name}, or call cache() on the way"
            )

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
        rest = super().remaining(epoch, mark)
        counts = self.taken_from_inputs(mark) if inputs else ()
        for parent, its_mark, taken in zip(inputs, mark.parents, counts, strict=True):
            length = parent.facts.length
            left = parent.remaining(epoch * parent.facts.epochs, its_mark) if its_mark else length
            if not (length is None or left is None or taken in (None, length - left)):
                raise no_position(self, mark)
        return rest

    @abstractmethod
    def taken_from_inputs(self, mark: Mark) -> Sequence[int | None]:
        """How far each input must be by the offset of `mark`, or None where that does not say."""

    def __repr__(self) -> str:
        shown = [parent.describe_chain() for parent in self.parents[:INPUTS_SHOWN]]
        if len(self.parents) > INPUTS_SHOWN:
            shown.append(f"and {len(self.parents) - INPUTS_SHOWN} more")
        shown += [f"{key}={value!r}" for key, value in self.settings().items()]
        return f"{self.name}({', '.join(shown)})"
