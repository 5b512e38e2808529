"""What several test files share."""

import itertools
import json
import os
import subprocess
import sys
import sysconfig
from functools import partial
from pathlib import Path

import numpy as np

from batcher import Dataset, Permutation, Ragged

TESTS = Path(__file__).parent
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
TENSORFLOW_CASES = json.loads((TESTS / "tensorflow-cases.json").read_text())

# Every kind of dtype, and item sizes that no machine word matches.
DTYPES = [
    *["bool", "int8", "uint16", "int32", "uint64", "float16", "float32", "float64", "longdouble"],
    *["complex128", ">i4", ">f8", "S3", "U5", "datetime64[s]", "timedelta64[ms]", "object"],
    *([np.dtypes.StringDType()] if hasattr(np.dtypes, "StringDType") else []),  # from numpy 2
    np.dtype([("tag", "u1"), ("point", ">f4", (2,))]),
    np.dtype([("tag", "u1"), ("payload", "object")]),
]

# Views of a three-dimensional array.
LAYOUTS = {
    "contiguous": lambda array: array,
    "fortran": np.asfortranarray,
    "every other row": lambda array: array[::2],
    "reversed rows": lambda array: array[::-1],
    "reversed items": lambda array: array[:, ::-1, ::-1],
    "inner slice": lambda array: array[:, 1:, 1:3],
    "inner transpose": lambda array: array.transpose(0, 2, 1),
    "one value a row": lambda array: array[:, 1, 2],
    "broadcast rows": lambda array: np.broadcast_to(array[:1], array.shape),
    "broadcast items": lambda array: np.broadcast_to(array[:, :1, :1], array.shape),
    "empty rows": lambda array: array[:, :0],
}


def numbered(shape, dtype="int64"):
    """An array that counts up from zero, as far as `dtype` can."""
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def wide_rows(count, row_bytes=65_536):
    """Row i filled with i, using no memory. Some hundred of these are enough to start threads."""
    return np.broadcast_to(np.arange(count)[:, None], (count, row_bytes // 8))


def uneven_rows(count, inner=(), dtype="int32"):
    """Arrays of 0 to 6 items, starting with an empty one. No two hold the same numbers."""
    return [(numbered((row * 3 % 7, *inner)) + 100 * row).astype(dtype) for row in range(count)]


def ragged_rows(ragged):
    return [ragged.values[start:stop] for start, stop in itertools.pairwise(ragged.offsets)]


def padded(rows, fill=0, shape=None):
    """`rows` in one array, each filled at the end of every axis to `shape` or to the largest."""
    shape = np.max([row.shape for row in rows], axis=0) if shape is None else shape
    batch = np.full((len(rows), *shape), fill, rows[0].dtype)
    for place, row in zip(batch, rows, strict=True):
        place[tuple(map(slice, row.shape))] = row
    return batch


def streamed(rows):
    return Dataset.from_generator(partial(iter, rows))


def shuffled_batches(count, batch_size, seed=0):
    """The row numbers in each batch of the first shuffled epoch."""
    return np.split(np.asarray(Permutation(count, seed)), range(batch_size, count, batch_size))


def naming(*facts):
    """A pattern for a message that has each of `facts` as a whole word, in any order."""
    return "(?s)" + "".join(rf"(?=.*\b{fact}\b)" for fact in facts)


def as_lists(elements):
    """The elements of a one-column dataset, as Python numbers and lists."""
    return [element.tolist() for element in elements]


def rows_of(batches):
    """The rows of one-column batches, as one list."""
    return [row for batch in as_lists(batches) for row in batch]


def assert_same(actual, expected):
    """Both have the same structure, and columns of the same dtype, shape and values."""
    if isinstance(expected, dict):
        assert type(actual) is type(expected)
        assert list(actual) == list(expected)
        assert_same(tuple(actual.values()), tuple(expected.values()))
    elif isinstance(expected, tuple | list):
        assert type(actual) is type(expected)
        for actual_part, expected_part in zip(actual, expected, strict=True):
            assert_same(actual_part, expected_part)
    elif isinstance(expected, Ragged):
        assert type(actual) is Ragged
        assert_same(ragged_rows(actual), ragged_rows(expected))
    elif hasattr(expected, "toarray"):
        assert type(actual) is type(expected)
        assert_same(actual.toarray(), expected.toarray())
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def assert_fresh(batch, source):
    """`batch` has the memory that batching promises."""
    assert type(batch) is np.ndarray
    assert batch.flags.c_contiguous
    assert batch.flags.writeable
    assert batch.size == 0 or batch.ctypes.data % 64 == 0
    assert not np.may_share_memory(batch, source)


def run_python(*arguments, **environment):
    """What a new interpreter prints, once it has ended well."""
    environment.setdefault("PYTHONPATH", str(TESTS))
    process = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def run_example_on_ranks(name, ranks, store, *arguments, restarts=0):
    """What torchrun prints. Its TCP store would listen on every interface, so `store` is a file."""
    return run_python(
        *["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", f"--max-restarts={restarts}"],
        *["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={store}"],
        *["--local-addr=127.0.0.1", TESTS.parent / "examples" / name, *arguments],
        GLOO_SOCKET_IFNAME=LOOPBACK,
        TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1",
    )
