"""gather(array, indices) against numpy's indexing."""

import sys

import numpy as np
import pytest
from helpers import DTYPES, LAYOUTS, assert_same, numbered

from batcher import gather

INDICES = np.array([4, 0, 9, 9, -1, -10, 3])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_in_every_layout(dtype, layout):
    array = LAYOUTS[layout](numbered((20, 3, 4), dtype))
    assert_same(gather(array, INDICES), array[INDICES])


def test_every_row_width():
    rng = np.random.default_rng(0)
    indices = rng.integers(50, size=70)
    for width in [*range(1, 300), 784, 1024, 1025, 3072, 4097, 16_384, 16_385, 150_529]:
        array = rng.integers(1, 256, (50, width), "uint8")
        assert_same(gather(array, indices), array[indices])


@pytest.mark.parametrize(
    "indices",
    [[2, -1], [], INDICES[::-2], INDICES.astype("int8"), INDICES.astype(">i4"), np.uint64([1, 9])],
)
def test_indices_of_any_integer_kind(indices):
    array = numbered((10, 3))
    assert_same(gather(array, indices), array[indices])


@pytest.mark.parametrize(
    "indices", [[10], [0, -11], [2**63 - 1], [-(2**63)], np.uint64([2**64 - 1])]
)
def test_indices_out_of_range(indices):
    with pytest.raises(IndexError):
        gather(numbered((10, 3)), indices)


def test_an_empty_array_has_no_row_zero():
    with pytest.raises(IndexError):
        gather(np.zeros((0, 3)), [0])


@pytest.mark.parametrize("indices", [[0.5], ["1"], None])
def test_indices_must_be_integers(indices):
    with pytest.raises(TypeError, match="indices"):
        gather(numbered(10), indices)


def test_out_is_filled_and_returned():
    array, out = numbered((10, 3)), np.empty((7, 3), "int64")
    assert gather(array, INDICES, out=out) is out
    assert_same(out, array[INDICES])


@pytest.mark.parametrize(
    "out",
    [
        np.empty((6, 3), "int64"),
        np.empty((7, 2), "int64"),
        np.empty((7, 3), "int32"),
        np.frombuffer(bytes(7 * 3 * 8), "int64").reshape(7, 3),
        [0] * 7,
    ],
    ids=["short", "narrow", "other dtype", "read-only", "list"],
)
def test_an_out_that_does_not_fit_is_refused(out):
    with pytest.raises((TypeError, ValueError), match="out"):
        gather(numbered((10, 3)), INDICES, out=out)


def test_out_releases_the_objects_it_held():
    old, new = object(), object()
    array, out = np.full(10, new), np.full(7, old)
    before = sys.getrefcount(old), sys.getrefcount(new)
    gather(array, INDICES, out=out)
    after = sys.getrefcount(old), sys.getrefcount(new)
    assert after == (before[0] - 7, before[1] + 7)
