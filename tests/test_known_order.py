"""The order is the same in every release. If a test here fails, the change is wrong."""

import itertools

import pytest
from model import Model
from reference_order import derive_key, permutation, splitmix64

from batcher import Dataset, Permutation


def test_the_reference_generator_is_splitmix64():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert list(itertools.islice(splitmix64(1234567), 3)) == published


@pytest.mark.parametrize(("seed", "epoch"), [(0, 0), (1, 7), (2**64, 2**32)])
@pytest.mark.parametrize(
    "n", [1, 2, 100, 4096, 4097, 16_384, 65_537, 2**32, 2**32 + 1, 10**12, 2**62 + 1, 2**63 - 1]
)
def test_permutations_equal_the_reference(n, seed, epoch):
    row_at = permutation(n, derive_key("shuffle", 0, seed, epoch))
    for part in (slice(300), slice(-300, None)):
        assert Permutation(n, seed, epoch)[part].tolist() == list(map(row_at, range(n)[part]))


@pytest.mark.parametrize(("n", "buffer_size"), [(5, 9), (9, 9), (3000, 1000), (300_000, 270_000)])
def test_the_shuffle_buffer_equals_the_reference(n, buffer_size):
    order = Dataset.range(n).shuffle(buffer_size, seed=4).to_arrays()
    assert order.tolist() == Model.range(n).shuffle(buffer_size, seed=4).loop()


@pytest.mark.parametrize(
    ("n", "buffer_size", "seed", "epoch", "first_rows"),
    [
        (10, None, 0, 0, [4, 5, 9, 3, 2, 8, 6, 0, 1, 7]),
        (10, None, 0, 1, [5, 7, 1, 9, 6, 2, 8, 4, 0, 3]),
        (60_000, None, 42, 0, [1251, 46155, 59697, 33181, 58006, 45650]),
        (10**12, None, 0, 3, [800975737920, 571561585600, 975446195691]),
        (10, 3, 0, 0, [2, 0, 4, 3, 5, 1, 6, 7, 8, 9]),
        (60_000, 1000, 42, 2, [818, 126, 450, 754, 722, 80]),
    ],
)
def test_known_answers(n, buffer_size, seed, epoch, first_rows):
    dataset = Dataset.range(n).shuffle(buffer_size, seed)
    dataset.set_epoch(epoch)
    assert dataset.take(len(first_rows)).to_arrays().tolist() == first_rows
