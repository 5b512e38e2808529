"""Loading many runs of rows in little more memory than they finally take.

Arrow decodes into buffers that are up to twice as large as their values, and its allocator keeps
what is freed. So each run is copied out before the next is decoded into the same memory.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.dense import DenseColumn, ObjectColumn
from batcher._io.arrow import pa
from batcher._io.arrow.chunks import Chunk
from batcher._io.arrow.converter import Chunks, Converter, collect


def load_runs(converter: Converter, runs: Iterable[Mapping[int, Chunk]], rows: int) -> Any | None:
    """Nested columns of `runs`, which have `rows` in all.

    None says that an array would have to change its dtype, for a null that was not foreseen.
    """
    leaves, types = converter.selection.leaves, converter.types
    # Numbers and vectors go straight into their arrays. The chunks of other columns are held.
    held: Chunks = {
        leaf: []
        for leaf in leaves
        if isinstance(leaf, int) and (types[leaf].is_list or types[leaf].dtype == object)
    }
    arrays: dict[int, NDArray[Any]] = {}
    start = 0
    for run in runs:
        chunks = collect([run], converter.selection)
        converter.observe(chunks)
        count = len(next(iter(run.values())).values)
        for at in held:
            held[at] += [chunk.holding(_tight_copy(chunk.values)) for chunk in chunks[at]]
        for i, leaf in enumerate(leaves):
            if isinstance(leaf, list) or leaf not in held:
                column = converter.column(leaf, chunks)
                assert isinstance(column, DenseColumn | ObjectColumn)
                values = column.array
                if not start:
                    arrays[i] = np.empty((rows, *values.shape[1:]), values.dtype)
                if arrays[i].dtype != values.dtype:
                    return None
                arrays[i][start : start + count] = values
        start += count
    if start != rows:
        raise RuntimeError(f"{converter.selection.source} gave {start} rows, and not {rows}")
    held = collect([], converter.selection) | held
    columns = [
        arrays[i] if i in arrays else converter.column(leaf, held) for i, leaf in enumerate(leaves)
    ]
    return converter.selection.tree.build(columns)


def _tight_copy(array: Any) -> Any:
    return pa.concat_arrays([array], memory_pool=pa.system_memory_pool())
