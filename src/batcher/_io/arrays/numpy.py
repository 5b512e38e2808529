"""A numpy array as a store, which is of use if it is mapped from a slow disk."""

from __future__ import annotations

from typing import Any

from batcher._columns.memmap import ByPath
from batcher._io.arrays.store import ArrayStore


class NumpyStore(ArrayStore):
    def __init__(self, array: Any) -> None:
        super().__init__(array)
        self._by_path = ByPath(array)
        self.path = self._by_path.path

    @property
    def reference(self) -> Any:
        return self._by_path

    def slice(self, rows: range) -> Any:
        self._by_path.check()
        return super().slice(rows)
