"""A function that writes each element over the last still gives every row its own values."""

import array
import ctypes
import mmap
import threading
from collections import UserDict

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import as_lists
from scipy import sparse

from batcher import Dataset, Ragged


@pytest.mark.parametrize("threads", [None, 1, 4])
def test_a_buffer_for_each_thread(threads):
    local = threading.local()

    def fill(i):
        buffer = vars(local).setdefault("buffer", np.zeros(2, int))
        buffer[:] = i
        return buffer

    (batch,) = Dataset.range(50).map(fill, threads).batch(50)
    assert batch.tolist() == [[i, i] for i in range(50)]


@pytest.mark.parametrize(
    ("make", "values_of"),
    [
        (lambda: UserDict(a=np.ones(1)), lambda row: row["a"]),
        (lambda: pd.Series([1.0]), lambda row: row),
        (lambda: sparse.csr_array([[1.0]]), lambda row: row.data),
        (lambda: Ragged.from_rows([[1.0]]), lambda row: row.values),
        (lambda: Dataset.from_tensor_slices([1.0]).batch(1).peek(), lambda row: row),
    ],
)
def test_every_kind_of_row_is_copied(make, values_of):
    def rows():
        row = make()
        for i in range(4):
            values_of(row)[:] = i
            yield row

    held = Dataset.from_generator(rows).shuffle(4, seed=0)
    assert sorted(values_of(row)[0] for row in list(held)) == [0, 1, 2, 3]


class Interface:
    """What an image library gives: memory that numpy can view, and no way to copy it."""

    def __init__(self, values):
        self.values, self.__array_interface__ = values, values.__array_interface__


class Convertible:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


BUFFERS = {
    "bytearray": lambda: bytearray(2),
    "array.array": lambda: array.array("B", [0, 0]),
    "ctypes": lambda: (ctypes.c_uint8 * 2)(),
    "mmap": lambda: mmap.mmap(-1, 2),
}
VIEWS = {
    "memoryview": memoryview,
    "interface": Interface,
    "convertible": Convertible,
    "arrow array": pa.array,
    "arrow chunks": lambda values: pa.chunked_array([pa.array(values)]),
    "arrow table": lambda values: pa.table({"a": values}),
    "arrow buffer": pa.py_buffer,
    "polars": pl.Series,
    "polars frame": lambda values: pl.DataFrame({"a": values}),
    "pandas index": lambda values: pd.Index(values, copy=False),
    "pandas on arrow": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
    "pandas frame on arrow": lambda v: pa.table({"a": v}).to_pandas(types_mapper=pd.ArrowDtype),
}
HOLDERS = {
    "shuffle": lambda rows: rows.shuffle(4, seed=0),
    "cache": Dataset.cache,
    "prefetch": lambda rows: rows.prefetch(4),
    "batch": lambda rows: rows.batch(4).unbatch(),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("kind", [*BUFFERS, *VIEWS])
def test_whatever_numpy_can_view_is_copied_when_it_is_held(kind, holder):
    buffer = BUFFERS.get(kind, BUFFERS["bytearray"])()
    values = np.frombuffer(buffer, "uint8")

    def fill(i):
        values[:] = i
        return VIEWS[kind](values) if kind in VIEWS else buffer

    held = list(HOLDERS[holder](Dataset.from_generator(lambda: range(4)).map(fill)))
    assert sorted(np.asarray(row).ravel().tolist() for row in held) == [[i, i] for i in range(4)]


def in_a_list(values):
    return pa.ListArray.from_arrays([0, len(values)], pa.array(values))


def in_objects(values):
    objects = np.empty(1, object)
    objects[0] = values
    return objects


def indexed_by(values):
    return pd.Series([0, 0], index=pd.Index(values, copy=False))


INSIDE = {
    "arrow dictionary": (
        lambda values: pa.DictionaryArray.from_arrays([0, 1], pa.array(values)),
        lambda row: row.to_pylist(),
    ),
    "arrow scalar": (lambda values: in_a_list(values)[0], lambda row: row.as_py()),
    "object array": (in_objects, lambda row: row[0]),
    "ragged objects": (lambda values: Ragged(in_objects(values), [0, 1]), lambda row: row[0][0]),
    "pandas cell": (lambda values: pd.Series(in_objects(values)), lambda row: row[0]),
    "frame cell": (lambda values: pd.DataFrame({"a": in_objects(values)}), lambda row: row.a[0]),
    "series index": (indexed_by, lambda row: row.index),
    "frame index": (lambda values: indexed_by(values).to_frame(), lambda row: row.index),
}


@pytest.mark.parametrize("kind", INSIDE)
def test_a_buffer_inside_a_container_is_copied_when_it_is_held(kind):
    (wrap, unwrap), values = INSIDE[kind], np.zeros(2, int)

    def fill(i):
        values[:] = i
        return wrap(values)

    held = list(Dataset.from_generator(lambda: range(4)).map(fill).shuffle(4, seed=0))
    assert sorted(list(unwrap(row)) for row in held) == [[i, i] for i in range(4)]


def test_a_table_without_columns_keeps_its_rows_when_it_is_held():
    table = pa.table({"a": [1, 2, 3]}).select([])
    (held,) = Dataset.from_generator(lambda: [table]).shuffle(2, seed=0)
    assert held.num_rows == 3


def test_a_generator_is_not_asked_for_more_than_the_batch():
    asked = []

    def rows():
        for i in range(100):
            asked.append(i)
            yield i

    for step, batch in enumerate(Dataset.from_generator(rows).batch(4), 1):
        assert as_lists(batch) == asked[-4:]
        assert len(asked) == 4 * step
