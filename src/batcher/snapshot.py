"""Copies of what a user's function gave, in case it writes the next element over it."""

from __future__ import annotations

from typing import Any

import numpy as np

from batcher._core import Memory
from batcher.arrays import is_instance
from batcher.structure import check_depth

_IMMUTABLE = {bool, int, float, str, bytes, type(None), *np.sctypeDict.values()} - {np.void}


def snapshot(value: Any, depth: int = 0) -> Any:
    """`value` with its containers and arrays copied. Other objects are kept as they are."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if isinstance(value, np.ndarray | np.void | bytearray):
        # A batch of ours is never overwritten.
        return value if type(getattr(value, "base", None)) is Memory else value.copy()
    if isinstance(value, tuple | list | dict):
        check_depth(depth)
    if kind is tuple or kind is list:
        if _IMMUTABLE.issuperset(map(type, value)):
            return value[:]
        return kind([snapshot(item, depth + 1) for item in value])
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return kind(*[snapshot(item, depth + 1) for item in value])
    if isinstance(value, dict):
        copied = value.copy()
        copied.update([(key, snapshot(item, depth + 1)) for key, item in value.items()])
        return copied
    if is_instance(value, "torch", "Tensor") and value.is_cpu:
        return value.clone()
    return value
