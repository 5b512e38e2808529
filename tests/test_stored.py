"""Every release loads what earlier ones saved. If a test here fails, the change is wrong.

The files in stored/ are never rewritten. For a new stage or format, add a case under a new name
and run this file, which writes only the files that are missing.
"""

import json
import pickle

import numpy as np
import pytest
from helpers import TESTS, as_lists
from resuming import loaded, saved_after

from batcher import Batcher, Dataset

STORED = TESTS / "stored"


def usual():
    data = range(5000), range(0, 10_000, 2)
    return Batcher(data, 3, shuffle=True, seed=0, epochs=2, drop_last=True, rank=1, world_size=500)


def every_stage():
    numbers = np.arange(200)
    data = range(200), {"half": numbers / 2, "text": list(map(str, numbers))}
    rows, _ = Dataset.from_tensor_slices(data).skip(10).split([180, 10], shuffle=False)
    rows, _ = rows.split([0.8, 0.2], seed=1, stratify=numbers[:180] % 3)
    rows = rows.sample(90, weights=numbers[:144] % 4, seed=2).sample(seed=2)
    rows = rows.shuffle(seed=3).shard(2, 1).take(40).batch(6).distribute(0, 2).unbatch()
    return Batcher(rows, 4, shuffle=True, buffer_size=5, epochs=2)


CASES = {"v1-usual": usual, "v1-every-stage": every_stage}


def two_loops(dataset):
    """The row numbers in each batch of the next two loops."""
    return [as_lists(batch[0] for batch in dataset) for _ in range(2)]


def stored(name):
    return json.loads((STORED / f"{name}.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_a_stored_state_gives_the_rows_that_followed_it(name):
    assert two_loops(loaded(stored(name)["state"], CASES[name]())) == stored(name)["loops"]


@pytest.mark.parametrize("name", CASES)
def test_a_stored_pickle_gives_the_rows_that_followed_it(name):
    dataset = pickle.loads((STORED / f"{name}.pickle").read_bytes())
    np.testing.assert_equal(dataset.peek(), loaded(stored(name)["state"], CASES[name]()).peek())
    assert two_loops(dataset) == stored(name)["loops"]


def store(name, build):
    """Stop in the second loop. The pickle holds the same position as the state."""
    dataset = build()
    list(dataset)
    state = saved_after(4, dataset)
    resumed = loaded(state, build())
    (STORED / f"{name}.pickle").write_bytes(pickle.dumps(resumed, protocol=4))
    case = {"state": state, "loops": two_loops(resumed)}
    (STORED / f"{name}.json").write_text(json.dumps(case) + "\n")


if __name__ == "__main__":
    for name, build in CASES.items():
        if not (STORED / f"{name}.json").exists():
            store(name, build)
