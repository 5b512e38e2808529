"""Every release reads the files in data/, which hold one small table in each format.

birds.tfrecord came from `write_tfrecord` in version 0.1.0, and must never be written anew.
"""

import numpy as np
from reading import DATA, assert_rows, objects

from batcher import (
    Ragged,
    infer_features,
    read_csv,
    read_fixed_length,
    read_lines,
    read_parquet,
    read_tfrecord,
)

NAMES = objects("heron", "grèbe", "tit, blue")
WINGSPANS = np.float32([1.75, 0.875, 0.1875])
CHANGES = np.array([12, -3, 2**40])
CLUTCHES = Ragged(np.array([4, 5, 9]), [0, 2, 2, 3])
BIRDS = {"name": NAMES, "wingspan": WINGSPANS, "change": CHANGES}


def test_csv(stream):
    expected = BIRDS | {"wingspan": WINGSPANS.astype("float64")}
    assert_rows(read_csv(DATA / "birds.csv", stream=stream), expected)


def test_parquet(stream):
    assert_rows(read_parquet(DATA / "birds.parquet", stream=stream), BIRDS | {"clutches": CLUTCHES})


def test_tfrecord(stream):
    path = DATA / "birds.tfrecord"
    expected = BIRDS | {"name": objects(*map(str.encode, NAMES)), "clutches": CLUTCHES}
    features = infer_features(path)
    assert features.keys() == expected.keys()
    assert_rows(
        read_tfrecord(path, {key: features[key] for key in expected}, stream=stream), expected
    )


def test_fixed_length(stream):
    dtype = [("wingspan", ">f4"), ("change", ">i8")]
    dataset = read_fixed_length(DATA / "birds.bin", dtype=dtype, header_bytes=4, stream=stream)
    assert_rows(dataset, {"wingspan": WINGSPANS, "change": CHANGES})


def test_lines(stream):
    assert_rows(read_lines(DATA / "birds.txt.gz", stream=stream), NAMES)
