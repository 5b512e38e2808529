"""One set of rules for `from_table` and `read_parquet`, and tables from each library."""

import copy
import gc
import pickle
import sys
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from reading import assert_rows, memory_after, objects, refused

from batcher import Batcher, Dataset, Permutation, Ragged, read_parquet

NAN = float("nan")


def in_chunks(table, rows=2):
    """Chunks that are slices, with an empty one among them."""
    parts = [table[start : start + rows] for start in range(0, len(table), rows)]
    return pa.concat_tables([table[:0], *parts])


@pytest.fixture(params=["table", "chunks", "pickled", "loaded", "streamed"])
def source(request):
    def make(columns, selected=None):
        table = pa.table(columns)
        if request.param in ("loaded", "streamed"):
            pq.write_table(table, "t.parquet", row_group_size=2)
            return read_parquet("t.parquet", selected, stream=request.param == "streamed")
        rows = Dataset.from_table(table if request.param == "table" else in_chunks(table), selected)
        return pickle.loads(pickle.dumps(rows)) if request.param == "pickled" else rows

    return make


# The rules

COLUMNS = {
    "int8": (np.int8([1, 2, 3]), np.int8([1, 2, 3])),
    "float16": (np.float16([1, 2, 3]), np.float16([1, 2, 3])),
    "bools": ([True, False, True], [True, False, True]),
    "null integers": ([1, 2, None], [1, 2, NAN]),
    "null bools": ([True, False, None], [1, 0, NAN]),
    "only nulls": ([None] * 3, [NAN] * 3),
    "text": (["é😀", None, "a" * 99], objects("é😀", "", "a" * 99)),
    "no text": (["", "", ""], objects("", "", "")),
    "bytes": ([b"\xff\0", None, b"a"], objects(b"\xff\0", b"", b"a")),
    "fixed bytes": (pa.array([b"ab", None, b"cd"], pa.binary(2)), objects(b"ab", b"", b"cd")),
    "categories": (pa.array(["b", None, "a"]).dictionary_encode(), objects("b", "", "a")),
    "numbered categories": (pa.array([7, None, 9]).dictionary_encode(), [7, NAN, 9]),
    "days": (pa.array([0, None, 2], pa.date32()), np.array([0, "NaT", 2], "M8[D]")),
    "zoned": (
        pa.array([0, None, 2], pa.timestamp("us", "+02:00")),
        np.array([0, "NaT", 2], "M8[us]"),
    ),
    "decimals": (
        [Decimal("1.5"), None, Decimal("2.5")],
        objects(Decimal("1.5"), None, Decimal("2.5")),
    ),
    "structs": ([{"a": 1}, None, {"a": 3}], objects({"a": 1}, None, {"a": 3})),
    "lists": ([[1], [2, 3], [4]], Ragged(np.arange(1, 5), [0, 1, 3, 4])),
    "null lists": ([[1], None, [None]], Ragged(np.array([1, NAN]), [0, 1, 1, 2])),
    "lists of text": ([["a", None], [], ["é"]], Ragged(objects("a", "", "é"), [0, 2, 2, 3])),
    "lists of structs": ([[{"a": 1}], [], [None]], Ragged(objects({"a": 1}, None), [0, 1, 1, 2])),
    "fixed lists": (
        pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2)),
        Ragged(np.int8(range(1, 7)), [0, 2, 4, 6]),
    ),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_types_and_nulls(source, name):
    values, expected = COLUMNS[name]
    rows = source({"x": values}, "x")
    assert_rows(rows, expected)
    expected = expected if isinstance(expected, Ragged) else np.asarray(expected)
    assert_rows(rows.cache().select([2, 0, 1]), expected[[2, 0, 1]])
    assert_rows(rows.concatenate(rows).skip(2).take(2), expected[[2, 0]])


@pytest.mark.parametrize("name", COLUMNS)
def test_a_table_with_no_rows_gives_none(source, name):
    table = pa.table({"x": COLUMNS[name][0]})
    assert list(source(table[:0])) == []


