"""scipy's sparse matrices and arrays as columns, against `X[rows]`."""

import numpy as np
import pytest
from helpers import assert_same, naming, shuffled_batches
from scipy import sparse

from batcher import Batcher, Dataset


def mostly_zero(dtype="float32"):
    rng = np.random.default_rng(0)
    array = rng.integers(1, 99, size=(22, 8)) * (rng.random((22, 8)) < 0.4)
    array[[0, 9, 10, 21]] = 0
    return array.astype(dtype)


def assert_batches_equal_indexing(matrix, batch_size=5, **options):
    batches = list(Batcher(matrix, batch_size, shuffle=True, seed=0, **options))
    expected = [matrix.tocsr()[rows] for rows in shuffled_batches(matrix.shape[0], batch_size)]
    assert_same(batches, expected)
    for batch in batches:
        batch.check_format(full_check=True)
        assert batch.indices.dtype == batch.indptr.dtype == np.int32


@pytest.mark.parametrize("flavour", ["matrix", "array"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_every_format_gives_csr_of_its_flavour(layout, flavour):
    assert_batches_equal_indexing(getattr(sparse, f"{layout}_{flavour}")(mostly_zero()))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float64", "complex128"])
def test_values_keep_their_dtype(dtype):
    assert_batches_equal_indexing(sparse.csr_array(mostly_zero(dtype)))


def test_a_matrix_with_no_values():
    assert_batches_equal_indexing(sparse.csr_array((7, 3)))


def test_unsorted_and_repeated_indices_are_left_as_they_are():
    indices = [3, 0, 3, 2, 1, 0]
    matrix = sparse.csr_array((np.arange(1.0, 7), indices, [0, 3, 3, 6]), shape=(3, 4))
    batch = Batcher(matrix, 3).peek()
    batch.sum_duplicates()  # this trusts the batch's flags, and works in place
    assert_same(batch.indices, sparse.csr_array(matrix.toarray()).indices)
    assert_batches_equal_indexing(matrix, 2)
    assert matrix.indices.tolist() == indices


def test_int64_indices_narrow_where_they_fit():
    matrix = sparse.csr_array(mostly_zero())
    matrix.indices, matrix.indptr = matrix.indices.astype("int64"), matrix.indptr.astype("int64")
    assert_batches_equal_indexing(matrix)


def test_indices_beyond_int32_stay_whole():
    indices = np.array([5, 2**40 - 1, 2**31])
    matrix = sparse.csr_array((np.ones(3), indices, [0, 2, 3]), shape=(2, 2**40))
    batch = Batcher(matrix, 2).peek()
    assert batch.shape == matrix.shape
    assert_same((batch.indices, batch.indptr), (indices, np.array([0, 2, 3])))


@pytest.mark.parametrize("num_threads", [0, 2])
def test_batches_over_many_blocks(num_threads):
    rng = np.random.default_rng(0)
    array = rng.random((6000, 400)) * (rng.random((6000, 400)) < rng.random((6000, 1)))
    assert_batches_equal_indexing(sparse.csr_array(array), 250, num_threads=num_threads)


def test_changing_a_batch_changes_no_other():
    matrix = sparse.csr_array(mostly_zero())
    first, second = Batcher(matrix, 11)
    first.data[:], first.indices[:], first.indptr[:] = 0, 0, 0
    assert_same((second, matrix), (matrix[11:], sparse.csr_array(mostly_zero())))


def test_rows_survive_unbatch_a_buffer_and_to_arrays():
    matrix = sparse.csr_array(mostly_zero())
    rows = Dataset.from_tensor_slices((matrix, range(22))).batch(5).unbatch().shuffle(6, seed=0)
    batch, numbers = rows.to_arrays()
    assert sorted(numbers) == list(range(22))
    assert_same(batch, matrix[numbers])


def test_a_padded_remainder_has_empty_rows():
    array = mostly_zero()
    batch, mask = Batcher(sparse.csr_array(array), 25, pad_last=True).peek()
    assert_same((batch.toarray(), mask), (np.pad(array, [(0, 3), (0, 0)]), np.arange(25) < 22))


@pytest.mark.parametrize(
    ("array", "position", "value", "row"),
    [("indices", 7, 12, 7), ("indices", 7, -1, 7), ("indptr", 8, 3, 7), ("indptr", 12, 99, 11)],
)
def test_corrupt_index_arrays_name_the_column_and_the_row(array, position, value, row):
    matrix = sparse.csr_array(np.eye(12))
    getattr(matrix, array)[position] = value
    with pytest.raises(ValueError, match=naming("counts", row)):
        list(Batcher({"counts": matrix}, 4))


@pytest.mark.parametrize("array", ["data", "indices", "indptr"])
def test_an_array_that_is_too_short_is_refused(array):
    matrix = sparse.csr_array(np.eye(12))
    setattr(matrix, array, getattr(matrix, array)[:-2])
    with pytest.raises(ValueError, match="counts"):
        list(Batcher({"counts": matrix}, 4))
