"""`padded_batch` gives what TensorFlow's gives."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same, streamed, uneven_rows

from batcher import Dataset, Ragged

NUMBERS = uneven_rows(11)
MATRICES = uneven_rows(11, (2,), "float32")
TEXT = [row.astype("S").astype(object) for row in NUMBERS]
MOSTLY_EMPTY = [NUMBERS[0]] * 5 + NUMBERS[:3]
IMAGES = [np.full((row % 3, row % 5), row, "uint8") for row in range(11)]
NESTED = [{"label": np.int64(n), "pair": (NUMBERS[n], TEXT[n])} for n in range(11)]

RAGGED_CASES = [
    (NUMBERS, {}),
    (NUMBERS, {"drop_remainder": True}),
    (NUMBERS, {"padded_shapes": [None], "padding_values": -1}),
    (NUMBERS, {"padded_shapes": [-1]}),
    (NUMBERS, {"padded_shapes": 6}),
    (NUMBERS, {"padded_shapes": (9,), "padding_values": 7}),
    (MATRICES, {"padding_values": np.nan}),
    (MATRICES, {"padded_shapes": [None, 4]}),
    (MATRICES, {"padded_shapes": [8, None], "padding_values": 0.5}),
    ([row % 2 == 0 for row in NUMBERS], {"padding_values": True}),
    (TEXT, {}),
    (TEXT, {"padded_shapes": [7], "padding_values": b"<pad>"}),
    (MOSTLY_EMPTY, {}),
    (MOSTLY_EMPTY, {"padded_shapes": [6]}),
    (TEXT[:3] + [TEXT[0]] * 5, {"padded_shapes": [6]}),
]
OTHER_CASES = [
    (IMAGES, {}),
    (IMAGES, {"padded_shapes": [None, 6]}),
    (NESTED, {}),
    (NESTED, {"padded_shapes": {"label": [], "pair": ([8], [None])}}),
    (NESTED, {"padding_values": {"label": np.int64(0), "pair": (-1, b"?")}}),
]


def by_tensorflow(rows, **options):
    def spec(column):
        return tf.TensorSpec([None] * column.ndim, tf.as_dtype(column.dtype))

    signature = tf.nest.map_structure(spec, rows[0])
    source = tf.data.Dataset.from_generator(lambda: rows, output_signature=signature)
    return list(source.padded_batch(4, **options).as_numpy_iterator())


@pytest.mark.parametrize(("rows", "options"), RAGGED_CASES)
def test_a_ragged_column(rows, options):
    source = Dataset.from_tensor_slices(Ragged.from_rows(rows))
    assert_same(list(source.padded_batch(4, **options)), by_tensorflow(rows, **options))


@pytest.mark.parametrize(("rows", "options"), RAGGED_CASES + OTHER_CASES)
def test_streamed_rows(rows, options):
    assert_same(list(streamed(rows).padded_batch(4, **options)), by_tensorflow(rows, **options))


def test_both_refuse_a_row_longer_than_its_fixed_shape():
    with pytest.raises(tf.errors.DataLossError):
        by_tensorflow(NUMBERS, padded_shapes=[5])
    with pytest.raises(ValueError, match=r"padded.shape"):
        list(streamed(NUMBERS).padded_batch(4, [5]))
