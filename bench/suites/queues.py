"""The feeding of examples/tf1_perceptron.py, against TensorFlow's own queues."""

from functools import partial

import numpy as np
import tensorflow.compat.v1 as tf

from batcher import tf1
from bench.harness import Contender, compare, require
from bench.workloads import Workload

WORKLOAD = Workload(4000, 10, "float64", 100, label_shape=(2,), label_dtype="float64")
EPOCHS = 5
BATCHING = {"batch": {}, "shuffle_batch": {"capacity": 2000, "min_after_dequeue": 1000}}


def pipeline(train, batching, data):
    """`train` is `batcher.tf1` or `tf.train`: the two take the same calls."""
    queue = train.slice_input_producer(list(data), num_epochs=EPOCHS, shuffle=False)
    return getattr(train, batching)(queue, WORKLOAD.batch_size, **BATCHING[batching])


def session_loop(graph, initializer, batch):
    with tf.Session(graph=graph) as session:
        session.run(initializer)
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coordinator)
        try:
            while True:
                yield session.run(batch)
        except tf.errors.OutOfRangeError:
            pass
        finally:
            coordinator.request_stop()
            coordinator.join(threads)


def queue_runners(batching, data):
    """The graph is built once, outside the timing, which favours TensorFlow."""
    with tf.Graph().as_default() as graph:
        batch = pipeline(tf.train, batching, data)
        return partial(session_loop, graph, tf.local_variables_initializer(), batch)


def check_epochs(features, labels, shuffled, batches):
    x, y = map(np.stack, zip(*batches, strict=True))
    rows = y[..., 0].astype(np.int64)
    require(rows.shape[1] == WORKLOAD.batch_size, "a batch has the wrong size")
    require(np.array_equal(x, features[rows]), "features do not match their labels")
    in_order = np.tile(np.arange(len(labels)), EPOCHS)
    require(np.array_equal(np.sort(rows.ravel()), np.sort(in_order)), "rows are lost or doubled")
    require(np.array_equal(rows.ravel(), in_order) != shuffled, "rows are in the wrong order")


def run():
    tf.logging.set_verbosity(tf.logging.ERROR)  # every queue warns that it is deprecated
    data = WORKLOAD.make()
    for batching in BATCHING:
        print(f"{batching}: {WORKLOAD}, {EPOCHS} epochs")
        check = partial(check_epochs, *data, batching == "shuffle_batch")
        ours = Contender("batcher", partial(pipeline, tf1, batching, data), check)
        theirs = Contender("TF1 queues", queue_runners(batching, data), check)
        compare(EPOCHS * WORKLOAD.rows, ours, {theirs: 100})