def test_padding_is_empty_text(source):
    text = ["a", "b", "c"]
    columns = {"t": text, "c": pa.array(text).dictionary_encode(), "l": [[b"x"], [], [b"y", b"z"]]}
    batch, _ = source(columns).padded_batch(4, pad_remainder=True).peek()
    assert (list(batch["t"]), list(batch["c"])) == ([*text, ""], [*text, ""])
    assert batch["l"].tolist() == [[b"x", b""], [b"", b""], [b"y", b"z"], [b"", b""]]


def test_a_field_of_a_struct_is_named_with_a_dot(source):
    image = [{"bytes": b"a", "size": {"w": 1}}, None, {"bytes": b"c", "size": {"w": 3}}]
    columns = {"image": image, "a.b": [4, 5, 6]}
    expected = objects(b"a", b"", b"c"), [1, NAN, 3], [4, 5, 6]
    assert_rows(source(columns, ("image.bytes", "image.size.w", "a.b")), expected)
    with refused("'image.byte'", "'image.bytes'", error=ValueError):
        source(columns, "image.byte")


def test_lists_of_one_length_stack_into_a_vector(source):
    embedding = np.arange(10, dtype="float32").reshape(5, 2)
    columns = {"embedding": list(embedding), "age": np.arange(5, dtype="int8")}
    expected = np.c_[columns["age"], embedding, columns["age"]], embedding
    assert_rows(source(columns, (["age", "embedding", "age"], ["embedding"])), expected)


@pytest.mark.parametrize("odd", [[1], None, [1, 2, 3]], ids=str)
def test_a_list_of_another_length_cannot_be_stacked(source, odd):
    columns = {"e": [[1, 2]] * 3 + [odd], "age": range(4)}
    with refused("row 3", "'e'", "tuple"):
        source(columns, ["e", "age"]).to_arrays()
    assert len(list(source(columns, ("e", ["age"])))) == 4


@pytest.mark.parametrize("large", [2**53 + 1, [1, 2**53 + 1]], ids=str)
def test_a_large_integer_beside_nulls_is_refused(source, large):
    null = [None] if isinstance(large, list) else None
    columns = {"id": [null, null, null, large], "n": range(4)}
    with refused("row 3", "'id'", 2**53 + 1, "`columns`"):
        source(columns).to_arrays()
    assert_rows(source(columns, "n"), range(4))


def test_each_label_of_a_categorical_is_one_object():
    chunks = [
        pa.array(each).dictionary_encode() for each in (["cat", "dog"], ["dog", "eel", "cat"])
    ]
    table = pa.table({"x": pa.chunked_array(chunks)})
    pq.write_table(table, "t.parquet", row_group_size=2)
    for rows in Dataset.from_table(table, "x"), read_parquet("t.parquet", "x"):
        labels = [label for _ in range(2) for batch in rows.batch(2) for label in batch]
        assert labels == ["cat", "dog", "dog", "eel", "cat"] * 2
        assert len(set(map(id, labels))) == 3


def test_a_null_hides_what_lies_under_it():
    validity = pa.py_buffer(bytes([0b101]))
    text = pa.Array.from_buffers(pa.string(), 3, [validity, *pa.array(list("abc")).buffers()[1:]])
    lists = pa.ListArray.from_arrays([0, 1, 2, 3], [1, 2, 3], mask=pa.array([False, True, False]))
    labels = pa.DictionaryArray.from_arrays([0, 1, 2], ["a", None, "c"])
    rows = Dataset.from_table(pa.table([text, lists, labels], list("abc")), (0, 1, 2))
    blanked = objects("a", "", "c")
    assert_rows(rows, (blanked, Ragged(np.array([1, 3]), [0, 1, 1, 2]), blanked))


@pytest.mark.parametrize("seed", range(8))
def test_random_chunks_shuffled_against_python_lists(seed):
    random = np.random.default_rng(seed)
    model = {
        "n": list(range(500)),
        "text": ["é" * random.integers(2) + "t" * random.integers(70) for _ in range(500)],
        "tokens": [list(range(n, n + random.integers(5))) for n in range(500)],
        "struct": [{"n": n} for n in range(500)],
    }

    def cut(values):
        array, ends = pa.array(values), np.r_[0, np.sort(random.integers(500, size=30)), 500]
        return pa.chunked_array(array[a:b] for a, b in pairwise(ends))

    rows = Dataset.from_table(pa.table({name: cut(each) for name, each in model.items()}))
    batches = list(Batcher(rows, 64, shuffle=True, seed=seed))
    for name, values in model.items():
        found = [np.asarray(row).tolist() for batch in batches for row in batch[name]]
        assert found == [values[row] for row in Permutation(500, seed)[:]]


