"""The columns and tables of pandas, polars and Arrow, none of which is imported for this.

Each library's own conversion to numpy is used, and is corrected where it would change a value.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._values.exactness import rounded_in_float64

COLUMNS = {
    "pandas": ("Series", "Index"),
    "pandas.api.extensions": ("ExtensionArray",),
    "polars": ("Series",),
    "pyarrow": ("Array", "ChunkedArray"),
}
TABLES = {"pandas": ("DataFrame",), "polars": ("DataFrame",), "pyarrow": ("Table", "RecordBatch")}


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance` that imports nothing, since a module has no instances until it is imported."""
    found = sys.modules.get(module)
    return found is not None and any(isinstance(value, getattr(found, n, ())) for n in names)


def is_column(value: object) -> bool:
    return any(is_instance(value, module, *names) for module, names in COLUMNS.items())


def is_container(value: object) -> bool:
    """Whether `value` is a column or a table of pandas, polars or Arrow."""
    return hasattr(value, "__array__") and (
        is_column(value) or any(is_instance(value, each, *TABLES[each]) for each in TABLES)
    )


def is_other_table(value: object) -> bool:
    """Whether `value` is a table that only `from_table` takes, if it is no array."""
    return hasattr(value, "__arrow_c_stream__") or is_instance(value, "datasets", "Dataset")


def is_sequence(value: object) -> bool:
    """Whether `value` gives rows by number. torch's `IterableDataset` only inherits the method."""
    has_methods = hasattr(type(value), "__len__") and hasattr(type(value), "__getitem__")
    return has_methods and not is_instance(value, "torch.utils.data", "IterableDataset")


def is_stored_elsewhere(value: Any) -> bool:
    """Whether `value` is an array that has to be read to be in memory, as h5py's and Zarr's are."""
    in_memory = ("__array_interface__", "__dlpack__", "__arrow_c_array__")
    if any(hasattr(type(value), sign) for sign in in_memory) or is_container(value):
        return False
    if is_instance(value, "xarray", "DataArray", "Variable"):
        return not getattr(getattr(value, "variable", value), "_in_memory", False)
    is_array = all(hasattr(value, each) for each in ("shape", "__array__", "__getitem__"))
    return is_array and bool(value.shape) and isinstance(getattr(value, "dtype", None), np.dtype)


def is_null(value: object) -> bool:
    """Whether `value` is how one of these libraries marks a gap among Python objects."""
    pandas_null = getattr(sys.modules.get("pandas"), "NA", None)
    return value is None or value is pandas_null or (isinstance(value, float) and value != value)


def from_column(column: Any, name: str) -> NDArray[Any]:
    array = _to_numpy(column)
    _check_not_rounded(array, [column], name)
    return array


def as_matrix(table: Any, name: str) -> NDArray[Any]:
    """A table of one dtype as a matrix.

    Mixed dtypes are refused, because the library's own conversion would silently promote them.
    """
    dtypes = list(table.dtypes if hasattr(table, "dtypes") else table.schema.types)
    columns, arrays = [], []
    if is_instance(table, "pyarrow", *TABLES["pyarrow"]):
        columns = table.columns
        arrays = list(map(_to_numpy, columns))
    elif is_instance(table, "polars", "DataFrame"):
        columns = table.get_columns()
    elif is_instance(table, "pandas", "DataFrame") and not all(
        isinstance(dtype, np.dtype) for dtype in dtypes
    ):
        columns = [column for _, column in table.items()]
        arrays = list(map(_to_numpy, columns))
        # Dtypes that differ in pandas may be the same in numpy.
        if len(set(dtypes)) > 1:
            dtypes = [array.dtype for array in arrays]
    if len(found := sorted(set(map(str, dtypes)))) > 1:
        raise TypeError(
            f"{name} is a DataFrame of mixed dtypes ({', '.join(found)}); pass it to "
            "Dataset.from_table, or cast its columns to one dtype"
        )
    matrix = np.stack(arrays, axis=1) if arrays else np.asarray(table)
    _check_not_rounded(matrix, columns, name, "pass it to Dataset.from_table, ")
    return matrix


