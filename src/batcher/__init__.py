"""Fast, exact and resumable batches for training loops."""

from batcher.arguments import AUTOTUNE
from batcher.dataset import Dataset
from batcher.errors import DataError, OutOfRangeError
from batcher.indexing import Permutation, gather
from batcher.loader import Batcher
from batcher.ragged import Ragged

__version__ = "0.1.0"

__all__ = [
    "AUTOTUNE",
    "Batcher",
    "DataError",
    "Dataset",
    "OutOfRangeError",
    "Permutation",
    "Ragged",
    "gather",
]
