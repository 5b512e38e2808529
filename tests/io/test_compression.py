"""Files in bz2, xz, zstd and zip read as the plain ones do, and damage never just ends them."""

import bz2
import io
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from kinds import COMPRESSIBLE, KINDS
from reading import SEVERAL_BLOCKS, assert_rows, flipped, refused, write

from batcher import read_csv, read_fixed_length, read_jsonl, read_lines, write_tfrecord


def zipped(content, *others):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        for name in "folder/data", *others:
            files.writestr(name, content)
    return archive.getvalue()


FORMATS = {
    "bz2": (".bz2", lambda content: bz2.compress(content, 1)),
    "xz": (".xz", lambda content: lzma.compress(content, preset=0)),
    "zstd": (".zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
    "zip": (".ZIP", zipped),
}
LINES = b"".join(b"%d\n" % n for n in range(5000))


@pytest.mark.parametrize("compression", FORMATS)
@pytest.mark.parametrize("name", COMPRESSIBLE)
def test_every_reader_infers_it_or_is_told(name, compression, stream):
    kind, (suffix, compress) = KINDS[name], FORMATS[compression]
    content = compress(kind.encode(range(5, 50)))
    assert kind.numbers(kind.read(write("a" + suffix, content), stream=stream)) == [*range(5, 50)]
    told = kind.read(write("a", content), compression=compression, stream=stream)
    assert kind.numbers(told) == [*range(5, 50)]


@pytest.mark.parametrize("suffix", ["bz2", "xz", "zip", "gz"])
def test_what_pandas_compressed(suffix, stream):
    frame = pd.DataFrame({"x": [1, 2], "y": [3, 4]})
    frame.to_csv(f"t.csv.{suffix}", index=False)
    frame.to_json(f"t.jsonl.{suffix}", orient="records", lines=True)
    assert_rows(read_csv(f"t.csv.{suffix}", stream=stream), {"x": [1, 2], "y": [3, 4]})
    assert_rows(read_jsonl(f"t.jsonl.{suffix}", stream=stream), {"x": [1, 2], "y": [3, 4]})


def test_the_suffix_and_the_first_bytes_must_agree():
    assert list(read_lines(write("names.txt", "BZh91AY\n"))) == ["BZh91AY"]
    assert list(read_lines(write("unpacked.bz2", "plain\n"))) == ["plain"]


@pytest.mark.parametrize("compression", FORMATS)
def test_a_file_that_expands_to_many_blocks(compression):
    suffix, compress = FORMATS[compression]
    path = write("a" + suffix, compress(LINES + bytes(SEVERAL_BLOCKS) + LINES))
    content = read_fixed_length(path, stream=True).to_arrays().tobytes()
    assert content == LINES + bytes(SEVERAL_BLOCKS) + LINES


@pytest.mark.parametrize("compression", ["bz2", "xz", "zstd"])
def test_streams_end_to_end_are_all_read_or_refused(compression):
    suffix, compress = FORMATS[compression]
    once = compress(LINES)
    assert len(read_lines(write("a" + suffix, once + once))) == 10_000
    with refused("a" + suffix, compression):
        read_lines(write("a" + suffix, once + flipped(once, 1)))


@pytest.mark.parametrize("compression", FORMATS)
@pytest.mark.parametrize("kept", [slice(40), slice(-5)], ids=str)
def test_a_cut_file_is_refused(compression, kept):
    suffix, compress = FORMATS[compression]
    with refused("a" + suffix, compression):
        read_lines(write("a" + suffix, compress(LINES)[kept]))


def test_a_zip_must_hold_one_file():
    assert len(read_lines(write("a.zip", zipped(LINES, "folder/", "__MACOSX/._data")))) == 5000
    with refused("a.zip", "2 files", "unpack"):
        read_lines(write("a.zip", zipped(LINES, "other")))
    zipfile.ZipFile("a.zip").extractall("unpacked")
    assert len(read_lines(["unpacked/folder/data", "unpacked/other"])) == 10_000


def test_tfrecords_are_written_only_as_tensorflow_reads_them():
    with refused("gzip", "bz2", error=ValueError):
        write_tfrecord("a", {"n": [1]}, compression="bz2")
