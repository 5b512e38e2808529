"""The check that every stage must pass: a loop can stop after any step and go on elsewhere."""

import itertools
import json

from helpers import assert_same


def saved(dataset):
    """The state of `dataset`, as it comes back from a checkpoint."""
    return json.loads(json.dumps(dataset.state_dict(), allow_nan=False))


def saved_after(steps, dataset):
    """The state of a loop over `dataset` that is left after `steps` elements."""
    assert len(list(itertools.islice(dataset, steps))) == steps
    return saved(dataset)


def loaded(state, dataset):
    dataset.load_state_dict(state)
    return dataset


def assert_resumes_at_every_step(build):
    """Stop a loop after each step, and go on in a new chain. `build()` makes a finite dataset."""
    original = build()
    list(original)  # a state that forgets its epoch would still pass in the first loop
    states, loop = [saved(original)], []
    for element in original:
        loop.append(element)
        states.append(saved(original))
    ended, next_loop = saved(original), list(original)

    for step, state in enumerate(states):
        resumed = loaded(state, build())
        assert_same(list(resumed), loop[step:])
        assert_same(list(resumed), next_loop)
    assert_same(list(loaded(ended, build())), next_loop)

    # A relay, in which each chain takes one step from the state that the one before it saved.
    state = states[0]
    for element in loop:
        resumed = loaded(state, build())
        assert_same(next(iter(resumed)), element)
        state = saved(resumed)
    assert list(loaded(state, build())) == []
