"""What every stage offers.

Epochs flow down a chain as an argument, and positions flow up as the marks of blocks. So a stage
has no state of its own to save: it either passes its parent's marks on, or counts its elements.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from batcher._core import Tree
from batcher.columns.base import Spec
from batcher.loop import Loop, Mark, Marks
from batcher.seeds import Seed, derive_key
from batcher.structure import render
from batcher.tables.base import Block


class Form(NamedTuple):
    """The nesting of an element, and the spec of each of its leaves."""

    tree: Tree
    specs: list[Spec]

    def __str__(self) -> str:
        return render(self.tree, self.specs)


class Stage(ABC):
    """A step of a chain. Each fact below is its parent's, until the stage sets another."""

    name: str

    length: int | None = None  # elements in a pass, if finite and known
    counted = True  # whether that follows from the chain, without reading anything
    endless = False  # whether a pass that has any elements goes on for ever
    span = 1  # epochs in a pass
    indexed = False  # whether a pass is at most one block, whose length is known
    varies = False  # whether passes differ by epoch
    batch_axes = 0  # leading axes that batching added
    form: Form | None = None
    seeds: tuple[Seed, ...] = ()

    def __init__(self, parent: Stage | None) -> None:
        self.parent = parent
        if parent is not None:
            self.length, self.endless, self.span = parent.length, parent.endless, parent.span
            self.counted, self.varies, self.seeds = parent.counted, parent.varies, parent.seeds
            self.batch_axes, self.form = parent.batch_axes, parent.form

    @abstractmethod
    def blocks(self, loop: Loop, epoch: int, start: Mark | None) -> Iterator[Block]:
        """The pass that begins at `epoch`, from just after `start`."""

    def settings(self) -> dict[str, Any]:
        """The arguments that decide which elements come."""
        return {}

    def chain(self) -> list[Stage]:
        """Every stage from the source to this one."""
        return [self] if self.parent is None else [*self.parent.chain(), self]

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={v!r}' for k, v in self.settings().items())})"


class Counting(Stage):
    """A stage that marks its elements with their count, and resumes by skipping that many.

    Blocks are lazy, so skipping costs only what it takes to choose row numbers.
    """

    @abstractmethod
    def select(self, loop: Loop, epoch: int) -> Iterable[Block]:
        """The whole pass that begins at `epoch`. Marks are ignored, and blocks may be empty."""

    def blocks(self, loop: Loop, epoch: int, start: Mark | None) -> Iterator[Block]:
        skipped, count = start.offset if start else 0, 0
        for block in self.select(loop, epoch):
            first = max(count, skipped)
            rows = block.rows.slice(first - count, None) if first > count else block.rows
            if rows.length:
                yield Block(block.table, rows, Marks(epoch, first))
            count += block.rows.length


class Keys:
    """The random keys of one stage, unrelated to those of any other stage, seed or epoch."""

    def __init__(self, stage: Stage, seed: int | None) -> None:
        self.seed = Seed(seed)
        self.name = stage.name
        self.ordinal = sum(earlier.name == stage.name for earlier in stage.chain()[:-1])
        stage.seeds += (self.seed,)

    def key(self, loop: Loop, epoch: int) -> int:
        return derive_key(self.name, self.ordinal, loop.seeds[self.seed], epoch)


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
