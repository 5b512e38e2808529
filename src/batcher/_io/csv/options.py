"""Checking the arguments that only `read_csv` has."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from batcher._io.csv.conversion import CellType
from batcher._values.arguments import describe

CHARACTER = r"[^\r\n\0\x80-\U0010ffff]"
# The pattern that each argument must match if it is given, and how an error says so.
MARKS = {
    "delimiter": (r"(?!\\[st])[^\r\n\0]+", "plain text and no pattern; ' ' stands for any spaces"),
    "decimal": (f'(?!"){CHARACTER}', "one ASCII character, not a quote"),
    "quotechar": (rf"infer|(?!\s){CHARACTER}", "one ASCII character, None or 'infer'"),
    "date_format": ("(?s).*", "like '%d/%m/%Y'"),
}
# Python's numbers get 32 bits, as in TensorFlow.
DEFAULT_DTYPES: dict[type, type] = {bool: np.bool_, int: np.int32, float: np.float32}


def check_marks(delimiter: Any, decimal: Any, quotechar: Any, date_format: Any) -> None:
    for name, mark in zip(MARKS, [delimiter, decimal, quotechar, date_format], strict=True):
        pattern, expected = MARKS[name]
        is_left_out = mark is None and name != "decimal"
        if not is_left_out and not (isinstance(mark, str) and re.fullmatch(pattern, mark)):
            error = TypeError if name == "date_format" else ValueError
            raise error(f"{name} must be {expected}, got {describe(mark)}")
    if quotechar and quotechar.replace("infer", '"') in (delimiter or ",;|:"):
        raise ValueError(f"a delimiter cannot hold the quotechar, which is {quotechar!r}")


def check_header(header: Any) -> bool | None:
    """Integers are refused, because header=0 would be False here but means True in pandas."""
    if not isinstance(header, bool | np.bool_) and str(header) != "infer":
        raise ValueError(f"header must be True, False or 'infer', got {describe(header)}")
    return None if isinstance(header, str) else bool(header)


def check_na_values(na_values: Any) -> list[str]:
    """Return the texts that stand for a missing value."""
    if isinstance(na_values, str | int | float | np.number | None):
        na_values = [] if na_values is None else [na_values]
    if isinstance(na_values, Mapping | bytes) or not isinstance(na_values, Iterable):
        raise TypeError(f"na_values must be a str or a list of them, got {describe(na_values)}")
    values = list(na_values)
    # Text and long integers are matched by spelling, so a whole number is listed as 9 and as 9.0.
    numbers: list[Any] = [n for n in values if isinstance(n, int | float | np.number)]
    whole = [int(n) for n in numbers if abs(float(n)) < 2**64 and n == int(n)]
    return [*map(str, values), *map(str, whole), *(f"{n}.0" for n in whole)]


def declared_type(entry: Any) -> CellType:
    """Read one entry of `record_defaults`: a value that fills gaps, or a dtype that allows none."""
    fill = entry
    # TensorFlow writes a default as `[value]`, and a required column as an empty list or array.
    if isinstance(entry, np.ndarray) and entry.size <= 1:
        fill = entry.flat[0] if entry.size else entry.dtype
    elif isinstance(entry, list | tuple) and len(entry) <= 1:
        fill = entry[0] if entry else np.float32
    if isinstance(fill, type | np.dtype):
        dtype, fill = np.dtype(fill), None
    elif isinstance(fill, str | bytes):
        dtype, fill = np.dtype(object), fill if isinstance(fill, str) else fill.decode()
    else:
        dtype = np.dtype(DEFAULT_DTYPES.get(type(fill), np.void))
        dtype = fill.dtype if isinstance(fill, np.generic) else dtype
    if dtype.kind not in "biufMOSUT":
        raise TypeError(f"record_defaults must hold numbers, text or dtypes, got {describe(entry)}")
    if type(fill) is int and not -(2**31) <= fill < 2**31:
        raise ValueError(f"record_defaults has {fill}, which is not an int32; pass np.int64 of it")
    if type(fill) is float and float(np.finfo(np.float32).max) < abs(fill) < np.inf:
        raise ValueError(f"record_defaults has {fill}, which is no float32; pass np.float64 of it")
    dtype = np.dtype(object) if dtype.kind in "SUT" else dtype.newbyteorder("=")
    return CellType(None, dtype, fill)
