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
    """A sequence of elements, such as rows or batches, that can be looped over many times.

    Make one with `from_tensor_slices`, another of the static methods, or a reader such as
    `read_csv`. Methods such as `shuffle` and `batch` return a new dataset, chain in any order, and
    mean what they mean in tf.data. Each loop over a shuffled dataset has a new order, which depends
    only on the chain of methods, the seed and the epoch.

    Some methods need *random access*, which means that any row can be fetched by its position.
    Arrays, tables, sequences and, by default, files have it. A generator, a file that is read with
    `stream=True`, and the result of `filter` or of a shuffle buffer do not, until `cache` has read
    them into memory.

    Examples
    --------
    >>> from batcher import Dataset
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
        """Make a dataset with one element for each row of `data`.

        numpy arrays are neither copied nor modified, and must not change during a loop.

        Parameters
        ----------
        data
            A column, or tuples and dicts of columns that have the same number of rows. A column is
            an array, a CPU tensor, a list of numbers or of strings, a sparse matrix, a `Ragged` or
            a `Lazy`.

        Examples
        --------
        >>> from batcher import Dataset
        >>> rows = Dataset.from_tensor_slices({"x": [0.5, 1.5, 2.5], "y": [0, 1, 0]})
        >>> rows.batch(2).peek()
        {'x': array([0.5, 1.5]), 'y': array([0, 1])}
        """
        if any(is_instance(leaf, "batcher.lazy", "Lazy") for leaf in flatten(data)[1]):
            from batcher._stages.sources.lazy import LazySlices

            return derive(Dataset, LazySlices(data))
        return derive(Dataset, Slices(data))

    @staticmethod
    def from_table(table: Any, columns: Any = None) -> Dataset:
        """Make a dataset of the rows of a data frame or another table. Needs pyarrow.

        Numbers and lists without nulls are not copied, and must not change during a loop.

        Parameters
        ----------
        table
            A pandas or polars frame, an Arrow table or a Hugging Face dataset. Anything else with
            `__arrow_c_stream__` is read to its end.
        columns
            The columns to take and the structure of a row, as in `read_csv`. By default a row is a
            dict by column name.

        Examples
        --------
        >>> import pyarrow as pa
        >>> from batcher import Dataset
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
        """Make a dataset of the items of a sequence, such as a torch dataset.

        Parameters
        ----------
        sequence
            Anything with `__len__` and `__getitem__`. It is asked, by a Python int, only for the
            rows that this rank needs, as the loop comes to them.
        num_parallel_calls, processes, on_error
            As in `map`.
        seed
            With `processes`, the global generators of `random`, numpy and torch are seeded for each
            row from this, the epoch and the row's number. Draws from them then resume exactly.

        Examples
        --------
        >>> from batcher import Dataset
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
        """Make a dataset of evenly spaced int64 values, without storing them.

        Parameters
        ----------
        *args
            `stop`, or `start, stop`, or `start, stop, step`, as for Python's own ``range``.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.range(2, 10, 3).to_arrays()
        array([2, 5, 8])
        """
        bounds = [integer("an argument of range", n, -(2**64), 2**64) for n in args]
        return derive(Dataset, Range(builtins.range(*bounds)))

    @staticmethod
    def from_generator(fn: Callable[..., Iterable[Any]], *, with_epoch: bool = False) -> Dataset:
        """Make a dataset of the rows that a function yields.

        Resuming runs the function of the interrupted epoch again from its start, so it must yield
        the same rows again.

        Parameters
        ----------
        fn
            A function that returns an iterable of rows. It is called once for each epoch.
        with_epoch
            Whether to call `fn(epoch)` instead of `fn()`, so that it can shuffle by the epoch.

        Examples
        --------
        >>> from batcher import Dataset
        >>> rows = Dataset.from_generator(lambda epoch: [epoch, -epoch], with_epoch=True)
        >>> list(rows.repeat(3))
        [0, 0, 1, -1, 2, -2]
        """
        from batcher._stages.sources.generator import FromGenerator

        return derive(Dataset, FromGenerator(fn, with_epoch))

    @staticmethod
    def list_files(pattern: Any, *, storage_options: Mapping[str, Any] | None = None) -> Dataset:
        """Make a dataset of the paths that match a glob, as sorted strings.

        Parameters
        ----------
        pattern
            A glob, or a list of globs. One that matches nothing is a `FileNotFoundError`.
        storage_options
            As in `read_csv`.

        Examples
        --------
        >>> from pathlib import Path
        >>> from batcher import Dataset
        >>> Path("b.log").touch()
        >>> Path("a.log").touch()
        >>> list(Dataset.list_files("*.log"))
        ['a.log', 'b.log']
        """
        from batcher._io.finding import find_paths
        from batcher._io.urls import check_options

        paths = find_paths(pattern, options=check_options(storage_options))
        return derive(Dataset, Slices(sorted(paths)))

    # Combinations. Each is called as `Dataset.zip(a, b)`, and the first two also as `a.zip(b)`.

    def concatenate(*datasets: Dataset) -> Dataset:
        """Join datasets end to end, without copying their rows.

        Call it as `Dataset.concatenate(a, b)` or as `a.concatenate(b)`. If all the inputs have
        random access then so has the result, and a `shuffle` after it mixes them row by row.

        Parameters
        ----------
        *datasets
            Datasets with the same columns. Only the last may be endless.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.range(2).concatenate(Dataset.range(10, 13)).to_arrays().tolist()
        [0, 1, 10, 11, 12]
        """
        from batcher._stages.combine.concatenate import Concatenate

        return derive(Dataset, Concatenate(_stages_of(datasets, "concatenate")), *datasets)

    def zip(*datasets: Any, strict: bool = True) -> Dataset:
        """Pair the elements of several datasets.

        Call it as `Dataset.zip(a, b)` or as `a.zip(b)`. An endless input ends with the finite ones.

        Parameters
        ----------
        *datasets
            Several datasets, which give tuples, or one tuple or dict of datasets, which gives
            elements of that structure.
        strict
            Whether finite inputs of different lengths are a `ValueError`. If not, the result ends
            with the shortest.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.zip({"x": Dataset.range(3), "y": Dataset.range(7, 10)}).batch(2).peek()
        {'x': array([0, 1]), 'y': array([7, 8])}
        """
        from batcher._stages.combine.zip import Zip

        is_structure = len(datasets) == 1 and is_nested(datasets[0])
        tree, inputs = flatten(datasets[0] if is_structure else datasets)
        nesting = tree.build(builtins.range(len(inputs)))
        return derive(Dataset, Zip(_stages_of(inputs, "zip"), nesting, strict), *inputs)

    def mix(datasets: Any, weights: Any = None) -> Dataset:
        """Interleave datasets in fixed shares, each in its own order.

        Call it as `Dataset.mix([a, b])`. Nothing in it is random. It ends when it needs an element
        from a dataset that has ended, so `repeat` those that should cycle.

        Parameters
        ----------
        datasets
            A list of datasets with the same columns.
        weights
            A number for each dataset, to which its share is proportional. By default the shares
            follow the lengths, and every element comes once.

        Examples
        --------
        >>> from batcher import Dataset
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
        """Give the elements in random order.

        By default all the rows are permuted, which takes no memory and needs random access.

        Parameters
        ----------
        buffer_size
            If given, each element is drawn from a buffer of this many, which is refilled in input
            order. That needs no random access.
        seed
            The seed that reproduces the order. `None` draws a seed once, now.
        reshuffle_each_iteration
            Whether each epoch has a new order.
        block_size
            For data that is read in chunks. Blocks of this many consecutive rows come in random
            order. `buffer_size // block_size` of them, by default 64, are open at a time, and give
            a random row each in turn. "chunks" takes the file's own chunks as the blocks.

        Examples
        --------
        >>> from batcher import Dataset
        >>> rows = Dataset.range(6).shuffle(seed=0)
        >>> [int(n) for n in rows], [int(n) for n in rows]
        ([1, 3, 2, 5, 0, 4], [5, 3, 4, 2, 0, 1])
        >>> in_blocks = Dataset.range(12).shuffle(4, seed=0, block_size=2).to_arrays()
        >>> (in_blocks // 2).tolist()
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
        """Go through the dataset several times, each time as a new epoch.

        Parameters
        ----------
        count
            The number of times. `None` or -1 never ends, unless the dataset is empty.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.range(3).repeat(2).to_arrays()
        array([0, 1, 2, 0, 1, 2])
        """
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
        """Stack consecutive elements into batches.

        Parameters
        ----------
        batch_size
            The number of elements in a batch. By default the last batch may have fewer.
        drop_remainder
            Whether to leave out a short last batch.
        pad_remainder
            Whether to fill up a short last batch. Every element is then `(batch, mask)`, and the
            rows that were added are zero or empty, and `False` in `mask`.
        num_threads
            The number of background threads. 0 does all the work in the caller, and `None` picks a
            number from the usable CPUs.
        collate_fn
            A function that makes each batch from the list of this rank's rows, in place of stacking
            them. It cannot be combined with `pad_remainder`.

        Examples
        --------
        >>> from batcher import Dataset
        >>> list(Dataset.range(5).batch(3))
        [array([0, 1, 2]), array([3, 4])]
        >>> list(Dataset.range(5).batch(3, pad_remainder=True))[-1]
        (array([3, 4, 0]), array([ True,  True, False]))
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
        """Make batches in which rows of different lengths are padded to one shape.

        Parameters
        ----------
        batch_size, drop_remainder, pad_remainder, num_threads
            As in `batch`.
        padded_shapes
            The shape of a padded row, for each column, nested like the rows. `None` in a shape is
            the longest in the batch, and a row longer than a fixed length is an error.
        padding_values
            The value to pad with: one for all columns, or nested like the rows. The default is
            zero, or empty text.
        lengths
            Whether to give `(padded, lengths)` for each column that is `Ragged`, or has `None`
            first in its shape.
        padding_side
            "right" pads at the end of a row's first axis, and "left" at its start.
        pad_to_multiple_of
            The length of a row's first axis is rounded up to a multiple of this, unless
            `padded_shapes` fixes it.
        truncate_to
            If given, rows of uneven length keep only this many values along their first axis.

        Examples
        --------
        >>> from batcher import Dataset, Ragged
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
        """Make padded batches of rows of similar length, so that little is padding.

        Every row comes once. A `shuffle` before it also shuffles the batches.

        Parameters
        ----------
        batch_size, max_tokens
            The most rows in a batch, and the most values of `column`, padding included. Give either
            or both.
        column
            The column by whose length rows are sorted: a key, a position or a tuple of them. The
            default is the first whose padded length can differ between batches.
        pool_size
            The number of rows that are sorted together.
        size_multiple
            Every batch has a multiple of this many rows, except a last one of those left over.
        drop_remainder, pad_remainder
            Whether to leave out that last batch, or to fill it up, as in `batch`.
        padded_shapes, padding_values, lengths, padding_side, pad_to_multiple_of, truncate_to
            As in `padded_batch`.
        num_threads
            As in `batch`.

        Examples
        --------
        >>> from batcher import Dataset, Ragged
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
        """Put several short rows into each row of a fixed length.

        Each element is `(data, segment_ids, positions)`. `segment_ids` numbers the original rows in
        it from 1, `positions` counts from 0 in each of those, and both are 0 in padding.

        Parameters
        ----------
        length
            The length of a packed row.
        split
            If true, rows are laid end to end and cut wherever a packed row is full. If false, whole
            rows are fitted tightly, and one longer than `length` is a `ValueError`.
        pool_size
            The number of rows that are read, and fitted together, at a time.
        padding_values, truncate_to
            As in `padded_batch`.

        Examples
        --------
        >>> from batcher import Dataset, Ragged
        >>> texts = Dataset.from_tensor_slices(Ragged.from_rows([[7], [8, 8, 8]]))
        >>> [each.tolist() for each in texts.pack(5).peek()]
        [[8, 8, 8, 7, 0], [1, 1, 1, 2, 0], [0, 1, 2, 0, 0]]
        """
        from batcher._stages.sequences.pack import PackWhole
        from batcher._stages.sequences.pack_split import PackSplit

        packing = PackSplit if flag("split", split) else PackWhole
        return self._then(packing(self._stage, length, pool_size, padding_values, truncate_to))

    def windows(self, size: int, step: int = 1, *, groups: Any = None) -> Dataset:
        """Give sliding windows of consecutive rows, each as one element.

        It needs random access, and the windows have it too, so they can be shuffled. It makes no
        copy of the data.

        Parameters
        ----------
        size
            The number of rows in a window. Only whole windows are given.
        step
            The number of rows from the start of one window to the start of the next.
        groups
            A label for each row. Each run of equal labels is a series, and no window spans two.

        Examples
        --------
        >>> from batcher import Dataset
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
        """Call a function on each element, and give the results in the same order.

        On a dataset with random access, it is called only for the rows that this rank receives.

        Parameters
        ----------
        fn
            The function. An element that is a plain tuple is unpacked into its arguments.
        num_parallel_calls
            The number of threads that call `fn`, or `AUTOTUNE`. With `processes`, it is the number
            of worker processes, by default one for each usable CPU.
        processes
            Whether to call `fn` in worker processes. Each has a copy of `fn`, and lives for as long
            as the dataset does. Needs loky.
        on_error
            "raise", or "skip" to leave out a row for which `fn` raises, with a warning. On a
            dataset with random access, its batch is then short or has it masked, and no other row
            moves.

        Examples
        --------
        >>> from batcher import Dataset
        >>> pairs = Dataset.from_tensor_slices(([1, 2, 3], [10, 20, 30]))
        >>> pairs.map(lambda x, y: x + y).to_arrays()
        array([11, 22, 33])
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
        """Call a function on each element, with a random generator that can be reproduced.

        Parameters
        ----------
        fn
            As in `map`, with a `numpy.random.Generator` as its last argument. The generator is
            distinct for each element, epoch and rank, and the same on a rerun or a resume.
        seed
            The seed of those generators. `None` draws a seed once, now.
        num_parallel_calls, processes, on_error
            As in `map`.

        Examples
        --------
        >>> from batcher import Dataset
        >>> noisy = Dataset.range(3).random_map(lambda n, rng: n + rng.random(), seed=0)
        >>> first, second = list(noisy), list(noisy)
        >>> noisy.set_epoch(0)
        >>> first == second, first == list(noisy)
        (False, True)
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
            Steps from `batcher.image`, which run together and without the GIL.
        column
            As in `cast`.
        seed
            With the epoch and a row's place in the order, it decides the row's random draws. The
            same steps and seed draw the same on another column, such as a mask.
        on_error
            "raise", or "skip" to leave out a row whose image is damaged, with a warning, as in
            `map`.
        num_threads
            The number of threads that decode. 0 decodes in the caller, and `None` picks a number
            from the usable CPUs.

        Examples
        --------
        >>> import numpy as np
        >>> from batcher import Dataset, image
        >>> rows = Dataset.from_tensor_slices(np.arange(6).reshape(1, 2, 3))
        >>> rows.map_images(image.RandomHorizontalFlip(p=1), seed=0).peek().tolist()
        [[2, 1, 0], [5, 4, 3]]
        """
        from batcher._stages.images.map_images import MapImages

        stage = MapImages(self._stage, steps, column, Seed(seed), on_error, num_threads)
        return self._then_mapped(stage)

    def filter(self, fn: Callable[..., Any]) -> Dataset:
        """Keep the elements that a function accepts.

        The result has no `len` and no random access.

        Parameters
        ----------
        fn
            A function that returns true for the elements to keep. An element that is a plain tuple
            is unpacked into its arguments.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.range(6).filter(lambda n: n % 2 == 0).to_arrays()
        array([0, 2, 4])
        """
        from batcher._stages.order.filter import Filter

        return self._then(Filter(self._stage, fn))

    def cast(self, dtype: Any, *, column: Any = None, scale: Any = 1, offset: Any = 0) -> Dataset:
        """Convert one column to another dtype, and optionally scale it.

        The result is exactly numpy's `x.astype(dtype) * scale + offset`, with every step rounded to
        `dtype`.

        Parameters
        ----------
        dtype
            The new dtype.
        column
            A key, a position, or a tuple of them that leads into nested rows. It is needed if there
            are several columns.
        scale, offset
            Numbers, or arrays that broadcast against a row. They need a `dtype` of float32, float64
            or bfloat16.

        Examples
        --------
        >>> import numpy as np
        >>> from batcher import Dataset
        >>> pixels = Dataset.from_tensor_slices(np.array([0, 255], "uint8"))
        >>> pixels.cast("float32", scale=2 / 255, offset=-1).to_arrays()
        array([-1.,  1.], dtype=float32)
        """
        from batcher._stages.transform.cast import Cast

        return self._then(Cast(self._stage, dtype, column, scale, offset))

    def prefetch(self, buffer_size: int) -> Dataset:
        """Make elements on a background thread, ahead of the loop.

        Batches that come straight from arrays are made ahead by the threads of `batch` instead.

        Parameters
        ----------
        buffer_size
            The number of elements to make ahead, or `AUTOTUNE`.

        Examples
        --------
        >>> from batcher import Dataset
        >>> list(Dataset.range(4).batch(2).map(lambda batch: batch * 10).prefetch(2))
        [array([ 0, 10]), array([20, 30])]
        """
        from batcher._stages.transform.prefetch import Prefetch

        return self._then(Prefetch(self._stage, buffer_size))

    def cache(self) -> Dataset:
        """Read the whole dataset into memory, now.

        The result has a `len` and random access, and the same elements in every epoch.

        Examples
        --------
        >>> from batcher import Dataset
        >>> evens = Dataset.range(10).filter(lambda n: n % 2 == 0).cache()
        >>> len(evens)
        5
        """
        from batcher._stages.sources.cache import cache

        loop = Loop()
        loop.epoch = self._tracker.counter.epoch
        return self._then(cache(self._stage, loop))

    def as_torch(self, device: Any = None, *, pin_memory: bool = False) -> Dataset:
        """Give numeric columns as PyTorch tensors, with no copy on the CPU.

        A `Ragged` becomes a jagged nested tensor, and a sparse matrix a sparse CSR tensor. Call it
        last, since batching after it gives numpy arrays again.

        Parameters
        ----------
        device
            The device to put the tensors on. For a CUDA device they go through pinned memory, and
            each element is copied to the device while the training step before it runs.
        pin_memory
            Whether to copy the tensors to pinned memory.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.range(6).batch(3).as_torch().peek()  # doctest: +SKIP
        tensor([0, 1, 2])
        """
        from batcher._stages.transform.torch import AsTorch

        tensors = self._then(AsTorch(self._stage, device, pin_memory))
        tracker_of(tensors).shares_feed = self._stage.facts.endless
        return tensors

    def as_keras(self) -> Any:
        """Wrap the batches for the `fit`, `evaluate` and `predict` of Keras 3.

        Each of Keras's epochs is one loop over the dataset. The mask of a padded last batch becomes
        `sample_weight`. A dataset of unknown length is read once, now, to count it.

        Examples
        --------
        >>> import numpy as np
        >>> import keras  # doctest: +SKIP
        >>> from batcher import Batcher
        >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])  # doctest: +SKIP
        >>> loader = Batcher(np.ones((10, 4), "float32"), 5)
        >>> model.predict(loader.as_keras(), verbose=0).shape  # doctest: +SKIP
        (10, 1)
        """
        from batcher._frameworks.keras import KerasDataset

        return KerasDataset(self)

    def unbatch(self) -> Dataset:
        """Split each element along its first axis.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.from_tensor_slices([[1, 2], [3, 4]]).unbatch().to_arrays()
        array([1, 2, 3, 4])
        """
        from batcher._stages.batching.unbatch import Unbatch

        return self._then(Unbatch(self._stage))

    def take(self, count: int) -> Dataset:
        """Keep only the first elements.

        Parameters
        ----------
        count
            The number of elements to keep, or -1 for all.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.range(10).take(3).to_arrays()
        array([0, 1, 2])
        """
        return self._then(Take(self._stage, count))

    def skip(self, count: int) -> Dataset:
        """Leave out the first elements.

        After a `shuffle` it warns, since it leaves out other rows in each epoch. Use `split` to set
        validation rows aside.

        Parameters
        ----------
        count
            The number of elements to leave out, or -1 for all.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.range(10).skip(7).to_arrays()
        array([7, 8, 9])
        """
        stage = Skip(self._stage, count)
        if stage.facts.reshuffled:
            warnings.warn(
                "skip after shuffle leaves out other rows in every epoch, so a split made with "
                "take and skip leaks; use split, or a seed and reshuffle_each_iteration=False",
                stacklevel=2,
            )
        return self._then(stage)

    def shard(self, num_shards: int, index: int) -> Dataset:
        """Keep every `num_shards`-th element.

        Shards may differ in length. To give ranks equal numbers of steps, use `distribute`.

        Parameters
        ----------
        num_shards
            The number of shards.
        index
            The shard to keep, from 0, which is also the position of its first element.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.range(10).shard(3, 1).to_arrays()
        array([1, 4, 7])
        """
        return self._then(Shard(self._stage, num_shards, index))

    def select(self, rows: Any) -> Dataset:
        """Keep the rows at given positions, or those where a mask is true.

        The dataset needs random access, and the same order in every epoch.

        Parameters
        ----------
        rows
            Positions in the order wanted, a slice, or a bool for each row. Positions may repeat and
            be negative, as in numpy.

        Examples
        --------
        >>> from batcher import Dataset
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
        """Divide the rows into parts, such as a training set and a validation set.

        Each row is in exactly one part. The parts keep the order of the rows, and never change. The
        dataset needs random access, and the same order in every epoch.

        Parameters
        ----------
        sizes
            The size of each part: counts that add up to the number of rows, or fractions that add
            up to 1.
        shuffle
            Whether rows are assigned to the parts at random. If not, the parts are contiguous.
        seed
            The seed of that assignment. The default is fixed, so that ranks and reruns agree.
        stratify
            A label for each row. Each part then gets its share of every label, to within a row.

        Examples
        --------
        >>> from batcher import Dataset
        >>> train, validation = Dataset.range(10).split([0.8, 0.2])
        >>> len(train), len(validation)
        (8, 2)
        """
        from batcher._stages.order.split import split

        parts = split(self._stage, sizes, shuffle, seed, stratify)
        return tuple(self._then(part) for part in parts)

    def sample(
        self, num_samples: int | None = None, *, weights: Any = None, seed: int | None = None
    ) -> Dataset:
        """Draw rows with replacement, anew in each epoch.

        The dataset needs random access.

        Parameters
        ----------
        num_samples
            The number of draws in an epoch. The default is the number of rows.
        weights
            A number for each row, to which its chance is proportional. By default all are equally
            likely.
        seed
            The seed that reproduces the draws. `None` draws a seed once, now.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.range(3).sample(8, weights=[1, 0, 3], seed=0).to_arrays()
        array([0, 2, 2, 2, 2, 0, 2, 2])
        """
        from batcher._stages.order.sample import Sample

        return self._then(Sample(self._stage, num_samples, weights, Seed(seed)))

    def distribute(self, rank: int, world_size: int, *, strided: bool = False) -> Dataset:
        """Keep one process's part of every batch, for training on several processes.

        It comes straight after `batch`, `padded_batch` or `batch_by_length`. Every rank takes the
        same number of steps and no row is doubled, so a last batch too small to share must be
        dropped or padded.

        Parameters
        ----------
        rank, world_size
            The number of this process, from 0, and the number of processes.
        strided
            If false, batches are cut as `numpy.array_split` cuts. If true, a rank gets every
            `world_size`-th row. After a `shuffle` with `block_size` it then reads only its own
            blocks, if `world_size` divides the number that are open.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.range(6).batch(6).distribute(1, 2).peek()
        array([3, 4, 5])
        >>> Dataset.range(6).batch(6).distribute(1, 2, strided=True).peek()
        array([1, 3, 5])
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
        """Return `iter(self)`, under tf.data's name.

        Examples
        --------
        >>> from batcher import Dataset
        >>> next(Dataset.range(4).batch(2).as_numpy_iterator())
        array([0, 1])
        """
        return iter(self)

    def make_one_shot_iterator(self) -> DatasetIterator:
        """Return `iter(self)`, under TensorFlow 1's name.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.range(4).batch(2).make_one_shot_iterator().get_next()
        array([0, 1])
        """
        return iter(self)

    def peek(self) -> Any:
        """Return the first element of the next loop, without starting that loop.

        Unlike `next(iter(dataset))`, it does not use up an epoch. An empty dataset is a
        `ValueError`.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.range(6).batch(4).peek()
        array([0, 1, 2, 3])
        """
        with iterate(self._stage, self._tracker.preview) as elements:
            for element in elements:
                return element
        raise ValueError("the next loop is empty, so there is no element to peek at")

    def to_arrays(self) -> Any:
        """Return all the rows of the next loop as one batch, without starting that loop.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.range(5).batch(2).to_arrays()
        array([0, 1, 2, 3, 4])
        """
        from batcher._stages.collecting import to_arrays

        loop = Loop()
        self._tracker.preview(loop)
        return to_arrays(self._stage, loop)

    def count(self) -> int:
        """Count the elements in the whole of the next loop, without starting that loop.

        It equals `len` where that is known. Otherwise it runs only the part of the chain that
        decides the number. An endless dataset is a `ValueError`.

        Examples
        --------
        >>> from batcher import Dataset
        >>> Dataset.range(10).filter(lambda n: n % 3).batch(4).count()
        2
        """
        from batcher._loops.counting import count_elements

        if self._stage.facts.endless:
            raise ValueError("an endless dataset cannot be counted; call take() first")
        return count_elements(self._stage, self._tracker)

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch at which the next loop starts.

        Loops count epochs by themselves without this. It is needed where ranks run different
        numbers of loops, and where one process loops over several parts of a shuffled dataset.

        Parameters
        ----------
        epoch
            The epoch, from 0. A position that `load_state_dict` has just loaded for that epoch is
            kept.

        Examples
        --------
        >>> from batcher import Dataset
        >>> rows = Dataset.range(100).shuffle(seed=0)
        >>> first = list(rows)
        >>> rows.set_epoch(0)
        >>> list(rows) == first
        True
        """
        self._tracker.set_epoch(integer("epoch", epoch, 0, LARGEST_SEED))

    def state_dict(self) -> dict[str, Any]:
        """Return the position of the latest loop, to be saved with a checkpoint.

        It is a small dict of plain JSON values, for `load_state_dict`. The position is just after
        the last element that was handed out, however far threads have read ahead.

        Examples
        --------
        >>> import json
        >>> from batcher import Dataset
        >>> dataset = Dataset.range(6).batch(2)
        >>> first = next(iter(dataset))
        >>> saved = json.dumps(dataset.state_dict())
        >>> dataset.load_state_dict(json.loads(saved))
        >>> list(dataset)
        [array([2, 3]), array([4, 5])]
        """
        from batcher._loops.state import save_state

        if called_by_lightning():
            from batcher._frameworks import lightning

            if (state := lightning.state_dict(self._tracker)) is not None:
                return state
        return save_state(self._stage, self._tracker)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop give exactly the rest of a saved one.

        Parameters
        ----------
        state
            A result of `state_dict`. For a `Batcher`, the batch size and the number of ranks may
            have changed since. A state that is damaged or from another chain of methods is a
            `ValueError`, and changes nothing.

        Examples
        --------
        >>> from batcher import Batcher
        >>> loader = Batcher(range(6), 2)
        >>> next(iter(loader))
        array([0, 1])
        >>> restarted = Batcher(range(6), 3)
        >>> restarted.load_state_dict(loader.state_dict())
        >>> list(restarted)
        [array([2, 3, 4]), array([5])]
        """
        from batcher._loops.state import load_state

        load_state(self._stage, self._tracker, state)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduce(self)

    @property
    def stats(self) -> Stats:
        """The `Stats` of the latest loop, which show how long it waited for data.

        Examples
        --------
        >>> from batcher import Dataset
        >>> dataset = Dataset.range(6).batch(2)
        >>> batches = list(dataset)
        >>> dataset.stats.elements
        3
        """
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
