"""`cache` turns one pass into indexed rows."""

import pickle

import numpy as np
import pytest
from helpers import as_lists, assert_same, padded, streamed, uneven_rows
from resuming import loaded, saved_after
from scipy import sparse

from batcher import Dataset, Permutation, Ragged


def test_one_pass_is_read_at_once_and_never_again():
    calls = []
    cached = streamed(range(5)).map(lambda n: calls.append(n) or n).cache()
    assert calls == list(range(5))
    assert as_lists(cached.repeat(2)) == calls * 2


def test_the_result_is_indexed():
    cached = streamed(range(40)).filter(lambda n: n % 2).cache()
    assert len(cached) == 20
    assert_same(cached.shuffle(seed=1).to_arrays(), 2 * Permutation(20, 1)[:] + 1)
    assert [len(part) for part in cached.split([0.75, 0.25])] == [15, 5]


def test_the_next_epoch_is_frozen_and_not_claimed():
    shuffled = Dataset.range(20).shuffle(seed=0)
    list(shuffled)
    cached = shuffled.cache()
    order = Permutation(20, 0, epoch=1)[:].tolist()
    assert [as_lists(cached), as_lists(cached), as_lists(shuffled)] == [order] * 3


@pytest.mark.parametrize("pad_remainder", [False, True])
def test_cached_batches_stay_batches(pad_remainder):
    batches = Dataset.range(10).batch(4, pad_remainder=pad_remainder)
    elements = list(batches)
    shuffled = batches.cache().shuffle(seed=0)
    assert_same(list(shuffled), [elements[number] for number in Permutation(3, 0)[:]])


@pytest.mark.parametrize("rows", [uneven_rows(9), [np.ones((n, 4 - n)) for n in range(5)]])
def test_rows_of_differing_shapes_are_kept(rows):
    cached = streamed(rows).cache()
    assert_same(list(cached), rows)
    assert_same(cached.padded_batch(len(rows)).peek(), padded(rows))


@pytest.mark.parametrize("shapes", [[2, 2], [2, 3]])
def test_changing_an_element_leaves_the_cache_as_it_was(shapes):
    cached = streamed([np.ones(shape) for shape in shapes]).cache()
    for row in cached:
        row[:] = 0
    assert_same(list(cached), [np.ones(shape) for shape in shapes])


def test_a_cache_of_nothing_is_empty():
    cached = streamed([]).cache()
    assert (len(cached), list(cached.shuffle().batch(2))) == (0, [])


def test_a_pickle_holds_the_rows_and_not_the_functions():
    cached = Dataset.range(4).map(lambda n: -n).cache()
    assert as_lists(pickle.loads(pickle.dumps(cached))) == [0, -1, -2, -3]


def test_a_drawn_seed_ahead_of_the_cache_is_compared():
    def build():
        return Dataset.range(20).shuffle().cache()

    with pytest.raises(ValueError, match="seed"):
        loaded(saved_after(3, build()), build())


def test_an_endless_dataset_is_refused():
    with pytest.raises(ValueError, match="endless"):
        Dataset.range(3).repeat().cache()


def test_an_error_is_raised_by_cache_itself():
    with pytest.raises(IndexError):
        Dataset.range(3).map([0, 1].__getitem__).cache()


def test_equal_seeds_on_both_sides_of_a_cache_are_unrelated():
    shuffled = Dataset.range(100).shuffle(seed=0)
    order = shuffled.to_arrays()
    assert shuffled.cache().shuffle(seed=0).to_arrays().tolist() != order[order].tolist()


def test_many_ragged_and_sparse_rows_come_whole():
    lengths = np.arange(150_000) % 3
    ragged = Ragged(np.arange(lengths.sum()), np.r_[0, lengths.cumsum()])
    matrix = sparse.csr_array(lengths[:, None])
    rows, cells = Dataset.from_tensor_slices((ragged, matrix)).cache().to_arrays()
    assert np.array_equal(rows.values, ragged.values)
    assert np.array_equal(rows.lengths, lengths)
    assert np.array_equal(cells.toarray().ravel(), lengths)


def test_a_state_cannot_move_rows_into_a_part_that_is_cached():
    def parts():
        rows = Dataset.range(100).shuffle(reshuffle_each_iteration=False)
        return rows.take(80), rows.skip(80).cache()

    train, validation = parts()
    with pytest.raises(ValueError, match="seed"):
        loaded(saved_after(1, parts()[0]), train)
    assert sorted([*train, *validation]) == [*range(100)]
