"""States: one loads and gives rows of the data, or is a ValueError that changes nothing."""

import json
from itertools import islice

from harness import batcher, run

from batcher._loops import state as states

CHAINS = [
    lambda rows: batcher.Batcher(rows, 3, shuffle=True, epochs=3, pad_last=True).map(
        lambda x, _: x
    ),
    lambda rows: rows.repeat(2).shuffle(4, seed=1).batch(4, True).distribute(1, 2).repeat(2),
    lambda rows: rows.sample(seed=2).filter(lambda row: row % 2).batch(2).take(3).repeat(),
    lambda rows: batcher.Dataset.mix([rows.shuffle(seed=3).repeat(), rows.skip(1)], [2, 1]).batch(
        2
    ),
    lambda rows: rows.repeat(2).concatenate(rows).zip(rows.repeat()).map(max).batch(3),
]


def build(number):
    return CHAINS[number % len(CHAINS)](batcher.Dataset.range(10))


def target(data):
    try:
        number, state = data[0], json.loads(data[1:])
    except (IndexError, ValueError, RecursionError):
        return
    if isinstance(state, dict) and state.keys() >= set(states.FIELDS):
        state["check"] = states.checksum(state)  # so that the later checks are reached
    dataset = build(number)
    before = dataset.state_dict()
    try:
        dataset.load_state_dict(state)
    except ValueError:
        assert dataset.state_dict() == before
        return
    try:
        assert all(0 <= row < 10 for batch in islice(dataset, 5) for row in batch)
    except ValueError as error:  # the length of a filter is known only on replay
        assert "the state is" in str(error)
    build(number).load_state_dict(dataset.state_dict())


def seed(number, steps):
    dataset = build(number)
    list(islice(dataset, steps))
    return bytes([number]) + json.dumps(dataset.state_dict()).encode()


run(target, [seed(number, steps) for number in range(len(CHAINS)) for steps in (0, 1, 6)])
