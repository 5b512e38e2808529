"""`Example` records in every encoding that protobuf allows, and `infer_features`."""

import contextlib
import random

import numpy as np
import pytest
from helpers import assert_same
from reading import SEVERAL_BLOCKS, assert_rows, comparable, objects, refused, write
from wire import (
    FIXED32,
    FIXED64,
    FLOAT_LIST,
    GROUP_END,
    GROUP_START,
    INT64_LIST,
    VARINT,
    blobs,
    entry,
    example,
    field,
    floats,
    frame,
    framed,
    ints,
    varint,
)

from batcher import (
    DataError,
    FixedLenFeature,
    Permutation,
    Ragged,
    RawFeature,
    VarLenFeature,
    infer_features,
    read_tfrecord,
)

NO_KIND = b""
UNKNOWN = (
    field(9, varint(-1), VARINT)
    + field(10, bytes(8), FIXED64)
    + field(11, b"\xff\xff")
    + field(2000, bytes(4), FIXED32)
)
GROUP = field(12, field(1, b"\x07", VARINT), GROUP_START) + field(12, b"", GROUP_END)
KEY = field(1, b"n")


@pytest.fixture
def read(stream):
    return lambda records, **features: read_tfrecord(
        write("r.tfrecord", framed(records)), features, stream=stream
    )


@pytest.mark.parametrize("packed", [True, False])
def test_numbers_keep_every_bit(read, packed):
    whole = [0, -1, -(2**63), 2**63 - 1, *(2**bits - 1 for bits in range(7, 63, 7)), 128]
    real = np.float32([0.1, -0.0, np.inf, np.nan, 1e-45, 3.4e38])
    record = example(i=ints(*whole, packed=packed), f=floats(*real, packed=packed))
    row = read([record], f=FixedLenFeature([6], "float32"), i=VarLenFeature("int64")).peek()
    assert_same(row, {"f": real, "i": np.array(whole)})
    assert row["f"].tobytes() == real.tobytes()


def test_shapes(read):
    records = [example(n=ints(*range(n, n + 6)), b=blobs(b"a\0", b""), s=ints(n)) for n in (0, 6)]
    features = {
        "n": FixedLenFeature([2, 3], "int64"),
        "b": FixedLenFeature((2,), bytes),
        "s": FixedLenFeature([], "int64"),
    }
    expected = {
        "n": np.arange(12).reshape(2, 2, 3),
        "b": objects(*[[b"a\0", b""]] * 2),
        "s": [0, 6],
    }
    assert_rows(read(records, **features), expected)


@pytest.mark.parametrize(
    ("encode", "dtype", "values"),
    [
        (ints, "int64", np.int64([1, -2, 3])),
        (floats, "float32", np.float32([1, -2, 3])),
        (blobs, bytes, objects(b"a", b"", b"\0")),
    ],
    ids=["int64", "float32", "bytes"],
)
def test_lists_that_vary_or_are_missing(read, encode, dtype, values):
    first, *rest = values.tolist()
    missing = [example(), example(x=NO_KIND), b""]
    records = [example(x=encode(first)), *missing, example(x=encode()), example(x=encode(*rest))]
    assert_rows(read(records, x=VarLenFeature(dtype)), {"x": Ragged(values, [0, 1, 1, 1, 1, 1, 3])})
    filled = read(records[:4], x=FixedLenFeature([], dtype, default_value=rest[0]))
    assert_rows(filled, {"x": values[[0, 1, 1, 1]]})


def test_a_default_may_be_an_array(read):
    feature = FixedLenFeature([2], "int64", default_value=[7, 8])
    assert_rows(read([example(), example(x=ints(1, 2))], x=feature), {"x": [[7, 8], [1, 2]]})


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float64"])
def test_raw_features_are_seen_as_arrays(read, dtype):
    images = np.arange(18, dtype=dtype).reshape(3, 2, 3)
    records = [example(image=blobs(image.tobytes())) for image in images]
    assert_rows(read(records, image=RawFeature([2, 3], dtype)), {"image": images})


def with_entry(content):
    return field(1, field(1, content))


