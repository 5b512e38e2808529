"""Spark's INT96 times, which pyarrow lets wrap around when they do not fit their unit.

Each is read twice: in nanoseconds, which may wrap, and in milliseconds, which never do.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from batcher._values.arguments import LARGEST

INT96_UNITS = "s", "ms", "us", "ns"


def misread_time(
    nanoseconds: NDArray[np.int64], milliseconds: NDArray[np.int64], unit: str, writer: str
) -> str | None:
    """Describe the first time that `unit` would misread, and the remedy. None means all is well."""
    negative = _has_negative_time_of_day(nanoseconds, milliseconds) & ("parquet-cpp" in writer)
    if unit == "ns":
        unfit = (nanoseconds // 10**6 != milliseconds) & ~negative
        coarser = "us"
    elif negative.any():
        return (
            f"{nanoseconds[negative].view('datetime64[ns]')[0]}, which {writer} stored so that "
            "only int96_unit='ns' reads it; pass that, or write the file with a newer pyarrow"
        )
    else:
        unfit = (np.abs(milliseconds) >= LARGEST // 1000) & (unit == "us")
        coarser = "ms"
    if not unfit.any():
        return None
    return (
        f"{milliseconds[unfit].view('datetime64[ms]')[0]}, which does not fit "
        f"int96_unit={unit!r}; pass a coarser int96_unit, such as {coarser!r}"
    )


def _has_negative_time_of_day(
    nanoseconds: NDArray[np.int64], milliseconds: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Older pyarrow gave times before 1970 a negative time of day, which reads 2**64 ns too late.

    Such a time seems to lie after 2262. A time that really does was written from a coarser unit
    than nanoseconds, so it is a whole number of microseconds. That tells the two apart.
    """
    late = nanoseconds.view(np.uint64)
    is_wrapped = (nanoseconds < 0) & ((late // 10**6).astype(np.int64) == milliseconds)
    return np.asarray(is_wrapped & (late % 1000 != 0))
