"""The parts of a split are disjoint, cover the rows, keep their order and never change."""

import numpy as np
import pytest
from helpers import as_lists, rows_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from batcher import Batcher, Dataset


def parts_of(rows, sizes, **options):
    return [part.to_arrays().tolist() for part in Dataset.range(rows).split(sizes, **options)]


@given(st.lists(st.integers(0, 30), min_size=1, max_size=5), st.integers(0, 6), st.integers(0, 99))
def test_parts_have_their_sizes_cover_the_rows_and_keep_their_order(sizes, classes, seed):
    rows = sum(sizes)
    labels = np.random.default_rng(seed).integers(classes, size=rows) if classes else None
    parts = parts_of(rows, sizes, seed=seed, stratify=labels)
    assert list(map(len, parts)) == sizes
    assert all(part == sorted(part) for part in parts)
    assert sorted(row for part in parts for row in part) == list(range(rows))


def test_three_epochs_over_the_parts_never_share_a_row():
    parts = Dataset.range(5000).split([0.8, 0.1, 0.1])
    assert type(parts) is tuple
    seen = [set(rows_of(Batcher(part, 64, shuffle=True, epochs=3))) for part in parts]
    assert list(map(len, seen)) == list(map(len, parts)) == [4000, 500, 500]
    assert set.union(*seen) == set(range(5000))


def test_columns_stay_together_and_in_the_order_of_their_dataset():
    rows = Dataset.from_tensor_slices((range(50), np.arange(50) / 2))
    fixed = rows.shuffle(seed=1, reshuffle_each_iteration=False)
    order, _ = fixed.to_arrays()
    numbers, halves = fixed.split([20, 30])[0].to_arrays()
    assert np.array_equal(numbers, halves * 2)
    assert np.array_equal(numbers, order[np.isin(order, numbers)])


def test_a_part_can_be_split_again():
    train, _ = Dataset.range(50).split([40, 10])
    fit, validate = train.split([0.75, 0.25])
    assert sorted(as_lists(fit) + as_lists(validate)) == as_lists(train)


def test_two_splits_with_equal_seeds_are_unrelated():
    def middles(seed):
        rest, tested = Dataset.range(1000).split([997, 3], seed=seed)
        _, validated = rest.split([994, 3], seed=seed)
        return tested.to_arrays()[1], validated.to_arrays()[1]

    assert stats.pearsonr(*zip(*map(middles, range(100)), strict=True)).pvalue > 1e-3


@pytest.mark.parametrize(
    ("rows", "fractions", "sizes"),
    [
        (10, [0.7, 0.2, 0.1], [7, 2, 1]),
        (10, [0.14, 0.28, 0.58], [1, 3, 6]),
        (10, [1 / 3] * 3, [4, 3, 3]),
        (10, [0.15, 0.85], [2, 8]),
        (10, [0.85, 0.15], [9, 1]),
        (5, [0.7, 0.3], [4, 1]),
        (13, [0.1] * 10, [2, 2, 2] + [1] * 7),
        (100, [0.29, 0.71], [29, 71]),
        (3, [1.0, 0.0], [3, 0]),
        (10**18 + 1, [0.5, 0.5], [5 * 10**17 + 1, 5 * 10**17]),
    ],
)
def test_fractions_go_by_largest_remainder_with_ties_to_the_earlier_part(rows, fractions, sizes):
    assert list(map(len, Dataset.range(rows).split(fractions, shuffle=False))) == sizes


def test_parts_are_contiguous_without_shuffle():
    assert parts_of(6, [3, 1, 2], shuffle=False) == [[0, 1, 2], [3], [4, 5]]


@pytest.mark.parametrize("stratify", [None, np.arange(100) % 4])
def test_the_seed_picks_the_parts_and_is_zero_by_default(stratify):
    default = parts_of(100, [50, 50], stratify=stratify)
    assert default == parts_of(100, [50, 50], stratify=stratify, seed=0)
    assert default != parts_of(100, [50, 50], stratify=stratify, seed=1)


@pytest.mark.parametrize("stratify", [None, np.arange(20) % 2])
def test_every_row_is_as_likely_to_be_held_out(stratify):
    held_out = [parts_of(20, [16, 4], seed=seed, stratify=stratify)[1] for seed in range(400)]
    assert stats.chisquare(np.bincount(np.ravel(held_out), minlength=20)).pvalue > 1e-3


