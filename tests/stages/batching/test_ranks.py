"""Ranks take the same number of steps, and between them see every row once."""

import numpy as np
import pytest
from helpers import as_lists, assert_same, rows_of
from hypothesis import given
from hypothesis import strategies as st
from resuming import loaded, saved_after

from batcher import Batcher, Dataset, Permutation

NAMES_BOTH_REMEDIES = "(?s)(?=.*drop)(?=.*pad)"


def ranks(world_size, rows, batch_size, **options):
    """One shuffled Batcher for each rank."""
    options |= {"shuffle": True, "seed": 5, "world_size": world_size}
    return [Batcher(range(rows), batch_size, rank=rank, **options) for rank in range(world_size)]


def global_order(datasets):
    """The rows that are not padding, step by step and rank by rank."""
    parts = (part for step in zip(*datasets, strict=True) for part in step)
    return rows_of(part[0][part[1]] if isinstance(part, tuple) else part for part in parts)


def epoch(number, rows):
    return Permutation(rows, 5, number)[:].tolist()


@given(
    st.integers(0, 40),
    st.integers(1, 5),
    st.integers(0, 8),
    st.sampled_from(["keep", "drop", "pad"]),
)
def test_distribute_cuts_each_batch_as_array_split_does(rows, world_size, extra, rule):
    data = {"number": np.arange(1, rows + 1), "text": np.arange(rows).astype("U2")}
    whole = Dataset.from_tensor_slices(data).batch(
        world_size + extra, rule == "drop", pad_remainder=rule == "pad"
    )

    def part(element, rank):
        if isinstance(element, tuple):
            return tuple(part(each, rank) for each in element)
        if isinstance(element, dict):
            return {name: part(column, rank) for name, column in element.items()}
        return np.array_split(element, world_size)[rank]

    for rank in range(world_size):
        if rule == "keep" and 0 < rows % (world_size + extra) < world_size:
            with pytest.raises(ValueError, match=NAMES_BOTH_REMEDIES):
                whole.distribute(rank, world_size)
        else:
            dataset = whole.distribute(rank, world_size)
            assert_same(list(dataset), [part(element, rank) for element in whole])
            assert len(dataset) == len(whole)


@pytest.mark.parametrize("buffer_size", [None, 16])
def test_ranks_share_out_the_order_of_a_lone_process(buffer_size):
    options = {"buffer_size": buffer_size, "epochs": 2}
    group, (lone,) = ranks(3, 100, 4, **options), ranks(1, 100, 7, **options)
    for _ in range(2):
        assert global_order(group) == rows_of(lone)


@pytest.mark.parametrize("rank", range(4))
def test_a_last_batch_that_leaves_a_rank_empty_is_refused_up_front(rank):
    with pytest.raises(ValueError, match=NAMES_BOTH_REMEDIES):
        Batcher(range(10), 2, rank=rank, world_size=4)


@pytest.mark.parametrize("rank", range(4))
def test_such_a_batch_in_a_stream_is_refused_at_the_same_step_on_every_rank(rank):
    batches = iter(Batcher(Dataset.range(10).batch(3).unbatch(), 2, rank=rank, world_size=4))
    assert next(batches).tolist() == [2 * rank, 2 * rank + 1]
    with pytest.raises(ValueError, match=NAMES_BOTH_REMEDIES):
        next(batches)


def test_padding_gives_every_rank_full_steps_and_counts_no_row_twice():
    loops = [list(dataset) for dataset in ranks(4, 10, 2, pad_last=True)]
    assert [[len(rows) for rows, _ in loop] for loop in loops] == [[2, 2]] * 4
    assert sum(mask.sum() for loop in loops for _, mask in loop) == 10
    assert global_order(loops) == epoch(0, 10)


def test_dropping_gives_every_rank_the_full_steps_alone():
    group = ranks(4, 10, 2, drop_last=True)
    assert list(map(len, group)) == [1] * 4
    assert global_order(group) == epoch(0, 10)[:8]


def test_a_rank_gathers_its_own_rows_alone():
    last = Batcher(range(10**15), 4, rank=10**12 - 1, world_size=10**12)
    assert last.peek().tolist() == list(range(4 * 10**12 - 4, 4 * 10**12))


