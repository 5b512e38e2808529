"""Example decoding: whatever is read survives being written and read again."""

import numpy as np
from harness import SCRATCH, batcher, now_and_then, record, rows_or_none, run

from batcher import _core
from batcher._io.tfrecord.reader import TFRecordReader

FEATURES = [
    {
        "i": batcher.VarLenFeature("int64"),
        "f": batcher.VarLenFeature("float32"),
        "b": batcher.VarLenFeature(bytes),
    },
    {
        "i": batcher.FixedLenFeature([2], "int64", -1),
        "f": batcher.FixedLenFeature([], "float32", 0.5),
        "b": batcher.RawFeature([2], "<u2"),
    },
    {"b": batcher.FixedLenFeature([], bytes, b"none")},
]
READERS = [TFRecordReader(features, "raise", None) for features in FEATURES]


def target(data):
    _core.survey_example(data)
    framed = record(data)
    for reader in READERS:
        reader.decode(framed, np.zeros(2, np.int64))
    if not now_and_then(data):
        return

    SCRATCH.write_bytes(record(data) + record(b"") + record(data))
    varying, *_ = [rows_or_none(batcher.read_tfrecord, each, on_error="skip") for each in FEATURES]
    try:
        inferred = batcher.infer_features(SCRATCH)
    except batcher.DataError:
        inferred = None
    if inferred:
        assert len(rows_or_none(batcher.read_tfrecord, inferred)) == 3
    if len(varying) == 3:
        np.testing.assert_equal(varying[0], varying[2])
        row = {name: values[None] for name, values in varying[0].items()}
        batcher.write_tfrecord(SCRATCH, row)
        np.testing.assert_equal(rows_or_none(batcher.read_tfrecord, FEATURES[0]), varying[:1])


def seed(**row):
    batcher.write_tfrecord(SCRATCH, {name: [value] for name, value in row.items()})
    return SCRATCH.read_bytes()[12:-4]


run(target, [seed(i=[1, -300], f=0.25, b=b"four"), seed(i=7, f=[1.0, 2.0], b=[b"", b"x"], z=1)])
