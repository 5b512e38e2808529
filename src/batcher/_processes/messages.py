"""How a function, its arguments and its outcomes are pickled between a loop and its workers.

cloudpickle copies what a worker cannot import, such as a lambda or a class of the main script.
"""

from __future__ import annotations

import copyreg
import io
import marshal
import mmap
import pickle
import random
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FunctionType
from typing import IO, Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from batcher._columns.memmap import ByPath, memmap_under
from batcher._processes import cloudpickle
from batcher._processes.mailbox import SharedFile

# A function's arrays of at least this size are mapped, so that all its workers share one copy.
MAPPED_BYTES = 1 << 16
ALIGNMENT = 64

# If a class came back from a worker as a copy, cloudpickle would replace the original's methods. So
# the loop's process lists by id the classes that it has copied, and a worker sends back the id.
_originals: WeakValueDictionary[int, type] = WeakValueDictionary()
_ids_of_originals: dict[type, int] = {}


class Outcome(NamedTuple):
    """What one call gave or raised. If its value could not be sent, `error` says why."""

    value: Any = None
    error: BaseException | None = None
    has_arrived: bool = True


class WorkerTraceback(Exception):
    """The cause of an error from a worker, which shows where it was raised there."""


# From the loop to a worker


def write_function(function: Callable[..., Any], file: SharedFile) -> int:
    """Write the large arrays of `function`, and then the rest of it. Returns where that starts."""
    spans: list[slice] = []

    def write_apart(buffer: pickle.PickleBuffer) -> bool:
        """Returns True for a buffer that is to stay inside the pickle."""
        if (data := buffer.raw()).nbytes < MAPPED_BYTES:
            return True
        start = out.seek(-out.tell() % ALIGNMENT, io.SEEK_CUR)
        spans.append(slice(start, start + out.write(data)))
        return False

    with open(file.fileno(), "wb", closefd=False) as out:
        rest = io.BytesIO()
        _FunctionPickler(rest, buffer_callback=write_apart).dump_with_classes(function)
        start = out.tell()
        pickle.dump(spans, out)
        out.write(rest.getbuffer())
    return start


def read_function(file: SharedFile, start: int) -> Any:
    """The function of `write_function`. A worker that writes to its arrays changes only its own."""
    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    mapped.seek(start)
    view = memoryview(mapped)
    return read_with_classes(mapped, buffers=[view[span] for span in pickle.load(mapped)])


def write_arguments(arguments: list[Any], out: IO[bytes]) -> None:
    _OutboundPickler(out).dump_with_classes(arguments)


def read_with_classes(file: Any, **options: Any) -> Any:
    unpickler = pickle.Unpickler(file, **options)
    message = unpickler.load()
    _ids_of_originals.update(unpickler.load())
    return message


# From a worker to the loop


def write_value(value: Any, out: IO[bytes]) -> None:
    """Plain pickle is tried first, since it is three times as quick for a small row."""
    message = value, None, None
    if _write_or_problem(message, out, _plain_pickler) is None:
        return
    if (problem := _write_or_problem(message, out, _InboundPickler)) is not None:
        error = TypeError(
            f"a result cannot be pickled to leave its worker process ({problem}); return arrays, "
            "numbers, text or other objects that pickle takes, or leave out processes=True"
        )
        _InboundPickler(out).dump((None, error, None))


def write_error(error: BaseException, out: IO[bytes]) -> None:
    """An error keeps its type, even if some of what it holds has to be left out or spelled out."""
    where = "".join(traceback.format_exception(error))
    bare = _Error(type(error), error.args, {})
    spelled_out = _Error(type(error), tuple(map(repr, error.args)), {})
    for each in (error, bare, spelled_out, RuntimeError(repr(error))):
        if _write_or_problem((None, each, where), out, _InboundPickler) is None:
            return


def _write_or_problem(message: Any, out: IO[bytes], pickler: Any) -> Exception | None:
    start = out.tell()
    try:
        pickler(out).dump(message)
    except Exception as problem:
        out.seek(start)
        return problem
    return None


