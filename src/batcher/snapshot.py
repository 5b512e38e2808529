"""Copies of elements that are to be held while later ones are made."""

from __future__ import annotations

import mmap
import sys
from collections.abc import MutableMapping
from contextlib import suppress
from copy import copy, deepcopy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._core import aligned_empty, copy_nested
from batcher.arrays import is_sparse
from batcher.foreign import copy_container, is_container, is_instance
from batcher.ragged import Ragged
from batcher.structure import DEEPEST, check_depth, flatten, is_nested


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
    if isinstance(value, np.ndarray):
        return _copy_with_inner_arrays(value, depth) if value.dtype == object else value.copy()
    if isinstance(value, Ragged):
        return Ragged._unchecked(value.values.copy(), value.offsets.copy())
    if is_instance(value, "torch", "Tensor"):
        return value.clone() if value.is_cpu else value
    if is_container(value):
        return copy_container(value)
    if is_sparse(value):
        return value.copy()
    return value if isinstance(value, str | bytes | type) else _copy_if_viewable(value)


def _copy_with_inner_arrays(objects: NDArray[Any], depth: int) -> NDArray[Any]:
    check_depth(DEEPEST - depth)
    copied = objects.copy()
    if np.ndarray in set(map(type, copied.flat)):
        for at, item in np.ndenumerate(objects):
            if type(item) is np.ndarray:
                copied[at] = copy_nested(_copy_other, depth - 1, item)
    return copied


def _copy_if_viewable(value: Any) -> Any:
    """A copy of the same type if that has memory of its own, and otherwise an array."""
    array_like = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    if array_like and hasattr(value, "copy"):
        return value.copy()
    view = _view(value)
    if view is None and not array_like:
        return value
    if view is not None:
        if isinstance(value, memoryview):
            return memoryview(view.tobytes()) if _is_bytes(value) else view.copy().data
        if isinstance(value, mmap.mmap):
            return _copy_map(value) if view.flags.writeable else value
        if is_instance(value, "tensorflow", "Tensor"):
            return sys.modules["tensorflow"].constant(view.copy())
    copied = value
    with suppress(Exception):  # what holds a file or a lock cannot be copied
        copied = deepcopy(value)
    if view is not None and np.may_share_memory(view, _view(copied)):
        return view.copy()
    return copied


def _is_bytes(view: memoryview) -> bool:
    """Whether it is like a view of `bytes`, which can be hashed."""
    return view.readonly and view.format == "B" and view.ndim == 1


def _copy_map(mapped: mmap.mmap) -> mmap.mmap:
    copied = mmap.mmap(-1, len(mapped))
    copied[:] = mapped
    return copied


def _view(value: Any) -> NDArray[Any] | None:
    """The memory of `value`. None if numpy cannot see it, or would have to read it first."""
    with suppress(TypeError, ValueError, BufferError):
        return np.asarray(memoryview(value))
    if hasattr(value, "__array_interface__"):
        return np.asarray(value)
    if not hasattr(value, "__array__"):
        return None
    try:
        return np.asarray(value.__array__(copy=False))
    except TypeError:  # it was written before numpy 2
        return np.asarray(value)
    except (ValueError, RuntimeError):
        return None


# An element with all that numpy can view copied, in case a user's function writes the next
# element over it. Other objects are kept as they are.
snapshot = partial(copy_nested, _copy_other, DEEPEST)


def unshared(batch: Any) -> Any:
    """A batch from a gather, in memory that it shares with no other batch."""
    tree, columns = flatten(batch)
    return tree.build(map(_unshared_column, columns))


def _unshared_column(column: Any) -> Any:
    if isinstance(column, Ragged):
        return Ragged._unchecked(_unshared_column(column.values), _unshared_column(column.offsets))
    if not isinstance(column, np.ndarray):
        return column.copy()
    if column.base is None:
        return column
    copied = aligned_empty(column.shape, column.dtype)
    copied[...] = column
    return copied
