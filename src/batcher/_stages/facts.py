"""What is known of a stage's elements before any is made."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import chain
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from batcher._columns.column import Spec
from batcher._columns.dense import DENSE
from batcher._columns.ragged import RAGGED
from batcher._core import Tree
from batcher._values.seeds import Seed
from batcher._values.structure import Path, name_of_column, paths, render

T = TypeVar("T")

# For some columns, an array of no values that has their dtype and further axes.
Samples = Mapping[Path, NDArray[Any]]
NO_SAMPLES: Samples = MappingProxyType({})


class ElementSpec(NamedTuple):
    """The nesting of an element, and the spec of each of its columns."""

    tree: Tree
    specs: list[Spec]

    def __str__(self) -> str:
        return render(self.tree, self.specs)


class Ranks(IntEnum):
    """How much a chain says about other processes. Of several inputs, the least is what counts."""

    UNNAMED = 0
    ONE = 1  # It has a `distribute` for a single rank.
    SHARED_OUT = 2  # It has a `shard`, or a `distribute` for several ranks.


class Facts(NamedTuple):
    """The facts of one stage. It starts from its parent's, and replaces those that it changes."""

    # How many elements a pass has.

    length: int | None = None  # None if a pass is endless, or its length is unknown.
    endless: bool = False  # True if a pass that has any elements goes on for ever.
    knows_length: bool = True  # False if only reading can tell how long a pass is.

    # How the elements can be reached.

    indexed: bool = False  # True if a pass is at most one block, of known length.
    lazy: bool = True  # True if blocks are made without reading or computing any element.
    compressed: bool = False  # True if reading a row means decoding a whole chunk of a store.

    # What an element is.

    spec: ElementSpec | None = None  # None if only running a user's function can tell.
    ragged: Samples = NO_SAMPLES  # With no spec, the columns that are known to be ragged.
    batch_axes: int = 0  # The number of leading axes that batching added.
    masks: int = 0  # How many times padding has wrapped each element as (data, mask).

    # What on_error="skip" has done.

    has_failures: bool = False  # True if a `Failure` may stand in the place of an element.
    skips: int = 0  # How many stages leave failed rows out, so that later rows move up.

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
    ranks: Ranks = Ranks.UNNAMED
    assumes_one_process: bool = False  # True after a Batcher that was given no world_size.

    # What came before.

    lineage: tuple[str, ...] = ()  # The name of every stage, also of those before a cache.
    is_combined: bool = False  # True if there is a combination, be it before a cache.
    depth: int = 0  # How many combinations lie inside each other.

    @property
    def is_divided(self) -> bool:
        """Whether this, or any input of it, is one of several ranks or shards."""
        return "shard" in self.branch or "distribute" in self.branch

    def ragged_columns(self) -> Samples:
        """The columns of a row that are stored ragged, and so must be ragged in every batch."""
        if self.spec is None or self.batch_axes:
            return self.ragged
        if not any(spec.kind is RAGGED for spec in self.spec.specs):
            return NO_SAMPLES
        return {
            path: DENSE.empty(spec.shape[1:], spec.dtype)
            for path, spec in zip(paths(self.spec.tree), self.spec.specs, strict=True)
            if spec.kind is RAGGED
        }

    def ragged_by_name(self) -> dict[str, NDArray[Any]]:
        """`ragged_columns`, as a `Schema` takes them."""
        return {name_of_column(path): sample for path, sample in self.ragged_columns().items()}

    def with_unknown_length(self) -> Facts:
        """The facts of a stage for which the values of its parent's elements decide the length."""
        facts = self._replace(length=None, knows_length=False)
        # Values that were drawn for each row may now decide which rows there are.
        if not facts.unseeded and any(seed.drawn for seed in facts.seeds):
            drawing = [name for name in ("random_map", "map_images") if name in self.lineage]
            return facts._replace(unseeded=" or ".join(drawing))
        return facts

    def with_new_elements(self, spec: ElementSpec | None, masks: int = 0) -> Facts:
        """The facts of a stage whose elements have another structure than its parent's."""
        return self._replace(spec=spec, ragged=NO_SAMPLES, masks=masks)


def combined(inputs: Sequence[Facts]) -> Facts:
    """What holds however `inputs` are combined. The stage adds the length and the spec.

    A pass uses up one epoch, since each input counts its epochs by itself.
    """
    return Facts(
        knows_length=all(each.knows_length for each in inputs),
        indexed=all(each.indexed for each in inputs),
        lazy=all(each.lazy for each in inputs),
        compressed=any(each.compressed for each in inputs),
        batch_axes=min(each.batch_axes for each in inputs),
        masks=min(each.masks for each in inputs),
        has_failures=any(each.has_failures for each in inputs),
        skips=sum(each.skips for each in inputs),
        varies=any(each.varies for each in inputs),
        reorders=any(each.reorders for each in inputs),
        reshuffled=any(each.reshuffled for each in inputs),
        seeds=_joined(each.seeds for each in inputs),
        unseeded=next((each.unseeded for each in inputs if each.unseeded), None),
        branch=_joined(each.branch for each in inputs),
        share=_joined(each.share for each in inputs),
        ranks=min(each.ranks for each in inputs),
        assumes_one_process=any(each.assumes_one_process for each in inputs),
        lineage=_joined(each.lineage for each in inputs),
        is_combined=True,
        depth=1 + max(each.depth for each in inputs),
    )


def _joined(parts: Iterable[tuple[T, ...]]) -> tuple[T, ...]:
    return tuple(chain.from_iterable(parts))
