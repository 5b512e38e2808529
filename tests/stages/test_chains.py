"""Stages in any order, against what TensorFlow gave and against a plain-Python model."""

import numpy as np
import pytest
from chains import apply, chains
from helpers import TENSORFLOW_CASES, as_lists, assert_same, wide_rows
from hypothesis import given, settings
from hypothesis import strategies as st
from model import Model

from batcher import Dataset

pytestmark = pytest.mark.filterwarnings("ignore:.*split.*:UserWarning")  # skip after shuffle

thread_counts = st.sampled_from([None, 0, 1, 3])


@pytest.mark.parametrize("case", TENSORFLOW_CASES["chains"])
def test_chains_give_what_tensorflow_gave(case):
    dataset = apply(case["stages"], Dataset.from_tensor_slices(np.arange(case["rows"])))
    assert as_lists(dataset) == case["elements"]


@settings(max_examples=400)
@given(st.integers(0, 60), chains(), thread_counts)
def test_chains_equal_the_model(rows, stages, num_threads):
    data = range(rows), np.arange(rows) / 2, [str(row) for row in range(rows)]
    dataset = apply(stages, Dataset.from_tensor_slices(data), num_threads=num_threads)
    model = apply(stages, Model.range(rows))
    for number in range(2):
        elements, expected = list(dataset), model.loop(number)
        assert as_lists(row for row, _, _ in elements) == expected
        for row, half, text in elements:
            assert np.array_equal(half * 2, row)
            assert np.array_equal(text, row.astype(str))
    if not any(name in ("unbatch", "filter") for name, *_ in stages):
        assert len(dataset) == len(expected)


@settings(max_examples=60)
@given(chains(), thread_counts)
def test_chains_over_wide_rows_equal_the_model(stages, num_threads):
    source = Dataset.from_tensor_slices(wide_rows(150))
    dataset = apply(stages, source, num_threads=num_threads)
    expected = apply(stages, Model.range(150)).loop()
    for element, rows in zip(dataset, expected, strict=True):
        assert np.all(element == np.array(rows)[..., None])
        assert element.shape[:-1] == np.shape(rows)


@pytest.mark.parametrize("num_threads", [0, 2])
def test_a_long_chain_over_many_blocks_equals_the_model(num_threads):
    stages = [
        *[("shuffle", None, 1), ("skip", 3), ("repeat", 3), ("shuffle", 700, 1)],
        *[("batch", 33), ("shard", 2, 1), ("unbatch",), ("batch", 100)],
    ]
    dataset = apply(
        stages, Dataset.from_tensor_slices(wide_rows(5000, 2048)), num_threads=num_threads
    )
    assert as_lists(batch[:, -1] for batch in dataset) == apply(stages, Model.range(5000)).loop()


@pytest.mark.parametrize("arguments", [(0,), (5,), (2, 7), (9, -4, -3), (5, 2), (2**63 - 4, 2**63)])
def test_range_follows_the_built_in(arguments):
    assert_same(Dataset.range(*arguments).to_arrays(), np.array(range(*arguments), "int64"))


def test_stages_jump_over_rows_that_they_leave_out():
    dataset = Dataset.range(2**63 - 1).skip(2**62).shard(2**60, 5).batch(3)
    assert as_lists(dataset.unbatch()) == list(range(2**62 + 5, 2**63 - 1, 2**60))


def test_unbatch_splits_the_rows_of_a_source():
    array = np.arange(24).reshape(2, 3, 4)
    assert_same(list(Dataset.from_tensor_slices(array).unbatch()), list(array.reshape(6, 4)))


@pytest.mark.parametrize("count", [None, -1])
def test_an_endless_repeat_ends_only_when_it_repeats_nothing(count):
    assert as_lists(Dataset.range(2).repeat(count).take(5)) == [0, 1, 0, 1, 0]
    assert list(Dataset.range(2).batch(3, drop_remainder=True).unbatch().repeat(count)) == []
