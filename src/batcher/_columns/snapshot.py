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

from batcher._columns.kinds import kind_of
from batcher._core import copy_nested
from batcher._values.foreign import TABLES, is_container, is_instance
from batcher._values.structure import DEEPEST, check_depth, is_nested

_TEXT_OR_NULL = frozenset({str, bytes, float, type(None)})
# The items of an object array may be any graph, so they are copied only this many levels deep.
_OBJECT_DEPTH = 3


def _copy_other(value: Any, depth: int) -> Any:
    """Copy a value that `copy_nested` does not copy itself, to at most `depth` more levels."""
    if is_nested(value) or isinstance(value, list):
        check_depth(DEEPEST - depth)
        if isinstance(value, tuple | list):
            return _with_items(value, copy_nested(_copy_other, depth, list(value)))
        copied = copy(value) if isinstance(value, MutableMapping) else {}
        for key, item in value.items():
            copied[key] = copy_nested(_copy_other, depth - 1, item)
        return copied
    if isinstance(value, np.ndarray):
        return _copy_objects(value, depth) if value.dtype == object else value.copy()
    if (kind := kind_of(value)) is not None:
        return kind.copy(value, partial(_copy_other, depth=depth))
    if is_instance(value, "torch", "Tensor"):
        return value.clone() if value.is_cpu else value
    if is_container(value):
        return _copy_container(value, depth)
    if is_instance(value, "pyarrow", "Scalar"):
        return deepcopy(value)
    return value if isinstance(value, str | bytes | type) else _copy_if_viewable(value)


def _with_items(sequence: Any, items: list[Any]) -> Any:
    """A tuple or list like `sequence`. A user's subclass may have any constructor."""
    kind = type(sequence)
    if not hasattr(sequence, "__dict__"):
        return kind(*items) if hasattr(sequence, "_fields") else kind(items)
    if isinstance(sequence, tuple):
        copied: Any = tuple.__new__(kind, items)
    else:
        copied = list.__new__(kind)
        list.extend(copied, items)
    vars(copied).update(vars(sequence))
    return copied


def _copy_objects(objects: NDArray[Any], depth: int) -> NDArray[Any]:
    copied = objects.copy()
    if not _TEXT_OR_NULL.issuperset(map(type, copied.flat)):
        for at, item in np.ndenumerate(objects):
            copied[at] = copy_nested(_copy_in_object, min(depth - 1, _OBJECT_DEPTH), item)
    return copied


def _copy_in_object(value: Any, depth: int) -> Any:
    is_kept = depth <= 0 or is_nested(value) or isinstance(value, MutableMapping)
    return value if is_kept else _copy_other(value, depth)


def _copy_container(container: Any, depth: int) -> Any:
    """A copy of a pandas, polars or Arrow container that has memory of its own.

    The libraries' usual copies share whatever memory they assume will never change.
    """
    copy_part = partial(_copy_container, depth=depth)
    if is_instance(container, "polars", "Series", "DataFrame"):
        return container[np.arange(len(container))]
    if is_instance(container, "pyarrow", "Array"):
        # Concatenating drops what lies outside a slice, but still shares a dictionary.
        return deepcopy(sys.modules["pyarrow"].concat_arrays([container]))
    if is_instance(container, "pyarrow", "ChunkedArray"):
        return sys.modules["pyarrow"].chunked_array(
            map(copy_part, container.chunks), container.type
        )
    if is_instance(container, "pyarrow", *TABLES["pyarrow"]):
        columns = list(map(copy_part, container.columns))
        return container.from_arrays(columns, schema=container.schema) if columns else container
    if is_instance(container, "pandas", "DataFrame"):
        copied = container.copy()
        for at, dtype in enumerate(container.dtypes):
            if _pandas_shares(dtype):
                copied.isetitem(at, copy_part(container.iloc[:, at]))
        return _with_own_index(copied, depth)
    if is_instance(container, "pandas", "Series"):
        if not _pandas_shares(container.dtype):
            return _with_own_index(container.copy(), depth)
        values = container.to_numpy() if container.dtype == object else container.array
        parts = _copy_other(values, depth), container.index, container.dtype, container.name
        return _with_own_index(type(container)(*parts), depth)
    if hasattr(container.dtype, "pyarrow_dtype"):
        return container.take(np.arange(len(container)))
    is_index = is_instance(container, "pandas", "Index")
    return container.copy(deep=True) if is_index else container.copy()


def _with_own_index(copied: Any, depth: int) -> Any:
    if not is_instance(copied.index, "pandas", "RangeIndex"):
        copied.index = _copy_container(copied.index, depth)
    return copied


def _pandas_shares(dtype: Any) -> bool:
    """Whether pandas' own copy of such a column shares memory with it."""
    return hasattr(dtype, "pyarrow_dtype") or dtype == object


def _copy_if_viewable(value: Any) -> Any:
    """Copy `value` if numpy can view its memory, and otherwise return it as it is.

    The copy is of the same type if such a copy has memory of its own, and is otherwise an array.
    """
    array_like = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    if array_like and hasattr(value, "copy"):
        return value.copy()
    view = _view(value)
    if view is None:
        return value
    if isinstance(value, memoryview):
        return memoryview(view.tobytes()) if _is_bytes(value) else view.copy().data
    if isinstance(value, mmap.mmap):
        return _copy_map(value) if view.flags.writeable else value
    if is_instance(value, "tensorflow", "Tensor"):
        return sys.modules["tensorflow"].constant(view.copy())
    with suppress(Exception):  # An object that holds a file or a lock cannot be copied.
        copied = _copy_with_own_arrays(value, view.size)
        if not np.may_share_memory(view, _view(copied)):
            return copied
    return view.copy()


def _copy_with_own_arrays(value: Any, size: int) -> Any:
    """A shallow copy of `value`, with its own copies of the arrays among its attributes.

    An attribute of more than `size` values stays shared, as it may be all of the user's data.
    """
    copied = copy(value)
    if copied is not value:
        for name, held in list(getattr(copied, "__dict__", {}).items()):
            if (view := _view(held)) is not None and view.size <= size:
                vars(copied)[name] = snapshot(held)
    return copied


def _is_bytes(view: memoryview) -> bool:
    """Whether `view` is like a view of `bytes`, which can be hashed."""
    return view.readonly and view.format == "B" and view.ndim == 1


def _copy_map(mapped: mmap.mmap) -> mmap.mmap:
    copied = mmap.mmap(-1, len(mapped))
    copied[:] = mapped
    return copied


def _view(value: Any) -> NDArray[Any] | None:
    """The memory of `value`. None if numpy cannot see it, or would have to read it first."""
    with suppress(TypeError, ValueError, BufferError):
        return np.asarray(memoryview(value))
    with suppress(Exception):  # An object may refuse to become an array with any error.
        if hasattr(value, "__array_interface__"):
            return np.asarray(value)
        if hasattr(value, "__array__"):
            try:
                return np.asarray(value.__array__(copy=False))
            except TypeError:  # Its `__array__` was written before numpy 2.
                return np.asarray(value)
    return None


# Copy every part of an element that numpy can view, in case a user's function writes the next
# element over it. Other objects are kept as they are.
snapshot = partial(copy_nested, _copy_other, DEEPEST)
