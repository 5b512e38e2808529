"""`read_tar` gives the samples that `webdataset` wrote, and takes no damage for an end."""

import gzip
import os
import tarfile

import numpy as np
import pytest
import webdataset
from helpers import assert_same
from kinds import tar_of
from pictures import numbered_files
from reading import flipped, refused, write

from batcher import Batcher, DataError, image, read_tar

BLOCK = 512


def pairs(count):
    return [(f"{n}.{kind}", b"%d" % n) for n in range(count) for kind in ("cls", "bin")]


@pytest.fixture
def read(stream):
    return lambda content: read_tar(write("shard.tar", content), stream=stream)


@pytest.mark.parametrize("name", ["shard.tar", "shard.tar.gz"])
def test_what_webdataset_wrote_reads_equal(name, stream):
    samples = [
        {
            "__key__": f"v1.2/{'long/' * 30 * (row % 2)}é{row}",
            "cls": row - 1,
            "left.txt": f"ein Vögelchen\n{row}" * row,
            "meta.json": b'{"row": %d}' % row,
            "png": content,
        }
        for row, content in enumerate(numbered_files(5))
    ]
    with open(name, "wb") as file, webdataset.TarWriter(file, compress=name.endswith("gz")) as out:
        for sample in samples:
            out.write(sample)
    dataset = read_tar(name, stream=stream)
    assert list(dataset) == samples
    batch = (
        Batcher(dataset, 5).map_images(image.Decode(), image.Resize((1, 1)), column="png").peek()
    )
    assert_same(batch["png"][:, 0, 0, 0], np.arange(5, dtype="u1"))
    assert_same(batch["cls"], np.arange(5) - 1)


def test_what_is_no_part_of_a_sample_is_left_out(read):
    members = [
        *[("README", b""), ("__meta__/a.bin", b""), ("./d/._1.bin", b""), ("./d/1.BIN", b"x")],
        *[("./d/.DS_Store", b""), ("__MACOSX/d/1.cls", b""), ("./d/1.cls", b"\xef\xbb\xbf 7\r\n")],
    ]
    folder = tarfile.TarInfo("./d.e")
    folder.type = tarfile.DIRTYPE
    assert list(read(folder.tobuf() + tar_of(members))) == [
        {"__key__": "./d/1", "bin": b"x", "cls": 7}
    ]


def test_archives_that_were_joined_with_cat_are_read_whole(read):
    assert read(tar_of(pairs(3)[:2]) + tar_of(pairs(3)[2:])).to_arrays()["cls"].tolist() == [
        0,
        1,
        2,
    ]


def test_an_archive_that_is_cut_anywhere_is_an_error(read):
    content = tar_of(pairs(3))
    for size in [0, 100, *range(BLOCK, 12 * BLOCK + 1, BLOCK // 2), 2 * BLOCK + 1, 12 * BLOCK + 9]:
        with refused("shard.tar", "damaged"):
            list(read(content[:size]))


def test_more_zeros_than_end_an_archive_get_a_warning(read):
    assert len(list(read(tar_of(pairs(2)) + bytes(19 * BLOCK)))) == 2
    with pytest.warns(UserWarning, match="only zeros from byte 4096"):
        list(read(tar_of(pairs(2)) + bytes(20 * BLOCK)))


def test_a_range_of_shards(stream):
    for n in range(8, 12):
        write(f"shard-{n:03}.tar", tar_of([("0.cls", b"%d" % n)]))
    assert read_tar("shard-{009..011}.tar", stream=stream).to_arrays()["cls"].tolist() == [
        9,
        10,
        11,
    ]
    with refused("shard-012.tar", error=FileNotFoundError):
        read_tar("shard-{009..999999999999}.tar")


def test_a_damaged_header_is_an_error(read):
    for header in range(6):
        with refused("shard.tar", "damaged", 2 * BLOCK * header):
            list(read(flipped(tar_of(pairs(3)), 2 * BLOCK * header + 3)))


def test_a_stream_gives_the_whole_samples_before_the_damage():
    seen = []
    with pytest.raises(DataError):
        for sample in read_tar(write("cut.tar", tar_of(pairs(4))[: 15 * BLOCK]), stream=True):
            seen.append(sample["cls"])
    assert seen == [0, 1, 2]


def test_other_files_and_damaged_compression_are_errors(read):
    with refused("compression"):
        read(numbered_files(1)[0] * 20)
    with refused("gzip"):
        list(read(gzip.compress(tar_of(pairs(3)))[:-6]))


@pytest.mark.parametrize(
    ("members", "words"),
    [
        (pairs(3)[:-1], ["'2'", "['cls']", "['cls', 'bin']"]),
        ([*pairs(1), ("1.cls", b"1"), ("1.png", b"")], ["'1'", "png"]),
        (sorted(pairs(2), key=lambda pair: pair[0][::-1]), ["--sort=name"]),
        ([*pairs(1), ("0.bin", b"")], ["0.bin", "twice"]),
        ([("0.cls", b"cat")], ["0.cls", "int64", "cat"]),
        ([("0.cls", b"9" * 20)], ["0.cls", "int64"]),
        ([("0.txt", "é".encode("latin-1"))], ["0.txt", "UTF-8"]),
    ],
)
def test_a_sample_that_does_not_fit_is_named(read, members, words):
    with refused("shard.tar", *words):
        list(read(tar_of(members)))


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_a_link_is_refused_since_skipping_it_would_lose_a_row(read, kind):
    link = tarfile.TarInfo("1.bin")
    link.type, link.linkname = kind, "0.bin"
    with refused("1.bin", "--dereference"):
        read(link.tobuf() + tar_of(pairs(1)))


def test_a_member_past_the_limit_is_refused_at_once(read):
    huge = tarfile.TarInfo("0.bin")
    huge.size = 2**40
    with refused("0.bin", "1 GiB"):
        read(huge.tobuf(tarfile.GNU_FORMAT) + tar_of([]))


def test_nothing_is_written_to_disk_whatever_the_names(read, tmp_path):
    os.mkdir("inner")
    os.chdir("inner")
    names = ["../up.bin", f"{tmp_path.name}/down.bin"]
    assert [each["bin"] for each in read(tar_of((name, b"x") for name in names))] == [b"x"] * 2
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["inner", "shard.tar"]


def test_a_damaged_image_is_named_by_its_key(read):
    files = enumerate(numbered_files(4, bad={2}))
    samples = read(tar_of((f"birds/{row}.png", content) for row, content in files))
    with refused("birds/2"):
        list(samples.batch(2).map_images(image.Decode(), image.CenterCrop(2), column="png"))
