"""A state that would resume at the wrong place is refused, and the dataset is left as it was."""

import copy

import numpy as np
import pytest
from helpers import as_lists
from resuming import loaded, saved, saved_after

from batcher import Dataset
from batcher._loops.state import checksum


def shuffled(rows=100, seed=31):
    return Dataset.range(rows).shuffle(seed=seed)


def assert_refused(state, build, match=None):
    """Loading `state` fails, and keeps the position that the dataset had loaded before."""
    earlier = saved_after(1, build())
    dataset, untouched = loaded(earlier, build()), loaded(earlier, build())
    with pytest.raises(ValueError, match=match):
        dataset.load_state_dict(state)
    assert saved(dataset) == saved(untouched)
    for _ in range(2):
        assert as_lists(dataset) == as_lists(untouched)


@pytest.mark.parametrize(
    ("build", "difference"),
    [
        (lambda: shuffled(rows=101).batch(8), "(?s)(?=.*100)(?=.*101)"),
        (lambda: shuffled(seed=47).batch(8), "(?s)(?=.*seed)(?=.*31)(?=.*47)"),
        (lambda: Dataset.range(100).batch(8), "shuffle"),
        (lambda: Dataset.range(100).shuffle(10, seed=31).batch(8), "shuffle"),
        (lambda: Dataset.range(100).shuffle(None, 31, False).batch(8), "shuffle"),
        (lambda: Dataset.range(100).sample(seed=31).batch(8), "sample"),
        (lambda: shuffled().take(50).batch(8), "take"),
        (lambda: shuffled().repeat(2).batch(8), "repeat"),
        (lambda: shuffled(), "batch"),
    ],
)
def test_a_state_from_another_chain_names_the_difference(build, difference):
    assert_refused(saved_after(3, shuffled().batch(8)), build, difference)


@pytest.mark.parametrize(
    "build",
    [
        lambda n: shuffled().take(20 + n),
        lambda n: Dataset.range(100).skip(n),
        lambda n: shuffled().shard(4, n),
        lambda n: shuffled().shard(n, 0),
        lambda n: Dataset.range(100).shuffle(n, seed=0),
        lambda n: shuffled().repeat(n).batch(8),
        lambda n: shuffled().batch(n).take(9),
        lambda n: shuffled().batch(n).shuffle(4, seed=0),
        lambda n: shuffled().batch(12).distribute(n, 4).unbatch(),
        lambda n: Dataset.range(100).sample(20 + n, seed=0),
        lambda n: Dataset.range(100).split([25] * 4)[n],
        lambda n: Dataset.range(100).split([50, 50], seed=n)[0],
        lambda n: Dataset.range(100).split([50, 50], stratify=np.arange(100) % n)[0],
    ],
)
def test_an_argument_that_moves_the_rows_is_compared(build):
    assert_refused(saved_after(3, build(2)), lambda: build(3))


def test_a_state_from_a_later_version_is_refused():
    assert_refused(saved(shuffled()) | {"version": 99}, shuffled, "version.*99")


@pytest.mark.parametrize("state", [None, [], "state", {}, {"version": 1}, {"model": {}}])
def test_what_is_not_a_state_is_refused(state):
    assert_refused(state, shuffled, "state")


def damaged(value):
    """Copies of a JSON value, each with one part missing or replaced by nonsense."""
    yield from (-1, 1.5, "nonsense", [["nonsense"]])
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            without = copy.copy(value)
            del without[key]
            yield without
            for part in damaged(value[key]):
                changed = copy.copy(value)
                changed[key] = part
                yield changed


@pytest.mark.parametrize(
    "combine",
    [Dataset.concatenate, Dataset.zip, lambda a, b: Dataset.mix([a, b])],
    ids=["concatenate", "zip", "mix"],
)
def test_a_combination_that_disagrees_with_its_inputs_is_refused(combine):
    def build():
        return combine(Dataset.range(5).repeat(2), Dataset.range(10)).map(lambda *row: np.sum(row))

    state = saved_after(4, build())
    state["loop"]["mark"][1] += 2
    assert_refused(state | {"check": checksum(state)}, build, "has no position")


def test_a_damaged_state_is_refused():
    def build():
        return shuffled(20).batch(8).repeat(2)

    for state in damaged(saved_after(4, build())):
        assert_refused(state, build)


@pytest.mark.parametrize("build", [shuffled, lambda: Dataset.range(100)])
def test_the_state_of_a_dataset_whose_descendant_ran_the_loop_is_an_error(build):
    rows = build()
    next(iter(rows.batch(8).repeat(2)))
    with pytest.raises(RuntimeError, match="state_dict"):
        rows.state_dict()


@pytest.mark.parametrize("build", [shuffled, lambda: Dataset.range(100)])
def test_a_loop_that_would_pass_over_a_loaded_position_is_an_error(build):
    rows = build()
    made_before = rows.batch(8)
    rows.load_state_dict(saved_after(3, build()))
    for dataset in (made_before, rows.batch(8).repeat(2)):
        with pytest.raises(RuntimeError, match="load_state_dict"):
            list(dataset)
    assert as_lists(rows) == as_lists(build())[3:]
    assert len(list(made_before)) == 13


def test_other_weights_are_refused():
    state = Dataset.range(4).sample(weights=[1, 1, 0, 0], seed=0).state_dict()
    with pytest.raises(ValueError, match="weights"):
        Dataset.range(4).sample(weights=[0, 0, 1, 1], seed=0).load_state_dict(state)


@pytest.mark.parametrize("counts", [{"steps": 3}, {"steps": -1}, {"steps": "3"}, [3], None])
def test_counts_that_the_state_was_not_saved_with_are_damage(counts):
    loader = Dataset.range(8).batch(2)
    with pytest.raises(ValueError, match="damaged"):
        loader.load_state_dict({**loader.state_dict(), "counts": counts})
