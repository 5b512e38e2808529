"""A row's draws depend on the seed, the epoch and its place in the order, and on nothing else."""

import itertools
import pickle

import numpy as np
import pytest
from helpers import assert_same, naming, ragged_rows, streamed, uneven_rows
from pictures import encoded, modelled, noise
from resuming import assert_resumes_at_every_step, loaded, saved_after
from scipy import sparse

from batcher import Batcher, Dataset, Permutation, Ragged
from batcher.image import (
    ChannelsFirst,
    Decode,
    Normalize,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
)

IMAGES = noise(23, 6, 7, 3)
STEPS = RandomCrop((5, 6), 2), RandomHorizontalFlip(), ChannelsFirst()
# The same pixels, and the steps that come before the others.
STORAGE = {
    "array": (lambda: Dataset.from_tensor_slices(IMAGES), ()),
    "function": (lambda: Dataset.range(23).map(IMAGES.__getitem__), ()),
    "shards": (
        lambda: Dataset.concatenate(*map(Dataset.from_tensor_slices, np.split(IMAGES, [9]))),
        (),
    ),
    "numpy's cast": (lambda: Dataset.from_tensor_slices(IMAGES.astype("f2")).cast("u1"), ()),
    "files": (lambda: Dataset.from_tensor_slices(list(map(encoded, IMAGES))), (Decode(),)),
    "made files": (lambda: Dataset.range(23).map(lambda i: encoded(IMAGES[i])), (Decode(),)),
}


def expected(epoch):
    return modelled(IMAGES[Permutation(23, 0, epoch)[:]], STEPS, seed=1, epoch=epoch)


def looked_at(batches):
    """The same batches after a function that, unlike one in `map`, is known to keep their mask."""
    mapped = batches.map(lambda *parts: parts if len(parts) > 1 else parts[0])
    mapped._stage.facts = mapped._stage.facts._replace(masks=batches._stage.facts.masks)
    return mapped


@pytest.fixture(params=STORAGE)
def build(request):
    """Makes shuffled batches, with `map_images` at some place in the chain."""
    make_rows, first = STORAGE[request.param]

    def build(place, size, rank=0, world_size=1, pad=False, threads=None):
        def augmented(dataset):
            return dataset.map_images(*first, *STEPS, seed=1, num_threads=threads)

        rows = make_rows().shuffle(seed=0)
        options = {"rank": rank, "world_size": world_size, "pad_last": pad, "num_threads": threads}
        if place == "before batch":
            return Batcher(augmented(rows), size, **options)
        batches = Batcher(rows, size, **options)
        if place == "after a function":
            batches = looked_at(batches)
        return augmented(batches)

    return build


PLACES = pytest.mark.parametrize("place", ["before batch", "after batch", "after a function"])


@PLACES
@pytest.mark.parametrize(("size", "threads"), [(1, 0), (5, 3), (64, None)])
def test_any_batch_size_and_threads_draw_the_same_in_each_epoch(build, place, size, threads):
    loader = build(place, size, threads=threads)
    for epoch in range(2):
        assert_same(np.concatenate(list(loader)), expected(epoch))


@PLACES
def test_ranks_draw_what_one_process_would(build, place):
    steps = zip(*(build(place, 2, rank, 3) for rank in range(3)), strict=True)
    assert_same(np.concatenate([part for step in steps for part in step]), expected(0))


@PLACES
def test_the_rows_that_fill_a_batch_are_zero(build, place):
    steps = zip(*(build(place, 5, rank, 4, pad=True) for rank in range(4)), strict=True)
    images, mask = map(np.concatenate, zip(*itertools.chain(*steps), strict=True))
    assert_same(images[mask], expected(0))
    assert mask.tolist() == [True] * 23 + [False] * 17
    assert not images[~mask].any()


@PLACES
def test_a_resumed_loop_draws_the_same_under_another_batch_size(build, place):
    resumed = loaded(saved_after(2, build(place, 2, 1, 2)), build(place, 7))
    assert_same(np.concatenate(list(resumed)), expected(0)[8:])
    assert_same(np.concatenate(list(resumed)), expected(1))


@pytest.mark.parametrize("storage", STORAGE)
def test_batches_that_span_epochs_draw_for_each_row_in_its_own(storage):
    make_rows, first = STORAGE[storage]
    batches = make_rows().shuffle(seed=0).repeat().batch(10).take(4).prefetch(1)
    batches = batches.map_images(*first, *STEPS, seed=1)
    assert_same(np.concatenate(list(batches)), np.concatenate([expected(0), expected(1)])[:40])


def test_a_long_loop_on_threads_draws_every_row_its_own():
    images = np.broadcast_to(noise(1, 40, 40, 3), (1500, 40, 40, 3))
    loader = Batcher(images, 37, num_threads=3).map_images(*STEPS[1:], seed=2)
    assert_same(np.concatenate(list(loader)), modelled(images, STEPS[1:], seed=2))


