"""Loops that claim epochs where none was meant: looks at one element, and parts in one process."""

import warnings

import numpy as np
import pytest
from helpers import as_lists, rows_of
from resuming import loaded, saved, saved_after

from batcher import Batcher, Dataset

PARTS = {
    "distribute": lambda batches, n: batches.distribute(n, 4),
    "shard": lambda batches, n: batches.shard(4, n),
}


def shuffled(**options):
    return Batcher(range(20), 2, shuffle=True, seed=0, **options)


@pytest.mark.parametrize("look_at", [1, 3, 8])
def test_a_look_during_a_loop_leaves_its_state_alone(look_at):
    loader = shuffled()
    for step, _ in enumerate(loader, start=1):
        if step == look_at:
            next(iter(loader))
        if step == 8:
            state = saved(loader)
    assert as_lists(loaded(state, shuffled())) == as_lists(shuffled())[8:]


def test_a_state_is_of_the_loop_that_was_advanced_last():
    loader, unbroken = shuffled(), shuffled()
    epochs, loops = [as_lists(unbroken), as_lists(unbroken)], [iter(loader), iter(loader)]
    taken = [0, 0]
    for turn in 0, 1, 1, 0, 1, 0, 0:
        next(loops[turn])
        taken[turn] += 1
        assert as_lists(loaded(saved(loader), shuffled())) == epochs[turn][taken[turn] :]


def test_a_look_claims_its_epoch_and_says_nothing_on_one_rank():
    loader, second = shuffled(), shuffled()
    second.set_epoch(1)
    next(iter(loader))
    assert as_lists(loader) == as_lists(second)


@pytest.mark.parametrize(
    "build", [lambda: shuffled(rank=0, world_size=2), lambda: shuffled().shard(2, 1)]
)
def test_a_look_at_a_part_is_reported_once_where_the_next_loop_starts(build):
    loader = build()
    next(iter(loader))
    with pytest.warns(UserWarning, match="peek") as caught:
        list(loader)
    assert [each.filename for each in caught] == [__file__]
    list(loader)


def test_set_epoch_or_peek_leaves_nothing_to_report():
    loader = shuffled(rank=0, world_size=2)
    next(iter(loader))
    loader.set_epoch(0)
    loader.peek()
    assert as_lists(loader) == as_lists(shuffled(rank=0, world_size=2))


def test_a_look_at_a_part_that_is_the_same_in_every_epoch_is_harmless():
    loader = Batcher(range(8), 2, rank=1, world_size=2)
    next(iter(loader))
    assert rows_of(loader) == [2, 3, 6, 7]


def test_a_loop_that_has_one_element_or_took_two_is_no_look():
    only_one = shuffled(rank=0, world_size=2).take(1)
    next(iter(only_one))
    assert len(list(only_one)) == 1
    loader = shuffled(rank=0, world_size=2)
    saved_after(2, loader)
    assert len(list(loader)) == 5


@pytest.mark.parametrize("build", [shuffled, lambda: Batcher(range(20), 2)])
def test_a_look_that_used_up_a_loaded_position_is_reported(build):
    loader = loaded(saved_after(3, build()), build())
    next(iter(loader))
    with pytest.warns(UserWarning, match="peek"):
        assert len(list(loader)) == 10


@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_parts_that_overlap_in_one_process_are_reported(part):
    batches = Dataset.range(1000).shuffle(seed=0).batch(40)
    list(part(batches, 0))
    with pytest.warns(UserWarning, match="set_epoch"):
        list(part(batches, 1))


@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_parts_cover_the_rows_once_after_set_epoch_or_with_a_fixed_order(part):
    varying, fixed = (
        Dataset.range(1000).shuffle(None, 0, each).batch(40) for each in (True, False)
    )
    rows = []
    for n in range(4):
        varying.set_epoch(7)
        rows += rows_of(part(varying, n))
    assert sorted(rows) == list(range(1000))
    assert sorted(row for n in range(4) for row in rows_of(part(fixed, n))) == list(range(1000))


@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_one_part_may_be_made_anew_for_every_epoch(part):
    batches = Dataset.range(1000).shuffle(seed=0).batch(40)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert rows_of(part(batches, 2)) != rows_of(part(batches, 2))


def test_an_endless_repeat_outlives_an_epoch_that_is_empty_by_chance():
    rare = Dataset.range(100).sample(5, seed=0).filter(lambda n: n < 10)
    epochs = [as_lists(rare) for _ in range(60)]
    assert [] in epochs[:20]
    rare.set_epoch(0)
    expected = np.concatenate(epochs).tolist()
    assert as_lists(rare.repeat().take(len(expected))) == expected


@pytest.mark.parametrize(("varies", "passes"), [(False, 1), (True, 1000)])
def test_an_endless_repeat_of_nothing_ends(varies, passes):
    seen = []
    rows = Dataset.range(1).shuffle(None, 0, varies).filter(lambda n: bool(seen.append(n)))
    assert list(rows.repeat()) == []
    assert len(seen) == passes
