"""Arrays that show some values many times, as sliding windows do."""

from __future__ import annotations

import math
from typing import Any

from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

Shape = tuple[int, ...]
Flips = tuple[slice, ...]


def without_overlap(array: NDArray[Any]) -> tuple[NDArray[Any], Any, Shape, Shape, Flips] | None:
    """Arguments for `with_overlap` that hold each value once. None if that would save nothing."""
    flips = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)
    array = array[flips]
    # Axes that step through the same memory become one axis, with a step that divides theirs.
    counts: list[int] = []
    steps: list[int] = []
    merged_into = {}
    for stride, count, axis in sorted(
        zip(array.strides, array.shape, range(array.ndim), strict=True)
    ):
        if count < 2 or not stride:
            continue
        overlaps = steps and stride < steps[-1] * counts[-1]
        # A finer step reads the bytes between the values, which is unsafe if they are objects.
        if overlaps and not (array.dtype.hasobject and stride % steps[-1]):
            reach = (counts[-1] - 1) * steps[-1] + (count - 1) * stride
            steps[-1] = math.gcd(steps[-1], stride)
            counts[-1] = reach // steps[-1] + 1
        else:
            counts.append(count)
            steps.append(stride)
        merged_into[axis] = len(steps) - 1
    if math.prod(counts) >= array.size or not array.itemsize:
        return None
    values = as_strided(array, counts[::-1], steps[::-1]).copy()
    strides = [0] * array.ndim
    for axis, merged in merged_into.items():
        strides[axis] = array.strides[axis] // steps[merged] * math.prod(counts[:merged])
    return values.ravel(), array.dtype, array.shape, tuple(strides), flips


def with_overlap(
    values: NDArray[Any], dtype: Any, shape: Shape, strides: tuple[int, ...], flips: Flips
) -> NDArray[Any]:
    """The array that `without_overlap` took apart. `strides` count values, not bytes."""
    values = values.astype(dtype, copy=False)  # numpy's pickle loses the byte order.
    in_bytes = [stride * values.itemsize for stride in strides]
    return as_strided(values, shape, in_bytes, writeable=False)[flips]
