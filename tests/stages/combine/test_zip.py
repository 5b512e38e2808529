"""`zip` against Python's, and how the inputs of any combination count their epochs."""

import copy
import itertools
import sys
import tracemalloc
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import as_lists, assert_same, naming, numbered, streamed, uneven_rows
from resuming import assert_resumes_at_every_step, loaded, saved, saved_after

from batcher import Batcher, Dataset, Permutation, Ragged, read_fixed_length

slices = Dataset.from_tensor_slices
Pair = namedtuple("Pair", "left right")
COMBINATIONS = {
    "concatenate": Dataset.concatenate,
    "zip": lambda a, b: Dataset.zip(a, b, strict=False),
    "mix": lambda a, b: Dataset.mix([a, b], [1, 1]),
}
each_combination = pytest.mark.parametrize("combine", COMBINATIONS.values(), ids=COMBINATIONS)


def pairs(dataset):
    return [tuple(map(int, pair)) for pair in dataset]


def test_the_structure_is_that_of_the_arguments():
    x, y = numbered((4, 2)), np.arange(4)
    a, b = slices(x), slices({"y": y})
    assert_same(a.zip(b).to_arrays(), (x, {"y": y}))
    assert_same(Dataset.zip((a, b)).to_arrays(), (x, {"y": y}))
    assert_same(Dataset.zip(a).to_arrays(), (x,))
    assert_same(
        Dataset.zip({"q": b, "p": Pair(a, a)}).to_arrays(), {"q": {"y": y}, "p": Pair(x, x)}
    )
    assert repr(a.zip(a)).endswith("of (int64[2], int64[2])>")


@pytest.mark.parametrize("seeds", [(1, 1), (1, 2)])
@pytest.mark.parametrize("column", ["numbers", "ragged", "text"])
def test_each_input_keeps_its_own_order(column, seeds):
    count = 5000
    data = {"numbers": numbered((count, 40)), "ragged": Ragged.from_rows(uneven_rows(count))}
    other = data.get(column, np.array([f"row {n}" for n in range(count)], object))
    zipped = Dataset.zip(
        Dataset.range(count).shuffle(seed=seeds[0]), slices(other).shuffle(seed=seeds[1])
    )
    for epoch in range(2):
        first, second = (Permutation(count, seed, epoch)[:] for seed in seeds)
        parts = np.split(np.arange(count), range(64, count, 64))
        assert_same(list(zipped.batch(64)), [(first[at], other[second[at]]) for at in parts])


def test_a_cast_and_padding_after_a_zip_of_reordered_rows():
    rows = uneven_rows(9)
    backwards = slices(Ragged.from_rows(rows)).select(slice(None, None, -1))
    zipped = Dataset.zip(Dataset.range(9), backwards).cast("float32", column=1, scale=2)
    expected = slices((range(9), Ragged.from_rows([row * 2 for row in rows[::-1]], "float32")))
    assert_same(list(zipped.padded_batch(4)), list(expected.padded_batch(4)))


def test_ragged_rows_stay_ragged_beside_the_results_of_a_function():
    rows = [np.arange(n) for n in (2, 2, 0, 0, 1, 3)]
    stored = slices((np.arange(6), Ragged.from_rows(rows)))
    zipped = Dataset.range(6).map(np.int64).zip(slices(Ragged.from_rows(rows)))
    assert_same(list(zipped.batch(2)), list(stored.batch(2)))
    assert_same(*(list(each.padded_batch(2, lengths=True)) for each in (zipped, stored)))
    assert_same(*(each.take(2).to_arrays() for each in (zipped, stored)))
    assert_same(*(each.take(2).cache().batch(2).peek() for each in (zipped, stored)))


def test_a_short_cycle_beside_a_long_input_resumes_anywhere():
    def build():
        return Dataset.range(9000).zip(Dataset.range(7).shuffle(seed=0).repeat()).batch(100)

    cycle = Dataset.range(7).shuffle(seed=0).repeat().take(9000).to_arrays()
    assert_same(build().to_arrays(), (np.arange(9000), cycle))
    for steps in (1, 7, 40, 89):
        assert_same(
            loaded(saved_after(steps, build()), build()).to_arrays()[1], cycle[100 * steps :]
        )


@pytest.mark.memory
def test_a_few_rows_of_a_stream_do_not_keep_the_others_in_memory(tmp_path):
    np.zeros((40_000, 1024), "uint8").tofile(tmp_path / "rows")
    thin = read_fixed_length(tmp_path / "rows", 1024, stream=True).shard(100, 0)
    tracemalloc.start()
    try:
        assert len(thin.zip(Dataset.range(400)).batch(400).peek()[0]) == 400
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


def test_inputs_that_share_a_function_which_reuses_its_buffer():
    buffer = np.zeros(1, int)

    def fill(n):
        buffer[:] = n
        return buffer

    a, b = Dataset.range(3).map(fill), Dataset.range(10, 13).map(fill)
    assert [(x[0], y[0]) for x, y in list(a.zip(b))] == [(0, 10), (1, 11), (2, 12)]
    assert Dataset.mix([a, b]).to_arrays().ravel().tolist() == [0, 10, 1, 11, 2, 12]


def test_known_lengths_that_differ_are_refused_at_once():
    with pytest.raises(ValueError, match=naming("input 'y", "2", "input 'x", "3", "strict")):
        Dataset.zip({"x": Dataset.range(3), "y": Dataset.range(2), "z": streamed([1])})
    assert len(Dataset.range(3).zip(Dataset.range(2), strict=False)) == 2


