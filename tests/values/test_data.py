"""What counts as data, and how it comes back."""

import sys
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from helpers import DTYPES, LAYOUTS, assert_fresh, assert_same, numbered, wide_rows

from batcher import Batcher, Dataset, Permutation

Pair = namedtuple("Pair", ["features", "label"])


def assert_batches_equal(column, expected, batch_size=7, **options):
    """`column` gives the rows of the array `expected`, in order and shuffled."""
    count = len(expected)
    for shuffle, order in [(False, np.arange(count)), (True, np.asarray(Permutation(count, 1)))]:
        batches = list(Batcher(column, batch_size, shuffle=shuffle, seed=1, **options))
        starts = range(0, count, batch_size)
        assert_same(batches, [expected[order[start : start + batch_size]] for start in starts])
        for batch in batches:
            assert_fresh(batch, expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_in_every_layout(dtype, layout):
    array = LAYOUTS[layout](numbered((20, 3, 4), dtype))
    assert_batches_equal(array, array)


@pytest.mark.parametrize("num_threads", [0, 3])
@pytest.mark.parametrize("layout", ["contiguous", "fortran", "reversed items", "inner slice"])
def test_layouts_large_enough_for_threads(layout, num_threads):
    array = LAYOUTS[layout](numbered((1500, 200, 4)))
    assert_batches_equal(array, array, batch_size=101, num_threads=num_threads)


def test_unaligned_read_only_array():
    array = np.frombuffer(b"\0" + numbered(60).tobytes(), "int64", offset=1).reshape(20, 3)
    assert_batches_equal(array, array)


def test_memory_mapped_array(tmp_path):
    array = numbered((20, 3), "float32")
    np.save(tmp_path / "rows.npy", array)
    assert_batches_equal(np.load(tmp_path / "rows.npy", mmap_mode="r"), array)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([3, 1, 2], np.array([3, 1, 2], "int64")),
        ([0.5, 1, 2], np.array([0.5, 1, 2], "float64")),
        ([True, False], np.array([True, False])),
        ([[1, 2], [3, 4], [5, 6]], np.array([[1, 2], [3, 4], [5, 6]], "int64")),
        (["a", "", "é\0"], np.array(["a", "", "é\0"], object)),
        ([b"a\0", b"", b"\xff"], np.array([b"a\0", b"", b"\xff"], object)),
        (range(20), np.arange(20)),
        (range(50, -9, -3), np.arange(50, -9, -3)),
        (pd.Series([1.5, 2.5, 3.5], index=[2, 0, 1]), np.array([1.5, 2.5, 3.5])),
        (pd.Series(["a", "b"]), np.array(["a", "b"], object)),
        (pd.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]}), np.array([[1, 4], [2, 5], [3, 6]])),
    ],
)
def test_other_columns_become_arrays(column, expected):
    assert_batches_equal(column, expected)


def test_rows_and_batches_keep_the_structure():
    images, labels, names = numbered((5, 2, 2), "uint8"), numbered(5), numbered(5, "U1")

    def data(rows):
        return {"z": Pair(images[rows], labels[rows]), "a": ((labels[rows],), {0: names[rows]})}

    dataset = Dataset.from_tensor_slices(data(slice(None)))
    assert_same(list(dataset), [data(row) for row in range(5)])
    assert_same(list(dataset.batch(3)), [data(slice(3)), data(slice(3, 5))])
    assert_same(list(dataset.batch(3).unbatch()), [data(row) for row in range(5)])
    assert_same(dataset.to_arrays(), data(slice(None)))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_padding_is_zero_or_empty(dtype):
    array = numbered((6, 2), dtype)[1:]
    *_, (batch, mask) = Batcher(array, 3, pad_last=True)
    assert mask.tolist() == [True, True, False]
    assert_same(batch[:2], array[3:])
    assert not any(map(bool, batch[2]))


def test_single_rows_are_copies():
    array = numbered((4, 3))
    for row in Dataset.from_tensor_slices(array):
        row[:] = -1
    assert_same(array, numbered((4, 3)))


def test_arrays_are_not_copied_up_front():
    array = np.zeros(4)
    loader = Batcher(array, 4)
    array[:] = 7
    assert_same(list(loader), [array])


def test_a_dataset_keeps_its_source_alive():
    batches = iter(Batcher(numbered((1000, 100)), 500))
    np.full((1000, 100), -1)  # would take over the memory, were it freed
    assert_same(np.concatenate(list(batches)), numbered((1000, 100)))


@pytest.mark.parametrize("num_threads", [0, 2])
def test_kept_batches_and_views_stay_intact(num_threads):
    loader = Batcher(wide_rows(300), 2, num_threads=num_threads)
    kept = [batch[:, -3:] for step, batch in enumerate(loader) if step % 10 == 0]
    for batch in loader:
        batch[:] = -1
    assert_same(kept, [wide_rows(300)[row : row + 2, -3:] for row in range(0, 300, 20)])


@pytest.mark.parametrize("dtype", [object, [("tag", "u1"), ("payload", object)]], ids=str)
@pytest.mark.parametrize("buffer_size", [None, 5])
def test_object_columns_keep_their_reference_counts(dtype, buffer_size):
    token = object()
    column = np.zeros((50, 2), dtype)
    (column["payload"] if column.dtype.names else column)[:] = token
    loader = Batcher((column, wide_rows(50, 2**17)), 8, shuffle=True, buffer_size=buffer_size)
    before = sys.getrefcount(token)

    batches = list(loader)
    assert sys.getrefcount(token) >= before + column.size
    del batches
    assert sys.getrefcount(token) == before

    next(iter(loader))
    assert sys.getrefcount(token) == before


@pytest.mark.parametrize("column", [np.zeros((0, 3)), [], range(0)])
@pytest.mark.parametrize("options", [{}, {"pad_last": True}, {"shuffle": True, "epochs": None}])
def test_zero_rows_give_zero_batches(column, options):
    assert list(Batcher(column, 4, **options)) == []


@pytest.mark.parametrize("values", [[np.uint64(2**63 + 1), 1], [np.int64(2**60 + 1), 0.5]])
def test_integers_that_would_lose_digits_are_refused(values):
    with pytest.raises(ValueError, match="exactly"):
        Dataset.from_tensor_slices(values)


def test_frames_are_judged_by_the_values_of_their_columns():
    nullable = pd.DataFrame({"a": [1, 2], "b": [3, 4]}, dtype="Int64")
    rows = Dataset.from_tensor_slices(nullable).to_arrays()
    assert (rows.dtype, rows.tolist()) == (np.int64, [[1, 3], [2, 4]])
    with pytest.raises(TypeError, match="mixed"):
        Dataset.from_tensor_slices(pd.DataFrame({"a": [1], "b": ["x"]}, dtype="category"))


def test_text_that_starts_with_a_missing_value_is_padded_as_text():
    text = np.array([None, "a"], object)
    batch, _ = Dataset.from_tensor_slices(text).batch(3, pad_remainder=True).peek()
    assert batch.tolist() == [None, "a", ""]
