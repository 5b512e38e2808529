"""Loading many runs of rows in little more memory than they finally take.

Arrow decodes into buffers that are up to twice as large as their values, and its allocator keeps
what is freed. So each run is copied out before the next is decoded into the same memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column
from batcher._columns.dense import DenseColumn, ObjectColumn, array_column
from batcher._io.arrow import pa
from batcher._io.arrow.converter import Chunks, Converter
from batcher._io.arrow.selection import Pick

RELEASED_RUNS = 4  # Arrow is asked to give its free memory back after this many runs.


class _UnforeseenNull(Exception):
    """An array that is partly filled would have to change its dtype."""


def load_leaves(
    converter: Converter, leaves: Sequence[Pick], runs: Callable[[], Iterable[Chunks]], rows: int
) -> list[Column]:
    """A column for each of `leaves`, from `runs()`, which have `rows` in all."""
    try:
        return _load(converter, leaves, runs(), rows)
    except _UnforeseenNull:
        pass
    for chunks in runs():
        converter.observe(chunks)
    return _load(converter, leaves, runs(), rows)


def _load(
    converter: Converter, leaves: Sequence[Pick], runs: Iterable[Chunks], rows: int
) -> list[Column]:
    # Numbers and vectors go straight into their arrays. The chunks of other columns are held.
    types = converter.types
    singles = [leaf for leaf in leaves if isinstance(leaf, int)]
    held: Chunks = {at: [] for at in singles if types[at].is_list or types[at].dtype == object}
    dense = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, list) or leaf not in held}
    arrays: dict[int, NDArray[Any]] = {}
    start = 0
    for number, chunks in enumerate(runs, 1):
        converter.observe(chunks)
        end = start + sum(len(chunk.values) for chunk in next(iter(chunks.values())))
        for at in held:
            held[at] += [chunk.holding(_tight_copy(chunk.values)) for chunk in chunks[at]]
        for i, leaf in dense.items():
            column = converter.column(leaf, chunks)
            assert isinstance(column, DenseColumn | ObjectColumn)
            if not start:
                arrays[i] = np.empty((rows, *column.array.shape[1:]), column.spec.dtype)
            if arrays[i].dtype != column.spec.dtype:
                raise _UnforeseenNull
            arrays[i][start:end] = column.array
        start = end
        if number % RELEASED_RUNS == 0:
            pa.default_memory_pool().release_unused()
    if start != rows:
        raise RuntimeError(f"{converter.selection.source} gave {start} rows, and not {rows}")
    held = {at: held.get(at, []) for at in types}
    return [
        array_column(arrays[i]) if i in arrays else converter.column(leaf, held)
        for i, leaf in enumerate(leaves)
    ]


def _tight_copy(array: Any) -> Any:
    return pa.concat_arrays([array], memory_pool=pa.system_memory_pool())
