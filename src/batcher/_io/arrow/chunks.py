"""A run of one column's rows, which knows where they came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._io.arrow import pa, pc
from batcher.errors import DataError
from batcher.ragged import offsets_of

LEAVE_IT_OUT = "leave it out of `columns`"


class Chunk(NamedTuple):
    """`values` are an Arrow array, or a numpy array of numbers or dates.

    `place(row)` says where a row is, such as "a.csv: line 7". Only an error calls it.
    """

    values: Any
    key: str | int
    place: Callable[[int], str]
    first_row: int = 0

    def holding(self, values: Any) -> Chunk:
        """The same rows, with their values in another form."""
        return Chunk(values, self.key, self.place, self.first_row)

    def error(self, row: int, problem: str) -> DataError:
        place = self.place(self.first_row + int(row))
        return DataError(f"{place}, column {self.key!r} holds {problem}")

    def first_value(self) -> int:
        """The first row that is not null."""
        return int(np.argmax(self.values.is_valid()))

    def first_null(self) -> int:
        return int(np.argmax(decoded(self.values).is_null()))

    def split(self) -> list[Chunk]:
        """A chunk for each that has rows, if `values` are a chunked array."""
        chunks, first_row = [], self.first_row
        for values in getattr(self.values, "chunks", [self.values]):
            if length := len(values):
                chunks.append(Chunk(values, self.key, self.place, first_row))
                first_row += length
        return chunks

    def field(self, path: Sequence[str]) -> Chunk:
        """A field of nested structs. It is null where a struct is, and where one lacks it."""
        values = self.values
        for name in path:
            values = decoded(values)
            if not (pa.types.is_struct(values.type) or values.null_count == len(values)):
                problem = f"{values.type}, which has no field {name!r}; {LEAVE_IT_OUT}"
                raise self.error(self.holding(values).first_value(), problem)
            at = values.type.get_field_index(name) if pa.types.is_struct(values.type) else -1
            values = pa.nulls(len(values)) if at < 0 else pc.struct_field(values, [at])
        return self.holding(values)

    def open_lists(self) -> tuple[NDArray[Any], Chunk]:
        """The offsets of a chunk of lists, and their items. A null list is an empty one."""
        lists = decoded(self.values)
        if pa.types.is_null(lists.type):
            return np.zeros(len(lists) + 1, np.int32), self.holding(lists[:0])
        if isinstance(lists.type, pa.ListType | pa.LargeListType) and not lists.null_count:
            offsets = view_of(lists.offsets, f"i{lists.offsets.type.byte_width}")
        elif isinstance(lists.type, pa.FixedSizeListType) and not lists.null_count:
            offsets = np.arange(len(lists) + 1, dtype=np.int64) * lists.type.list_size
        else:
            offsets = offsets_of(pc.list_value_length(lists).fill_null(0).to_numpy())
        place, first_row = self.place, self.first_row

        def place_of_item(item: int) -> str:
            return place(first_row + int(offsets.searchsorted(offsets[0] + item, "right")) - 1)

        return offsets, Chunk(lists.flatten(), self.key, place_of_item)

    def has_nulls(self) -> bool:
        is_plain = isinstance(self.values, (np.ndarray, pa.NumericArray))
        return bool(getattr(self.values if is_plain else decoded(self.values), "null_count", 0))


def unwrapped(array: Any) -> Any:
    """An extension type, such as JSON or a tensor, is read as the type that holds it."""
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def decoded(array: Any) -> Any:
    """The values under any extension, dictionary or run-end encoding."""
    array = unwrapped(array)
    if isinstance(array, pa.DictionaryArray):
        return decoded(array.dictionary_decode())
    return pc.run_end_decode(array) if isinstance(array, pa.RunEndEncodedArray) else array


def view_of(array: Any, dtype: Any, extra: int = 0) -> NDArray[Any]:
    """The buffer of values or offsets of an Arrow array, with `extra` entries after its rows."""
    dtype = np.dtype(dtype)
    return np.ndarray(len(array) + extra, dtype, array.buffers()[1], array.offset * dtype.itemsize)


def first_failure(attempt: Callable[[int], object], count: int, errors: Any) -> int:
    """The first bad one of `count` rows, where `attempt(n)` raises if the first `n` hold one.

    It is found by bisection, because pyarrow does not say which row it could not take.
    """
    good, bad = 0, count
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            attempt(middle)
            good = middle
        except errors:
            bad = middle
    return good


def until_bad_row(convert_first: Callable[[int], Any], count: int) -> Iterator[Any]:
    """Yield `convert_first(count)`, or the rows before the first bad one and then its error."""
    try:
        data = convert_first(count)
    except DataError:
        good = first_failure(convert_first, count, DataError)
        yield convert_first(good)
        data = convert_first(good + 1)
    yield data