@pytest.mark.parametrize("options", [{}, {"pad_last": True}, {"buffer_size": 8, "epochs": 2}])
def test_ranks_share_one_state(options):
    first, *others = (saved_after(8, dataset) for dataset in ranks(4, 60, 2, **options))
    assert others == [first] * 3


def test_a_state_resumes_under_another_world_size_and_batch_size():
    state = saved_after(7, ranks(4, 1000, 8)[2])
    group = [loaded(state, dataset) for dataset in ranks(3, 1000, 5)]
    rest = global_order(group)
    assert len(rest) == 776
    assert rest == epoch(0, 1000)[224:]
    assert global_order(group) == epoch(1, 1000)


def test_a_job_can_be_resized_again_and_again():
    state, seen = None, []
    for world_size, batch_size in [(4, 3), (1, 7), (3, 5), (2, 1), (5, 4)]:
        group = ranks(world_size, 101, batch_size, epochs=3, pad_last=True)
        if state:
            group = [loaded(state, dataset) for dataset in group]
        loops = map(iter, group)
        seen += global_order([[next(loop) for _ in range(5)] for loop in loops])
        state = group[-1].state_dict()
    seen += global_order([loaded(state, ranks(1, 101, 9, epochs=3)[0])])
    assert seen == epoch(0, 101) + epoch(1, 101) + epoch(2, 101)


@pytest.mark.parametrize("rank", range(4))
def test_distribute_judges_the_last_batch_of_a_resumed_loop(rank):
    state = saved_after(1, ranks(1, 16, 7)[0])  # the 9 rows left end in a batch of one
    with pytest.raises(ValueError, match=NAMES_BOTH_REMEDIES):
        next(iter(loaded(state, ranks(4, 16, 2)[rank])))
    assert len(list(loaded(state, ranks(4, 16, 2, pad_last=True)[rank]))) == 2


def test_the_sampler_sets_the_epoch():
    group = ranks(2, 20, 5)
    for number in (4, 4, 1):
        for dataset in group:
            dataset.sampler.set_epoch(number)
        assert global_order(group) == epoch(number, 20)


@pytest.mark.parametrize(
    "unseeded", [Dataset.shuffle, Dataset.sample, lambda rows: rows.shuffle(4).take(8)]
)
@pytest.mark.parametrize(
    "divide",
    [
        lambda rows, parts: rows.shard(parts, 0),
        lambda rows, parts: rows.batch(4).distribute(0, parts),
        lambda rows, parts: Batcher(rows, 2, world_size=parts),
    ],
)
def test_an_order_with_no_seed_cannot_be_divided(unseeded, divide):
    rows = unseeded(Dataset.range(8))
    with pytest.raises(ValueError, match="seed"):
        divide(rows, 2)
    assert divide(rows, 1).to_arrays().shape == (8,)


def test_a_shuffled_batcher_on_several_ranks_needs_a_seed():
    with pytest.raises(ValueError, match="seed"):
        Batcher(range(8), 2, shuffle=True, world_size=2)


def test_each_rank_may_shuffle_its_own_shard_with_no_seed():
    assert sorted(as_lists(Dataset.range(8).shard(2, 1).shuffle())) == [1, 3, 5, 7]


@pytest.mark.parametrize(
    ("rank", "world_size", "name"), [(2, 2, "rank"), (-1, 2, "rank"), (0, 0, "world_size")]
)
def test_a_rank_out_of_range_is_refused(rank, world_size, name):
    with pytest.raises(ValueError, match=name):
        Batcher(range(8), 2, rank=rank, world_size=world_size)
    with pytest.raises(ValueError, match=name):
        Dataset.range(8).batch(4).distribute(rank, world_size)


@pytest.mark.parametrize("dataset", [Dataset.range(8), Dataset.range(8).batch(4).repeat(2)])
def test_distribute_comes_straight_after_batch(dataset):
    with pytest.raises(ValueError, match="batch"):
        dataset.distribute(0, 2)


@pytest.mark.parametrize("rule", ["drop_remainder", "pad_remainder"])
def test_a_batch_with_fewer_rows_than_ranks_is_refused(rule):
    with pytest.raises(ValueError, match=r"(?=.*2)(?=.*4)"):
        Dataset.range(8).batch(2, **{rule: True}).distribute(0, 4)
