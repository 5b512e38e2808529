"""Making one column of its chunks. Values stay in Arrow's memory unless they have to change."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column, Plan, Spec
from batcher._columns.dense import (
    DENSE,
    ArrayColumn,
    ChunkedColumn,
    DenseColumn,
    array_column,
    real_rows,
)
from batcher._columns.ragged import RaggedColumn
from batcher._columns.text import CategoricalColumn, TextColumn
from batcher._core import Offsets, RangeCollator, Span, aligned_empty
from batcher._io.arrow import pa
from batcher._io.arrow.chunks import (
    LEAVE_IT_OUT,
    Chunk,
    decoded,
    first_failure,
    unwrapped,
    view_of,
)
from batcher._io.arrow.types import NESTED, PLAIN_DTYPES, ColumnType
from batcher._values.arrays import object_array
from batcher._values.exactness import changed_in

LOAD_IT = "pass stream=False and a list of files"
_NO_OFFSETS = np.zeros(1, np.int64)
_UNREADABLE = pa.ArrowInvalid, pa.ArrowNotImplementedError, OverflowError, ValueError


def make_column(chunks: list[Chunk], column_type: ColumnType) -> Column:
    """No chunk may be empty."""
    dtype = column_type.dtype
    if column_type.is_list:
        return _lists(chunks, column_type._replace(is_list=False))
    if not chunks and column_type.content not in ("text", "bytes"):
        return array_column(np.empty(0, dtype))
    if dtype != object:
        return concatenated([numbers_of(chunk, dtype) for chunk in chunks])
    if column_type.content == NESTED:
        return NestedColumn(chunks)
    if column_type.content not in ("text", "bytes"):
        return array_column(object_array([each for chunk in chunks for each in _objects_of(chunk)]))
    texts = [unwrapped(chunk.values) for chunk in chunks]
    is_categorical = texts and all(isinstance(each, pa.DictionaryArray) for each in texts)
    return (_categorical if is_categorical else _text)(texts, column_type.content == "bytes")


def _lists(chunks: list[Chunk], item_type: ColumnType) -> Column:
    opened = [chunk.open_lists() for chunk in chunks]
    arrays, counts = [each for each, _ in opened], [len(items.values) for _, items in opened]
    values = make_column([items for _, items in opened if len(items.values)], item_type)
    return RaggedColumn(
        values, Offsets(arrays or [_NO_OFFSETS], counts or [0]), item_type.list_size
    )


# Numbers and dates


def concatenated(arrays: Sequence[NDArray[Any]]) -> Column:
    return DenseColumn(arrays[0]) if len(arrays) == 1 else ChunkedColumn(arrays)


def numbers_of(chunk: Chunk, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The chunk as an array of `dtype`, with NaN or NaT for a null. It is a view if it can be."""
    if (own := PLAIN_DTYPES.get(type(chunk.values))) is not None and not chunk.values.null_count:
        return _exactly(chunk, view_of(chunk.values, own), dtype)
    array = decoded(chunk.values)
    if isinstance(array, np.ndarray):
        return _exactly(chunk, array, dtype)
    if not array.null_count:
        return _exactly(chunk, array.to_numpy(zero_copy_only=False), dtype)
    is_null = np.asarray(array.is_null())
    if dtype.kind in "biu":
        problem = f"a null, of which the start of the stream gave no sign; {LOAD_IT}"
        raise chunk.error(int(is_null.argmax()), problem)
    filled = np.full(len(array), "NaT" if dtype.kind in "Mm" else np.nan, dtype)
    if not is_null.all():
        present = np.asarray(array.drop_null())
        filled[~is_null] = _exactly(chunk, present, dtype, ~is_null)
    return filled


def _exactly(
    chunk: Chunk, values: NDArray[Any], dtype: np.dtype[Any], is_present: Any = None
) -> NDArray[Any]:
    """`values` are those of the rows of `chunk` that are present, which is all by default."""
    if values.dtype == dtype:
        return values
    changed = changed_in(values, dtype)
    if not changed.any():
        return values.astype(dtype)
    at = int(changed.argmax())
    row = at if is_present is None else np.flatnonzero(is_present)[at]
    if np.can_cast(values.dtype, dtype) or values.dtype == np.uint64:
        remedy = f"its nulls or other values need; store it in one type, or {LEAVE_IT_OUT}"
    else:
        remedy = f"the start of the stream has; {LOAD_IT}"
    problem = f"{values[at]}, which is too large or too fine for the {dtype} that {remedy}"
    raise chunk.error(row, problem)


