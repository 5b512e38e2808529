"""What every stage must do, wherever it stands: resume, count, pickle, and state true facts."""

import pickle

import numpy as np
import pytest
from helpers import assert_same, streamed
from resuming import assert_resumes_at_every_step
from stage_table import ALL_STAGES, INDEXED_STAGES

from batcher import Dataset
from batcher._values.structure import flatten

# Their marks count in different ways: elements of a pass, of several epochs, and of a parent.
PARENTS = {
    "indexed": lambda: Dataset.range(12),
    "shard": lambda: Dataset.range(24).shard(2, 1),
    "repeat": lambda: Dataset.range(4).shuffle(seed=1).repeat(3),
    "batch": lambda: Dataset.range(24).batch(2),
    "stream": lambda: streamed(range(12)),
}
CASES = [
    (parent, stage)
    for parent in PARENTS
    for stage in ALL_STAGES
    if parent in ("indexed", "shard") or stage not in INDEXED_STAGES
]


def is_not_a_third(element):
    return np.ravel(element)[0] % 3 != 1


@pytest.fixture(params=CASES, ids=", ".join)
def build(request):
    parent, stage = request.param
    # The table's filter counts its calls, and so would not give the same rows on a replay.
    apply = (ALL_STAGES | {"filter": lambda rows: rows.filter(is_not_a_third)})[stage]
    return lambda: apply(PARENTS[parent]())


def test_it_resumes_at_every_step(build):
    assert_resumes_at_every_step(build)


def test_it_has_its_count_and_survives_a_pickle(build):
    dataset = build()
    twin, count = pickle.loads(pickle.dumps(dataset)), dataset.count()
    assert_same(list(twin), elements := list(dataset))
    assert len(elements) == count


def test_its_facts_are_true_of_its_loops(build):
    """Later stages trust them: `select`, for one, refuses rows whose order changes."""
    dataset = build()
    facts, loops = dataset._stage.facts, [list(dataset) for _ in range(4)]
    if len(set(map(repr, loops))) > 1:
        assert facts.varies
        assert facts.reorders
    if facts.spec is not None:
        for spec, column in zip(facts.spec.specs, flatten(loops[0][0])[1], strict=True):
            assert spec.dtype == column.dtype
            assert all(n in (None, m) for n, m in zip(spec.shape, column.shape, strict=True))


@pytest.mark.parametrize("stage", [each for each in ALL_STAGES if each != "windows"])
def test_an_element_is_said_to_have_a_mask_only_if_it_has(stage):
    dataset = ALL_STAGES[stage](Dataset.range(23).batch(2, pad_remainder=True).cache())
    if dataset._stage.facts.masks:
        data, mask = dataset.peek()
        assert (mask.dtype, mask.shape) == (bool, data.shape)
