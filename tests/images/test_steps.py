"""What each step does to pixels, against numpy and Pillow."""

import itertools
import pickle
import random

import numpy as np
import pytest
from helpers import LAYOUTS, assert_fresh, assert_same, naming, streamed
from pictures import modelled, noise, transformed
from scipy import stats

from batcher import Batcher, Dataset, Ragged
from batcher.image import (
    CenterCrop,
    ChannelsFirst,
    Decode,
    Normalize,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
)

# The vector kernels start at 16 and at 32 values in a line, and take lines in bands of 32.
SIDES = [*range(1, 10), 11, 15, 16, 17, 31, 33]
CHANNELS = [(), (1,), (2,), (3,), (4,), (5,), (9,)]
AUGMENT = RandomCrop((18, 21), 3), RandomHorizontalFlip()


def levels_apart(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    return np.abs(ours.astype(int) - theirs).max()


def exact_step(rng, size):
    """A random step that blends no pixels, and that fits any image."""
    return rng.choice(
        [
            RandomCrop(size, [max(size) + rng.randrange(3) for _ in range(4)], "reflect"),
            RandomCrop(size, (size[1] // 2 + 1, size[0] // 2 + 1)),
            CenterCrop(size),
            Resize(rng.choice([size, size[0]]), "nearest"),
            RandomResizedCrop(size, interpolation="nearest"),
            RandomHorizontalFlip(),
            RandomVerticalFlip(0.7),
        ]
    )


@pytest.mark.parametrize("channels", CHANNELS, ids=str)
def test_every_small_size_is_cropped_flipped_and_scaled_as_numpy_does(channels):
    for height, width in itertools.product([1, 2, 4, 33], SIDES):
        images, count = noise(3, height, width, *channels), (*channels, 1)[0]
        mean, std = np.arange(count) / 7, np.arange(1, count + 1) / 3
        for last, axes in ((), count if channels else ()), ((ChannelsFirst(),), (count, 1, 1)):
            steps = RandomCrop((height, width), 2), RandomHorizontalFlip(), *last
            expected = modelled(images, steps)
            assert_same(transformed(images, *steps), expected)
            scale, offset = (x.astype("f4").reshape(axes) for x in (1 / (255 * std), -mean / std))
            expected = expected.astype("f4") * scale + offset
            assert_same(transformed(images, *steps, Normalize(mean, std)), expected)


@pytest.mark.parametrize("dtype", ["u1", "i1", "bool", "f2", ">i2", "f4", "i8", "c16"])
def test_steps_in_any_order_equal_numpy(dtype):
    rng = random.Random(dtype)
    for _ in range(40):
        images = noise(3, *rng.choices(SIDES, k=2), *rng.choice(CHANNELS), dtype=dtype)
        steps = [exact_step(rng, rng.choices(SIDES, k=2)) for _ in range(rng.randint(1, 4))]
        steps += [ChannelsFirst()] * rng.randrange(2)
        assert_same(transformed(images, *steps), modelled(images, steps).astype(dtype))


@pytest.mark.parametrize("channels", CHANNELS, ids=str)
def test_every_small_size_is_resized_within_a_level_of_pillow(channels):
    for old, new in itertools.product(SIDES, repeat=2):
        images, step = noise(1, new, old, *channels), Resize((old, new))
        assert levels_apart(transformed(images, step), modelled(images, [step])) <= 1


@pytest.mark.parametrize(
    ("shape", "size"),
    [((375, 500), 224), ((375, 500), (224, 224)), ((40, 30), 301), ((2000, 3), (1, 50))],
)
def test_large_changes_of_size_are_within_a_level_of_pillow(shape, size):
    images = np.stack([noise(*shape, 3), noise(*shape, 3) // 128 * 255, np.full((*shape, 3), 255)])
    images, step = images.astype("u1"), Resize(size)
    ours = transformed(images, step)
    assert levels_apart(ours, modelled(images, [step])) <= 1
    assert ours[2].min() == 255


def test_bilinear_steps_among_others_are_within_two_levels_of_pillow():
    rng = random.Random(0)
    for _ in range(100):
        images = noise(2, *rng.choices(SIDES, k=2), *rng.choice(CHANNELS))
        steps = [exact_step(rng, rng.choices(SIDES, k=2)) for _ in range(2)]
        steps += Resize(rng.choices(SIDES, k=2)), RandomResizedCrop(rng.choices(SIDES, k=2))
        rng.shuffle(steps)
        assert levels_apart(transformed(images, *steps), modelled(images, steps)) <= 2


def test_crops_and_flips_are_uniform_and_independent():
    images = np.broadcast_to(np.arange(42).reshape(6, 7), (24_000, 6, 7))
    steps = RandomCrop((4, 3)), RandomHorizontalFlip(), RandomVerticalFlip()
    crops = transformed(images, *steps)
    _, draws, counts = np.unique(crops, axis=0, return_inverse=True, return_counts=True)
    assert len(counts) == 3 * 5 * 2 * 2
    assert stats.chisquare(counts).pvalue > 0.001
    neighbours = stats.contingency.crosstab(*draws.reshape(-1, 2).T).count
    assert stats.chi2_contingency(neighbours).pvalue > 0.001


@pytest.mark.parametrize("p", [0, 0.2, 1])
def test_a_flip_has_its_probability(p):
    flips = transformed(np.broadcast_to([[0, 1]], (10_000, 1, 2)), RandomHorizontalFlip(p))
    assert flips[:, 0, 0].mean() == pytest.approx(p, abs=0.015 if 0 < p < 1 else 0)


def boxes(height, width, count, **options):
    """The top, left, height and width of random boxes. None is shrunk, so its corners show."""
    places = np.indices((height, width), "int16").transpose(1, 2, 0)
    step = RandomResizedCrop((height, width), interpolation="nearest", **options)
    crops = transformed(np.broadcast_to(places, (count, *places.shape)), step)
    return (*crops[:, 0, 0].T, *(crops[:, -1, -1] - crops[:, 0, 0] + 1).T)


def test_random_boxes_are_drawn_as_torchvision_documents():
    """Boxes this small always fit, so the area is uniform and the ratio log-uniform."""
    tops, lefts, heights, widths = boxes(120, 120, 400, scale=(0.1, 0.4), ratio=(0.5, 2))
    samples = [
        ((heights * widths / 120**2) - 0.1) / 0.3,
        np.log2(widths / heights) / 2 + 0.5,
        (tops + 0.5) / (121 - heights),
        (lefts + 0.5) / (121 - widths),
    ]
    assert min(stats.kstest(each, "uniform").pvalue for each in samples) > 0.01


@pytest.mark.parametrize(
    ("size", "box"),
    [((10, 100), (0, 43, 10, 13)), ((90, 9), (39, 0, 12, 9)), ((8, 9), (0, 0, 8, 9))],
)
def test_a_box_that_never_fits_is_the_central_one_of_the_nearest_ratio(size, box):
    assert set(zip(*boxes(*size, 5, scale=(2, 3)), strict=True)) == {box}


@pytest.mark.parametrize("source", ["u1", "i2", "u4", "f2", "f4"])
@pytest.mark.parametrize("target", ["f4", "f8"])
@pytest.mark.parametrize("last", [(), (ChannelsFirst(),)], ids=len)
def test_a_cast_afterwards_gives_the_bits_of_numpy(source, target, last):
    images, steps = noise(9, 20, 22, 3, dtype=source), (*AUGMENT, *last)
    moved = modelled(images, steps)
    for shape in (), (3, 1, 1) if last else (3,), moved.shape[2:], moved.shape[1:]:
        scale, offset = np.random.default_rng(0).standard_normal((2, *shape)).astype(target)
        loader = Batcher(images, 4).map_images(*steps, seed=0)
        batches = list(loader.cast(target, scale=scale, offset=offset))
        assert_same(np.concatenate(batches), moved.astype(target) * scale + offset)
        assert_fresh(batches[0], images)


@pytest.mark.parametrize(("dtype", "range_"), [("u1", 255), ("u2", 255), ("f2", 1), ("f8", 1)])
@pytest.mark.parametrize("source", [Dataset.from_tensor_slices, streamed])
def test_normalize_is_a_cast(dtype, range_, source):
    images, mean, std = noise(5, 4, 17, 3, dtype=dtype), np.array([0.4, 0.5, 0.6]), 0.3
    rows = Dataset.from_tensor_slices(images)
    expected = rows.cast("f4", scale=1 / (range_ * std), offset=-mean / std).to_arrays()
    assert_same(source(images).map_images(Normalize(mean, std)).to_arrays(), expected)


@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"one value a row", "empty rows"}))
def test_images_may_lie_in_memory_in_any_way(layout):
    images = LAYOUTS[layout](noise(8, 19, 23))
    steps = RandomCrop(7, 3, "reflect"), RandomVerticalFlip()
    assert_same(transformed(images, *steps), modelled(images, steps))


@pytest.mark.parametrize("size", [(150, 160), (150, 176), (151, 163)], ids=str)
@pytest.mark.parametrize("last", [(), (ChannelsFirst(),)], ids=len)
def test_images_so_large_that_they_are_stored_around_the_cache(size, last):
    images, steps = noise(20, 160, 180, 3), (RandomCrop(size), *last)
    loader = Batcher(images, 7, num_threads=2).map_images(*steps, Normalize(0, 1), seed=0)
    assert_same(np.concatenate(list(loader)), modelled(images, steps) * np.float32(1 / 255))


def test_images_of_different_sizes_are_brought_to_one_before_or_after_batch():
    images = [noise(4 + i, 9, 3, seed=i) for i in range(7)]
    steps = RandomResizedCrop(5, interpolation="nearest"), ChannelsFirst()
    for rows in streamed(images), Dataset.from_tensor_slices(Ragged.from_rows(images)):
        for batches in (
            rows.map_images(*steps, seed=0).batch(3),
            rows.batch(3).map_images(*steps, seed=0),
        ):
            assert_same(np.concatenate(list(batches)), modelled(images, steps))


def test_images_that_keep_different_sizes_are_padded():
    rows = streamed([np.ones((2, 4), "u1"), np.ones((6, 2), "u1")]).map_images(Resize(1))
    assert rows.padded_batch(2).peek().tolist() == [[[1, 1], [0, 0], [0, 0]], [[1, 0]] * 3]
    with pytest.raises(ValueError, match="padded_batch"):
        rows.batch(2).peek()


def test_steps_show_their_arguments_and_survive_a_pickle():
    steps = [
        Decode("L"),
        RandomCrop(3, (1, 2)),
        Resize(4),
        RandomVerticalFlip(1),
        Normalize(1, [2]),
    ]
    assert repr(pickle.loads(pickle.dumps(steps))) == (
        "[Decode(mode='L'), RandomCrop(size=(3, 3), padding=(1, 2), padding_mode='constant'), "
        "Resize(size=4, interpolation='bilinear'), RandomVerticalFlip(p=1.0), "
        "Normalize(mean=[1.0], std=[2.0])]"
    )


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Decode("RGBA"), "mode RGB L"),
        (lambda: Resize(0), "size least"),
        (lambda: Resize(2.5), "size integer"),
        (lambda: Resize((1, 2, 3)), "size integers"),
        (lambda: Resize(8, "bicubic"), "interpolation bilinear nearest"),
        (lambda: CenterCrop(10**5), "pixels limit"),
        (lambda: RandomCrop(8, -1), "padding least"),
        (lambda: RandomCrop(8, (1, 2, 3)), "padding integers"),
        (lambda: RandomCrop(8, 1, "edge"), "padding_mode reflect"),
        (lambda: RandomResizedCrop(8, 0.5), "scale lowest"),
        (lambda: RandomResizedCrop(8, (1, 0.5)), "scale rising"),
        (lambda: RandomResizedCrop(8, ratio=(0, 1)), "ratio positive"),
        (lambda: RandomHorizontalFlip(50), "p 1"),
        (lambda: RandomHorizontalFlip("yes"), "probability"),
        (lambda: Normalize(0, [1, 0]), "std zero"),
        (lambda: Normalize(np.nan, 1), "mean finite"),
        (lambda: Normalize([0, 0], [1, 1, 1]), "mean 2 std 3"),
        (lambda: Normalize(np.zeros((3, 3)), 1), "mean channel"),
    ],
)
def test_a_bad_argument_is_refused(make, words):
    with pytest.raises((TypeError, ValueError), match=naming(*words.split())):
        make()


