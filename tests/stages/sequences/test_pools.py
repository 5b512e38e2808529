"""What the stages that read pools share: the cost of a resume, flat memory, and checked states."""

import itertools
import json
import pickle
import tracemalloc
from collections import deque

import numpy as np
import pytest
from helpers import assert_same, naming, streamed
from resuming import loaded, saved, saved_after
from sequence_models import random_texts, stored

from batcher import Dataset
from batcher._columns.scaling import Scaling
from batcher._loops.state import checksum
from batcher._values.structure import flatten

TEXTS = random_texts(60, 9)
STAGES = {
    "batch_by_length": lambda rows, size: rows.batch_by_length(max_tokens=64, pool_size=size),
    "pack": lambda rows, size: rows.pack(32, pool_size=size),
    "split": lambda rows, size: rows.pack(32, split=True, pool_size=size),
}
pytestmark = pytest.mark.parametrize("stage", STAGES.values(), ids=STAGES)


def test_a_resume_deep_in_an_endless_mix_reads_one_pool(stage):
    calls = []

    def build():
        rows = Dataset.mix([stored(TEXTS).shuffle(seed=n).repeat() for n in (0, 1)], [0.7, 0.3])
        return stage(rows.map(lambda row: calls.append(1) or row), 50)

    original = build()
    with iter(original) as elements:
        deque(itertools.islice(elements, 301), maxlen=0)
        state, expected = saved(original), next(elements)
    calls.clear()
    assert_same(loaded(state, build()).peek(), expected)
    assert len(calls) == 50
    assert len(json.dumps(state)) < 1000


def test_a_position_has_one_state_however_it_was_reached(stage):
    def build():
        return stage(stored(TEXTS).shuffle(seed=0).repeat(2), 9)

    for step in range(1, build().count() - 1):
        resumed = loaded(saved_after(step, build()), build())
        assert saved_after(1, resumed) == saved_after(step + 1, build())


def test_rows_of_other_lengths_are_not_resumed_into(stage):
    state = saved_after(1, stage(stored(TEXTS), 50))
    other = stored([np.append(text, np.int64(0)) for text in TEXTS])
    with pytest.raises(ValueError, match=naming("other lengths", "random_map")):
        list(loaded(state, stage(other, 50)))
    state = saved_after(1, stage(streamed(TEXTS), 50))
    with pytest.raises(ValueError, match="resume on the"):
        list(loaded(state, stage(streamed([]), 50)))


def test_lengths_that_random_map_draws_resume_and_need_a_seed_for_ranks(stage):
    def build(seed):
        rows = stored(TEXTS).random_map(lambda row, rng: row[: rng.integers(9)], seed=seed)
        return stage(rows, 20)

    assert_same(list(loaded(saved_after(2, build(0)), build(0))), list(build(0))[2:])
    with pytest.raises(ValueError, match="same seed"):
        build(None).shard(2, 0)


@pytest.mark.parametrize("mark", [[0, 1], [0, 0, 0, 0], [1, 1, 0, 0], [0, 1, 0, 0, 0, 61]])
def test_a_mark_that_it_cannot_have_made_is_refused(stage, mark):
    state = saved_after(1, stage(stored(TEXTS), 20))
    state["loop"]["mark"] = mark
    with pytest.raises(ValueError, match="damaged"):
        loaded(state | {"check": checksum(state)}, stage(stored(TEXTS), 20))


def test_after_an_error_upstream_the_state_gives_the_rest(stage):
    def failing():
        yield from TEXTS[:45]
        raise OSError("the disk is gone")

    dataset, seen = stage(Dataset.from_generator(failing), 20), []
    with pytest.raises(OSError, match="gone"):
        seen.extend(dataset)
    rest = loaded(saved(dataset), stage(streamed(TEXTS), 20))
    assert_same(seen + list(rest), list(stage(streamed(TEXTS), 20)))


def test_a_pickle_in_mid_pass_goes_on(stage):
    dataset = stage(stored(TEXTS).shuffle(seed=0), 20)
    twin = pickle.loads(pickle.dumps(loaded(saved_after(2, dataset), dataset)))
    assert_same(list(twin), list(dataset))


def test_a_count_copies_no_value_and_a_rank_only_its_own(stage, monkeypatch):
    """A cast by numpy sees every value that is read."""
    read, cast = [], Scaling.__call__
    monkeypatch.setattr(Scaling, "__call__", lambda *both: read.append(both[1]) or cast(*both))
    rows = stored(TEXTS).cast("float16").shuffle(seed=0)
    if stage is STAGES["batch_by_length"]:
        batches = rows.batch_by_length(8, pool_size=12, size_multiple=4)
    else:
        batches = stage(rows, 12).batch(4, drop_remainder=True)
    assert batches.count() > 1
    assert not read
    own = [flatten(batch)[1][0] for batch in batches.distribute(1, 4)]
    assert np.concatenate(read).tolist() == np.concatenate([b[b > 0] for b in own]).tolist()


@pytest.mark.memory
@pytest.mark.parametrize("source", [stored, streamed])
def test_memory_does_not_grow_with_the_pass(stage, source):
    texts = random_texts(40_000 if source is stored else 400, 9)

    def peak_bytes(passes):
        elements = stage(source(texts).repeat(passes), 200)
        elements = elements if "batch_by" in repr(elements) else elements.batch(64)
        tracemalloc.start()
        deque(elements, maxlen=0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak_bytes(1)
    assert peak_bytes(8) < 1.3 * peak_bytes(2) + (64 << 10)


@pytest.mark.memory
@pytest.mark.parametrize("chain", ["two dtypes", "one after another"])
def test_stored_corpora_stay_where_they_lie(stage, chain):
    """A copy of one pool would take 8 MB."""
    short, wide = (stored([np.ones(2000, dtype)] * 1000) for dtype in ("uint16", "uint32"))
    if chain == "two dtypes":
        rows = Dataset.mix([short.cast("uint32").repeat(), wide.repeat()], [1, 1])
    else:
        rows = stored([np.ones(7, "uint32")]).concatenate(wide.repeat())
    whole = rows.pack(4099, split=True, pool_size=1000)
    if stage is not STAGES["split"]:
        whole = rows.pack(4099, pool_size=1000)
    if stage is STAGES["batch_by_length"]:
        whole = rows.batch_by_length(2, pool_size=1000)
    with iter(whole) as elements:
        deque(itertools.islice(elements, 1500), maxlen=0)  # These pass the seam of the two.
        tracemalloc.start()
        deque(itertools.islice(elements, 2500), maxlen=0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2 << 20
