"""A table in many Parquet files: folders, partition keys, filters and types that differ."""

import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from helpers import run_python
from reading import assert_rows, objects, refused, write

from batcher import Dataset, Ragged, read_parquet

NAN = float("nan")
FRAME = pd.DataFrame(
    {
        "n": range(120),
        "x": np.arange(120) / 4,
        "year": np.repeat([2019, 2020, 2021], 40),
        "town": ["Oslo", "São Paulo", "a/b=c+d"] * 40,
    }
)


def save(name, columns, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), name, **options)
    return name


def shards(*columns, **options):
    return [save(f"part-{n:03}.parquet", {"x": each}, **options) for n, each in enumerate(columns)]


def by_n(dataset):
    return sorted(dataset, key=lambda row: row["n"])


@pytest.fixture
def folder():
    FRAME.to_parquet("table[1]", partition_cols=["year", "town"], max_rows_per_group=5)
    return "table[1]"


# Folders and keys


def test_the_keys_below_a_folder_are_columns_after_the_files_own(folder, stream):
    for name in "_SUCCESS", ".part.crc", "_temporary/0/part.parquet", "year=2019/_started":
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        write(f"{folder}/{name}", "no data")
    rows = by_n(read_parquet(folder, stream=stream))
    assert rows == FRAME.to_dict("records")
    assert list(rows[0]) == list(FRAME)
    assert list(read_parquet(Path(folder, "year=2020"), stream=stream).peek()) == ["n", "x", "town"]


def test_with_a_glob_or_a_list_a_key_is_a_column_only_if_it_is_named(folder, stream):
    paths = sorted(map(str, Path(folder).rglob("*.parquet")))
    for files in "table*/**/*.parquet", paths, Dataset.from_tensor_slices(paths):
        assert list(read_parquet(files, stream=stream).peek()) == ["n", "x"]
        named = read_parquet(files, {name: name for name in FRAME}, stream=stream)
        assert by_n(named) == FRAME.to_dict("records")


def test_keys_alone(folder, stream):
    assert_rows(read_parquet(folder, "year", stream=stream), np.int32(FRAME["year"]))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["01", "2"], np.int32([1, 2])),
        (["-1", str(2**40)], [-1, 2**40]),
        (["01", "1"], objects("01", "1")),
        (["1", "one"], objects("1", "one")),
        (["1", "__HIVE_DEFAULT_PARTITION__"], [1, NAN]),
        (["A", "__HIVE_DEFAULT_PARTITION__"], objects("A", "")),
    ],
    ids=str,
)
def test_the_type_of_a_key(values, expected, stream):
    for value in values:
        save(f"t/_k={value}/0.parquet", {"x": [1]})
    assert_rows(read_parquet("t", "_k", stream=stream), expected)


def test_a_column_in_the_file_wins_over_a_key(stream):
    save("t/k=007/0.parquet", {"k": ["007"]})
    assert_rows(read_parquet("t", stream=stream), {"k": objects("007")})


def test_a_folder_is_pickled_and_resumed_after_a_change_of_directory(folder, stream):
    rows = read_parquet(folder, filters=[("n", ">", 9)], stream=stream).shuffle(50, seed=0)
    copy, loop = pickle.dumps(rows), iter(rows)
    next(loop)
    os.chdir("..")
    resumed = pickle.loads(copy)
    resumed.load_state_dict(rows.state_dict())
    assert list(resumed) == list(loop)


def test_an_empty_folder_and_a_stray_file_are_refused(folder):
    os.mkdir("empty")
    with refused("empty", error=FileNotFoundError):
        read_parquet("empty")
    write(f"{folder}/README.md", "About this table")
    with refused("README.md", "not Parquet", "glob"):
        read_parquet(folder)
    assert len(read_parquet("table*/**/*.parquet")) == len(FRAME)


def test_a_delta_table_warns_that_its_files_may_be_stale(folder):
    os.mkdir(f"{folder}/_delta_log")
    with pytest.warns(UserWarning, match="Delta Lake.*list"):
        read_parquet(folder)
    assert len(read_parquet(list(Path(folder).rglob("*.parquet")))) == len(FRAME)


# Filters


