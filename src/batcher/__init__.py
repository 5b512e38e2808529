"""Fast, exact and resumable batches for training loops."""

from batcher import tf1
from batcher.arguments import AUTOTUNE
from batcher.dataset import Dataset
from batcher.errors import DataError, OutOfRangeError
from batcher.indexing import Permutation, gather
from batcher.loader import Batcher
from batcher.ragged import Ragged
from batcher.readers.features import FixedLenFeature, RawFeature, VarLenFeature
from batcher.reading import (
    infer_features,
    read_csv,
    read_fixed_length,
    read_lines,
    read_parquet,
    read_tfrecord,
)
from batcher.writing import write_tfrecord

__version__ = "0.1.0"

__all__ = [
    "AUTOTUNE",
    "Batcher",
    "DataError",
    "Dataset",
    "FixedLenFeature",
    "OutOfRangeError",
    "Permutation",
    "Ragged",
    "RawFeature",
    "VarLenFeature",
    "gather",
    "infer_features",
    "read_csv",
    "read_fixed_length",
    "read_lines",
    "read_parquet",
    "read_tfrecord",
    "tf1",
    "write_tfrecord",
]
