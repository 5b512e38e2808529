"""A saved state gives exactly the rest of its loop, and then the loops that would have followed."""

import itertools
import json
import time

import numpy as np
import pytest
from chains import apply, chains
from helpers import as_lists, rows_of, run_python, wide_rows
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from model import Model
from resuming import assert_resumes_at_every_step, loaded, saved, saved_after

from batcher import Batcher, Dataset, Permutation

STAGES = {
    "source": lambda rows: rows,
    "empty": lambda rows: rows.take(0),
    "shuffle": lambda rows: rows.shuffle(seed=1),
    "shuffle once": lambda rows: rows.shuffle(seed=1, reshuffle_each_iteration=False),
    "shuffle with no seed": lambda rows: rows.shuffle(),
    "buffer": lambda rows: rows.shuffle(4, seed=1),
    "buffer with no seed": lambda rows: rows.shuffle(4),
    "sample": lambda rows: rows.sample(seed=1),
    "sample with no seed": lambda rows: rows.sample(7),
    "weighted sample": lambda rows: rows.sample(13, weights=np.arange(11), seed=1),
    "split": lambda rows: rows.split([7, 4])[0].shuffle(seed=1),
    "stratified split": lambda rows: rows.split([7, 4], stratify=np.arange(11) % 2)[0],
    "take": lambda rows: rows.shuffle(seed=1).take(8),
    "skip": lambda rows: rows.skip(3).shuffle(seed=1),
    "shard": lambda rows: rows.shuffle(seed=1).shard(2, 1),
    "unbatch": lambda rows: rows.shuffle(seed=1).batch(4).unbatch(),
}
ENDINGS = {
    "rows": lambda rows: rows,
    "repeat": lambda rows: rows.repeat(2),
    "endless repeat": lambda rows: rows.repeat().take(14),
    "subsets of subsets": lambda rows: rows.repeat(9).take(40).batch(2).take(17).shard(1, 0),
    "batch": lambda rows: rows.batch(3).repeat(2),
    "batch across epochs": lambda rows: rows.repeat(2).batch(3),
    "dropped remainder": lambda rows: rows.batch(3, drop_remainder=True).repeat(2),
    "distribute": lambda rows: rows.batch(4, pad_remainder=True).distribute(0, 1).repeat(2),
    "shuffled batches": lambda rows: rows.batch(3).shuffle(2, seed=1),
}


def loader(batch_size=8, rows=100, **options):
    return Batcher(range(rows), batch_size, **{"shuffle": True, "seed": 3} | options)


def epoch(number, rows=100):
    """The rows of one epoch of `loader()`."""
    return Permutation(rows, 3, number)[:].tolist()


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("stage", STAGES)
def test_every_stage_resumes_at_every_step(stage, ending):
    assert_resumes_at_every_step(lambda: ENDINGS[ending](STAGES[stage](Dataset.range(11))))


@pytest.mark.parametrize("rank", range(3))
@pytest.mark.parametrize("buffer_size", [None, 5])
@pytest.mark.parametrize("rule", ["drop_last", "pad_last"])
def test_every_rank_resumes_at_every_step(rule, buffer_size, rank):
    options = {rule: True, "buffer_size": buffer_size, "rank": rank, "world_size": 3}
    assert_resumes_at_every_step(lambda: loader(2, 19, epochs=2, **options))


@pytest.mark.filterwarnings("ignore:.*split.*:UserWarning")  # skip after shuffle
@settings(max_examples=150)
@given(st.integers(4, 20), chains())
def test_random_chains_resume_at_every_step(rows, stages):
    assume(len(apply(stages, Model.range(rows)).loop()) <= 30)
    assert_resumes_at_every_step(lambda: apply(stages, Dataset.range(rows)))


def test_a_state_is_small_plain_json_with_a_version():
    weighted = Dataset.range(10**5).sample(weights=np.arange(10**5)).batch(8)
    part, _ = Dataset.range(10**5).split([0.5, 0.5], stratify=np.arange(10**5) % 3)
    usual = loader(rows=10**6, buffer_size=10**4, epochs=None, world_size=8, drop_last=True)
    for dataset in (weighted, Batcher(part, 8, shuffle=True), usual):
        state = saved_after(5, dataset)
        assert state == dataset.state_dict()
        assert state["version"] == 1
        assert len(json.dumps(state)) < 1000