ENCODINGS_OF_1_2 = {
    "value before key": with_entry(field(2, ints(1, 2)) + KEY),
    "among other features": example(a=floats(5), nn=ints(9), n=ints(1, 2), é=blobs(b"n")),
    "last of duplicate keys": field(1, entry("n", ints(7, 8, 9)) + entry("n", ints(1, 2))),
    "duplicate of another kind": field(1, entry("n", floats(7)) + entry("n", ints(1, 2))),
    "joined examples": example(n=ints(7, 8)) + example(n=ints(1, 2)) + example(a=ints(3)),
    "two packed runs": example(n=field(INT64_LIST, field(1, b"\1") + field(1, b"\2"))),
    "packed then not": example(n=field(INT64_LIST, field(1, b"\1") + field(1, b"\2", VARINT))),
    "a list in two parts": example(n=ints(1) + ints(2)),
    "last of two kinds": example(n=floats(7) + ints(1, 2)),
    "a padded varint": example(n=field(INT64_LIST, field(1, b"\x81\x80\x00\2"))),
    "unknown in the example": UNKNOWN + example(n=ints(1, 2)) + UNKNOWN,
    "unknown in the map": field(1, UNKNOWN + entry("n", ints(1, 2)) + UNKNOWN),
    "unknown in the entry": with_entry(UNKNOWN + KEY + UNKNOWN + field(2, ints(1, 2))),
    "unknown in the feature": example(n=UNKNOWN + ints(1, 2) + UNKNOWN),
    "unknown in the list": example(n=field(INT64_LIST, UNKNOWN + field(1, b"\1\2") + UNKNOWN)),
    "an unknown group": GROUP + example(n=ints(1, 2)),
}


@pytest.mark.parametrize("encoding", ENCODINGS_OF_1_2)
def test_every_encoding_of_a_list_reads_the_same(read, encoding):
    records = [ENCODINGS_OF_1_2[encoding]] * 2
    assert_rows(read(records, n=FixedLenFeature([2], "int64")), {"n": [[1, 2], [1, 2]]})
    expected = Ragged(np.array([1, 2, 1, 2]), [0, 2, 4])
    assert_rows(read(records, n=VarLenFeature("int64")), {"n": expected})


def test_the_order_of_features_may_change_between_records(read):
    names, rng = list("abcde"), random.Random(0)
    records = [
        example(**{name: ints(row + ord(name)) for name in rng.sample(names, 5)})
        for row in range(50)
    ]
    features = dict.fromkeys(names, FixedLenFeature([], "int64"))
    assert_rows(read(records, **features), {name: np.arange(50) + ord(name) for name in names})


@pytest.mark.parametrize(
    ("feature", "good", "bad", "facts"),
    [
        (FixedLenFeature([], "int64"), ints(1), None, ["default_value"]),
        (FixedLenFeature([], "int64"), ints(1), NO_KIND, ["default_value"]),
        (FixedLenFeature([], "int64", 0), ints(1), floats(1), ["int64", "float"]),
        (VarLenFeature("float32"), floats(1), blobs(b"a"), ["float", "bytes"]),
        (FixedLenFeature([3], "int64"), ints(1, 2, 3), ints(*range(7)), [3, 7]),
        (FixedLenFeature([3], "float32"), floats(1, 2, 3), floats(1, 2), [3, 2]),
        (FixedLenFeature([], bytes), blobs(b"a"), blobs(*[b"a"] * 5), [5]),
        (RawFeature([3], "int16"), blobs(bytes(6)), blobs(bytes(7)), [7, 3, "int16"]),
        (RawFeature([3], "int16"), blobs(bytes(6)), blobs(bytes(6), bytes(6)), []),
        (RawFeature([3], "int16"), blobs(bytes(6)), None, []),
    ],
)
def test_a_feature_that_does_not_fit_is_refused(read, feature, good, bad, facts):
    records = [example(score=good), example() if bad is None else example(score=bad)]
    with refused("r.tfrecord", "score", len(frame(records[0])), *facts):
        read(records, score=feature).to_arrays()


@pytest.mark.parametrize(
    "record",
    [
        example(n=ints(1))[:-1],
        b"\x0a" + varint(2**63),
        b"\x0a" + varint(-2),
        b"\x80" * 11,
        b"\x0f",
        field(5, b"", GROUP_START) * 10_000,
        example(n=field(INT64_LIST, field(1, b"\x80"))),
        example(n=field(INT64_LIST, field(1, b"\x80" * 10 + b"\1"))),
        example(f=field(FLOAT_LIST, field(1, bytes(5)))),
    ],
    ids=lambda record: record[:20].hex(),
)
def test_a_malformed_record_is_refused(read, record):
    with refused("r.tfrecord"):
        read([record], n=VarLenFeature("int64"), f=VarLenFeature("float32")).to_arrays()


