"""`strided=True` gives a rank every `world_size`-th row of each batch."""

import numpy as np
import pytest
from helpers import as_lists, assert_same, rows_of, streamed
from pictures import noise
from resuming import loaded, saved_after

from batcher import Batcher, Dataset, Ragged, image

TOKENS = Ragged.from_rows([np.full(n % 5 + 1, n + 1) for n in range(41)])


@pytest.mark.parametrize("rows", [Dataset.range(1, 26), streamed(range(1, 26))], ids=repr)
@pytest.mark.parametrize(("size", "world_size"), [(6, 1), (6, 3), (7, 3), (8, 8), (30, 4)])
def test_each_rank_gets_numpys_slice(rows, size, world_size):
    padded = rows.batch(size, pad_remainder=True)
    dropped = rows.batch(size, drop_remainder=True)
    for rank in range(world_size):
        own = slice(rank, None, world_size)
        expected = [(batch[own], mask[own]) for batch, mask in padded]
        assert_same(list(padded.distribute(rank, world_size, strided=True)), expected)
        part = dropped.distribute(rank, world_size, strided=True)
        assert_same(list(part), [batch[own] for batch in dropped])
        assert list(part.unbatch()) == rows_of(part)


def test_batches_by_length_are_shared_row_by_row():
    batches = Dataset.from_tensor_slices(TOKENS).batch_by_length(
        max_tokens=30, size_multiple=3, pool_size=12, pad_remainder=True
    )
    for rank in range(3):
        parts = batches.distribute(rank, 3, strided=True)
        for (part, own_mask), (whole, mask) in zip(parts, batches, strict=True):
            assert_same(own_mask, mask[rank::3])
            assert part.sum(1).tolist() == whole[rank::3].sum(1).tolist()


@pytest.mark.parametrize("made", [lambda batches: batches, lambda batches: batches.map(np.copy)])
def test_images_draw_as_they_do_on_one_rank(made):
    batches = Dataset.from_tensor_slices(noise(20, 6, 6)).batch(7)
    whole = list(batches.map_images(image.RandomCrop(3), seed=0))
    for rank in range(3):
        part = made(batches.distribute(rank, 3, strided=True))
        expected = [batch[rank::3] for batch in whole]
        assert_same(list(part.map_images(image.RandomCrop(3), seed=0)), expected)


def test_a_batcher_with_blocks_is_strided_and_resumes_on_another_number_of_ranks():
    def build(size, rank, world_size):
        options = {"shuffle": True, "seed": 0, "block_size": 4, "buffer_size": 24}
        return Batcher(range(96), size, rank=rank, world_size=world_size, **options)

    order = rows_of(build(5, 0, 1))
    assert rows_of(build(3, 1, 2)) == order[1::2]
    state = saved_after(2, build(3, 1, 2))
    assert [rows_of(loaded(state, build(4, rank, 3))) for rank in range(3)] == [
        order[12 + rank :: 3] for rank in range(3)
    ]


def test_a_state_that_counts_a_ranks_own_rows_needs_the_same_parts():
    def build(strided):
        return Dataset.range(20).batch(4).distribute(0, 2, strided=strided).unbatch()

    state = saved_after(3, build(True))
    assert as_lists(loaded(state, build(True))) == list(range(6, 20, 2))
    with pytest.raises(ValueError, match="strided"):
        build(False).load_state_dict(state)
