"""The picklers for what goes to a worker and for what comes back.

cloudpickle copies what a worker cannot import, such as a lambda or a class of the main script.
"""

from __future__ import annotations

import copyreg
import marshal
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from types import CodeType
from typing import IO, Any
from weakref import WeakValueDictionary

import numpy as np

from batcher._processes import cloudpickle

PROTOCOL = pickle.HIGHEST_PROTOCOL
CACHED_FUNCTION = type(cache(abs))

# If a class came back from a worker as a copy, cloudpickle would replace the original's methods. So
# each class that is copied gets a key, by which both processes know it, and only that comes back.
ClassKey = tuple[int, int]
_classes: WeakValueDictionary[ClassKey, type] = WeakValueDictionary()
_keys_of_copies: dict[type, ClassKey] = {}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, PROTOCOL, **options)

    def reducer_override(self, value: Any) -> Any:
        return _reduced_tensor(value) if is_tensor(value) else super().reducer_override(value)


class OutboundPickler(_Pickler):
    """For a message to a worker, which `receive` reads."""

    def send(self, message: Any) -> None:
        # In a process that multiprocessing has spawned, the main script goes by another name.
        if (main := sys.modules["__main__"]).__name__ == "__mp_main__":
            cloudpickle.register_pickle_by_value(main)
        self._copied: dict[type, ClassKey] = {}
        self.dump(message)
        self.dump(self._copied.copy())

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.int64:  # Row numbers are the usual arguments, and numpy's way is slow.
            return np.int64, (int(value),)
        if kind is CodeType:  # cloudpickle would drop the file's name, which tracebacks need.
            return marshal.loads, (marshal.dumps(value),)
        if kind is cached_property:  # Before Python 3.12 it holds a lock.
            return cached_property, (value.func,), {"attrname": value.attrname}
        if kind is CACHED_FUNCTION and _is_local(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            self._copied[value] = key = os.getpid(), id(value)
            _classes[key] = value
        return reduced


def _is_local(function: Any) -> bool:
    is_in_script = function.__module__ in ("__main__", "__mp_main__")
    return is_in_script or "<locals>" in getattr(function, "__qualname__", "")


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def receive(file: Any, **options: Any) -> Any:
    unpickler = pickle.Unpickler(file, **options)
    message = unpickler.load()
    for copy, key in unpickler.load().items():
        _classes[key], _keys_of_copies[copy] = copy, key
    return message


class InboundPickler(_Pickler):
    """For a message from a worker, which `pickle.load` reads."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value in _keys_of_copies:
            return _class_of, (_keys_of_copies[value],)
        return super().reducer_override(value)


def _class_of(key: ClassKey) -> type:
    return _classes[key]


def plain_pickler(file: IO[bytes]) -> pickle.Pickler:
    """It fails on a copied class, but is three times as quick for a small row."""
    pickler = pickle.Pickler(file, PROTOCOL)
    if torch := sys.modules.get("torch"):
        pickler.dispatch_table = {**copyreg.dispatch_table, torch.Tensor: _reduced_tensor}
    return pickler


def is_tensor(value: object) -> bool:
    """Whether `value` is a torch tensor, with no subclass and no attributes of its own."""
    return type(value) is getattr(sys.modules.get("torch"), "Tensor", None) and not vars(value)


def _reduced_tensor(tensor: Any) -> Any:
    """torch's own pickle is slow, and holds all of the storage of which a row is a view."""
    if is_tensor(tensor):
        with suppress(TypeError, RuntimeError):  # numpy cannot hold this one.
            return _as_tensor, (tensor.numpy(),)
    return tensor.__reduce_ex__(PROTOCOL)


def _as_tensor(array: Any) -> Any:
    import torch

    return torch.from_numpy(array)