# Text and bytes


def _text(arrays: Sequence[Any], is_binary: bool) -> TextColumn:
    buffers, offsets = [], []
    for array in map(decoded, arrays):
        if array.type not in (pa.string(), pa.binary()):
            array = array.cast(pa.large_binary())
        ends = view_of(array, np.int64 if array.type == pa.large_binary() else np.int32, 1)
        # A null is read as empty text, but Arrow lets it have bytes.
        if array.null_count and np.diff(ends)[np.asarray(array.is_null())].any():
            array = array.cast(pa.large_binary()).fill_null(b"")
            ends = view_of(array, np.int64, 1)
        size = int(ends[-1] - ends[0])
        data, start = (array.buffers()[2], int(ends[0])) if size else (b"", 0)
        buffers.append(np.ndarray(size, np.uint8, data, start))
        offsets.append(ends)
    if not buffers:
        buffers, offsets = [np.zeros(0, np.uint8)], [_NO_OFFSETS]
    return TextColumn(buffers, Offsets(offsets, map(len, buffers)), is_binary)


def _categorical(arrays: Sequence[Any], is_binary: bool) -> CategoricalColumn:
    """Each chunk may have a dictionary of its own, so they are merged before labels are made."""
    dictionaries, starts = [pa.nulls(1, pa.large_binary())], []
    start, end, latest = 0, 1, None
    for array in arrays:
        if latest is None or not array.dictionary.equals(latest):
            latest = array.dictionary
            dictionaries.append(decoded(latest).cast(pa.large_binary()))
            start, end = end, end + len(latest)
        starts.append(start)
    # A null comes first, so that its code is 0, and last, where any chunk can refer to it.
    merged = pa.concat_arrays([*dictionaries, dictionaries[0]]).dictionary_encode(
        null_encoding="encode"
    )
    code_of = np.asarray(merged.indices).astype(np.min_scalar_type(len(merged.dictionary)))

    def codes_of(array: Any, start: int) -> NDArray[Any]:
        indices = array.indices
        if indices.null_count:
            indices = indices.cast(pa.int64()).fill_null(len(code_of) - start - 1)
        return code_of[start:].take(np.asarray(indices))

    codes = np.concatenate(list(map(codes_of, arrays, starts)))
    labels = _text([merged.dictionary], is_binary)
    return CategoricalColumn(codes, labels.take(Span(range(labels.length))))


# Python objects


def _objects_of(chunk: Chunk) -> list[Any]:
    """Decimals or times of day. A time with nanoseconds is refused, where `as_py` would cut it."""
    array = decoded(chunk.values)

    if pa.types.is_null(array.type):
        return [None] * len(array)

    def convert(count: int) -> list[Any]:
        return list(array[:count].to_numpy(zero_copy_only=False))

    try:
        return convert(len(array))
    except _UNREADABLE as error:
        raise _unreadable(chunk, first_failure(convert, len(array), _UNREADABLE), error) from None


def _unreadable(chunk: Chunk, row: int, error: Exception) -> Exception:
    return chunk.error(
        row, f"{chunk.values.type}, which Python cannot hold ({error}); {LEAVE_IT_OUT}"
    )


class NestedColumn(ArrayColumn):
    """Structs, maps or inner lists, which become Python objects only in their batch."""

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self.chunks = [chunk.holding(decoded(chunk.values)) for chunk in chunks]
        *starts, self.length = accumulate((len(chunk.values) for chunk in chunks), initial=0)
        self.starts = np.array(starts)
        self.spec = Spec((), np.dtype(object), DENSE)
        self.row_bytes = sum(chunk.values.nbytes for chunk in chunks) // self.length

    def plan(self) -> Plan:
        numbers = RangeCollator(range(1, self.length + 1), self.row_bytes)
        return Plan.call(self._make_objects, Plan.of(numbers))

    def _make_objects(self, numbers: NDArray[np.int64]) -> NDArray[Any]:
        rows = real_rows(numbers)
        in_chunks = self.starts.searchsorted(rows, "right") - 1
        rows -= self.starts[in_chunks]
        batch = aligned_empty(numbers.shape, object)
        batch[len(rows) :] = 0
        for at, (in_chunk, row) in enumerate(zip(in_chunks.tolist(), rows.tolist(), strict=True)):
            chunk = self.chunks[in_chunk]
            try:
                batch[at] = chunk.values[row].as_py()
            except _UNREADABLE as error:
                raise _unreadable(chunk, row, error) from None
        return batch
