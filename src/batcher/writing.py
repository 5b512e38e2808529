"""Writing TFRecord files."""

from __future__ import annotations

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.dense import DENSE
from batcher._columns.ragged import RAGGED
from batcher._core import Encoder, FeatureColumn, Gather
from batcher._io.compression import WINDOW_BITS, check_compression
from batcher._io.files import CHUNK_BYTES, as_path
from batcher._loops.base_dataset import stage_of, tracker_of
from batcher._runtime.loop import Loop
from batcher._tables.columnar import Columns
from batcher._tables.schema import Schema
from batcher._values.arguments import LARGEST, describe
from batcher._values.structure import render
from batcher.dataset import Dataset
from batcher.ragged import Ragged

# The rows are limited too, since a row of text may be far larger than its reference.
MOST_ROWS_AT_ONCE = 1024
ROWS_FROM_PYTHON = 32


def write_tfrecord(path: Any, data: Any, *, compression: str | None = None) -> None:
    """Write a TFRecord file that has a `tf.train.Example` for each row.

    Integers and bools are stored as int64, floats as float32, and text as UTF-8 bytes. The values
    of a row are flattened.

    Parameters
    ----------
    path
        The file to write. If anything fails, a file that was there stays as it was.
    data
        A dict of columns, or a finite `Dataset` of dicts.
    compression
        None, "gzip" or "zlib".

    Examples
    --------
    >>> from batcher import read_tfrecord, write_tfrecord
    >>> write_tfrecord("train.tfrecord", {"x": [[0.5, 1.5], [2.5, 3.5]], "y": [0, 1]})
    >>> len(read_tfrecord("train.tfrecord"))
    2
    """
    path, compression = _replaceable(as_path(path)), check_compression(compression, WINDOW_BITS)
    dataset = data if isinstance(data, Dataset) else Dataset.from_tensor_slices(data)
    if stage_of(dataset).facts.endless or stage_of(dataset).facts.batch_axes:
        raise ValueError("write_tfrecord needs a finite dataset of rows; use take() or unbatch()")
    deflater = zlib.compressobj(wbits=WINDOW_BITS[compression]) if compression else None
    # The partial file is hidden, so that a glob of the folder does not find it.
    partial = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb") as stream:
            for records in _encode(dataset):
                stream.write(deflater.compress(records) if deflater else records)
            stream.write(deflater.flush() if deflater else b"")
            stream.flush()
            os.fsync(stream.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, partial)
        os.replace(partial, path)
    except BaseException as error:
        with suppress(OSError):
            os.remove(partial)
        if isinstance(error, OSError) and error.filename == partial:
            error.filename = path
        raise


def _replaceable(path: str) -> str:
    """The real path to rename the finished file to. A pipe or a device must not be replaced."""
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise ValueError(f"{path} is not a regular file; write to a file, and copy that to it")
    return os.path.realpath(path)


def _encode(dataset: Dataset) -> Iterator[bytes]:
    loop, schema, encoder = Loop(), Schema(), Encoder()
    tracker_of(dataset).preview(loop)
    for block in stage_of(dataset).open(loop, ROWS_FROM_PYTHON):
        for table, rows in block.table.runs(block.rows, 1, schema):
            _check_flat(table)
            size = min(CHUNK_BYTES // table.typical_bytes + 1, MOST_ROWS_AT_ONCE)
            for batch in Gather(*table.plan, rows, size):
                columns = [_feature(name, column) for name, column in batch.items()]
                yield encoder.encode(columns, len(next(iter(batch.values()))))


def _check_flat(table: Columns) -> None:
    keys, children = table.tree.keys, table.tree.children or ()
    if (
        keys is None
        or not all(isinstance(k, str) for k in keys)
        or any(c.children for c in children)
    ):
        raise TypeError(f"rows must be flat dicts with str keys, got {render(table.tree)}")
    for name, spec in zip(keys, table.specs, strict=True):
        if spec.kind not in (DENSE, RAGGED) or spec.dtype.kind not in "biufOSUT":
            raise TypeError(f"an Example holds integers, floats and text, but {name!r} is {spec}")


def _feature(name: str, column: Any) -> FeatureColumn:
    if isinstance(column, Ragged):
        values, offsets = column.values, column.offsets
    else:
        values, offsets = column, np.arange(len(column) + 1)
    items = values.size // max(1, len(values))
    return FeatureColumn(name.encode(), _stored(values.ravel(), name), offsets * items)


def _stored(values: NDArray[Any], name: str) -> NDArray[Any] | list[bytes]:
    """`values` as an Example stores them. A number that would overflow is an error."""
    if values.dtype.kind in "OSUT":
        return [_as_bytes(value, name) for value in values.tolist()]
    with np.errstate(over="ignore"):
        stored = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
    lost = values > LARGEST if values.dtype == np.uint64 else np.isinf(stored) & np.isfinite(values)
    if lost.any():
        raise ValueError(f"{name!r} holds {values[lost][0]}, which does not fit {stored.dtype}")
    return stored


def _as_bytes(value: Any, name: str) -> bytes:
    if not isinstance(value, str | bytes):
        raise TypeError(f"{name!r} must hold numbers, str or bytes, got {describe(value)}")
    return value.encode() if isinstance(value, str) else bytes(value)
