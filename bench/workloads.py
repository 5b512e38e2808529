"""Six shapes of training data, from rows bound by latency to rows bound by bandwidth."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from bench import options
from bench.harness import require


@dataclass(frozen=True)
class Workload:
    rows: int
    width: int
    dtype: str
    batch_size: int
    label_shape: tuple[int, ...] = ()
    label_dtype: str = "int64"

    def __str__(self):
        width = f"({self.width}+{self.label_shape[0]})" if self.label_shape else f"{self.width:,}"
        return f"{self.rows:,} x {width} {self.dtype}, batch {self.batch_size}"

    def make(self):
        """Random features, and labels that hold their own row number."""
        rng = np.random.default_rng(0)
        shape = (self.rows, self.width)
        if self.dtype == "uint8":
            features = rng.integers(256, size=shape, dtype=self.dtype)
        else:
            features = rng.random(shape, dtype=self.dtype)
        labels = np.empty((self.rows, *self.label_shape), self.label_dtype)
        labels.T[:] = np.arange(self.rows)
        return features, labels


WORKLOADS = [
    Workload(2_000_000, 10, "float32", 32, label_shape=(2,), label_dtype="float32"),
    Workload(2_000_000, 10, "float32", 1000, label_shape=(2,), label_dtype="float32"),
    Workload(2_000_000, 64, "float32", 4096),
    Workload(60_000, 784, "uint8", 128),
    Workload(50_000, 3072, "uint8", 256),
    Workload(4000, 150_528, "uint8", 64),
]


def chosen(*defaults):
    """The workloads that a suite asks for, unless `--workload` says otherwise."""
    return [options.workload] if options.workload else defaults


def checked_rows(features, labels, batches):
    """The row numbers of each batch, once its features and labels are seen to match them."""
    order = []
    for batch in batches:
        x, y = map(np.asarray, batch)
        rows = y.reshape(len(y), -1)[:, 0].astype(np.int64)
        require((x.dtype, y.dtype) == (features.dtype, labels.dtype), "a dtype has changed")
        require(np.array_equal(x, features.take(rows, 0)), "features do not match their labels")
        require(np.array_equal(y, labels.take(rows, 0)), "labels are damaged")
        order.append(rows)
    return order


def check_epoch(features, labels, batch_size, batches):
    """`batches` hold every row once, shuffled, each with its own label."""
    check_order(checked_rows(features, labels, batches), len(labels), batch_size)


def check_prefix(features, labels, batch_size, count, batches):
    """The first `count` batches are full, and hold distinct rows from all over the data."""
    order = np.concatenate(checked_rows(features, labels, islice(batches, count)))
    require(len(np.unique(order)) == len(order) == count * batch_size, "rows are lost or doubled")
    require(abs(order.mean() / len(labels) - 0.5) < 0.05, "rows are not shuffled")


def check_order(order, count, batch_size):
    """`order`, the row numbers of each batch, has each of `count` rows once, shuffled."""
    require(all(len(rows) == batch_size for rows in order[:-1]), "a batch has the wrong size")
    order = np.concatenate(order)
    require(np.array_equal(np.sort(order), np.arange(count)), "rows are lost or doubled")
    require(np.mean(np.diff(order) == 1) < 0.01, "rows are not shuffled")


def shuffled_rows(count, batch_size):
    """The row numbers of each batch, as a hand-written loop gets them."""
    order = np.random.default_rng().permutation(count)
    return (order[start : start + batch_size] for start in range(0, count, batch_size))
