"""The columns of pandas, polars and Arrow arrive with the values that they hold."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_same, naming, padded, run_python

from batcher import Batcher, Dataset, Ragged

LARGE = [2**60 + 1, 2**60 + 2]


def arrow_backed(values):
    array = pa.array(values)
    return pd.Series(array, dtype=pd.ArrowDtype(array.type))


def in_chunks(values):
    array = pa.array(values)
    return pa.chunked_array([array[:1], array[1:]])


def with_offset(values):
    return pa.array([values[-1], *values])[1:]


NULLABLE = [pl.Series, pa.array, in_chunks, with_offset, pd.array, arrow_backed]
OF_LISTS = [pd.Series, pl.Series, pa.array, in_chunks, with_offset, arrow_backed]


def whole(data):
    return Dataset.from_tensor_slices(data).to_arrays()


@pytest.mark.parametrize(
    "make",
    [
        *NULLABLE,
        lambda values: pd.Series(values, dtype="Int64"),
        lambda values: pd.Index(values, dtype="UInt64"),
        lambda values: pd.Categorical(pd.array(values)),
        lambda values: pa.array(values).dictionary_encode(),
        lambda values: pa.table({"a": values, "b": values}),
        lambda values: pa.record_batch({"a": values}),
        lambda values: pl.DataFrame({"a": values, "b": values}),
        lambda values: pd.DataFrame({"a": pd.array(values)}),
        lambda values: pd.DataFrame({"a": pd.array(values), "b": pd.array([0] * len(values))}),
    ],
)
def test_integers_are_never_rounded(make):
    assert whole(make(LARGE)).reshape(2, -1)[:, 0].tolist() == LARGE
    np.testing.assert_array_equal(whole(make([1, 2, None])).reshape(3, -1)[:, 0], [1, 2, np.nan])
    with pytest.raises(ValueError, match=naming(LARGE[0], "fill")):
        whole(make([*LARGE, None]))


@pytest.mark.parametrize("make", [pl.Series, pa.array, in_chunks])
@pytest.mark.parametrize("values", [[[*LARGE, None], [1]], [{"a": LARGE[0]}, {"a": None}]], ids=str)
def test_integers_inside_lists_and_structs_are_exact_or_refused(make, values):
    try:
        first = whole(make(values))[0]
    except ValueError as error:
        assert str(LARGE[0]) in str(error)
    else:
        assert int(first["a"] if isinstance(first, dict) else first[0]) == LARGE[0]


@pytest.mark.parametrize(
    "column",
    [
        pd.MultiIndex.from_arrays([pd.Categorical(pd.array([*LARGE, None])), [1, 2, 3]]),
        pd.MultiIndex.from_arrays([[*LARGE, None], [1, 2, 3]]),
        pl.DataFrame({"t": pl.Series(LARGE).cast(pl.Datetime("ns")), "x": [0.5, 1]}).to_struct(),
    ],
    ids=["categorical level", "level", "nanoseconds"],
)
def test_integers_beside_other_fields_are_exact_or_refused(column):
    try:
        first = whole(column)[0][0]
    except ValueError as error:
        assert str(LARGE[0]) in str(error)
    else:
        assert int(first) == LARGE[0]


LABELS = ["cat", None, "dog"]


class Labels(pa.ExtensionType):
    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type, _):
        return cls(storage_type, "labels")


def in_an_extension_type(chunks):
    return Labels(chunks.type, "labels").wrap_array(chunks)


@pytest.mark.parametrize(
    "column",
    [
        pa.array(LABELS).dictionary_encode(),
        pa.array(LABELS).dictionary_encode(null_encoding="encode"),
        in_chunks(LABELS).dictionary_encode(),
        pa.table({"y": in_chunks(LABELS).dictionary_encode()}),
        in_an_extension_type(in_chunks(LABELS).dictionary_encode()),
        pd.Categorical(LABELS),
        pd.Series(LABELS, dtype="category"),
        pd.Series(pd.arrays.ArrowExtensionArray(in_chunks(LABELS).dictionary_encode())),
        pl.Series(LABELS, dtype=pl.Categorical),
        pl.Series(LABELS, dtype=pl.Enum(["cat", "dog"])),
    ],
    ids=lambda column: type(column).__name__,
)
def test_a_null_label_is_no_other_label(column):
    first, null, last = whole(column).ravel()
    assert (first, last) == ("cat", "dog")
    assert pd.isna(null)


@pytest.mark.parametrize("make", [*NULLABLE, pd.Series, pd.Index, lambda t: pl.DataFrame([t])])
def test_text_is_not_widened_to_its_longest(make):
    texts = ["ab", "ends in a zero\0", "x" * 2000]
    assert_same(whole(make(texts)).ravel(), np.array(texts, object))


def test_pandas_and_polars_need_no_pyarrow():
    program = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd, polars as pl
from batcher import Dataset
for column in pl.Series, pd.Series:
    data = column([1, None]), column(["a", "b"]), column([[1, 2], [3]])
    print(*(each.tolist() for each in Dataset.from_tensor_slices(data).padded_batch(2).peek()))
"""
    assert run_python("-c", program).splitlines() == 2 * ["[1.0, nan] ['a', 'b'] [[1, 2], [3, 0]]"]


