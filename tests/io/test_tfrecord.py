"""TFRecord framing and checksums, against a writer in plain Python."""

import random

import pytest
from helpers import run_python
from reading import COMPRESS, SEVERAL_BLOCKS, assert_mentions, flipped, refused, write
from wire import FRAMING, crc32c, example, frame, framed, header, ints

from batcher import DataError, FixedLenFeature, read_tfrecord

RECORDS = [bytes([65 + n]) * 21 for n in range(5)]
SIZE = 21 + FRAMING


def test_the_reference_checksum_matches_rfc_3720():
    assert [crc32c(bytes(32)), crc32c(bytes(range(32)))] == [0x8A9136AA, 0x46DD794E]


def test_rows_are_the_records_bytes(stream):
    records = [b"", b"\0", b"a\0\0", bytes(range(256)), b""]
    dataset = read_tfrecord(write("r.tfrecord", framed(records)), stream=stream)
    assert [(type(row), row) for row in dataset] == [(bytes, record) for record in records]
    assert [row for batch in dataset.batch(2) for row in batch] == records


def test_an_empty_file_has_no_records(stream):
    assert list(read_tfrecord(write("r.tfrecord", b""), stream=stream)) == []


def test_a_plain_file_may_start_like_gzip(stream):
    records = [bytes(0x088B1F)]
    assert framed(records).startswith(b"\x1f\x8b\x08")
    assert list(read_tfrecord(write("r.tfrecord", framed(records)), stream=stream)) == records


@pytest.mark.parametrize("portable", ["", "1"], ids=["hardware", "portable"])
def test_both_checksum_kernels_agree_with_the_reference(portable, monkeypatch):
    lengths = [*range(70), 255, 256, 257, 1023, 3072, 4099, 24_577, 70_001]
    write("r.tfrecord", content := framed(map(random.Random(0).randbytes, lengths)))
    write("bad.tfrecord", flipped(content, len(content) - 1000))
    script = """if True:
        from batcher import DataError, read_tfrecord
        print(*map(len, read_tfrecord("r.tfrecord")))
        try:
            list(read_tfrecord("bad.tfrecord"))
        except DataError:
            print("refused")
    """
    monkeypatch.delenv("BATCHER_PORTABLE", raising=False)
    printed = run_python("-c", script, **({"BATCHER_PORTABLE": portable} if portable else {}))
    assert printed.split() == [*map(str, lengths), "refused"]


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_records_straddle_blocks(compression, stream):
    kinds = [random.Random(n).randbytes(n * 37) for n in range(53)]
    records = kinds * (SEVERAL_BLOCKS // len(framed(kinds)))
    path = write("r.tfrecord", COMPRESS[compression](framed(records)))
    assert read_tfrecord(path, stream=stream).to_arrays().tolist() == records


def test_a_record_may_be_longer_than_a_block(stream):
    records = [b"a", bytes(4_500_000), b"b"]
    assert list(read_tfrecord(write("r.tfrecord", framed(records)), stream=stream)) == records


def test_a_flipped_bit_is_found_in_every_byte(stream):
    for at in range(SIZE):
        path = write(f"{at}.tfrecord", flipped(framed(RECORDS), 2 * SIZE + at, at % 8))
        with refused(path, 2 * SIZE, "checksum"):
            read_tfrecord(path, stream=stream).to_arrays()


def test_a_file_cut_inside_a_record_is_refused(stream):
    for kept in range(1, SIZE):
        path = write(f"{kept}.tfrecord", framed(RECORDS)[: 4 * SIZE + kept])
        with refused(path, 4 * SIZE):
            read_tfrecord(path, stream=stream).to_arrays()


def test_the_rows_before_a_bad_record_arrive(stream):
    path = write("r.tfrecord", flipped(framed(RECORDS), 3 * SIZE + 20))
    seen = []
    with pytest.raises(DataError):
        for row in read_tfrecord(path, stream=stream):
            seen.append(row)
    assert seen == RECORDS[:3]


@pytest.mark.parametrize("length", [10**6, 2**30, 2**30 + 1, 2**40, 2**63, 2**64 - 1])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_length_larger_than_the_file_is_refused(length, compression, stream):
    content = COMPRESS[compression](frame(RECORDS[0]) + header(length) + bytes(100))
    with refused("r.tfrecord", SIZE):
        read_tfrecord(write("r.tfrecord", content), stream=stream).to_arrays()


def test_another_format_is_refused(stream):
    with refused("table.csv"):
        read_tfrecord(write("table.csv", "width,height\n1,2\n3,4\n"), stream=stream).to_arrays()


def read_skipping(path, stream, features=None):
    """The rows that are left, and the text of the warnings."""
    with pytest.warns(UserWarning) as caught:
        dataset = read_tfrecord(path, features, on_error="skip", stream=stream)
        length = None if stream else len(dataset)
        rows = list(dataset)
    assert length in (None, len(rows))
    return rows, "\n".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_skip_drops_a_damaged_record_and_says_so(compression, stream):
    content = COMPRESS[compression](flipped(framed(RECORDS), 2 * SIZE + 20))
    rows, warning = read_skipping(write("r.tfrecord", content), stream)
    assert rows == RECORDS[:2] + RECORDS[3:]
    assert_mentions(warning, "r.tfrecord", 2 * SIZE)


@pytest.mark.parametrize("damage", ["length", "cut"])
def test_skip_goes_on_after_broken_framing(damage, stream):
    content = framed(RECORDS)
    write("a.tfrecord", flipped(content, 4 * SIZE) if damage == "length" else content[:-3])
    write("b.tfrecord", content)
    rows, warning = read_skipping("*.tfrecord", stream)
    assert rows == RECORDS[:4] + RECORDS
    assert_mentions(warning, "a.tfrecord", 4 * SIZE)


def test_skip_goes_on_after_a_cut_gzip_stream(stream):
    write("a.tfrecord", COMPRESS["gzip"](framed(RECORDS))[:-20])
    write("b.tfrecord", framed([b"last"]))
    (*rows, last), warning = read_skipping("*.tfrecord", stream)
    assert (rows, last) == (RECORDS[: len(rows)], b"last")
    assert_mentions(warning, "a.tfrecord")


def test_skip_drops_examples_that_do_not_fit(stream):
    records = [example(n=ints(1)), example(), b"\xff", example(n=ints(2, 3)), example(n=ints(4))]
    path = write("r.tfrecord", framed(records))
    rows, warning = read_skipping(path, stream, {"n": FixedLenFeature([], "int64")})
    assert rows == [{"n": 1}, {"n": 4}]
    assert_mentions(warning, "r.tfrecord")


def test_skip_is_silent_on_a_sound_file(stream):
    path = write("r.tfrecord", framed(RECORDS))
    assert list(read_tfrecord(path, on_error="skip", stream=stream)) == RECORDS


def test_on_error_is_checked():
    with refused("on_error", "skip", error=ValueError):
        read_tfrecord(write("r.tfrecord", b""), on_error="ignore")