@pytest.mark.parametrize(
    "filters",
    [
        [("year", "=", 2020)],
        [("year", ">", 2019), ("x", "<", 21.5)],
        [[("town", "in", {"Oslo", "Bern"})], [("n", "=", 4)]],
        [("town", "not in", ["Oslo"])],
        [("n", "<", 0)],
        (pc.field("x") * 4 == pc.field("n")) & (pc.field("town") != "Oslo"),
    ],
    ids=range(6),
)
def test_filters_keep_the_rows_that_pyarrow_keeps(folder, filters, stream):
    expected = pq.read_table(folder, filters=filters)["n"].to_numpy()
    assert_rows(read_parquet(folder, "n", filters=filters, stream=stream), expected)


def test_filters_keep_the_order_of_a_long_file(stream):
    values = np.random.default_rng(0).permutation(300_000)
    rows = read_parquet(shards(values), "x", filters=[("x", ">", 9)], stream=stream)
    assert_rows(rows, values[values > 9])


def test_nulls_that_are_filtered_out_leave_integers(stream):
    files = shards([1, 2], [None, 3])
    assert_rows(
        read_parquet(files, "x", filters=pc.field("x").is_valid(), stream=stream), [1, 2, 3]
    )
    either = pc.field("x").is_null() | (pc.field("x") == 1)
    assert_rows(read_parquet(files, "x", filters=either, stream=stream), [1, NAN])


def test_filters_apply_to_a_file_that_has_only_nulls(stream):
    rows = read_parquet(
        shards([None], ["a", "b"]), "x", filters=[("x", "in", ["b"])], stream=stream
    )
    assert list(rows) == ["b"]


@pytest.mark.parametrize("make", [lambda ns: [("x", "in", pd.Series(ns))], pc.field("x").isin])
def test_long_filters_that_differ_in_the_middle_have_other_states(make):
    files = shards([0, 999])
    first, second = (read_parquet(files, filters=make([*range(50), n, *range(50)])) for n in (7, 8))
    with refused("filters", error=ValueError):
        second.load_state_dict(first.state_dict())


def test_a_row_group_that_filters_rule_out_is_not_read(stream):
    (path,) = shards(np.arange(1000), row_group_size=500, write_page_checksum=True)
    content = bytearray(Path(path).read_bytes())
    content[100] ^= 1
    write(path, bytes(content))
    assert_rows(read_parquet(path, "x", filters=[("x", ">", 997)], stream=stream), [998, 999])
    with refused("damaged"):
        read_parquet(path, stream=stream).to_arrays()


@pytest.mark.parametrize(
    "filters", [[("yaer", "=", 1)], [("n", "=", "one")], [("n", "~", 1)], "n > 1", []], ids=str
)
def test_filters_that_do_not_fit_are_refused(folder, filters, stream):
    with refused("filters", error=ValueError):
        read_parquet(folder, filters=filters, stream=stream)


def test_a_state_belongs_to_its_filters_in_any_process(folder, monkeypatch):
    state = read_parquet(folder, filters=[("year", "=", 2019)]).state_dict()
    with refused("filters", error=ValueError):
        read_parquet(folder, filters=[("year", "=", 2020)]).load_state_dict(state)
    call = f"read_parquet({folder!r}, filters=[('town', 'in', set('abcdef'))])"
    printed = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        printed.add(run_python("-c", f"import batcher; print(batcher.{call})"))
    assert len(printed) == 1


# Types that differ


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (np.int16([1]), np.int64([70_000]), [1, 70_000]),
        (np.uint8([200]), np.int8([-1]), np.int16([200, -1])),
        (np.uint64([2**62 + 1]), np.int8([-1]), [2**62 + 1, -1]),
        ([1], [2.5], [1, 2.5]),
        (np.float32([0.5]), [0.1], [0.5, 0.1]),
        (np.int8([1]), pa.array([None, 2], pa.int16()), [1, NAN, 2]),
        (np.array([1], "M8[ms]"), np.array([1], "M8[ns]"), np.array([10**6, 1], "M8[ns]")),
        (np.array([1], "M8[D]"), np.array([1], "M8[ms]"), np.array([86_400_000, 1], "M8[ms]")),
        (["a"], pa.array(["b"]).dictionary_encode(), objects("a", "b")),
        ([np.int8([1])], [[2.5]], Ragged(np.array([1, 2.5]), [0, 1, 2])),
        ([[]], [[3]], Ragged(np.array([3]), [0, 0, 1])),
        ([None], [[3]], Ragged(np.array([3]), [0, 0, 1])),
    ],
    ids=range(12),
)
def test_files_get_their_common_type(first, second, expected, stream):
    assert_rows(read_parquet(shards(first, second), "x", stream=stream), expected)


