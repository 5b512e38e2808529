"""A shuffled filename queue and parallel readers, over shards in three formats. Needs pyarrow."""

import tempfile
from pathlib import Path

import numpy as np

from batcher import (
    FixedLenFeature,
    RawFeature,
    read_csv,
    read_fixed_length,
    read_tfrecord,
    tf1,
    write_tfrecord,
)

SHARDS, ROWS_PER_SHARD, IMAGE_SHAPE = 4, 6, (4, 4, 3)
RECORD = np.dtype([("label", "uint8"), ("image", "uint8", IMAGE_SHAPE)])  # as in CIFAR-10
FEATURES = {"image": RawFeature(IMAGE_SHAPE, "uint8"), "label": FixedLenFeature([], "int64")}


def write_shards(folder):
    """The same rows in each format. A label is the row's number, and fills its image."""
    for shard, labels in enumerate(np.arange(SHARDS * ROWS_PER_SHARD).reshape(SHARDS, -1)):
        records = np.array([(label, label) for label in labels], RECORD)
        records.tofile(folder / f"shard-{shard}.bin")

        raw = [image.tobytes() for image in records["image"]]
        write_tfrecord(folder / f"shard-{shard}.tfrecord", {"image": raw, "label": labels})

        table = np.column_stack([labels, records["image"].reshape(len(labels), -1)])
        np.savetxt(folder / f"shard-{shard}.csv", table, fmt="%d", delimiter=",")


def filename_queue(pattern):
    return tf1.string_input_producer(tf1.match_filenames_once(pattern), num_epochs=2, seed=0)


def show(title, rows):
    print(title)
    for batch in tf1.shuffle_batch(rows, batch_size=8, capacity=12, min_after_dequeue=4, seed=0):
        images, labels = batch["image"], batch["label"]
        brightest = images.reshape(len(images), -1).max(axis=1)
        print(f"  {images.shape}, labels {labels.tolist()}, brightest {brightest.tolist()}")


def main(folder):
    write_shards(folder)

    columns = {"label": 0, "image": list(range(1, RECORD.itemsize))}
    files = filename_queue(folder / "*.csv")
    show("CSV", read_csv(files, columns, record_defaults=0, header=False, num_parallel_reads=2))

    files = filename_queue(folder / "*.tfrecord")
    show("TFRecord", read_tfrecord(files, FEATURES, num_parallel_reads=2))

    files = filename_queue(folder / "*.bin")
    show("Fixed-length records", read_fixed_length(files, dtype=RECORD, num_parallel_reads=2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
