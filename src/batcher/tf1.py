"""TensorFlow 1's input queues, each of which is a `Dataset` here.

Each function has the signature of its namesake in `tf.compat.v1.train`. A queue is passed on
whole, and a `for` loop takes the place of session, coordinator and queue runners:

>>> from batcher import tf1
>>> queue = tf1.slice_input_producer([[1, 2, 3], [4, 5, 6]], num_epochs=2, shuffle=False)
>>> [x.tolist() for x, y in tf1.batch(queue, 4, allow_smaller_final_batch=True)]
[[1, 2, 3, 1], [2, 3]]

`name`, `shared_name` and `cancel_op` belong to graphs, and are accepted and ignored.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np

from batcher._io.files import as_path
from batcher._io.finding import find_paths
from batcher._loops.base_dataset import derive, stage_of
from batcher._stages.transform.shapes import CheckShapes, check_shapes
from batcher._stages.transform.unwrap import Unwrap, unwrapped
from batcher._values.arguments import describe, flag, integer, optional_integer
from batcher._values.arrays import as_array
from batcher._values.foreign import is_container, is_instance
from batcher._values.structure import flatten, names
from batcher.dataset import Dataset
from batcher.errors import OutOfRangeError

__all__ = [
    "OutOfRangeError",
    "batch",
    "match_filenames_once",
    "range_input_producer",
    "shuffle_batch",
    "slice_input_producer",
    "string_input_producer",
]

# One example is repeated as a view of this many rows, so that a pass is worth its set-up.
_EXAMPLE_COPIES = 1 << 20


class Queue(Dataset):
    """A `Dataset` that explains itself to code that indexes it, as TF1 programs do."""

    def __getitem__(self, key: object) -> NoReturn:
        raise TypeError(
            "a queue cannot be indexed; pass it on whole and unpack its batches: "
            "`for x, y in tf1.batch(queue, 32)`"
        )


def _queue(dataset: Dataset) -> Dataset:
    dataset.__class__ = Queue
    return dataset


# Producers


def _produce(
    rows: Dataset, num_epochs: int | None, shuffle: bool, seed: int | None, capacity: int
) -> Dataset:
    num_epochs = optional_integer("num_epochs", num_epochs, 1)
    integer("capacity", capacity, 1)
    return _queue(
        (rows.shuffle(seed=seed) if flag("shuffle", shuffle) else rows).repeat(num_epochs)
    )


def slice_input_producer(
    tensor_list: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> Dataset:
    """Make a queue of the rows of several arrays, as tuples.

    Parameters
    ----------
    tensor_list
        A list of arrays that have the same number of rows.
    num_epochs
        The number of times that each row comes. `None` never ends.
    shuffle
        Whether each epoch has a new random order.
    seed
        The seed that reproduces the order. `None` draws one.
    capacity
        It must be at least 1, and has no effect.
    shared_name, name
        They are ignored.

    Examples
    --------
    >>> from batcher import tf1
    >>> queue = tf1.slice_input_producer([[1, 2], [10, 20]], num_epochs=1, shuffle=False)
    >>> [(int(x), int(y)) for x, y in queue]
    [(1, 10), (2, 20)]
    """
    rows = Dataset.from_tensor_slices(_columns(tensor_list, "tensor_list"))
    return _produce(rows, num_epochs, shuffle, seed, capacity)


def range_input_producer(
    limit: int,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> Dataset:
    """Make a queue of the integers from 0 up to a limit, as int64.

    Parameters
    ----------
    limit
        The first integer that is not given.
    num_epochs, shuffle, seed, capacity, shared_name, name
        As in `slice_input_producer`.

    Examples
    --------
    >>> from batcher import tf1
    >>> tf1.range_input_producer(3, num_epochs=2, shuffle=False).to_arrays()
    array([0, 1, 2, 0, 1, 2])
    """
    return _produce(Dataset.range(integer("limit", limit)), num_epochs, shuffle, seed, capacity)


def string_input_producer(
    string_tensor: Iterable[Any],
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> Dataset:
    """Make a queue of file names, which a reader takes as its `files`.

    Parameters
    ----------
    string_tensor
        A list of strings or paths, which must not be empty.
    num_epochs, shuffle, seed, capacity, shared_name, name
        As in `slice_input_producer`.
    cancel_op
        It is ignored.

    Examples
    --------
    >>> from batcher import tf1
    >>> list(tf1.string_input_producer(["a.csv", "b.csv"], num_epochs=2, shuffle=False))
    ['a.csv', 'b.csv', 'a.csv', 'b.csv']
    """
    if isinstance(string_tensor, str | bytes) or not isinstance(string_tensor, Iterable):
        raise TypeError(f"string_tensor must be a list of strings, got {describe(string_tensor)}")
    if isinstance(string_tensor, Dataset):
        string_tensor = string_tensor.to_arrays()
    strings = [each if isinstance(each, str | bytes) else as_path(each) for each in string_tensor]
    if not strings:
        raise ValueError("string_input_producer got an empty list; did the pattern match no file?")
    return _produce(Dataset.from_tensor_slices(strings), num_epochs, shuffle, seed, capacity)


def match_filenames_once(pattern: Any, name: str | None = None) -> list[str]:
    """List the paths that match a glob, sorted.

    Parameters
    ----------
    pattern
        A glob, or a list of globs. If nothing matches, the result is empty.
    name
        It is ignored.

    Examples
    --------
    >>> from pathlib import Path
    >>> from batcher import tf1
    >>> Path("b.csv").touch()
    >>> Path("a.csv").touch()
    >>> tf1.match_filenames_once("*.csv")
    ['a.csv', 'b.csv']
    """
    patterns = pattern if isinstance(pattern, list | tuple) else [pattern]
    return sorted(path for each in patterns for path in find_paths(each, required=False))


# Batches


def batch(
    tensors: Any,
    batch_size: int,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Dataset:
    """Make batches of the rows of a queue, which run across its epochs.

    Loop over the result, as in `for x, y in tf1.batch(queue, 32)`.

    Parameters
    ----------
    tensors
        A queue or another `Dataset`. A list or dict of plain arrays repeats endlessly.
    batch_size
        The number of rows in a batch.
    num_threads
        The number of background threads, at least 1. It never changes the order.
    capacity
        It must be at least 1, and has no effect.
    enqueue_many
        Whether the first axis of `tensors`, or of each element of a queue, runs over several rows.
        If not, it is all one row.
    shapes
        The shape of a row of each array. The rows are checked against it.
    dynamic_pad
        Whether to pad each batch to its longest row.
    allow_smaller_final_batch
        Whether to give a short last batch, which is otherwise dropped.
    shared_name, name
        They are ignored.

    Examples
    --------
    >>> from batcher import tf1
    >>> queue = tf1.range_input_producer(3, num_epochs=2, shuffle=False)
    >>> list(tf1.batch(queue, 4, allow_smaller_final_batch=True))
    [array([0, 1, 2, 0]), array([1, 2])]
    """
    integer("capacity", capacity, 1)
    rows, pads = _rows(tensors, enqueue_many), flag("dynamic_pad", dynamic_pad)
    return _batch(rows, batch_size, num_threads, shapes, pads, allow_smaller_final_batch)


def shuffle_batch(
    tensors: Any,
    batch_size: int,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Dataset:
    """Make batches of rows that are drawn at random from a buffer.

    Parameters
    ----------
    tensors, batch_size, num_threads, enqueue_many, shapes, allow_smaller_final_batch
        As in `batch`.
    capacity
        The number of rows in the buffer.
    min_after_dequeue
        It must be below `capacity`, and has no effect.
    seed
        The seed that reproduces the order, on any number of threads. `None` draws one.
    shared_name, name
        They are ignored.

    Examples
    --------
    >>> from batcher import tf1
    >>> queue = tf1.range_input_producer(6, num_epochs=1, shuffle=False)
    >>> list(tf1.shuffle_batch(queue, 3, capacity=4, min_after_dequeue=2, seed=0))
    [array([3, 0, 5]), array([2, 4, 1])]
    """
    if integer("capacity", capacity, 1) <= integer("min_after_dequeue", min_after_dequeue):
        raise ValueError(
            f"capacity {capacity} must be greater than min_after_dequeue {min_after_dequeue}"
        )
    rows = _rows(tensors, enqueue_many).shuffle(capacity, seed)
    return _batch(rows, batch_size, num_threads, shapes, False, allow_smaller_final_batch)


def _columns(tensors: Any, name: str) -> Any:
    if not isinstance(tensors, list | tuple | Mapping):
        raise TypeError(f"{name} must be a list of arrays, such as [x, y], got {describe(tensors)}")
    if not tensors:
        raise ValueError(f"{name} must hold at least one array")

    # TF1 does not nest: a tuple inside the list is an array.
    def array(value: Any) -> Any:
        return list(value) if isinstance(value, tuple) else value

    if isinstance(tensors, Mapping):
        columns: Any = {key: array(value) for key, value in tensors.items()}
    else:
        columns = tuple(map(array, tensors))
    if any(isinstance(leaf, Dataset) for leaf in flatten(columns)[1]):
        raise TypeError(f"{name} holds queues; put all the arrays in one, and pass that whole")
    return columns


def _rows(tensors: Any, enqueue_many: bool) -> Dataset:
    many = flag("enqueue_many", enqueue_many)
    if isinstance(tensors, list | tuple) and len(tensors) == 1 and isinstance(tensors[0], Dataset):
        tensors = tensors[0]
    if isinstance(tensors, Dataset):
        return tensors.unbatch() if many else tensors
    columns = _columns(tensors, "tensors")
    if not many:
        tree, leaves = flatten(columns)
        columns = tree.build(map(_copies, leaves, names(tree)))
    return Dataset.from_tensor_slices(columns).repeat()


def _copies(example: Any, name: str) -> Any:
    """One example as many equal rows, which are a view that takes no more memory."""
    is_text = isinstance(example, str | bytes)
    is_array = isinstance(example, range) or (hasattr(example, "__array__") and not is_text)
    if is_instance(example, "torch", "Tensor"):
        # A view would dangle if the tensor's memory moved, so the tensor is copied.
        example = example.detach().clone()
    elif is_container(example):
        example = as_array(example, name)
    row = as_array(np.asanyarray(example)[None] if is_array else [example], name)
    return np.broadcast_to(row, (_EXAMPLE_COPIES, *row.shape[1:]))


def _batch(
    rows: Dataset, size: int, num_threads: int, shapes: Any, pads: bool, allow_smaller: bool
) -> Dataset:
    drop = not flag("allow_smaller_final_batch", allow_smaller)
    threads, row = integer("num_threads", num_threads, 1), stage_of(rows).facts.spec
    if shapes is not None and row is not None:
        check_shapes(row.tree, [spec.shape for spec in row.specs], shapes, pads)
    elif shapes is not None:
        rows = derive(Dataset, CheckShapes(stage_of(rows), shapes, pads), rows)
    if row is None or unwrapped(row.tree) is not row.tree:
        rows = derive(Dataset, Unwrap(stage_of(rows)), rows)
    batching = rows.padded_batch if pads else rows.batch
    return _queue(batching(size, drop_remainder=drop, num_threads=threads))
