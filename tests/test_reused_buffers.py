"""A function that writes each element over the last still gives every row its own values."""

import threading
from collections import UserDict

import numpy as np
import pandas as pd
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


def test_a_generator_is_not_asked_for_more_than_the_batch():
    asked = []

    def rows():
        for i in range(100):
            asked.append(i)
            yield i

    for step, batch in enumerate(Dataset.from_generator(rows).batch(4), 1):
        assert as_lists(batch) == asked[-4:]
        assert len(asked) == 4 * step
