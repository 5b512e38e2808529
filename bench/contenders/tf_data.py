"""tf.data, as its performance guide advises: a vectorised, parallel `map`, then `prefetch`.

Row numbers are shuffled and batched, and one `gather` a column fetches the batch, so the shuffle
buffer holds no data. The buffer spans the epoch, as the docs require for a full shuffle.
Batches stay tensors: no conversion to numpy is timed.
"""

import tensorflow as tf

NAME, KIND = "tf.data", "loader"


def prepare(features, labels, batch_size):
    x, y = tf.constant(features), tf.constant(labels)
    order = tf.data.Dataset.range(len(labels)).shuffle(len(labels)).batch(batch_size)
    return order.map(
        lambda rows: (tf.gather(x, rows), tf.gather(y, rows)), num_parallel_calls=tf.data.AUTOTUNE
    ).prefetch(tf.data.AUTOTUNE)


def batches(dataset):
    return dataset
