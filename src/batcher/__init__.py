"""Fast, exact and resumable batches for training loops."""

from batcher.dataset import Dataset
from batcher.errors import DataError, OutOfRangeError
from batcher.indexing import Permutation, gather
from batcher.loader import Batcher

__version__ = "0.1.0"

__all__ = [
    "Batcher",
    "DataError",
    "Dataset",
    "OutOfRangeError",
    "Permutation",
    "gather",
]
