"""Shuffles are complete, fair and repeatable.

Every seed is fixed, so the statistical tests give the same verdict on each run.
"""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from helpers import as_lists, assert_same, rows_of
from scipy import stats

from batcher import Dataset, Permutation

UNLIKELY = 1e-4

both_shuffles = pytest.mark.parametrize("buffer_size", [None, 20], ids=["full", "buffered"])


def shuffled(buffer_size, seed=0, **options):
    return Dataset.range(50).shuffle(buffer_size, seed, **options)


def count_orders(dataset, epochs):
    orders = dataset.repeat(epochs).to_arrays().reshape(epochs, -1)
    return Counter(map(tuple, orders.tolist()))


def assert_uniform(counts):
    """Counts are neither lumpier nor more even than chance makes them."""
    assert UNLIKELY < stats.chisquare(np.ravel(counts)).pvalue < 1 - UNLIKELY


def test_every_row_comes_once_around_powers_of_two_and_squares():
    landmarks = [2**k for k in range(21)] + [k * k for k in [*range(1, 130), 255, 257, 1000]]
    for n in {landmark + step for landmark in landmarks for step in (-1, 0, 1)}:
        order = Dataset.range(n).shuffle(seed=n).to_arrays()
        assert np.array_equal(np.sort(order), np.arange(n)), n


@pytest.mark.parametrize("n", [2**31 + 1, 2**32 + 1, 10**12, 2**62 + 1, 2**63 - 1])
def test_huge_ranges_shuffle_at_once_and_over_their_whole_length(n):
    batch = next(iter(Dataset.range(n).shuffle(seed=0).batch(4096)))
    assert len(set(batch.tolist())) == 4096
    assert 0 <= batch.min() <= batch.max() < n
    assert_uniform(np.histogram(batch / n, 16, (0, 1))[0])
    assert_uniform(np.bincount(batch % 16))


@pytest.mark.parametrize("n", range(2, 7))
def test_all_orders_of_a_few_rows_are_equally_likely(n):
    counts = count_orders(Dataset.range(n).shuffle(seed=0), max(1001, 15 * math.factorial(n)))
    assert set(counts) == set(itertools.permutations(range(n)))
    assert_uniform(list(counts.values()))


def test_six_rows_through_a_buffer_of_three_come_in_162_equally_likely_orders():
    possible = {
        order
        for order in itertools.permutations(range(6))
        if all(row < position + 3 for position, row in enumerate(order))
    }
    counts = count_orders(Dataset.range(6).shuffle(3, seed=0), 5000)
    assert len(possible) == 162
    assert set(counts) == possible
    assert_uniform(list(counts.values()))


