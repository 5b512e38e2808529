"""What every stage offers, and the bases that most stages are written on.

A stage is asked for one pass at a time. The request goes up the chain to the source, and lazy
blocks come back down, each with the marks of its elements. A stage keeps no position of its own,
so it has nothing to save: it either passes its parent's marks on, or counts its own elements.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from batcher._core import Order
from batcher._runtime.loop import Loop
from batcher._runtime.marks import Mark, Marks
from batcher._stages.facts import Facts
from batcher._tables.store import Access, Chunking
from batcher._tables.table import Block
from batcher._values.seeds import Seed


class Request(NamedTuple):
    """What a stage is asked for: the pass of `loop` that begins at `epoch`, from after `start`.

    `demand` is how many elements the caller will wait for at a time. A source that may block, such
    as a generator, reads no further ahead than that. `access` tells a store what to keep in memory.
    """

    loop: Loop
    epoch: int
    start: Mark | None
    demand: int
    access: Access = Access()

    @property
    def offset(self) -> int:
        """How many elements came before `start`, for a stage that counts its own."""
        return self.start.offset if self.start else 0

    def at(self, epoch: int, start: Mark | None) -> Request:
        return Request(self.loop, epoch, start, self.demand, self.access)

    def with_demand(self, demand: int) -> Request:
        return Request(self.loop, self.epoch, self.start, demand, self.access)

    def with_access(self, access: Access) -> Request:
        return Request(self.loop, self.epoch, self.start, self.demand, access)

    def for_one_of(self, ranks: int) -> Request:
        """This request, from a stage that keeps one of so many parts."""
        if ranks == 1:
            return self
        return self.with_access(self.access._replace(ranks=self.access.ranks * ranks))


class Downstream(NamedTuple):
    """What the later stages do with a stage's marks, which decides what a state must match."""

    passes_marks_on: bool = True  # True if its marks reach the loop as they are.
    repeats: bool = False  # True if a repeat follows.
    counts_by_rank: bool = False  # True if a later stage's count can differ between ranks.


class Stage(ABC):
    """A step of a chain, which turns the blocks of its parents into blocks of its own.

    Its arguments and facts are fixed when it is made, and any number of loops may share it.
    """

    name: str  # The method of `Dataset` that makes it.
    arguments: tuple[Any, ...] = ()  # What `build` needs, besides the parents, to make it again.
    seed: Seed | None = None
    combines = False  # True if its parents are inputs that count their epochs by themselves.
    # Unless a stage says that it knows what to do with a `Failure`, its parents leave them out.
    takes_failures = False
    # True if what it does with an element depends on its position alone, and not on the epoch.
    # A subclass that looks at values must set this back.
    goes_by_position = False
    route: object = None  # What `_loops/route.py` keeps of the chain that ends in this stage.

    def __init__(self, *parents: Stage) -> None:
        self.parents = parents if self.takes_failures else tuple(map(without_failures, parents))
        if len(self.parents) == 1:
            self.parent: Stage = self.parents[0]
        facts = self.inherited_facts()
        self.facts = facts._replace(lineage=(*facts.lineage, self.name))

    @classmethod
    def build(cls, parents: Sequence[Stage], arguments: Sequence[Any]) -> Stage:
        return cls(*parents, *arguments)

    @property
    def title(self) -> str:
        """What an error calls this stage, in words that the user wrote."""
        return f"{self.name}()"

    def inherited_facts(self) -> Facts:
        """The parent's facts, except that a stage is a stream until it says otherwise."""
        return self.parent.facts._replace(indexed=False) if self.parents else Facts()

    # Running

    @abstractmethod
    def blocks(self, request: Request) -> Iterator[Block]:
        """The elements that `request` asks for, in blocks that have marks and are not empty."""

    def open(self, loop: Loop, demand: int = 1) -> Iterator[Block]:
        """The blocks of `loop`, for which this is the last stage."""
        loop.seeds = {seed: seed.value for seed in self.facts.seeds}
        last = without_failures(self) if self.facts.has_failures else self
        return last.blocks(Request(loop, loop.epoch, loop.start, demand))

    def counting_stage(self, parents: Sequence[Stage]) -> Stage | None:
        """A stage over `parents` that has as many elements as this one, and looks at no values.

        `parents` have the lengths of the real ones. None means that `count` has to run this stage.
        """
        return None

    def chunking(self) -> Chunking | None:
        """How a store cuts the rows of this indexed stage. None if none does, or not in order."""
        return None

    # Resuming

    def remaining(self, epoch: int, mark: Mark) -> int | None:
        """How many elements of a pass come after `mark`, if known. A wrong mark is an error."""
        return self.parent.remaining(epoch, mark)

    def settings(self) -> dict[str, Any]:
        """The arguments that decide which elements come. `repr` shows them."""
        return {}

    def fingerprint_entry(self, downstream: Downstream) -> str | None:
        """The text that a state must match for this stage, or None if the stage has no say."""
        return as_call(self.name, self.settings())

    def file_groups(self) -> list[list[str]]:
        """The paths that this stage reads, as one list. A cache has one for each source in it."""
        return []

    def downstream_of_parents(self, downstream: Downstream) -> Downstream:
        """`downstream` as the parents see it, with this stage in it."""
        return downstream

    # The graph

    def chain(self) -> list[Stage]:
        """The stages up to this one, from the nearest source or combination of inputs."""
        stages = [self]
        while stages[-1].parents and not stages[-1].combines:
            stages.append(stages[-1].parent)
        return stages[::-1]

    def upstream(self) -> list[Stage]:
        """Every stage that this one depends on, and itself: each once, and after its parents."""
        chain = self.chain()
        inputs = (stage for parent in chain[0].parents for stage in parent.upstream())
        return list(dict.fromkeys([*inputs, *chain]))

    def describe_chain(self) -> str:
        return ".".join(map(repr, self.chain()))

    def __repr__(self) -> str:
        return as_call(self.name, self.settings() | ({"seed": self.seed} if self.seed else {}))


