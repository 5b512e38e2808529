"""An error in a user's function keeps its type and arguments, and says where it arose."""

import dataclasses

import pytest
from helpers import shuffled_batches, streamed

from batcher import Dataset


def fail_at_seven(value, *_):
    if (value == 7).any():
        raise KeyError("seven", 7)
    return value + 1


def error_of(dataset, kind=KeyError):
    with pytest.raises(kind) as caught:
        list(dataset)
    return caught.value


SOURCES = {
    "indexed": lambda: Dataset.range(2000),
    "shuffled": lambda: Dataset.range(2000).shuffle(seed=0),
    "stream": lambda: streamed(list(Dataset.range(2000))),
    "buffer": lambda: streamed(list(Dataset.range(2000))).shuffle(50, seed=0).prefetch(2),
    "part of a stream": lambda: Dataset.range(2000).repeat(2).skip(3).shard(2, 0),
}
STAGES = {
    "map": lambda rows: rows.map(fail_at_seven),
    "map on threads": lambda rows: rows.map(fail_at_seven, 2),
    "random_map": lambda rows: rows.random_map(fail_at_seven, seed=0),
    "random_map on threads": lambda rows: rows.random_map(fail_at_seven, num_parallel_calls=2),
    "filter": lambda rows: rows.filter(fail_at_seven),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("stage", STAGES)
def test_the_note_names_the_stage_and_the_row(source, stage):
    error = error_of(STAGES[stage](SOURCES[source]()).map(abs).batch(16).prefetch(1))
    assert (type(error), error.args) == (KeyError, ("seven", 7))
    assert error.__notes__ == [f"raised in {stage.split()[0]}(fail_at_seven), on row 7"]


def test_a_batch_is_named_with_its_rows():
    number, rows = next(each for each in enumerate(shuffled_batches(40, 10)) if 7 in each[1])
    batches = Dataset.range(40).shuffle(seed=0).batch(10).map(abs).map(fail_at_seven)
    assert error_of(batches).__notes__ == [
        f"raised in map(fail_at_seven), map number 2, on batch {number}, which has rows "
        f"{', '.join(map(str, rows[:8]))} and 2 more"
    ]


def test_the_row_is_the_same_after_a_resume():
    rows = Dataset.range(20).map(fail_at_seven)
    error_of(rows)
    rows.load_state_dict(rows.state_dict())
    assert error_of(rows).__notes__ == ["raised in map(fail_at_seven), on row 7"]


def test_a_generator_is_named_with_the_row_that_was_due():
    def lines():
        yield from range(5)
        raise KeyError

    error = error_of(Dataset.from_generator(lines).map(abs).batch(3))
    assert error.__notes__ == ["raised in from_generator(lines), on row 5"]


def test_notes_of_the_user_stay_and_none_is_doubled():
    error = KeyError()
    error.__notes__ = ["mine"]

    def again(_):
        raise error

    for _ in range(2):
        assert error_of(Dataset.range(1).map(again)) is error
    assert error.__notes__ == ["mine", "raised in map(again), on row 0"]


def test_an_error_that_takes_no_note_still_arrives():
    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        code: int

    def fail(_):
        raise Frozen(3)

    assert error_of(Dataset.range(1).map(fail), Frozen).code == 3
