"""`Ragged`: rows that differ in length."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from batcher._core import aligned_empty
from batcher._values.arguments import describe, optional_integer
from batcher._values.arrays import as_array, blank_of, fill_value, positions_in, ranges
from batcher._values.exactness import changed_by
from batcher._values.foreign import is_instance

__all__ = ["Ragged"]


class Ragged:
    """A column of rows that differ in length, such as the tokens of texts.

    Row `i` is `values[offsets[i]:offsets[i + 1]]`. An integer index gives one row as an array, and
    a slice or an array of positions gives a `Ragged`.

    Parameters
    ----------
    values
        An array of all the rows, end to end along its first axis.
    offsets
        Integers that go from 0 to `len(values)` and never fall, one more than there are rows.

    Examples
    --------
    >>> from batcher import Ragged
    >>> tokens = Ragged([1, 2, 3, 4], [0, 3, 3, 4])
    >>> [row.tolist() for row in tokens]
    [[1, 2, 3], [], [4]]
    """

    __slots__ = ("_offsets", "_values")

    def __init__(self, values: Any, offsets: Any) -> None:
        # A tensor is copied, because its memory can move from under a view of it.
        values, offsets = (
            each.clone() if is_instance(each, "torch", "Tensor") else each
            for each in (values, offsets)
        )
        self._values = as_array(values, "values")
        self._offsets = checked_offsets(as_array(offsets, "offsets"), len(self._values), "offsets")

    @staticmethod
    def from_rows(rows: Iterable[Any], dtype: DTypeLike | None = None) -> Ragged:
        """Make a `Ragged` by copying separate rows.

        Parameters
        ----------
        rows
            Arrays or lists, which may differ only in their first axis.
        dtype
            The dtype of the values. The default is the common dtype of the rows that are not empty.

        Examples
        --------
        >>> from batcher import Ragged
        >>> Ragged.from_rows([[1, 2, 3], [], [4]], "int32")
        <Ragged of 3 rows, values int32[4]>
        """
        if not isinstance(rows, Iterable):
            raise TypeError(f"rows must be a list of arrays or of lists, got {describe(rows)}")
        arrays = [
            as_array(list(row) if isinstance(row, tuple) else row, f"rows[{i}]")
            for i, row in enumerate(rows)
        ]
        filled = {i: array for i, array in enumerate(arrays) if len(array)}
        first = next(iter(filled.values()), arrays[0] if arrays else np.empty(0))
        for i, array in filled.items():
            if array.shape[1:] != first.shape[1:]:
                raise ValueError(
                    f"rows may differ only in their first axis, but rows[{i}] has shape "
                    f"{array.shape} after one of {first.shape}"
                )
            if array.dtype != first.dtype and dtype is None and not _mix_well(array, first):
                raise TypeError(
                    f"rows[{i}] has dtype {array.dtype} after a row of {first.dtype}; "
                    "convert the rows, or pass the dtype that you want"
                )
            if dtype is not None and np.dtype(dtype).kind in "iu" and array.dtype.kind in "iuf":
                _check_kept(array, np.dtype(dtype), i)
        if dtype is None and len(dtypes := {array.dtype for array in filled.values()}) > 1:
            _check_common_dtype(filled, np.result_type(*dtypes))
        values = np.concatenate(list(filled.values()) or [first], dtype=dtype, casting="unsafe")
        return unchecked_ragged(values, offsets_of([len(array) for array in arrays]))

    @property
    def values(self) -> NDArray[Any]:
        """The rows, end to end.

        Examples
        --------
        >>> from batcher import Ragged
        >>> Ragged.from_rows([[1, 2, 3], [], [4]]).values
        array([1, 2, 3, 4])
        """
        return self._values

    @property
    def offsets(self) -> NDArray[np.int64]:
        """Where each row starts in `values`, and then where the last one ends.

        Examples
        --------
        >>> from batcher import Ragged
        >>> Ragged.from_rows([[1, 2, 3], [], [4]]).offsets
        array([0, 3, 3, 4])
        """
        return self._offsets

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The length of each row.

        Examples
        --------
        >>> from batcher import Ragged
        >>> Ragged.from_rows([[1, 2, 3], [], [4]]).lengths
        array([3, 0, 1])
        """
        return self._offsets[1:] - self._offsets[:-1]

    def to_dense(self, fill: Any = 0, *, length: int | None = None) -> NDArray[Any]:
        """Return the rows as one array, each padded at its end.

        Parameters
        ----------
        fill
            The value to pad with. For text, the default pads with empty strings.
        length
            The length to pad to, by default that of the longest row. A longer row is a
            `ValueError`.

        Examples
        --------
        >>> from batcher import Ragged
        >>> Ragged.from_rows([[1, 2, 3], [], [4]]).to_dense(-1).tolist()
        [[1, 2, 3], [-1, -1, -1], [4, -1, -1]]
        """
        values, lengths = self._values, self.lengths
        longest = int(lengths.max(initial=0))
        length = longest if length is None else optional_integer("length", length)
        assert length is not None
        if longest > length:
            row = (lengths > length).argmax()
            raise ValueError(f"row {row} has {lengths[row]} values, more than length={length}")
        dense = aligned_empty((len(self), length, *values.shape[1:]), values.dtype)
        default = isinstance(fill, int) and fill == 0
        dense[...] = blank_of(values) if default else fill_value(fill, values, "fill")
        dense[np.arange(length) < lengths[:, None]] = values
        return dense

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self._values[start:stop] for start, stop in pairwise(self._offsets.tolist()))

    def __getitem__(self, index: Any) -> Any:
        """One row as an array, or with a slice or an index array, a `Ragged` of several."""
        if isinstance(index, int | np.integer):
            if not -len(self) <= index < len(self):
                raise IndexError(f"index {index} is out of range for {len(self)} rows")
            row = operator.index(index) % len(self)
            return self._values[self._offsets[row] : self._offsets[row + 1]]
        if isinstance(index, tuple):
            raise TypeError("a Ragged takes one index; use ragged[row][item]")
        if isinstance(index, slice):
            index = np.arange(*index.indices(len(self)))
        rows = positions_in(index, len(self)).ravel()
        starts = self._offsets[rows]
        lengths = self._offsets[rows + 1] - starts
        return unchecked_ragged(self._values[ranges(starts, lengths)], offsets_of(lengths))

    def __array__(self, *_: object, **__: object) -> NDArray[Any]:
        raise TypeError("a Ragged is not an array; use its to_dense(), or padded_batch")

    def __reduce__(self) -> tuple[Any, ...]:
        return Ragged, (self._values, self._offsets)

    def __repr__(self) -> str:
        return (
            f"<Ragged of {len(self)} rows, values {self._values.dtype}{list(self._values.shape)}>"
        )