def _to_numpy(column: Any) -> NDArray[Any]:
    if is_instance(column, "polars", "Series"):
        # `np.asarray` on the series itself would widen all text to the longest.
        return np.asarray(column.to_numpy())
    if is_instance(column, "pyarrow", "ChunkedArray"):
        chunks = [getattr(chunk, "storage", chunk) for chunk in column.chunks]
        if any(map(_has_null_label, chunks)):
            # Unless the chunks are decoded first, their nulls would take the dictionary's last
            # label.
            decoded = [chunk.dictionary_decode() for chunk in chunks]
            return np.asarray(sys.modules["pyarrow"].chunked_array(decoded))
    return np.asarray(column)


def _has_null_label(chunk: Any) -> bool:
    return hasattr(chunk, "dictionary") and bool(chunk.null_count or chunk.dictionary.null_count)


def _check_not_rounded(
    converted: NDArray[Any], columns: list[Any], name: str, remedy: str = ""
) -> None:
    """Raise if converting `columns` has rounded an integer.

    The libraries turn integers into floats where they are beside a null or a float, at any depth.
    """
    if converted.dtype.kind not in "fO":
        return
    integers = [each for column in columns for each in _integers_in(column)]
    at_risk = [values for each in integers if len(values := each[rounded_in_float64(each)])]
    floats = list(_floats_in(converted)) if at_risk else []
    for values in at_risk if floats else ():
        rounded = np.isin(values.astype(np.float64), np.concatenate(floats))
        if rounded.any():
            raise ValueError(
                f"{name} has missing values or floats beside integers too large for float64, such "
                f"as {values[rounded][0]}; {remedy}fill the gaps, or pass the floats as another "
                "column"
            )


def _floats_in(value: Any) -> Iterator[NDArray[Any]]:
    if isinstance(value, np.ndarray) and value.dtype != object:
        if value.dtype.kind == "f":
            yield value.ravel()
    elif isinstance(value, float):
        yield np.array([value])
    elif isinstance(value, np.ndarray | dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else getattr(value, "flat", value):
            yield from _floats_in(item)


def _integers_in(column: Any) -> Iterator[NDArray[Any]]:
    """All the integers that a column holds, less its nulls."""
    if is_instance(column, "pyarrow", *COLUMNS["pyarrow"]):
        is_integer = sys.modules["pyarrow"].types.is_integer
        for leaf in arrow_leaves(column):
            if is_integer(leaf.type):
                yield leaf.drop_null().to_numpy()
    elif is_instance(column, "polars", "Series"):
        if column.dtype.is_integer() or column.dtype.is_temporal():
            yield column.drop_nulls().to_physical().to_numpy()
        elif hasattr(column.dtype, "fields"):
            for field in column.struct.unnest().get_columns():
                yield from _integers_in(field)
        elif column.dtype.is_nested():
            lists = column.arr.to_list() if hasattr(column.dtype, "size") else column
            yield from _integers_in(lists.filter(lists.list.len() > 0).explode())
    elif is_instance(column, "pandas", "MultiIndex"):
        for level in column.remove_unused_levels().levels:
            yield from _integers_in(level)
    elif hasattr(column.dtype, "pyarrow_dtype"):
        yield from _integers_in(getattr(column, "array", column).__arrow_array__())
    elif hasattr(column.dtype, "categories"):
        if column.dtype.categories.dtype.kind in "iu":
            used = getattr(column, "array", column).remove_unused_categories()
            yield from _integers_in(used.categories)
    elif column.dtype.kind in "iu":
        values = getattr(column, "array", column)
        is_sparse = hasattr(values, "sp_values")
        dtype = getattr(column.dtype, "numpy_dtype", None)
        yield values.sp_values if is_sparse else np.asarray(values.dropna(), dtype)


def arrow_leaves(array: Any, open_dictionaries: bool = True) -> Iterator[Any]:
    """The flat arrays inside an Arrow array of any nesting and encoding."""
    pa = sys.modules["pyarrow"]
    if isinstance(array, pa.ChunkedArray):
        parts = array.chunks
    elif isinstance(array, pa.ExtensionArray):
        parts = [array.storage]
    elif isinstance(array, pa.DictionaryArray) and open_dictionaries:
        parts = [array.dictionary]
    elif isinstance(array, pa.StructArray):
        parts = array.flatten()
    elif isinstance(array, pa.MapArray | pa.RunEndEncodedArray):
        parts = [array.values]
    elif hasattr(array, "flatten"):
        parts = [array.flatten()]
    else:
        yield array
        return
    for part in parts:
        yield from arrow_leaves(part, open_dictionaries)
