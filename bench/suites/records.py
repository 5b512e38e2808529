"""One shuffled epoch of TFRecord and of fixed-length records, from opening the file.

Files are in the page cache. tf.data shuffles through a buffer, batches and then parses, which is
its fastest order. An indexed file gets a full shuffle, and a stream the same buffer as tf.data.
"""

from functools import partial
from operator import itemgetter

import numpy as np
import tensorflow as tf

from batcher import read_fixed_length, read_tfrecord
from bench import files, headlines
from bench.files import BATCH_SIZE, BUFFER_SIZE, FEATURES, IMAGE
from bench.harness import Contender, compare

EXAMPLES, IMAGES = 500_000, 50_000
READ_BYTES = 2**22


def batch_then_parse(records, parse):
    batches = records.shuffle(BUFFER_SIZE).batch(BATCH_SIZE)
    return batches.map(parse, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def examples(path, values):
    features = {
        name: tf.io.FixedLenFeature(feature.shape, tf.as_dtype(feature.dtype))
        for name, feature in FEATURES.items()
    }

    def tensorflow():
        records = tf.data.TFRecordDataset(path, buffer_size=READ_BYTES)
        return batch_then_parse(records, lambda batch: tf.io.parse_example(batch, features))

    def indexed():
        return read_tfrecord(path, FEATURES).shuffle().batch(BATCH_SIZE)

    def streamed():
        return read_tfrecord(path, FEATURES, stream=True).shuffle(BUFFER_SIZE).batch(BATCH_SIZE)

    check = partial(files.check_epoch, values, itemgetter("row", "embedding"))
    rival = Contender("tf.data", tensorflow, check)
    compare(len(values), Contender("indexed", indexed, check), {rival: 10})
    seconds = compare(len(values), Contender("streamed", streamed, check), {rival: 5})
    job, millions = "TFRecord, streamed", len(values) / 1e6
    headlines.record("Files", job, "M rows/s", millions, seconds, "streamed", ["tf.data"])


def images(path, pixels):
    def tensorflow():
        records = tf.data.FixedLengthRecordDataset(path, IMAGE.itemsize, buffer_size=READ_BYTES)
        return batch_then_parse(records, lambda batch: tf.io.decode_raw(batch, tf.uint8))

    def indexed():
        return read_fixed_length(path, IMAGE.itemsize).shuffle().batch(BATCH_SIZE)

    def unpack(batch):
        return itemgetter("row", "pixels")(np.asarray(batch).view(IMAGE).ravel())

    check = partial(files.check_epoch, pixels, unpack)
    rivals = {Contender("tf.data", tensorflow, check): 10}
    compare(len(pixels), Contender("indexed", indexed, check), rivals)


def run():
    print(f"{EXAMPLES:,} Examples of 164 bytes, checksums on, batch {BATCH_SIZE}")
    with files.temporary(files.write_examples, EXAMPLES) as made:
        examples(*made)
    print(f"{IMAGES:,} records of {IMAGE.itemsize:,} bytes, batch {BATCH_SIZE}")
    with files.temporary(files.write_images, IMAGES) as made:
        images(*made)