def unchecked_ragged(values: NDArray[Any], offsets: NDArray[np.int64]) -> Ragged:
    """A `Ragged` of arrays that are known to fit each other, made without looking at them."""
    ragged = object.__new__(Ragged)
    ragged._values, ragged._offsets = values, offsets
    return ragged


def offsets_of(lengths: ArrayLike) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def checked_offsets(offsets: NDArray[Any], value_count: int, name: str) -> NDArray[np.int64]:
    if offsets.dtype.kind not in "iu" and offsets.size:
        raise TypeError(f"{name} must be integers, got {describe(offsets)}")
    if offsets.ndim != 1 or not offsets.size or offsets[0] != 0:
        start = f"starting at {offsets[0]}" if offsets.size else "empty"
        raise ValueError(
            f"{name} must be a vector that starts at 0, got {describe(offsets)}, {start}"
        )
    wrong = (offsets[1:] < offsets[:-1]) | (offsets[1:] > value_count)
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(
            f"{name} must not fall, or pass the {value_count} values, but row {row} runs from "
            f"{offsets[row]} to {offsets[row + 1]}"
        )
    if offsets[-1] != value_count:
        raise ValueError(f"{name} must end at the {value_count} values, but end at {offsets[-1]}")
    return np.require(offsets, np.int64, ["C", "A"])


def _check_kept(row: NDArray[Any], dtype: np.dtype[Any], number: int) -> None:
    if row.dtype != dtype:
        with np.errstate(invalid="ignore"):
            changed = row.astype(dtype) != row
        if changed.any():
            raise ValueError(f"rows[{number}] holds {row[changed][0]}, which {dtype} cannot hold")


def _check_common_dtype(rows: dict[int, NDArray[Any]], dtype: np.dtype[Any]) -> None:
    for number, row in rows.items():
        if len(changed := changed_by(row, dtype)):
            raise ValueError(
                f"rows[{number}] holds {changed[0]}, which would change among rows of {dtype}; "
                "convert the rows, or pass the dtype that you want"
            )


def _mix_well(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Whether numpy's common dtype keeps numbers as numbers, and integers as integers."""
    kinds = {a.dtype.kind, b.dtype.kind}
    if kinds == {"i", "u"}:
        return np.result_type(a, b).kind == "i"
    return len(kinds) == 1 or kinds <= set("biufc")
