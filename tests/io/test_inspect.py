"""`python -m batcher inspect` tells what a file holds."""

import os
import runpy
import sys

import pandas as pd
import pytest
from helpers import run_python
from kinds import KINDS
from reading import COMPRESS, DATA, assert_mentions, flipped, write
from wire import blobs, example, floats, framed, ints

EXAMPLES = framed(
    example(label=ints(7000 + n), point=floats(0.5, 2), word=blobs(b"heron")) for n in range(321)
)
TABLE = "label;word\n" + "".join(f"{7000 + n};heron\n" for n in range(321))


@pytest.fixture
def inspect(monkeypatch, capsys):
    """Runs the command in this process, and gives its status and all that it printed."""

    def run(*files):
        monkeypatch.setattr(sys, "argv", ["batcher", "inspect", *files])
        status = 0
        try:
            runpy.run_module("batcher", run_name="__main__")
        except SystemExit as stop:
            status = stop.code or 0
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(
    ("content", "name"), [(EXAMPLES, "tfrecord"), (TABLE.encode(), "csv")], ids=["tfrecord", "csv"]
)
def test_format_count_columns_and_first_rows(inspect, content, name, compression):
    status, printed = inspect(write("data", COMPRESS[compression](content)))
    assert status == 0
    assert_mentions(printed.lower(), name, 321, "label", "int64", "word", "heron", 7000, 7001)
    assert "7320" not in printed


def test_parquet(inspect):
    status, printed = inspect(write("data", KINDS["parquet"].encode(range(7000, 7321))))
    assert status == 0
    assert_mentions(printed.lower(), "parquet", 321, "int64", 7000)


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz", ".zip"])
def test_json_lines_in_any_compression(inspect, suffix):
    frame = pd.DataFrame({"label": range(7000, 7321), "tokens": [[1, 2]] * 321})
    frame.to_json(f"data{suffix}", orient="records", lines=True)
    status, printed = inspect(f"data{suffix}")
    assert status == 0
    assert_mentions(printed, "JSON Lines", suffix[1:], 321, "label: int64", 7000, "tokens=[1, 2]")


def test_a_folder_of_parquet(inspect):
    frame = pd.DataFrame({"label": range(7000, 7321), "bird": "heron"})
    frame.to_parquet("data", partition_cols=["bird"])
    status, printed = inspect("data")
    assert status == 0
    assert_mentions(printed, "Parquet folder", 321, 7000, "bird='heron'")


def test_records_that_are_not_examples(inspect):
    status, printed = inspect(write("data", framed([b"\xffheron"] * 321)))
    assert status == 0
    assert_mentions(printed, 321, "heron")


@pytest.mark.parametrize(
    "content",
    [
        flipped(EXAMPLES, len(EXAMPLES) - 10),
        EXAMPLES[:-1],
        COMPRESS["gzip"](EXAMPLES)[:-5],
        TABLE + "1;2;3\n",
        KINDS["parquet"].encode(range(9))[:-5],
        bytes(range(256)) * 9,
    ],
    ids=["flipped", "cut", "cut gzip", "long row", "cut parquet", "unknown"],
)
def test_a_bad_file_exits_1_and_the_others_are_still_shown(inspect, content):
    status, printed = inspect(write("broken", content), write("sound", TABLE))
    assert status == 1
    assert_mentions(printed, "broken", "sound", 321)


@pytest.mark.parametrize("path", ["absent", "birds"])
def test_what_is_not_a_file_exits_1(inspect, path):
    os.mkdir("birds")
    status, printed = inspect(path)
    assert status == 1
    assert path in printed


@pytest.mark.parametrize(
    "content",
    [
        'n,"red\x1b[31m"\n1,"bell\x07\x9b\u202e"\n2,b\n',
        "n,red\x1b[31m\n1,1\n2,2\n3,bell\x07\n",
        framed([example(**{"red\x1b[31m": blobs(b"bell\x07\r")})]),
    ],
    ids=["csv", "error", "tfrecord"],
)
def test_control_characters_are_escaped(inspect, content):
    _, printed = inspect(write("data", content))
    assert_mentions(printed, "red", "bell")
    assert printed.replace("\n", "").isprintable()


def test_from_a_shell():
    printed = run_python("-m", "batcher", "inspect", str(DATA / "birds.tfrecord"))
    assert_mentions(printed, "birds.tfrecord", "wingspan")