@pytest.mark.parametrize("n", [4097, 10_000, 65_537, 1_000_003])
def test_neighbours_and_strides_look_as_under_fisher_yates(n):
    order = np.asarray(Permutation(n, seed=0))
    side = math.isqrt(n)
    for stride in [1, 2, 3, 64, side - 1, side, side + 1, 1024]:
        first, second = order[:-stride], order[stride:]
        gaps = (second - first) % n
        assert_uniform(np.bincount(gaps * 32 // n))
        assert_uniform(np.bincount(gaps % 16))
        # In a fair order about 1/e of the possible gaps never occur; structure leaves more.
        unseen = np.mean(np.bincount(gaps, minlength=n) == 0)
        assert unseen == pytest.approx(math.exp(-len(gaps) / n), abs=2 / math.sqrt(n))
        assert abs(np.corrcoef(first, second)[0, 1]) < 4 / math.sqrt(len(gaps))


@pytest.mark.parametrize("n", [4097, 1_000_003])
def test_a_row_is_unrelated_to_its_position(n):
    positions, order = np.arange(n), np.asarray(Permutation(n, seed=0))
    table = np.bincount(positions * 8 // n * 8 + order * 8 // n).reshape(8, 8)
    assert UNLIKELY < stats.chi2_contingency(table).pvalue < 1 - UNLIKELY


def test_a_buffer_of_one_keeps_the_order():
    assert as_lists(shuffled(1)) == list(range(50))


def test_shuffle_batch_repeat_keeps_epochs_apart():
    batches = as_lists(Dataset.range(6).shuffle(3, seed=0).batch(4).repeat(2))
    assert [len(batch) for batch in batches] == [4, 2, 4, 2]
    assert sorted(batches[0] + batches[1]) == sorted(batches[2] + batches[3]) == list(range(6))


def test_repeat_shuffle_batch_blends_epochs():
    dataset = Dataset.range(6).repeat(2).shuffle(3, seed=0).batch(4)
    loops = [as_lists(dataset) for _ in range(100)]
    assert all([len(batch) for batch in loop] == [4, 4, 4] for loop in loops)
    assert any(len(set(batch)) < 4 for loop in loops for batch in loop)


@both_shuffles
def test_three_loops_equal_one_over_three_repeats(buffer_size):
    dataset = shuffled(buffer_size)
    first, second, third = (as_lists(dataset) for _ in range(3))
    assert first != second != third != first
    assert first + second + third == as_lists(shuffled(buffer_size).repeat(3))


@both_shuffles
def test_datasets_made_from_a_shuffle_share_its_count(buffer_size):
    dataset = shuffled(buffer_size)
    rows = [row for _ in range(3) for row in rows_of(dataset.batch(8))]
    assert rows == as_lists(shuffled(buffer_size).repeat(3))


@both_shuffles
def test_a_loop_claims_all_its_epochs_at_its_first_next(buffer_size):
    dataset = shuffled(buffer_size)
    unstarted = iter(dataset)
    next(iter(dataset.repeat(2).repeat(3)))
    assert as_lists(unstarted) == as_lists(shuffled(buffer_size).repeat(7))[-50:]


@both_shuffles
def test_the_order_can_be_kept_for_every_epoch(buffer_size):
    dataset = shuffled(buffer_size, reshuffle_each_iteration=False)
    order = as_lists(dataset)
    assert order != sorted(order)
    assert as_lists(dataset.repeat(2)) == order * 2


@both_shuffles
def test_no_seed_draws_one_when_the_stage_is_made(buffer_size):
    dataset = shuffled(buffer_size, seed=None)
    order = as_lists(dataset)
    dataset.set_epoch(0)
    assert as_lists(dataset) == order
    assert as_lists(shuffled(buffer_size, seed=None)) != order


@both_shuffles
def test_seeds_and_epochs_do_not_alias(buffer_size):
    orders = [count_orders(shuffled(buffer_size, seed), 10) for seed in [*range(9), 2**32]]
    assert len(set().union(*orders)) == 100


def test_two_stages_with_one_seed_do_not_alias():
    once = np.asarray(Permutation(50, seed=0))
    assert as_lists(shuffled(None).shuffle(seed=0)) != once[once].tolist()


@pytest.mark.parametrize("n", [10, 10_000])
def test_a_permutation_is_the_order_of_shuffle(n):
    dataset = Dataset.range(n).shuffle(seed=7)
    for epoch in range(3):
        assert rows_of(dataset.batch(999)) == np.asarray(Permutation(n, 7, epoch)).tolist()


@pytest.mark.parametrize("n", [10, 10_000])
def test_a_permutation_is_indexed_like_an_array(n):
    permutation = Permutation(n, seed=7)
    array = np.asarray(permutation)
    assert len(permutation) == n
    assert [permutation[i] for i in (0, 3, -1, -n)] == array[[0, 3, -1, -n]].tolist()
    for index in [np.s_[2:7], np.s_[-4:], np.s_[::-3], np.s_[5:2], np.array([9, 0, 0, -2])]:
        assert_same(permutation[index], array[index])
    for index in [n, -n - 1, np.array([0, n])]:
        with pytest.raises(IndexError):
            permutation[index]
