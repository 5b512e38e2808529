"""CIFAR-sized images: pad 4, crop, flip, channels first and scaled float32, in batches of 256."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from batcher import Batcher, image
from bench import headlines, peers
from bench.harness import Contender, race_settled, report, require, speedups
from bench.workloads import shuffled_rows

ROWS, SIDE, PADDING, BATCH_SIZE = 50_000, 32, 4, 256
SCALE = np.float32(1 / 255)
MARGINS = (0, 0), (PADDING, PADDING), (PADDING, PADDING), (0, 0)


def loader(images, labels):
    return Batcher((images, labels), BATCH_SIZE, shuffle=True, seed=0)


def augmented(*data):
    steps = image.RandomCrop(SIDE, PADDING), image.RandomHorizontalFlip(), image.ChannelsFirst()
    return loader(*data).map_images(*steps, column=0, seed=1).cast("float32", column=0, scale=SCALE)


def cast_alone(*data):
    return loader(*data).cast("float32", column=0, scale=SCALE)


def draws(rng, count):
    tops, lefts = rng.integers(2 * PADDING + 1, size=(2, count))
    return tops, lefts, rng.random(count) < 0.5


def numpy_loop(padded, labels):
    """`padded` is a copy with its padding and channels first, which is made once and not timed."""
    boxes, rng = sliding_window_view(padded, (SIDE, SIDE), (2, 3)), np.random.default_rng()
    for rows in shuffled_rows(ROWS, BATCH_SIZE):
        tops, lefts, flips = draws(rng, len(rows))
        crops = boxes[rows, :, tops, lefts]
        crops[flips] = crops[flips, :, :, ::-1]
        scaled = crops.astype(np.float32)
        scaled *= SCALE
        yield scaled, labels.take(rows)


def torch_loop(torch, padded, labels):
    boxes = torch.from_numpy(padded).unfold(2, SIDE, 1).unfold(3, SIDE, 1)
    rng = np.random.default_rng()
    for rows in torch.randperm(ROWS).split(BATCH_SIZE):
        tops, lefts, flips = map(torch.from_numpy, draws(rng, len(rows)))
        crops = boxes[rows, :, tops, lefts]
        crops[flips] = crops[flips].flip(3)
        yield crops.float().mul_(SCALE), labels.take(rows)


def check_crops(padded, batches):
    """Every row comes once, and the first of each batch is some crop of its image."""
    seen = []
    for batch, rows in batches:
        boxes = sliding_window_view(padded[rows[0]] * SCALE, (3, SIDE, SIDE))
        crop = np.asarray(batch[0])
        found = [(boxes == each).all(axis=(3, 4, 5)).any() for each in (crop, crop[..., ::-1])]
        require(any(found), "a row is no crop of its image")
        seen += rows.tolist()
    require(sorted(seen) == list(range(ROWS)), "rows are lost or doubled")


def check_scaled(images, batches):
    same = (np.array_equal(batch, images[rows] * SCALE) for batch, rows in batches)
    require(all(same), "a row is wrong")


def transposed(view, labels):
    def index_loop():
        for rows in shuffled_rows(ROWS, BATCH_SIZE):
            scaled = view[rows].astype(np.float32, order="C")
            scaled *= SCALE
            yield scaled, labels.take(rows)

    print("A view with channels first, scaled to float32")
    check = partial(check_scaled, view)
    ours = Contender("batcher", partial(cast_alone, view, labels), check)
    seconds = race_settled([ours, Contender("numpy", index_loop, check)])
    report("batcher / numpy", speedups(seconds, of="batcher", over="numpy"), "x", at_least=1)


def run():
    images = np.random.default_rng(0).integers(256, size=(ROWS, SIDE, SIDE, 3), dtype=np.uint8)
    labels = np.arange(ROWS)
    padded = np.ascontiguousarray(np.pad(images, MARGINS).transpose(0, 3, 1, 2))
    check = partial(check_crops, padded)
    loops = [Contender("numpy", partial(numpy_loop, padded, labels), check)]
    with peers.needed_by("the torch loop"):
        import torch

        loops.append(Contender("torch", partial(torch_loop, torch, padded, labels), check))
    ours = Contender("batcher", partial(augmented, images, labels), check)
    alone = Contender(
        "cast alone", partial(cast_alone, images, labels), partial(check_scaled, images)
    )
    seconds = race_settled([ours, alone, *loops], rounds=7)
    job, rivals = "32 x 32, cropped, flipped and scaled", [loop.name for loop in loops]
    headlines.record("Images", job, "k images/s", ROWS / 1e3, seconds, "batcher", rivals)
    for name, samples in seconds.items():
        report(name, [ROWS / 1e3 / elapsed for elapsed in samples], "k images/s")
    for loop in loops:
        report(f"batcher / {loop.name}", speedups(seconds, "batcher", loop.name), "x", at_least=6)
    report("batcher / cast alone", speedups(seconds, "batcher", "cast alone"), "x")
    transposed(images.transpose(0, 3, 1, 2), labels)
