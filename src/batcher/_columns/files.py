"""The column whose rows are whole files."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column, Plan, Spec
from batcher._columns.dense import DENSE, ArrayColumn, real_rows, row_numbers
from batcher._core import aligned_empty
from batcher._values.arrays import object_array

# A file is taken to have this many bytes, so that few are read ahead of a single row.
TYPICAL_BYTES = 1 << 16


class FileColumn(ArrayColumn):
    """The bytes of each of `paths`, when its row is due. One that is no `str` has `read_bytes`."""

    finishes_slowly = True

    def __init__(self, paths: list[Any], reads: bool = True) -> None:
        self.paths, self.reads = paths, reads
        self.spec, self.length = Spec((), np.dtype(object), DENSE), len(paths)

    def unread(self) -> FileColumn:
        """The column of the files' paths."""
        return FileColumn(self.paths, reads=False)

    def concatenate(self, columns: Sequence[Column]) -> Column | None:
        files = [each for each in columns if isinstance(each, FileColumn)]
        if len(files) < len(columns):
            return None
        return FileColumn([path for each in files for path in each.paths])

    def plan(self) -> Plan:
        return Plan.call(self._read_rows, row_numbers(self.length, TYPICAL_BYTES))

    def some_values(self) -> NDArray[Any]:
        return object_array([b""])

    def provenance(self, row: int) -> str:
        return str(self.paths[row])

    def _read_rows(self, numbers: NDArray[np.int64]) -> NDArray[Any]:
        batch = aligned_empty((len(numbers),), object)
        batch[:] = b""
        for at, row in enumerate(real_rows(numbers).tolist()):
            path = self.paths[row]
            path = Path(path) if isinstance(path, str) else path
            batch[at] = path.read_bytes() if self.reads else path
        return batch