# No copies


def test_numbers_and_lists_are_read_where_they_lie():
    values = np.zeros(12, "int32")
    lists = pa.ListArray.from_arrays([0, 2, 4, 6, 8, 10, 12], values)
    table = in_chunks(pa.table({"n": values[:6], "l": lists}))
    frame = pd.DataFrame(values.reshape(6, 2), copy=False)
    datasets = Dataset.from_table(table, ("n", "l", ["l"])), Dataset.from_table(frame, 1)
    values[:] = range(12)
    assert_rows(datasets[0], (values[:6], Ragged(values, range(0, 13, 2)), values.reshape(6, 2)))
    assert_rows(datasets[1], values[1::2])


def test_a_pickle_holds_each_selected_value_once():
    table = in_chunks(pa.table({"x": np.arange(50_000), "unused": np.arange(50_000)}), 500)
    assert len(pickle.dumps(Dataset.from_table(table, "x"))) < 1.2 * table["x"].nbytes


# The libraries

FRAME = pd.DataFrame(
    {
        "n": [1, 2, 3],
        "gaps": pd.array([1, None, 3], "Int32"),
        "text": ["a", None, "é"],
        "kind": pd.Categorical(["x", "y", None]),
        "when": np.array([1, "NaT", 3], "M8[us]"),
        "tokens": [[1], [], [2, 3]],
    }
)
EXPECTED = {
    "n": [1, 2, 3],
    "gaps": [1, NAN, 3],
    "text": objects("a", "", "é"),
    "kind": objects("x", "y", ""),
    "when": np.array([1, "NaT", 3], "M8[us]"),
    "tokens": Ragged(np.array([1, 2, 3]), [0, 1, 1, 3]),
}
TABLES = {
    "pandas": lambda: FRAME,
    "pandas, objects": lambda: FRAME.astype({"text": object, "gaps": object}),
    "pandas, an unnamed index": lambda: FRAME.set_axis([9, 4, 7]),
    "pandas, on Arrow": lambda: pa.table(FRAME).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pl.from_pandas(FRAME),
    "polars, in chunks": lambda: pl.concat(pl.from_pandas(FRAME).iter_slices(1), rechunk=False),
    "Arrow, an unnamed index": lambda: pa.table(FRAME.set_axis([9, 4, 7])),
    "a record batch": lambda: pa.RecordBatch.from_pandas(FRAME),
    "a stream": lambda: pa.table(FRAME).to_reader(1),
}


@pytest.mark.parametrize("name", TABLES)
def test_each_library_gives_the_same_rows(name):
    rows = Dataset.from_table(TABLES[name]())
    assert len(rows) == 3
    assert repr(rows).count("from_table(rows=3)") == 1
    for each in rows, pickle.loads(pickle.dumps(rows)), copy.deepcopy(rows):
        assert_rows(each, EXPECTED)


@pytest.mark.parametrize("name", ["pandas", "polars", "a record batch"])
def test_from_tensor_slices_sends_a_mixed_table_here(name):
    with refused("Dataset.from_table", error=TypeError):
        Dataset.from_tensor_slices(TABLES[name]())


def test_a_named_index_is_a_column_after_the_others():
    frame = pd.DataFrame({"x": [1, 2]}, pd.RangeIndex(5, 7, name="id"))
    assert list(Dataset.from_table(frame)) == [{"x": 1, "id": 5}, {"x": 2, "id": 6}]


def test_numbers_as_names_are_text_and_are_not_mixed_up_with_positions():
    frame = pd.DataFrame([[1, 2, 3]])
    assert Dataset.from_table(frame).peek() == {"0": 1, "1": 2, "2": 3}
    with refused("position", "'1'", error=ValueError):
        Dataset.from_table(frame[[1, 2]], [1])
    assert Dataset.from_table(frame[[1, 2]], "1").peek() == 2


