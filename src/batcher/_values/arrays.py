"""Converts what users pass to arrays, and refuses whatever would be silently misread."""

from __future__ import annotations

import sys
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._values.arguments import LARGEST, describe
from batcher._values.bfloat16 import bfloat16, is_bfloat16
from batcher._values.exactness import changed_by
from batcher._values.foreign import (
    as_matrix,
    from_column,
    is_column,
    is_instance,
    is_null,
    is_other_table,
    is_sequence,
)
from batcher._values.structure import check_depth

NUMBERS = (int, float, complex, np.number, np.bool_)
_FOR_WHOLE_ROWS = "Dataset.from_sequence takes an object whose items are whole rows"


def as_array(value: Any, name: str) -> NDArray[Any]:
    """An array with at least one axis."""
    array = to_numpy(value, name)
    if array is None and is_other_table(value):
        raise TypeError(f"{name} is a table, {type(value).__name__}; pass it to Dataset.from_table")
    if array is None or not array.ndim:
        gives_rows = array is None and is_sequence(value) and not isinstance(value, str | bytes)
        raise TypeError(
            f"{name} must be an array, list or range with one entry per row, got {describe(value)}"
            + (f"; {_FOR_WHOLE_ROWS}" if gives_rows else "")
        )
    return array


def one_per_row(value: Any, name: str, rows: int) -> NDArray[Any]:
    array = as_array(list(value) if isinstance(value, tuple) else value, name)
    if array.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"{name} must have one value for each of the {rows} rows, got shape {array.shape}"
        )
    return array.reshape(rows)


