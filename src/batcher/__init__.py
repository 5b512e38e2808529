"""Fast, exact and resumable batches for training loops."""

from batcher import huggingface as huggingface
from batcher import tf1
from batcher._io.tfrecord.features import FixedLenFeature, RawFeature, VarLenFeature
from batcher._loops.iterator import DatasetIterator
from batcher._runtime.loop import Stats
from batcher._values.arguments import AUTOTUNE
from batcher.dataset import Dataset
from batcher.errors import DataError, OutOfRangeError
from batcher.indexing import Permutation, gather
from batcher.loader import Batcher
from batcher.ragged import Ragged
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
    "DatasetIterator",
    "FixedLenFeature",
    "OutOfRangeError",
    "Permutation",
    "Ragged",
    "RawFeature",
    "Stats",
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
