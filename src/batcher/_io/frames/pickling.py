"""A frame in a pickle, in a form that needs no library but pyarrow to load."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from batcher._io.arrow import pa
from batcher._io.frames.libraries import Frame
from batcher._pickled import ByName


class PickledFrame:
    """Stands for the columns of a frame that are at `positions`, and is unpickled as a `Frame`."""

    def __init__(self, frame: Frame, positions: Sequence[int]) -> None:
        self.names, self.hidden = frame.names, frame.hidden
        self.columns = {at: frame.column(at) for at in positions}

    def __reduce__(self) -> tuple[Any, ...]:
        packed = {at: _packed(column) for at, column in self.columns.items()}
        return ByName.of(unpack_frame), (self.names, self.hidden, packed)


def _packed(column: Any) -> Any:
    """Arrow's own pickle of a slice holds the whole array, and again for each other slice of it."""
    if isinstance(column, np.ndarray):
        return column
    table, sink = pa.table({"column": column}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def unpack_frame(names: Sequence[str], hidden: Sequence[str], packed: dict[int, Any]) -> Frame:
    columns = {
        at: pa.ipc.open_stream(column).read_all().column(0) if isinstance(column, bytes) else column
        for at, column in packed.items()
    }
    return Frame(names, hidden, lambda at: columns.get(at, pa.nulls(0)))
