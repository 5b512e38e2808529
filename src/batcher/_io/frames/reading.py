"""The columns of a frame, read where they lie, and in the order of its rows."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from batcher._core import Listed
from batcher._io.arrow import pa, pc
from batcher._io.arrow.chunks import Chunk, decoded
from batcher._io.arrow.converter import Chunks, Converter
from batcher._io.arrow.selection import Selection
from batcher._io.arrow.types import ColumnType, check_axes
from batcher._io.frames.libraries import SOURCE, Frame, place_in_table
from batcher._tables.columnar import Columns
from batcher._tables.table import Block


def read_frame(frame: Frame, selection: Selection) -> Block:
    rows = frame.rows

    def place(row: int) -> str:
        return place_in_table(row if rows is None else int((rows == row).argmax()))

    types: dict[int, ColumnType] = {}
    chunks: Chunks = {}
    for at in selection.positions:
        column, path = selection.origins[at]
        whole = Chunk(frame.column(column), selection.keys[at], place)
        values = whole.values
        if not isinstance(values, np.ndarray):
            values = whole.holding(pa.nulls(0, values.type)).field(path).values
            check_axes(values.type, str(whole.key), SOURCE)
        types[at] = ColumnType.of(values)
        chunks[at] = [chunk.field(path) for chunk in whole.split()] if path else whole.split()

    converter = Converter(selection, types)
    if rows is not None:
        if not len(rows):
            return converter.no_rows().whole()
        _hide_unused_rows(chunks, converter, rows)
    converter.observe(chunks)
    table = Columns.of(converter.convert(chunks))
    if rows is None:
        return table.whole()
    numbers = np.zeros(len(table.numbers), np.int64)
    numbers[rows] = np.arange(len(rows))
    return Block(Columns(table.tree, table.columns, Listed(numbers)), Listed(rows))


def _hide_unused_rows(chunks: Chunks, converter: Converter, rows: NDArray[np.int64]) -> None:
    """Write a row that is used over those that are not, where they could sway a type or a check.

    So a label whose nulls were filtered out is an integer, and lists that were filtered by their
    length can be stacked.
    """
    is_used = np.zeros(sum(len(chunk.values) for chunk in next(iter(chunks.values()))), bool)
    is_used[rows] = True
    if is_used.all():
        return
    vectors = [leaf for leaf in converter.selection.leaves if isinstance(leaf, list)]
    for at, column in chunks.items():
        is_stacked = any(at in leaf and len(leaf) > 1 for leaf in vectors)
        is_uneven = [at] in vectors and converter.types[at].is_list and _lengths_differ(column)
        if is_stacked or is_uneven or converter.lacks_room_for_nulls(at, column):
            chunks[at] = _with_stand_in(column, is_used, int(rows[0]))


def _lengths_differ(column: list[Chunk]) -> bool:
    lengths = np.concatenate([np.diff(chunk.open_lists()[0]) for chunk in column])
    return bool(lengths.min() < lengths.max())


def _with_stand_in(column: list[Chunk], is_used: NDArray[np.bool_], row: int) -> list[Chunk]:
    source = next(chunk for chunk in reversed(column) if chunk.first_row <= row)
    stand_in = decoded(source.values)[row - source.first_row]
    changed = []
    for chunk in column:
        used = is_used[chunk.first_row :][: len(chunk.values)]
        changed.append(chunk.holding(pc.if_else(used, decoded(chunk.values), stand_in)))
    return changed