# Columns of lists


@pytest.mark.parametrize("make", OF_LISTS)
@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ([[1, 2], [3]], [[1, 2], [3, 0]]),
        ([None, [], [0.5]], [[0], [0], [0.5]]),
        ([[1, None], [3]], [[1, np.nan], [3, 0]]),
        ([[True], [False, True]], [[True, False], [False, True]]),
        ([LARGE, [3]], [LARGE, [3, 0]]),
        ([["a", None], ["b"], []], np.array([["a", ""], ["b", ""], ["", ""]], object)),
        ([[[1, 2], [3, 4]], [[5, 6]]], [[[1, 2], [3, 4]], [[5, 6], [0, 0]]]),
        ([[[1, 2]], [], [[3], [4]]], [[[1, 2], [0, 0]], [[0, 0], [0, 0]], [[3, 0], [4, 0]]]),
    ],
    ids=["integers", "no list", "null", "bools", "large", "text", "pairs", "grids"],
)
def test_a_column_of_lists_is_padded(make, lists, expected):
    assert_same(Dataset.from_tensor_slices(make(lists)).padded_batch(3).peek(), np.array(expected))


@pytest.mark.parametrize("make", OF_LISTS)
@pytest.mark.parametrize(
    "between",
    [
        lambda rows: rows,
        lambda rows: rows.shuffle(seed=0).repeat(2),
        lambda rows: rows.filter(lambda _, label: label % 3).shuffle(4, seed=0),
        lambda rows: rows.cache(),
        lambda rows: rows.batch(5).unbatch(),
        lambda rows: rows.batch(5).map(lambda *columns: columns).unbatch(),
        lambda rows: pickle.loads(pickle.dumps(rows)),
    ],
)
def test_lists_are_padded_as_ragged_rows_are(make, between):
    lists = [list(range(n, n + n % 4)) for n in range(1, 24)]

    def batches(column):
        rows = between(Dataset.from_tensor_slices((column, np.arange(23))))
        return list(rows.padded_batch(4, ([5], []), (-1, 0), pad_remainder=True, lengths=True))

    assert_same(batches(make(lists)), batches(Ragged.from_rows(lists)))


@pytest.mark.parametrize("make", [pa.array, pl.Series, pd.Series])
def test_lists_that_come_in_chunks_are_padded_though_a_chunk_has_only_nulls(make):
    chunks = [[[1, 2], [3]], [None, None], [[], [4]]]
    rows = Dataset.from_generator(lambda: (make([[0], *chunk])[1:] for chunk in chunks)).unbatch()
    expected = np.array([[[1, 2], [3, 0]], [[0, 0], [0, 0]], [[0, 0], [4, 0]]])
    assert_same(list(rows.padded_batch(2, [2])), list(expected))


def test_a_column_of_arrays_keeps_their_dtype():
    images = [np.full((n, 3 - n, 2), n, "uint8") for n in (1, 2)]
    assert_same(
        Dataset.from_tensor_slices(pd.Series(images)).padded_batch(2).peek(), padded(images)
    )


@pytest.mark.parametrize("make", OF_LISTS)
def test_batch_gives_lists_as_objects(make):
    batch = Batcher(make([[1, 2], [3]]), 2).peek()
    assert batch.dtype == object
    assert [list(row) for row in batch] == [[1, 2], [3]]


@pytest.mark.parametrize(
    "lists", [[[{"a": 1}], []], [[("a", 1)], []], [[1], "a"], [[[1], [2, 3]], []]]
)
def test_lists_that_are_no_arrays_stay_objects(lists):
    assert Dataset.from_tensor_slices(pd.Series(lists)).padded_batch(2).peek().tolist() == lists


def test_padding_does_not_round_the_integers_in_lists():
    for lists in [[LARGE[0], None]], [LARGE, [0.5]]:
        with pytest.raises(ValueError, match=str(LARGE[0])):
            Dataset.from_tensor_slices(pd.Series(lists)).padded_batch(2).peek()
