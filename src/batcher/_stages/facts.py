"""What is known of a stage's elements before any is made."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from batcher._columns.column import Spec
from batcher._core import Tree
from batcher._values.seeds import Seed
from batcher._values.structure import render

T = TypeVar("T")


class ElementSpec(NamedTuple):
    """The nesting of an element, and the spec of each of its columns."""

    tree: Tree
    specs: list[Spec]

    def __str__(self) -> str:
        return render(self.tree, self.specs)


class Facts(NamedTuple):
    """The facts of one stage. It starts from its parent's, and replaces those that it changes."""

    # How many elements a pass has.

    length: int | None = None  # None if a pass is endless, or its length is unknown.
    endless: bool = False  # True if a pass that has any elements goes on for ever.
    knows_length: bool = True  # False if only reading can tell how long a pass is.

    # How the elements can be reached.

    indexed: bool = False  # True if a pass is at most one block, of known length.
    lazy: bool = True  # True if blocks are made without reading or computing any element.

    # What an element is.

    spec: ElementSpec | None = None  # None if only running a user's function can tell.
    batch_axes: int = 0  # The number of leading axes that batching added.
    masks: int = 0  # How many times padding has wrapped each element as (data, mask).

    # How one pass differs from the next.

    epochs: int = 1  # The number of epochs that a pass uses up.
    varies: bool = False  # True if the elements change between epochs in any way.
    reorders: bool = False  # True if the order of rows changes between epochs.
    reshuffled: bool = False  # True if a shuffle changes that order, and no repeat follows it.
    seeds: tuple[Seed, ...] = ()  # The seed of every random stage so far.

    # How this process differs from the others.

    unseeded: str | None = None  # The name of a stage whose rows no other process would choose.
    branch: tuple[Any, ...] = ()  # The name and index of each rank, shard and part that was taken.
    share: tuple[tuple[str, int, int], ...] = ()  # The ranks and shards taken of what varies.
    assumes_one_process: bool = False  # True after a Batcher that was given no world_size.

    # The name of every stage so far, including those that a cache stands for.

    lineage: tuple[str, ...] = ()

    @property
    def is_divided(self) -> bool:
        """Whether this is one of several ranks or shards."""
        return "shard" in self.branch or "distribute" in self.branch

    @property
    def names_its_ranks(self) -> bool:
        """Whether there is a `distribute` or a `shard`, even one that makes a single part."""
        return "shard" in self.lineage or "distribute" in self.lineage


def combined(inputs: Sequence[Facts]) -> Facts:
    """What holds however `inputs` are combined. The stage adds the length and the spec.

    A pass uses up one epoch, since each input counts its epochs by itself.
    """
    return Facts(
        knows_length=all(each.knows_length for each in inputs),
        indexed=all(each.indexed for each in inputs),
        lazy=all(each.lazy for each in inputs),
        batch_axes=min(each.batch_axes for each in inputs),
        masks=min(each.masks for each in inputs),
        varies=any(each.varies for each in inputs),
        reorders=any(each.reorders for each in inputs),
        reshuffled=any(each.reshuffled for each in inputs),
        seeds=_joined(each.seeds for each in inputs),
        unseeded=next((each.unseeded for each in inputs if each.unseeded), None),
        branch=_joined(each.branch for each in inputs),
        share=_joined(each.share for each in inputs),
        assumes_one_process=any(each.assumes_one_process for each in inputs),
        lineage=_joined(each.lineage for each in inputs),
    )


def _joined(parts: Iterable[tuple[T, ...]]) -> tuple[T, ...]:
    return tuple(chain.from_iterable(parts))