def test_a_stream_draws_as_an_array_does():
    batches = streamed(IMAGES).batch(4).map_images(*STEPS, seed=1)
    assert_same(np.concatenate(list(batches)), modelled(IMAGES, STEPS, seed=1))


CHAINS = {
    "rows": lambda rows: rows,
    "shuffled after": lambda rows: rows.shuffle(seed=3).batch(6),
    "buffered": lambda rows: rows.repeat(2).shuffle(7, seed=3).batch(12),
    "cast": lambda rows: rows.cast("f4", scale=0.5).repeat(2).batch(12),
    "mixed": lambda rows: Dataset.mix([rows, rows.take(9)]).batch(8),
    "zipped": lambda rows: rows.zip(Dataset.range(23)).batch(8),
    "windows": lambda rows: rows.windows(2, 5).batch(2),
}


@pytest.mark.parametrize("storage", ["array", "files"])
@pytest.mark.parametrize("chain", CHAINS)
def test_later_stages_get_the_rows_that_a_function_would_give(storage, chain):
    make_rows, first = STORAGE[storage]

    def build():
        return CHAINS[chain](make_rows().map_images(*first, *STEPS, seed=1))

    passes = (modelled(IMAGES, STEPS, seed=1, epoch=epoch) for epoch in (0, 1))
    by_epoch = [Dataset.from_tensor_slices(each) for each in passes]
    if chain in ("buffered", "cast"):
        rows = Dataset.concatenate(*by_epoch)
        plain = rows.shuffle(7, seed=3) if chain == "buffered" else rows.cast("f4", scale=0.5)
        assert_same(list(build()), list(plain.batch(12)))
    else:
        assert_same(list(build()), list(CHAINS[chain](by_epoch[0])))
    assert_same(list(pickle.loads(pickle.dumps(build()))), list(build()))
    if chain != "rows":
        assert_resumes_at_every_step(build)


@pytest.mark.parametrize("after_batch", [False, True])
def test_a_mask_draws_what_its_image_does(after_batch):
    masks = IMAGES[..., 0].astype("i8")
    data = Dataset.from_tensor_slices({"file": list(map(encoded, IMAGES)), "mask": masks})
    data = data.shuffle(seed=0).batch(5) if after_batch else data.shuffle(seed=0)
    steps = RandomResizedCrop(4, interpolation="nearest"), RandomHorizontalFlip()
    data = data.map_images(Decode(), *steps, ChannelsFirst(), column="file", seed=7)
    both = data.map_images(*steps, column="mask", seed=7).to_arrays()
    assert_same(both["mask"], both["file"][:, 0].astype("i8"))


BETWEEN_IMAGE_AND_MASK = {
    "a bad file after padding": (lambda rows: rows.padded_batch(8), lambda batches: batches),
    "a cast of the mask": (lambda rows: rows.batch(8).take(2), lambda b: b.cast("i8", column=1)),
    "a cast over epochs": (lambda rows: rows.repeat(2).batch(8), lambda b: b.cast("f4", column=1)),
    "a mask": (lambda rows: rows.batch(8, pad_remainder=True), looked_at),
    "the batch itself": (lambda rows: rows, lambda rows: rows.batch(8)),
}
UNPAIRING = {
    "a function after a bad file": (lambda rows: rows.batch(8), looked_at),
    "a cache of batches": (lambda rows: rows.batch(8).cache(), lambda batches: batches),
    "a shuffle": (lambda rows: rows, lambda rows: rows.shuffle(seed=0)),
}


def with_masks(first, between, bad=(1,), seeds=(1, 1)):
    files = [b"bad" if row in bad else encoded(each) for row, each in enumerate(IMAGES)]
    data = first(Dataset.from_tensor_slices((files, IMAGES)))
    on_error = "skip" if bad else "raise"
    data = data.map_images(Decode(), *STEPS, column=0, seed=seeds[0], on_error=on_error)
    return between(data).map_images(*STEPS, column=1, seed=seeds[1])


@pytest.mark.filterwarnings("ignore:.*it is skipped")
@pytest.mark.parametrize("case", BETWEEN_IMAGE_AND_MASK)
def test_a_mask_stays_with_its_image_across_other_stages(case):
    arrays = with_masks(*BETWEEN_IMAGE_AND_MASK[case]).to_arrays()
    images, masks = arrays[0] if case == "a mask" else arrays
    assert len(images) > 14
    assert np.array_equal(images, masks)


@pytest.mark.parametrize("case", UNPAIRING)
def test_a_mask_that_would_draw_otherwise_is_refused(case):
    with pytest.raises(ValueError, match=naming("columns 0 and 1", "before batch")):
        with_masks(*UNPAIRING[case])
    with_masks(*UNPAIRING[case], seeds=(1, 2))


