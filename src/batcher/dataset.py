"""`Dataset`: the public face of a chain of stages."""

from __future__ import annotations

import builtins
from typing import Any

from batcher import collect
from batcher.arguments import LARGEST, integer
from batcher.epochs import Counter, Tracker
from batcher.iterator import DatasetIterator, iterate
from batcher.loop import Loop, Stats
from batcher.seeds import LARGEST_SEED
from batcher.stages.base import Stage
from batcher.stages.batch import Batch
from batcher.stages.repeat import Repeat
from batcher.stages.shuffle import BufferedShuffle, FullShuffle
from batcher.stages.slices import Slices
from batcher.stages.subset import Shard, Skip, Take
from batcher.stages.unbatch import Unbatch


class Dataset:
    """A recipe for a sequence of elements. Each method returns a new one.

    Stages chain in any order and mean what they mean in tf.data. Each loop over a shuffled
    dataset has a new order, which depends on the chain, the seed and the epoch alone.

    >>> [batch.tolist() for batch in Dataset.range(5).batch(2)]
    [[0, 1], [2, 3], [4]]
    """

    _stage: Stage
    _tracker: Tracker

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("make a Dataset with Dataset.from_tensor_slices(data) or another source")

    @staticmethod
    def _of(stage: Stage, parent: Dataset | None = None) -> Dataset:
        dataset = object.__new__(Dataset)
        shared = parent is not None and parent._stage.varies
        dataset._stage = stage
        dataset._tracker = Tracker(parent._tracker.counter if parent and shared else Counter())
        return dataset

    # Sources

    @staticmethod
    def from_tensor_slices(data: Any) -> Dataset:
        """One element for each row of `data`: a column, or tuples and dicts of columns.

        numpy arrays are neither copied nor modified, and must not change during a loop.
        """
        return Dataset._of(Slices(data))

    @staticmethod
    def range(*args: int) -> Dataset:
        """The values of the built-in `range`, as int64, using no memory."""
        return Dataset._of(Slices(builtins.range(*args)))

    # Stages

    def shuffle(
        self,
        buffer_size: int | None = None,
        seed: int | None = None,
        reshuffle_each_iteration: bool = True,
    ) -> Dataset:
        """Permute all the rows, or draw each from a buffer that is refilled in input order.

        A full permutation takes no memory, and needs rows that can be reached by number.
        `seed=None` draws a seed once, now.
        """
        if buffer_size is None:
            return self._of(FullShuffle(self._stage, seed, reshuffle_each_iteration), self)
        stage = BufferedShuffle(self._stage, buffer_size, seed, reshuffle_each_iteration)
        return self._of(stage, self)

    def repeat(self, count: int | None = None) -> Dataset:
        """Make `count` passes, each a new epoch. `None` or -1 never ends."""
        return self._of(Repeat(self._stage, count), self)

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        *,
        pad_remainder: bool = False,
        num_threads: int | None = None,
    ) -> Dataset:
        """Stack consecutive elements. The last batch is short, dropped or padded.

        With `pad_remainder` every element is `(batch, mask)`, and the rows that fill the last
        batch are zero or empty, and `False` in `mask`. `num_threads` counts background threads:
        0 does all the work in the caller, and `None` picks from the usable CPUs.
        """
        stage = Batch(self._stage, batch_size, drop_remainder, pad_remainder, num_threads)
        return self._of(stage, self)

    def unbatch(self) -> Dataset:
        """Split each element along its first axis."""
        return self._of(Unbatch(self._stage), self)

    def take(self, count: int) -> Dataset:
        """Keep the first `count` elements, or all with -1."""
        return self._of(Take(self._stage, count), self)

    def skip(self, count: int) -> Dataset:
        """Leave out the first `count` elements, or all with -1."""
        return self._of(Skip(self._stage, count), self)

    def shard(self, num_shards: int, index: int) -> Dataset:
        """Keep every `num_shards`-th element, from `index` on."""
        return self._of(Shard(self._stage, num_shards, index), self)

    # Loops

    def __iter__(self) -> DatasetIterator:
        stage, tracker = self._stage, self._tracker
        return iterate(stage, lambda loop: tracker.claim(loop, stage.seeds, stage.span))

    def as_numpy_iterator(self) -> DatasetIterator:
        """`iter(self)`, under tf.data's name."""
        return iter(self)

    def make_one_shot_iterator(self) -> DatasetIterator:
        """`iter(self)`, under TensorFlow 1's name."""
        return iter(self)

    def peek(self) -> Any:
        """The first element of the next loop, without starting it."""
        with iterate(self._stage, self._preview) as elements:
            for element in elements:
                return element
        raise ValueError("the next loop is empty, so there is no element to peek at")

    def to_arrays(self) -> Any:
        """All the rows of the next loop as one batch, without starting it."""
        loop = Loop()
        self._preview(loop)
        return collect.to_arrays(self._stage, loop)

    def _preview(self, loop: Loop) -> None:
        self._tracker.preview(loop, self._stage.seeds)

    def set_epoch(self, epoch: int) -> None:
        """Start the next loop at `epoch`. Loops count epochs by themselves without this."""
        self._tracker.set_epoch(integer("epoch", epoch, 0, LARGEST_SEED))

    @property
    def stats(self) -> Stats:
        """The `elements`, `wait_seconds` and `total_seconds` of the latest loop."""
        loop = self._tracker.latest
        return Stats(loop.elements, loop.wait_seconds, loop.total_seconds) if loop else Stats()

    def __len__(self) -> int:
        """The elements in one whole loop."""
        stage = self._stage
        if stage.endless:
            raise TypeError("an endless dataset has no length; take() gives it one")
        if stage.length is None or not stage.counted:
            cause = next(each for each in stage.chain() if not each.counted)
            raise TypeError(f"the length is unknown after {cause.name}(); cache() counts it")
        if stage.length > LARGEST:
            raise OverflowError(
                f"the dataset has {stage.length} elements, more than len() can give"
            )
        return stage.length

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        form = self._stage.form
        stages = ".".join(map(repr, self._stage.chain()))
        return f"<{type(self).__name__} {stages}{f' of {form}' if form else ''}>"
