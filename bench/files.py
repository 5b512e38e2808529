"""Files to read. The first value of every row is its number, by which an epoch is checked."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from batcher import FixedLenFeature, write_tfrecord
from bench.harness import require
from bench.workloads import check_order

BATCH_SIZE = 256
BUFFER_SIZE = 10_000
FEATURES = {"row": FixedLenFeature([], "int64"), "embedding": FixedLenFeature([31], "float32")}
IMAGE = np.dtype([("row", "<i4"), ("pixels", "u1", (3069,))])
CSV_COLUMNS = ["row", *(f"x{n}" for n in range(23))]


@contextmanager
def temporary(write, rows):
    """The path of a new file of `rows` rows, and the values that follow each row's number."""
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "data")
        yield path, write(path, rows)


def write_examples(path, rows):
    """Examples of 164 bytes, or a little less where the row's number is small."""
    values = np.random.default_rng(0).random((rows, 31), dtype="float32")
    write_tfrecord(path, {"row": range(rows), "embedding": values})
    return values


def write_images(path, rows):
    """Records of 3,073 bytes, as in CIFAR-10."""
    records = np.empty(rows, IMAGE)
    records["row"] = np.arange(rows)
    records["pixels"] = np.random.default_rng(0).integers(256, size=(rows, 3069), dtype="uint8")
    records.tofile(path)
    return records["pixels"]


def write_csv(path, rows):
    values = np.random.default_rng(0).integers(10**6, size=(rows, 23)) / 1000
    formats, header = ["%d"] + ["%.3f"] * 23, ",".join(CSV_COLUMNS)
    np.savetxt(path, np.c_[np.arange(rows), values], formats, ",", header=header, comments="")
    return values


def mixed_frame(rows):
    """Five columns of numbers, two categoricals, and a text of about 50 characters."""
    import pandas as pd

    random = np.random.default_rng(0)
    numbers = {f"x{n}": random.integers(10**6, size=rows) / 1000 for n in range(4)}
    cities = pd.Categorical.from_codes(
        random.integers(500, size=rows), [f"city {n}" for n in range(500)]
    )
    labels = pd.Categorical.from_codes(random.integers(3, size=rows), ["good", "bad", "mixed"])
    texts = [f"review number {n}, which is {'very ' * (n % 7)}long" for n in range(rows)]
    return pd.DataFrame(
        {"row": range(rows), **numbers, "city": cities, "label": labels, "text": texts}
    )


def check_epoch(values, unpack, batches):
    """Each row comes once, shuffled and intact. `unpack(batch)` gives its numbers and values."""
    order = []
    for batch in batches:
        rows, found = map(np.asarray, unpack(batch))
        require(np.allclose(found, values[rows], rtol=1e-12, atol=0), "rows are damaged")
        order.append(rows)
    check_order(order, len(values), BATCH_SIZE)
