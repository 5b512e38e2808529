"""`batcher.tf1` has the signatures of TensorFlow's queues, and pads as they do."""

import inspect
from contextlib import suppress

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from helpers import assert_same, streamed, uneven_rows

from batcher import Ragged, tf1

FUNCTIONS = [name for name in tf1.__all__ if inspect.isfunction(getattr(tf1, name))]
UNEVEN = {
    "numbers": uneven_rows(11),
    "matrices": uneven_rows(11, (2,), "float32"),
    "text": [row.astype("S").astype(object) for row in uneven_rows(11)],
}
IMAGES = [np.full((1 + row % 3, 1 + row % 5), row, "uint8") for row in range(11)]


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_signature_is_the_same(name):
    assert parameters(getattr(tf1, name)) == parameters(getattr(tf.train, name))


def padded_by_tensorflow(rows, **options):
    """Two epochs of `(row, row number)`, in padded batches of 4."""
    batches = []
    with tf.Graph().as_default(), tf.Session() as session:
        number = tf.train.range_input_producer(len(rows), num_epochs=2, shuffle=False).dequeue()
        row = tf.py_func(rows.__getitem__, [number], tf.as_dtype(rows[0].dtype))
        row.set_shape([None] * rows[0].ndim)
        batch = tf.train.batch([row, number], 4, dynamic_pad=True, **options)
        session.run(tf.local_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coordinator)
        with suppress(tf.errors.OutOfRangeError):
            while True:
                batches.append(tuple(session.run(batch)))
        coordinator.request_stop()
        coordinator.join(threads)
    return batches


@pytest.mark.parametrize("allow", [False, True])
@pytest.mark.parametrize("rows", UNEVEN.values(), ids=UNEVEN)
def test_dynamic_pad_of_a_ragged_column(rows, allow):
    columns = [Ragged.from_rows(rows), np.arange(len(rows), dtype="int32")]
    queue = tf1.slice_input_producer(columns, num_epochs=2, shuffle=False)
    batches = tf1.batch(queue, 4, dynamic_pad=True, allow_smaller_final_batch=allow)
    assert_same(list(batches), padded_by_tensorflow(rows, allow_smaller_final_batch=allow))


@pytest.mark.parametrize("shapes", [None, [[None, None], []]])
def test_dynamic_pad_of_rows_that_differ_in_every_axis(shapes):
    queue = streamed([(row, np.int32(number)) for number, row in enumerate(IMAGES)]).repeat(2)
    batches = tf1.batch(queue, 4, dynamic_pad=True, shapes=shapes)
    assert_same(list(batches), padded_by_tensorflow(IMAGES, shapes=shapes))
