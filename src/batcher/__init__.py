"""Fast, exact and resumable batches for training loops."""

import importlib as _importlib
import typing as _typing

from batcher._loops.iterator import DatasetIterator
from batcher._runtime.loop import Stats
from batcher._values.arguments import AUTOTUNE
from batcher.dataset import Dataset
from batcher.errors import DataError, OutOfRangeError
from batcher.indexing import Permutation, gather
from batcher.loader import Batcher
from batcher.ragged import Ragged

__version__ = "0.2.0"

__all__ = [
    "AUTOTUNE",
    "Batcher",
    "DataError",
    "Dataset",
    "DatasetIterator",
    "FixedLenFeature",
    "Lazy",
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
    "read_image_folder",
    "read_jsonl",
    "read_lines",
    "read_npy",
    "read_parquet",
    "read_tar",
    "read_tfrecord",
    "tf1",
    "write_tfrecord",
]

if _typing.TYPE_CHECKING:
    from batcher import tf1
    from batcher.lazy import Lazy
    from batcher.reading import (
        FixedLenFeature,
        RawFeature,
        VarLenFeature,
        infer_features,
        read_csv,
        read_fixed_length,
        read_image_folder,
        read_jsonl,
        read_lines,
        read_npy,
        read_parquet,
        read_tar,
        read_tfrecord,
    )
    from batcher.writing import write_tfrecord
else:

    def __getattr__(name: str) -> object:
        """What a `Batcher` does not need is imported at its first use, so start-up stays quick."""
        if name in ("huggingface", "image", "tf1", "torch"):
            return _importlib.import_module(f"batcher.{name}")
        if name not in __all__:
            raise AttributeError(f"module 'batcher' has no attribute {name!r}")
        module = {"Lazy": "lazy", "write_tfrecord": "writing"}.get(name, "reading")
        return getattr(_importlib.import_module(f"batcher.{module}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
