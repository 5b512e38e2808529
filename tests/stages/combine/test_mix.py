"""`mix` keeps to its shares at every step, in an order that never changes."""

import itertools
import random
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from helpers import as_lists, assert_same, naming, streamed
from reference_order import mix_turns
from resuming import assert_resumes_at_every_step, loaded, saved_after

from batcher import Batcher, Dataset, Permutation

APART = 10**15  # Input i has the numbers from i * APART up, so a row shows where it came from.


def corpora(*lengths):
    return [Dataset.range(at * APART, at * APART + length) for at, length in enumerate(lengths)]


def random_weights(seed):
    rng = random.Random(seed)
    return [
        rng.choice([1, rng.randint(1, 9), rng.randint(1, 10**4)]) for _ in range(rng.randint(1, 40))
    ]


@pytest.mark.parametrize("weights", list(map(random_weights, range(20))), ids=len)
def test_every_prefix_has_the_shares_and_each_input_its_own_order(weights):
    rows = Dataset.mix(corpora(*[APART] * len(weights)), weights).take(3000).to_arrays()
    inputs, positions = np.divmod(rows, APART)
    assert inputs.tolist() == list(itertools.islice(mix_turns(weights), 3000))
    counts = np.cumsum(inputs[:, None] == np.arange(len(weights)), axis=0)
    due = np.outer(np.arange(1, 3001), weights) / sum(weights)
    assert np.abs(counts - due).max() < len(weights)
    assert_same(positions, counts[np.arange(3000), inputs] - 1)


