"""Python objects as an Arrow array, for pandas' columns of objects and for unusual JSON."""

from __future__ import annotations

import sys
from datetime import datetime
from itertools import chain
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

    def convert(count: int) -> Any:
        values = chunk.values[:count]
        return pa.array(values, _type_of_objects(values), from_pandas=True)

    try:
        return chunk.holding(convert(len(chunk.values)))
    except _REFUSALS as error:
        row = first_failure(convert, len(chunk.values), _REFUSALS)
        raise chunk.error(
            row,
            f"{describe(chunk.values[row])}, which its column cannot hold ({error}); mend it, give "
            f"the column one type, such as text, or {LEAVE_IT_OUT}",
        ) from None


def _type_of_objects(values: Any) -> Any:
    """None, unless pyarrow would infer too coarse a type. Mixed families, at any depth, raise."""
    kinds = set(map(type, values)) - {type(None)}
    if len(set(map(_family, kinds))) > 1:
        no_time = getattr(sys.modules.get("pandas"), "NaT", None)
        values = [value for value in values if not is_null(value) and value is not no_time]
        kinds = set(map(type, values))
        if len(set(map(_family, kinds))) > 1:
            raise TypeError(f"it would mix {' and '.join(sorted(kind.__name__ for kind in kinds))}")
    if kinds & {list, tuple}:
        lists = (value for value in values if isinstance(value, list | tuple))
        _type_of_objects(list(chain.from_iterable(lists)))
    if dict in kinds:
        dicts = [value for value in values if isinstance(value, dict)]
        for key in set().union(*dicts):
            _type_of_objects([each.get(key) for each in dicts])
    has_times = any(hasattr(kind, "nanosecond") for kind in kinds)
    is_fine = has_times and any(getattr(value, "nanosecond", 0) > 0 for value in values)
    return pa.timestamp("ns") if is_fine else None


def _family(kind: type) -> Any:
    return next((family for family in FAMILIES if issubclass(kind, family)), kind)