@pytest.mark.parametrize(
    ("images", "steps", "words"),
    [
        (noise(2, 4, 4), [], "one step"),
        (noise(2, 4, 4), [[ChannelsFirst()]], "unpack"),
        (noise(2, 4, 4), [ChannelsFirst], "call it"),
        (noise(2, 4, 4), [ChannelsFirst(), Resize(2)], "Resize order"),
        (noise(2, 4, 4), [Normalize(0, 1), Normalize(0, 1)], "Normalize order"),
        (noise(2, 4, 4), [RandomCrop(7, 1)], "RandomCrop 7 6 pad"),
        (noise(2, 4, 4), [Normalize([0, 0, 0], 1)], "1 channel"),
        (noise(2, 4, 4), [Decode()], "bytes leave"),
        (noise(2, 4, 4, dtype="f4"), [Resize(2)], "uint8 float32 nearest"),
        (noise(2, 16), [Resize(2)], "height reshape"),
        (noise(2, 4, 0), [Resize(2)], "no pixels"),
        (noise(2, 1, 900), [Resize(1000)], "pixels limit"),
        ([b"a", b"b"], [Decode("L"), Normalize([0, 0, 0], 1)], "1 channel"),
        ((noise(2, 4, 4), range(2)), [Resize(2)], "column 0 1"),
    ],
)
def test_steps_that_fit_no_row_are_refused_at_once(images, steps, words):
    with pytest.raises((TypeError, ValueError), match=naming(*words.split())):
        Batcher(images, 2).map_images(*steps)


def test_images_that_seem_to_have_channels_first_get_a_warning():
    with pytest.warns(UserWarning, match="transpose"):
        transformed(noise(2, 3, 32, 32), RandomHorizontalFlip())


def test_a_mean_in_levels_of_uint8_gets_a_warning():
    with pytest.warns(UserWarning, match="divide them by 255"):
        transformed(noise(2, 4, 4, 3), Normalize([123, 116, 103], 58))
