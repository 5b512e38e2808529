"""`Ragged`, alone and as a column."""

import numpy as np
import pytest
from helpers import (
    DTYPES,
    LAYOUTS,
    assert_same,
    naming,
    numbered,
    padded,
    ragged_rows,
    shuffled_batches,
    uneven_rows,
)

from batcher import Batcher, Dataset, Ragged


def assert_batches_hold(ragged, rows, batch_size, **options):
    loader = Batcher(ragged, batch_size, shuffle=True, seed=0, **options)
    # Kept until the loop ends, so that a batch that was overwritten shows.
    for batch, numbers in zip(list(loader), shuffled_batches(len(rows), batch_size), strict=True):
        assert_same(ragged_rows(batch), [rows[number] for number in numbers])
        assert (batch.offsets[0], batch.offsets[-1]) == (0, len(batch.values))
        assert not np.may_share_memory(batch.values, ragged.values)


@pytest.mark.parametrize("inner", [(), (2, 3)])
def test_from_rows_keeps_the_rows(inner):
    rows = uneven_rows(9, inner)
    ragged = Ragged.from_rows(rows)
    assert len(ragged) == len(rows)
    assert_same([ragged[i] for i in range(-9, 9)], rows * 2)
    assert_same(ragged.values, np.concatenate(rows))
    assert ragged.lengths.tolist() == [len(row) for row in rows]
    assert ragged.offsets.tolist() == [0, *np.cumsum(ragged.lengths)]


@pytest.mark.parametrize("index", [3, -4])
def test_a_row_out_of_range_is_an_index_error(index):
    with pytest.raises(IndexError):
        Ragged.from_rows(uneven_rows(3))[index]


@pytest.mark.parametrize(
    ("rows", "dtype"),
    [
        ([[], [1, 2]], "int64"),
        ([[1.5], []], "float64"),
        ([np.array([]), np.ones(2, "uint8"), []], "uint8"),
        ([[], ["a", "bc"]], "object"),
    ],
)
def test_empty_rows_have_no_say_in_the_dtype(rows, dtype):
    assert Ragged.from_rows(rows).values.dtype == dtype


def test_from_rows_takes_a_dtype():
    assert_same(Ragged.from_rows([[1], [], [2]], "float32").values, np.float32([1, 2]))


def test_values_are_not_copied():
    values = numbered(6)
    assert np.shares_memory(Ragged(values, [0, 2, 6]).values, values)


def test_to_dense_fills_at_the_end():
    rows = uneven_rows(9, (2,))
    ragged = Ragged.from_rows(rows)
    assert_same(ragged.to_dense(), padded(rows))
    assert_same(ragged.to_dense(-1, length=8), padded(rows, -1, (8, 2)))


def test_to_dense_never_cuts_a_row():
    with pytest.raises(ValueError, match=naming(6, 5)):
        Ragged.from_rows(uneven_rows(9)).to_dense(length=5)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_batches_of_any_dtype(dtype):
    rows = uneven_rows(20, dtype=dtype)
    values = np.concatenate(rows, dtype=dtype)
    assert_batches_hold(Ragged(values, np.cumsum([0, *map(len, rows)])), rows, 6)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("offset_dtype", ["int32", "uint64", ">i8"])
def test_batches_of_any_layout(layout, offset_dtype):
    values = LAYOUTS[layout](numbered((24, 3, 4)))
    offsets = np.array([0, 0, 3, 4, 4, 9, len(values)], offset_dtype)
    assert_batches_hold(Ragged(values, offsets), np.split(values, offsets[1:-1].tolist()), 4)


@pytest.mark.parametrize("num_threads", [0, 2])
def test_batches_over_many_blocks(num_threads):
    lengths = np.random.default_rng(0).integers(3000, size=1500)
    lengths[7] = 1_000_000
    offsets = np.cumsum([0, *lengths])
    values = numbered(offsets[-1])
    rows = np.split(values, offsets[1:-1])
    assert_batches_hold(Ragged(values, offsets), rows, 33, num_threads=num_threads)


def test_single_rows_are_copies():
    rows = uneven_rows(9)
    ragged = Ragged.from_rows(rows)
    elements = list(Dataset.from_tensor_slices(ragged))
    assert_same(elements, rows)
    assert not any(np.shares_memory(element, ragged.values) for element in elements)


def test_unbatch_and_to_arrays_give_the_rows_back():
    rows = uneven_rows(9)
    data = {"tokens": Ragged.from_rows(rows), "row": np.arange(9)}
    batches = Dataset.from_tensor_slices(data).batch(4)
    assert_same([row["tokens"] for row in batches.unbatch()], rows)
    assert_same(batches.to_arrays(), data)
    assert_same(batches.unbatch().batch(9).peek(), data)


def test_a_padded_remainder_has_empty_rows():
    batch, mask = Batcher(Ragged.from_rows([[1, 2], [3]]), 4, pad_last=True).peek()
    assert [row.tolist() for row in ragged_rows(batch)] == [[1, 2], [3], [], []]
    assert mask.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("offsets", "facts"),
    [
        ([0, 4, 5, 3, 6], ["row", 2]),
        (np.array([0, 4, 5, 3, 6], "uint8"), ["row", 2]),
        ([0, 2, 9], [9, 6]),
        ([-1, 2, 6], []),
        ([], []),
        ([[0, 6]], []),
    ],
)
def test_bad_offsets_are_refused(offsets, facts):
    with pytest.raises(ValueError, match=naming("offsets", *facts)):
        Ragged(numbered(6), offsets)


def test_fractional_offsets_are_refused():
    with pytest.raises(TypeError, match="offsets"):
        Ragged(numbered(6), [0, 2.5, 6])


def test_rows_may_differ_only_in_their_first_axis():
    with pytest.raises(ValueError, match=naming("rows?", 2)):
        Ragged.from_rows([np.ones((1, 3)), np.ones((4, 3)), np.ones((4, 5))])


def test_a_ragged_column_has_as_many_rows_as_the_others():
    with pytest.raises(ValueError, match=naming(9, 8)):
        Dataset.from_tensor_slices((Ragged.from_rows(uneven_rows(9)), range(8)))


def test_from_rows_does_not_wrap_values():
    with pytest.raises(ValueError, match=r"rows\[1\] holds 300"):
        Ragged.from_rows([[1], [300]], "uint8")
