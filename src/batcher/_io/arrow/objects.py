"""Python objects as an Arrow array, for pandas' columns of objects and for unusual JSON."""

from __future__ import annotations

import sys
from datetime import datetime
from typing import Any

import numpy as np

from batcher._io.arrow import pa
from batcher._io.arrow.chunks import LEAVE_IT_OUT, Chunk, first_failure
from batcher._values.arguments import describe
from batcher._values.foreign import is_null

# Values of one family can share a column. pyarrow would mix others too, by changing them: it makes
# bytes of text, a number of a bool, and a day of a time.
FAMILIES = (bool, np.bool_), (int, float, np.number), (list, tuple, np.ndarray), str, dict, datetime
_REFUSALS = pa.ArrowException, OverflowError, TypeError, ValueError, RecursionError


def from_objects(chunk: Chunk) -> Chunk:
    """Convert a chunk whose values are a list or an array of objects. NaN is a null among them."""
    values = chunk.values

    def convert(count: int) -> Any:
        return pa.array(values[:count], from_pandas=True)

    _check_one_family(chunk)
    try:
        return chunk.holding(convert(len(values)))
    except _REFUSALS as error:
        row = first_failure(convert, len(values), _REFUSALS)
        raise _misfit(chunk, row, f"which its column cannot hold ({error})") from None


def _check_one_family(chunk: Chunk) -> None:
    family_of = {kind: _family(kind) for kind in set(map(type, chunk.values)) - {type(None)}}
    if len(set(family_of.values())) < 2:
        return
    no_time = getattr(sys.modules.get("pandas"), "NaT", None)
    first = None
    for row, value in enumerate(chunk.values):
        if not is_null(value) and value is not no_time:
            first = value if first is None else first
            if family_of[type(value)] != family_of[type(first)]:
                raise _misfit(chunk, row, f"after {describe(first)}")


def _family(kind: type) -> Any:
    return next((family for family in FAMILIES if issubclass(kind, family)), kind)


def _misfit(chunk: Chunk, row: int, cause: str) -> Exception:
    remedy = f"give the column one type, such as text, or {LEAVE_IT_OUT}"
    return chunk.error(row, f"{describe(chunk.values[row])}, {cause}; {remedy}")
