"""`read_npy` gives what `np.load` gives, from files that stay on disk."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, numbered
from reading import memory_after, refused, write

from batcher import Batcher, Dataset, read_npy


def save(*arrays):
    for number, array in enumerate(arrays):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # numpy warns of a header of version 3.
            np.save(f"part-{number}.npy", array)
    return "part-*.npy"


@pytest.mark.parametrize("dtype", ["bool", ">f4", "U3", "M8[s]", [("a", "u1"), ("名", ">i4", 2)]])
def test_files_of_any_dtype_and_layout_are_one_array(dtype):
    whole = numbered((30, 2, 3), dtype)
    pattern = save(whole[:9], whole[:0], np.asfortranarray(whole[9:]))
    shuffled = (list(Batcher(data, 4, shuffle=True, seed=0)) for data in (read_npy(pattern), whole))
    assert_same(*shuffled)
    assert_same(read_npy(Dataset.list_files(pattern)).to_arrays(), whole)
    assert_same(read_npy("part-0.npy").to_arrays(), whole[:9])


@pytest.mark.memory
def test_rows_are_neither_loaded_nor_pickled():
    pattern = save(*[np.zeros((4000, 1000))] * 2)
    code = f"rows = batcher.read_npy({pattern!r}); rows.shuffle(seed=0).batch(8).peek()"
    assert memory_after(code, "RssAnon") < 24e6
    assert len(pickle.loads(pickled := pickle.dumps(read_npy(pattern)))) == 8000
    assert len(pickled) < 2000


@pytest.mark.parametrize(
    ("second", "facts"),
    [
        (np.zeros((2, 3), "float32"), ["part-0.npy", "float32", "float64"]),
        (np.zeros((2, 4)), ["part-0.npy", "(4,)", "(3,)"]),
        (np.array(1.0), ["no rows"]),
        (np.array([None]), ["objects"]),
    ],
)
def test_an_array_that_does_not_fit_is_named(second, facts):
    with refused("part-1.npy", *facts):
        read_npy(save(np.zeros((2, 3)), second))


def test_a_file_that_is_cut_extended_or_of_another_format_is_named():
    save(np.arange(10))
    content = Path("part-0.npy").read_bytes()
    for length in range(len(content)):
        with refused("bad.npy"):
            read_npy(write("bad.npy", content[:length]))
    with refused("bad.npy", "several arrays"):
        read_npy(write("bad.npy", content * 2))
    np.savez("both.npz", x=np.arange(3))
    with refused("both.npz", "unpack"):
        read_npy("both.npz")


def test_a_file_that_has_changed_is_not_read():
    rows = read_npy(save(np.arange(10)))
    save(np.arange(3))
    with refused("part-0.npy", "changed"):
        list(rows)