@pytest.mark.parametrize(
    ("first", "second", "value"),
    [
        ([0.5], [1, 2**53 + 1], 2**53 + 1),
        ([-1], np.uint64([1, 2**63]), 2**63),
        (pa.array([None], pa.int8()), [1, 2**53 + 1], 2**53 + 1),
        (np.array([1], "M8[ns]"), np.array(["2000", "9999"], "M8[ms]"), "9999"),
    ],
    ids=range(4),
)
def test_a_value_that_the_common_type_would_change_is_refused(first, second, value, stream):
    files = [save("a", {"x": first, "n": [0]}), save("b", {"x": second, "n": [1, 2]})]
    with refused("b: row 1", "'x'", value, "`columns`"):
        read_parquet(files, stream=stream).to_arrays()
    assert_rows(read_parquet(files, "n", stream=stream), [0, 1, 2])


@pytest.mark.parametrize("other", [["a"], [True], [[1]], [{"a": 1}]], ids=str)
def test_types_with_nothing_in_common_are_refused(other, stream):
    files = [save("a", {"x": [1], "n": [0]}), save("b", {"x": other, "n": [1]})]
    with refused("/a", "/b", "'x'", "`columns`"):
        read_parquet(files, stream=stream).to_arrays()
    assert_rows(read_parquet(files, "n", stream=stream), [0, 1])


def test_files_need_only_the_selected_columns(stream):
    files = [save("a", {"x": [1]}), save("b", {"x": [2], "y": [3]})]
    with refused("/b", "'y'", "concatenate"):
        read_parquet(files, stream=stream).to_arrays()
    assert_rows(read_parquet(files, "x", stream=stream), [1, 2])
    with refused("/a", "'y'"):
        read_parquet(files[::-1], "y", stream=stream).to_arrays()
    apart = [read_parquet(each, "x", stream=stream) for each in files]
    assert_rows(Dataset.concatenate(*apart), [1, 2])


def test_a_list_of_files_is_surveyed_to_its_end_and_a_dataset_of_paths_is_not(stream):
    files = shards(*[np.int8([1])] * 70, [0.5])
    assert_rows(read_parquet(files, "x", stream=stream), [1] * 70 + [0.5])
    with refused(files[-1], "0.5", "stream=False", "list of files"):
        read_parquet(Dataset.from_tensor_slices(files)).to_arrays()


def test_a_field_that_only_later_files_have(stream):
    files = shards([{"a": 1}], [{"a": 2, "b": 3}])
    assert_rows(read_parquet(files, ("x.a", "x.b"), stream=stream), ([1, 2], [NAN, 3]))


def test_nulls_that_no_footer_tells_of():
    files = shards([1, 2], [3, None], write_statistics=False)
    with refused(files[1], "row 1", "stream=False"):
        read_parquet(files, stream=True).to_arrays()
    assert_rows(read_parquet(files, ("x", ["x"])), ([1, 2, 3, NAN], np.c_[[1, 2, 3, NAN]]))


@pytest.mark.parametrize("order", [1, -1])
def test_an_unnamed_index_is_left_out_unless_every_file_has_it(order, stream):
    frame = pd.DataFrame({"x": [1, 2, 3]})
    frame.iloc[[2, 0, 1]].to_parquet("a")
    frame.to_parquet("b")
    expected = np.concatenate([[3, 1, 2], [1, 2, 3]][::order])
    assert_rows(read_parquet(["a", "b"][::order], stream=stream), {"x": expected})
    assert list(read_parquet("a", stream=stream).peek()) == ["x", "__index_level_0__"]


def test_text_that_is_not_utf8_is_refused(stream):
    path = save("t", {"x": pa.array([b"\xff"]).view(pa.string())})
    with refused("/t", "damaged"):
        read_parquet(path, stream=stream).to_arrays()