def test_known_answers():
    def turns(weights, count):
        mixed = Dataset.mix(corpora(*[99] * len(weights)), weights).take(count)
        return "".join(str(row // APART) for row in mixed)

    assert turns([0.7, 0.3], 20) == "0100010010" * 2
    assert turns([1] * 5, 10) == "0123401234"
    assert turns([5, 3, 2], 10) == "0120010210"


@pytest.mark.parametrize("seed", range(20))
def test_with_no_weights_every_element_comes_once(seed):
    lengths = [*random_weights(seed)[:12], 0]
    mixed = Dataset.mix(corpora(*lengths))
    assert len(mixed) == sum(lengths)
    assert_same(np.sort(mixed.to_arrays()), Dataset.concatenate(*corpora(*lengths)).to_arrays())


def test_the_end_of_a_huge_mix_has_the_last_element_of_every_input():
    lengths = [APART - 1, 10**14 + 7, 3 * 10**14 + 1]
    mixed = Dataset.mix(corpora(*lengths))
    inputs, positions = np.divmod(mixed.skip(len(mixed) - 100).to_arrays(), APART)
    assert [positions[inputs == at].max() + 1 for at in range(3)] == lengths


@pytest.mark.parametrize(
    "make", [Dataset.from_tensor_slices, streamed], ids=["indexed", "streamed"]
)
def test_it_ends_when_an_element_is_due_from_an_input_that_has_ended(make):
    mixed = Dataset.mix([make(range(100, 200)), make(range(2))], [2, 1])
    assert list(mixed) == [100, 0, 101, 102, 1, 103, 104]
    assert mixed.count() == 7
    assert len(Dataset.mix([Dataset.range(9).repeat(), Dataset.range(2)], [2, 1])) == 7
    assert list(Dataset.mix([make(range(0)), make(range(0))], [1, 1])) == []


@pytest.mark.parametrize(
    "weights",
    [
        [70, 30],
        (0.35, 0.15),
        np.array([0.7, 0.3]),
        np.float32([0.7, 0.3]),
        [Fraction(7, 3), np.int8(1)],
    ],
    ids=repr,
)
def test_only_the_proportions_of_the_weights_count(weights):
    def build(weights):
        return Dataset.mix(corpora(70, 30), weights)

    state = saved_after(5, build([7, 3]))
    assert list(loaded(state, build(weights))) == list(build([7, 3]))[5:]
    with pytest.raises(ValueError, match="weights"):
        build([6, 4]).load_state_dict(state)


def test_an_input_of_weight_zero_is_never_read():
    never = Dataset.from_generator(lambda: pytest.fail("it was read"))
    mixed = Dataset.mix([never, Dataset.range(4)], [0, 1])
    assert sorted(mixed.shuffle(seed=0)) == [0, 1, 2, 3]


def test_extreme_weights():
    endless = [each.repeat() for each in corpora(1, 1)]
    assert as_lists(Dataset.mix(endless, [1e300, 1e-300]).take(3)) == [0] * 3
    assert as_lists(Dataset.mix(endless, [5e-324, 1]).take(3)) == [APART] * 3


@pytest.mark.parametrize(
    ("weights", "error", "facts"),
    [
        ([1], ValueError, ["1 weights", "2 inputs"]),
        ([1, -1], ValueError, ["input 1", "negative"]),
        ([np.nan, 1], ValueError, ["input 0", "nan"]),
        ([1, np.inf], ValueError, ["input 1", "inf"]),
        ([0, 0.0], ValueError, ["all zero"]),
        (["1", "2"], TypeError, ["real numbers"]),
        ([[1], [2]], TypeError, ["real numbers"]),
        ({0: 1, 1: 2}, TypeError, ["list"]),
        (0.5, TypeError, ["list"]),
    ],
)
def test_bad_weights(weights, error, facts):
    with pytest.raises(error, match=naming(*facts)):
        Dataset.mix(corpora(3, 3), weights)


@pytest.mark.parametrize("other", [streamed([1]), Dataset.range(2).repeat()], ids=repr)
def test_no_weights_need_known_lengths(other):
    with pytest.raises(ValueError, match=naming("input 1", "pass weights")):
        Dataset.mix([Dataset.range(2), other])


def test_a_generator_is_read_only_as_its_elements_fall_due():
    made = []
    slow = Dataset.from_generator(lambda: (made.append(n) or n for n in itertools.count()))
    elements = iter(Dataset.mix([Dataset.range(-99, 0), slow], [3, 1]))
    assert [next(elements) for _ in range(6)] == [-99, -98, 0, -97, -96, -95]
    assert made == [0]


def test_an_error_in_one_input_comes_after_the_elements_before_it():
    failing = streamed([1, 2, 0]).map(lambda n: 6 // n)
    seen = []
    with pytest.raises(ZeroDivisionError):
        seen.extend(Dataset.mix([Dataset.range(100, 200), failing], [1, 1]).batch(2))
    assert as_lists(seen) == [[100, 6], [101, 3]]


def test_whole_batches_can_be_mixed():
    def build():
        inputs = Batcher(range(6), 2, shuffle=True, seed=0), Batcher(range(10, 16), 3, epochs=2)
        return Dataset.mix(inputs)

    assert list(map(len, build())) == [3, 2, 3, 2, 3, 2, 3]
    assert_resumes_at_every_step(build)


def corpus_mix(*lengths):
    return Dataset.mix([each.shuffle(seed=0).repeat() for each in corpora(*lengths)], [0.7, 0.3])


def test_a_resume_far_into_a_mix_opens_one_pass_of_each_input(monkeypatch):
    lengths, position = (10**7 + 3, 10**6 + 1), 10**9
    far = corpus_mix(*lengths).batch(10**5).distribute(0, 10**5)
    state = saved_after(position // 10**5, far)

    import batcher._stages.order.shuffle as shuffle

    passes, permutation = [], shuffle.permutation
    monkeypatch.setattr(
        shuffle, "permutation", lambda *each: passes.append(each) or permutation(*each)
    )
    inputs, rows = np.divmod(loaded(state, corpus_mix(*lengths).batch(100)).peek(), APART)
    assert len(passes) == 2
    for at, (length, tenths) in enumerate(zip(lengths, (7, 3), strict=True)):
        epoch, start = divmod(position * tenths // 10, length)
        assert_same(rows[inputs == at], Permutation(length, 0, epoch)[start : start + 10 * tenths])


def test_an_input_that_is_never_due_is_never_opened():
    slow_to_start = Dataset.range(3).repeat().skip(10**15)
    assert list(Dataset.mix([Dataset.range(3), slow_to_start], [100, 1])) == [0, 1, 2]
    sparse = Dataset.range(3).repeat().shard(3000, 0)
    assert len(Dataset.range(4).zip(sparse).batch(10**6).peek()[0]) == 4


@pytest.mark.memory
def test_short_passes_that_are_read_ahead_do_not_keep_long_orders():
    few = Dataset.range(4096).shuffle(seed=0).take(10).repeat()
    batches = Dataset.mix([few, Dataset.range(1000).repeat()], [1, 1]).batch(1000).take(40)
    tracemalloc.start()
    try:
        assert sum(map(len, batches)) == 40_000
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.memory
def test_a_long_run_gives_each_epoch_of_each_input_whole_in_flat_memory():
    lengths = 301, 97
    batches = iter(corpus_mix(*lengths).batch(100))
    rows, peaks = np.empty((3, 2500, 100), np.int64), []
    tracemalloc.start()
    try:
        for third in rows:
            tracemalloc.reset_peak()
            for batch in third:
                batch[:] = next(batches)
            peaks.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1] < 4_000_000
    for at, length in enumerate(lengths):
        own = rows[rows // APART == at] % APART
        epochs = own[: len(own) // length * length].reshape(-1, length)
        assert (np.sort(epochs) == np.arange(length)).all()
        assert len(np.unique(epochs, axis=0)) == len(epochs)