def test_a_class_of_one_percent_is_one_percent_of_each_part():
    rare = np.arange(10_000) < 100
    for part in parts_of(10_000, [0.73, 0.155, 0.115], stratify=rare):
        assert abs(rare[part].sum() - len(part) / 100) <= 1


@given(st.lists(st.integers(1, 40), min_size=2, max_size=6), st.integers(0, 99))
def test_every_class_has_its_share_of_every_part_to_within_a_row(sizes, seed):
    rows = sum(sizes)
    labels = np.random.default_rng(seed).geometric(0.25, rows)
    totals = np.bincount(labels)
    for part in parts_of(rows, sizes, seed=seed, stratify=labels):
        counts = np.bincount(labels[part], minlength=len(totals))
        assert np.all(abs(counts * rows - totals * len(part)) <= rows)


@pytest.mark.parametrize("labels", [["cat", "dog"], [0.5, -1.0], [True, False]])
def test_labels_may_be_a_list_of_any_kind(labels):
    for part in parts_of(40, [30, 10], stratify=labels * 20):
        assert sum(row % 2 for row in part) == len(part) // 2


@pytest.mark.parametrize(
    "sizes", [[], [5, 4], [5, 6], [11, -1], [0.5, 0.4], [0.6, 0.6], [1.5, -0.5], [np.nan, 1.0]]
)
def test_sizes_that_do_not_add_up_are_refused(sizes):
    with pytest.raises(ValueError, match=r"sizes|fractions"):
        Dataset.range(10).split(sizes)


@pytest.mark.parametrize("labels", [np.zeros(9), np.zeros(11), np.zeros((10, 2))])
def test_stratify_needs_one_label_for_each_row(labels):
    with pytest.raises(ValueError, match="stratify"):
        Dataset.range(10).split([5, 5], stratify=labels)


@pytest.mark.parametrize("vary", [Dataset.shuffle, Dataset.sample])
def test_rows_that_vary_by_epoch_cannot_be_split(vary):
    with pytest.raises(ValueError, match="epoch"):
        vary(Dataset.range(10), seed=0).take(8).split([4, 4])


def test_a_stream_cannot_be_split():
    with pytest.raises(ValueError, match=r"cache\(\)"):
        Dataset.range(5).repeat(2).split([5, 5])


@pytest.mark.parametrize("buffer_size", [None, 4])
def test_skip_after_a_reshuffle_warns_of_the_leak_and_names_split(buffer_size):
    with pytest.warns(UserWarning, match="split") as caught:
        Dataset.range(10).shuffle(buffer_size, seed=0).take(9).skip(7)
    assert [warning.filename for warning in caught] == [__file__]


def test_skip_is_silent_where_nothing_leaks(recwarn):
    Dataset.range(10).shuffle(seed=0, reshuffle_each_iteration=False).skip(7)
    Dataset.range(10).shuffle(seed=0).repeat().skip(7)
    Dataset.range(10).skip(7).shuffle(seed=0)
    assert not recwarn


def test_rare_classes_favour_no_part():
    labels = np.r_[np.arange(1000), np.repeat(np.arange(1000, 2000), 9)]
    parts = Dataset.range(10_000).split([0.8, 0.1, 0.1], stratify=labels)
    singletons = [np.count_nonzero(part.to_arrays() < 1000) for part in parts]
    assert stats.chisquare(singletons, [800, 100, 100]).pvalue > 0.001


@given(st.lists(st.integers(0, 8), min_size=1, max_size=60), st.integers(0, 9), st.data())
def test_every_share_is_rounded_to_a_neighbour(labels, seed, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(labels)), max_size=4)))
    counts = np.diff([0, *cuts, len(labels)])
    parts = Dataset.from_tensor_slices(labels).split(counts, seed=seed, stratify=labels)
    for part, count in zip(parts, counts, strict=True):
        shares = np.bincount(labels, minlength=9) * count / len(labels)
        assert len(part.to_arrays()) == count
        assert np.abs(np.bincount(part.to_arrays(), minlength=9) - shares).max() < 1


def test_a_state_cannot_move_rows_between_parts():
    def first_part():
        return Dataset.range(100).shuffle(reshuffle_each_iteration=False).split([80, 20])[0]

    with pytest.raises(ValueError, match="pass that seed"):
        first_part().load_state_dict(first_part().state_dict())
