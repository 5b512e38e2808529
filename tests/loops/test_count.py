"""`count` is the length of the next loop, and runs only what decides it."""

import itertools

import numpy as np
import pytest
from chains import apply, chains
from helpers import naming, streamed
from hypothesis import given
from model import Model
from resuming import loaded, saved_after

from batcher import Dataset, Ragged


def never(*_):
    pytest.fail("a function ran that has no say in the count")


def is_odd(n):
    return n % 2


@pytest.mark.filterwarnings("ignore:.*split.*:UserWarning")  # skip after shuffle
@given(chains())
def test_random_chains_have_the_count_of_the_model(stages):
    dataset, model = (apply(stages, each.range(20)) for each in (Dataset, Model))
    for number in range(2):
        assert dataset.count() == len(model.loop(number)) == len(list(dataset))


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda rows: rows.map(never).batch(3), 4),
        (lambda rows: rows.filter(is_odd).map(never, 2).prefetch(2), 5),
        (lambda rows: rows.filter(is_odd).random_map(never).shuffle(3).padded_batch(2), 3),
        (lambda rows: rows.filter(is_odd).batch(2, True).distribute(0, 2).map(never).repeat(3), 6),
        (lambda rows: rows.filter(is_odd).map(never).repeat().skip(2).take(11).shard(2, 0), 6),
        (lambda rows: rows.filter(is_odd).map(never).concatenate(rows.map(never)), 15),
        (lambda rows: rows.filter(is_odd).map(never).zip(rows.map(never).repeat()), 5),
        (lambda rows: Dataset.mix([rows.filter(is_odd).map(never), rows.map(never)], [1, 1]), 10),
    ],
)
@pytest.mark.parametrize(
    "rows", [Dataset.range(10), streamed(range(10))], ids=["indexed", "stream"]
)
def test_functions_after_the_last_filter_do_not_run(rows, build, expected):
    assert build(rows).count() == expected


def test_a_function_before_a_filter_runs_once_for_each_row():
    called = []
    assert Dataset.range(6).map(lambda n: called.append(n) or n // 2).filter(is_odd).count() == 2
    assert called == list(range(6))


def test_a_generator_with_no_end_is_read_only_as_far_as_it_must_be():
    numbers = Dataset.from_generator(itertools.count)
    assert numbers.take(5).count() == numbers.zip(streamed("abcde"), strict=False).count() == 5


def test_the_values_of_ragged_rows_are_not_copied():
    too_large_to_copy = np.broadcast_to(np.int8(0), 10**13)
    rows = Dataset.from_tensor_slices(Ragged(too_large_to_copy, np.arange(11) * 10**12))
    assert rows.batch(3).unbatch().shuffle(4).padded_batch(4).count() == 3


def test_it_is_of_the_whole_of_the_next_loop_and_claims_nothing():
    def build():
        return Dataset.from_generator(lambda epoch: range(epoch + 3), with_epoch=True)

    rows = build()
    before = rows.state_dict()
    assert (rows.count(), rows.count(), rows.state_dict()) == (3, 3, before)
    list(rows)
    resumed = loaded(saved_after(1, rows), build())
    assert (resumed.count(), list(resumed), resumed.count()) == (4, [1, 2, 3], 5)


def test_it_is_exact_beyond_what_len_can_give():
    assert Dataset.range(2**62).repeat(8).count() == 2**65


def test_an_endless_dataset_is_refused_and_len_names_count():
    with pytest.raises(ValueError, match=naming("endless", "take")):
        Dataset.range(3).repeat().count()
    with pytest.raises(TypeError, match=naming("filter", "count")):
        len(Dataset.range(3).filter(is_odd))