def test_a_state_loads_in_another_process():
    program = """if True:
        import json, sys, batcher
        loader = batcher.Batcher(range(100), 8, shuffle=True)
        loader.load_state_dict(json.loads(sys.argv[1]))
        print([row for _ in range(2) for batch in loader for row in batch.tolist()])
    """
    printed = run_python("-c", program, json.dumps(saved_after(5, loader())))
    assert json.loads(printed) == epoch(0)[40:] + epoch(1)


def test_a_state_ignores_how_far_the_threads_have_read_ahead():
    def build(num_threads):
        return Batcher(wide_rows(2000, 8192), 4, shuffle=True, seed=3, num_threads=num_threads)

    dataset = build(num_threads=2)
    with iter(dataset) as batches:
        next(batches)
        time.sleep(0.05)
        resumed = loaded(saved(dataset), build(num_threads=0))
    assert rows_of(batch[:, 0] for batch in resumed) == epoch(0, 2000)[4:]


def test_saving_disturbs_neither_the_loop_nor_earlier_states():
    dataset, states, rows = loader(), [], []
    for batch in dataset:
        states.append(dataset.state_dict())
        rows += batch.tolist()
    assert rows == epoch(0)
    assert rows_of(loaded(states[0], loader())) == epoch(0)[8:]


def test_a_state_from_before_any_loop_starts_the_first():
    assert rows_of(loaded(saved(loader()), loader())) == epoch(0)


def test_a_loop_has_ended_only_once_it_has_raised_stop_iteration():
    dataset = loader(50)
    batches = iter(dataset)
    next(batches), next(batches)
    before = loaded(saved(dataset), loader(50))
    assert next(batches, None) is None
    after = loaded(saved(dataset), loader(50))
    assert [rows_of(before), rows_of(before)] == [[], epoch(1)]
    assert [rows_of(after), rows_of(after)] == [epoch(1), epoch(2)]


def test_a_state_saved_after_break_or_close_resumes_the_rest():
    dataset = loader()
    for _ in dataset:
        break
    assert rows_of(loaded(saved(dataset), loader())) == epoch(0)[8:]

    batches = iter(dataset)
    next(batches)
    batches.close()
    assert next(batches, None) is None
    assert rows_of(loaded(saved(dataset), loader())) == epoch(1)[8:]


def test_a_state_saved_after_an_error_resumes_the_rest():
    stream = Dataset.range(9).batch(2).unbatch()
    dataset = stream.batch(4).distribute(0, 2)
    with pytest.raises(ValueError, match="pad"):
        list(dataset)
    assert as_lists(loaded(saved(dataset), stream.batch(4).distribute(0, 1))) == [[8]]


def test_a_state_describes_the_loop_that_was_advanced_last():
    dataset = loader()
    earlier, later = iter(dataset), iter(dataset)
    next(earlier), next(later), next(earlier), next(earlier)
    assert rows_of(loaded(saved(dataset), loader())) == epoch(0)[24:]
    next(later)
    assert rows_of(loaded(saved(dataset), loader())) == epoch(1)[16:]


def test_a_state_saved_straight_after_loading_is_the_same_position():
    resumed = loaded(saved_after(5, loader()), loader())
    assert rows_of(loaded(saved(resumed), loader())) == epoch(0)[40:]


def test_loading_rewinds_a_dataset_that_has_gone_further():
    dataset = loader()
    state = saved_after(5, dataset)
    list(dataset), list(dataset)
    dataset.load_state_dict(state)
    assert [rows_of(dataset), rows_of(dataset)] == [epoch(0)[40:], epoch(1)]


def test_an_endless_loop_resumes():
    resumed = loaded(saved_after(23, loader(10, epochs=None)), loader(10, epochs=None))
    assert rows_of(itertools.islice(resumed, 17)) == epoch(2)[30:] + epoch(3)


