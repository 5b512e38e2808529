"""Draws with replacement, uniform or weighted."""

import numpy as np
import pytest
from helpers import as_lists, rows_of
from scipy import stats

from batcher import Dataset

SIGNIFICANCE = 1e-3
uniform_and_weighted = pytest.mark.parametrize("weights", [None, np.arange(1, 51)])


def draws(rows, num_samples=None, *, seed=0, **options):
    return Dataset.range(rows).sample(num_samples, seed=seed, **options).to_arrays()


@pytest.mark.parametrize(("num_samples", "length"), [(None, 50), (1, 1), (120, 120)])
@uniform_and_weighted
def test_there_are_as_many_draws_as_rows_unless_told(weights, num_samples, length):
    rows = Dataset.from_tensor_slices((range(50), np.arange(50) / 2))
    dataset = rows.sample(num_samples, weights=weights)
    numbers, halves = dataset.to_arrays()
    assert len(dataset) == len(numbers) == length
    assert np.array_equal(numbers, halves * 2)


def test_n_uniform_draws_miss_one_row_in_e():
    missed = np.bincount(draws(200_000), minlength=200_000) == 0
    assert missed.mean() == pytest.approx(1 / np.e, abs=0.003)


@pytest.mark.parametrize("weights", [None, [1, 1, 1, 1, 1], [0.01, 5, 0.3, 2, 1]])
def test_neighbouring_draws_are_independent_and_follow_the_weights(weights):
    first, second = draws(5, 400_000, weights=weights).reshape(-1, 2).T
    shares = np.divide(weights, sum(weights)) if weights else np.full(5, 0.2)
    expected = len(first) * np.outer(shares, shares).ravel()
    counts = np.bincount(5 * first + second, minlength=25)
    assert stats.chisquare(counts, expected).pvalue > SIGNIFICANCE


def test_uniform_draws_over_a_huge_range_have_no_modulo_bias():
    rows = 3 * 2**61
    assert stats.kstest(draws(rows, 20_000) / rows, "uniform").pvalue > SIGNIFICANCE


def test_twenty_million_weights_reach_the_rows_past_where_a_float32_sum_stalls():
    rows = 20_000_000
    drawn = draws(rows, 100_000, weights=np.ones(rows, "float32"))
    assert stats.kstest(drawn / rows, "uniform").pvalue > SIGNIFICANCE


def test_a_weight_of_zero_is_never_drawn():
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.1, 1, 1000) * (rng.random(1000) < 0.3)
    weights[[0, -1]] = 0
    assert np.array_equal(np.unique(draws(1000, 300_000, weights=weights)), np.flatnonzero(weights))


@pytest.mark.parametrize("scale", [5e-324, 1e-300, 1, 5e307])
def test_only_the_ratios_of_the_weights_matter(scale):
    counts = np.bincount(draws(3, 60_000, weights=np.array([1, 2, 3]) * scale))
    assert stats.chisquare(counts, [10_000, 20_000, 30_000]).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", ">f4"])
def test_weights_may_be_of_any_real_dtype_and_are_not_modified(dtype):
    weights = np.array([1, 1, 0, 0, 1, 1], dtype)[::2]
    weights.flags.writeable = False
    assert np.array_equal(draws(3, 100, weights=weights), draws(3, 100, weights=[1.0, 0.0, 1.0]))


def test_weights_belong_to_the_rows_of_the_dataset_that_is_sampled():
    assert as_lists(Dataset.range(10).skip(7).sample(weights=[0, 1, 0])) == [8, 8, 8]


@uniform_and_weighted
def test_draws_depend_on_the_seed_and_the_epoch(weights):
    def loops(seed):
        dataset = Dataset.range(50).sample(weights=weights, seed=seed)
        return [tuple(as_lists(dataset)) for _ in range(2)]

    assert loops(0) == loops(0)
    assert len({*loops(0), *loops(1), *loops(None), *loops(None)}) == 8


@uniform_and_weighted
def test_draws_do_not_depend_on_threads_or_batch_size(weights):
    def batches(batch_size, num_threads):
        dataset = Dataset.range(50).sample(600_000, weights=weights, seed=0)
        return np.concatenate(list(dataset.batch(batch_size, num_threads=num_threads)))

    assert np.array_equal(batches(1000, num_threads=0), batches(77_777, num_threads=2))


@uniform_and_weighted
def test_a_sample_is_indexed(weights):
    def dataset():
        return Dataset.range(50).sample(weights=weights, seed=0)

    drawn = as_lists(dataset())
    assert as_lists(dataset().shard(3, 1)) == drawn[1::3]
    assert sorted(rows_of(dataset().shuffle().batch(8))) == sorted(drawn)


@pytest.mark.parametrize(
    "weights",
    [[1, -1, 1], [1, np.nan, 1], [1, np.inf, 1], [0, 0, 0], [1, 1], [1, 1, 1, 1], [[1, 1]] * 3],
)
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weights"):
        Dataset.range(3).sample(weights=weights)


def test_a_negative_number_of_draws_is_refused():
    with pytest.raises(ValueError, match="num_samples"):
        Dataset.range(3).sample(-1)


def test_nothing_can_be_drawn_from_no_rows():
    assert list(Dataset.range(0).sample()) == []
    with pytest.raises(ValueError, match=r"empty|no rows"):
        Dataset.range(0).sample(1)


def test_a_stream_cannot_be_sampled():
    with pytest.raises(ValueError, match=r"cache\(\)"):
        Dataset.range(5).repeat(2).sample()
