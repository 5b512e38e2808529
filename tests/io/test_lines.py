"""`read_lines` gives each line as `str`, without its end."""

import pytest
from reading import SEVERAL_BLOCKS, assert_rows, objects, refused, write

from batcher import read_lines


@pytest.fixture
def read(stream):
    return lambda content, **options: read_lines(write("t.txt", content), stream=stream, **options)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("", []),
        ("\n", [""]),
        ("a\nb\n", ["a", "b"]),
        ("a\nb", ["a", "b"]),
        ("a\r\nb\r\n", ["a", "b"]),
        ("a\n\n \tb \n\n", ["a", "", " \tb ", ""]),
        ('"a\nb",1\n', ['"a', 'b",1']),
        ("a\x0b\x0c\x1c\x85\u2028b\n", ["a\x0b\x0c\x1c\x85\u2028b"]),
    ],
    ids=ascii,
)
def test_lines(read, text, lines):
    assert list(read(text)) == lines


def test_a_batch_is_an_object_array(read):
    assert_rows(read("é\n語\n"), objects("é", "語"))


def test_skip_rows_applies_to_each_file(stream):
    files = [write("a.txt", "#\n\na\n"), write("b.txt", "#\n"), write("c.txt", "#\n#\nb\nc")]
    assert list(read_lines(files, skip_rows=2, stream=stream)) == ["a", "b", "c"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-32"])
def test_a_wrong_encoding_names_the_argument(read, encoding):
    content = "a\ncafé\n".encode(encoding)
    with refused("t.txt", "encoding"):
        list(read(content))
    assert list(read(content, encoding=encoding)) == ["a", "café"]


def test_a_file_cut_inside_a_character_is_refused(read):
    with refused("t.txt"):
        list(read("a\n語".encode()[:-1]))


def test_an_unknown_encoding_is_refused(read):
    with refused("encoding", "utf-9", error=(LookupError, ValueError)):
        list(read("a\n", encoding="utf-9"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_lines_and_characters_straddle_blocks(read, encoding):
    lines = [f"{n}" + "語😀" * (n % 97) for n in range(SEVERAL_BLOCKS // 320)]
    dataset = read("\r\n".join(lines).encode(encoding), encoding=encoding, skip_rows=20_000)
    assert dataset.to_arrays().tolist() == lines[20_000:]


def test_a_block_may_end_between_the_two_bytes_of_a_line_end(read):
    """Every power of two from 128 up falls between a carriage return and its line feed."""
    lines = ["a" * 127] + ["b" * 126] * (SEVERAL_BLOCKS // 128)
    assert read("\r\n".join(lines)).to_arrays().tolist() == lines


def test_a_line_may_be_longer_than_a_block(read):
    lines = ["a", "b" * 20_000_000, "c"]
    assert list(read("\n".join(lines))) == lines
