"""The arrays of dask, and those of xarray, which may hold one, as stores."""

from __future__ import annotations

import sys
from typing import Any

from batcher._io.arrays.store import COMPRESSIONS, ArrayStore
from batcher._io.urls import REQUESTS_AT_ONCE, without_credentials


class DaskStore(ArrayStore):
    threads = REQUESTS_AT_ONCE

    def slice(self, rows: range) -> Any:
        """dask would start a pool for each of our threads, on which a forked child can hang."""
        sliced, config = super().slice(rows), sys.modules.get("dask.config")
        has_default_scheduler = config is not None and config.get("scheduler", None) is None
        return sliced.compute(scheduler="synchronous") if has_default_scheduler else sliced


class XarrayStore(DaskStore):
    def __init__(self, array: Any) -> None:
        super().__init__(array)
        if "source" in array.encoding:
            self.name += f" from {without_credentials(str(array.encoding['source']))}"

    def chunk_rows(self) -> Any:
        in_file = self.array.encoding.get("preferred_chunks", {})
        return super().chunk_rows() or in_file.get(self.array.dims[0])

    def has_compression(self) -> bool:
        return any(map(self.array.encoding.get, COMPRESSIONS))
