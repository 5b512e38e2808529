"""`Dataset`: the public face of a chain of stages.

What a `Batcher` does not need is imported by the method that does, so that start-up stays quick.
"""

from __future__ import annotations

import builtins
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, cast

from batcher._frameworks.callers import called_by_lightning, calling_module, is_sampled_by_torch
from batcher._frameworks.like_dataloader import LikeDataLoader
from batcher._loops import pickling
from batcher._loops.base_dataset import derive, stage_of, tracker_of
from batcher._loops.iterator import DatasetIterator, iterate
from batcher._runtime.loop import Loop, Stats
from batcher._stages.batching.batch import Batch
from batcher._stages.batching.distribute import Distribute
from batcher._stages.checks import known_length
from batcher._stages.order.repeat import Repeat
from batcher._stages.order.shuffle import BlockShuffle, BufferedShuffle, FullShuffle
from batcher._stages.order.subset import Shard, Skip, Take
from batcher._stages.sources.slices import Range, Slices
from batcher._stages.stage import Stage, without_failures
from batcher._values.arguments import flag, integer
from batcher._values.foreign import is_instance
from batcher._values.seeds import LARGEST_SEED, Seed
from batcher._values.structure import flatten, is_nested

__all__ = ["Dataset"]


class Dataset(LikeDataLoader):
    """A recipe for a sequence of elements. Each method returns a new one.

    Stages chain in any order and mean what they mean in tf.data. Each loop over a shuffled
    dataset has a new order, which depends on the chain, the seed and the epoch alone.

    >>> [batch.tolist() for batch in Dataset.range(5).batch(2)]
    [[0, 1], [2, 3], [4]]
    """

    def __init__(self, *_: object, **__: object) -> None:
        raise TypeError("make a Dataset with Dataset.from_tensor_slices(data) or another source")

    def _then(self, stage: Stage) -> Dataset:
        return derive(Dataset, stage, self)

    def _then_mapped(self, stage: Stage) -> Dataset:
        """A stream has no places for its rows to keep, so those that fail are left out at once."""
        keeps_places = stage.facts.indexed or stage.parent.facts.has_failures
        return self._then(stage if keeps_places else without_failures(stage))

    # Sources

    @staticmethod
    def from_tensor_slices(data: Any) -> Dataset:
        """One element for each row of `data`: a column, or tuples and dicts of columns.

        numpy arrays are neither copied nor modified, and must not change during a loop. A `Lazy`
        column is read as its rows come due.
        """
        if any(is_instance(leaf, "batcher.lazy", "Lazy") for leaf in flatten(data)[1]):
            from batcher._stages.sources.lazy import LazySlices

            return derive(Dataset, LazySlices(data))
        return derive(Dataset, Slices(data))

    @staticmethod
    def from_table(table: Any, columns: Any = None) -> Dataset:
        """The rows of a pandas or polars frame, an Arrow table or a Hugging Face dataset.

        Rows are dicts by column name, unless `columns` gives another structure, as in `read_csv`.
        Numbers and lists without nulls are not copied, and must not change during a loop. Anything
        with `__arrow_c_stream__` is read to its end. Needs pyarrow.

        >>> import pyarrow as pa
        >>> table = pa.table({"age": [36, 4], "fare": [7.25, 80.5], "name": ["Ada", "Bo"]})
        >>> x, names = Dataset.from_table(table, (["age", "fare"], "name")).batch(2).peek()
        >>> x.tolist(), names.tolist()
        ([[36.0, 7.25], [4.0, 80.5]], ['Ada', 'Bo'])
        """
        from batcher._stages.sources.table import FromTable

        return derive(Dataset, FromTable(table, columns))

    @staticmethod
    def from_sequence(
        sequence: Any,
        *,
        num_parallel_calls: int | None = None,
        processes: bool = False,
        seed: int | None = None,
        on_error: str = "raise",
    ) -> Dataset:
        """The items of anything with `__len__` and `__getitem__`, such as a torch `Dataset`.

        Parameters
        ----------
        sequence
            It is asked for a row, by a Python int, only when that row is due on this rank.
        num_parallel_calls, processes, on_error
            As in `map`.
        seed
            With `processes`, the global generators of `random`, numpy and torch are seeded for each
            row from this, the epoch and the row's number. Draws from them then resume exactly.

        Examples
        --------
        >>> rows = Dataset.from_sequence([("cat", 0), ("dog", 1), ("owl", 2)])
        >>> rows.batch(2, collate_fn=dict).peek()
        {'cat': 0, 'dog': 1}
        """
        from batcher._stages.sources.sequence import FromSequence

        drawing = None if seed is None else Seed(seed)
        stage = FromSequence(sequence, num_parallel_calls, processes, drawing, on_error)
        return derive(Dataset, stage)

    @staticmethod
    def range(*args: int) -> Dataset:
        """The values of the built-in `range`, as int64, using no memory."""
        bounds = [integer("an argument of range", n, -(2**64), 2**64) for n in args]
        return derive(Dataset, Range(builtins.range(*bounds)))

    @staticmethod
    def from_generator(fn: Callable[..., Iterable[Any]], *, with_epoch: bool = False) -> Dataset:
        """The rows that `fn()` yields. It is called once for each pass.

        With `with_epoch`, each pass calls `fn(epoch)`, and so may shuffle by it. Resuming replays
        only the pass that was under way.

        >>> rows = Dataset.from_generator(lambda epoch: [epoch, -epoch], with_epoch=True)
        >>> list(rows.repeat(3))
        [0, 0, 1, -1, 2, -2]
        """
        from batcher._stages.sources.generator import FromGenerator

        return derive(Dataset, FromGenerator(fn, with_epoch))

    @staticmethod
    def list_files(pattern: Any, *, storage_options: Mapping[str, Any] | None = None) -> Dataset:
        """The paths that match a glob, as `str`, sorted. No match is a `FileNotFoundError`."""
        from batcher._io.finding import find_paths
        from batcher._io.urls import check_options

        paths = find_paths(pattern, options=check_options(storage_options))
        return derive(Dataset, Slices(sorted(paths)))

    # Combinations. Each is called as `Dataset.zip(a, b)`, and the first two also as `a.zip(b)`.

    def concatenate(*datasets: Dataset) -> Dataset:
        """The elements of each dataset after those of the one before. No row is copied.

        They need the same columns, and only the last may be endless. If all can be reached by
        number then so can the result, and a full `shuffle` after it mixes them row by row.

        >>> Dataset.range(2).concatenate(Dataset.range(10, 13)).to_arrays().tolist()
        [0, 1, 10, 11, 12]
        """
        from batcher._stages.combine.concatenate import Concatenate

        return derive(Dataset, Concatenate(_stages_of(datasets, "concatenate")), *datasets)

    def zip(*datasets: Any, strict: bool = True) -> Dataset:
        """Tuples of one element from each dataset, or the structure of one tuple or dict of them.

        Endless datasets follow the others. Finite ones of different lengths are a `ValueError`,
        unless `strict` is false, which ends with the shortest.

        >>> Dataset.zip({"x": Dataset.range(3), "y": Dataset.range(7, 10)}).batch(2).peek()
        {'x': array([0, 1]), 'y': array([7, 8])}
        """
        from batcher._stages.combine.zip import Zip

        is_structure = len(datasets) == 1 and is_nested(datasets[0])
        tree, inputs = flatten(datasets[0] if is_structure else datasets)
        nesting = tree.build(builtins.range(len(inputs)))
        return derive(Dataset, Zip(_stages_of(inputs, "zip"), nesting, strict), *inputs)

    def mix(datasets: Any, weights: Any = None) -> Dataset:
        """Interleave a list of datasets in fixed shares, each in its own order. Nothing is random.

        It ends when an element is due from a dataset that has ended, so `repeat` those that should
        cycle. With no `weights` the shares follow the lengths, and every element comes once.

        >>> ones, twos = Dataset.range(1, 2).repeat(), Dataset.range(2, 3).repeat()
        >>> Dataset.mix([ones, twos], [0.75, 0.25]).take(8).to_arrays().tolist()
        [1, 1, 2, 1, 1, 1, 2, 1]
        """
        from batcher._stages.combine.mix import mix

        if isinstance(datasets, Dataset | Mapping | Set) or not isinstance(datasets, Iterable):
            raise TypeError(
                "mix takes a list of datasets, as in Dataset.mix([a, b], weights=[0.7, 0.3]), "
                f"got {type(datasets).__name__}"
            )
        inputs = list(datasets)
        return derive(Dataset, mix(_stages_of(inputs, "mix"), weights), *inputs)

    # Stages

    def shuffle(
        self,
        buffer_size: int | None = None,
        seed: int | None = None,
        reshuffle_each_iteration: bool = True,
        *,
        block_size: int | str | None = None,
    ) -> Dataset:
        """Permute all the rows, or draw each from a buffer that is refilled in input order.

        A full permutation takes no memory, and needs rows that can be reached by number.
        `seed=None` draws a seed once, now.

        `block_size` is for data that is read in chunks. Blocks of that many consecutive rows come
        in random order, and `buffer_size // block_size` of them, by default 64, are open at a time
        and give a random row each in turn. "chunks" takes the store's own chunks as the blocks.

        >>> rows = Dataset.range(12).shuffle(4, seed=0, block_size=2).to_arrays()
        >>> (rows // 2).tolist()
        [2, 4, 2, 4, 3, 0, 3, 0, 1, 5, 1, 5]
        """
        stage, drawing = self._stage, (Seed(seed), reshuffle_each_iteration)
        if block_size is not None:
            return self._then(BlockShuffle(stage, block_size, buffer_size, *drawing))
        if buffer_size is not None:
            return self._then(BufferedShuffle(stage, buffer_size, *drawing))
        shuffled = self._then(FullShuffle(stage, *drawing))
        if stage.facts.compressed:
            warnings.warn(
                "a full shuffle of compressed chunks decodes a whole chunk for nearly every row; "
                "pass block_size='chunks' to decode each once",
                stacklevel=3 if calling_module() == "batcher.loader" else 2,
            )
        return shuffled

    def repeat(self, count: int | None = None) -> Dataset:
        """Make `count` passes, each a new epoch. `None` or -1 never ends, unless empty."""
        return self._then(Repeat(self._stage, count))

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        *,
        pad_remainder: bool = False,
        num_threads: int | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
    ) -> Dataset:
        """Stack consecutive elements. The last batch is short, dropped or padded.

        With `pad_remainder` every element is `(batch, mask)`, and the rows that fill the last
        batch are zero or empty, and `False` in `mask`. `num_threads` counts background threads:
        0 does all the work in the caller, and `None` picks from the usable CPUs.

        With `collate_fn`, a batch is what that makes of the list of this rank's rows.
        """
        batching = batch_size, drop_remainder, pad_remainder, num_threads
        if collate_fn is None:
            return self._then(Batch(self._stage, *batching))
        from batcher._stages.batching.collated_batch import CollatedBatch

        return self._then(CollatedBatch(self._stage, *batching, collate_fn))

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        *,
        pad_remainder: bool = False,
        lengths: bool = False,
        num_threads: int | None = None,
        padding_side: str = "right",
        pad_to_multiple_of: int = 1,
        truncate_to: int | None = None,
    ) -> Dataset:
        """`batch`, with `Ragged` columns and rows of differing shapes padded to one shape.

        `padded_shapes` and `padding_values` are nested like the rows. `None` in a shape is the
        longest in the batch, and a row longer than a fixed length is an error. With `lengths`,
        each column that is `Ragged`, or has `None` first in its shape, is `(dense, lengths)`.

        Along a row's first axis, `truncate_to` keeps only so many values, `pad_to_multiple_of`
        rounds a free length up, and `padding_side="left"` pads at the start.

        >>> from batcher import Ragged
        >>> tokens = Dataset.from_tensor_slices(Ragged.from_rows([[1], [2, 3]]))
        >>> tokens.padded_batch(2, padding_values=-1).peek().tolist()
        [[1, -1], [2, 3]]
        """
        from batcher._stages.batching.padded_batch import PaddedBatch

        batching = batch_size, drop_remainder, pad_remainder, num_threads
        first_axis = padding_side, pad_to_multiple_of, truncate_to
        padding = padded_shapes, padding_values, lengths, *first_axis
        return self._then(PaddedBatch(self._stage, *batching, *padding))

    def batch_by_length(
        self,
        batch_size: int | None = None,
        *,
        max_tokens: int | None = None,
        column: Any = None,
        pool_size: int = 16384,
        size_multiple: int = 1,
        drop_remainder: bool = False,
        pad_remainder: bool = False,
        padded_shapes: Any = None,
        padding_values: Any = None,
        lengths: bool = False,
        padding_side: str = "right",
        pad_to_multiple_of: int = 1,
        truncate_to: int | None = None,
        num_threads: int | None = None,
    ) -> Dataset:
        """Padded batches of rows of similar length. Every row comes once.

        It sorts `pool_size` rows at a time by the length of `column`, by default the first whose
        padded length varies, and cuts them into batches of at most `batch_size` rows and
        `max_tokens` values of that column, padding included. A shuffle before it also shuffles the
        batches.

        Every batch has a multiple of `size_multiple` rows, except a last one of those left over,
        which is short, dropped or padded as in `batch`. The other options are `padded_batch`'s.

        >>> from batcher import Ragged
        >>> texts = Dataset.from_tensor_slices(Ragged.from_rows([[1], [2, 2, 2], [3], [4, 4]]))
        >>> [batch.tolist() for batch in texts.batch_by_length(max_tokens=6)]
        [[[1], [3]], [[2, 2, 2], [4, 4, 0]]]
        """
        from batcher._stages.sequences.by_length import BatchByLength

        pooling = batch_size, max_tokens, size_multiple, pool_size, column
        batching = drop_remainder, pad_remainder, num_threads
        first_axis = padding_side, pad_to_multiple_of, truncate_to
        padding = padded_shapes, padding_values, lengths, *first_axis
        return self._then(BatchByLength(self._stage, *pooling, *batching, *padding))

    def pack(
        self,
        length: int,
        *,
        split: bool = False,
        pool_size: int = 4096,
        padding_values: Any = None,
        truncate_to: int | None = None,
    ) -> Dataset:
        """Several rows to a row of `length`, as `(data, segment_ids, positions)`.

        `segment_ids` counts the pieces from 1, `positions` counts from 0 in each, and both are 0 in
        padding. Whole rows are fitted tightly, `pool_size` at a time. With `split`, rows are laid
        end to end and cut wherever a packed row is full.

        >>> from batcher import Ragged
        >>> texts = Dataset.from_tensor_slices(Ragged.from_rows([[7], [8, 8, 8]]))
        >>> [each.tolist() for each in texts.pack(5).peek()]
        [[8, 8, 8, 7, 0], [1, 1, 1, 2, 0], [0, 1, 2, 0, 0]]
        """
        from batcher._stages.sequences.pack import PackWhole
        from batcher._stages.sequences.pack_split import PackSplit

        packing = PackSplit if flag("split", split) else PackWhole
        return self._then(packing(self._stage, length, pool_size, padding_values, truncate_to))

    def windows(self, size: int, step: int = 1, *, groups: Any = None) -> Dataset:
        """Every `size` consecutive rows as one element, starting every `step` rows.

        `groups` has a label for each row. Each run of equal labels is a series, and no window spans
        two. The rows must be reachable by number, and so are the windows. No row is copied.

        >>> Dataset.range(7).windows(3, groups=list("aaaabbb")).to_arrays().tolist()
        [[0, 1, 2], [1, 2, 3], [4, 5, 6]]
        """
        from batcher._stages.sequences.windows import Windows, series_offsets

        return self._then(Windows(self._stage, size, step, series_offsets(self._stage, groups)))

    def map(
        self,
        fn: Callable[..., Any],
        num_parallel_calls: int | None = None,
        *,
        processes: bool = False,
        on_error: str = "raise",
    ) -> Dataset:
        """Call `fn` on each element, in order; a plain tuple is unpacked into arguments.

        `num_parallel_calls` is a number of threads, or `AUTOTUNE`. On rows that can be reached by
        number, `fn` runs only for those that this rank receives.

        With `processes`, it is a number of worker processes, by default one for each usable CPU.
        Each has a copy of `fn`, and lives for as long as the dataset does. Needs loky.

        With `on_error="skip"`, a row for which `fn` raises is left out, with a warning. If rows can
        be reached by number, its batch is short or has it masked, and no other row moves.
        """
        from batcher._stages.transform.map import Map

        return self._then_mapped(Map(self._stage, fn, num_parallel_calls, on_error, processes))

    def random_map(
        self,
        fn: Callable[..., Any],
        *,
        seed: int | None = None,
        num_parallel_calls: int | None = None,
        processes: bool = False,
        on_error: str = "raise",
    ) -> Dataset:
        """`map`, with a `np.random.Generator` as the last argument.

        It is distinct for each element, epoch and rank, and the same on a rerun or a resume.
        """
        from batcher._stages.transform.map import RandomMap

        return self._then_mapped(
            RandomMap(self._stage, fn, num_parallel_calls, Seed(seed), on_error, processes)
        )

    def map_images(
        self,
        *steps: Any,
        column: Any = None,
        seed: int | None = None,
        on_error: str = "raise",
        num_threads: int | None = None,
    ) -> Dataset:
        """Decode, crop, resize, flip and normalise one column, before or after `batch`.

        Parameters
        ----------
        *steps
            Steps from `batcher.image`, which all run in one pass and without the GIL.
        column
            A key, a position or a tuple of them. It is needed if there are several columns.
        seed
            With the epoch and a row's place in the order, it decides the row's draws. The same
            steps and seed draw the same on another column, such as a mask.
        on_error
            "skip" leaves out a row whose image is damaged, with a warning, as in `map`.
        num_threads
            The threads that decode. 0 decodes in the caller, and `None` takes the usable CPUs.

        Examples
        --------
        >>> import numpy as np
        >>> from batcher import image
        >>> rows = Dataset.from_tensor_slices(np.arange(6).reshape(1, 2, 3))
        >>> rows.map_images(image.RandomHorizontalFlip(p=1), seed=0).peek().tolist()
        [[2, 1, 0], [5, 4, 3]]
        """
        from batcher._stages.images.map_images import MapImages

        stage = MapImages(self._stage, steps, column, Seed(seed), on_error, num_threads)
        return self._then_mapped(stage)

    def filter(self, fn: Callable[..., Any]) -> Dataset:
        """Keep the elements for which `fn` is true; a plain tuple is unpacked into arguments."""
        from batcher._stages.order.filter import Filter

        return self._then(Filter(self._stage, fn))

    def cast(self, dtype: Any, *, column: Any = None, scale: Any = 1, offset: Any = 0) -> Dataset:
        """`x.astype(dtype) * scale + offset` on one column, with numpy's exact result.

        `column` is a key, a position or a tuple of them, and is needed if there are several.
        `scale` and `offset` need float32, float64 or bfloat16, and broadcast against a row.
        """
        from batcher._stages.transform.cast import Cast

        return self._then(Cast(self._stage, dtype, column, scale, offset))

    def prefetch(self, buffer_size: int) -> Dataset:
        """Run what is upstream on a thread, `buffer_size` elements ahead of the loop.

        Batches that the core gathers from arrays are made ahead by its own threads instead.
        """
        from batcher._stages.transform.prefetch import Prefetch

        return self._then(Prefetch(self._stage, buffer_size))

    def cache(self) -> Dataset:
        """Read one pass into memory, now. The result's rows can be reached by number."""
        from batcher._stages.sources.cache import cache

        loop = Loop()
        loop.epoch = self._tracker.counter.epoch
        return self._then(cache(self._stage, loop))

    def as_torch(self, device: Any = None, *, pin_memory: bool = False) -> Dataset:
        """Numeric columns as tensors, with no copy on the CPU.

        A `Ragged` becomes a jagged nested tensor, and a sparse matrix a sparse CSR tensor.

        `pin_memory` copies them to pinned memory. A CUDA `device` does so by itself, and each
        element is then copied to the device while the step before it runs.
        """
        from batcher._stages.transform.torch import AsTorch

        tensors = self._then(AsTorch(self._stage, device, pin_memory))
        tracker_of(tensors).shares_feed = self._stage.facts.endless
        return tensors

    def as_keras(self) -> Any:
        """What Keras 3's `fit`, `evaluate` and `predict` take: one loop for each Keras epoch.

        A mask becomes `sample_weight`. A dataset of unknown length is read once, now, to count it.
        """
        from batcher._frameworks.keras import KerasDataset

        return KerasDataset(self)

    def unbatch(self) -> Dataset:
        """Split each element along its first axis."""
        from batcher._stages.batching.unbatch import Unbatch

        return self._then(Unbatch(self._stage))

    def take(self, count: int) -> Dataset:
        """Keep the first `count` elements, or all with -1."""
        return self._then(Take(self._stage, count))

    def skip(self, count: int) -> Dataset:
        """Leave out the first `count` elements, or all with -1."""
        stage = Skip(self._stage, count)
        if stage.facts.reshuffled:
            warnings.warn(
                "skip after shuffle leaves out other rows in every epoch, so a split made with "
                "take and skip leaks; use split, or a seed and reshuffle_each_iteration=False",
                stacklevel=2,
            )
        return self._then(stage)

    def shard(self, num_shards: int, index: int) -> Dataset:
        """Keep every `num_shards`-th element, from `index` on.

        Shards may differ in length. To give ranks equal numbers of steps, use `distribute`.
        """
        return self._then(Shard(self._stage, num_shards, index))

    def select(self, rows: Any) -> Dataset:
        """The rows at these positions, in that order, or those where a bool mask is true.

        Positions may repeat and be negative, as in numpy. The dataset must be one whose rows can
        be reached by number, in an order that is the same in every epoch.

        >>> Dataset.range(10, 15).select([3, 0, -1]).to_arrays().tolist()
        [13, 10, 14]
        """
        from batcher._stages.order.select import Select

        return self._then(Select(self._stage, rows))

    def split(
        self,
        sizes: Iterable[float],
        *,
        shuffle: bool = True,
        seed: int | None = 0,
        stratify: Any = None,
    ) -> tuple[Dataset, ...]:
        """Disjoint parts that cover the rows, keep their order and never change.

        `sizes` are counts, or fractions that add up to 1. With `shuffle=False` the parts are
        contiguous. `stratify` has a label for each row, and gives each part its share of every
        label, to within a row.

        >>> [len(part) for part in Dataset.range(10).split([0.8, 0.2])]
        [8, 2]
        """
        from batcher._stages.order.split import split

        parts = split(self._stage, sizes, shuffle, seed, stratify)
        return tuple(self._then(part) for part in parts)

    def sample(
        self, num_samples: int | None = None, *, weights: Any = None, seed: int | None = None
    ) -> Dataset:
        """Draw rows with replacement, anew in each epoch: by default as many as there are.

        `weights` has a number for each row, to which its chance is proportional.
        """
        from batcher._stages.order.sample import Sample

        return self._then(Sample(self._stage, num_samples, weights, Seed(seed)))

    def distribute(self, rank: int, world_size: int, *, strided: bool = False) -> Dataset:
        """This rank's part of every batch, cut as `np.array_split` cuts.

        It comes straight after `batch`, `padded_batch` or `batch_by_length`. Every rank takes the
        same number of steps and no row is doubled, so a last batch too small to share must be
        dropped or padded.

        With `strided`, a rank gets every `world_size`-th row instead. After a block shuffle it then
        reads only its own blocks, if `world_size` divides the number that are open.

        >>> Dataset.range(6).batch(6).distribute(1, 2, strided=True).peek().tolist()
        [1, 3, 5]
        """
        return self._then(Distribute(self._stage, rank, world_size, False, strided))

    # Loops

    def __iter__(self) -> DatasetIterator:
        stage, tracker = self._stage, self._tracker
        if calling_module().endswith("utilities.combined_loader"):
            from batcher._frameworks import lightning

            if (batches := lightning.batches(stage, tracker)) is not None:
                return cast(DatasetIterator, batches)
        return iterate(stage, lambda loop: tracker.claim(loop, stage))

    def _overrides_iter(self) -> bool:
        return type(self).__iter__ is not Dataset.__iter__

    def as_numpy_iterator(self) -> DatasetIterator:
        """`iter(self)`, under tf.data's name."""
        return iter(self)

    def make_one_shot_iterator(self) -> DatasetIterator:
        """`iter(self)`, under TensorFlow 1's name."""
        return iter(self)

    def peek(self) -> Any:
        """The first element of the next loop, without starting it."""
        with iterate(self._stage, self._tracker.preview) as elements:
            for element in elements:
                return element
        raise ValueError("the next loop is empty, so there is no element to peek at")

    def to_arrays(self) -> Any:
        """All the rows of the next loop as one batch, without starting it."""
        from batcher._stages.collecting import to_arrays

        loop = Loop()
        self._tracker.preview(loop)
        return to_arrays(self._stage, loop)

    def count(self) -> int:
        """The number of elements in the whole of the next loop, without starting it.

        It is `len` where that is known. Otherwise only the stages that decide the number are run.

        >>> Dataset.range(10).filter(lambda n: n % 3).batch(4).count()
        2
        """
        from batcher._loops.counting import count_elements

        if self._stage.facts.endless:
            raise ValueError("an endless dataset cannot be counted; call take() first")
        return count_elements(self._stage, self._tracker)

    def set_epoch(self, epoch: int) -> None:
        """Start the next loop at `epoch`. Loops count epochs by themselves without this.

        It is needed where ranks run different numbers of loops, and where one process loops over
        several parts of a shuffled dataset. A position that was just loaded for that epoch is kept.
        """
        self._tracker.set_epoch(integer("epoch", epoch, 0, LARGEST_SEED))

    def state_dict(self) -> dict[str, Any]:
        """Where the loop that was advanced last stands, as a small dict of plain JSON.

        >>> dataset = Dataset.range(6).batch(2)
        >>> first = next(iter(dataset))
        >>> restarted = Dataset.range(6).batch(3)
        >>> restarted.load_state_dict(dataset.state_dict())
        >>> [batch.tolist() for batch in restarted]
        [[2, 3, 4], [5]]
        """
        from batcher._loops.state import save_state

        if called_by_lightning():
            from batcher._frameworks import lightning

            if (state := lightning.state_dict(self._tracker)) is not None:
                return state
        return save_state(self._stage, self._tracker)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop give exactly the rest of the one that `state` describes.

        A state that is damaged or from another chain is a `ValueError`, and changes nothing.
        """
        from batcher._loops.state import load_state

        load_state(self._stage, self._tracker, state)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduce(self)

    @property
    def stats(self) -> Stats:
        """The `elements`, `wait_seconds` and `total_seconds` of the loop advanced last."""
        loop = self._tracker.latest
        return Stats(loop.elements, loop.wait_seconds, loop.total_seconds) if loop else Stats()

    def __len__(self) -> int:
        """The elements in one whole loop."""
        if is_sampled_by_torch(self):
            self._refuse_dataloader()
        return known_length(self._stage)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        spec = self._stage.facts.spec
        return (
            f"<{type(self).__name__} {self._stage.describe_chain()}{f' of {spec}' if spec else ''}>"
        )


def _stages_of(inputs: Sequence[Any], method: str) -> list[Stage]:
    if not inputs:
        raise ValueError(f"{method} needs at least one dataset")
    for number, each in enumerate(inputs):
        if not isinstance(each, Dataset):
            is_list = isinstance(each, list | tuple) and each and isinstance(each[0], Dataset)
            remedy = "unpack it with *" if is_list else "wrap it in Dataset.from_tensor_slices"
            raise TypeError(
                f"input {number} of {method} must be a Dataset, got {type(each).__name__}; {remedy}"
            )
    return list(map(stage_of, inputs))
