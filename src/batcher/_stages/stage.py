"""What every stage offers.

Epochs flow down a chain as an argument, and positions flow up as the marks of blocks. So a stage
has no state of its own to save: it either passes its parent's marks on, or counts its elements.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from batcher._columns.column import Spec
from batcher._core import Tree
from batcher._runtime.loop import Loop, Mark, Marks
from batcher._runtime.peers import batcher_warning, chain_warning
from batcher._tables.table import Block
from batcher._values.arguments import LARGEST
from batcher._values.seeds import Seed, derive_key
from batcher._values.structure import render


class ElementSpec(NamedTuple):
    """The nesting of an element, and the spec of each of its leaves."""

    tree: Tree
    specs: list[Spec]

    def __str__(self) -> str:
        return render(self.tree, self.specs)


class Stage(ABC):
    """A step of a chain."""

    name: str
    arguments: tuple[Any, ...] = ()  # with the parent, what makes the stage again from a pickle
    seed: Seed | None = None
    earlier: Sequence[str] = ()  # the stages that made this source
    indexed = False  # whether a pass is at most one block, whose length is known

    # Each of these facts is the parent's, until the stage sets another.
    length: int | None = None  # elements in a pass, if finite and known
    counted = True  # whether that follows from the chain, without reading anything
    lazy = True  # whether blocks come without reading or computing anything
    endless = False  # whether a pass that has any elements goes on for ever
    span = 1  # epochs in a pass
    varies = False  # whether passes differ by epoch
    reorders = False  # and do so in which row comes where
    reshuffled = False  # by a shuffle, with no repeat since
    unseeded: str | None = None  # a stage whose choice of rows another process would not repeat
    branch: tuple[Any, ...] = ()  # which rank, shard and part of the data this is
    share: tuple[tuple[str, int, int], ...] = ()  # the ranks and shards that divide what varies
    assumes_one_process = False  # whether a Batcher in the chain was given no world_size
    batch_axes = 0  # leading axes that batching added
    masks = 0  # times that padding made each element (data, mask)
    form: ElementSpec | None = None
    seeds: tuple[Seed, ...] = ()

    def __init__(self, parent: Stage | None) -> None:
        self.parent = parent
        if parent is not None:
            self.length, self.counted, self.endless = parent.length, parent.counted, parent.endless
            self.span, self.seeds, self.unseeded = parent.span, parent.seeds, parent.unseeded
            self.varies, self.reorders = parent.varies, parent.reorders
            self.reshuffled, self.branch = parent.reshuffled, parent.branch
            self.batch_axes, self.masks, self.form = parent.batch_axes, parent.masks, parent.form
            self.lazy, self.share = parent.lazy, parent.share
            self.assumes_one_process = parent.assumes_one_process

    @abstractmethod
    def blocks(self, loop: Loop, epoch: int, start: Mark | None) -> Iterator[Block]:
        """The pass that begins at `epoch`, from just after `start`."""

    def open(self, loop: Loop, demand: int = 1) -> Iterator[Block]:
        """The blocks of `loop`, whose consumer takes `demand` elements at a time."""
        loop.seeds = {seed: seed.value for seed in self.seeds}
        for stage in reversed(self.chain()):
            loop.demands[id(stage)], demand = demand, stage.demand(demand)
        return self.blocks(loop, loop.epoch, loop.start)

    def demand(self, elements: int) -> int:
        """How many of the parent's elements may be waited for, to give that many."""
        return elements

    def remaining(self, epoch: int, mark: Mark) -> int | None:
        """The elements of that pass after `mark`, if known. Raises if it cannot go on there."""
        assert self.parent is not None
        return self.parent.remaining(epoch, mark)

    def settings(self) -> dict[str, Any]:
        """The arguments that decide which elements come."""
        return {}

    def hazards(self) -> Iterator[str]:
        """What to warn of when a loop starts in this process."""
        if self.assumes_one_process:
            warning = batcher_warning()
            if warning and not self.divided and "shard" not in lineage(self):
                yield warning
        elif self.batch_axes and (warning := chain_warning()) and not self.names_its_ranks:
            yield warning

    @property
    def names_its_ranks(self) -> bool:
        """Whether it has a `distribute` or a `shard`, be it into one part."""
        return not {"distribute", "shard"}.isdisjoint(lineage(self))

    def chain(self) -> list[Stage]:
        """Every stage from the source to this one."""
        stages = [self]
        while (parent := stages[-1].parent) is not None:
            stages.append(parent)
        return stages[::-1]

    def divide(self, index: int, count: int) -> None:
        """Note that this stage keeps one of `count` parts, which are meant for several ranks."""
        assert self.parent is not None
        if count > 1:
            require_seeded(self.parent, self.name)
            self.branch += (self.name, index)
            if self.varies:
                self.share += ((self.name, index, count),)

    @property
    def divided(self) -> bool:
        return "shard" in self.branch or "distribute" in self.branch

    def __repr__(self) -> str:
        return as_call(self.name, self.settings() | ({"seed": self.seed} if self.seed else {}))


