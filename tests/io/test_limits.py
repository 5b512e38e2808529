"""Many files, large files, and records and lines that are too long."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from kinds import KINDS
from reading import COMPRESS, memory_after, refused, write
from wire import header

from batcher import Permutation, read_csv, read_fixed_length, read_jsonl, read_lines, read_tfrecord

LARGEST_RECORD = 2**30
LONGEST_LINE = 2**26
MEBIBYTE = 2**20

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")


@pytest.fixture
def few_descriptors():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.usefixtures("few_descriptors")
@pytest.mark.parametrize(
    ("name", "count"),
    [pytest.param("examples", 5000, marks=pytest.mark.thorough), ("fixed", 500), ("csv", 150)],
)
def test_shards_outnumber_descriptors(name, count):
    kind = KINDS[name]
    kind.save(*([n] for n in range(count)))
    assert kind.numbers(kind.read("part-*").shuffle(seed=0)) == Permutation(count, 0)[:].tolist()
    assert kind.numbers(kind.read("part-*", num_parallel_reads=4)) == [*range(count)]


@pytest.mark.usefixtures("few_descriptors")
@pytest.mark.parametrize("name", KINDS)
def test_an_abandoned_stream_closes_its_files(name):
    kind = KINDS[name]
    dataset = kind.read(kind.save(*([n] * 3 for n in range(8))), num_parallel_reads=8)
    assert kind.numbers(next(iter(dataset)) for _ in range(20)) == [0] * 20


def gzipped(start, filler, mebibytes):
    """A small file that expands to `start` and then much `filler`."""
    member = COMPRESS["gzip"](filler * (MEBIBYTE // len(filler)))
    return COMPRESS["gzip"](start) + member * mebibytes


def test_a_record_above_the_limit_is_refused(stream):
    write("plain", header(LARGEST_RECORD + 1))
    os.truncate("plain", LARGEST_RECORD + 17)
    write("packed", gzipped(header(LARGEST_RECORD + 1), b"\0", 1025))
    for path in "plain", "packed":
        with refused(path, LARGEST_RECORD + 1, "1 GiB"):
            read_tfrecord(path, stream=stream).peek()


@pytest.mark.parametrize(
    ("read", "start", "filler", "stream"),
    [
        (read_lines, b"", b"a", False),
        (read_csv, b"a,b\n" + b"1,a\n" * 5 + b"1,", b"a", True),
        (read_csv, b'a,b\n1,"', b"abcdefg\n", False),
        (read_jsonl, b'{"a": "', b"a", False),
    ],
    ids=["line", "row", "quoted row", "JSON"],
)
def test_a_line_above_the_limit_is_refused(read, start, filler, stream):
    path = write("packed", gzipped(start, filler, LONGEST_LINE // MEBIBYTE + 8))
    with refused(path, "64 MiB"):
        read(path, stream=stream).to_arrays()


def test_a_line_at_the_limit_is_read():
    path = write("packed", gzipped(b"", b"a", LONGEST_LINE // MEBIBYTE))
    assert [len(line) for line in read_lines(path, stream=True)] == [LONGEST_LINE]


def test_fixed_length_records_beyond_4_gib_are_read_in_place():
    with open("sparse", "wb") as file:
        file.seek(8 * 2**30)
        file.write(np.int64(7).tobytes())
    dataset = read_fixed_length("sparse", dtype="int64")
    assert len(dataset) == 2**30 + 1
    assert list(dataset.skip(2**30 - 1)) == [0, 7]


@on_linux
@pytest.mark.memory
@pytest.mark.parametrize(
    ("call", "unit"),
    [
        ("read_lines('data'", b"a" * 1023 + b"\n"),
        ("read_csv('data'", b"1," + b"a" * 1021 + b"\n"),
        ("read_jsonl('data'", b'{"a":"' + b"a" * 1015 + b'"}\n'),
        ("read_fixed_length('data', 1024", bytes(1024)),
        ("read_tfrecord('data'", KINDS["records"].encode([10**1007])),
    ],
    ids=["lines", "csv", "jsonl", "fixed", "tfrecord"],
)
def test_a_stream_holds_no_more_for_a_larger_file(call, unit):
    def peak(mebibytes):
        write("data", gzipped(b"", unit, mebibytes))
        loop = f"for _ in batcher.{call}, stream=True).batch(64): pass"
        return memory_after(loop, "VmHWM")

    assert peak(80) < peak(16) + 32 * MEBIBYTE


@on_linux
@pytest.mark.memory
def test_an_index_costs_at_most_16_bytes_a_record():
    count = 1_000_000
    Path("data").write_bytes(KINDS["records"].encode([10**15]) * count)
    code = f"dataset = batcher.read_tfrecord('data'); assert len(dataset) == {count}"
    assert memory_after(code, "RssAnon") <= 16 * count


@on_linux
@pytest.mark.memory
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_false_length_allocates_nothing(compression):
    write("data", COMPRESS[compression](header(LARGEST_RECORD) + bytes(100)))
    dataset = "batcher.read_tfrecord('data', on_error='skip', stream=True, num_threads=0)"
    code = f"import warnings; warnings.simplefilter('ignore'); assert not list({dataset})"
    assert memory_after(code, "VmPeak") < LARGEST_RECORD // 2
