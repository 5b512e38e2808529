"""Bad input is refused at the call that is wrong, in words that lead to the fix."""

import numpy as np
import pandas as pd
import pytest
from helpers import as_lists

from batcher import Batcher, Dataset, Permutation

ROWS = Dataset.range(10)

# Each integer argument: its name, a call that takes it, and a value just below its range.
INTEGER_ARGUMENTS = [
    ("batch_size", lambda value: Batcher(range(9), value), 0),
    ("seed", lambda value: Batcher(range(9), 2, shuffle=True, seed=value), -1),
    ("epochs", lambda value: Batcher(range(9), 2, epochs=value), -2),
    ("buffer_size", lambda value: Batcher(range(9), 2, shuffle=True, buffer_size=value), 0),
    ("num_threads", lambda value: Batcher(range(9), 2, num_threads=value), -1),
    ("batch_size", ROWS.batch, 0),
    ("num_threads", lambda value: ROWS.batch(2, num_threads=value), -1),
    ("buffer_size", ROWS.shuffle, 0),
    ("seed", lambda value: ROWS.shuffle(seed=value), -1),
    ("count", ROWS.repeat, -2),
    ("count", ROWS.take, -2),
    ("count", ROWS.skip, -2),
    ("num_shards", lambda value: ROWS.shard(value, 0), 0),
    ("index", lambda value: ROWS.shard(5, value), -1),
    ("epoch", lambda value: ROWS.shuffle().set_epoch(value), -1),
    ("n", lambda value: Permutation(value, 0), -1),
    ("seed", lambda value: Permutation(5, value), -1),
    ("epoch", lambda value: Permutation(5, 0, value), -1),
]


def assert_refused(call, error, *facts):
    with pytest.raises(error) as caught:
        call()
    for fact in facts:
        assert fact in str(caught.value)


@pytest.mark.parametrize(("name", "call", "too_small"), INTEGER_ARGUMENTS)
def test_integer_arguments(name, call, too_small):
    assert_refused(lambda: call(too_small), ValueError, name, str(too_small))
    assert_refused(lambda: call(2**200), ValueError, name)
    assert_refused(lambda: call(2.5), TypeError, name)
    assert_refused(lambda: call("3"), TypeError, name)


def test_numpy_integers_are_integers():
    loader = Batcher(range(9), np.int8(2), shuffle=True, seed=np.uint64(5), epochs=np.int32(100))
    assert as_lists(loader) == as_lists(Batcher(range(9), 2, shuffle=True, seed=5, epochs=100))


@pytest.mark.parametrize(
    ("data", "error", "facts"),
    [
        ((np.zeros(12), np.zeros(13)), ValueError, ["data[0]", "12", "data[1]", "13"]),
        ({"x": range(12), "y": (range(13),)}, ValueError, ["'x'", "12", "'y'", "13"]),
        ((np.zeros(3), 7), (TypeError, ValueError), ["data[1]"]),
        ({"y": np.array(7.0)}, (TypeError, ValueError), ["'y'"]),
        (None, TypeError, ["None"]),
        ("rows.csv", TypeError, ["str"]),
        ({1, 2}, TypeError, ["set"]),
        ((), (TypeError, ValueError), ["column"]),
        ([np.zeros(3), np.zeros(3)], TypeError, ["tuple", "np.stack"]),
        ([[1, 2], [3]], (TypeError, ValueError), ["data"]),
        (["a", 1], TypeError, ["int", "str", "dtype=object"]),
        ([1, "a"], TypeError, ["int", "str", "dtype=object"]),
        (pd.DataFrame({"a": [1], "b": [0.5]}), TypeError, ["int64", "float64"]),
        (np.ma.masked_array([1, 2], [True, False]), TypeError, ["masked", "filled"]),
    ],
)
def test_what_is_not_data(data, error, facts):
    assert_refused(lambda: Dataset.from_tensor_slices(data), error, *facts)
    assert_refused(lambda: Batcher(data, 2), error, *facts)


@pytest.mark.parametrize(
    ("call", "facts"),
    [
        (lambda: Batcher(range(9), 2, drop_last=True, pad_last=True), ["drop_last", "pad_last"]),
        (lambda: Batcher(range(9), 2, buffer_size=4), ["buffer_size", "shuffle"]),
        (lambda: ROWS.batch(2, True, pad_remainder=True), ["drop_remainder", "pad_remainder"]),
        (lambda: ROWS.shard(3, 3), ["index", "3"]),
        (lambda: ROWS.batch(2).shuffle(), ["cache()", "buffer_size"]),
        (lambda: ROWS.repeat(2).shuffle(), ["cache()", "buffer_size"]),
        (lambda: ROWS.shuffle(4).shuffle(), ["cache()", "buffer_size"]),
        (lambda: Dataset.range(0, 5, 0), ["zero"]),
        (lambda: Dataset.range(2**63), []),
        (lambda: Dataset.range(2**63 - 1, 2**63 + 1), []),
    ],
)
def test_values_that_do_not_go_together(call, facts):
    assert_refused(call, ValueError, *facts)


def test_unbatch_refuses_single_values():
    assert_refused(lambda: list(ROWS.unbatch()), ValueError, "unbatch")


def test_batches_of_different_sizes_do_not_stack():
    assert_refused(lambda: list(ROWS.batch(4).batch(3)), ValueError, "shape")
