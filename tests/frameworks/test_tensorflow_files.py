"""TensorFlow reads the files that we write, and we read its files in its order."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_same

import batcher
from batcher import FixedLenFeature, Ragged, RawFeature, VarLenFeature

COMPRESSIONS = [None, "gzip", "zlib"]
IDS = np.array([0, -1, 2**63 - 1, -(2**63)])
POINTS = np.float32([[0.1, -2], [np.inf, 4], [5, 1e-40], [7, 8]])
NAMES = np.array([b"a\0", b"", b"\xff", "é".encode()], dtype=object)
TOKENS = [[1, 300, -5], [], [7], []]
LENGTHS = [[5, 1, 0, 8, 3], [0, 0, 2, 0, 1, 1, 6, 0], [3, 3, 3, 3], [1, 9], [0], [2, 0, 0, 0, 0, 4]]


def tensorflow_name(compression):
    return (compression or "").upper()


def write_records(path, records, compression=None):
    with tf.io.TFRecordWriter(str(path), tensorflow_name(compression)) as writer:
        for record in records:
            writer.write(record)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_tensorflow_reads_what_we_write(tmp_path, compression):
    path, dense = str(tmp_path / "ours"), {"id": IDS, "point": POINTS, "name": NAMES}
    columns = dense | {"tokens": Ragged.from_rows(TOKENS)}
    batcher.write_tfrecord(path, columns, compression=compression)

    (records,) = tf.data.TFRecordDataset(path, tensorflow_name(compression)).batch(10)
    features = {
        "id": tf.io.FixedLenFeature([], tf.int64),
        "point": tf.io.FixedLenFeature([2], tf.float32),
        "name": tf.io.FixedLenFeature([], tf.string),
        "tokens": tf.io.RaggedFeature(tf.int64),
    }
    parsed = tf.io.parse_example(records, features)
    assert_same({name: parsed[name].numpy() for name in dense}, dense)
    assert parsed["tokens"].to_list() == TOKENS


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("stream", [False, True])
def test_we_read_what_tensorflow_writes(tmp_path, compression, stream):
    records = []
    for number, point, name, tokens in zip(IDS, POINTS, NAMES, TOKENS, strict=True):
        example = tf.train.Example()
        feature = example.features.feature
        feature["id"].int64_list.value.append(number)
        feature["point"].float_list.value.extend(point)
        feature["raw"].bytes_list.value.append(point.tobytes())
        feature["name"].bytes_list.value.append(name)
        feature["tokens"].int64_list.value.extend(tokens)
        feature.get_or_create("unset")
        records.append(example.SerializeToString())
    write_records(tmp_path / "theirs", records, compression)

    features = {
        "id": FixedLenFeature([], "int64"),
        "point": FixedLenFeature([2], "float32"),
        "raw": RawFeature([2], "float32"),
        "name": FixedLenFeature([], bytes),
        "unset": FixedLenFeature([], "int64", default_value=9),
        "tokens": VarLenFeature("int64"),
    }
    options = {"compression": "zlib" if compression == "zlib" else "infer", "stream": stream}
    assert list(batcher.read_tfrecord(tmp_path / "theirs", **options)) == records
    columns = batcher.read_tfrecord(tmp_path / "theirs", features, **options).to_arrays()
    assert [row.tolist() for row in columns.pop("tokens")] == TOKENS
    expected = {"id": IDS, "point": POINTS, "raw": POINTS, "name": NAMES, "unset": np.full(4, 9)}
    assert_same(columns, expected)


# How to write four-byte rows, TensorFlow's reader, ours, and our row as bytes.
FORMATS = {
    "tfrecord": (write_records, tf.data.TFRecordDataset, batcher.read_tfrecord, bytes),
    "lines": (
        lambda path, rows: path.write_bytes(b"".join(row + b"\n" for row in rows)),
        tf.data.TextLineDataset,
        batcher.read_lines,
        str.encode,
    ),
    "fixed length": (
        lambda path, rows: path.write_bytes(b"".join(rows)),
        lambda files, **options: tf.data.FixedLengthRecordDataset(files, 4, **options),
        lambda files, **options: batcher.read_fixed_length(files, 4, **options),
        bytes,
    ),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("lengths", LENGTHS, ids=str)
def test_parallel_reads_give_tensorflows_order(tmp_path, name, lengths):
    write, theirs, ours, as_bytes = FORMATS[name]
    for file, length in enumerate(lengths):
        write(tmp_path / str(file), [b"%2d%2d" % (file, row) for row in range(length)])
    files = sorted(map(str, tmp_path.iterdir()))
    for width in 1, 2, 3, 10:
        expected = list(theirs(files, num_parallel_reads=width).as_numpy_iterator())
        assert len(expected) == sum(lengths)
        assert [as_bytes(row) for row in ours(files, num_parallel_reads=width)] == expected


@pytest.mark.parametrize(("size", "hop"), [(4, 3), (2, 4), (3, 1), (5, 5), (3, 7)])
@pytest.mark.parametrize("stream", [False, True])
def test_hop_bytes_agrees_with_the_reader_of_tensorflow_1(tmp_path, size, hop, stream):
    path = tmp_path / "records"
    path.write_bytes(bytes(range(16)))
    layout = {"record_bytes": size, "header_bytes": 4, "footer_bytes": 2, "hop_bytes": hop}
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        queue = tf.compat.v1.FIFOQueue(1, [tf.string], shapes=())
        session.run(queue.enqueue([str(path)]))
        session.run(queue.close())
        reader = tf.compat.v1.FixedLengthRecordReader(**layout)
        _, record = reader.read(queue)
        expected = []
        with pytest.raises(tf.errors.OutOfRangeError):
            while True:
                expected.append(session.run(record))
    assert expected
    rows = batcher.read_fixed_length(path, stream=stream, **layout)
    assert [row.tobytes() for row in rows] == expected
