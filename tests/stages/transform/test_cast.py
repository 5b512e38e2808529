"""`cast` gives the bits that numpy gives."""

import numpy as np
import pytest
from helpers import (
    LAYOUTS,
    assert_fresh,
    assert_same,
    naming,
    numbered,
    padded,
    shuffled_batches,
    uneven_rows,
)
from scipy import sparse

from batcher import Batcher, Dataset, Ragged

SOURCES = ["bool", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", ">i2", ">f4"]


def noise(shape, dtype="uint8"):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind in "iu":
        return np.frombuffer(rng.bytes(np.prod(shape) * dtype.itemsize), dtype).reshape(shape)
    return (100 * rng.standard_normal(shape) * (rng.random(shape) < 0.8)).astype(dtype)


def by_numpy(array, dtype, scale=1, offset=0):
    return array.astype(dtype) * np.asarray(scale, dtype) + np.asarray(offset, dtype)


def assert_same_bits(actual, expected):
    assert_same(actual, expected)
    assert actual.tobytes() == expected.tobytes()


def assert_casts(array, dtype, batch_size=8, num_threads=None, **arithmetic):
    """Before and after `batch`."""
    expected = by_numpy(array, dtype, **arithmetic) if arithmetic else array.astype(dtype)
    rows = Dataset.from_tensor_slices(array).shuffle(seed=0, reshuffle_each_iteration=False)
    before = rows.cast(dtype, **arithmetic).batch(batch_size, num_threads=num_threads)
    after = rows.batch(batch_size, num_threads=num_threads).cast(dtype, **arithmetic)
    for batches in (before, after):
        for batch, numbers in zip(batches, shuffled_batches(len(array), batch_size), strict=True):
            assert_same_bits(batch, expected[numbers])
            assert_fresh(batch, array)


@pytest.mark.parametrize("target", ["float32", "float64"])
@pytest.mark.parametrize("source", SOURCES)
def test_every_step_is_rounded_to_the_dtype(source, target):
    assert_casts(noise((19, 37), source), target, scale=1 / 255, offset=-0.4567)


@pytest.mark.parametrize("target", ["bool", "uint8", "int64", "float16", "float32", "complex64"])
@pytest.mark.parametrize("source", ["bool", "i1", "u1", ">i2"])
def test_a_plain_cast_is_astype(source, target):
    assert_casts(noise((19, 5), source), target)


@pytest.mark.parametrize("width", [1, 7, 8, 9, 31, 32, 33, 784])
def test_rows_of_any_width(width):
    assert_casts(noise((19, width)), "float32", scale=0.1, offset=0.7)


@pytest.mark.parametrize("shape", [(1, 1, 3), (5, 7, 3), (40, 150, 3), (6, 6, 4)], ids=str)
@pytest.mark.parametrize("axes", [(0, 3, 1, 2), (0, 2, 1, 3), (0, 3, 2, 1)], ids=str)
def test_a_transposed_view_of_images(shape, axes):
    images = np.random.default_rng(0).integers(256, size=(19, *shape), dtype="uint8")
    view = images.transpose(axes)
    assert_casts(view, "float32", scale=np.arange(view.shape[1]).reshape(-1, 1, 1) / 7, offset=0.7)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_of_any_layout(layout):
    assert_casts(LAYOUTS[layout](noise((19, 3, 4))), "float32", scale=0.1, offset=0.7)


@pytest.mark.parametrize("offset_shape", [(), (3,), (5, 1, 1)])
@pytest.mark.parametrize("scale_shape", [(), (1,), (3,), (7, 1), (5, 1, 1), (5, 7, 3)])
def test_scale_and_offset_broadcast_against_a_row(scale_shape, offset_shape):
    rng = np.random.default_rng(1)
    scale, offset = rng.standard_normal(scale_shape), rng.standard_normal(offset_shape)
    assert_casts(noise((11, 5, 7, 3)), "float32", scale=scale, offset=offset)


def test_special_values_keep_their_bits():
    values = np.tile(np.float32([0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 1e-38]), (3, 5))
    assert_casts(values, "float32", scale=-0.3, offset=0.0)
    assert_casts(values, "float64", scale=0.3, offset=-0.0)


@pytest.mark.parametrize("num_threads", [0, 2])
def test_batches_over_many_blocks(num_threads):
    assert_casts(noise((1500, 3072)), "float32", 100, num_threads, scale=1 / 255, offset=-0.5)


def test_two_casts_round_twice():
    array = noise((5, 9), "float64")
    rows = Dataset.from_tensor_slices(array).cast("float32", scale=0.1).cast("float64", offset=0.1)
    expected = by_numpy(by_numpy(array, "float32", scale=0.1), "float64", offset=0.1)
    assert_same(list(rows), list(expected))
    assert_same_bits(rows.to_arrays(), expected)


@pytest.mark.parametrize("path", [("pair", 1), "label"])
def test_column_picks_one_column(path):
    def data(second, label):
        return {"pair": (numbered(4), numbered(4, second)), "label": numbered(4, label)}

    expected = data("int64", "float32") if path == "label" else data("float32", "int64")
    assert_same(Batcher(data("int64", "int64"), 4).cast("float32", column=path).peek(), expected)


def test_the_mask_is_not_a_column():
    array = noise((3, 2))
    batch, mask = Batcher(array, 4, pad_last=True).cast("float32", scale=0.1).peek()
    assert_same((batch[:3], mask), (by_numpy(array, "float32", 0.1), np.arange(4) < 3))
    (_, y), mask = Batcher((array, array), 3, pad_last=True).cast("float32", column=1).peek()
    assert_same((y, mask), (array.astype("float32"), np.ones(3, bool)))


def test_rows_that_fill_a_batch_are_cast_only_by_a_later_cast():
    rows = Dataset.from_tensor_slices(np.ones(1, "uint8"))
    before, _ = rows.cast("float32", offset=2).batch(2, pad_remainder=True).peek()
    after, _ = rows.batch(2, pad_remainder=True).cast("float32", offset=2).peek()
    assert (before.tolist(), after.tolist()) == ([3, 0], [3, 2])


def test_ragged_rows_are_cast_and_padding_only_by_a_later_cast():
    rows = uneven_rows(6, (2,))
    arithmetic = {"scale": [0.1, 0.2], "offset": 3}
    expected = [by_numpy(row, "float32", **arithmetic) for row in rows]
    source = Dataset.from_tensor_slices(Ragged.from_rows(rows))
    assert_same(source.batch(6).cast("float32", **arithmetic).peek(), Ragged.from_rows(expected))
    assert_same(source.cast("float32", **arithmetic).padded_batch(6).peek(), padded(expected))
    after = source.padded_batch(6).cast("float32", **arithmetic)
    assert_same(after.peek(), by_numpy(padded(rows), "float32", **arithmetic))


def test_sparse_rows_are_cast():
    matrix = sparse.csr_array(noise((5, 4), "float64"))
    batch = Batcher(matrix, 5).cast("float32", scale=0.1).peek()
    assert_same(batch, matrix.astype("float32") * np.float32(0.1))


@pytest.mark.parametrize("argument", ["scale", "offset"])
@pytest.mark.parametrize("shape", [(5,), (4, 7, 3)])
def test_arithmetic_that_does_not_broadcast_against_a_row_is_refused(argument, shape):
    rows = Dataset.from_tensor_slices({"image": noise((4, 7, 3))})
    for dataset in (rows, rows.batch(4), rows.map(dict)):
        with pytest.raises(ValueError, match=naming(argument, "image", shape[0], 7)):
            list(dataset.cast("float32", **{argument: np.full(shape, 2)}))


@pytest.mark.parametrize("dtype", ["int32", "float16"])
def test_arithmetic_needs_float32_or_float64(dtype):
    with pytest.raises((ValueError, TypeError), match="float32"):
        Dataset.range(3).cast(dtype, scale=2)


@pytest.mark.parametrize("column", [None, "absent", 5, ("x", 0)])
def test_column_must_pick_one_column(column):
    with pytest.raises(ValueError, match="column"):
        list(Batcher({"x": range(3), "y": range(3)}, 2).cast("float32", column=column))


def test_the_mask_is_not_a_column_after_unbatch():
    rows = Dataset.from_tensor_slices(([1, 2], [3, 4])).batch(4, pad_remainder=True).unbatch()
    assert rows.cast("float32", column=1, scale=2).peek() == ((1, 6), True)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float64"])
@pytest.mark.parametrize("shape", [(1, 255), (1, 257), (700, 3), (3, 1100), (90, 200)], ids=str)
def test_a_scale_for_each_item_stays_in_step_along_a_long_row(dtype, shape):
    rng = np.random.default_rng(0)
    rows = rng.integers(200, size=(5, *shape)).astype(dtype)
    scale, offset = rng.random((2, shape[-1]), "float32")
    cast = Dataset.from_tensor_slices(rows).cast("float32", scale=scale, offset=offset)
    assert_same(cast.batch(5).peek(), rows.astype("float32") * scale + offset)


@pytest.mark.parametrize("source", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", ">i4"])
def test_ragged_integers_are_converted_as_astype_does(source):
    values = np.frombuffer(np.random.default_rng(0).bytes(3000 * np.dtype(source).itemsize), source)
    rows = Dataset.from_tensor_slices(Ragged(values, [0, 0, 5, 2900, 3000]))
    for dtype in ["i1", "u2", "i2", "u4", "i4", "u8", "i8", ">i8"]:
        assert_same(rows.cast(dtype).batch(4).peek().values, values.astype(dtype))
        twice = rows.cast(dtype).cast("i4").concatenate(rows.cast("i4")).batch(8).peek()
        assert_same(twice.values[:3000], values.astype(dtype).astype("i4"))
