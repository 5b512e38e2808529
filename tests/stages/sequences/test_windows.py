"""`windows`, against slices of numpy arrays."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import (
    DTYPES,
    LAYOUTS,
    TESTS,
    assert_fresh,
    assert_same,
    naming,
    numbered,
    run_python,
    streamed,
)
from resuming import assert_resumes_at_every_step, loaded, saved_after
from scipy import sparse

from batcher import Batcher, Dataset, Permutation, Ragged

X = numbered((20, 3), "float32")
GROUPS = np.repeat([7, 3, 9, 1], [6, 2, 9, 3])


def sliced(array, size, step=1, groups=None):
    groups = np.zeros(len(array)) if groups is None else np.asarray(groups)
    series = [array[groups == label] for label in dict.fromkeys(groups.tolist())]
    windows = [
        rows[at : at + size] for rows in series for at in range(0, len(rows) - size + 1, step)
    ]
    return np.array(windows, array.dtype).reshape(len(windows), size, *array.shape[1:])


def rows_of(array):
    return Dataset.from_tensor_slices(array)


SOURCES = {
    "stored": lambda: rows_of(X),
    "cut": lambda: rows_of(np.concatenate([X[:4], X, X])).skip(4).take(20),
    "selected": lambda: rows_of(X[::-1]).select(np.arange(20)[::-1]),
    "sharded": lambda: rows_of(X.repeat(2, axis=0)).shard(2, 1),
    "cast": lambda: rows_of((2 * X).astype("int16")).cast("float32", scale=0.5),
    "cast by numpy": lambda: rows_of(X.astype("float16")).cast("float32"),
    "concatenated": lambda: rows_of(X[:7]).concatenate(rows_of(X[7:])),
    "copied": lambda: rows_of(X[:7].astype("float16")).cast("float32").concatenate(rows_of(X[7:])),
    "mapped": lambda: Dataset.range(20).map(X.__getitem__),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("groups", [None, GROUPS], ids=["one series", "groups"])
@pytest.mark.parametrize(("size", "step"), [(1, 1), (3, 1), (4, 3), (2, 5), (20, 1), (21, 1)])
def test_windows_are_slices_of_each_series(source, groups, size, step):
    windows, expected = (
        SOURCES[source]().windows(size, step, groups=groups),
        sliced(X, size, step, groups),
    )
    assert len(windows) == len(expected)
    assert_same(list(windows), list(expected))
    if len(expected):
        assert_same(
            windows.shuffle(seed=0).batch(3).to_arrays(),
            expected[np.asarray(Permutation(len(expected), 0))],
        )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    array = numbered((9, 2), dtype)
    assert_same(rows_of(array).windows(4, 2).batch(9).peek(), sliced(array, 4, 2))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout(layout):
    array = layout(numbered((12, 3, 4)))
    batch = rows_of(array).windows(3).batch(99).peek()
    assert_same(batch, sliced(array, 3))
    assert_fresh(batch, array)


def test_a_frame_of_many_series_in_chunks_with_text_and_a_padded_last_batch():
    frame = pd.DataFrame({"shop": np.array(list("abcdefghij"))[GROUPS], "sold": X[:, 0]})
    frame["kind"] = frame["shop"].astype("category")
    table = pa.concat_tables(map(pa.Table.from_pandas, (frame[:9], frame[9:])))
    windows = Dataset.from_table(table).windows(3, groups=frame["shop"])
    batch, mask = Batcher(windows, 13, pad_last=True).peek()
    assert mask.sum() == 12
    for name, blank in {"shop": "", "sold": 0, "kind": ""}.items():
        assert batch[name].tolist() == [
            *sliced(frame[name].to_numpy(), 3, 1, GROUPS).tolist(),
            [blank] * 3,
        ]


@pytest.mark.parametrize("source", ["stored", "concatenated", "mapped"])
def test_a_cast_after_it_broadcasts_against_a_window(source):
    scale = numbered((4, 3), "float32")
    windows = SOURCES[source]().windows(4).cast("float32", scale=scale)
    assert_same(windows.batch(5).to_arrays(), sliced(X, 4) * scale)


def test_a_long_shuffled_pass_on_threads():
    series = numbered((30_000, 7), "int32")
    starts = []
    for batch, at in Batcher(
        rows_of((series, range(30_000))).windows(24), 500, shuffle=True, num_threads=3
    ):
        assert np.array_equal(batch, series[at])
        assert (np.diff(at) == 1).all()
        starts += at[:, 0].tolist()
    assert sorted(starts) == list(range(30_000 - 23))


def test_a_trillion_windows_need_no_table_and_pickle_as_their_rows():
    windows = Dataset.range(10**12).windows(5, 2)
    assert len(windows) == 5 * 10**11 - 2
    assert windows.select([-1]).peek().tolist() == list(range(10**12 - 6, 10**12 - 1))
    series = np.zeros((5000, 8))
    assert (
        len(pickle.dumps(rows_of(series).windows(100, groups=np.arange(5000) // 500)))
        < 1.05 * series.nbytes
    )


def test_it_resumes_and_a_state_is_for_the_same_series():
    def build(groups=GROUPS, size=3):
        return Batcher(rows_of(X).windows(size, groups=groups), 2, shuffle=True, seed=0, epochs=2)

    assert_resumes_at_every_step(build)
    state = saved_after(2, build())
    assert_same(list(loaded(state, build(GROUPS.astype(str)))), list(build())[2:])
    for other in (build(GROUPS[::-1]), build(None), build(size=2)):
        with pytest.raises(ValueError, match="another chain"):
            loaded(state, other)


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        (list("aabbaa"), ["a", "row 0", "row 4", "sort"]),
        (np.array([1, 2, 1, 2, 1, 2]), ["row 2", "sort"]),
        ([1, 1, 2], ["6 rows", "length 3"]),
        (["a", "a", None, None, "b", "b"], ["no label", "row 2"]),
        (pd.Series([2**60 + 1] * 5 + [None], dtype="Int64"), ["no label", "row 5"]),
        (np.ones((6, 2)), ["several keys", "ngroup"]),
        ([1.0, 1.0, np.nan, np.nan, 2.0, 2.0], ["no label", "row 2"]),
        (pd.Series(["a", "a", "b", None, "c", "c"], dtype="string"), ["no label", "row 3"]),
        (np.array(["2020", "2020", "NaT", "NaT", "2021", "2021"], "M8[ns]"), ["no label", "row 2"]),
    ],
)
def test_groups_that_are_not_series_are_refused(groups, words):
    with pytest.raises(ValueError, match=naming(*words)):
        Dataset.range(6).windows(2, groups=groups)


@pytest.mark.parametrize(
    ("dataset", "words"),
    [
        (streamed(X), ["from_generator", "cache"]),
        (rows_of({"x": X, "text": Ragged(np.ones(20), range(21))}), ["text", "dense"]),
        (rows_of(sparse.csr_array(X)), ["dense"]),
        (rows_of(X).batch(1).cache(), ["before batch"]),
        (rows_of(X).shuffle(seed=0), ["windows first"]),
    ],
)
def test_what_has_no_windows_is_refused(dataset, words):
    with pytest.raises(ValueError, match=naming(*words)):
        dataset.windows(2, groups=GROUPS)


def test_a_window_past_the_limit_is_refused_at_once():
    with pytest.raises(ValueError, match="size"):
        Dataset.range(2**62).windows(2**61)


def test_no_rows_have_no_windows_and_sizes_are_positive():
    assert rows_of(X[:0]).windows(2, groups=[]).to_arrays().shape == (0, 2, 3)
    for arguments in ((0,), (2, 0)):
        with pytest.raises(ValueError, match="at least 1"):
            rows_of(X).windows(*arguments)


def test_the_example_forecasts_nearly_as_well_as_its_noise_allows():
    printed = run_python(TESTS.parent / "examples" / "forecast_windows.py")
    assert printed.startswith(f"{50 * (50 - 7 + 1)} later windows")
    assert 0.08 < float(printed.split()[-1]) < 0.11


def test_windows_of_reordered_text_are_padded_with_text():
    windows = rows_of(list("abc")).select([2, 0, 1]).windows(2)
    assert windows.padded_batch(2, [3]).peek().tolist() == [["c", "a", ""], ["a", "b", ""]]
