"""The types that a column of cells can have, and the error for a cell that does not fit."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from batcher._values.arguments import describe

TOO_LARGE = "an integer too large to keep exactly; pass its type, or text, in record_defaults"

# A `Misfit` does not know its column, so its problem holds this where the column's key belongs.
_KEY_PLACEHOLDER = "{name:"
KEEP_AS_TEXT = f'record_defaults={_KEY_PLACEHOLDER} ""}} keeps the column as text'


class Misfit(Exception):
    """The cell at `index` does not belong in its column.

    The reader turns this into a `DataError` that names the file, line and cell, and then `problem`.
    """

    def __init__(self, index: int, problem: str) -> None:
        self.index = index
        self.problem = problem

    def problem_in(self, key: str | int) -> str:
        return self.problem.replace(_KEY_PLACEHOLDER, f"{{{key!r}:")


class Kind(Enum):
    """What the cells of a column were found to hold. A gap is a missing value.

    The dtype cannot say this: integers and bools with gaps are float64 too, so as to hold NaN, but
    their cells are parsed and checked differently from floats.
    """

    TEXT = auto()
    INTEGER = auto()
    INTEGER_WITH_GAPS = auto()
    FLOAT = auto()
    BOOL = auto()
    BOOL_WITH_GAPS = auto()
    DATE = auto()
    DECLARED = auto()  # Nothing was inferred, because `record_defaults` gave the dtype.


class CellType(NamedTuple):
    kind: Kind
    dtype: np.dtype[Any]
    fill: Any  # This replaces a missing value. If it is None, a missing value is an error.


TEXT = CellType(Kind.TEXT, np.dtype(object), "")
INTEGER = CellType(Kind.INTEGER, np.dtype(np.int64), None)
INTEGER_WITH_GAPS = CellType(Kind.INTEGER_WITH_GAPS, np.dtype(np.float64), np.nan)
FLOAT = CellType(Kind.FLOAT, np.dtype(np.float64), np.nan)
BOOL = CellType(Kind.BOOL, np.dtype(bool), None)
BOOL_WITH_GAPS = CellType(Kind.BOOL_WITH_GAPS, np.dtype(np.float64), np.nan)


def date_type(unit: str) -> CellType:
    return CellType(Kind.DATE, np.dtype(f"datetime64[{unit}]"), "NaT")


def declared_type(entry: Any) -> CellType:
    """Read one entry of `record_defaults` as TensorFlow does.

    A value gives the column its dtype and fills its gaps. A bare dtype allows no gaps.
    """
    default = _unwrap(entry)
    if isinstance(default, str | bytes):
        text = default if isinstance(default, str) else default.decode()
        return CellType(Kind.DECLARED, TEXT.dtype, text)
    if isinstance(default, type | np.dtype):
        dtype = np.dtype(default)
        fill = None
    else:
        dtype = _dtype_of(default)
        fill = default
    if dtype.kind in "OSUT":
        return CellType(Kind.DECLARED, TEXT.dtype, fill)
    if dtype.kind not in "biufM":
        raise TypeError(f"record_defaults must hold numbers, text or dtypes, got {describe(entry)}")
    _check_fits_32_bits(fill)
    return CellType(Kind.DECLARED, dtype.newbyteorder("="), fill)


def _unwrap(entry: Any) -> Any:
    """TensorFlow writes a default as `[value]`, and a required column as an empty list or array."""
    if isinstance(entry, np.ndarray) and entry.size <= 1:
        return entry.flat[0] if entry.size else entry.dtype
    if isinstance(entry, list | tuple) and len(entry) <= 1:
        return entry[0] if entry else np.float32
    return entry


def _dtype_of(value: Any) -> np.dtype[Any]:
    """Python's numbers get 32 bits, as in TensorFlow. A value of an unknown type gets void."""
    if isinstance(value, np.generic):
        return np.dtype(value.dtype)
    dtypes: dict[type, type] = {bool: np.bool_, int: np.int32, float: np.float32}
    return np.dtype(dtypes.get(type(value), np.void))


def _check_fits_32_bits(fill: Any) -> None:
    if type(fill) is int and not -(2**31) <= fill < 2**31:
        raise ValueError(f"record_defaults has {fill}, which is not an int32; pass np.int64 of it")
    if type(fill) is float and float(np.finfo(np.float32).max) < abs(fill) < np.inf:
        raise ValueError(
            f"record_defaults has {fill}, which is not a float32; pass np.float64 of it"
        )