def test_scrambled_records_give_a_row_or_a_data_error():
    sound = example(n=ints(1, -2), f=floats(1, 2, packed=False), b=blobs(b"ab", b"c"))
    features = {"n": VarLenFeature("int64"), "b": VarLenFeature(bytes)}
    features["f"] = FixedLenFeature([2], "float32", [0, 0])
    rng, accepted = random.Random(0), 0
    for trial in range(150):
        record = bytearray(sound)
        record[rng.randrange(len(record))] = rng.randrange(256)
        with contextlib.suppress(DataError):
            (row,) = read_tfrecord(write(f"{trial}.tfrecord", frame(bytes(record))), features)
            assert row["f"].shape == (2,)
            accepted += 1
    assert 0 < accepted < 150


@pytest.mark.parametrize(
    "make",
    [
        lambda: FixedLenFeature([], "float64"),
        lambda: VarLenFeature("int32"),
        lambda: FixedLenFeature([-1], "int64"),
        lambda: FixedLenFeature([2], "int64", default_value=[1, 2, 3]),
        lambda: RawFeature([2], object),
        lambda: "int64",
    ],
)
def test_a_wrong_description_is_refused_before_any_record(make):
    with pytest.raises((TypeError, ValueError)):
        read_tfrecord(write("r.tfrecord", b""), {"x": make()})


@pytest.mark.parametrize("num_threads", [0, 2])
def test_many_examples_shuffled_and_streamed(num_threads):
    kinds = [example(n=ints(n), v=ints(*[n] * (n % 5)), pad=blobs(bytes(200))) for n in range(101)]
    count = SEVERAL_BLOCKS // len(framed(kinds))
    path, numbers = write("r.tfrecord", framed(kinds) * count), np.tile(np.arange(101), count)
    features = {"n": FixedLenFeature([], "int64"), "v": VarLenFeature("int64")}

    def expected(n):
        return {"n": n, "v": Ragged(np.repeat(n, n % 5), np.r_[0, np.cumsum(n % 5)])}

    streamed = read_tfrecord(path, features, stream=True, num_threads=num_threads)
    assert_rows(streamed, expected(numbers))
    shuffled = read_tfrecord(path, features, num_threads=num_threads).shuffle(seed=0)
    order = numbers[Permutation(len(numbers), 0)[:]]
    batches = [expected(order[start : start + 1000]) for start in range(0, len(order), 1000)]
    assert_same([*map(comparable, shuffled.batch(1000))], [*map(comparable, batches)])


def test_infer_features_looks_at_every_record_of_every_file():
    usual = {"one": ints(1), "pair": floats(1, 2), "text": blobs(b"a")}
    early = example(**usual, varies=ints(1), absent=floats(1), unset=NO_KIND)
    late = example(**usual, varies=ints(1, 2), unset=blobs(b"a"), new=ints(1))
    write("a.tfrecord", framed([early] * 20_000))
    write("b.tfrecord", framed([early, late]))
    features = infer_features("*.tfrecord")
    assert features == {
        "one": FixedLenFeature([], "int64"),
        "pair": FixedLenFeature([2], "float32"),
        "text": FixedLenFeature([], bytes),
        "varies": VarLenFeature("int64"),
        "absent": VarLenFeature("float32"),
        "unset": VarLenFeature(bytes),
        "new": VarLenFeature("int64"),
    }
    assert len(read_tfrecord("*.tfrecord", features).to_arrays()["new"]) == 20_002


def test_infer_features_refuses_a_feature_of_two_kinds():
    path = write("r.tfrecord", framed([example(score=ints(1)), example(score=floats(1))]))
    with refused("r.tfrecord", "score"):
        infer_features(path)


def test_infer_features_copes_with_a_feature_that_never_has_a_kind():
    path = write("r.tfrecord", framed([example(n=ints(5), unset=NO_KIND)]))
    assert read_tfrecord(path, infer_features(path)).peek()["n"] == 5
