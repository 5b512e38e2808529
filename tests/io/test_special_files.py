"""A broken link or a pipe is never passed over, or replaced."""

import os
from pathlib import Path

import pytest
from helpers import naming

from batcher import Dataset, infer_features, read_lines, tf1, write_tfrecord

FINDERS = [read_lines, Dataset.list_files, tf1.match_filenames_once, infer_features]


@pytest.fixture(autouse=True)
def _one_good_file(_in_an_empty_folder):
    Path("day-0").mkdir()
    Path("day-0/part-0.txt").write_text("a\n")


@pytest.mark.parametrize("find", FINDERS)
@pytest.mark.parametrize("target", ["gone.txt", "part-1.txt"], ids=["missing", "itself"])
@pytest.mark.parametrize("pattern", ["day-0/part-*", "**/*.txt", "day-0/part-1.txt"])
def test_a_broken_link_among_the_files(find, target, pattern):
    os.symlink(target, "day-0/part-1.txt")
    with pytest.raises(FileNotFoundError, match=naming("part-1.txt", "link", target)):
        find(pattern)


@pytest.mark.parametrize("find", FINDERS)
def test_a_broken_link_among_the_folders(find):
    os.symlink("unmounted", "day-1")
    with pytest.raises(FileNotFoundError, match=naming("day-1", "unmounted")):
        find("day-*/*.txt")


def test_a_broken_link_anywhere_in_a_tree_is_a_warning():
    os.symlink("unmounted", "day-1")
    with pytest.warns(UserWarning, match=naming("day-1", "unmounted")):
        assert list(read_lines("**/*.txt")) == ["a"]


@pytest.mark.parametrize("targets", [["."], [".."], [".", "..", "../day-0"]], ids=str)
def test_a_circle_of_links_does_not_multiply_the_rows(targets):
    for n, target in enumerate(targets):
        os.symlink(target, f"day-0/again-{n}")
    with pytest.raises(ValueError, match=naming("again", "link")):
        read_lines("**/*.txt")


def test_a_circle_of_links_that_holds_no_match_is_only_a_warning():
    Path("other").mkdir()
    os.symlink(".", "other/again")
    with pytest.warns(UserWarning, match=naming("again", "link")):
        assert list(read_lines("**/*.txt")) == ["a"]


@pytest.mark.parametrize("find", FINDERS)
def test_a_pipe_among_the_files(find):
    os.mkfifo("day-0/part-1.txt")
    with pytest.raises(ValueError, match=naming("part-1.txt", "regular")):
        find("day-0/*")


def test_links_that_lead_somewhere_are_followed_and_folders_are_left_out():
    os.symlink("part-0.txt", "day-0/part-1.txt")
    os.symlink("day-0", "day-1")
    Path("day-0/part-2.txt").mkdir()
    assert list(read_lines("day-*/*.txt")) == ["a"] * 4


@pytest.mark.parametrize("path", ["pipe", "link"])
def test_writing_does_not_replace_a_pipe(path):
    os.mkfifo("pipe")
    os.symlink("pipe", "link")
    with pytest.raises(ValueError, match=naming(path, "regular")):
        write_tfrecord(path, {"n": [1]})
    assert Path(path).is_fifo()
    assert sorted(os.listdir()) == ["day-0", "link", "pipe"]
