"""A Zarr array as a store.

Zarr reads a chunk that is not stored as the fill value, and does not store one that holds only that
value. So a lost chunk shows only if it was there before, which is noted for an array in a folder.
"""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from batcher._io.arrays.store import ArrayStore
from batcher._io.urls import REQUESTS_AT_ONCE, without_credentials
from batcher._values.foreign import is_instance
from batcher._values.seeds import digest

Version = tuple[int, int] | None

# Small chunks are read together, up to this many and this many bytes.
CALL_CHUNKS, CALL_BYTES = 8, 1 << 20


class ZarrStore(ArrayStore):
    gives_new_arrays = True
    threads = REQUESTS_AT_ONCE

    def __init__(self, array: Any) -> None:
        is_local = is_instance(array.store, "zarr.storage", "LocalStore")
        self.path = (
            os.path.abspath(os.path.join(array.store.root, array.path)) if is_local else None
        )
        if is_local and not os.path.isabs(array.store.root):
            # After a change of the working folder, Zarr would find no chunk and give fill values.
            array = sys.modules["zarr"].open_array(self.path, mode="r")
        super().__init__(array)
        place = self.path or without_credentials(str(getattr(array, "store_path", array.path)))
        self.name = f"the Zarr array {place}"
        if hasattr(array, "async_array"):
            fitting = CALL_BYTES // self.chunking.largest_bytes
            self.chunks_per_call = max(1, min(fitting, CALL_CHUNKS))
            self.threads = REQUESTS_AT_ONCE // self.chunks_per_call
        self.secrets = getattr(getattr(array.store, "fs", None), "storage_options", None)
        self._versions = _versions_below(self.path) if self.path else {}
        if self.path:
            self._file_shape = array.shards or array.chunks  # A shard holds several chunks.
            self._grid = [-(-n // m) for n, m in zip(self.shape, self._file_shape, strict=True)]
            self._warn_of_absent_chunks()

    @property
    def version(self) -> Any:
        return self.path and digest(repr(sorted(self._versions.items())).encode())

    def has_compression(self) -> bool:
        # Zarr 3 warns if it is asked for `compressor`, which is all that Zarr 2 has.
        name = "compressors" if hasattr(self.array, "compressors") else "compressor"
        return bool(getattr(self.array, name))

    def slice(self, rows: range) -> Any:
        """Indexing would take the slice for a more general selection, which is slower."""
        return self.array.get_basic_selection(slice(rows.start, rows.stop))

    def read_several(self, numbers: Sequence[int]) -> list[Any]:
        """Each call crosses to Zarr's event loop and back, which costs as much as a small chunk."""
        import asyncio  # It is slow to import, and Zarr has done so already.

        parts = list(map(self.chunking.cuts.part, numbers))

        async def read_all() -> list[Any]:
            read = self.array.async_array.getitem
            return await asyncio.gather(*(read(slice(rows.start, rows.stop)) for rows in parts))

        if len(parts) > 1:
            with suppress(Exception):  # Read one by one, each chunk gives its own error.
                sliced = sys.modules["zarr.core.sync"].sync(read_all())
                return list(map(self._values, sliced, parts))
        return super().read_several(numbers)

    def _keys(self, bands: Iterable[int]) -> Iterator[str]:
        """The names of the files at these places along the first axis."""
        for band in bands:
            for rest in product(*map(range, self._grid[1:])):
                yield self.array.metadata.encode_chunk_key((band, *rest))

    def _warn_of_absent_chunks(self) -> None:
        """A chunk of labels may well hold nothing but zeros. One of features seldom does."""
        if len(self.shape) == 1 and self.dtype.kind in "biu":
            return
        keys = self._keys(range(self._grid[0]))
        if absent := next((key for key in keys if key not in self._versions), None):
            warnings.warn(
                f"{self.name} does not store all its chunks, such as {absent}, and their rows are "
                f"read as {self.array.fill_value}; if it should hold other values, copy it again",
                stacklevel=5,
            )

    def check(self, numbers: Iterable[int]) -> None:
        super().check(())
        if self.path is None:
            return
        starts = (self.chunking.cuts.part(number).start for number in numbers)
        for key in self._keys({start // self._file_shape[0] for start in starts}):
            version = _version(os.path.join(self.path, key))
            if version != self._versions.get(key):
                raise self.outdated(f"has {'changed' if version else 'lost'} its chunk {key}")


def _versions_below(folder: str) -> dict[str, Version]:
    """The version of each chunk's file, by its key. No name of metadata ends in a digit."""
    walk = os.walk(folder, followlinks=True)
    paths = (
        os.path.join(at, name) for at, _, names in walk for name in names if name[-1].isdigit()
    )
    return {path[len(folder) + 1 :]: _version(path) for path in paths}


def _version(path: str) -> Version:
    with suppress(FileNotFoundError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    return None
