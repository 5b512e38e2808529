"""`select`, against numpy's indexing."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import TESTS, assert_same, naming, numbered, run_python, streamed
from resuming import assert_resumes_at_every_step, loaded, saved_after
from sklearn.model_selection import GroupKFold

from batcher import Batcher, Dataset, Permutation

X = numbered((10, 2))
ROWS = Dataset.from_tensor_slices(X)
MASK = np.arange(10) % 3 == 0


@pytest.mark.parametrize(
    "rows",
    [
        *([7, 0, 7, -1, -10], [4], [3, 3], [9, 6, 3, 0], [], (2, 1, 5)),
        *(np.array([9, 1, 2], "uint64"), np.array([-1, 1, 2], "int8"), np.array([], float)),
        *(
            range(2, 9, 3),
            range(9, -1, -1),
            range(-3, 3),
            range(0),
            slice(None, None, -2),
            slice(5, 5),
        ),
        *(
            MASK,
            MASK.tolist(),
            ~MASK & MASK,
            pd.Series(MASK, index=range(10, 0, -1)),
            pl.Series(MASK),
        ),
        *(pd.Index([5, 1, 2]), Permutation(10, 0)),
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_the_rows_are_those_that_numpy_gives(rows):
    index = rows if isinstance(rows, slice) else np.array(list(rows))
    expected = X[index] if isinstance(rows, slice) or len(index) else X[:0]
    selected = ROWS.select(rows)
    assert len(selected) == len(expected)
    assert_same(selected.to_arrays(), expected)
    assert_same(pickle.loads(pickle.dumps(selected)).to_arrays(), expected)


def test_a_later_change_to_the_positions_has_no_effect():
    rows = np.array([3, 1, 2])
    selected = ROWS.select(rows)
    rows[:] = 0
    assert_same(selected.to_arrays(), X[[3, 1, 2]])


def test_a_range_of_a_huge_dataset_takes_no_memory():
    selected = Dataset.range(10**15).select(range(5, 10**15, 7)).select([-1, 0, 1])
    assert selected.to_arrays().tolist() == [range(5, 10**15, 7)[-1], 5, 12]


@pytest.mark.parametrize(
    ("rows", "error", "facts"),
    [
        ([0, 10], IndexError, ["row 10", "10 rows"]),
        ([-11], IndexError, ["11", "10 rows"]),
        ([2**70], IndexError, [str(2**70)]),
        (np.array([2**64 - 1], "uint64"), IndexError, [str(2**64 - 1)]),
        (range(5, 11), IndexError, ["row 10"]),
        (range(-1, 10**15), IndexError, ["10 rows"]),
        (MASK[:9], IndexError, ["mask", "9", "10"]),
        ([0.0, 1.0], TypeError, ["integers", "float64"]),
        (["a"], TypeError, ["integers"]),
        (pd.Series([True, None] * 5, dtype="boolean"), TypeError, ["bools"]),
        (np.ma.masked_array([1, 2], [0, 1]), TypeError, ["masked"]),
        (3, TypeError, ["row numbers"]),
        ({1, 2}, TypeError, ["set"]),
        (np.nonzero(MASK), ValueError, ["shape", "ravel"]),
    ],
)
def test_bad_rows(rows, error, facts):
    with pytest.raises(error, match=naming(*facts)):
        ROWS.select(rows)


def test_it_needs_rows_by_number_in_a_fixed_order():
    with pytest.raises(ValueError, match=naming("from_generator", "cache")):
        streamed([1]).select([0])
    with pytest.raises(ValueError, match=naming("shuffle", "select first")):
        ROWS.shuffle(seed=0).take(5).select([0])
    fixed = ROWS.shuffle(seed=0, reshuffle_each_iteration=False)
    assert_same(fixed.select([2, 0]).to_arrays(), X[Permutation(10, 0)[[2, 0]]])
    assert ROWS.random_map(lambda row, _: row, seed=0).select([4]).peek().tolist() == [8, 9]


def test_it_resumes_at_every_step():
    assert_resumes_at_every_step(
        lambda: Batcher(ROWS.select([8, 1, 1, 5, 0]), 2, shuffle=True, seed=0)
    )


def test_a_state_loads_under_the_same_rows_however_they_are_given_and_under_no_others():
    state = saved_after(1, ROWS.select(MASK))
    for same in ([0, 3, 6, -1], range(0, 10, 3), slice(None, None, 3)):
        assert_same(loaded(state, ROWS.select(same)).to_arrays(), X[[3, 6, 9]])
    for other in ([0, 3, 6, 8], [9, 6, 3, 0], [0, 3, 6]):
        with pytest.raises(ValueError, match="select"):
            ROWS.select(other).load_state_dict(state)


def test_a_state_cannot_move_rows_between_folds_by_its_seed():
    def build():
        return ROWS.shuffle(reshuffle_each_iteration=False).select([0, 1, 5])

    with pytest.raises(ValueError, match="seed"):
        build().load_state_dict(saved_after(1, build()))


def test_the_folds_of_scikit_learn():
    groups = np.arange(10) // 3
    for train, test in GroupKFold(3).split(X, groups=groups):
        batches = Batcher(ROWS.select(train), 4, shuffle=True, seed=0)
        assert_same(batches.to_arrays(), X[train][Permutation(len(train), 0)])
        assert_same(ROWS.select(test).to_arrays(), X[test])


def test_the_example_shows_that_folds_of_rows_leak():
    report = run_python(TESTS.parent / "examples" / "group_folds.py")
    by_row, by_patient = map(float, re.findall(r"([\d.]+)%", report))
    assert 70 < by_patient < by_row - 5