class OneToOne(Stage):
    """A stage that makes one element of each of its parent's, and passes their marks on.

    Those marks may count rows of an earlier stage, so it cannot tell an element's position.
    """

    def counting_stage(self, parents: Sequence[Stage]) -> Stage:
        return parents[0]

    def chunking(self) -> Chunking | None:
        return self.parent.chunking()


class CountsElements(Stage):
    """A stage that marks each of its elements with how many it has made in this pass."""

    def remaining(self, epoch: int, mark: Mark) -> int | None:
        length = self.facts.length
        if mark.epoch != epoch or (length is not None and mark.offset > length):
            raise no_position(self, mark)
        return None if length is None else length - mark.offset

    def downstream_of_parents(self, downstream: Downstream) -> Downstream:
        return downstream._replace(passes_marks_on=False)


class ResumesItsParent(CountsElements):
    """A stage that counts its elements, and keeps its parent's mark inside each of its own.

    One pass may take in many epochs of a `repeat`, and a resume then replays none of them.
    """

    def parent_blocks(self, request: Request) -> Iterator[Block]:
        """The parent's blocks, from where it stood after `request.offset` of this stage's."""
        start = request.start and request.start.parents[0]
        return self.parent.blocks(request.at(request.epoch, start))

    def marks(self, request: Request, made: int, of_parent: Marks) -> Marks:
        """The marks of elements that come after `made` others, and had `of_parent` before."""
        return Marks(request.epoch, made, 1, partial(_parent_mark, of_parent, made))

    def remaining(self, epoch: int, mark: Mark) -> int | None:
        if not (mark.offset and len(mark.parents) == 1 and mark.parents[0]):
            raise no_position(self, mark)
        self.parent.remaining(epoch, mark.parents[0])
        return super().remaining(epoch, mark)


def _parent_mark(marks: Marks, made_before: int, offset: int) -> tuple[Mark]:
    return (marks.after(offset - made_before),)


class ResumesBySkipping(CountsElements):
    """A stage that resumes by making its whole pass again, and leaving out what came before.

    Blocks are lazy, so on an indexed dataset that costs only the choosing of row numbers.
    """

    @abstractmethod
    def whole_pass(self, request: Request) -> Iterable[Block]:
        """A pass from its first element. The blocks need no marks, and may be empty."""

    def blocks(self, request: Request) -> Iterator[Block]:
        loop, epoch, start, _, _ = request
        skipped, count = start.offset if start else 0, 0
        for block in self.whole_pass(request.at(epoch, None) if start else request):
            loop.check_open()
            first = max(count, skipped)
            rows = block.rows.slice(first - count, None) if first > count else block.rows
            if rows.length:
                yield Block(block.table, rows, Marks(epoch, first))
            count += block.rows.length
        if count < skipped:
            raise ValueError(
                f"the state is {skipped} elements into {self.name}(), which now gives only "
                f"{count}; resume on the data that the state was saved with"
            )

    def remaining(self, epoch: int, mark: Mark) -> int | None:
        if mark.parents:
            raise no_position(self, mark)
        return super().remaining(epoch, mark)


class UnknownLength(ResumesBySkipping):
    """A stage that finds out how many elements it has only by reading them."""

    def __init__(self, *parents: Stage) -> None:
        super().__init__(*parents)
        self.facts = self.facts.with_unknown_length()._replace(lazy=False)


def chunking_of_subset(stage: Stage, rows: Order) -> Chunking | None:
    """The chunks of those rows of `stage`, which must not go down."""
    chunks = stage.chunking()
    return chunks and chunks.of_subset(rows)


def reads_a_store(stage: Stage) -> bool:
    return any(each.chunking() for each in stage.upstream() if not each.parents)


def without_failures(stage: Stage) -> Stage:
    if not stage.facts.has_failures:
        return stage
    from batcher._stages.order.skip_failed import SkipFailed

    return SkipFailed(stage)


def rebuilt_on(parent: Stage, stages: Iterable[Stage]) -> Stage:
    """A chain of `stages`, made again on another parent."""
    for each in stages:
        parent = each.build([parent], each.arguments)
    return parent


def no_position(stage: Stage, mark: Mark) -> ValueError:
    return ValueError(f"the state is damaged: {stage!r} has no position {mark.to_json()}")


def as_call(name: str, settings: dict[str, Any]) -> str:
    """The text `name(key=value, ...)`."""
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in settings.items())})"