def test_a_function_between_image_and_mask_is_refused_only_if_batches_span_epochs():
    assert_same(*with_masks(lambda rows: rows.batch(5).repeat(2), looked_at, ()).to_arrays())
    with pytest.raises(ValueError, match="draw differently"):
        with_masks(lambda rows: rows.repeat(2).batch(5), looked_at, ())


def test_an_image_and_a_mask_without_a_seed_get_a_warning():
    with pytest.warns(UserWarning, match="one seed") as caught:
        with_masks(lambda rows: rows.batch(5), lambda batches: batches, (), (None, None))
    assert len(caught) == 1


def test_ranks_of_unequal_size_draw_the_same_in_a_padded_batch():
    def part(rank, world_size):
        batches = Dataset.from_tensor_slices(IMAGES).batch(14, pad_remainder=True)
        batches = batches.distribute(rank, world_size).cast("f4", offset=1)
        return [x for x, _ in batches.map_images(*STEPS, seed=1)]

    steps = zip(*(part(rank, 3) for rank in range(3)), strict=True)
    assert_same(list(map(np.concatenate, steps)), part(0, 1))


@pytest.mark.parametrize("storage", ["function", "made files"])
def test_a_rank_that_has_only_padding_gets_blank_images(storage):
    make_rows, first = STORAGE[storage]
    batches = make_rows().take(5).padded_batch(4, pad_remainder=True).distribute(1, 2)
    images, mask = list(batches.map_images(*first, *STEPS, seed=1))[-1]
    assert_same(images, np.zeros((2, 3, 5, 6), "u1"))
    assert not mask.any()


@pytest.mark.parametrize("first", [(), (Decode(),)], ids=["array", "files"])
def test_the_other_columns_stay_with_their_images(first):
    tokens, matrix = uneven_rows(23), sparse.csr_array(np.eye(23))
    data = {
        "image": list(map(encoded, IMAGES)) if first else IMAGES,
        "tokens": Ragged.from_rows(tokens),
        "matrix": matrix,
        "name": list(map(str, range(23))),
    }
    loader = Batcher(data, 5, shuffle=True, seed=0, pad_last=True)
    augmented = loader.map_images(*first, *STEPS, column="image", seed=1)
    for at, (batch, mask) in enumerate(augmented):
        rows = list(map(int, batch["name"][mask]))
        assert_same(batch["image"][mask], expected(0)[5 * at : 5 * at + 5])
        assert_same(ragged_rows(batch["tokens"])[: len(rows)], [tokens[row] for row in rows])
        assert_same(batch["matrix"].toarray()[mask], np.eye(23)[rows])
        assert rows == Permutation(23, 0)[5 * at : 5 * at + 5].tolist()


@pytest.mark.parametrize("first", [(), (Decode(),)], ids=["array", "files"])
def test_images_beside_padded_text(first):
    images = list(map(encoded, IMAGES)) if first else IMAGES
    rows = Dataset.from_tensor_slices((images, Ragged.from_rows(uneven_rows(23))))

    def augmented(dataset):
        return dataset.map_images(*first, *STEPS, column=0, seed=1)

    options = {"truncate_to": 2, "lengths": True}
    before = list(augmented(rows).padded_batch(4, **options))
    assert_same(list(augmented(rows.padded_batch(4, **options))), before)
    assert_same(np.concatenate([x for x, _ in before]), modelled(IMAGES, STEPS, seed=1))

    def by_length(rank, world_size):
        batches = rows.batch_by_length(4, size_multiple=2, drop_remainder=True)
        return [x for x, _ in augmented(batches.distribute(rank, world_size))]

    halves = zip(by_length(0, 2), by_length(1, 2), strict=True)
    assert_same(list(map(np.concatenate, halves)), by_length(0, 1))


def test_made_batches_draw_apart_from_each_other_and_by_epoch():
    images = np.broadcast_to(np.arange(90_000).reshape(300, 300), (24, 300, 300))
    for batches in Batcher(images, 4).cache(), Batcher(images, 2).batch(2):
        corners = batches.map_images(RandomCrop(1), seed=0)
        assert len(np.unique([list(corners), list(corners)])) == 48


def test_only_random_steps_vary_by_epoch_and_a_drawn_seed_is_in_the_state():
    rows = Dataset.from_tensor_slices(IMAGES)
    fixed = rows.map_images(ChannelsFirst(), Normalize(0, 1))
    assert_same(list(fixed), list(fixed))
    assert not fixed._stage.facts.varies

    original = Batcher(rows, 5).map_images(*STEPS)
    loop = iter(original)
    next(loop)
    assert_same(
        list(loaded(original.state_dict(), Batcher(rows, 5).map_images(*STEPS))), list(loop)
    )


def test_the_spec_and_the_length_are_known():
    files = Batcher((list(map(encoded, IMAGES)), range(23)), 4, drop_last=True)
    loader = files.map_images(Decode(), *STEPS, Normalize(0, 1), column=0)
    assert repr(loader).endswith("of (float32[4, 3, 5, 6], int64[4])>")
    assert len(loader) == 5
