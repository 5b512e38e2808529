"""Copies of what a user's function gave, in case it writes the next element over it."""

from __future__ import annotations

from collections.abc import MutableMapping
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from batcher._core import copy_nested
from batcher.arrays import is_instance, is_sparse
from batcher.ragged import Ragged
from batcher.structure import DEEPEST, check_depth, is_nested


def _copy_other(value: Any, depth: int) -> Any:
    if is_nested(value) or isinstance(value, list):
        check_depth(DEEPEST - depth)
        if isinstance(value, tuple | list):
            items = copy_nested(_copy_other, depth, list(value))
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        copied = copy(value) if isinstance(value, MutableMapping) else {}
        for key, item in value.items():
            copied[key] = copy_nested(_copy_other, depth - 1, item)
        return copied
    if isinstance(value, Ragged):
        return Ragged._unchecked(value.values.copy(), value.offsets.copy())
    if is_instance(value, "torch", "Tensor"):
        return value.clone() if value.is_cpu else value
    array_like = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    if isinstance(value, np.void | bytearray) or is_sparse(value) or array_like:
        return value.copy() if hasattr(value, "copy") else value
    return value


# An element with all that batching would read copied. Other objects are kept as they are.
snapshot = partial(copy_nested, _copy_other, DEEPEST)