def to_numpy(value: Any, name: str) -> NDArray[Any] | None:
    """`value` as an array, with no copy if that is possible. None if it is not array-like."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, list):
        return _from_list(value, name)
    if is_instance(value, "numpy.ma", "MaskedArray"):
        raise TypeError(
            f"{name} is a masked array, whose mask would be lost; pass its filled() values, "
            "and np.ma.getmaskarray() of it as another column"
        )
    if is_instance(value, "torch", "Tensor"):
        return _from_tensor(value, name)
    if hasattr(value, "columns") and hasattr(value, "__array__"):
        return as_matrix(value, name)
    if is_column(value):
        return from_column(value, name)
    if isinstance(value, range):
        return np.asarray(checked_range(value, name), np.int64)
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return np.asarray(value)
    return None


def is_sparse(value: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def checked_range(values: range, name: str) -> range:
    ends = (values[0], values[-1]) if values else ()
    if values[LARGEST:] or not all(-LARGEST - 1 <= end <= LARGEST for end in ends):
        raise ValueError(f"{name} is {values}, but must have under 2**63 values, all within int64")
    return values


def _from_tensor(tensor: Any, name: str) -> NDArray[Any]:
    if tensor.device.type != "cpu":
        raise TypeError(f"{name} is a tensor on {tensor.device}; move it with .cpu()")
    torch = sys.modules["torch"]
    try:
        if tensor.dtype == torch.bfloat16:
            bits = tensor.detach().view(torch.int16)
            return np.asarray(bits.numpy(force=True)).view(bfloat16())
        return np.asarray(tensor.numpy(force=True))
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"{name} is a tensor that numpy cannot hold ({error}); "
            "convert it first, as with .float() or .to_dense()"
        ) from None


def _from_list(values: list[Any], name: str) -> NDArray[Any]:
    shape, items = _flatten_list(values, name)
    kinds = set(map(type, items))

    def all_are(expected: type | tuple[type, ...]) -> bool:
        return all(issubclass(kind, expected) for kind in kinds)

    if all_are(NUMBERS):
        return _from_numbers(items, kinds, name).reshape(shape)
    if all_are(str) or all_are(bytes):
        return object_array(items).reshape(shape)
    if all_are(np.datetime64):
        return _from_dates(items, name).reshape(shape)
    if any(hasattr(kind, "shape") and not issubclass(kind, np.generic) for kind in kinds):
        raise TypeError(
            f"{name} is a list of arrays, which is ambiguous; pass a tuple for several columns, "
            "np.stack() for rows of one shape, or Ragged.from_rows() for rows of differing "
            f"lengths; {_FOR_WHOLE_ROWS}"
        )
    family = next((kind for kind in (NUMBERS, str, bytes) if isinstance(items[0], kind)), ())
    odd = next(i for i, item in enumerate(items) if not isinstance(item, family))
    place = "".join(f"[{i}]" for i in np.unravel_index(odd, shape))
    raise TypeError(
        f"{name} must hold only numbers, only text or only bytes, got a list of "
        f"{' and '.join(sorted(kind.__name__ for kind in kinds))} in which {name}{place} is "
        f"{describe(items[odd])}; convert the values, or pass np.array(values, dtype=object) to "
        f"keep them as they are; {_FOR_WHOLE_ROWS}"
    )


def _flatten_list(values: list[Any], name: str) -> tuple[list[int], list[Any]]:
    """The shape of nested lists, and their innermost items. Uneven lengths are an error."""
    shape: list[int] = []
    first: Any = values
    while isinstance(first, list | tuple):
        check_depth(len(shape))
        shape.append(len(first))
        first = first[0] if first else None
    for axis, length in enumerate(shape[1:], 1):
        for i, item in enumerate(values):
            if not isinstance(item, list | tuple) or len(item) != length:
                place = "".join(f"[{i}]" for i in np.unravel_index(i, shape[:axis]))
                raise ValueError(
                    f"{name} has rows of differing lengths: expected {length} values, but "
                    f"{name}{place} is {describe(item)}; pass Ragged.from_rows() of it"
                )
        values = list(chain.from_iterable(values))
    return shape, values


def _from_numbers(numbers: list[Any], kinds: set[type], name: str) -> NDArray[Any]:
    array = np.array(numbers)
    if array.dtype.kind in "fcO" or (int in kinds and array.dtype.kind == "u"):
        # numpy turns to uint64, float64 or object when integers do not fit together.
        exact = LARGEST if kinds <= {int, bool} else 2**53
        for number in numbers if any(issubclass(kind, int | np.integer) for kind in kinds) else ():
            if isinstance(number, int | np.integer) and abs(int(number)) > exact:
                raise ValueError(
                    f"{name} holds {describe(number)}, which neither int64 nor float64 keeps "
                    "exactly here; pass an array of the dtype that you want"
                )
    return array


def _from_dates(dates: list[np.datetime64], name: str) -> NDArray[Any]:
    """An array of `dates`, in the finest unit among them.

    numpy picks that unit even if the coarser dates overflow it, so those are checked first.
    """
    units = {date.dtype for date in dates}
    finest = np.result_type(*units)
    for unit in units - {finest}:
        coarse = np.array([date for date in dates if date.dtype == unit])
        if len(unfit := changed_by(coarse, finest)):
            raise ValueError(
                f"{name} holds {unfit[0]}, which does not fit the {finest} of its other dates; "
                "pass an array of the unit that you want"
            )
    return np.array(dates)


def object_array(values: list[Any]) -> NDArray[Any]:
    """An array with one entry for each of `values`, even if they are sequences."""
    return np.fromiter(values, object, len(values))


def ranges(
    starts: NDArray[np.int64], counts: NDArray[np.int64], step: int = 1
) -> NDArray[np.int64]:
    """The `counts[i]` numbers from `starts[i]` on and `step` apart, for each i in turn."""
    numbers = np.arange(0, counts.sum() * step, step, dtype=np.int64)
    numbers += np.repeat(starts - (np.cumsum(counts) - counts) * step, counts)
    return numbers


def positions_in(indices: Any, length: int) -> NDArray[np.int64]:
    """A private copy of `indices`, checked against `length`, with negative ones wrapped."""
    array = np.asarray(indices)
    huge = array.dtype == object and all(isinstance(index, int) for index in array.flat)
    if is_instance(indices, "numpy.ma", "MaskedArray") or not (
        array.dtype.kind in "iu" or huge or not array.size
    ):
        raise TypeError(f"indices must be integers, got {describe(indices)}")
    for index in map(int, (array.min(), array.max()) if array.size else ()):
        if not -length <= index < length:
            raise IndexError(f"index {index} is out of range for {length} rows")
    positions = array.astype(np.int64, order="C")
    positions[positions < 0] += length
    return positions


def blank_of(array: NDArray[Any]) -> Any:
    """The value that pads `array`, which is zero or empty text."""
    if array.dtype == object:
        for value in array.flat:
            if isinstance(value, str | bytes):
                return "" if isinstance(value, str) else b""
            # A null or a float may stand for missing text, so the search goes on past it.
            if not (is_null(value) or isinstance(value, float)):
                break
    return np.zeros((), array.dtype)


def fill_value(value: Any, like: NDArray[Any], name: str, remedy: str = "pass another") -> Any:
    """`value` as a scalar of the dtype of `like`, which must hold it. Floats may be rounded."""
    dtype = like.dtype
    is_text = isinstance(value, str | bytes)
    if dtype == object and (is_text or not isinstance(blank_of(like), str | bytes)):
        return object_array([value]).reshape(())
    if np.ndim(value) or is_text != (dtype.kind in "OSUT"):
        wanted = "text" if dtype == object else dtype
        raise TypeError(f"{name} must be one value of {wanted}, got {describe(value)}")
    try:
        if np.asarray(value).dtype.kind in "Mm" and len(changed_by(np.array([value]), dtype)):
            raise OverflowError
        with np.errstate(all="ignore"):
            held = np.asarray(value).astype(dtype)
        is_float = dtype.kind in "fc" or is_bfloat16(dtype)
        rounded = is_float and np.isfinite(held) == np.isfinite(value)
        if rounded or dtype.kind in "mM" or held.item() == value:
            return held
    except (TypeError, OverflowError):
        pass
    raise ValueError(f"{name} is {value!r}, which {dtype} cannot hold; {remedy}")