class ResumesBySkipping(Stage):
    """A stage that marks its elements with their count, and resumes by skipping that many.

    Blocks are lazy, so skipping costs only what it takes to choose row numbers.
    """

    @abstractmethod
    def select(self, loop: Loop, epoch: int) -> Iterable[Block]:
        """The whole pass that begins at `epoch`. Marks are ignored, and blocks may be empty."""

    def blocks(self, loop: Loop, epoch: int, start: Mark | None) -> Iterator[Block]:
        skipped, count = start.offset if start else 0, 0
        for block in self.select(loop, epoch):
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
        if mark.inner:
            raise no_position(self, mark)
        return counted_after(self, epoch, mark)


class UnknownLength(ResumesBySkipping):
    """A stage that finds out how many elements it has only by reading them."""

    def __init__(self, parent: Stage | None) -> None:
        super().__init__(parent)
        self.length, self.counted, self.lazy = None, False, False
        if any(seed.drawn for seed in self.seeds):  # random values now decide which rows there are
            self.unseeded = self.unseeded or "random_map"


class Keys:
    """The random keys of one stage, unrelated to those of any other stage, seed or epoch."""

    def __init__(self, stage: Stage, seed: Seed, chooses_rows: bool = True) -> None:
        self.seed = stage.seed = seed
        self.name = stage.name
        self.ordinal = lineage(stage.parent).count(stage.name)
        stage.seeds += (seed,)
        if seed.drawn and chooses_rows:
            stage.unseeded = stage.name

    def key(self, loop: Loop, epoch: int) -> int:
        return derive_key(self.name, self.ordinal, loop.seeds[self.seed], epoch)


def counted_after(stage: Stage, epoch: int, mark: Mark) -> int | None:
    """`remaining`, for a stage whose marks count its elements."""
    if mark.epoch != epoch or (stage.length is not None and mark.offset > stage.length):
        raise no_position(stage, mark)
    return None if stage.length is None else stage.length - mark.offset


def no_position(stage: Stage, mark: Mark) -> ValueError:
    return ValueError(f"the state is damaged: {stage!r} has no position {mark.numbers()}")


def lineage(stage: Stage | None) -> list[str]:
    """The name of every stage up to `stage`, also of those that a cache stands for."""
    return [name for each in stage.chain() for name in (*each.earlier, each.name)] if stage else []


def known_length(stage: Stage) -> int:
    """What `len` gives."""
    if stage.endless:
        raise TypeError("an endless dataset has no length; take() gives it one")
    if stage.length is None or not stage.counted:
        cause = next(each for each in stage.chain() if not each.counted)
        raise TypeError(f"the length is unknown after {cause.name}(); cache() counts it")
    if stage.length > LARGEST:
        raise OverflowError(f"the dataset has {stage.length} elements, more than len() can give")
    return stage.length


def require_indexed(stage: Stage, action: str, remedy: str = "") -> int:
    """The length of `stage`, if its rows can be reached by number."""
    if stage.indexed:
        assert stage.length is not None
        return stage.length
    cause = next(each for each in stage.chain() if not each.indexed)
    raise ValueError(
        f"{action} needs rows that can be reached by number, but they are streamed from "
        f"{cause.name}() on; do it before that stage, or call cache() first{remedy}"
    )


def require_seeded(stage: Stage, action: str) -> None:
    if stage.unseeded:
        raise ValueError(
            f"{stage.unseeded} with seed=None comes before {action}, so ranks would disagree on "
            "the order, and rows be doubled and lost; pass the same seed on every rank"
        )


def as_call(name: str, settings: dict[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in settings.items())})"