def test_looking_at_a_resumed_dataset_does_not_use_up_its_position():
    resumed, rest = loaded(saved_after(5, loader(10)), loader(10)), epoch(0)[50:]
    assert len(resumed) == 10
    assert resumed.peek().tolist() == rest[:10]
    assert resumed.to_arrays().tolist() == rest
    assert rows_of(resumed) == rest


@pytest.mark.parametrize(("number", "start"), [(0, 0), (1, 40), (2, 0)])
def test_set_epoch_keeps_a_position_loaded_for_that_epoch_alone(number, start):
    dataset = loader()
    dataset.set_epoch(1)
    resumed = loaded(saved_after(5, dataset), loader())
    resumed.set_epoch(number)
    assert rows_of(resumed) == epoch(number)[start:]


def test_the_position_in_a_huge_dataset_is_reached_without_replay():
    far = loader(1000, 10**12, world_size=10**8)  # one step of these ranks is 10**11 rows
    resumed = loaded(saved_after(1, far), loader(8, 10**12))
    assert resumed.peek().tolist() == Permutation(10**12, 3)[10**11 : 10**11 + 8].tolist()


@pytest.mark.parametrize("seed", [None, 3])
def test_a_stage_with_no_seed_takes_the_seed_of_the_state(seed):
    dataset = loader(seed=seed)
    state, next_loop = saved_after(5, dataset), rows_of(dataset)
    resumed = loaded(state, loader(seed=None))
    assert len(rows_of(resumed)) == 60
    assert rows_of(resumed) == next_loop


@pytest.mark.parametrize(("before", "after"), [(2, 4), (4, 2), (None, 3)])
def test_the_count_of_a_final_repeat_may_change(before, after):
    resumed = loaded(saved_after(13, loader(10, epochs=before)), loader(10, epochs=after))
    assert rows_of(resumed) == [row for number in range(after) for row in epoch(number)][130:]


@pytest.mark.parametrize("buffer_size", [None, 10])
def test_the_batch_size_may_change(buffer_size):
    options = {"buffer_size": buffer_size, "epochs": 2}
    resumed = loaded(saved_after(5, loader(8, **options)), loader(25, **options))
    batches = list(resumed)
    assert list(map(len, batches)) == [25, 25, 10, 25, 25, 25, 25]
    assert rows_of(batches) == rows_of(loader(8, **options))[40:]


def test_the_rule_for_the_last_batch_may_change():
    state, rest = saved_after(5, loader(drop_last=True)), epoch(0)[40:]
    assert rows_of(loaded(state, loader())) == rest
    assert rows_of(loaded(state, loader(7, drop_last=True))) == rest[:56]
    assert rows_of(rows[mask] for rows, mask in loaded(state, loader(pad_last=True))) == rest


SUBSETS = {
    "take": (lambda rows: rows.take(900), slice(900)),
    "skip": (lambda rows: rows.skip(7), slice(7, None)),
    "shard": (lambda rows: rows.shard(3, 1), slice(1, None, 3)),
    "all": (lambda rows: rows.skip(7).shard(3, 1).take(300), slice(8, 908, 3)),
}


@pytest.mark.parametrize("name", SUBSETS)
def test_a_subset_of_many_epochs_replays_only_the_current_one(name):
    subset, kept = SUBSETS[name]
    passes = []

    def build():
        rows = Dataset.from_generator(lambda: passes.append(1) or range(20))
        return subset(rows.batch(2).repeat(100))

    expected = ([[n, n + 1] for n in range(0, 20, 2)] * 100)[kept]
    resumed = loaded(saved_after(250, build()), build())
    passes.clear()
    assert resumed.peek().tolist() == expected[250]
    assert len(passes) <= 2
    assert as_lists(resumed) == expected[250:]


def test_a_take_after_prefetch_does_not_compute_the_steps_before_the_position():
    calls = []

    def build():
        return loader(epochs=None).map(lambda batch: calls.append(1) or batch).prefetch(2).take(999)

    resumed = loaded(saved_after(520, build()), build())
    calls.clear()
    assert resumed.peek().tolist() == epoch(40)[:8]
    assert len(calls) < 20
