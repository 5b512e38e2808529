"""The values that a change of dtype would round, or wrap around."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Above this, two integers can share a float64.
LARGEST_EXACT = 2**53 - 1
# numpy overflows when it rounds a date that is nearer to the end of int64 than this.
LAST_TICK = 2**63 - 2**48


def beyond(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[np.bool_]:
    """Which of `values` are too large for `dtype`: integers for float64, or dates for a unit."""
    if values.dtype.kind in "Mm" and values.dtype != np.result_type(values.dtype, dtype):
        low, high = np.array([-LAST_TICK, LAST_TICK], dtype).astype(values.dtype)
        return np.asarray((values <= low) | (values > high))
    if values.dtype.kind in "iu" and values.itemsize == 8 and dtype.kind == "f":
        return (values < -LARGEST_EXACT) | (values > LARGEST_EXACT)
    return np.zeros(len(values), bool)


def rounded_in_float64(integers: NDArray[Any]) -> NDArray[np.bool_]:
    """A mask of the `integers` that float64 cannot hold exactly."""
    floats = integers.astype(np.float64)
    overflows = floats >= float(np.iinfo(integers.dtype).max + 1)
    return np.asarray(
        overflows | (np.where(overflows, 0, floats).astype(integers.dtype) != integers)
    )


def changed_by(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Those of `values` that become other integers or dates in `dtype`, which is a wider one."""
    if values.dtype.kind in "iu" and dtype.kind in "fc":
        return np.asarray(values[rounded_in_float64(values)])
    return np.asarray(values[beyond(values, dtype)] if values.dtype.kind in "Mm" else np.empty(0))


def changed_in(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[np.bool_]:
    """A mask of the `values` that `dtype` does not keep, whether it is wider or narrower."""
    if values.dtype.kind in "iu" and dtype == np.float64:
        return rounded_in_float64(values)
    if np.can_cast(values.dtype, dtype):
        return beyond(values, dtype)
    with np.errstate(all="ignore"):
        kept = values.astype(dtype)
    return np.asarray((kept != values) & (kept == kept))  # NaN and NaT are kept if they stay so.