def test_columns_of_pandas_that_arrow_lacks():
    frame = pd.DataFrame({"z": [1j, 2], "sparse": pd.arrays.SparseArray([0, 5])})
    assert_rows(Dataset.from_table(frame), {"z": [1j, 2], "sparse": [0, 5]})


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (1, "one"),
        ("a", b"a"),
        (1.5, True),
        (1, 2**70),
        (None, object()),
        ({"k": "x"}, {"k": b"y"}),
        ([pd.Timestamp(0).date()], [pd.Timestamp(10**12)]),
        (np.zeros(2), np.zeros((2, 2))),
        (pd.Timestamp(0).date(), pd.Timestamp(1)),
    ],
    ids=range(9),
)
def test_an_object_that_does_not_fit_its_column_is_named(usual, odd):
    frame = pd.DataFrame({"n": range(4), "x": pd.Series([usual, usual, odd, usual], dtype=object)})
    with refused("row 2", "'x'", "text", "`columns`"):
        Dataset.from_table(frame)
    assert_rows(Dataset.from_table(frame, "n"), range(4))
    assert len(Dataset.from_table(frame.assign(x=frame["x"].map(repr)))) == 4


def test_times_among_objects_keep_their_nanoseconds():
    frame = pd.DataFrame({"t": pd.Series([pd.Timestamp(1), pd.NaT], dtype=object)})
    assert_rows(Dataset.from_table(frame, "t"), np.array([1, "NaT"], "M8[ns]"))


def test_objects_in_polars_are_their_values():
    frame = pl.DataFrame({"x": pl.Series(["a", "b"], dtype=pl.Object)})
    assert list(Dataset.from_table(frame, "x")) == ["a", "b"]


@pytest.mark.parametrize(
    ("thing", "remedy", "follow"),
    [
        ({"n": [1]}, "from_tensor_slices", Dataset.from_tensor_slices),
        (pa.chunked_array([[1]]), "from_tensor_slices", Dataset.from_tensor_slices),
        (pd.Series([1]), "from_tensor_slices", Dataset.from_tensor_slices),
        (pl.LazyFrame({"n": [1]}), "collect()", lambda lazy: Dataset.from_table(lazy.collect())),
        (
            pyarrow.dataset.dataset(pa.table({"n": [1]})),
            "to_table()",
            lambda files: Dataset.from_table(files.to_table()),
        ),
    ],
    ids=range(5),
)
def test_what_is_no_table_names_a_remedy_that_works(thing, remedy, follow):
    with refused(remedy, error=TypeError):
        Dataset.from_table(thing)
    assert len(follow(thing)) == 1


# Memory and long runs


@pytest.mark.memory
@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
@pytest.mark.parametrize(
    "columns",
    [None, pytest.param([*range(4)], marks=pytest.mark.thorough)],
    ids=["columns", "a vector"],
)
def test_loading_parquet_takes_little_more_than_its_values(columns):
    def peak(rows):
        table = pa.table({name: np.arange(rows) % 1000 for name in "abcd"})
        pq.write_table(table, "t.parquet", compression=None)
        return memory_after(f"batcher.read_parquet('t.parquet', {columns})", "VmHWM") - table.nbytes

    assert peak(5_000_000) < peak(1_000_000) + 32e6


def test_many_epochs_of_text_keep_nothing():
    text = [f"row {n}" for n in range(1000)]
    table = pa.table({"text": text, "kind": pa.array(text).dictionary_encode()})
    batches = Dataset.from_table(in_chunks(table, 300)).shuffle(seed=0).batch(64)
    label = batches.peek()["kind"][0]

    def held_after(epochs):
        for batch in batches.repeat(epochs):
            assert (batch["text"] == batch["kind"]).all()
        del batch
        gc.collect()
        return sys.getrefcount(label), sys.getallocatedblocks()

    (references, blocks), (later_references, later_blocks) = held_after(2), held_after(200)
    assert later_references == references
    assert later_blocks < blocks + 1000
