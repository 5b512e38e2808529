"""The features to take from a `tf.train.Example`, and the column that each becomes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._core import LARGEST_RECORD, Kind
from batcher._pickled import ByName
from batcher._values.arguments import describe, integer
from batcher._values.arrays import fill_value, object_array
from batcher.ragged import unchecked_ragged

DTYPES: dict[int, Any] = {
    Kind.BYTES_LIST: bytes,
    Kind.FLOAT_LIST: "float32",
    Kind.INT64_LIST: "int64",
}


class Feature:
    kind: int
    count = -1  # values in each record, if fixed
    raw_size = -1
    default: Any = None
    _arguments: tuple[Any, ...]

    def column(self, values: NDArray[Any], offsets: NDArray[np.int64]) -> Any:
        return unchecked_ragged(values[: offsets[-1]], offsets)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return ByName.of(type(self)), self._arguments

    def __repr__(self) -> str:
        texts = ["bytes" if each is bytes else repr(each) for each in self._arguments]
        return f"{type(self).__name__}({', '.join(texts)})"


class VarLenFeature(Feature):
    """A feature of a TFRecord file that has any number of values, read as a `Ragged`.

    Parameters
    ----------
    dtype
        "int64", "float32" or `bytes`.

    Examples
    --------
    >>> from batcher import Ragged, VarLenFeature, read_tfrecord, write_tfrecord
    >>> write_tfrecord("tags.tfrecord", {"tags": Ragged.from_rows([[1], [2, 3]])})
    >>> rows = read_tfrecord("tags.tfrecord", {"tags": VarLenFeature("int64")})
    >>> [row["tags"].tolist() for row in rows]
    [[1], [2, 3]]
    """

    def __init__(self, dtype: Any) -> None:
        self.kind = _kind_of(dtype)
        self.dtype = DTYPES[self.kind]
        self._arguments = (self.dtype,)


class FixedLenFeature(Feature):
    """A feature of a TFRecord file that has the same number of values in every record.

    Parameters
    ----------
    shape
        The shape of the feature in one row. `[]` is a single value.
    dtype
        "int64", "float32" or `bytes`.
    default_value
        What a record that lacks the feature gets: one value, or enough to fill `shape`. Without it,
        such a record is an error.

    Examples
    --------
    >>> from batcher import FixedLenFeature, read_tfrecord, write_tfrecord
    >>> write_tfrecord("points.tfrecord", {"x": [[1, 2]]})
    >>> features = {"x": FixedLenFeature([2], "int64"), "y": FixedLenFeature([], "int64", -1)}
    >>> read_tfrecord("points.tfrecord", features).to_arrays()
    {'x': array([[1, 2]]), 'y': array([-1])}
    """

    def __init__(self, shape: Any, dtype: Any, default_value: Any = None) -> None:
        self.shape, self.kind = _shape_of(shape), _kind_of(dtype)
        self.dtype, self.default_value = DTYPES[self.kind], default_value
        self.count, self._arguments = math.prod(self.shape), (self.shape, self.dtype)
        if default_value is not None:
            self.default = self._checked_default(np.array(default_value, object).ravel().tolist())
            self._arguments += (self.default,)

    def _checked_default(self, values: list[Any]) -> list[Any]:
        if len(values) not in (1, self.count):
            raise ValueError(
                f"default_value has {len(values)} values, but the shape is {self.shape}"
            )
        like = object_array([b""]) if self.dtype is bytes else np.empty(0, self.dtype)
        values = [fill_value(value, like, "default_value").item() for value in values]
        values = [value.encode() if isinstance(value, str) else value for value in values]
        return values if len(values) == self.count else values * self.count

    def column(self, values: NDArray[Any], offsets: NDArray[np.int64]) -> NDArray[Any]:
        return values[: offsets[-1]].reshape(len(offsets) - 1, *self.shape)


class RawFeature(Feature):
    """A feature of a TFRecord file that holds an array as bytes, as for `tf.io.decode_raw`.

    Parameters
    ----------
    shape, dtype
        The shape and the dtype of the array in one row.

    Examples
    --------
    >>> from batcher import RawFeature, read_tfrecord, write_tfrecord
    >>> write_tfrecord("raw.tfrecord", {"pixels": [bytes([1, 2, 3, 4])]})
    >>> rows = read_tfrecord("raw.tfrecord", {"pixels": RawFeature([2, 2], "uint8")})
    >>> rows.peek()["pixels"].tolist()
    [[1, 2], [3, 4]]
    """

    kind, count = Kind.BYTES_LIST, 1

    def __init__(self, shape: Any, dtype: Any) -> None:
        self.shape, self.dtype = _shape_of(shape), np.dtype(dtype)
        if self.dtype.hasobject or not self.dtype.itemsize or self.dtype.shape:
            raise TypeError(f"dtype must be plain bytes of a known size, got {self.dtype}")
        self.raw_size = math.prod(self.shape) * self.dtype.itemsize
        self._arguments = self.shape, self.dtype

    def column(self, values: NDArray[Any], offsets: NDArray[np.int64]) -> NDArray[Any]:
        array: NDArray[Any] = (
            values[: offsets[-1]].view(self.dtype).reshape(len(offsets) - 1, *self.shape)
        )
        return array.astype(self.dtype.newbyteorder("="), copy=False)


def _shape_of(shape: Any) -> tuple[int, ...]:
    lengths = shape if isinstance(shape, Iterable) else [shape]
    checked = tuple(integer("each length in shape", n) for n in lengths)
    if math.prod(filter(None, checked)) > LARGEST_RECORD:
        raise ValueError(f"shape {checked} is larger than any record can be")
    return checked


def _kind_of(dtype: Any) -> int:
    for kind, known in DTYPES.items():
        if dtype in (known, np.dtype(known).type, np.dtype(known), np.dtype(known).name):
            return kind
    raise ValueError(
        f"an Example holds 'int64', 'float32' or bytes, got dtype {describe(dtype)}; "
        "use cast() or RawFeature for others"
    )
