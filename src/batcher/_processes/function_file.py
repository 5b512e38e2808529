"""The file from which workers read their function.

Its large arrays and tensors come first, and the rest of its pickle after them. A worker maps the
file, so all workers share one copy of those until they write to it.
"""

from __future__ import annotations

import io
import mmap
import pickle
import random
import sys
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.memmap import ByPath
from batcher._processes.mailbox import SharedFile
from batcher._processes.pickling import OutboundPickler, is_tensor, receive
from batcher._values.tensors import Bytes, is_plain_tensor, storage_bytes

LARGE_BYTES = 1 << 16
ALIGNMENT = 64


class FunctionFile:
    """With the function goes torch's default dtype, which decides that of the rows."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.file = SharedFile.nameless()
        torch = sys.modules.get("torch")
        self.torch_dtype = torch and str(torch.get_default_dtype()).removeprefix("torch.")
        with open(self.file.fileno(), "wb", closefd=False) as out:
            rest, spans = io.BytesIO(), list[slice]()
            _Pickler(rest, buffer_callback=partial(_write_apart, out, spans)).send(function)
            self.start = out.tell()
            pickle.dump(spans, out)
            out.write(rest.getbuffer())

    def read(self) -> Any:
        if self.torch_dtype not in (None, "float32"):
            import torch

            torch.set_default_dtype(getattr(torch, str(self.torch_dtype)))
        mapped = mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_COPY)
        mapped.seek(self.start)
        view = memoryview(mapped)
        return receive(mapped, buffers=[view[span] for span in pickle.load(mapped)])


def _write_apart(out: IO[bytes], spans: list[slice], buffer: pickle.PickleBuffer) -> bool:
    """Write a large buffer, and list where it lies. True tells pickle to keep a small one."""
    if (data := buffer.raw()).nbytes < LARGE_BYTES:
        return True
    start = out.seek(-out.tell() % ALIGNMENT, io.SEEK_CUR)
    spans.append(slice(start, start + out.write(data)))
    return False


class _Pickler(OutboundPickler):
    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        libraries = ["random", "numpy", *(["torch"] if "torch" in sys.modules else [])]
        self._libraries = {id(_global_generator(name)): name for name in libraries}
        self._storages: dict[tuple[int, int], NDArray[np.uint8]] = {}

    def reducer_override(self, value: Any) -> Any:
        # After `from random import random`, each worker would draw from a copy of one state.
        if id(value) in self._libraries:
            return _global_generator, (self._libraries[id(value)],)
        if is_tensor(value) and is_plain_tensor(value) and value.numel():
            storage = storage_bytes(value)
            storage = self._storages.setdefault((storage.ctypes.data, len(storage)), storage)
            layout = value.storage_offset(), tuple(value.shape), value.stride()
            return _tensor_over, (storage, value.dtype, *layout)
        is_large = type(value) in (np.ndarray, np.memmap) and value.nbytes >= LARGE_BYTES
        if is_large and not (value.dtype.hasobject or isinstance(value.base, Bytes)):
            return _reduced_array(value)
        return super().reducer_override(value)


def _global_generator(library: str) -> object:
    if library == "torch":
        import torch

        return torch.default_generator
    return (np.random.rand if library == "numpy" else random.random).__self__  # type: ignore


def _tensor_over(storage: NDArray[np.uint8], dtype: Any, *layout: Any) -> Any:
    import torch

    return torch.empty(0, dtype=dtype).set_(torch.from_numpy(storage).untyped_storage(), *layout)


def _reduced_array(array: NDArray[Any]) -> Any:
    """A memory map goes by its path, and a view as the bytes that it spans, as windows must."""
    if (mapped := ByPath(array)).identity:
        return mapped.__reduce__()
    reaches = [(length - 1) * step for length, step in zip(array.shape, array.strides, strict=True)]
    size = sum(map(abs, reaches)) + array.itemsize
    if size > 2 * array.nbytes:
        return _reduced_array(np.ascontiguousarray(array))
    offset = -sum(reach for reach in reaches if reach < 0)
    span = np.asarray(Bytes(array.ctypes.data - offset, size, array))
    return np.ndarray, (array.shape, array.dtype, span, offset, array.strides)
