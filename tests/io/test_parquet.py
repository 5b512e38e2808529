"""Parquet keeps its types, and its lists are `Ragged`."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import assert_rows, objects, refused, write

from batcher import Ragged, read_parquet


def save(name, columns, **options):
    pq.write_table(pa.table(columns), name, **{"row_group_size": 2} | options)
    return name


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "uint64", "float32", "float64", "M8[us]", "m8[ms]"]
)
def test_types_are_kept(dtype, stream):
    values = np.arange(5).astype(dtype)
    assert_rows(read_parquet(save("t.parquet", {"x": values}), stream=stream), {"x": values})


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([1, 2, None], pa.int32()), [1, 2, np.nan]),
        (pa.array([True, False, None]), [1, 0, np.nan]),
        (pa.array([1, 2, None], pa.float32()), np.float32([1, 2, np.nan])),
        (pa.array(["é", "NA", None]), objects("é", "NA", "")),
        (pa.array(["a", "b", None], pa.large_string()), objects("a", "b", "")),
        (pa.array(["a", "b", None, "a"]).dictionary_encode(), objects("a", "b", "", "a")),
        (pa.array([b"\0", b"\xff\0", None]), objects(b"\0", b"\xff\0", b"")),
        (pa.array([0, 1, None], pa.date32()), np.array([0, 1, "NaT"], "datetime64[D]")),
        (pa.array([[1, 2], [], None, [3]]), Ragged(np.array([1, 2, 3]), [0, 2, 2, 2, 3])),
        (pa.array([[1], [2], [None]]), Ragged(np.array([1, 2, np.nan]), [0, 1, 2, 3])),
        (pa.array([["a"], None, ["b", "c"]]), Ragged(objects("a", "b", "c"), [0, 1, 1, 3])),
        (
            pa.array([[1], [], [2]], pa.large_list(pa.float32())),
            Ragged(np.float32([1, 2]), [0, 1, 1, 2]),
        ),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_nulls_and_lists(column, expected, stream):
    """The first row group has no null, so a stream cannot take its types from that alone."""
    dataset = read_parquet(save("t.parquet", {"x": column}), "x", stream=stream)
    assert_rows(dataset, expected)
    if not isinstance(expected, Ragged):
        assert {batch.dtype for batch in dataset.batch(1)} == {np.asarray(expected).dtype}


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 25, reason="it cannot write all of these")
def test_views_and_extension_types_are_read_as_what_holds_them(stream):
    columns = {
        "view": pa.array([[1, 2], None, [3]], pa.list_view(pa.int64())),
        "json": pa.array(["{}", "[1]", None], pa.json_()),
        "flag": pa.array([1, 0, None], pa.int8()).cast(pa.bool8()),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12).reshape(3, 2, 2)),
    }
    expected = {
        "view": Ragged(np.array([1, 2, 3]), [0, 2, 2, 3]),
        "json": objects("{}", "[1]", ""),
        "flag": [1, 0, np.nan],
        "tensor": Ragged(np.arange(12), [0, 4, 8, 12]),
    }
    assert_rows(read_parquet(save("t.parquet", columns), stream=stream), expected)


def test_a_value_that_numpy_cannot_hold_is_refused(stream):
    path = save("t.parquet", {"x": [1], "clock": pa.array([1], pa.time64("ns"))})
    with refused("t.parquet", "clock", "time64[ns]", "columns"):
        read_parquet(path, stream=stream).to_arrays()


def test_columns_gives_the_structure(stream):
    path = save("t.parquet", {"age": [1, 2, 3], "fare": [0.5, 1.5, 2.5], "name": list("abc")})
    expected = [[1, 0.5], [2, 1.5], [3, 2.5]], {"who": objects("a", "b", "c")}
    assert_rows(read_parquet(path, (["age", "fare"], {"who": 2}), stream=stream), expected)
    with refused("faer", "fare", error=ValueError):
        read_parquet(path, "faer", stream=stream).peek()


def test_only_selected_columns_need_a_numpy_type(stream):
    nested = pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8()))
    path = save("t.parquet", {"x": [1, 2], "nested": nested})
    assert_rows(read_parquet(path, "x", stream=stream), [1, 2])


def test_a_null_in_one_file_makes_the_column_float64():
    files = [save("a.parquet", {"x": [1, 2]}), save("b.parquet", {"x": [3, None]})]
    assert_rows(read_parquet(files, "x"), [1, 2, 3, np.nan])


def test_a_file_may_have_no_rows(stream):
    files = [save("a.parquet", {"x": np.arange(0)}), save("b.parquet", {"x": [3, 4]})]
    assert_rows(read_parquet(files, "x", stream=stream), [3, 4])
    assert list(read_parquet(files[0], stream=stream)) == []


@pytest.mark.parametrize("other", [{"y": [1]}, {"x": ["a"]}], ids=str)
def test_files_whose_columns_differ_are_refused(other, stream):
    files = [save("a.parquet", {"x": [1]}), save("b.parquet", other)]
    with refused("b.parquet"):
        read_parquet(files, stream=stream).to_arrays()


@pytest.mark.parametrize("kept", [slice(0), slice(-10), slice(100, None)], ids=str)
def test_a_damaged_file_is_refused(kept, stream):
    content = Path(save("t.parquet", {"x": np.arange(1000)}, row_group_size=500)).read_bytes()
    with refused("t.parquet"):
        read_parquet(write("t.parquet", content[kept]), stream=stream).to_arrays()


def test_many_blocks(stream):
    values = np.arange(600_000)
    offsets = np.arange(len(values) + 1) // 2
    columns = {"x": values, "list": pa.ListArray.from_arrays(offsets, values[: offsets[-1]])}
    dataset = read_parquet(save("t.parquet", columns, row_group_size=250_001), stream=stream)
    assert_rows(dataset, {"x": values, "list": Ragged(values[: offsets[-1]], offsets)})


def tensors(array):
    return pa.FixedShapeTensorArray.from_numpy_ndarray(array)


@pytest.mark.parametrize(
    "images",
    [np.arange(12).reshape(2, 3, 2).transpose(0, 2, 1), np.arange(12).reshape(2, 6)[:, None]],
)
def test_a_tensor_whose_axes_are_stored_in_another_order_is_refused(images, stream):
    with refused("t.parquet", "'x'", "copy()"):
        read_parquet(save("t.parquet", {"x": tensors(images)}), stream=stream).to_arrays()
    rows = read_parquet(save("t.parquet", {"x": tensors(images.copy())}), "x", stream=stream)
    assert_rows(rows, Ragged(images.ravel(), [0, 6, 12]))


def unregistered(unit):
    """A period, as a process that has not imported pandas sees it."""
    metadata = {"ARROW:extension:name": "other.period", "ARROW:extension:metadata": unit}
    return pa.table([[600]], pa.schema([pa.field("x", pa.int64(), metadata=metadata)]))


@pytest.mark.parametrize(
    "tables",
    [
        [{"x": tensors(np.zeros((1, 2, 3)))}, {"x": tensors(np.zeros((1, 3, 2)))}],
        [{"x": [Decimal("1.5")]}, {"x": [{"a": 1}]}],
        [pd.DataFrame({"x": pd.period_range("2020", periods=2, freq=unit)}) for unit in "MD"],
        [unregistered("M"), unregistered("D")],
    ],
    ids=["tensors", "objects", "periods", "unregistered"],
)
def test_files_that_store_different_things_alike_are_refused(tables, stream):
    a, b = save("a.parquet", tables[0]), save("b.parquet", tables[1])
    assert len(list(read_parquet([a, a], stream=stream))) == 2 * len(pa.table(tables[0]))
    with refused(a, b, "'x'"):
        read_parquet([a, b], stream=stream).to_arrays()
