"""The tables of pandas, polars, Hugging Face and Arrow, none of which is imported for this."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._io.arrow import pa
from batcher._io.arrow.chunks import LEAVE_IT_OUT, Chunk
from batcher._io.arrow.objects import from_objects
from batcher._io.arrow.selection import UNNAMED_INDEX
from batcher._values.arguments import describe
from batcher._values.foreign import is_instance
from batcher._values.structure import flatten
from batcher.errors import DataError

SOURCE = "the table"  # This is what errors call it.

# What to do with the things that are most like a table, and are none.
REMEDIES = {
    ("datasets", "DatasetDict"): "choose one of its splits, such as ['train']",
    ("datasets", "IterableDataset"): "stream it with Dataset.from_generator(lambda: table)",
    ("polars", "LazyFrame"): "call its collect() first",
    ("pyarrow.dataset", "Dataset"): "call its to_table() first",
}


class Frame(NamedTuple):
    """Any library's table. `column(position)` is an Arrow array, or numpy's of numbers or dates.

    The `hidden` columns follow the others, and are read only if they are named. `rows` lists the
    stored rows that the table shows, in order. None is all of them.
    """

    names: Sequence[str]
    hidden: Sequence[str]
    column: Callable[[int], Any]
    rows: NDArray[np.int64] | None = None


def place_in_table(row: int) -> str:
    return f"{SOURCE}: row {row}"


def open_frame(table: Any, columns: Any) -> Frame:
    if isinstance(table, Frame):
        return table
    if is_instance(table, "pandas", "DataFrame"):
        _check_positions(list(table.columns), columns)
        return _from_pandas(table)
    if is_instance(table, "polars", "DataFrame"):
        return _from_polars(table)
    if is_instance(table, "datasets", "Dataset"):
        return _from_hugging_face(table)
    remedy = next((REMEDIES[kind] for kind in REMEDIES if is_instance(table, *kind)), None)
    if remedy is None and hasattr(table, "__arrow_c_stream__"):
        if isinstance(table, pa.Table):
            return _from_arrow(table)
        try:
            reader = pa.RecordBatchReader.from_stream(table)
        except pa.ArrowInvalid:
            pass  # A single column is a stream too, but not of rows.
        else:
            return _from_arrow(reader.read_all())
    raise TypeError(
        "from_table takes a pandas or polars frame, an Arrow table or a Hugging Face Dataset, got "
        f"{describe(table)}; {remedy or 'pass arrays, or dicts of them, to from_tensor_slices'}"
    )


def _from_arrow(table: Any, shown: Sequence[str] | None = None) -> Frame:
    def is_hidden(name: str) -> bool:
        return name.startswith(UNNAMED_INDEX) or (shown is not None and name not in shown)

    names = table.column_names
    order = sorted(range(len(names)), key=lambda at: is_hidden(names[at]))
    hidden = list(filter(is_hidden, names))
    names = [name for name in names if not is_hidden(name)]
    return Frame(names, hidden, lambda at: table.column(order[at]))


def _from_hugging_face(dataset: Any) -> Frame:
    form = dataset.format
    if form["type"] == "custom":
        warnings.warn(
            "from_table reads the stored columns, and does not run the dataset's transform; apply "
            "it with map, and pass dataset.with_format(None)",
            stacklevel=5,
        )
    is_all = form["output_all_columns"] or form["type"] == "custom"
    frame = _from_arrow(dataset.data.table, None if is_all else form["columns"])
    # `shuffle`, `select` and `filter` leave the columns as they are, and list the rows here.
    if dataset._indices is None:
        return frame
    return frame._replace(rows=np.asarray(dataset._indices.column(0)).astype(np.int64))


def _from_polars(frame: Any) -> Frame:
    @cache
    def column(at: int) -> Any:
        series = frame.to_series(at)
        try:
            if str(series.dtype) == "Object":  # polars would give their addresses.
                return from_objects(Chunk(series.to_list(), series.name, place_in_table)).values
            return series.to_frame().to_arrow().column(0)
        except pa.ArrowException as error:
            raise _unconvertible(series.name, series.dtype, error) from None

    return Frame(frame.columns, (), column)


def _from_pandas(frame: Any) -> Frame:
    """The named levels of the index are columns too, after the others."""
    names = list(map(str, frame.columns))
    levels = [at for at, name in enumerate(frame.index.names) if name is not None]
    levels = [at for at in levels if str(frame.index.names[at]) not in names]
    names += [str(frame.index.names[at]) for at in levels]
    width = frame.shape[1]

    @cache
    def column(at: int) -> Any:
        series = (
            frame.iloc[:, at] if at < width else frame.index.get_level_values(levels[at - width])
        )
        if hasattr(series.array, "to_dense"):
            return series.array.to_dense() if series.dtype.kind != "O" else objects(series, at)
        if isinstance(series.dtype, np.dtype):
            return series.to_numpy() if series.dtype.kind in "biufcMm" else objects(series, at)
        try:
            return pa.array(series, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError) as error:
            raise _unconvertible(names[at], series.dtype, error) from None

    def objects(series: Any, at: int) -> Any:
        return from_objects(Chunk(series.to_numpy(object), names[at], place_in_table)).values

    return Frame(names, (), column)


def _check_positions(labels: list[Any], columns: Any) -> None:
    """An integer is a position, but whoever has a frame with integers for names may mean a name."""
    numbered = {label: at for at, label in enumerate(labels) if isinstance(label, int)}
    for leaf in flatten(columns)[1]:
        for key in leaf if isinstance(leaf, list | range) else [leaf]:
            if isinstance(key, int | np.integer) and numbered.get(int(key), key) != key:
                raise ValueError(
                    f"columns has {key}, which is a position, but the frame's column of that name "
                    f"is at position {numbered[int(key)]}; name it as text, '{key}'"
                )


def _unconvertible(name: str, dtype: Any, error: Exception) -> DataError:
    return DataError(
        f"{SOURCE}: column {name!r} is {dtype}, which Arrow cannot hold ({error}); cast it to "
        f"another type, such as text, or {LEAVE_IT_OUT}"
    )
