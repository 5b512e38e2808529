"""`write_tfrecord` writes standard Examples, and all of them or nothing."""

import gzip
import os
import zlib
from pathlib import Path

import numpy as np
import pytest
from reading import assert_rows, objects, refused, write
from wire import blobs, example, floats, ints, unframed

from batcher import Dataset, Ragged, infer_features, read_tfrecord, write_tfrecord

COLUMNS = {
    "id": np.array([0, -1, 2**63 - 1]),
    "name": objects(b"a\0", b"", b"\xff"),
    "point": np.float32([[0.1, 2], [3, 4], [5, np.inf]]),
    "tokens": Ragged(np.array([1, 300, -5]), [0, 2, 2, 3]),
}


@pytest.mark.parametrize(
    ("compression", "expand"), [(None, bytes), ("gzip", gzip.decompress), ("zlib", zlib.decompress)]
)
@pytest.mark.parametrize("source", [dict, Dataset.from_tensor_slices], ids=["dict", "Dataset"])
def test_the_bytes_are_those_of_the_reference(source, compression, expand):
    write_tfrecord("r.tfrecord", source(COLUMNS), compression=compression)
    rows = zip(*COLUMNS.values(), strict=True)
    assert unframed(expand(Path("r.tfrecord").read_bytes())) == [
        example(id=ints(int(n)), name=blobs(name), point=floats(*xy), tokens=ints(*tokens.tolist()))
        for n, name, xy, tokens in rows
    ]
    assert os.listdir() == ["r.tfrecord"]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.array([True, False]), [1, 0]),
        (np.uint8([0, 255]), [0, 255]),
        (np.array([1, -2], ">i2"), [1, -2]),
        (np.float64([0.5, -2]), np.float32([0.5, -2])),
        (np.arange(8).reshape(2, 2, 2).T, np.arange(8).reshape(2, 2, 2).T.reshape(2, 4)),
        (["é", ""], objects("é".encode(), b"")),
        (np.array(["é", "ab"]), objects("é".encode(), b"ab")),
        (Ragged(objects("a", "b"), [0, 0, 2]), Ragged(objects(b"a", b"b"), [0, 0, 2])),
        (range(2), [0, 1]),
    ],
)
def test_columns_become_the_nearest_kind(column, expected):
    write_tfrecord(Path("r.tfrecord"), {"x": column})
    assert_rows(read_tfrecord("r.tfrecord", infer_features("r.tfrecord")), {"x": expected})


def test_rows_of_a_generator_may_differ_in_length():
    rows = Dataset.from_generator(lambda: ({"v": np.arange(n)} for n in range(4)))
    write_tfrecord("r.tfrecord", rows)
    assert list(read_tfrecord("r.tfrecord")) == [example(v=ints(*range(n))) for n in range(4)]


def test_no_rows_make_an_empty_file():
    write_tfrecord("r.tfrecord", {"x": np.arange(0)})
    assert Path("r.tfrecord").read_bytes() == b""


def test_a_file_can_be_rewritten_from_its_own_rows():
    write_tfrecord("r.tfrecord", {"n": np.arange(50_000)})
    features = infer_features("r.tfrecord")
    write_tfrecord("r.tfrecord", read_tfrecord("r.tfrecord", features).shard(2, 1))
    assert_rows(read_tfrecord("r.tfrecord", features), {"n": np.arange(1, 50_000, 2)})


def test_the_file_has_the_usual_permissions():
    write_tfrecord("r.tfrecord", COLUMNS)
    assert os.stat("r.tfrecord").st_mode == os.stat(write("other", b"")).st_mode


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_failure_midway_leaves_the_old_file(error, compression):
    def rows():
        yield from ({"n": n} for n in range(5000))
        raise error

    write("r.tfrecord", b"old")
    with pytest.raises(error):
        write_tfrecord("r.tfrecord", Dataset.from_generator(rows), compression=compression)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"r.tfrecord": b"old"}


@pytest.mark.parametrize(
    ("data", "fact"),
    [
        (np.arange(3), "dict"),
        (Dataset.range(3), "dict"),
        (Dataset.from_tensor_slices({"n": [1]}).repeat(), "take"),
        ({"score": [1, 2], "n": [1]}, "score"),
        ({"score": np.array([1j])}, "score"),
        ({"score": np.uint64([2**63])}, "score"),
        ({"score": objects(b"a", None)}, "score"),
        ({"score": {"inner": [1]}}, "score"),
    ],
)
def test_what_an_example_cannot_hold_is_refused(data, fact):
    with refused(fact, error=(TypeError, ValueError)):
        write_tfrecord("r.tfrecord", data)
    assert os.listdir() == []