@pytest.mark.parametrize("lengths", [(2, 3), (3, 2), (0, 1)])
def test_streams_of_different_lengths_are_refused_after_what_they_share(lengths):
    inputs = [streamed(range(length)) for length in lengths]
    short, elements = lengths.index(min(lengths)), iter(Dataset.zip(*inputs))
    assert pairs(itertools.islice(elements, min(lengths))) == [(n, n) for n in range(min(lengths))]
    with pytest.raises(ValueError, match=f"input {short} ended after {min(lengths)} .*strict"):
        next(elements)
    with pytest.raises(ValueError, match="strict"):
        Dataset.zip(*inputs).count()
    assert len(list(Dataset.zip(*inputs, strict=False))) == min(lengths)


def test_endless_inputs_follow_the_others():
    cycle = Dataset.range(2).repeat()
    zipped = cycle.zip(Dataset.range(5))
    assert (len(zipped), pairs(zipped)) == (5, [(n % 2, n) for n in range(5)])
    assert pairs(cycle.zip(cycle.skip(1)).take(3)) == [(0, 1), (1, 0), (0, 1)]
    with pytest.raises(TypeError, match="endless"):
        len(cycle.zip(cycle))
    with pytest.raises(ValueError, match="input 0 ended after 0"):
        list(streamed([]).repeat().zip(Dataset.range(2)))


def test_two_loaders_side_by_side():
    def build(size=2):
        labelled = Batcher(range(7), size, shuffle=True, seed=0)
        return labelled.zip(Batcher(range(10, 15), 3, shuffle=True, seed=1, epochs=None))

    alone = Batcher(range(10, 15), 3, shuffle=True, seed=1, epochs=None).take(4)
    assert as_lists(second for _, second in build()) == as_lists(alone)
    assert_resumes_at_every_step(build)
    with pytest.raises(ValueError, match=naming("input 0", "batch_size")):
        build(3).load_state_dict(saved_after(1, build()))


# Epochs and states, for every combination


def flat(elements):
    return np.ravel(list(elements)).tolist()


def with_noise(n, rng):
    return n + 100 * rng.integers(100)


@each_combination
def test_each_loop_has_that_loop_of_fresh_inputs_and_moves_neither(combine):
    def inputs():
        return Dataset.range(6).shuffle(seed=0).repeat(2), Dataset.range(12).random_map(
            with_noise, seed=1
        )

    a, b = inputs()
    list(a)
    combined, (fresh_a, fresh_b) = combine(a, b), inputs()
    loops = [flat(combine(slices(flat(fresh_a)), slices(flat(fresh_b)))) for _ in range(3)]
    assert [flat(combined), flat(combined)] == loops[:2]
    combined.set_epoch(1)
    assert flat(combined.repeat(2)) == loops[1] + loops[2]
    fresh_a, fresh_b = inputs()
    list(fresh_a)
    assert (flat(a), flat(b)) == (flat(fresh_a), flat(fresh_b))


@each_combination
def test_a_state_brings_the_seeds_that_were_drawn(combine):
    def build():
        return combine(Dataset.range(50).shuffle(), Dataset.range(50, 100).shuffle())

    first = build()
    whole = flat(copy.deepcopy(first))
    rest = flat(loaded(saved_after(7, first), build()))
    assert len(rest) >= 86
    assert rest == whole[-len(rest) :]
    once = Dataset.range(50).shuffle()
    twice = saved(combine(Dataset.range(50).shuffle(), Dataset.range(50).shuffle()))
    with pytest.raises(ValueError, match="one input twice"):
        combine(once, once).load_state_dict(twice)


@each_combination
def test_ranks_need_a_seed_in_every_input(combine):
    with pytest.raises(ValueError, match="seed=None"):
        Batcher(combine(Dataset.range(8), Dataset.range(8).shuffle()), 2, rank=0, world_size=2)


@each_combination
def test_one_of_several_ranks_is_warned_unless_every_input_is_shared_out(combine, monkeypatch):
    group = SimpleNamespace(
        is_available=lambda: 1, is_initialized=lambda: 1, get_world_size=lambda: 2
    )
    monkeypatch.setitem(sys.modules, "torch.distributed", group)
    whole, part = Dataset.range(4), Dataset.range(8).shard(2, 0)
    assert list(Batcher(combine(part, part), 2))
    for half_shared in (combine(part, whole), combine(part, whole).cache()):
        with pytest.warns(UserWarning, match="no world_size"):
            list(Batcher(half_shared, 2))


@each_combination
def test_a_state_is_refused_under_other_inputs_and_names_the_one(combine):
    a = Dataset.range(5)
    state = saved_after(1, combine(a, a.shuffle(seed=0)))
    assert state["version"] == 2
    with pytest.raises(ValueError, match=naming("input 1", "shuffle")):
        combine(a, a.take(5)).load_state_dict(state)
    with pytest.raises(ValueError, match="another chain"):
        a.load_state_dict(state)


@each_combination
def test_a_state_that_was_loaded_into_an_input_is_not_ignored(combine):
    a = loaded(saved_after(1, Dataset.range(5)), Dataset.range(5))
    with pytest.raises(RuntimeError, match="load_state_dict"):
        list(combine(Dataset.range(5), a))
