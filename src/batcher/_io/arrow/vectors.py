"""Stacking several columns, and lists of one length, into a column of vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column
from batcher._columns.dense import array_column
from batcher._core import Span
from batcher._io.arrow.chunks import Chunk
from batcher._io.arrow.columns import concatenated, make_column, numbers_of
from batcher._io.arrow.types import ColumnType
from batcher._values.exactness import beyond
from batcher.errors import DataError

# Columns are stacked this many bytes at a time, so that the rows being filled stay in cache.
STACKED_BYTES = 1 << 19
FEWEST_STACKED_ROWS = 1024

_BESIDE = "beside the others in a tuple or dict"


class Member(NamedTuple):
    """A column in a vector, where it takes `width` places."""

    key: str | int
    column_type: ColumnType
    width: int
    chunks: list[Chunk]


def make_vectors(members: Sequence[Member], source: str) -> Column:
    """Several columns are copied into one array. A column that is alone stays where it is."""
    dtype = _common_dtype(members, source)
    rows = sum(len(chunk.values) for chunk in members[0].chunks)
    bounds = list(accumulate((member.width for member in members), initial=0))
    matrices = [_matrices(member, dtype) for member in members]
    if len(members) == 1 and dtype != object and rows and bounds[-1]:
        return concatenated(list(matrices[0]))

    stacked = np.empty((rows, bounds[-1]), dtype)
    step = max(FEWEST_STACKED_ROWS, STACKED_BYTES // max(1, stacked[:1].nbytes))
    unused = [stacked[:0]] * len(members)  # These rows of each member's latest chunk come next.
    start = 0
    while start < rows:
        pairs = zip(unused, matrices, strict=True)
        unused = [rest if len(rest) else next(following) for rest, following in pairs]
        count = min(step, *map(len, unused))
        for rest, (left, right) in zip(unused, pairwise(bounds), strict=True):
            stacked[start : start + count, left:right] = rest[:count]
        unused, start = [rest[count:] for rest in unused], start + count
    return array_column(stacked)


def _common_dtype(members: Sequence[Member], source: str) -> np.dtype[Any]:
    first = members[0]
    for member in members:
        if _family(member.column_type.dtype) != _family(first.column_type.dtype):
            raise DataError(
                f"{source}: column {member.key!r} holds {member.column_type}, so it cannot be in "
                f"one vector with {first.key!r}, which holds {first.column_type}; list only "
                f"integers and floats together, and put the rest {_BESIDE}"
            )
    return np.result_type(*{member.column_type.dtype for member in members})


def _family(dtype: np.dtype[Any]) -> str:
    return dtype.kind if dtype.kind in "OMm" else "number"


def _matrices(member: Member, dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    """Each chunk as an array with a row for each of its rows, whose values `dtype` keeps."""
    for chunk in member.chunks:
        items = _items(chunk, member.width) if member.column_type.is_list else chunk
        if not member.width:
            values = np.empty(0, dtype)
        elif dtype == object:
            objects = make_column([items], member.column_type._replace(is_list=False))
            values = objects.take(Span(range(objects.length)))
        else:
            values = numbers_of(items, member.column_type.dtype)
        if values.dtype != dtype and (unfit := beyond(values, dtype)).any():
            at = int(unfit.argmax())
            problem = f"{values[at]}, which would change in a vector of {dtype}; put it {_BESIDE}"
            raise items.error(at, problem)
        yield values.reshape(len(chunk.values), member.width)


def _items(chunk: Chunk, width: int) -> Chunk:
    offsets, items = chunk.open_lists()
    lengths = np.diff(offsets)
    if (is_odd := lengths != width).any():
        row = int(is_odd.argmax())
        raise chunk.error(
            row,
            f"{lengths[row]} values, but {width} in its first row, so it cannot be in a vector; "
            f"put it {_BESIDE}",
        )
    return items