def read_outcome(file: IO[bytes]) -> Outcome:
    try:
        value, error, where = pickle.load(file)
    except Exception as problem:
        error = TypeError(
            f"a result from a worker process cannot be unpickled ({problem!r}); return arrays, "
            "numbers, text or other objects that pickle takes, or leave out processes=True"
        )
        value = where = None
    if where is not None:
        error.__cause__ = WorkerTraceback(f"\n{where}")
    return Outcome(value, error, error is None or where is not None)


# What pickle would get wrong


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL, **options)

    def reducer_override(self, value: Any) -> Any:
        return _reduced_tensor(value) if _is_tensor(value) else super().reducer_override(value)


def _plain_pickler(file: IO[bytes]) -> pickle.Pickler:
    pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
    if torch := sys.modules.get("torch"):
        pickler.dispatch_table = {**copyreg.dispatch_table, torch.Tensor: _reduced_tensor}
    return pickler


def _is_tensor(value: object) -> bool:
    return type(value) is getattr(sys.modules.get("torch"), "Tensor", None)


def _reduced_tensor(tensor: Any) -> Any:
    """torch's own pickle is slow, and holds all of the storage of which a row is a view."""
    if not vars(tensor):
        with suppress(TypeError, RuntimeError):  # numpy cannot hold this one.
            return _as_tensor, (tensor.numpy(),)
    return tensor.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


def _as_tensor(array: Any) -> Any:
    import torch

    return torch.from_numpy(array)


class _OutboundPickler(_Pickler):
    def dump_with_classes(self, message: Any) -> None:
        self._copied: dict[type, int] = {}
        self.dump(message)
        self.dump(self._copied.copy())

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.int64:  # Row numbers are the usual arguments, and numpy's way is slow.
            return np.int64, (int(value),)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            _originals[id(value)], self._copied[value] = value, id(value)
        return reduced


class _FunctionPickler(_OutboundPickler):
    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        libraries = ["random", "numpy", *(["torch"] if "torch" in sys.modules else [])]
        self._libraries = {id(_global_generator(name)): name for name in libraries}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops the file's name, which tracebacks need.
            return marshal.loads, (marshal.dumps(value),)
        # After `from random import random`, each worker would draw from a copy of one state.
        if id(value) in self._libraries:
            return _global_generator, (self._libraries[id(value)],)
        is_large = type(value) in (np.ndarray, np.memmap) and value.nbytes >= MAPPED_BYTES
        if is_large and memmap_under(value) is not None and (mapped := ByPath(value)).identity:
            return mapped.__reduce__()
        return super().reducer_override(value)


def _global_generator(library: str) -> object:
    if library == "torch":
        import torch

        return torch.default_generator
    return (np.random.rand if library == "numpy" else random.random).__self__  # type: ignore


class _InboundPickler(_Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value in _ids_of_originals:
            return _original, (_ids_of_originals[value],)
        if isinstance(value, BaseException) and _has_own_arguments(type(value)):
            return _Error(type(value), value.args, vars(value)).__reduce__()
        return super().reducer_override(value)


def _original(class_id: int) -> type:
    return _originals[class_id]


def _has_own_arguments(kind: type) -> bool:
    """Whether pickle would call an `__init__` with `args`, which need not be what it takes."""
    init, reduce = getattr(kind, "__init__", None), kind.__reduce__
    return isinstance(init, FunctionType) and not isinstance(reduce, FunctionType)


class _Error:
    """Stands for an error in a pickle, and is unpickled without a call of its `__init__`."""

    def __init__(self, kind: type, args: tuple[Any, ...], attributes: dict[str, Any]) -> None:
        self.parts = kind, args, attributes

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt_error, self.parts


def _rebuilt_error(kind: Any, args: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
    error = kind.__new__(kind, *args)
    BaseException.__init__(error, *args)
    vars(error).update(attributes)
    return error
